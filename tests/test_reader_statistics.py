"""Reader studies and free response, against plain loops over pairs and over cases left out."""

import itertools

import numpy as np
import pytest
from roe_metz import Model
from scipy import stats

from data_gen import InputError
from observer_nets import roc


def psi(x, y):
    return (y > x) + (y == x) / 2


def ratings_of(truth, rating, read=None, **more):
    read = np.ones(len(truth), bool) if read is None else read
    more = {key: values[read] for key, values in more.items()}
    own = truth[read], rating[read]
    return roc.Ratings(*own, *own, case=np.flatnonzero(read), **more)


def coarse_study(seed, missing=0.0, modalities=2, readers=4, cases=19):
    """Truth, ratings on a short scale [modality, reader, case], and which were read."""
    generator, shape = np.random.default_rng(seed), (modalities, readers, cases)
    truth = (np.arange(cases) % 3 == 0).astype(int)
    rating = truth + generator.normal(size=cases) + generator.normal(size=shape)
    rating += generator.normal(size=(modalities, 1, cases))
    read = generator.random(shape) >= missing
    read[..., :5] = True
    return truth, rating.round(), read


def readings_of(truth, rating, read, **more):
    return {
        ("abc"[m], f"r{r}"): ratings_of(truth, rating[m, r], read[m, r], **more)
        for m, r in np.ndindex(read.shape[:2])
        if read[m, r].any()
    }


def plain_areas(truth, rating, read):
    outcomes = psi(rating[..., truth == 0, None], rating[..., None, truth == 1])
    both = read[..., truth == 0, None] & read[..., None, truth == 1]
    return outcomes * both, both * 1.0


def jackknife(left_out):
    centred = left_out - left_out.mean(axis=0)
    return centred.T @ centred * (1 - 1 / len(centred))


@pytest.mark.parametrize(("modalities", "missing", "size"), [(2, 0, 1), (3, 0.2, 1), (2, 0, 2)])
@pytest.mark.parametrize("seed", range(3))
def test_obuchowski_rockette_by_refitting(seed, modalities, missing, size):
    truth, rating, read = coarse_study(seed, missing, modalities)
    group = 2 * (np.arange(19) // 3 // size) + truth if size > 1 else np.arange(19)

    def areas(kept):
        won, pairs = plain_areas(truth, rating, read & kept)
        return won.sum(axis=(2, 3)) / pairs.sum(axis=(2, 3))

    theta, readers = areas(True), 4
    cov = jackknife(np.array([areas(group != k).ravel() for k in np.unique(group)]))
    m, r = (x.ravel()[:, None] == x.ravel() for x in np.indices(theta.shape))
    var, cov1, cov2, cov3 = (cov[x].mean() for x in (m & r, ~m & r, m & ~r, ~m & ~r))
    rest = theta - theta.mean(0) - theta.mean(1)[:, None] + theta.mean()
    df = (modalities - 1) * (readers - 1)
    ms_t, ms_tr = readers * theta.mean(1).var(ddof=1), (rest**2).sum() / df
    shared = max(cov2 - cov3, 0)
    d = ms_tr + readers * shared
    readings = readings_of(truth, rating, read, **({"group": group} if size > 1 else {}))
    for fixed, error, below in (
        (None, d, df * (d / ms_tr) ** 2),
        ("cases", ms_tr, df),
        ("readers", var - cov1 + (readers - 1) * shared, np.inf),
    ):
        study = roc.ReaderStudy(readings, method="jackknife", fixed=fixed)
        f, dfs, p = study.test()
        wanted = stats.f.sf(ms_t / error, modalities - 1, min(below, 1e9))
        assert (f, *dfs, p) == pytest.approx((ms_t / error, modalities - 1, below, wanted), 1e-5)
        gap, reach = study.difference("a", "b"), stats.t.ppf(0.975, below) * (2 * error / 4) ** 0.5
        assert gap.ci == pytest.approx(
            theta[0].mean() - theta[1].mean() + np.array([-1, 1]) * reach
        )


def plain_covariance(first, second):
    """The product of the means, less the mean product over all different readers and cases."""
    (won, pairs), (other, others) = first, second
    apart = [1 - np.eye(size) for size in won.shape]
    sums = [
        np.einsum("rij,skl,rs,ik,jl->", x, y, *apart, optimize=True)
        for x, y in ((won, other), (pairs, others))
    ]
    return won.sum() / pairs.sum() * other.sum() / others.sum() - sums[0] / sums[1]


def plain_variance(won, pairs):
    a, b = zip(won, pairs, strict=True)
    return plain_covariance(a, a) + plain_covariance(b, b) - 2 * plain_covariance(a, b)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("reads", "description"),
    [
        (lambda m, r, k: k >= 0, "fully crossed"),
        (lambda m, r, k: (k > 1) | (m + r > 0), "crossed, with 2 of 304 reads missing"),
        (lambda m, r, k: (k < 14) == (r < 2), "split-plot, with 2 groups of readers"),
        (lambda m, r, k: k % 4 == r, "cases nested in readers"),
        (lambda m, r, k: k % 2 == m, "cases nested in modalities"),
        (lambda m, r, k: r % 2 == m, "readers nested in modalities"),
        (lambda m, r, k: r != m, "readers partly shared"),
        (lambda m, r, k: (k + 5 * r) % 20 < 12, "cases partly shared"),
    ],
)
def test_u_statistics_in_any_design(seed, reads, description):
    truth, rating, _ = coarse_study(seed, cases=38)
    read = reads(*np.indices(rating.shape))
    rating[0, 0] += np.linspace(0, 0.5, 38)  # one reading has no ties
    study = roc.ReaderStudy(readings_of(truth, rating, read), method="u-statistic")
    assert study.design.description == description
    won, pairs = plain_areas(truth, rating, read)
    assert study.means == pytest.approx(won.sum(axis=(1, 2, 3)) / pairs.sum(axis=(1, 2, 3)))
    assert study.moments.variance({0: 1, 1: -1}) == pytest.approx(plain_variance(won, pairs))


