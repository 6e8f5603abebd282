import json

import numpy as np
import plain
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from plain import dense_classes, small_task
from scipy import integrate, stats

import observer_nets
from data_gen import Cases, InputError, Stream, load_task
from observer_nets import roc
from observer_nets.cli import main
from observer_nets.evaluation import rate
from observer_nets.observers import (
    ChannelizedQuadraticObserver,
    ClassStatistics,
    HotellingObserver,
    ideal_observer,
)
from observer_nets.observers.channel_moments import ChannelMoments, DiagonalMoments
from observer_nets.observers.merits import MERITS, OBJECTIVES
from observer_nets.studies.texture import texture_task
from observer_nets.training.channels import (
    eigen_channels,
    gradient_ascent,
    learn_channels,
    learn_from_images,
)
from observer_nets.training.settings import JcqoSettings

TEXTURE = {"kind": "texture", "mean": 25, "sd": 0.25, "correlation": 0.3}
# Δσ: J at L=25, and the AUC at L=1, 5 and 25, from the spectra.
EXACT = {
    0.05: (0.03421, 0.50846, 0.52248, 0.55151),
    0.15: (1.53918, 0.55624, 0.64643, 0.80565),
    0.30: (24.56458, 0.69825, 0.91454, 0.99913),
}


def learned(task, learn=learn_channels, seed=0, **options):
    observer, _ = learn(ClassStatistics.of(task), JcqoSettings(**options), seed)
    return observer.requires_grad_(False)


def measured(task, observer, cases=10_000):
    return roc.auc(rate(task, {"one": observer}, cases)["one"])


def random_moments(count, seed):
    a, b, shift = Stream(seed).normal(3, count, count + 3).double()
    return ChannelMoments(a @ a.T, b @ b.T, shift[:, 0])


@pytest.mark.parametrize("size", [(6, 9), (7, 8)])
def test_texture_has_its_circulant_covariance_and_its_images_follow_it(size):
    task = load_task("texture", [f"size={list(size)}", "locations=[[2, 5]]", "signal.contrast=1.1"])
    points = np.indices(size).reshape(2, -1).T
    apart = np.abs(points[:, None] - points)
    squared = (np.minimum(apart, np.array(size) - apart) ** 2).sum(2)
    images, labels = task.sample(40_000)
    for label, correlation in enumerate((0.3, 0.45)):
        expected = 0.25**2 * np.exp(-squared / (2 * correlation**2))
        mean = np.full(size, 25.0)
        mean[2, 5] *= 1.1**label
        np.testing.assert_allclose(
            plain.dense(task.moments()[1][label], size), expected, atol=1e-12
        )
        drawn, error = images[labels == label].double().numpy(), 5 / 20_000**0.5
        np.testing.assert_allclose(drawn.mean(0), mean, atol=0.25 * error)
        covariance = np.cov(drawn.reshape(len(drawn), -1).T)
        np.testing.assert_allclose(covariance, expected, atol=0.25**2 * 2**0.5 * error)


def test_each_merit_matches_its_integral_in_one_channel():
    absent, present = stats.norm(0, 1), stats.norm(0.8, 1.6)
    moments = DiagonalMoments(torch.tensor([1.6**2]).double(), torch.tensor([0.8]).double())

    def integral(function):
        return integrate.quad(function, -15, 15)[0]

    def ratio(v):
        return present.logpdf(v) - absent.logpdf(v)

    vertex = -0.8 / (1.6**2 - 1)  # the log ratio rises with the distance from here
    expected = {
        "kl1": integral(lambda v: present.pdf(v) * ratio(v)),
        "kl2": integral(lambda v: -absent.pdf(v) * ratio(v)),
        "j": integral(lambda v: (present.pdf(v) - absent.pdf(v)) * ratio(v)),
        "g0": -4 * np.log(integral(lambda v: np.sqrt(present.pdf(v) * absent.pdf(v)))),
        "auc": integral(lambda v: present.pdf(v) * abs(absent.cdf(v) - absent.cdf(2 * vertex - v))),
    }
    for name, merit in MERITS.items():
        assert merit(moments).item() == pytest.approx(expected[name], abs=2e-6)


@pytest.mark.parametrize("snr", [0, 0.01, 1, 6])
def test_the_auc_integral_gives_the_binormal_auc(snr):
    moments = DiagonalMoments(torch.ones(1).double(), torch.tensor([snr]).double())
    assert MERITS["auc"](moments).item() == pytest.approx(stats.norm.cdf(snr / 2**0.5), abs=2e-6)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(1, 8), st.integers(0, 1000), st.sampled_from(list(MERITS)))
