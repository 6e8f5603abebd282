"""Noise estimated from images, against the dense covariance that the images were drawn from."""

import functools

import numpy as np
import pytest
import torch
from plain import dense, small_task
from pretend_cuda import pretend_cuda
from scipy import linalg, stats
from test_cuda_graph import Recording

import observer_nets as on
from data_gen import ClassStatistics, InputError, Stream, load_task
from data_gen.streams import Generators
from observer_nets.observers import ideal_observer

SIZE, FIELD = (21, 26), (64, 80)
LINES = [0, 1, 2, 6, 7, 13, 19, 20, 21, 27]  # of 64
SPECTRA = {
    "white": lambda y, x: 1 + 0 * x,
    "ramp": lambda y, x: np.hypot(y, x).clip(0.38 / np.sqrt(x.size)),  # a bin's mean radius
    "hann": lambda y, x: (r := np.hypot(y, x).clip(0.01, 0.49)) * np.cos(np.pi * r) ** 2,
    "low-pass": lambda y, x: (np.hypot(y, x) + 0.02) ** -3,
    "diagonal": lambda y, x: 1 + 20 * np.exp(-(((x - y) / 0.08) ** 2)),
    "mri": lambda y, x: np.isin(np.rint(64 * abs(y)), LINES) + 0.01,
}


@functools.cache
def true_covariance(name, wraps):
    frequencies = np.meshgrid(*map(np.fft.fftfreq, SIZE if wraps else FIELD), indexing="ij")
    lags = np.fft.ifft2(SPECTRA[name](*frequencies)).real
    y, x = np.indices(SIZE).reshape(2, -1)
    return lags[y[:, None] - y, x[:, None] - x] / lags[0, 0]


def drawn(covariance, count, seed=0, correlations=(1,)):
    slices = linalg.toeplitz(np.r_[correlations, np.zeros(count)][:count])
    white = np.random.default_rng(seed).normal(size=(count, len(covariance)))
    images = np.linalg.cholesky(slices) @ white @ np.linalg.cholesky(covariance).T
    return images.reshape(count, *SIZE)


@pytest.fixture
def task_of(tmp_path):
    """Every task reads the same path, as when a notebook's cell is run again."""

    def make(images, width=2.0, amplitude=1.0, noise=(), **changes):
        np.save(tmp_path / "noise.npy", images)
        values = {
            "size": images.shape[1:],
            "signal": {"kind": "gaussian", "amplitude": amplitude, "width": width},
            "locations": [[10, 13]],
            "noise": {"kind": "files", "path": str(tmp_path / "noise.npy"), **dict(noise)},
        }
        return small_task(**values | changes)

    return make


def errors(task, covariance):
    """The error of ln SNR, and the standard error that is claimed for it."""
    (template,), (snr,) = ClassStatistics.of(task).hotelling()
    signal = task.signals().flatten().numpy()
    truth = np.sqrt(signal @ np.linalg.solve(covariance, signal))
    return np.log(snr.item() / truth), task.noise.scale_error(template, snr.item() ** 2)[1]


@pytest.mark.parametrize("wraps", [True, False])
@pytest.mark.parametrize("name", SPECTRA)
def test_the_snr_is_that_of_the_true_covariance(task_of, name, wraps):
    covariance = true_covariance(name, wraps)
    error, claimed = errors(task_of(drawn(covariance, 400) + 30 * np.tri(*SIZE)), covariance)
    assert abs(error) < min(0.04, 3 * claimed) and claimed < 0.04


@pytest.mark.parametrize(
    ("name", "wraps", "correlations"),
    [("ramp", True, [1]), ("hann", False, [1]), ("hann", True, 0.7 ** np.arange(6))],
)
def test_a_few_images_give_little_bias_and_an_honest_error(task_of, name, wraps, correlations):
    covariance = true_covariance(name, wraps)
    stacks = (drawn(covariance, 6, seed, correlations) for seed in range(16))
    error, claimed = np.transpose([errors(task_of(x, width=1.2), covariance) for x in stacks])
    assert abs(error.mean()) < 0.06  # in so small a ramp, the mean error is about 0.03
    assert np.sum(abs(error) > 1.96 * claimed) <= 2
    assert claimed.mean() < 2 * np.sqrt(np.mean(error**2))


@pytest.mark.parametrize("correlations", [[1, 0.5], 0.7 ** np.arange(6) ** 2, 0.7 ** np.arange(6)])
def test_correlated_slices_hide_none_of_the_variance(task_of, correlations):
    images = drawn(true_covariance("white", True), 6, 0, correlations)
    assert images.var(0, ddof=1).mean() < 0.87
    variances = dense(task_of(images).moments()[1][0], SIZE).diagonal()
    assert variances.mean() == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("wraps", [True, False])
def test_offsets_are_noise_and_a_subtracted_mean_is_no_gap(task_of, wraps):
    covariance = true_covariance("hann", wraps)
    shifted = task_of(drawn(covariance + 100, 200), width=3)
    assert abs(errors(shifted, covariance + 100)[0]) < 0.05
    images = drawn(covariance, 200)
    levelled = task_of(images - images.mean((1, 2), keepdims=True))
    assert abs(errors(levelled, covariance)[0]) < 0.08