def test_a_negative_variance_is_replaced():
    generator, model = np.random.default_rng(0), Model(4, 12, "LL", groups=(1, 2))
    studies = (roc.ReaderStudy(model.readings(generator), method="u-statistic") for _ in range(200))
    study = next(each for each in studies if each.moments.variance({0: 1, 1: -1}) < 0)
    gap = study.difference("a", "b")
    assert study.is_replaced({0: 1, 1: -1}) and gap.se > 0.01 and 0 < gap.p <= 1


@pytest.mark.parametrize("fixed", [None, "readers", "cases"])
def test_readers_who_are_all_perfect_get_an_interval(fixed):
    truth = np.arange(20) % 2
    readings = {(m, r): ratings_of(truth, truth * 1.0) for m in "ab" for r in "xyz"}
    study = roc.ReaderStudy(readings, fixed=fixed)
    gap = study.difference("a", "b")
    assert study.modality("a").ci == pytest.approx((0.025 ** (1 / 10), 1))
    assert gap.ci[0] < -0.2 and gap.ci[1] > 0.2 and gap.p == study.test().p == 1


@pytest.mark.parametrize("model", [Model(3, 60, "LH", 0.75), Model(4, 40, "HH", groups=(1, 1))])
def test_equal_modalities_are_seldom_called_different(model):
    generator, trials = np.random.default_rng(0), 200
    found = [roc.ReaderStudy(model.readings(generator)).difference("a", "b") for _ in range(trials)]
    assert np.mean([gap.p < 0.05 for gap in found]) < 0.05 + 2.5 * (0.05 * 0.95 / trials) ** 0.5
    variance, stated = np.var([x.value for x in found]), np.mean([x.se**2 for x in found])
    assert 1 - 3 * (2 / trials) ** 0.5 < stated / variance < 1.3 + 3 * (2 / trials) ** 0.5


