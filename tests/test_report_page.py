"""The report in a real browser."""

import json
import os
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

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


@pytest.mark.parametrize("width", [400, 1200])
def test_a_runs_page_shows_all_its_parts(command, browser, width):
    summary = json.loads(command("evaluate", "--cases", 200, "--json")[1])
    page = opened(browser, "runs/mine/report.html", width)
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
    assert "observer-nets evaluate --cases 200 --json" in page.inner_text("body")
    page.click("summary:has-text('settings.yaml')")
    assert "lumps: 3" in page.inner_text("body")
    for name in ("lroc", "roc", "calibration", "depth-search"):
        assert Path(f"runs/mine/{name}.pdf").read_bytes().startswith(b"%PDF")


def test_names_stay_text(command, browser):
    names = ["<img src=x onerror=alert(1)>", "_$\\frac{$ {{7*7}}"]
    rows = [f"{case},{case % 2},{case},{name}" for name in names for case in range(8)]
    Path("<b>.csv").write_text("\n".join(["case,truth,rating,observer", *rows]))
    assert command("evaluate", "<b>.csv", "--out", "report")[0] == 0
    page = opened(browser, "report/report.html")
    assert page.inner_text("h1") == "<b>"
    assert all(name in page.inner_text("#figures") for name in names)
