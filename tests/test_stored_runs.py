"""Runs written by released versions must open, and score the same test images the same way."""

import json
import shutil
from pathlib import Path

import pytest

from observer_nets.cli import main
from observer_nets.runs import FORMAT_VERSION, Run

STORED = Path(__file__).parent / "stored_runs"


def test_every_format_version_has_a_stored_run():
    versions = {Run.open(folder).record.format_version for folder in STORED.iterdir()}
    assert versions == set(range(1, FORMAT_VERSION + 1))


@pytest.mark.parametrize("name", sorted(folder.name for folder in STORED.iterdir()))
def test_a_stored_run_gives_its_stored_figures(name, tmp_path, capsys):
    folder = shutil.copytree(STORED / name, tmp_path / "moved")
    (expected,) = json.loads((folder / "evaluation.json").read_text())["runs"]
    cases = sum(expected["cases"].values())
    assert main(["evaluate", str(folder), "--cases", str(cases), "--json"]) == 0
    (actual,) = json.loads(capsys.readouterr().out)["runs"]
    for observer, figures in expected["observers"].items():
        for figure in {"alroc", "auc"} & set(figures):
            # Other hardware rounds differently, which can swap a few near ties.
            value = pytest.approx(figures[figure]["value"], abs=1e-3)
            assert actual["observers"][observer][figure]["value"] == value
