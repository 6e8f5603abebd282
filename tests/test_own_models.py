"""Linear observers on simulated tasks; backgrounds, signals and noise from files or functions."""

from pathlib import Path

import numpy as np
import pytest
import torch
from plain import dense, gaussian, small_task
from scipy import special, stats
from workspace import LINEAR, QUICK, TASK

import data_gen
import observer_nets as on
from data_gen import InputError, Stream
from observer_nets import roc
from observer_nets.evaluation import rate
from observer_nets.observers.channel_families import EyeFilter, LaguerreGauss

LUMPY = {"kind": "lumpy", "lumps": 30, "amplitude": 0.5, "width": 3}
RAMP = {"kind": "spectrum", "sd": 2.0, "frequencies": [0, 0.25, 0.5], "powers": [0, 1, 0.2]}


def test_laguerre_gauss_channels_are_the_formula():
    x = 2 * np.pi * ((np.arange(12)[:, None] - 4.5) ** 2 + (np.arange(16) - 7) ** 2) / 36
    expected = [np.exp(-x / 2) * special.eval_laguerre(j, x) for j in range(5)]
    np.testing.assert_allclose(LaguerreGauss().images((12, 16), (4.5, 7), 6), expected, atol=1e-12)


def test_the_eye_filter_is_the_formula():
    eye, columns = EyeFilter(), torch.arange(200, dtype=torch.float64)
    for cycles in (2, 4, 9):
        wave = torch.cos(2 * np.pi * cycles / 30 * (columns - 100)).expand(200, 200)
        gain = (cycles / 4) ** 1.3 * np.exp(-1.3 / 32 * (cycles**2 - 16))
        assert eye.twice(wave)[100, 100].item() == pytest.approx(gain**2, rel=1e-3)


@pytest.mark.parametrize("internal", [0.0, 1.0])
def test_the_cho_is_the_dense_formula(internal):
    task = small_task(background=LUMPY, locations=[[5, 8]])
    cho = {"lg": {"width": 6.0, "channels": 3}, "internal_noise": internal}
    channels = LaguerreGauss(channels=3).images(task.size, (5, 8), 6).flatten(1).numpy()
    covariance = channels @ dense(task.moments()[1][0], task.size) @ channels.T
    shift = channels @ task.signals().flatten().numpy()
    squared = shift @ np.linalg.solve(covariance + internal * np.diag(covariance.diagonal()), shift)
    images, labels = task.sample(40_000)
    scores = on.fit("cho-lg", task, overrides={"cho": cho})(images)[:, 0]
    for label, sign in ((0, -1), (1, 1)):
        own = scores[labels == label]
        assert own.mean().item() == pytest.approx(
            sign * squared / 2, abs=4 * (squared / 2e4) ** 0.5
        )
        assert own.var().item() == pytest.approx(squared, rel=0.04)


def test_no_linear_observer_beats_the_ideal_one_and_npw_has_its_closed_form():
    task = small_task(
        size=[24, 32],
        noise=RAMP,
        locations=[[12, 15]],
        signal={"kind": "gaussian", "amplitude": 0.7, "width": 1.5},
    )
    observers = {name: on.fit(name, task) for name in (*LINEAR, "ideal")}
    areas = {name: roc.auc(rated) for name, rated in rate(task, observers, 20_000).items()}
    signal, covariance = task.signals().flatten().numpy(), dense(task.moments()[1][0], task.size)
    snrs = {
        "npw": signal @ signal / np.sqrt(signal @ covariance @ signal),
        "ideal": np.sqrt(signal @ np.linalg.solve(covariance, signal)),
    }
    for name, snr in snrs.items():
        assert abs(areas[name].value - stats.norm.cdf(snr / np.sqrt(2))) < 3 * areas[name].se
    assert areas["npw"].value < areas["cho-dog"].value < areas["ideal"].value
    assert max(areas, key=lambda name: areas[name].value) == "ideal"


def test_noise_has_its_spectrum_whether_given_or_estimated(tmp_path):
    given = small_task(size=32, noise=RAMP)
    images = given.draw(torch.zeros(3000, dtype=torch.long), Stream(0)).numpy()
    np.save(
        tmp_path / "noise.npy",
        images[:1000] + 50 * gaussian(np.arange(32), np.arange(32), (9, 9), (5, 5)),
    )
    estimated = small_task(size=32, noise={"kind": "files", "path": str(tmp_path / "noise.npy")})
    radii = np.hypot(*np.meshgrid(np.fft.fftfreq(32), np.fft.fftfreq(32)))
    shape = np.interp(radii, RAMP["frequencies"], RAMP["powers"])
    for drawn in (images, estimated.draw(torch.zeros(3000, dtype=torch.long), Stream(1)).numpy()):
        power = (np.abs(np.fft.fft2(drawn, norm="ortho")) ** 2).mean(0)
        np.testing.assert_allclose(
            power[radii > 0.05], (4 * shape / shape.mean())[radii > 0.05], rtol=0.16
        )
        assert drawn.std() == pytest.approx(2, rel=0.01)


