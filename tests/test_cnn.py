import numpy as np
import pytest
import torch
from plain import small_task
from scipy import stats

import observer_nets as on
from data_gen import InputError, Stream, load_task
from observer_nets import roc
from observer_nets.evaluation import rate
from observer_nets.observers import PaperNetwork, ResidualNetwork, ideal_observer
from observer_nets.observers.folding import folded_features
from observer_nets.observers.network import cross_entropy
from observer_nets.training.cnn.depth_search import DepthSearch
from observer_nets.training.cnn.families import Family
from observer_nets.training.cnn.loop import Objective, TrainingStage
from observer_nets.training.cnn.multi_signal import (
    allows_multi_signal,
    draw_multi_signal,
    expected_targets,
    one_hot,
    training_loss,
)
from observer_nets.training.cnn.muon import orthogonalise
from observer_nets.training.context import Context
from observer_nets.training.defaults import prepare
from observer_nets.training.fitting import Fitter
from observer_nets.training.logger import Logger
from observer_nets.training.registry import OBSERVERS
from observer_nets.training.validation import ValidationResult, ValidationSet

CPU = torch.device("cpu")
DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
LUMPY = {"kind": "lumpy", "lumps": 2, "amplitude": 8, "width": 3}


def fit(task, name="cnn", seed=0, preset="default", **cnn):
    """On a GPU where there is one."""
    cnn = {"width": 16, "validation_images": 4000, "max_depth": 3, "batch": 100} | cnn
    return on.fit(name, task, preset=preset, overrides={"cnn": cnn}, seed=seed, progress=False)


def areas(task, **observers):
    return {name: roc.alroc(rated) for name, rated in rate(task, observers, 12_000).items()}


def test_the_cnn_nears_the_ideal_observer_in_laplacian_noise():
    task = small_task(
        signal={"kind": "gaussian", "amplitude": 0.7, "width": 2.5},
        noise={"kind": "laplacian", "sd": 2},
    )
    signals = task.signals().float()

    def ideal(images):
        return (images[:, None].abs() - (images[:, None] - signals).abs()).sum((2, 3)) / 2**0.5

    cnn = fit(task, images=40_000, images_per_depth=20_000)
    area = areas(task, cnn=cnn, ho=fit(task, "ho"), ideal=ideal)
    assert area["ideal"].value - area["ho"].value > 0.08
    assert area["ideal"].value - area["cnn"].value < 0.02

    # Scores are log-likelihood ratios, not just in the right order.
    images, labels = task.sample(12_000)
    excess = cross_entropy(cnn(images).cpu(), labels) - cross_entropy(ideal(images), labels)
    assert excess.mean() < 0.02


def test_the_cnn_sees_a_signal_to_which_linear_observers_are_blind():
    task = small_task(signal={"kind": "speckle", "amplitude": 2, "width": 2, "correlation": 1.5})
    area = areas(task, cnn=fit(task, images=150_000), jcqo=fit(task, "jcqo"))
    assert area["jcqo"].value > 0.5
    assert area["jcqo"].value - area["cnn"].value < 0.03


@pytest.mark.parametrize("band", [None, (6, 8)])
def test_the_cnn_beats_the_hotelling_observer_on_sparse_lumps(band):
    task = small_task(background=LUMPY, signal={"kind": "gaussian", "amplitude": 2, "width": 2})
    area = areas(task, cnn=fit(task, images=50_000, band=band), ho=fit(task, "ho"))
    gap = roc.paired_difference(area["cnn"], area["ho"])
    assert gap.value > 5 * gap.se


def test_the_band_follows_the_backgrounds_scale_and_not_the_pixels_units():
    def band(*changes):
        return prepare("lumpy", "default", changes, CPU)[1].cnn.band

    rows, columns = band("size=[64, 128]", "background.lumps=16")
    assert 12 <= rows <= 18 and 1.6 < columns / rows < 2.2
    assert band("imaging.height=4e-5", "noise.sd=2e-5") == band()
    assert band("background.width=1", "imaging.width=0", "background.amplitude=3") is None
    assert band("background=none") is None and band("noise.kind=poisson") is None


@pytest.mark.parametrize(
    ("task", "band"), [("lumpy", (66, 8)), ("lumpy", (60, 60)), ("clb", (8, 8))]
)
def test_a_band_that_cannot_work_is_refused(task, band):
    with pytest.raises(InputError, match=r"cnn\.band"):
        fit(task, band=band)


def test_the_per_pixel_stage_works_under_a_strong_background():
    task = small_task(
        size=[24, 32],
        background={"kind": "lumpy", "lumps": 6, "amplitude": 60, "width": 7},
        signal={"kind": "gaussian", "amplitude": 1, "width": 1.5},
        noise={"kind": "laplacian", "sd": 2},
    )
    network = fit(task, images=16_000, max_depth=1, batch=50)
    start = network.record["stages"][0]["alroc"]
    validation = ValidationSet(task, 4000, 0)
    assert start - validation.validate(fit(task, "ho")).area > 0.04


