"""The report in a real browser."""

import csv
import io
import json
import os
import shutil
import subprocess
import tempfile
import unicodedata
from pathlib import Path

import pypdf
import pytest
from phantoms import Phantom
from playwright.sync_api import sync_playwright

from observer_nets.report.styles import RC

QUIET = ["--disable-quic", "--disable-background-networking", "--disable-component-update"]


@pytest.fixture(scope="module")
def browser():
    names = (os.environ.get("OBSERVER_NETS_BROWSER", ""), "chromium", "google-chrome")
    program = next(filter(None, map(shutil.which, names)), None)
    if not program:
        pytest.skip("no Chromium: put it on the PATH, or name it in OBSERVER_NETS_BROWSER")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=QUIET)


def opened(browser, report, width=1200):
    """The page, moved away from its folder, with no network."""
    alone = Path(shutil.copy(report, "alone.html")).resolve()
    page = browser.new_context(offline=True, viewport={"width": width, "height": 900}).new_page()
    requests, errors = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: errors.append(message.text))
    page.goto(alone.as_uri())
    assert [url for url in requests if not url.startswith("data:")] == [alone.as_uri()]
    assert not errors
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    return page


def test_a_runs_page_shows_all_its_parts(command, browser):
    summary = json.loads(command("evaluate", "--cases", 200, "--json")[1])
    page = opened(browser, "runs/mine/report.html")
    assert page.inner_text("#conclusion") == summary["conclusion"]
    area = summary["runs"][0]["observers"]["cnn"]["alroc"]["value"]
    assert f"{area:.3f} [" in page.inner_text("#figures tr:has(td:text-is('cnn'))")
    assert "cnn - ho" in page.inner_text("#differences")
    for picture in (
        "LROC curves",
        "sample images",
        "ho templates",
        "jcqo channels",
        "depth search",
    ):
        assert page.get_by_alt_text(picture).is_visible()
    assert "evaluate mine --cases=200" in page.inner_text("#reproduce")
    assert "device: cpu" in page.inner_text("footer") and "torch 2" in page.inner_text("footer")
    assert "Hotelling" in page.inner_text("dl")
    check_layout(page, 1200)
    check_print(page)
    for name in ("lroc", "roc", "calibration", "depth-search"):
        assert Path(f"runs/mine/{name}.pdf").read_bytes().startswith(b"%PDF")


def test_names_stay_text(command, browser):
    names = ["<img src=x onerror=alert(1)>", "_$\\frac{$ {{7*7}}", "=1+1"]
    rows = [f"{case},{case % 2},{case},{name}" for name in names for case in range(8)]
    Path("<b>.csv").write_text("\n".join(["case,truth,rating,observer", *rows]))
    assert command("evaluate", "<b>.csv", "--out", "report")[0] == 0
    page = opened(browser, "report/report.html")
    assert page.inner_text("h1") == "<b>"
    assert all(name in page.inner_text("#figures") for name in names)
    header, *rows = csv.reader(io.StringIO(download(page, "#figures", "CSV")))
    assert header[:4] == ["observer", "AUC", "AUC low", "AUC high"]
    assert rows[2][:2] == ["'=1+1", "0.625"]
    assert r"\_\$\textbackslash{}frac\{\$" in download(page, "#figures", "LaTeX")


def download(page, section, kind):
    with page.expect_download() as saved:
        page.locator(f"{section} a:text-is('{kind}')").first.click()
    return Path(saved.value.path()).read_text(encoding="utf-8-sig")


def check_layout(page, width):
    """The answer and a plot are on the first screen, and no number needs scrolling sideways."""
    assert page.locator("#lead img").first.bounding_box()["y"] < 600
    edges = "cells => cells.map(cell => cell.getBoundingClientRect().right)"
    assert max(page.eval_on_selector_all(".cards td", edges)) <= width


def check_print(page):
    """Every row, also of a closed panel, is whole on an A4 page."""
    rows = page.eval_on_selector_all(
        "tr", "rows => rows.map(row => [...row.cells].map(cell => cell.textContent))"
    )
    assert len({len(row) for row in rows}) > 1 and all(cell for row in rows for cell in row)
    pages = pypdf.PdfReader(io.BytesIO(page.pdf(format="A4"))).pages
    text = unicodedata.normalize("NFKC", "".join("".join(x.extract_text().split()) for x in pages))
    for row in rows:
        assert unicodedata.normalize("NFKC", "".join("".join(row).split())) in text, row


def write_phantom():
    paths = Phantom(48, INSERTS).write_study(Path("Jane"), {"new": 0.4, "old": 0}, 12, 0, (30, 90))
    sides = [f"--{side}={Path.cwd() / path}" for side, path in paths.items()]
    return [["assess", *sides, "--roi=auto", "--observers=npw", "--pixel-mm=0.5", "--out=r"]]


def write_ratings():
    rows = [
        f"{n},{n % 2},{n * k % 17 + 4 * (n % 2)},r{k},m{k % 2}" for k in (2, 3) for n in range(30)
    ]
    rows += [row.replace("m0", "m2").replace("m1", "m0").replace("m2", "m1") for row in rows]
    rows[0] = "0,0,30,r2,m0"
    Path("Jane").mkdir()
    Path("Jane/reads.csv").write_text("\n".join(["case,truth,rating,reader,modality", *rows]))
    return [["evaluate", "Jane/reads.csv", "--level=0.9", "--out=r"]]


INSERTS = ((12.2, 12.6, 4.0, 45.0), (34.1, 33.5, 8.0, -20.0))
HO = ["--task=mine.yaml", "--observers=ho", "--preset=smoke", "--set=ho.samples=30"]
KINDS = {
    "runs": lambda: [
        ["train", *HO, "--set=ho.statistics=samples", "--repeats=2", "--out=Jane/b"],
        [
            "evaluate",
            "runs/mine",
            "Jane/b",
            "--cases=200",
            "--observers=ho",
            "--fpf=0.5",
            "--out=r",
        ],
    ],
    "sweep": lambda: [["assess", *HO, "--sweep=size=[20,28],24", "--cases=200", "--out=r"]],
    "phantom": write_phantom,
    "readers": write_ratings,
}


@pytest.mark.parametrize("kind", KINDS)
def test_a_page_prints_whole_and_its_commands_repeat_it(command, browser, monkeypatch, kind):
    monkeypatch.setitem(RC, "savefig.dpi", 40)
    for arguments in KINDS[kind]():
        status, _, message = command(*arguments)
        assert status == 0, message
    first, page = (
        json.loads(Path("r/evaluation.json").read_text()),
        opened(browser, "r/report.html", 390),
    )
    check_layout(page, 390)
    check_print(page)
    assert "Jane" not in page.text_content("body") and str(Path.cwd()) not in page.content()

    # The shell writes the task files, and each command is then run in this process.
    script = 'observer-nets() { printf "%s\\n" "$@" ""; }\n' + page.inner_text("#reproduce pre")
    needed = page.locator("#reproduce code").count()
    empty = shutil.copytree("Jane", "empty") if needed else tempfile.mkdtemp(dir=".")
    monkeypatch.chdir(empty)
    told = subprocess.run(["bash", "-ec", script], capture_output=True, text=True, check=True)
    *trainings, evaluation = (x.split("\n") for x in told.stdout.strip().split("\n\n"))
    assert all(command(*arguments)[0] == 0 for arguments in trainings)
    again = json.loads(command(*evaluation, "--json", "--no-report")[1])
    assert again == {key: value for key, value in first.items() if key not in ("command", "files")}