@pytest.mark.parametrize(
    "amounts", [(1, 0.4, 0.4, 0.4, 0.4), (1,) * 9 + (0,), (1,) * 9 + (0.95,)], ids=str
)
def test_the_error_is_steady_when_readers_read_unequal_amounts(amounts):
    generator, model, trials = np.random.default_rng(0), Model(5, 50, "HL", amounts=amounts), 60
    studies = [roc.ReaderStudy(model.readings(generator)) for _ in range(trials)]
    gaps = [study.difference("a", "b") for study in studies]
    for found in (gaps, [study.modality("b") for study in studies]):
        value, se = np.array([(x.value, x.se) for x in found]).T
        assert np.mean(se**2) ** 0.5 == pytest.approx(value.std(), rel=3 / (2 * trials) ** 0.5)
        assert se.max() < 2 * np.median(se) and min(x.freedom for x in found) >= 3
    assert all(gap.se < gap.a.se + gap.b.se for gap in gaps)


def test_u_statistics_are_the_default_only_in_an_even_design():
    for model, method in (
        (Model(4, 20, groups=(1, 1)), "u-statistic"),
        (Model(4, 20, groups=(2, 3)), "jackknife"),
        (Model(5, 20, groups=(1, 1)), "jackknife"),
        (Model(20, 50, missing=0.01), "jackknife"),
    ):
        assert roc.ReaderStudy(model.readings(np.random.default_rng(0))).method == method


