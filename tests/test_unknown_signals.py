"""Signals of unknown form, place and number, and estimates of them, against plain formulas."""

import math

import numpy as np
import pytest
import torch
from scipy import stats
from scipy.special import logsumexp
from test_ct_mri import LUMPY, matrix

import data_gen
import observer_nets as on
from data_gen import ClassStatistics, InputError
from observer_nets import roc

SEARCH = {"margin": 3, "tolerance": 2}
SIZES = {"kind": "gaussian", "amplitude": 30, "width": {"uniform": [0.7, 2]}}
TINY = {"cnn.images": 400, "cnn.validation_images": 80, "score.images": 200}


def task(size=(14, 17), **sections):
    usual = {
        "size": list(size),
        "signal": {"kind": "gaussian", "amplitude": 30, "width": 1.2},
        "locations": SEARCH,
        "noise": {"kind": "gaussian", "sd": 20},
    }
    return data_gen.load_task(usual | sections)


def blob(size, at, width=1.2, amplitude=30):
    squares = sum((x - c) ** 2 for x, c in zip(np.indices(size), at, strict=True))
    return amplitude * np.exp(-squares / (2 * width**2))


def places(size, margin=3):
    return [tuple(np.add(at, margin)) for at in np.ndindex(*np.subtract(size, 2 * margin))]


@pytest.mark.parametrize("size", [(14, 17), (8, 9, 11)])
def test_a_search_puts_each_signal_where_its_truth_says(size):
    cases = task(size, signal=SIZES, noise="none").sample(2000)
    assert cases.labels.float().mean() == 0.5 and not cases.images[::2].any()
    at, widths = cases.truth["position"][1::2].numpy(), cases.truth["width"][1::2].numpy()
    for image, centre, width in zip(cases.images[1:40:2], at, widths, strict=False):
        assert image.numpy() == pytest.approx(blob(size, centre, width), abs=1e-3)
    assert set(map(tuple, at)) == set(places(size))
    assert stats.kstest(widths, stats.uniform(0.7, 1.3).cdf).pvalue > 0.01


def test_lesions_have_a_poisson_number():
    cases = task(lesions={"poisson": 1.5}, noise="none").sample(4000)
    counts = cases.truth["position"][..., 0].isfinite().sum(1).numpy()
    assert counts[1::2].mean() == pytest.approx(1.5 / (1 - math.exp(-1.5)), abs=0.08)
    assert counts[1::2].min() == 1 and not counts[::2].any()
    image, at = cases.images[counts.argmax()], cases.truth["position"][counts.argmax()].numpy()
    assert image.numpy() == pytest.approx(
        sum(blob((14, 17), x) for x in at[: counts.max()]), abs=1e-3
    )


@pytest.mark.parametrize(
    "sections",
    [
        {},
        {"background": LUMPY},
        {"background": {"kind": "texture", "mean": 9, "sd": 15, "correlation": 1}},
    ],
)
def test_the_scanning_hotelling_observer_is_that_of_dense_matrices(sections):
    made = task(signal={"kind": "gaussian", "amplitude": 30, "width": 0.7}, **sections)
    statistics, images = ClassStatistics.of(made), made.sample(3).images
    signals = np.stack([blob(made.size, at, 0.7).ravel() for at in places(made.size)])
    templates = np.linalg.solve(matrix(statistics.absent.__matmul__, made.size), signals.T)
    deviations = (images - statistics.mean).flatten(1).numpy()
    dense = deviations @ templates - (templates.T * signals).sum(1) / 2
    maps = on.fit("ho", made)(images)
    assert maps[:, 3:-3, 3:-3].flatten(1).numpy() == pytest.approx(dense, abs=0.01)
    assert maps[:, :3].isneginf().all()


@pytest.mark.parametrize("noise", ["gaussian", "laplacian", "poisson"])
def test_the_ideal_observer_of_a_search_is_the_likelihood_ratio(noise):
    kinds = {"kind": noise} | ({} if noise == "poisson" else {"sd": 20})
    made = task(noise=kinds, background={"kind": "known", "level": 400})
    density = {
        "gaussian": lambda g, mean: stats.norm.logpdf(g, mean, 20),
        "laplacian": lambda g, mean: stats.laplace.logpdf(g, mean, 20 / 2**0.5),
        "poisson": stats.poisson.logpmf,
    }[noise]
    images, at = made.sample(8).images, np.array(places(made.size))
    g, means = (
        images.numpy().astype(float)[:, None],
        400 + np.stack([blob(made.size, x) for x in at]),
    )
    ratios = (density(g, means) - density(g, 400)).sum((2, 3))
    maps = on.fit("ideal", made)(images)
    assert maps[:, 3:-3, 3:-3].flatten(1).numpy() == pytest.approx(ratios, abs=0.01)
    near = np.linalg.norm(at[:, None] - at, axis=2) <= 2
    merits = np.stack([logsumexp(ratios[:, row], 1) for row in near], 1)
    said = on.answers(made, maps)
    assert said["rating"].numpy() == pytest.approx(merits.max(1), abs=0.01)
    chosen = [places(made.size).index(tuple(mark)) for mark in said["mark"].tolist()]
    assert merits[np.arange(8), chosen] == pytest.approx(merits.max(1), abs=0.01)