def test_every_objective_is_the_same_in_any_basis(count, seed, name):
    moments, objective = random_moments(count, seed), OBJECTIVES[name]
    mixture = Stream(seed, "mix").normal(count, count).double() + 3 * torch.eye(count)
    expected = objective(moments).item()
    assert objective(moments.mixed(mixture)).item() == pytest.approx(expected, rel=1e-8)
    assert objective(moments.diagonalised()[1]).item() == pytest.approx(expected, rel=1e-7)


@pytest.mark.parametrize("name", list(MERITS))
def test_autograd_agrees_with_the_corrected_gradients_and_finite_differences(name):
    task = texture_task(0.3, 1.02, size=6)
    observer, classes = (
        ChannelizedQuadraticObserver(task.size, 1, 3).double(),
        ClassStatistics.of(task),
    )
    channels, step = Stream(0).normal(2, 1, 3, 6, 6).double()
    values = []
    for h in (1e-6, -1e-6, 0):
        observer.channels.data = channels + h * step
        values.append(observer.merit(classes, name)[0])
    (gradient,) = torch.autograd.grad(values[2], observer.channels)
    assert (gradient * step).sum().item() == pytest.approx(
        (values[0] - values[1]).item() / 2e-6, 1e-5
    )
    printed = plain.printed_gradients(channels.view(3, 36).numpy(), *dense_classes(task))
    if name in printed:
        np.testing.assert_allclose(gradient.view(3, 36), printed[name], atol=1e-10)


@pytest.mark.parametrize("change", list(EXACT))
def test_the_default_optimiser_reaches_the_exact_values(change):
    task, (j, *aucs) = texture_task(change), EXACT[change]
    for seed in range(3):
        observer = learned(task, seed=seed)
        assert observer.j.item() == pytest.approx(j, rel=1e-3)
    assert (observer.shares.diff() <= 0).all()
    for count, auc in zip((1, 5, 25), aucs, strict=True):
        assert observer.truncated(count).predicted_auc.item() == pytest.approx(auc, abs=2e-4)
    estimate = measured(task, observer)
    assert abs(estimate.value - aucs[-1]) < 3.5 * estimate.se


@pytest.mark.parametrize(
    ("name", "rule"),
    [
        ("kl1", lambda k: k - np.log(k)),
        ("kl2", lambda k: 1 / k + np.log(k)),
        *((name, lambda k: k + 1 / k) for name in ("j", "g0", "auc")),
    ],
)
@pytest.mark.parametrize("learn", [eigen_channels, learn_channels])
def test_each_merit_chooses_by_its_own_rule(name, rule, learn):
    """Here KL1, KL2 and J split the channels differently between the two ends of the spectrum."""
    ratios = (plain.texture_spectrum(0.4, (9, 9)) / plain.texture_spectrum(0.3, (9, 9))).ravel()
    expected = np.sort(ratios[np.argsort(rule(ratios))[-21:]])
    observer = learned(texture_task(0.1, size=9), learn, channels=21, merit=name)
    np.testing.assert_allclose(np.sort(observer.variance_ratios[0]), expected, rtol=1e-3)


@pytest.mark.parametrize("change", [1.0, -0.2])
def test_ill_conditioned_and_reversed_classes_reach_the_exact_j(change):
    ratios = (plain.texture_spectrum(0.3 + change) / plain.texture_spectrum(0.3)).ravel()
    exact = np.sort(ratios + 1 / ratios - 2)[-25:].sum() / 2
    assert learned(texture_task(change)).j.item() == pytest.approx(exact, rel=1e-3)


def test_with_equal_covariances_the_jcqo_is_hotelling_and_the_eigen_cqo_is_near_chance():
    task = texture_task(0, 1.01)
    observer, images = learned(task), task.sample(20).images
    hotelling = HotellingObserver.fit(ClassStatistics.of(task))
    torch.testing.assert_close(observer(images), hotelling(images), atol=1e-3, rtol=0)
    assert observer.predicted_auc.item() == pytest.approx(0.7603, abs=1e-4)
    assert learned(task, eigen_channels).predicted_auc.item() < 0.56


@pytest.mark.parametrize("name", list(MERITS))
@pytest.mark.parametrize("contrast", [1.003, 1.02])
def test_with_unequal_means_the_default_is_at_least_as_good_as_the_others(name, contrast):
    task = texture_task(0.2, contrast, size=10)
    classes = ClassStatistics.of(task)

    def reached(learn=learn_channels, **options):
        observer = learned(task, learn, channels=4, merit=name, max_iterations=300, **options)
        return observer.merit(classes, name).item()

    rivals = [reached(eigen_channels), reached(optimiser="plain"), reached(optimiser="invariant")]
    assert reached() >= max(rivals) * (1 - 1e-4)
    assert min(rivals[1:]) > 0.5 * max(rivals)


