"""Runs written by released versions must open, and score the same test images the same way."""

import json
import shutil
from pathlib import Path

import pytest

from observer_nets.cli import main
from observer_nets.runs import FORMAT_VERSION

STORED = Path(__file__).parent / "stored_runs"


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
@pytest.mark.parametrize("family", ["fast", "paper"])
def test_a_stored_run_gives_its_stored_figures(version, family, tmp_path, capsys):
    folder = shutil.copytree(STORED / f"version-{version}-{family}", tmp_path / "moved")
    (expected,) = json.loads((folder / "evaluation.json").read_text())["runs"]
    cases = sum(expected["cases"].values())
    assert main(["evaluate", str(folder), "--cases", str(cases), "--json"]) == 0
    (actual,) = json.loads(capsys.readouterr().out)["runs"]
    for name, figures in expected["observers"].items():
        for figure in ("alroc", "auc"):
            # Other hardware rounds differently, which can swap a few near ties.
            value = pytest.approx(figures[figure]["value"], abs=1e-3)
            assert actual["observers"][name][figure]["value"] == value