def test_the_ideal_observer_of_a_random_size_is_an_integral_and_the_cnn_starts_at_it():
    made = task(signal=SIZES, locations=[[6, 5], [7.5, 11]])
    images, widths = made.sample(30).images, np.linspace(0.7, 2, 2001)[1::2]
    signals = np.array([[blob(made.size, at, w).ravel() for w in widths] for at in made.locations])
    each = (signals @ images.flatten(1).numpy().T - (signals**2).sum(2)[..., None] / 2) / 400
    expected = (logsumexp(each, 1) - math.log(len(widths))).T
    assert on.fit("ideal", made)(images).numpy() == pytest.approx(expected, abs=0.01)
    result = on.assess(made, ["cnn", "ideal", "ho"], preset="smoke", overrides=(), cases=3000)
    assert result["cnn"].alroc.value == pytest.approx(result["ideal"].alroc.value, abs=0.015)


def test_the_exact_area_under_the_estimation_curve():
    result = on.assess("estimation", ["ideal", "ho"], cases=12_000)
    for each in (result["ideal"], result["ho"]):
        assert each.aeroc.value == pytest.approx(0.570960, abs=3 * each.aeroc.se)
        assert each.rmse.value == pytest.approx((1 / 16 + 0.0314613) ** -0.5, rel=0.04)
    assert result["ideal"].bias.ci[0] < 0 < result["ideal"].bias.ci[1]
    assert result.differences[0].aeroc.se < result["ho"].aeroc.se / 3


def test_the_aeroc_is_a_mean_over_pairs_with_delongs_variance():
    generator, truth = np.random.default_rng(0), np.arange(57) % 3 > 0
    rating, utility = generator.integers(6, size=57) + truth, generator.random(57)
    area = roc.aeroc(roc.Ratings(truth, rating, truth, rating, utility=utility))
    pairs = utility[truth, None] * (np.sign(rating[truth, None] - rating[~truth]) + 1) / 2
    variance = sum(pairs.mean(axis).var(ddof=1) / pairs.shape[1 - axis] for axis in (0, 1))
    assert (area.value, area.se) == pytest.approx((pairs.mean(), variance**0.5))


def test_a_users_function_estimates_and_a_position_is_judged_by_its_distance():
    made = task(signal=SIZES, locations=[[7, 8]], estimate={"parameter": "size", "width": 0.3})
    guess = on.evaluate(lambda x: (x[:, 7, 8], torch.full((len(x),), 1.0)), made, cases=4000)
    assert guess["<lambda>"].bias.value == pytest.approx(-0.35, abs=0.03)
    made = task(estimate={"parameter": "position", "width": 1}, noise={"kind": "gaussian", "sd": 1})
    shifted = on.evaluate({"off": lambda x: x.roll(1, 2)}, made, cases=400)["off"]
    assert 1 - shifted.rmse.value**2 - 0.05 < 1 / 11 and shifted.bias is None
    assert shifted.aeroc.value == pytest.approx((10 * math.exp(-0.5) + 1) / 11, abs=0.03)


def test_exported_marks_and_ratings_give_the_same_figures(command, figures, tmp_path):
    several = on.assess(task(lesions={"poisson": 1.5}), ["ho", "npw"], cases=300)
    several.save(tmp_path / "several")
    tables = (tmp_path / "several" / name for name in ("marks.csv", "lesions.csv"))
    read = figures(*tables, "--figure=afroc")["reader_study"]["modalities"]
    assert read["ho"]["value"] == pytest.approx(several["ho"].afroc.value)
    assert 0.6 < several["ho"].afroc.value < several["ho"].auc.value
    assert (tmp_path / "several" / "froc.png").exists()
    one = on.assess(task(), ["ho"], cases=300)
    one.save(tmp_path / "one", report=False)
    again = on.evaluate(tmp_path / "one" / "ratings.csv")
    assert again["ho"].alroc.value == pytest.approx(one["ho"].alroc.value)


@pytest.mark.parametrize(
    ("sections", "names"),
    [
        ({"background": LUMPY}, "ho cnn score-io cho-lg npw"),
        ({"signal": SIZES, "estimate": {"parameter": "width", "width": 0.3}}, "ho cnn"),
        ({"acquisition": {"kind": "mri", "acceleration": 1.5}}, "ho cnn npw"),
    ],
)
def test_observers_of_a_search_are_stored(sections, names, tmp_path):
    values = task(**sections).task_file()
    folder = on.train(values, names.split(), out=tmp_path, preset="smoke", overrides=TINY)
    result = on.evaluate(folder, cases=400)
    assert all(result[name].pcl.value > 0.35 for name in names.split())
    wide = on.evaluate(folder, observers=["ho"], cases=400, tolerance=30)["ho"]
    assert wide.pcl.value == 1


