"""Runs written by released versions must open, and score the same test images the same way."""

import json
from pathlib import Path

import pytest

from observer_nets.evaluation import rate
from observer_nets.report.summary import summarise
from observer_nets.runs import FIGURES, FORMAT_VERSION, Run

STORED = Path(__file__).parent / "stored_runs"


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
@pytest.mark.parametrize("family", ["fast", "paper"])
def test_a_stored_run_gives_its_stored_figures(version, family):
    run = Run.open(STORED / f"version-{version}-{family}")
    (expected,) = json.loads((run.folder / FIGURES).read_text())["runs"]
    observers = {name: run.observer(name) for name in run.record.observers}
    ratings = rate(run.task(), observers, sum(expected["cases"].values()))
    (actual,) = summarise(run.name, ratings, run.record.observers, 0)["runs"]
    for name, figures in expected["observers"].items():
        for figure in ("alroc", "auc"):
            # Other hardware rounds differently, which can swap a few near ties.
            value = pytest.approx(figures[figure]["value"], abs=1e-3)
            assert actual["observers"][name][figure]["value"] == value
