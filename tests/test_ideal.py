import numpy as np
import pytest
import torch
from plain import dense, small_task
from scipy import special, stats

import data_gen
from data_gen import InputError, Stream
from observer_nets import roc
from observer_nets.observers import ideal_observer
from observer_nets.observers.ideal.lumpy import AGREEMENT


def log_density(noise, images, mean):
    if noise["kind"] == "laplacian":
        return stats.laplace.logpdf(images, mean, noise["sd"] / np.sqrt(2))
    if noise["kind"] == "gaussian":
        return stats.norm.logpdf(images, mean, noise["sd"])
    if not noise.get("sd"):
        return stats.poisson.logpmf(images, mean)
    counts = np.arange(mean.max() + 12 * np.sqrt(mean.max()) + 60)[:, None, None, None]
    terms = stats.poisson.logpmf(counts, mean) + stats.norm.logpdf(images, counts, noise["sd"])
    return special.logsumexp(terms, axis=0)


@pytest.mark.parametrize(
    ("noise", "level", "amplitude"),
    [
        ({"kind": "gaussian", "sd": 2.0}, 5, 1),
        ({"kind": "laplacian", "sd": 2.0}, 1000, 3),
        ({"kind": "laplacian", "sd": 2.0}, 0, -3),
        ({"kind": "poisson"}, 0.5, 2),
        ({"kind": "poisson"}, 1e4, -50),
        ({"kind": "poisson-gaussian", "sd": 0.0}, 3, 2),
        ({"kind": "poisson-gaussian", "sd": 0.1}, 0.3, 2),
        ({"kind": "poisson-gaussian", "sd": 1.0}, 0, 4),
        ({"kind": "poisson-gaussian", "sd": 20.0}, 10, 15),
        ({"kind": "poisson-gaussian", "sd": 20.0}, 800, 300),
    ],
)
def test_a_known_background_gives_the_ratio_of_the_noise_densities(noise, level, amplitude):
    task = small_task(
        background={"kind": "known", "level": level},
        signal={"kind": "gaussian", "amplitude": amplitude, "width": 1.5},
        noise=noise,
    )
    images = task.sample(6).images
    totals = [
        log_density(noise, images.double().numpy(), task.moments()[0][label].numpy()).sum((1, 2))
        for label in range(3)
    ]
    expected = np.stack(totals[1:], 1) - totals[0][:, None]
    np.testing.assert_allclose(ideal_observer(task)(images), expected, rtol=1e-4, atol=2e-4)


def test_photons_in_the_dark_still_tell_the_locations_apart():
    task = small_task(noise="poisson")
    images, labels = task.sample(300)
    ratings = roc.Ratings.from_scores(ideal_observer(task)(images).numpy(), labels.numpy())
    assert roc.alroc(ratings).value > 0.99


@pytest.mark.parametrize(
    ("name", "alroc", "auc"), [("bke", 0.653, 0.837), ("bke-system2", 0.583, 0.917)]
)
def test_the_two_known_background_systems(name, alroc, auc):
    task = data_gen.load_task(name)
    images, labels = task.sample(20_000)
    ratings = roc.Ratings.from_scores(ideal_observer(task)(images).numpy(), labels.numpy())
    for estimate, expected in ((roc.alroc(ratings), alroc), (roc.auc(ratings), auc)):
        assert estimate.value == pytest.approx(expected, abs=3 * np.hypot(estimate.se, 0.003))


@pytest.mark.parametrize(
    ("name", "overrides"),
    [("clb", []), ("lumpy", ["noise.kind=laplacian"]), ("speckle", ["noise.kind=laplacian"])],
)
def test_a_task_without_a_method_is_refused(name, overrides):
    with pytest.raises(InputError, match="observer 'ideal'"):
        ideal_observer(data_gen.load_task(name, overrides))