def test_blocks_do_not_amplify_large_features_however_many_there_are():
    torch.manual_seed(0)
    network = ResidualNetwork((16, 16), 1, depth=60, width=16, units=0)
    for block in network.blocks:
        torch.nn.init.normal_(block.spread.weight, std=0.2)
    features = 100 * torch.randn(4, 16, 2, 2)
    assert torch.nn.Sequential(*network.blocks)(features).std() < 1.1 * features.std()


@pytest.mark.parametrize("excess", [1, 1.4])
def test_the_temperature_undoes_overconfidence_and_nothing_else(excess):
    task = small_task(signal={"kind": "gaussian", "amplitude": 2, "width": 1.5})
    observer = fit(task, "ho").cpu()
    observer.templates *= excess
    observer.snr *= excess**0.5
    found = ValidationSet(task, 8000, 0).validate(observer).temperature
    assert found == pytest.approx(excess, rel=0.05)


@pytest.mark.parametrize("several", [False, True])
def test_expected_targets_leave_the_loss_its_mean_and_less_of_its_noise(several):
    task = small_task(size=[12, 30], locations=[[5, 5], [5, 8], [5, 25]])
    labels, signals = task.labels(0, 40_000), task.signals().flatten(1).float()
    cases, targets = draw_multi_signal(task, len(labels), Stream(0))
    images, targets = (
        (cases.images, targets) if several else (task.draw(labels, Stream(1)), one_hot(labels, 3))
    )
    responses = images.flatten(1) @ signals.T / 4
    expected = expected_targets(targets, responses, signals @ signals.T / 4)
    errors = (expected - targets)[:, 1:]
    # Their error is uncorrelated with anything that the image shows.
    for seen in (1, *responses.T[..., None]):
        products = errors * seen
        assert (products.mean(0).abs() < 4 * products.std(0) / 200).all()
    assert (expected.var(0) < 0.6 * targets.var(0))[1:].all()


def test_the_papers_network_learns_a_task_with_a_closed_form():
    task = small_task(locations=[[6, 8]])
    network = fit(task, preset="paper", images_per_depth=20_000, learning_rate=3e-4, max_depth=3)
    record = network.record
    assert [(s["depth"], s["images_seen"]) for s in record["stages"]] == [(1, 20_000), (3, 20_000)]
    best = stats.norm.cdf(task.signals().norm().item() / 2 / 2**0.5)
    assert areas(task, cnn=network)["cnn"].value == pytest.approx(best, abs=0.025)


@pytest.mark.parametrize("scale", [2.0**-10, 2.0**10])
def test_scores_do_not_depend_on_the_units_of_the_pixels(scale):
    def scores(gain):
        task = small_task(
            background=LUMPY, imaging={"height": gain}, noise={"kind": "gaussian", "sd": gain}
        )
        network = fit(task, images=20_000)
        assert network.record["kept"] != "start"
        return network(task.sample(30).images).detach()

    torch.testing.assert_close(scores(scale), scores(1), atol=0.02, rtol=0.02)


def test_a_seed_reproduces_a_network_whatever_was_trained_before_it():
    task = small_task(background=LUMPY)
    first, other = (fit(task, seed=seed, images=10_000).hint for seed in (1, 2))
    cnn = {"width": 16, "validation_images": 4000, "max_depth": 3, "batch": 100, "images": 10_000}
    fitter = Fitter(Context(*prepare(task, "default", {"cnn": cnn}, DEVICE), seed=1))
    again = [fitter.fit(name, OBSERVERS[name]) for name in ("jcqo", "cnn")][1].hint.cpu()
    assert torch.equal(first, again)
    assert not torch.equal(first, other)


@pytest.mark.parametrize("size", [(1, 1), (5, 70), (33, 17), (200, 190), (50,), (5, 9, 18)])
def test_networks_take_any_size_and_growth_changes_no_score(size):
    images = torch.randn(3, *size)
    network = ResidualNetwork(size, 2, depth=1, width=8, units=2)
    network.adapt(images, torch.rand(2, *size))
    torch.nn.init.normal_(network.head)
    before = network(images)
    network.grow_to(3)
    assert before.abs().min() > 0
    assert torch.equal(network(images), before)
    assert PaperNetwork(size, 2, depth=1, width=2)(images).shape == (3, 2)


def test_both_kinds_of_image_have_the_log_likelihood_ratios_as_their_best_scores():
    task = small_task(size=[12, 30], locations=[[5, 5], [5, 15], [5, 25]])
    assert allows_multi_signal(task) and not allows_multi_signal(
        small_task(locations=[[5, 5], [5, 8]])
    )
    labels, ideal = task.labels(0, 20_000), ideal_observer(task)
    several, targets = draw_multi_signal(task, 20_000, Stream(0))
    for images, wanted in (
        (several.images, targets),
        (task.draw(labels, Stream(1)), one_hot(labels, 3)),
    ):
        scores = ideal(images)
        changed = (scores + 0.15, scores - 0.15, 1.12 * scores, 0.88 * scores)
        assert training_loss(scores, wanted) < min(training_loss(each, wanted) for each in changed)
    assert training_loss(scores, wanted) == pytest.approx(cross_entropy(scores, labels).mean())


