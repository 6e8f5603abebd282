import os
import subprocess
import sys

import numpy as np
import plain
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from plain import small_task
from scipy import stats

from data_gen import InputError, Stream, load_task
from data_gen.backgrounds.bank import Bank

LUMPY = {"kind": "lumpy", "lumps": 5, "amplitude": 2, "width": 2.5}
CLB = {"kind": "clb", "clusters": 4, "blobs": 5, "spread": 3, "amplitude": 3}
SPECKLE = {"kind": "speckle", "amplitude": 2, "width": 2, "correlation": 1.5}
BLUR = {"height": 1.5, "width": 1.2}


def pixels(size):
    return (np.arange(n, dtype=float) for n in size)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.floats(0.5, 5), st.floats(0.5, 5), st.floats(-180, 180), st.floats(0.4, 3))
def test_an_imaged_ellipse_is_the_integral_of_the_object(along, across, degrees, blur):
    shape = {"widths": [along, across], "degrees": degrees}
    task = small_task(
        signal={"kind": "elliptical", "amplitude": 3, "shapes": [shape]},
        imaging={"height": 7, "width": blur},
    )
    expected = plain.imaged(
        lambda r, c: 3 * plain.gaussian(r, c, (8, 11), (along, across), degrees), task.size, 7, blur
    )
    np.testing.assert_allclose(task.signals()[1], expected, atol=1e-6)


def test_the_first_width_lies_along_columns_and_turns_toward_increasing_row():
    shapes = [{"widths": [3, 1]}, {"widths": [3, 1], "degrees": 45}]
    flat, turned = small_task(
        signal={"kind": "elliptical", "amplitude": 1, "shapes": shapes}
    ).signals()
    assert flat[3, 4 + 3] == pytest.approx(np.exp(-0.5))
    assert turned[8 + 2, 11 + 2] == pytest.approx(np.exp(-8 / 18))


def test_lumpy_images_are_the_integral_of_their_lumps():
    task = small_task(background=LUMPY, imaging=BLUR)
    centres, used = task.background.draw_lumps(task.grid, 3, Stream(0))
    images = task.background.render(task.grid, centres, used)
    for image, lumps, count in zip(images, centres.double().numpy(), used.int(), strict=True):
        expected = sum(
            plain.imaged(
                lambda r, c, at=at: 2 * plain.gaussian(r, c, at, (2.5, 2.5)), task.size, **BLUR
            )
            for at in lumps[:count]
        )
        np.testing.assert_allclose(image, expected, atol=1e-5)


@pytest.mark.parametrize(
    "overrides",
    [
        [],
        ["size=[100, 149]", "background.half_axes=[2, 9]", "background.clusters=20"],
        ["background.beta=1.3", "background.alpha=0.7", "background.clusters=20"],
    ],
)
def test_clb_is_within_a_twentieth_at_every_pixel(overrides):
    task = load_task("clb", overrides)
    blobs, starts = task.background.draw_blobs(task.grid, 3, Stream(4))
    for i, image in enumerate(task.background.render(task.grid, blobs, starts)):
        own = blobs[starts[i] : starts[i + 1]]
        expected = plain.blob_sum(*pixels(task.size), own, task.background)
        assert np.abs(image.numpy() - expected).max() < 0.05


def test_blurred_clb_is_the_integral_of_its_blobs():
    task = small_task(background=CLB, imaging=BLUR)
    blobs, starts = task.background.draw_blobs(task.grid, 1, Stream(1))
    expected = plain.imaged(
        lambda r, c: plain.blob_sum(r, c, blobs, task.background), task.size, **BLUR
    )
    np.testing.assert_allclose(
        task.background.render(task.grid, blobs, starts)[0], expected, rtol=3e-3
    )