def integrated_posteriors(task, images):
    """By Sobol quadrature over the centres of 0 to 6 lumps."""
    model, (height, width), points = task.background, task.size, 2**16
    centres = stats.qmc.Sobol(12, seed=0).random(points).reshape(-1, 6, 2) * task.size - 0.5
    rows, columns = (
        np.exp(-((np.arange(n) - centres[..., axis, None]) ** 2) / (2 * model.width**2))
        for axis, n in enumerate(task.size)
    )
    sums = model.amplitude * np.einsum("pkr,pkc->kprc", rows, columns).cumsum(0)
    backgrounds = np.vstack([np.zeros(height * width), sums.reshape(-1, height * width)])
    counts = stats.poisson.pmf(np.arange(7), model.lumps)
    priors = np.append(counts[0], counts[1:].repeat(points) / points)

    g, evidence = images.flatten(1).double().numpy(), []
    for signal in (None, *task.placed_signals):
        mean = backgrounds + (signal.mean.flatten().numpy() if signal else 0)
        if task.noise.kind == "poisson":
            logs = g @ np.log(mean + 1e-300).T - mean.sum(1)
        else:
            covariance = task.noise.sd**2 * np.eye(height * width)
            covariance += dense(signal.covariance(), task.size) if signal else 0
            inverse = np.linalg.inv(covariance)
            logs = g @ inverse @ mean.T - (mean @ inverse * mean).sum(1) / 2
            logs -= ((g @ inverse * g).sum(1)[:, None] + np.linalg.slogdet(covariance)[1]) / 2
        evidence.append(special.logsumexp(logs, b=priors, axis=1))
    return special.softmax(np.stack(evidence, 1), axis=1)


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"noise": "poisson"},
        {"signal": {"kind": "speckle", "amplitude": 3.0, "width": 1.5, "correlation": 1.0}},
    ],
    ids=["gaussian", "poisson", "speckle"],
)
def test_the_chains_agree_with_exact_integration(changes):
    values = {
        "size": [3, 10],
        "background": {"kind": "lumpy", "lumps": 0.4, "amplitude": 2.2, "width": 2.5},
        "signal": {"kind": "gaussian", "amplitude": 1.5, "width": 1.5},
        "locations": [[0, 2], [2, 6]],
        "noise": {"kind": "gaussian", "sd": 1.0},
    }
    task = small_task(**values | changes)
    # The quadrature stops at six lumps, so the images have two at most.
    stream, labels = Stream(0, "exact"), task.labels(0, 60)
    used = torch.arange(60) // 20
    centres = stream.uniform(60, 2, 2) * torch.tensor(task.size) - 0.5
    plain = small_task(**values | changes | {"background": "none", "noise": "none"})
    noiseless = task.background.render(task.grid, centres, used) + plain.draw(labels, stream)
    images = task.noise.measure(noiseless, stream)

    scores, errors = ideal_observer(task).estimate(images)
    sampled, exact = roc.posteriors(scores.numpy()), integrated_posteriors(task, images)
    assert (exact.max(1) < 0.9).sum() > 15
    *_, second, worst = np.sort(np.abs(sampled - exact).max(1))
    assert second < 0.07 and worst < 0.15  # rounding gives each kind of CPU other chains
    assert distance(sampled, exact) < min(AGREEMENT, 3 * errors.mean())
    assert np.abs((sampled - exact).mean(0)).max() < 0.005


def distance(a, b):
    """Twice the squared Hellinger distance, which for near posteriors is their divergence."""
    return 2 * np.square(np.sqrt(a) - np.sqrt(b)).sum(1).mean()


def test_binning_the_counts_does_not_change_the_answer(monkeypatch):
    task = small_task(
        size=[36, 45],
        background={"kind": "lumpy", "lumps": 4, "amplitude": 5, "width": 6},
        signal={"kind": "gaussian", "amplitude": 2, "width": 1.2},
        locations=[[12, 12], [20, 30]],
        noise="poisson",
    )
    images = task.sample(24).images
    binned = roc.posteriors(ideal_observer(task)(images))
    monkeypatch.setattr("observer_nets.observers.ideal.lumpy_model.WEIGHT_VARIANCE", 0)
    whole = roc.posteriors(ideal_observer(task)(images))
    assert 0 < distance(binned, whole) < AGREEMENT and (whole.max(1) < 0.9).sum() > 5


@pytest.fixture(scope="module")
def lumpy_cases():
    task, stream = data_gen.load_task("lumpy"), Stream(0, "lumps")
    centres, used = task.background.draw_lumps(task.grid, 60, stream)
    signals = torch.nn.functional.pad(task.signals(), (0, 0, 0, 0, 1, 0))[task.labels(0, 60)]
    noiseless = task.background.render(task.grid, centres, used) + signals.float()
    starts = [own[: int(count)].numpy() for own, count in zip(centres, used, strict=True)]
    return ideal_observer(task), task.noise.measure(noiseless, stream), starts


def test_chains_from_the_image_alone_match_chains_from_the_truth(lumpy_cases):
    observer, images, starts = lumpy_cases
    cold, warm = (roc.posteriors(observer.estimate(images, s)[0].numpy()) for s in (None, starts))
    assert distance(warm, cold) < 1.5 * AGREEMENT


def test_a_score_does_not_depend_on_the_batch(lumpy_cases):
    observer, images, _ = lumpy_cases
    torch.testing.assert_close(observer(images[:5])[3:], observer(images[3:5]), atol=0.2, rtol=0)
    assert torch.equal(observer(images[:3]), observer(images[:3]))


def test_chains_that_disagree_are_reported(lumpy_cases, monkeypatch):
    observer, images, _ = lumpy_cases
    monkeypatch.setattr("observer_nets.observers.ideal.lumpy.WARM_UP", 1)
    monkeypatch.setattr("observer_nets.observers.ideal.lumpy.FIRST_ROUND", 1)
    monkeypatch.setattr(observer, "rounds", 1)
    with pytest.warns(RuntimeWarning, match="still disagree"):
        observer(images)