def test_the_folded_paper_network_has_the_same_values_and_gradients():
    layers = PaperNetwork((10, 14), 2, depth=3, width=6).double().convolutions
    images, results = torch.randn(3, 10, 14, dtype=torch.float64), []
    for features in (layers(images[:, None]), folded_features(images, layers[:-1:2], 0.2)):
        gradients = torch.autograd.grad(features.square().sum(), list(layers.parameters()))
        results.append((features, gradients))
    torch.testing.assert_close(*results)


def test_orthogonalised_updates_keep_their_directions():
    matrices = torch.randn(2, 40, 8, generator=torch.Generator().manual_seed(0))
    left, _, right = torch.linalg.svd(matrices, full_matrices=False)
    core = left.mT @ orthogonalise(matrices, torch.float32) @ right.mT
    torch.testing.assert_close(core, torch.eye(8).expand(2, 8, 8), atol=0.35, rtol=0)


def test_validation_images_beyond_memory_are_drawn_again_the_same(monkeypatch):
    monkeypatch.setattr("observer_nets.training.validation.GIBIBYTE_OF_PIXELS", 192 * 1100)
    task = small_task()
    validation = ValidationSet(task, 2500, 0)
    next(iter(validation))
    for _ in range(2):
        images = torch.cat([batch.images for batch in validation])
        assert torch.equal(images, task.sample(2500, 0, "validation").images)


class Scripted(Family):
    """A family, and its own trainer, whose fits end at the given cross-entropies."""

    def __init__(self, entropies, overrides):
        self.settings = prepare("bke", "default", overrides, CPU)[1].cnn
        self.trainer = self.validation = self
        self.logger, self.entropies = Logger(), iter(entropies)
        self.images_drawn, self.count, self.area = 0, 0, "ALROC"
        self.show = lambda result: None

    def deepen(self, previous, depth):
        return TrainingStage(Objective(PaperNetwork((2, 2), 1, depth, 1)), [], None)

    def resume(self, previous):
        return self.deepen(None, previous.objective.network.depth)

    def fit(self, stage, images):
        self.images_drawn += images
        return ValidationResult(torch.full((2,), float(next(self.entropies))), 0.5)


@pytest.mark.parametrize(
    ("entropies", "override", "seen", "kept", "reason"),
    [
        ([1, 0.98, 0.975, 0.9], "max_depth=9", [1, 1, 1, 8], "depth 3 continued", "less than 1%"),
        ([1, 0.98, 0.99, 0.9], "max_depth=9", [1, 1, 1, 8], "depth 3 continued", "less than 1%"),
        ([1, 0.995, 1.1], "max_depth=9", [1, 1, 9], "depth 3", "less than 1%"),
        ([1, 0.9, 0.8], "max_depth=3", [1, 1, 9], "depth 3 continued", "max_depth"),
        ([1, 0.9], "images=2000", [1, 1], "depth 3", "budget"),
    ],
)
def test_the_depth_search_follows_the_one_percent_rule(entropies, override, seen, kept, reason):
    overrides = ["images=10000", "images_per_depth=1000", "first_depth=2", "depth_step=1", override]
    overrides = [f"cnn.{each}" for each in overrides]
    network = DepthSearch(Scripted(entropies, overrides)).run()
    record = network.record
    np.testing.assert_array_equal([s["images_seen"] / 1000 for s in record["stages"]], seen)
    assert (record["kept"], network.depth) == (kept, int(kept.split()[1]))
    assert reason in record["stopped_because"]


@pytest.mark.parametrize(
    ("name", "per_class", "bank"), [("bke", 80, 0), ("lumpy", 80, 100_000), ("clb", 20, 400_000)]
)
def test_the_paper_preset_is_the_published_recipe(name, per_class, bank):
    cnn = prepare(name, "paper", [], CPU)[1].cnn
    batch = per_class * (load_task(name).location_count + 1)
    assert (cnn.batch, cnn.images_per_depth, cnn.bank) == (batch, 500_000 * batch, bank)
    assert (cnn.first_depth, cnn.depth_step, cnn.width, cnn.bank_parts) == (1, 2, 32, 1)


@pytest.mark.parametrize(("deepest", "first"), [(1, 1), (4, 4), (9, 5)])
def test_the_search_starts_no_deeper_than_it_may_go(deepest, first):
    cnn = prepare("bke", "default", [f"cnn.max_depth={deepest}"], CPU)[1].cnn
    assert cnn.first_depth == first


def test_a_short_budget_still_fits_the_per_pixel_stage():
    task = small_task(
        signal={"kind": "gaussian", "amplitude": 0.7, "width": 2.5},
        noise={"kind": "laplacian", "sd": 2},
    )
    area = areas(
        task, cnn=fit(task, images=20_000, batch=50), ho=fit(task, "ho"), ideal=ideal_observer(task)
    )
    gain, possible = (area[name].value - area["ho"].value for name in ("cnn", "ideal"))
    assert gain > 0.8 * possible