@pytest.mark.parametrize("invariant", [False, True])
def test_the_papers_updates_are_as_printed(invariant):
    task = texture_task(0.3, 1.02, size=6)
    classes, (start, mixture) = ClassStatistics.of(task), Stream(1).normal(2, 3, 36).double()

    def after_one_step(channels):
        steps = gradient_ascent.ascend(channels, classes, 0, MERITS["j"], invariant, 0.1)
        next(steps)
        return next(steps)

    t = start.numpy()
    slope = plain.printed_gradients(t, *dense_classes(task))["j"]
    expected = t @ (np.eye(36) + 0.1 * t.T @ slope) if invariant else t + 0.1 * slope
    first, other = after_one_step(start), after_one_step(mixture[:, :3] @ start)
    np.testing.assert_allclose(first.projection.channels, expected, atol=1e-9)
    assert (first.objective == pytest.approx(other.objective, rel=1e-9)) == invariant


@pytest.mark.parametrize(
    "changes",
    [
        {"background": TEXTURE, "signal": {"kind": "texture", "correlation": 0.6, "contrast": 1.1}},
        {"background": TEXTURE, "imaging": {"height": 3, "width": 1}},
        {"signal": {"kind": "speckle", "amplitude": 3, "width": 2, "correlation": 1.5}},
    ],
)
def test_the_ideal_observer_is_the_ratio_of_the_two_densities(changes):
    task = small_task(size=[12, 15], noise={"kind": "gaussian", "sd": 0.3}, **changes)
    absent, present, signal = dense_classes(task)
    images = task.sample(9).images
    x = (images - task.moments()[0][0]).flatten(1).numpy()
    expected = stats.multivariate_normal(signal, present).logpdf(x)
    expected -= stats.multivariate_normal(cov=absent).logpdf(x)
    np.testing.assert_allclose(ideal_observer(task)(images)[:, 0], expected, rtol=1e-4, atol=1e-3)


def test_identical_and_singular_classes_get_the_right_answer():
    same = texture_task(0, size=10)
    for options in ({}, {"merit": "auc"}, {"optimiser": "plain"}, {"learn": eigen_channels}):
        observer = learned(same, channels=3, **options)
        assert observer.j.item() == pytest.approx(0, abs=1e-10)
        assert observer.predicted_auc.item() == pytest.approx(0.5, abs=1e-6)
    singular = texture_task(3.7)
    for observer in (learned(singular, channels=3), ideal_observer(singular)):
        assert measured(singular, observer, 200).value == 1


def test_from_images_the_auc_rises_toward_the_exact_one_and_j_is_not_flattered():
    task = texture_task(0.15, 1.01, size=16)
    options, classes = JcqoSettings(channels=6), ClassStatistics.of(task)
    aucs = []
    for count, seeds in ((60, 6), (20_000, 1)):
        samples = (task.sample(2 * count, seed, "train") for seed in range(seeds))
        observers = [learn_from_images(cases, options)[0] for cases in samples]
        excess = np.mean([(each.j - each.merit(classes)).item() for each in observers])
        assert excess < 0.05 + 5 / count
        aucs.append(measured(task, observers[0].requires_grad_(False), 40_000).value)
    assert aucs[0] < aucs[1] - 0.03
    assert aucs[1] == pytest.approx(learned(task, channels=6).predicted_auc.item(), abs=0.012)


def test_from_far_fewer_images_than_pixels_the_prediction_is_not_flattered():
    task = texture_task(0.15, size=30)
    observer, _ = learn_from_images(task.sample(200, 0, "train"), JcqoSettings())
    # The held-out images fix an AUC to about 0.08.
    assert observer.predicted_auc.item() < measured(task, observer).value + 0.08


def test_from_images_a_local_change_of_covariance_is_found():
    task = small_task(signal={"kind": "speckle", "amplitude": 3, "width": 2, "correlation": 1.5})
    observer, records = learn_from_images(task.sample(9000, 0, "train"), JcqoSettings(channels=5))
    assert (observer.merit(ClassStatistics.of(task)) > 0.8 * learned(task, channels=5).j).all()
    assert all(record["shrinkage"] < 1 for record in records)


def test_from_images_bad_input_gets_a_message_or_the_right_answer():
    images, labels = texture_task(0.2, size=6).sample(40)
    with pytest.raises(InputError, match="20 samples leave 15"):
        learn_from_images(Cases(images, labels), JcqoSettings(channels=15))
    with pytest.raises(InputError, match="not finite"):
        learn_from_images(Cases(images / 0, labels), JcqoSettings(channels=2))
    observer, _ = learn_from_images(Cases(0 * images, labels), JcqoSettings(channels=2))
    assert (observer.j.item(), observer(0 * images).abs().max().item()) == pytest.approx(
        (0, 0), abs=1e-9
    )
    for count in (0, 37):
        with pytest.raises(InputError, match="36 pixels"):
            ChannelizedQuadraticObserver((6, 6), 1, count)
    with pytest.raises(InputError, match="more than 20 images"):
        ChannelizedQuadraticObserver((6, 6), 1, 20).merit(Cases(images, labels))
    with pytest.raises(InputError, match="singular"):
        ChannelizedQuadraticObserver((6, 6), 1, 2).calibrate(Cases(0 * images, labels))


