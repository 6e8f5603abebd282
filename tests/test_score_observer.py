"""The score-based observer, against a background whose likelihood has a closed form."""

from pathlib import Path

import numpy as np
import pytest
import torch
from plain import dense, gaussian, small_task
from workspace import MINE

import observer_nets as on
from data_gen import ClassStatistics, InputError
from observer_nets.observers.network import cross_entropy

ROWS, COLUMNS = np.arange(13), np.arange(18)
PATTERNS = np.stack([gaussian(ROWS, COLUMNS, at, (2, 3)) for at in ((3, 4), (8, 11), (6, 7))])
SMALL = {"score": {"images": 20000, "depth": 2, "width": 16, "batch": 50}, "ho": {"samples": 4000}}
NOISE = {"kind": "spectrum", "sd": 1, "frequencies": [0, 0.5], "powers": [1, 3], "white": 0.1}


def one_of_three(count, size, generator):
    return 1000 + 4 * PATTERNS[generator.integers(3, size=count)]


def mixture(**changes):
    signal = {"kind": "gaussian", "amplitude": 0.8, "width": 2}
    values = {"size": [13, 18], "background": one_of_three, "noise": NOISE, "signal": signal}
    return small_task(**values | changes | SMALL)


def exact_scores(task, images):
    noise = dense(task.noise.covariance(task.grid.constant(0)), task.size)
    root = torch.linalg.cholesky(torch.as_tensor(noise)).inverse().T
    shifts = torch.nn.functional.pad(task.signals().flatten(1), (0, 0, 1, 0))
    means = shifts[:, None] + 4 * torch.tensor(PATTERNS).flatten(1)
    distances = torch.cdist((images.double().flatten(1) - 1000) @ root, means @ root)
    densities = (-(distances**2) / 2).logsumexp(2).T
    return densities[:, 1:] - densities[:, :1]


@pytest.fixture(scope="module")
def learned():
    return on.fit("score-io", mixture(), progress=False)


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"locations": [[6, 8]], "signal": {"kind": "gaussian", "amplitude": -0.5, "width": 3}},
        {"locations": [[2, 2], [7, 10], [11, 3]]},
    ],
    ids=["as trained", "another signal", "other locations"],
)
def test_one_training_closes_most_of_the_gap_to_ideal_for_any_signal(learned, changes):
    task = mixture(**changes)
    images, labels = task.sample(3000)
    best = cross_entropy(exact_scores(task, images), labels).mean()
    ours, linear = (
        cross_entropy(observer(images), labels).mean() - best
        for observer in (learned.for_task(task), on.fit("ho", task))
    )
    assert linear > 0.03 and ours < linear / 8


def test_a_signal_that_magnifies_the_networks_error_falls_back_toward_the_ho():
    hole = {"frequencies": [0, 0.15, 0.3, 0.71], "powers": [0, 0, 1, 0], "white": 1e-6}
    lumps = {"kind": "lumpy", "lumps": 5, "amplitude": 0.3, "width": 3}
    faint, plain = (
        small_task(
            background=lumps,
            noise=NOISE | hole,
            signal={"kind": "gaussian", "amplitude": amplitude, "width": 2},
            score=SMALL["score"] | {"images": 3000},
        )
        for amplitude in (1e-4, 0.1)
    )
    observer = on.fit("score-io", faint, progress=False).for_task(plain)
    images, labels = plain.sample(3000)
    linear = cross_entropy(on.fit("ho", plain)(images), labels).mean()
    assert cross_entropy(observer(images), labels).mean() < linear + 0.005
    observer.trust.fill_(1)
    assert cross_entropy(observer(images), labels).mean() > linear + 0.05


def test_evaluate_takes_on_a_new_signal_but_not_with_other_noise(learned):
    moved = mixture(locations=[[6, 8]])
    assert on.evaluate(learned, moved, cases=400)["score-io"].auc.ci[0] > 0.6
    assert learned.location_count == 2
    with pytest.raises(InputError, match="those that it learned"):
        on.evaluate(learned, mixture(locations=[[6, 8]], noise=NOISE | {"sd": 2}), cases=400)


def test_on_a_gaussian_background_it_is_the_hotelling_observer():
    task = small_task(background={"kind": "texture", "mean": 5, "sd": 1, "correlation": 1})
    observer, images = on.fit("score-io", task), task.sample(20).images
    statistics = ClassStatistics.of(task)
    signals = statistics.signals.flatten(1).numpy()
    templates = np.linalg.solve(dense(statistics.absent, task.size), signals.T)
    expected = (images.flatten(1).numpy() - 5) @ templates - (signals.T * templates).sum(0) / 2
    np.testing.assert_allclose(observer(images), expected, atol=2e-3)
    assert observer.record["images"] == 0


@pytest.mark.parametrize("task", ["bke", "speckle", "texture", "clb"])
def test_tasks_that_break_its_assumptions_are_refused(task):
    with pytest.raises(InputError, match="known, added signal, Gaussian noise"):
        on.fit("score-io", task)


def test_a_run_is_tested_on_another_signal(command, figures):
    small = ["--set=score={images: 256, depth: 1, width: 8}", "--observers=score-io,ho,cnn"]
    assert command(*MINE, *small, "--out=any")[0] == 0
    changes = ["--set=signal.amplitude=0.2", "--set=locations=[[9, 9]]"]
    assert command(*MINE, *changes, "--observers=ho", "--out=fresh")[0] == 0
    (found,), (fresh,) = (
        figures(*x, "--cases=300")["runs"] for x in (["any", *changes], ["fresh"])
    )
    assert [*found["observers"]] == ["score-io", "ho"] and "amplitude=0.2" in found["notes"][0]
    assert found["observers"]["ho"]["auc"] == fresh["observers"]["ho"]["auc"]
    area = found["observers"]["score-io"]["auc"]["value"]
    assert area == pytest.approx(fresh["observers"]["ho"]["auc"]["value"], abs=0.02)
    assert not Path("any/evaluation.json").exists()
    assert "one signal" in command("evaluate", "any", *changes, "--observers=cnn")[2]
    assert "only the signal" in command("evaluate", "any", "--set=noise.sd=3")[2]
