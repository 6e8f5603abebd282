"""Ties, grids, shared training and the optimiser, against dense and exhaustive answers."""

import itertools
import json
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy import optimize
from test_chain import task
from test_ct_mri import CT, LUMPY, hotelling

import data_gen
import observer_nets as on
from data_gen import InputError

APERTURE = {"imaging.height": "imaging.width ** 2"}
SMALL = {
    "size": 12,
    "imaging": {"width": 1},
    "background": LUMPY,
    "signal": {"kind": "gaussian", "amplitude": 30, "width": 1},
    "locations": [[6, 6]],
    "noise": {"kind": "gaussian", "sd": 20},
}
TINY = ["--preset=smoke", "--set=cnn.images=400", "--set=cnn.validation_images=60"]


def test_ties_follow_one_another_in_any_order():
    ties = {"noise.sd": "(imaging.height + 1) / 2", "imaging.height": "-2**2 * -imaging.width"}
    for given in (ties, dict(reversed(ties.items()))):
        made = data_gen.load_task("lumpy", {"ties": given, "imaging.width": 3})
        assert (made.settings.imaging.height, made.noise.sd) == (12, 6.5)
        assert data_gen.load_task(made.task_file(), {"imaging.width": 1}).noise.sd == 2.5
    budget = task(
        acquisition={"kind": "ct", "photons": 2e3},
        ties={"acquisition.views": "6e4 / acquisition.photons"},
    )
    assert budget.size[0] == 30


@pytest.mark.parametrize(
    "tie",
    [
        "noise.sd=__import__('pathlib').Path('ran').touch()",
        "noise.sd=imaging.width.__class__",
        "noise.sd=[2][0]",
        "noise.sd=1 if 1 else 2",
        "noise.sd=2 * noise.sd",
        "noise.sd=imaging.widht",
        "noise.sd=1 / (imaging.width - imaging.width)",
        "noise.sd=9 ** 9 ** 9",
        "noise.sd=(-1) ** 0.5",
        "noise.sd",
    ],
)
def test_a_tie_that_is_not_arithmetic_is_refused(command, tie):
    status, _, message = command("train", "--task=lumpy", "--observers=ho", f"--tie={tie}")
    assert status == 2 and "--tie" in message and not Path("ran").exists()


def test_a_grid_has_its_best_point_and_takes_more_points(command, figures):
    sweep = ["train", "--task=mine.yaml", "--observers=npw", "--out=grid", "--sweep=noise.sd=20,40"]
    assert command(*sweep, "--sweep=signal.amplitude=0.1,1.5")[0] == 0
    assert command(*sweep, "--sweep=signal.amplitude=1.5001,0.2")[0] == 0
    assert command(*sweep, "--sweep=signal.width=1,2")[0] == 2
    found = figures("grid", "--cases=600")
    best, close = found["best_point"], {f"noise.sd=20/signal.amplitude={x}" for x in (1.5, 1.5001)}
    assert len(found["runs"]) == 8 and {best["run"], *best["tied"]} == close
    assert command("evaluate", "grid", "--cases=60")[0] == 0 and Path("grid/grid.png").exists()


def test_a_large_sweep_compares_only_neighbours(command, figures):
    values = ",".join(map(str, np.random.default_rng(0).permutation(24) + 10))
    command(
        "train", "--task=mine.yaml", "--observers=npw", "--out=long", f"--sweep=noise.sd={values}"
    )
    pairs = [x["runs"] for x in figures("long", "--cases=60", "--observers=npw")["differences"]]
    assert sorted(pairs) == [[f"noise.sd={n}", f"noise.sd={n + 1}"] for n in range(10, 33)]