@pytest.mark.parametrize("beta", [0.5, 0.8])
def test_the_triton_kernel_matches_the_formula(beta, tmp_path):
    """On a GPU if there is one, else in Triton's interpreter, which is chosen at import."""
    pytest.importorskip("triton")
    task = small_task(size=[35, 40], background=CLB | {"beta": beta, "amplitude": 40})
    blobs, starts = task.background.draw_blobs(task.grid, 2, Stream(0))
    decay = 2.1 / np.log(2)
    torch.save((blobs, starts), tmp_path / "blobs.pt")
    device = "cuda" if torch.cuda.is_available() else "cpu"
    script = (
        "import torch; from data_gen.kernels.blobs_gpu import render, BlobShape;"
        f"blobs, starts = torch.load('blobs.pt', '{device}');"
        f"shape = BlobShape({decay / 5}, {decay / 2}, {beta});"
        "torch.save(render(blobs, starts, (35, 40), shape).cpu(), 'images.pt')"
    )
    environment = os.environ | {"TRITON_INTERPRET": str(int(device == "cpu"))}
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=environment, check=True)
    for i, image in enumerate(40 * torch.load(tmp_path / "images.pt")):
        own = blobs[starts[i] : starts[i + 1]]
        expected = plain.blob_sum(*pixels(task.size), own, task.background)
        np.testing.assert_allclose(image, expected, atol=5e-3)


@pytest.mark.parametrize("correlation", [0.3, 1.5, 20.0])
def test_speckle_has_the_stated_covariance(correlation):
    task = small_task(signal=SPECKLE | {"correlation": correlation})
    envelope = 2 * plain.gaussian(*pixels(task.size), (3, 4), (2, 2)).ravel()
    points = np.indices(task.size).reshape(2, -1).T
    squared = ((points[:, None] - points) ** 2).sum(2)
    expected = np.outer(envelope, envelope) * np.exp(-squared / (2 * correlation**2))
    actual = plain.dense(task.moments()[1][1] - task.moments()[1][0], task.size)
    np.testing.assert_allclose(actual, expected, atol=1e-4)


def test_blurred_speckle_has_the_blurred_covariance():
    task = small_task(signal=SPECKLE, imaging=BLUR)
    factors = []
    for length, centre in zip(task.size, (3, 4), strict=True):
        x, blur = plain.response(length, BLUR["width"])
        envelope = np.exp(-((x - centre) ** 2) / 8)
        covariance = np.outer(envelope, envelope) * np.exp(-((x - x[:, None]) ** 2) / 4.5)
        factors.append(blur @ covariance @ blur.T)
    actual = plain.dense(task.moments()[1][1] - task.moments()[1][0], task.size)
    np.testing.assert_allclose(actual, (2 * 1.5) ** 2 * np.kron(*factors), atol=1e-4)


@pytest.mark.parametrize(
    ("name", "expected"), [("lumpy", (19.95, 24.05, 21.45)), ("clb", (638.0, 828.6, 169.8))]
)
def test_built_in_backgrounds_have_their_reference_moments(name, expected):
    task = load_task(name)
    mean, covariance = task.background_moments
    centre = task.size[0] // 2
    pixel = torch.zeros_like(mean)[None]
    pixel[0, centre, centre] = 1
    exact = mean.mean(), mean[centre, centre], (covariance @ pixel)[0, centre, centre].sqrt()
    np.testing.assert_allclose(exact, expected, rtol=5e-4)

    drawn = task.background.sample(task.grid, 600, Stream(0)).double().numpy()
    at_centre = drawn[:, centre, centre]
    estimates = drawn.mean((1, 2)), at_centre, (at_centre - expected[1]) ** 2
    for values, truth in zip(estimates, (*expected[:2], expected[2] ** 2), strict=True):
        assert abs(values.mean() - truth) < 4 * stats.sem(values)


def assert_moments(images, mean, covariance):
    """Along single pixels, smooth ramps and rough directions, within 4.5 standard errors."""
    rough = Stream(9).normal(6, *mean.shape).double()
    single = torch.eye(mean.numel()).double()[[0, 52, 139]].view(-1, *mean.shape)
    probes = torch.cat([single, rough, rough.cumsum(1).cumsum(2)])
    outputs = ((images.double() - mean).flatten(1) @ probes.flatten(1).T).numpy()
    variances = (probes * (covariance @ probes)).sum((1, 2)).numpy()
    assert np.abs(outputs.mean(0) / stats.sem(outputs)).max() < 4.5
    assert np.abs(((outputs**2).mean(0) - variances) / stats.sem(outputs**2)).max() < 4.5


