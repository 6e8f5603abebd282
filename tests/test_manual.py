"""The manual's commands and code, run as they are written but with smoke-sized defaults."""

import json
import os
import re
import shlex
from pathlib import Path

import pytest
from workspace import ROOT

from data_gen.settings import merge
from observer_nets import cli
from observer_nets.training.defaults import PRESETS

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(\w+)(?: title=(\S+))?\n(.*?)^```", re.M | re.S)
OURS = re.compile(r"(?:srun )?(?:observer-nets (\w+)|python (train|evaluate)\.py)(.*)")
NUMBER = r"-?\d+\.\d+"


def briefly(scale):
    return merge(PRESETS["smoke"](scale), {"cnn": {"images": 600, "validation_images": 100}})


def commands(block):
    for line in block.replace("\\\n", " ").replace("$SLURM_ARRAY_TASK_ID", "1").splitlines():
        if found := OURS.fullmatch(line):
            yield [found[1] or found[2], *shlex.split(found[3], comments=True)]


def agrees(shown, printed):
    """Whether the output is as shown, where … is anything and a last digit may be off by two."""
    shown, printed = (" ".join(text.split()) for text in (shown, printed))
    parts = [re.escape(part).replace("…", ".*?") for part in re.split(NUMBER, shown)]
    found = re.fullmatch(f"({NUMBER})".join(parts), printed)
    return found and all(
        abs(float(a) - float(b)) <= 2.001 * 10.0 ** -len(a.partition(".")[2])
        for a, b in zip(re.findall(NUMBER, shown), found.groups(), strict=True)
    )


def run(arguments, capsys):
    """A command's output, once what it promises has been checked."""
    before = {path: path.stat().st_mtime_ns for path in Path().rglob("*.json")}
    assert cli.main(arguments) == 0, arguments
    printed = capsys.readouterr().out
    new = [path for path in Path().rglob("*.json") if before.get(path) != path.stat().st_mtime_ns]
    wanted = cli.parser().parse_args(arguments)
    if arguments[0] == "simulate":
        assert Path(wanted.out, "present.npy").exists()
        return printed
    name = {"train": "run.json"}.get(arguments[0], "evaluation.json")
    stored = [json.loads(path.read_text()) for path in new if path.name == name]
    assert stored, arguments
    for system in (run for each in stored for run in each.get("runs", [each])):
        assert system["observers"] and set(wanted.observers or ()) <= {
            *system["observers"],
            "ideal",
        }
        for figures in system["observers"].values() if "runs" in stored[0] else ():
            low, high = figures["auc"]["ci"]
            assert 0 <= low <= figures["auc"]["value"] <= high <= 1, arguments
            assert high > 0.5 or "region" in system, arguments  # a faint insert may be at chance
    return printed


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page_does_what_it_says(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(PRESETS, "default", briefly)
    monkeypatch.setattr("observer_nets.analysis.settings.DEFAULT_CASES", 200)
    monkeypatch.setattr("observer_nets.design.objective.CASES", 500)
    phantom = Path(os.environ.get("OBSERVER_NETS_REFERENCE_DATA", "/none"), "lcd_ct/small_dataset")
    Path("small_dataset").symlink_to(phantom)
    names, printed = {}, ""
    for language, title, block in BLOCK.findall(page.read_text(encoding="utf-8")):
        if title:
            Path(title).write_text(block, encoding="utf-8")
        elif language == "python":
            exec(block, names)
            printed = capsys.readouterr().out
        elif language == "text":
            assert agrees(block, printed), printed
        if language != "sh" or ("small_dataset" in block and not phantom.exists()):
            continue
        for arguments in commands(block):
            # These are for a cluster, or are tested elsewhere.
            if title or arguments[0] == "study" or "auto" in arguments:
                cli.parser().parse_args(arguments)
            else:
                printed = run(arguments, capsys)


def test_the_manual_and_the_commands_have_the_same_options(capsys):
    manual = " ".join(page.read_text(encoding="utf-8") for page in PAGES)
    for command in ("train", "evaluate", "simulate", "optimise"):
        with pytest.raises(SystemExit):
            cli.parser().parse_args([command, "--help"])
    offered = set(re.findall(r"--[a-z-]+", capsys.readouterr().out))
    assert offered - set(re.findall(r"--[a-z-]+", manual)) == set()
    assert set(re.findall(r"`(--[a-z-]+)", manual)) <= offered


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    text = page.read_text(encoding="utf-8")
    for link in re.findall(r'(?:\]\(|src=")(?!http)([^)"]+)', text):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists(), link
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.M)
            assert anchor in [
                re.sub(r"[^\w -]", "", t.lower()).replace(" ", "-") for t in titles
            ], link