def test_points_carry_on_from_one_training_in_any_order(command):
    train = ["train", "--task=mine.yaml", *TINY, "--observers=cnn", "--set=cnn.carry_on=0.5"]
    assert command(*train, "--sweep=noise.sd=18,20,22", "--out=up")[0] == 0
    for part in ("2/2", "1/2"):
        assert command(*train, "--sweep=noise.sd=22,18,20", "--out=down", f"--part={part}")[0] == 0
    for sd in (18, 22):
        up, down = (on.load(f"{x}/noise.sd={sd}-seed0", "cnn") for x in ("up", "down"))
        torch.testing.assert_close(up.state_dict(), down.state_dict(), rtol=0, atol=0)
        assert "shared training" in up.record["stopped_because"]
        assert up.record["stages"][-1]["images_seen"] <= 220


def test_a_sweep_of_the_signal_trains_score_io_once(command):
    train = ["train", "--task=mine.yaml", *TINY, "--observers=score-io", "--set=score.images=100"]
    assert command(*train, "--sweep=signal.width=1,2", "--out=sizes")[0] == 0
    narrow, wide = (on.load(f"sizes/signal.width={x}-seed0", "score-io") for x in (1, 2))
    assert narrow.stem.weight.equal(wide.stem.weight) and not narrow.shifts.equal(wide.shifts)


@pytest.mark.parametrize("noise", ["gaussian", "poisson-gaussian"])
@pytest.mark.parametrize("observer", ["ho", "jcqo"])
def test_gradients_agree_with_finite_differences(noise, observer):
    at = {"imaging.width": 1.3, "imaging.height": 2.0, "noise.sd": 9.0}

    def figure(values):
        return on.detectability(data_gen.load_task(SMALL, {"noise.kind": noise} | values), observer)

    tensors = {
        key: torch.tensor(x, dtype=torch.float64, requires_grad=True) for key, x in at.items()
    }
    for key, slope in zip(
        at, torch.autograd.grad(figure(tensors), [*tensors.values()]), strict=True
    ):
        up, down = (figure(at | {key: at[key] + step}).item() for step in (1e-3, -1e-3))
        assert slope.item() == pytest.approx((up - down) / 2e-3, rel=0.01)


@pytest.mark.parametrize("noise", [{"kind": "gaussian", "sd": 9}, "poisson"])
def test_a_cho_has_gradients_through_a_nonlinear_step(noise):
    layer = torch.nn.Sequential(torch.nn.Conv2d(1, 1, 3, padding=1), torch.nn.Tanh())
    torch.nn.init.constant_(layer[0].weight, 0.003)
    made = task(background=LUMPY, noise=noise, processing=[layer])
    (slopes,) = torch.autograd.grad(on.detectability(made, "cho-dog"), layer[0].weight)
    figures = []
    for step in (1e-4, -2e-4):
        layer[0].weight.data[0, 0, 1, 1] += step
        figures.append(on.detectability(made, "cho-dog").item())
    assert slopes[0, 0, 1, 1].item() == pytest.approx((figures[0] - figures[1]) / 2e-4, rel=0.02)


@pytest.mark.parametrize("observer", ["npw", "npwe"])
def test_a_template_that_follows_the_signal_has_its_gradient(observer):
    def figure(width):
        return on.detectability(data_gen.load_task(SMALL, {"imaging.width": width}), observer)

    figure(width := torch.tensor(0.9, dtype=torch.float64, requires_grad=True)).backward()
    assert width.grad.item() == pytest.approx((figure(0.91) - figure(0.89)).item() / 0.02, rel=0.02)


@pytest.mark.parametrize(
    "shape", [{"kind": "gaussian", "width": 1}, {"kind": "disc", "diameter": 4}]
)
def test_a_wide_blur_leaves_no_seam_on_a_texture(shape):
    scene = {
        "size": 24,
        "imaging": {"height": 100, "width": 5},
        "signal": shape | {"amplitude": 15},
    }
    scene |= {"background": {"kind": "texture", "mean": 100, "sd": 5, "correlation": 2}}
    scene |= {"noise": {"kind": "gaussian", "sd": 5}}
    corner, centre = (on.detectability(scene | {"locations": [[x, x]]}).item() for x in (3, 12))
    assert corner == pytest.approx(centre, rel=1e-4) and centre < 2