def test_units_and_scale_change_nothing_else(task_of):
    covariance = true_covariance("hann", False)
    images = drawn(covariance, 10)
    expected = errors(task_of(images), covariance)
    small = task_of(1e-7 * images, amplitude=3e-7, noise={"scale": 3})
    assert errors(small, 9e-14 * covariance) == pytest.approx(expected, abs=1e-3)


def test_a_background_takes_its_share_of_the_error_away(task_of):
    noise = task_of(drawn(true_covariance("ramp", True), 10)).noise
    template = torch.ones(SIZE, dtype=torch.float64)
    (key, alone), (same, shared) = (noise.scale_error(template, total) for total in (1.0, 4.0))
    assert key == same == noise.open().digest and shared == pytest.approx(alone / 4)
    assert small_task().noise.scale_error(template, 1.0) is None


@pytest.mark.parametrize(("wraps", "forced"), [(True, None), (False, None), (False, True)])
def test_images_are_drawn_with_the_covariance_and_edges_of_the_model(task_of, wraps, forced):
    task = task_of(drawn(true_covariance("low-pass", wraps), 30), noise={"wraps": forced})
    images = task.draw(torch.zeros(3000, dtype=torch.long), Stream(0)).double().numpy()
    across = np.mean(images[:, 0] * images[:, -1]) / images.var()
    assert (across > 0.7) == bool(wraps or forced)
    root = np.linalg.cholesky(dense(task.moments()[1][0], SIZE))
    whitened = linalg.solve_triangular(root, images.reshape(len(images), -1).T, lower=True)
    np.testing.assert_allclose(whitened.var(1), 1, atol=0.12)


def test_the_ideal_observer_in_crops_is_the_likelihood_ratio_or_is_refused(task_of):
    images = drawn(true_covariance("hann", False), 20)
    task = task_of(images, locations=[[10, 13], [1, 2]])
    cases, signals = task.sample(6).images, task.signals().flatten(1).numpy()
    templates = np.linalg.solve(dense(task.moments()[1][0], SIZE), signals.T)
    expected = cases.flatten(1).numpy() @ templates - (signals @ templates).diagonal() / 2
    np.testing.assert_allclose(ideal_observer(task)(cases), expected, atol=2e-3)
    speckle = {"kind": "speckle", "amplitude": 2, "width": 1.5, "correlation": 1.5}
    with pytest.raises(InputError, match="changes the covariance"):
        ideal_observer(task_of(images, signal=speckle))


def test_images_that_do_not_show_their_noise_are_refused(task_of):
    images = drawn(true_covariance("white", True), 6)
    with pytest.raises(InputError, match="which differ"):
        task_of(images[[0, 0, 0]])
    for alike in (images.cumsum(0), images[:3] + images[1:4]):
        with pytest.raises(InputError, match="too alike"):
            task_of(alike)


def test_a_graph_can_draw_crops(task_of):
    task, generators = (
        task_of(drawn(true_covariance("hann", False), 20)),
        Generators(torch.device("cpu")),
    )
    labels = task.labels(0, 4)
    task.draw(labels, generators.stream(0))
    stream = generators.stream(0)
    with Recording() as graph:
        images = task.draw(labels, stream)
    generators.stream(1)
    graph.replay()
    assert task.static_shapes and images.equal(task.draw(labels, generators.stream(1)))


@pytest.mark.skipif(torch.cuda.is_available(), reason="uses the stand-in")
def test_crops_stay_on_the_device(task_of):
    task = task_of(drawn(true_covariance("hann", False), 20))
    expected = errors(task, true_covariance("hann", False))[1]
    with pretend_cuda():
        there = load_task(task, device="cuda")
        labels, stream = there.labels(0, 4), Generators(there.device).stream(0)
        with torch.cuda.graph(None, None):
            assert there.draw(labels, stream).is_cuda
        (template,), (snr,) = ClassStatistics.of(there).hotelling()
        error = there.noise.scale_error(template, snr.item() ** 2)[1]
    assert error == pytest.approx(expected, rel=1e-3)


def test_the_spectrums_error_enters_every_observers_interval(task_of):
    covariance, covered = true_covariance("hann", False), []
    for seed in range(8):
        task = task_of(drawn(covariance, 5, seed), amplitude=0.5)
        signal = task.signals().flatten().numpy()
        truth = stats.norm.cdf(np.sqrt(signal @ np.linalg.solve(covariance, signal) / 2))
        result = on.assess(task, ["ideal", "npw"], cases=6000)
        covered.append(result["ideal"].auc.ci[0] < truth < result["ideal"].auc.ci[1])
        alone = on.roc.auc(result.systems[0].observers["npw"].ratings[0])
        assert result["npw"].auc.se > 2 * alone.se
    assert sum(covered) >= 7