@pytest.mark.parametrize(
    "changes",
    [
        {"noise": {"kind": "laplacian", "sd": 3}, "signal": SPECKLE},
        {"background": {"kind": "known", "level": 4}, "noise": "poisson", "imaging": BLUR},
        {"background": LUMPY, "noise": {"kind": "poisson-gaussian", "sd": 1}},
        {"background": LUMPY, "imaging": BLUR, "signal": SPECKLE},
        {"background": CLB, "noise": "none"},
        {"background": CLB, "noise": "poisson", "imaging": BLUR},
    ],
)
def test_images_have_the_mean_and_covariance_that_the_task_states(changes):
    task = small_task(**changes)
    images, labels = task.sample(45_000, seed=1)
    for label in range(3):
        assert_moments(images[labels == label], task.moments()[0][label], task.moments()[1][label])


def test_sums_from_a_bank_of_thinned_backgrounds_follow_the_model():
    task = small_task(background=CLB)
    bank = Bank(task.background, task.grid, 100_000, 4, Stream(0))
    images = torch.cat([bank.sample(task.grid, 100, Stream(1, i)) for i in range(40)])
    assert_moments(images, *task.background_moments)


def test_a_plain_bank_reuses_backgrounds_with_fresh_noise():
    task = small_task(background=LUMPY)
    banked = task.with_background(Bank(task.background, task.grid, 5, 1, Stream(0)))
    cases = banked.cases(torch.zeros(200, dtype=torch.long), Stream(1))
    assert (len(cases.backgrounds.unique(dim=0)), len(cases.images.unique(dim=0))) == (5, 200)


def test_laplacian_noise_has_its_decay():
    noise = load_task("bke").sample(200).images[::10].flatten()
    assert stats.kstest(noise, stats.laplace(scale=20 / 2**0.5).cdf).pvalue > 1e-3


def test_cases_do_not_depend_on_how_many_are_drawn():
    task = load_task("lumpy")
    images, labels = task.sample(600, seed=3)
    assert torch.equal(task.sample(7, seed=3).images, images[:7])
    assert torch.equal(torch.cat([b.images for b in task.batches(600, 3, start=300)]), images[300:])
    assert labels.bincount().tolist() == [60] * 10


def test_seeds_and_splits_share_no_background():
    task = small_task(background=LUMPY | {"lumps": 30}, noise="none")
    sets = [
        task.sample(1500, seed, split)
        for seed in (0, 1)
        for split in ("train", "validation", "test")
    ]
    backgrounds = torch.cat([images[labels == 0] for images, labels in sets])
    assert len(backgrounds.unique(dim=0)) == len(backgrounds)


def test_systems_with_one_object_model_see_the_same_objects():
    def backgrounds(height, noise):
        task = small_task(background=LUMPY, imaging={"height": height}, noise=noise)
        return task.cases(task.labels(0, 9), Stream(0)).backgrounds

    torch.testing.assert_close(backgrounds(3, "poisson"), 3 * backgrounds(1, "none"))


@pytest.mark.parametrize(
    "changes",
    [
        {"signal": {"kind": "gaussian", "amplitude": -1, "width": 2}, "background": LUMPY},
        {"signal": SPECKLE, "background": {"kind": "known", "level": 5}},
        {"background": LUMPY | {"amplitude": -1}},
        {"background": {"kind": "known", "level": -0.1}},
    ],
)
def test_a_negative_poisson_mean_is_refused(changes):
    with pytest.raises(InputError, match=r"noise\.kind.*never negative"):
        small_task(noise="poisson", **changes)


def test_a_cold_signal_on_a_bright_background_is_allowed():
    task = small_task(
        signal={"kind": "gaussian", "amplitude": -5, "width": 2},
        background={"kind": "known", "level": 5},
        noise="poisson",
    )
    images, labels = task.sample(300)
    assert not images[labels == 1, 3, 4].any()
    assert images[labels == 0, 3, 4].any()
