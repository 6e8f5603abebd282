"""Runs written by released versions must open, and score the same test images the same way."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from pinned_tasks import PINNED, pinned_pixels

import observer_nets
from observer_nets.cli import main
from observer_nets.runs.run import FORMAT_VERSION, Run

STORED = Path(__file__).parent / "stored_runs"
PREDICTED = {"snr", "j", "predicted_auc"}  # which are now shown only where they hold
RUNS = sorted(path.parent for path in STORED.rglob("run.json"))


def test_every_format_version_has_a_stored_run():
    versions = {json.loads((run / "run.json").read_text())["format_version"] for run in RUNS}
    assert versions == set(range(1, FORMAT_VERSION + 1))


@pytest.mark.parametrize("name", sorted(folder.name for folder in STORED.iterdir()))
def test_a_stored_run_gives_its_stored_figures(name, tmp_path, capsys):
    folder = shutil.copytree(STORED / name, tmp_path / "moved")
    stored = json.loads((folder / "evaluation.json").read_text())["runs"]
    cases = sum(stored[0]["cases"].values())
    options = ["--cases", str(cases), "--observers", ",".join(stored[0]["observers"]), "--json"]
    assert main(["evaluate", str(folder), *options]) == 0
    for expected, actual in zip(stored, json.loads(capsys.readouterr().out)["runs"], strict=True):
        for observer, figures in expected["observers"].items():
            assert set(figures) - PREDICTED <= set(actual["observers"][observer])
            for figure in {"alroc", "auc"} & set(figures):
                # Other hardware rounds differently, which can swap a few near ties.
                value = pytest.approx(figures[figure]["value"], abs=1e-3)
                assert actual["observers"][observer][figure]["value"] == value


@pytest.mark.parametrize("run", RUNS, ids=lambda run: run.name)
def test_a_stored_run_gives_its_reference_images_and_scores(run):
    reference = dict(np.load(run / "reference.npz"))
    images = reference.pop("images")
    if not (run / "tested.npz").exists():
        drawn = Run.open(run).task.sample(len(images)).images
        np.testing.assert_allclose(drawn, images, atol=1e-4)
    for name, scores in reference.items():
        np.testing.assert_allclose(observer_nets.load(run, name)(images), scores, 1e-4, 1e-4)


@pytest.mark.parametrize("name", PINNED)
def test_the_test_images_are_those_that_stored_runs_were_tested_on(name):
    expected = np.load(Path(__file__).with_name("pinned_tasks.npz"))[name]
    # Other hardware may round a rate so that one count differs.
    assert (np.abs(pinned_pixels(name) - expected) > 1e-3 * expected.std()).mean() < 0.005