def test_the_npws_detectability_from_images_is_its_closed_form():
    made = task()
    assert on.detectability(made, "npw", cases=4000) == pytest.approx(hotelling(made), rel=0.04)


def test_the_best_aperture_is_that_of_dense_matrices(tmp_path):
    def loss(width):
        """The covariance of one lump, over a fine grid of its centres."""
        centres, pixels = (np.arange(240) + 0.5) / 20 - 0.5, np.arange(12)
        lump, signal = (w**2 + width**2 for w in (2, 1))
        profiles = 2 / lump**0.5 * np.exp(-((pixels - centres[:, None]) ** 2) / (2 * lump))
        along = profiles.T @ profiles / 240
        covariance = 3 * (30 * width**2) ** 2 * np.kron(along, along) + 400 * np.eye(144)
        bump = np.exp(-((pixels - 6) ** 2) / (2 * signal))
        shift = 30 * width**2 / signal * np.kron(bump, bump)
        return -shift @ np.linalg.solve(covariance, shift)

    dense = optimize.minimize_scalar(loss, bounds=(0.3, 8), method="bounded").x
    asked = SMALL | {"ties": APERTURE}, {"imaging.width": (0.3, 8)}, ["ho", "npw"]
    result = on.optimise(*asked, out=tmp_path, cases=2000)
    assert 1 < dense < 7 and result.optimisation.best["imaging.width"] == pytest.approx(
        dense, rel=0.002
    )
    assert "a clear gain" in result.conclusion and "bound" not in result.conclusion
    assert "npw prefers another design" in result.conclusion
    before = (tmp_path / "optimisation.json").stat().st_size
    assert on.optimise(*asked, out=tmp_path, cases=2000).to_dict() == result.to_dict()
    assert (tmp_path / "optimisation.json").stat().st_size == before
    with pytest.raises(InputError, match="another optimisation"):
        on.optimise(*asked, out=tmp_path, cases=2000, seed=5)


@pytest.mark.parametrize(
    ("key", "sections", "total"),
    [
        ("lines", {"acquisition": {"kind": "mri"}}, 8),
        ("subset", {"acquisition": CT | {"views": 6}, "noise": "poisson", "background": "none"}, 6),
    ],
)
def test_the_chosen_lines_or_views_are_the_best_of_all(key, sections, total, tmp_path, monkeypatch):
    monkeypatch.setattr("observer_nets.design.searches.EXHAUSTIVE", 0)
    signal = {
        "kind": "elliptical",
        "amplitude": 40,
        "shapes": [{"widths": [2, 0.6], "degrees": 50}],
    }
    values = SMALL | {"size": 8, "locations": [[3, 4]], "imaging": {}, "signal": signal} | sections

    def snr(members):
        return hotelling(data_gen.load_task(values, {f"acquisition.{key}": members}))

    result = on.optimise(values, choose={key: 2}, observers=["ho"], out=tmp_path, cases=100)
    best = max(map(snr, itertools.combinations(range(total), 2)))
    assert snr(result.optimisation.best[f"acquisition.{key}"]) == pytest.approx(best)


def test_the_command_says_when_the_optimum_is_on_a_bound(command):
    asked = ["optimize", "--task=mine.yaml", "--observers=npw", "--cases=300", "--json"]
    status, output, message = command(*asked, "--vary=noise.sd=15:60", "--out=best")
    assert status == 0, message
    found = json.loads(output)
    assert found["best"] == {"noise.sd": 15} and "on its lower bound" in found["conclusion"]
    assert (found["start"]["name"], found["end"]["name"]) == ("start", "end")
    assert Path("best/optimisation.png").exists() and any(Path("best").glob("events.*"))
    for vary, message in {
        "noise.sd=-1:5": "which the bounds allow: noise.sd: must be at least",
        "noise.sd=1:.inf": "finite bounds",
        "noise.sd=5": "KEY=LOW:HIGH",
        "pixel_mm=1:2": "does not change the images",
        "signal.amplitude=50:90": "reaches 1",
    }.items():
        status, _, error = command(*asked, f"--vary={vary}")
        assert status == 2 and message in error, error