def test_a_signal_from_a_file_is_placed_on_each_location(tmp_path):
    np.save(tmp_path / "patch.npy", gaussian(np.arange(7), np.arange(9), (3, 4), (1.5, 1.5)))
    signal = {"kind": "files", "path": str(tmp_path / "patch.npy")}
    torch.testing.assert_close(
        small_task(signal=signal).signals(), small_task().signals(), atol=0.03, rtol=0
    )
    with pytest.raises(InputError, match="room"):
        small_task(signal=signal, locations=[[1, 8]])


@pytest.fixture
def stored(command):
    """A task in another folder, on 200 stored backgrounds of which 50 are copies."""
    Path("data").mkdir()
    task = data_gen.load_task("mine.yaml", ["background.lumps=12"])
    images = task.background.sample(task.grid, 150, Stream(0)).numpy()
    np.save("data/backgrounds.npy", np.concatenate([images, images[:50]]))
    lumpy = "{kind: lumpy, lumps: 3, amplitude: 1, width: 4}"
    Path("data/real.yaml").write_text(TASK.replace(lumpy, "{kind: files, path: backgrounds.npy}"))
    return "data/real.yaml"


def test_the_splits_share_no_stored_background(stored):
    task, seen = (
        data_gen.load_task(stored, ["background.groups=none", "noise=none", "signal.amplitude=0"]),
        {},
    )
    for split in ("train", "validation", "test"):
        images = task.sample(3000, 5, split).images
        seen[split] = [image.numpy().tobytes() for image in images]
        assert len(set(zip(seen[split], task.groups(3000, 5, split), strict=True))) == len(
            set(seen[split])
        )
    assert [len(set(each)) for each in seen.values()] == [105, 15, 30]
    assert len(set().union(*seen.values())) == 150
    drawn = task.draw(task.labels(0, 500), Stream(1))
    assert {image.numpy().tobytes() for image in drawn} <= set(seen["train"])


def test_stored_backgrounds_limit_the_precision_and_must_not_change(command, figures, stored):
    assert command("train", "--task", stored, *QUICK, "--out", "real")[0] == 0
    few, many = (figures("real", "--cases", n, "--observers", "ho,cnn,npw") for n in (2000, 32_000))
    errors = [each["runs"][0]["observers"]["npw"]["alroc"]["se"] for each in (few, many)]
    assert errors[1] > 0.6 * errors[0]
    Path("data").rename("moved")
    settings = Path("real/settings.yaml")
    settings.write_text(settings.read_text().replace("/data/", "/moved/"))
    assert figures("real", "--cases", 2000, "--observers", "ho,cnn,npw") == few
    np.save("moved/backgrounds.npy", np.load("moved/backgrounds.npy")[::-1])
    assert "no longer" in command("evaluate", "real")[2]


PLUGIN = """
import pathlib
import data_gen

pathlib.Path("ran").touch()

@data_gen.register
def tilted(count, size, generator, sd):
    return sd * generator.normal(size=(count, 1, size[1])).repeat(size[0], axis=1)

@data_gen.register
def uniform(images, generator):
    return images + generator.uniform(-6, 6, images.shape)
"""


def test_functions_run_only_when_the_plugin_is_named(command, figures, monkeypatch):
    monkeypatch.setattr("data_gen.plugins._FUNCTIONS", {})
    Path("models.py").write_text(PLUGIN)
    train = ["train", "--task", "mine.yaml", "--observers", "ho", "--out", "own", *QUICK]
    train += ["--set", "background={kind: function, name: tilted, options: {sd: 5}}"]
    train += ["--set", "noise={kind: function, name: uniform}", "--set", "locations=[[9, 9]]"]
    status, _, message = command(*train)
    assert status == 2 and "--plugin" in message and not Path("ran").exists()
    assert (
        "raised TypeError"
        in command(*train, "--plugin", "models.py", "--set", "noise.options.x=1")[2]
    )
    assert command(*train, "--plugin", "models.py")[0] == 0

    monkeypatch.setattr("data_gen.plugins._FUNCTIONS", {})
    assert "--plugin" in command("evaluate", "own")[2]
    area = figures("own", "--plugin", "models.py")["runs"][0]["observers"]["ho"]["auc"]
    signal = data_gen.load_task("mine.yaml", ["locations=[[9, 9]]"]).signals()[0].numpy()
    squared = (signal * np.linalg.solve(12 * np.eye(20) + 25, signal)).sum()
    assert abs(area["value"] - stats.norm.cdf(np.sqrt(squared / 2))) < 3 * area["se"]
