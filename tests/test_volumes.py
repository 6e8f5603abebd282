"""Simulated volumes and channels, against plain formulas."""

import math

import numpy as np
import pytest
import torch

import data_gen
from data_gen import ClassStatistics, InputError

SPOT = {"kind": "gaussian", "amplitude": 3, "width": 1.5}
LUMPY = {"kind": "lumpy", "lumps": 6, "amplitude": 2, "width": 2.5}
TEXTURE = {"kind": "texture", "mean": 5, "sd": 2, "correlation": 0.9}
RAMP = {"kind": "spectrum", "sd": 2, "frequencies": [0, 0.2, 0.6], "powers": [0.1, 1, 0.05]}
GAINS = {"signal": [1, -0.4], "background": [1, 0.7]}


def volume(**changes):
    values = {
        "size": [5, 10, 9], "pixel_mm": [1, 0.5, 0.5], "signal": SPOT, "locations": [[2, 5, 4]],
        "noise": {"kind": "gaussian", "sd": 2},
    }  # fmt: skip
    return data_gen.load_task(values | changes)


def test_a_blurred_spot_is_round_in_millimetres():
    task = volume(
        signal=SPOT | {"width": "1 mm"}, imaging={"width": "0.5 mm"},
        locations=[["2.5 mm", "2 mm", 4.5]],
    )  # fmt: skip
    z, y, x = np.indices((5, 10, 9)) * np.array([1, 0.5, 0.5])[:, None, None, None]
    squares = (z - 2.5) ** 2 + (y - 2) ** 2 + (x - 2.25) ** 2
    assert np.allclose(task.signals()[0], 3 * 1.25**-1.5 * np.exp(-squares / 2.5), atol=1e-12)


@pytest.mark.parametrize("blur", [0, 0.6])
def test_a_ball_has_its_volume_and_its_partial_voxels(blur):
    ball = {"kind": "disc", "amplitude": 1, "diameter": 5.3}
    at, size = [3.3, 6.2, 5.9], [8, 13, 13]
    image = volume(size=size, signal=ball, locations=[at], imaging={"width": blur}).signals()[0]
    assert 2 * image.sum() == pytest.approx(math.pi * 5.3**3 / 6, rel=1e-6)
    rng, steps = np.random.default_rng(0), np.array([2, 1, 1])
    points = rng.uniform(-2.65, 2.65, (400_000, 3))
    points = points[np.linalg.norm(points, axis=1) < 2.65]
    points = (points + blur * rng.normal(size=points.shape)) / steps + at
    counts = np.histogramdd(points, [np.arange(n + 1) - 0.5 for n in size])[0]
    expected = (image / image.sum()).numpy() * len(points)
    assert (abs(counts - expected) < 4.5 * np.sqrt(expected + 1)).all()


@pytest.mark.parametrize(
    "changes",
    [
        {"background": LUMPY, "imaging": {"width": 1, "height": 3}},
        {"background": TEXTURE, "noise": RAMP},
        {"background": LUMPY, "channels": GAINS, "noise": RAMP | {"per_slice": True}},
        {"signal": SPOT | {"kind": "speckle", "correlation": 1}, "channels": GAINS},
    ],
)
def test_volumes_have_the_moments_that_the_task_states(changes):
    task, count = volume(**changes), 3000
    (means, covariances), (images, labels) = task.moments(), task.sample(2 * count)
    probes = torch.stack([task.footprints()[0], torch.ones(task.size), images[0] - images[2]])
    probes = probes.double()
    for label in (0, 1):
        outputs = (images[labels == label] - means[label]).flatten(1) @ probes.flatten(1).T
        variances = (probes * (covariances[label] @ probes)).flatten(1).sum(1)
        squares = outputs[2:] ** 2 / variances
        assert (outputs[2:].mean(0).abs() < 4 * (variances / count).sqrt()).all()
        assert ((squares.mean(0) - 1).abs() < 4 * squares.std(0) / count**0.5).all()


def test_a_texture_and_noise_are_alike_along_every_axis_in_millimetres():
    changes = {"size": [16, 32, 32], "noise": "none", "background": TEXTURE | {"correlation": 2.5}}
    impulse = torch.zeros(1, 16, 32, 32, dtype=torch.float64)
    impulse[0, 0, 0, 0] = 1
    column = (volume(**changes).moments()[1][0] @ impulse)[0]
    assert [column[1, 0, 0], column[0, 2, 0]] == pytest.approx([4 * math.exp(-4 / 12.5)] * 2)
    smooth = RAMP | {"frequencies": [0, 0.2], "powers": [1, 0]}
    column = (volume(size=[16, 32, 32], noise=smooth).moments()[1][0] @ impulse)[0]
    assert column[0, 0, 0] == pytest.approx(4)
    assert column[1, 0, 0] == pytest.approx(column[0, 0, 2].item(), rel=0.01)


def test_two_channels_cancel_a_background_as_the_dense_formula_says():
    plane = {"size": [10, 9], "pixel_mm": 1, "locations": [[5, 4]], "background": LUMPY}
    one, two = volume(**plane), volume(**plane, channels=GAINS)
    impulses = torch.eye(90, dtype=torch.float64).view(90, 10, 9)
    background = (one.background_moments[1] @ impulses).flatten(1).numpy()
    covariance = np.kron(np.outer([1, 0.7], [1, 0.7]), background) + 4 * np.eye(180)
    signal = np.kron([1, -0.4], one.signals().flatten())
    snr = ClassStatistics.of(two).hotelling()[1]
    assert snr.item() ** 2 == pytest.approx(signal @ np.linalg.solve(covariance, signal))


def test_a_volume_of_one_slice_is_the_image():
    changes = {"size": [1, 64, 64], "locations": [[0, 32, 16]], "pixel_mm": [5, 1, 1]}
    image = data_gen.load_task("lumpy", {"locations": [[32, 16]]})
    assert data_gen.load_task("lumpy", changes).sample(4).images.equal(image.sample(4).images)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"locations": [[5, 4]]}, r"\[5, 4\], must be \[slice, row, column\]"),
        ({"locations": [[5, 4, 2]]}, "slices 0 to 4, rows 0 to 9 and columns 0 to 8"),
        ({"size": [2, 5, 10, 9]}, r"size: must be .* \[slices, rows, columns\]"),
        ({"pixel_mm": [1, 1]}, "pixel_mm: give one number, or one for each"),
        ({"pixel_mm": [0, 1, 1]}, "pixel_mm: must be at least"),
        ({"background": "clb"}, "clb is for two axes"),
        ({"acquisition": {"kind": "mri", "lines": [0]}}, "mri is for one channel, two axes"),
        ({"channels": GAINS | {"signal": [1]}}, "a gain for each"),
    ],
)
def test_a_bad_volume_is_refused(changes, message):
    with pytest.raises(InputError, match=message):
        volume(**changes)