def test_the_layer_trains_on_minibatches_behind_a_users_module():
    task = texture_task(0.3, size=8)
    torch.manual_seed(0)
    front, layer = torch.nn.Conv2d(1, 1, 1), ChannelizedQuadraticObserver(task.size, 1, 3)
    optimiser = torch.optim.Adam([*front.parameters(), *layer.parameters()], 0.01, maximize=True)

    def through(images):
        return front(images[:, None])[:, 0]

    for images, labels in task.batches(300_000, split="train"):
        optimiser.zero_grad()
        layer.merit(Cases(through(images), labels), "g0").sum().backward()
        optimiser.step()
    images, labels = task.sample(5000, split="validation")
    layer.calibrate(Cases(through(images), labels))
    auc = measured(task, lambda images: layer(through(images))).value
    # Like the paper's ascent, Adam may stop at a local maximum.
    assert auc == pytest.approx(learned(task, channels=3).predicted_auc.item(), abs=0.04)


def test_gradients_reach_a_users_module_through_the_images():
    """A gain would not do: no figure of merit depends on one."""
    images, labels = texture_task(0.3, size=8).sample(200)
    layer = ChannelizedQuadraticObserver((8, 8), 1, 2).double()
    layer.channels.data, kernel = (
        Stream(0).normal(1, 2, 8, 8).double(),
        Stream(1).normal(1, 1, 3, 3),
    )

    def j(kernel):
        filtered = torch.nn.functional.conv2d(images.double()[:, None], kernel, padding=1)
        return layer.merit(Cases(filtered, labels))

    kernel = kernel.double().requires_grad_()
    assert torch.autograd.gradcheck(j, kernel)
    assert torch.autograd.grad(j(kernel), kernel)[0].norm() > 0.01


def test_the_commands_report_predicted_beside_measured(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    small = ["train", "--task", "texture", "--set", "size=30", "--set", "cnn.images=400"]
    assert main([*small, "--observers", "jcqo,eigen-cqo,ideal", "--out", "a"]) == 0
    assert main([*small, "--preset", "smoke", "--set", "jcqo.samples=80", "--out", "b"]) == 0
    capsys.readouterr()
    assert main(["evaluate", "a", "--json", "--cases", "4000"]) == 0
    results = json.loads(capsys.readouterr().out)["runs"][0]["observers"]
    for name in ("jcqo", "eigen-cqo"):
        auc = results[name]["auc"]
        assert abs(auc["value"] - results[name]["predicted_auc"][0]) < 3.5 * auc["se"]
    assert results["ideal"]["auc"]["value"] > 0.98
    assert observer_nets.load("a", "jcqo").truncated(2).channels.shape == (1, 2, 30, 30)
    assert main(["evaluate", "b", "--cases", "40", "--observers", "jcqo,cnn,ideal"]) == 0
    assert "predicted AUC" not in capsys.readouterr().out  # its moments came from images


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        (["--set", "jcqo.channels=0"], "jcqo.channels"),
        (["--set", "jcqo.samples=30"], "30 samples"),
        (["--set", "jcqo.merit=snr"], "jcqo.merit"),
        (["--set", "jcqo.step_size=1"], "step_size"),
        (["--set", "signal.correlation=20"], "correlation"),
        (["--set", "background=none"], "texture background"),
        (["--set", "noise=poisson", "--observers", "ideal"], "cannot be computed"),
    ],
)
def test_mistakes_exit_2(arguments, named, tmp_path, capsys):
    assert main(["train", "--task", "texture", "--out", str(tmp_path / "run"), *arguments]) == 2
    assert named in capsys.readouterr().err
    assert not any(tmp_path.iterdir())


def test_a_fixed_step_that_is_far_too_large_is_not_called_converged():
    settings = JcqoSettings(channels=3, optimiser="invariant", step_size=1e3, max_iterations=300)
    with pytest.raises(InputError, match="step_size"):
        learn_channels(ClassStatistics.of(texture_task(0.3, size=8)), settings)


def test_the_study_writes_eight_figures_and_keeps_what_is_there(tmp_path):
    arguments = ["study", "cqo", "--preset", "smoke", "--out", str(tmp_path)]
    assert main(arguments) == 0
    assert len(list(tmp_path.glob("fig?.png"))) == 8
    numbers = json.loads((tmp_path / "study.json").read_text())
    assert numbers["fig2"]["equal means"]["0.35"]["ideal"][0] > 0.95
    assert main(arguments) == 2
