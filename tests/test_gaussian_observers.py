import numpy as np
import plain
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from plain import dense_classes, small_task
from scipy import linalg, optimize, stats

from data_gen import InputError, Stream, load_task
from data_gen.moments import MomentEstimator
from observer_nets import roc
from observer_nets.evaluation import rate
from observer_nets.observers import ChannelizedQuadraticObserver, ClassStatistics, HotellingObserver
from observer_nets.training.channels import learn_channels
from observer_nets.training.settings import JcqoSettings

LUMPY = {"kind": "lumpy", "lumps": 5, "amplitude": 2, "width": 2.5}
SPECKLE = {"kind": "speckle", "amplitude": 3, "width": 2, "correlation": 1.5}
BRIGHT = {"kind": "gaussian", "amplitude": 6, "width": 1.5}


def hotelling(task):
    return HotellingObserver.fit(ClassStatistics.of(task))


def jcqo(task, channels, **options):
    chosen = JcqoSettings(channels=channels, **options)
    return learn_channels(ClassStatistics.of(task), chosen)[0].requires_grad_(False)


@pytest.mark.parametrize(
    ("name", "snr"),
    [("lumpy", [1.92] * 9), ("clb", [2.32, 2.30, 2.32, 2.30, 2.38, 2.40, 2.43, 2.40, 2.43])],
)
def test_hotelling_snr_has_its_reference_value(name, snr):
    np.testing.assert_allclose(hotelling(load_task(name)).snr, snr, atol=0.006)


@pytest.mark.parametrize(
    ("name", "area"),
    [("bke", 0.439), ("bke-system2", 0.392), ("lumpy", 0.537), ("speckle", 1 / 18)],
)
def test_hotelling_alroc_has_its_reference_value(name, area):
    task = load_task(name)
    estimate = roc.alroc(rate(task, {"ho": hotelling(task)}, 30_000)["ho"])
    assert abs(estimate.value - area) < 3 * np.hypot(estimate.se, 0.003)


@pytest.mark.parametrize("locations", [[[3, 4]], [[3, 4], [8, 11]]])
def test_hotelling_scores_match_a_dense_solve(locations):
    task = small_task(background=LUMPY, signal=BRIGHT, noise="poisson", locations=locations)
    absent, present, signal = dense_classes(task)
    template = np.linalg.solve((absent + present) / 2 if len(locations) == 1 else absent, signal)
    images = task.sample(20).images
    expected = ((images - task.moments()[0][0]).flatten(1).numpy() - signal / 2) @ template
    np.testing.assert_allclose(hotelling(task)(images)[:, 0], expected, atol=5e-3)


def test_sampled_statistics_come_near_the_exact_ones():
    task = small_task(background=LUMPY, noise={"kind": "gaussian", "sd": 0.5})
    absent, _, signal = dense_classes(task)
    statistics = MomentEstimator(task, samples=2000, exact=False).statistics
    template = HotellingObserver.fit(statistics).templates[0].flatten().double().numpy()
    achieved = (template @ signal) ** 2 / (template @ absent @ template)
    assert 0.98 < achieved / (signal @ np.linalg.solve(absent, signal)) < 1


def test_fewer_samples_are_shrunk_more():
    task = small_task(background=LUMPY, noise={"kind": "gaussian", "sd": 0.5})
    few, many = (MomentEstimator(task, 0, n, False).record["shrinkage"] for n in (8, 4000))
    assert few > many


@pytest.mark.parametrize("background", ["none", LUMPY])
def test_a_task_without_noise_is_solved_perfectly(background):
    task = small_task(background=background, noise="none")
    ratings = rate(task, {"ho": hotelling(task), "jcqo": jcqo(task, 3)}, 300)
    assert [roc.alroc(rated).value for rated in ratings.values()] == [1, 1]


@settings(max_examples=10, deadline=None, derandomize=True)
@given(st.integers(1, 6), st.integers(0, 1000))
def test_j_matches_its_formula_in_any_basis_of_the_channels(count, seed):
    task = small_task(background=LUMPY, signal=BRIGHT, noise="poisson")
    observer = ChannelizedQuadraticObserver(task.size, 2, count).double()
    channels = Stream(seed).normal(2, count, 192).double()
    expected = plain.divergence(channels[0].numpy(), *dense_classes(task))
    mixture = Stream(seed, "mix").normal(count, count).double() + 3 * torch.eye(count)
    observer.channels.data = (mixture @ channels).view_as(observer.channels)
    assert observer.merit(ClassStatistics.of(task))[0].item() == pytest.approx(expected, 1e-6)