def random_marks(seed, cases=17, truth_seed=0):
    """Cases with up to three weighted lesions, tied ratings, misses and repeated hits."""
    generator = np.random.default_rng(truth_seed)
    owner = generator.permutation(np.repeat(np.arange(cases), np.arange(cases) % 5 // 2 * 3 // 2))
    weight, generator = generator.random(len(owner)), np.random.default_rng([seed, 1])
    hit = generator.integers(len(owner), size=3 * len(owner) // 2)
    false = generator.integers(cases, size=cases)
    lesion = np.r_[hit, np.full(cases, -1)]
    rating = (2 * (generator.normal(size=len(lesion)) + (lesion >= 0))).round()
    return roc.Marks(cases, owner, np.r_[owner[hit], false], lesion, rating, weight)


def plain_kernel(marks, weighted):
    """[case of the false marks, case of the lesions], and how much each of the latter counts."""
    false = np.array(
        [
            marks.rating[(marks.mark_case == k) & (marks.mark_lesion < 0)].max(initial=-np.inf)
            for k in range(marks.cases)
        ]
    )
    won, worth = np.zeros((marks.cases, marks.cases)), np.zeros(marks.cases)
    for lesion, case in enumerate(marks.lesion_case):
        share = marks.weight[lesion] / marks.weight[marks.lesion_case == case].sum()
        found = marks.rating[marks.mark_lesion == lesion].max(initial=-np.inf)
        won[:, case] += (share if weighted else 1) * psi(false, found)
        worth[case] += share if weighted else 1
    return won, worth


@pytest.mark.parametrize("figure", ["afroc", "wafroc", "afroc1", "wafroc1"])
def test_free_response_areas_and_their_jackknife(figure):
    readings = {("a", str(seed)): random_marks(seed) for seed in range(3)}
    weighted, all_cases = figure[0] == "w", figure[-1] == "1"
    kernels = [plain_kernel(marks, weighted) for marks in readings.values()]

    def areas(kept):
        counted = kept & ((kernels[0][1] == 0) | all_cases)
        return [won[counted][:, kept].sum() / (counted.sum() * x[kept].sum()) for won, x in kernels]

    study, cases = roc.ReaderStudy(readings, figure), np.arange(17)
    assert study.values == pytest.approx(areas(cases >= 0))
    assert study.covariance == pytest.approx(
        jackknife(np.array([areas(cases != k) for k in cases]))
    )
    curve = roc.afroc_curve(readings["a", "0"], weighted, all_cases)
    assert np.trapezoid(curve.tpf, curve.fpf) == pytest.approx(study.values[0])


def test_u_statistics_of_weighted_lesions():
    readings = {(m, str(r)): random_marks(3 * (m == "a") + r) for m in "ab" for r in range(3)}
    present = readings["a", "0"].present
    won = np.array([plain_kernel(x, True)[0][~present][:, present] for x in readings.values()])
    won = won.reshape(2, 3, *won.shape[1:])
    moments = roc.ReaderStudy(readings, method="u-statistic").moments
    assert moments.variance({0: 1, 1: -1}) == pytest.approx(plain_variance(won, np.ones_like(won)))


def test_the_cpm_and_its_error_match_a_poisson_model():
    generator, cases, found = np.random.default_rng(0), 150, []
    for _ in range(200):
        owner = np.repeat(np.arange(cases), generator.poisson(1, cases))
        false = np.repeat(np.arange(cases), generator.poisson(12 * generator.gamma(2, 0.5, cases)))
        lesion = np.r_[np.arange(len(owner)), np.full(len(false), -1)]
        rating = generator.normal(size=len(lesion)) + 1.5 * (lesion >= 0)
        found.append(roc.cpm(roc.Marks(cases, owner, np.r_[owner, false], lesion, rating)))
    exact = stats.norm.sf(stats.norm.isf(2.0 ** np.arange(-3, 4) / 12) - 1.5).mean()
    values = np.array([each.value for each in found])
    assert abs(values.mean() - exact) < 3 * values.std() / 200**0.5
    assert np.mean([each.se for each in found]) == pytest.approx(values.std(), rel=3 / 400**0.5)


@pytest.mark.parametrize("axes", [2, 3])
def test_a_mark_hits_the_nearest_lesion_that_it_is_within(axes):
    generator = np.random.default_rng(axes)
    marks, lesions = generator.random((300, axes)), generator.random((25, axes))
    case, owner, radius = (
        generator.integers(9, size=300),
        np.arange(25) % 7,
        generator.random(25) / 2,
    )
    distance = np.linalg.norm(marks[:, None] - lesions, axis=2)
    distance[(distance > radius) | (case[:, None] != owner)] = np.inf
    wanted = np.where(distance.min(axis=1) < np.inf, distance.argmin(axis=1), -1)
    assert (np.isfinite(distance).sum(axis=1) > 1).any()
    assert (roc.match_marks(case, marks, owner, lesions, radius) == wanted).all()


def test_every_figure_of_ratings_has_the_error_of_a_single_table():
    generator, truth = np.random.default_rng(0), np.arange(600) % 3
    rated = roc.Ratings.from_scores(generator.normal(size=(600, 2)) + np.eye(3)[truth, 1:], truth)
    for name, alone in (
        ("alroc", roc.alroc(rated)),
        ("pcl", roc.pcl(rated)),
        ("partial_auc", roc.auc(rated, 0.2)),
        ("partial_alroc", roc.alroc(rated, 0.2)),
        ("pcl_at_fpf", roc.pcl(rated, 0.2)),
        ("sensitivity", roc.sensitivity(rated, 0.2)),
    ):
        fpf = None if name in ("alroc", "pcl") else 0.2
        mean = roc.ReaderStudy({("a", "x"): rated}, name, "delong", fpf=fpf).modality("a")
        assert (mean.value, mean.se) == pytest.approx((alone.value, alone.se))
    cleared = rated.detection_rating[truth == 0] < 0.3
    mean = roc.ReaderStudy({("a", "x"): rated}, "specificity", threshold=0.3).modality("a")
    assert (mean.value, mean.se) == pytest.approx((cleared.mean(), stats.sem(cleared)))


def test_the_smallest_plan_is_the_first_with_the_power():
    pilot = roc.ReaderStudy(Model(6, 50, "HH").readings(np.random.default_rng(3)))
    sizing = roc.Sizing(pilot, "a", "b", 0.06)
    for readers, power in itertools.product((20, 30), (0.6, 0.7)):
        cases = sizing.smallest(readers, power).cases
        assert sizing.plan(readers, cases - 1).power < power <= sizing.plan(readers, cases).power
    assert roc.Sizing(pilot, "a", "b", 0.001).smallest(3, 0.8).cases is None


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ((3, [1, 2], [0], [0], [1]), "another case"),
        ((3, [1, 2], [3], [-1], [1]), "mark_case"),
        ((3, [1, 2], [1], [2], [1]), "mark_lesion"),
        ((3, [1, 2], [1], [0], [np.nan]), "not a number"),
        ((3, [1, 2], [], [], [], [1, 0]), "weights"),
        ((3, [1, 1], [], [], []), "two cases"),
    ],
)
def test_impossible_marks_are_refused(arguments, named):
    with pytest.raises(InputError, match=named):
        roc.Marks(*arguments)