def test_stored_lesions_are_split_and_their_cases_grouped(tmp_path):
    np.save(tmp_path / "lesions.npy", np.arange(1.0, 41)[:, None, None] * np.ones((3, 3)))
    made = task(signal={"kind": "lesions", "path": tmp_path / "lesions.npy"}, noise="none")
    splits = [
        made.sample(600, split=x).images[1::2].amax((1, 2)) for x in ("train", "validation", "test")
    ]
    assert [(x.min(), x.max()) for x in splits] == [(1, 28), (29, 32), (33, 40)]
    assert (made.groups(600)[1::2] + 33 == splits[2].numpy()).all()
    with pytest.raises(InputError, match="no more than random settings"):
        on.fit("ideal", made)


def test_a_function_draws_a_new_signal_for_each_case():
    def bar(count, size, generator):
        return generator.uniform(10, 50, (count, 1, 1)) * np.ones((1, 5))

    made = task(signal=bar, locations=[[4, 4], [9, 16]], noise="none")
    images, labels = made.sample(900)
    assert len(images[labels == 1, 4, 2].unique()) == 300 and not images[:, 4, 7].any()
    assert (images[labels == 2].count_nonzero((1, 2)) == 3).all()


@pytest.mark.parametrize(
    ("sections", "message"),
    [
        ({"locations": {"margin": 7, "tolerance": 2}}, r"leaves no room in the size \[14, 17\]"),
        ({"locations": {"margin": 2}}, "tolerance: this setting is required"),
        ({"locations": [[4, 4]], "lesions": {"poisson": 2}}, "needs a free search"),
        ({"estimate": {"parameter": "amplitude", "width": 1}}, "it has none"),
        ({"signal": SIZES | {"width": {"uniform": [2, 1]}}}, "low below high"),
        ({"signal": SIZES | {"width": {"normal": [1, 1]}}}, "random values is not valid: width"),
        ({"signal": SIZES | {"width": {"uniform": 2}}}, r"give \{uniform"),
        ({"processing": [lambda x: x[:, ::2]]}, "keep the object's size"),
    ],
)
def test_unknowns_that_cannot_work_are_refused(sections, message):
    with pytest.raises(InputError, match=message):
        task(**sections)


def test_an_observer_that_cannot_search_is_refused():
    with pytest.raises(InputError, match="'jcqo' cannot do a free search"):
        on.fit("jcqo", task())


def test_own_images_with_a_position_for_each_lesion(tmp_path):
    made = task((30, 34), background=LUMPY, locations={"margin": 5, "tolerance": 3})
    cases = made.sample(600, split="train")
    absent, present = cases.images[::2].numpy() + 1000, cases.images[1::2].numpy() + 1008
    at = cases.truth["position"][1::2].numpy()
    for name, values in (("absent", absent), ("present", present)):
        np.save(tmp_path / f"{name}.npy", values)
    rows = "".join(f"{n},{row},{column}\n" for n, (row, column) in enumerate(at, 1))
    (tmp_path / "at.csv").write_text("image,row,column\n" + rows)
    files = {name: str(tmp_path / f"{name}.npy") for name in ("absent", "present")}
    files |= {"locations": str(tmp_path / "at.csv"), "folds": 2}
    folder = on.train(
        files, ["ho", "cho-lg", "cnn"], out=tmp_path / "run", preset="smoke", overrides=TINY
    )
    result, best = on.evaluate(folder), on.assess(made, ["ho"], cases=3000)["ho"].alroc.value
    assert any("differ by" in note for note in result.runs[0].notes)
    for name in ("ho", "cho-lg", "cnn"):
        assert best - 0.15 < result[name].alroc.value < best + 0.06
    assert on.evaluate(folder, tolerance=0)["ho"].pcl.value < result["ho"].pcl.value
    with pytest.raises(InputError, match="times the noise"):
        on.assess(absent=absent, present=1.2 * present, locations=at, observers=["npw"])


def test_a_structure_that_all_images_share_does_not_draw_the_marks():
    cases = task((30, 37), locations={"margin": 5, "tolerance": 3}).sample(300, split="train")
    images, at = cases.images.numpy(), cases.truth["position"][1::2].numpy()
    phantom = np.zeros((30, 37), np.float32)
    phantom[12], phantom[18:24, 20:26] = 3 * images.std(), 8 * images.std()
    plain, structured = (
        on.assess(None, ["ho", "npw"], absent=x[::2], present=x[1::2], locations=at, folds=2)
        for x in (images, images + phantom)
    )
    for name in ("ho", "npw"):
        assert plain[name].alroc.value > 0.2
        assert structured[name].alroc.value == pytest.approx(plain[name].alroc.value, abs=0.06)