def test_the_gradient_of_j_matches_finite_differences():
    task = small_task(background=LUMPY, signal=BRIGHT, noise="poisson")
    observer = ChannelizedQuadraticObserver(task.size, 2, 3).double()
    channels, step = (Stream(i).normal(2, 3, *task.size).double() for i in (0, 1))
    observer.channels.data = channels
    observer.merit(ClassStatistics.of(task))[0].backward()
    after, before = (
        plain.divergence((channels + h * step)[0].flatten(1).numpy(), *dense_classes(task))
        for h in (1e-5, -1e-5)
    )
    slope = (observer.channels.grad * step).sum().item()
    assert slope == pytest.approx((after - before) / 2e-5, rel=1e-4)


@pytest.mark.parametrize("count", [1, 6, 100, 192])
def test_with_equal_means_the_ascent_finds_the_generalised_eigenvectors(count):
    task = small_task(background=LUMPY, signal=SPECKLE)
    absent, present, _ = dense_classes(task)
    ratios = linalg.eigh(present, absent, eigvals_only=True)
    best = np.sort(ratios + 1 / ratios - 2)[-count:].sum() / 2
    assert jcqo(task, count).j[0].item() == pytest.approx(best, rel=1e-3)


def test_with_unequal_means_a_general_optimiser_finds_nothing_better():
    task = small_task(
        size=[4, 5], locations=[[2, 2]], background=LUMPY, signal=BRIGHT, noise="poisson"
    )
    classes = dense_classes(task)
    start = np.random.default_rng(0).normal(size=3 * 20)
    rival = optimize.minimize(lambda t: -plain.divergence(t.reshape(3, 20), *classes), start)
    assert jcqo(task, 3).j.item() > -rival.fun * (1 - 1e-3)


def test_speckle_reaches_its_reference_j():
    observer = jcqo(load_task("speckle", ["locations=[[16, 32]]"]), 25)
    assert observer.j.item() == pytest.approx(7.357, abs=0.002)


def test_where_only_the_mean_shifts_the_jcqo_is_the_hotelling_observer():
    task = small_task(background=LUMPY)
    images = task.sample(50).images
    torch.testing.assert_close(jcqo(task, 5)(images), hotelling(task)(images), atol=2e-3, rtol=0)


def test_identical_classes_give_zero():
    task = small_task(signal=BRIGHT | {"amplitude": 0})
    observer = jcqo(task, 4)
    assert observer.j.abs().max() < 1e-12
    assert not observer(task.sample(9).images).any()


def test_a_torch_optimiser_trains_the_module_and_its_scores_are_log_density_ratios():
    task = small_task(background=LUMPY, signal=BRIGHT, noise="poisson")
    statistics = ClassStatistics.of(task)
    torch.manual_seed(0)
    observer = ChannelizedQuadraticObserver(task.size, 2, 3)
    before = observer.merit(statistics).detach()
    optimiser = torch.optim.Adam(observer.parameters(), 0.1, maximize=True)
    for _ in range(40):
        optimiser.zero_grad()
        observer.merit(statistics).sum().backward()
        optimiser.step()
    channels = observer.channels[0].detach().flatten(1).double().numpy()
    observer.calibrate(statistics)
    assert (observer.j > 5 * before).all()

    images = task.sample(12).images
    outputs = (images - task.moments()[0][0]).flatten(1).numpy() @ channels.T
    absent, present, signal = dense_classes(task)
    with_signal = stats.multivariate_normal(channels @ signal, channels @ present @ channels.T)
    without = stats.multivariate_normal(cov=channels @ absent @ channels.T)
    expected = with_signal.logpdf(outputs) - without.logpdf(outputs)
    np.testing.assert_allclose(observer(images)[:, 0].detach(), expected, atol=1e-3)


def test_observers_ignore_autocast_and_refuse_other_shapes():
    task = small_task(background=LUMPY)
    observer, images = hotelling(task), task.sample(6).images
    with torch.autocast("cpu", torch.bfloat16):
        inside = observer(images)
    assert torch.equal(inside, observer(images))
    with pytest.raises(InputError, match=r"\[N, 12, 16\]"):
        observer(images.mT)
