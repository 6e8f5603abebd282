"""The manual's commands and code, run as they are written but with smoke-sized defaults."""

import os
import re
import shlex
from pathlib import Path

import pytest
from workspace import ROOT

from observer_nets import cli
from observer_nets.training.defaults import PRESETS

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(\w+)(?: title=(\S+))?\n(.*?)^```", re.M | re.S)
OURS = re.compile(r"(?:srun )?(?:observer-nets (\w+)|python (train|evaluate)\.py)(.*)")


def commands(block):
    for line in block.replace("\\\n", " ").replace("$SLURM_ARRAY_TASK_ID", "1").splitlines():
        if found := OURS.fullmatch(line):
            yield [found[1] or found[2], *shlex.split(found[3], comments=True)]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page_does_what_it_says(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(PRESETS, "default", PRESETS["smoke"])
    monkeypatch.setattr("observer_nets.analysis.settings.DEFAULT_CASES", 200)
    phantom = Path(os.environ.get("OBSERVER_NETS_REFERENCE_DATA", "/none"), "lcd_ct/small_dataset")
    Path("small_dataset").symlink_to(phantom)
    names = {}
    for language, title, block in BLOCK.findall(page.read_text(encoding="utf-8")):
        if title:
            Path(title).write_text(block, encoding="utf-8")
        elif language == "python":
            exec(block, names)
        if language != "sh" or ("small_dataset" in block and not phantom.exists()):
            continue
        for arguments in commands(block):
            if title or arguments[0] == "study":  # for a cluster, or tested elsewhere
                cli.parser().parse_args(arguments)
            else:
                assert cli.main(arguments) == 0, arguments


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
