import dataclasses

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from observer_nets import roc

RATING = st.sampled_from([-np.inf, -1.0, 0.0, 0.5, 2.0, 1e30, np.inf])


def ratings_of(absent, present, correct):
    rating = np.concatenate([absent, present])
    truth = np.repeat([0, 1], [len(absent), len(present)])
    location = np.concatenate([np.ones(len(absent), int), np.where(correct, 1, 2)])
    return roc.Ratings(truth, rating, location, rating)


@settings(max_examples=200, deadline=None, derandomize=True)
@given(st.lists(RATING, min_size=2), st.lists(st.tuples(RATING, st.booleans()), min_size=2))
def test_figures_match_the_sum_over_all_pairs(absent, signal_cases):
    present, correct = map(np.array, zip(*signal_cases, strict=True))
    ratings = ratings_of(absent, present, correct)
    wins = (present[:, None] > absent) + 0.5 * (present[:, None] == absent)
    for estimate, pairs in (
        (roc.auc(ratings), wins),
        (roc.alroc(ratings), wins * correct[:, None]),
    ):
        variance = sum(pairs.mean(axis).var(ddof=1) / pairs.shape[1 - axis] for axis in (0, 1))
        assert (estimate.value, estimate.se) == pytest.approx((pairs.mean(), variance**0.5))
        low, high = estimate.ci
        assert 0 <= low <= estimate.value + 1e-12 and estimate.value - 1e-12 <= high <= 1
    false_positives, found = roc.lroc_curve(ratings)
    assert np.trapezoid(found, false_positives) == pytest.approx(roc.alroc(ratings).value)
    assert found[-1] == pytest.approx(correct.mean()) == roc.pcl(ratings).value


def test_intervals_cover_and_equal_observers_are_rarely_called_different():
    generator, trials = np.random.default_rng(0), 1500
    truth = 0.8 * stats.norm.cdf(1.5 / 2**0.5)
    covered = rejected = 0
    for _ in range(trials):
        shared = generator.normal(size=300)
        estimates = []
        for _ in range(2):
            values = 0.8 * shared + 0.6 * generator.normal(size=300)
            correct = generator.random(200) < 0.8
            estimates.append(roc.alroc(ratings_of(values[:100], values[100:] + 1.5, correct)))
        covered += estimates[0].ci[0] < truth < estimates[0].ci[1]
        rejected += roc.paired_difference(*estimates).p < 0.05
    error = 3 * (0.05 * 0.95 / trials) ** 0.5
    assert covered / trials == pytest.approx(0.95, abs=error)
    assert rejected / trials == pytest.approx(0.05, abs=error)


def test_perfect_separation_still_has_an_interval():
    estimate = roc.auc(ratings_of(np.zeros(20), np.ones(30), np.ones(30, bool)))
    assert estimate.ci == pytest.approx(stats.binomtest(20, 20).proportion_ci())


def test_scores_become_ratings_without_overflow():
    scores = np.array([[0, 0], [-3, 1], [2000, 1], [np.log(2), np.log(4)]])
    ratings = roc.Ratings.from_scores(scores, np.array([0, 0, 1, 2]))
    assert ratings.location.tolist() == [1, 2, 1, 2]
    assert ratings.detection_rating[[0, 2, 3]] == pytest.approx([0, 2000 - np.log(2), np.log(3)])
    with pytest.raises(ValueError, match="not a number"):
        roc.Ratings.from_scores(scores * np.nan, np.array([0, 0, 1, 2]))


def binormal(generator, cases, shift, spread=1.0):
    present = shift + spread * generator.normal(size=cases)
    return ratings_of(generator.normal(size=cases), present, generator.random(cases) < 0.8)


@settings(max_examples=200, deadline=None, derandomize=True)
@given(
    st.lists(RATING, min_size=2),
    st.lists(st.tuples(RATING, st.booleans()), min_size=2),
    st.floats(0.01, 1),
)
def test_partial_figures_are_read_off_the_curve(absent, signal_cases, fpf):
    ratings = ratings_of(absent, *map(np.array, zip(*signal_cases, strict=True)))
    grid = (np.arange(20_000) + 0.5) * fpf / 20_000
    for curve, area, height in (
        (roc.lroc_curve(ratings), roc.alroc, roc.pcl),
        (roc.roc_curve(ratings), roc.auc, roc.sensitivity),
    ):
        assert area(ratings, fpf).value == pytest.approx(
            fpf * np.interp(grid, *curve).mean(), abs=1e-4
        )
        if fpf < 1:
            expected = np.interp(fpf - 1e-9, *curve)
            assert height(ratings, fpf).value == pytest.approx(expected, abs=1e-6)
        low, high = area(ratings, fpf).ci
        assert 0 <= low < high <= fpf


@pytest.mark.parametrize("ties", [False, True])
def test_standard_errors_match_the_spread_over_trials(ties):
    generator, trials = np.random.default_rng(1), 800
    figures = {
        "partial area": lambda r: roc.alroc(r, 0.2),
        "height": lambda r: roc.pcl(r, 0.2),
        "weighted": lambda r: roc.alroc(
            dataclasses.replace(r, weight=generator.choice([1.0, 9.0], len(r.truth)))
        ),
    }
    results = {name: [] for name in figures}
    for _ in range(trials):
        ratings = binormal(generator, 300, 1.2)
        if ties:
            ratings = dataclasses.replace(ratings, rating=ratings.rating.round())
        for name, figure in figures.items():
            results[name].append(figure(ratings))
    for estimates in results.values():
        spread, claimed = np.std([e.value for e in estimates]), np.mean([e.se for e in estimates])
        assert claimed == pytest.approx(spread, rel=4 / (2 * trials) ** 0.5)


def test_the_band_covers_the_true_curve():
    generator, trials, fpf = np.random.default_rng(2), 1000, np.array([0.05, 0.3, 0.8])
    truth, covered = 0.8 * stats.norm.cdf(1.2 + stats.norm.ppf(fpf)), 0
    for _ in range(trials):
        low, high = roc.lroc_curve(binormal(generator, 100, 1.2)).band(fpf, 100, 100)
        covered += (low <= truth) & (truth <= high)
    assert (covered / trials > 0.93).all() and (covered / trials < 0.98).all()


def test_copies_within_a_group_add_no_information():
    ratings = binormal(np.random.default_rng(3), 200, 1.0)
    copies = roc.Ratings(
        *(np.tile(getattr(ratings, f.name), 5) for f in dataclasses.fields(ratings)[:4]),
        group=np.tile(np.arange(400), 5),
    )
    assert roc.alroc(copies).value == pytest.approx(roc.alroc(ratings).value)
    assert roc.alroc(copies).ci == pytest.approx(roc.alroc(ratings).ci, abs=1e-3)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.integers(3, 60), st.floats(0, 4), st.booleans())
def test_a_p_value_is_the_level_at_which_the_interval_reaches_zero(seed, cases, shift, paired):
    generator = np.random.default_rng(seed)
    a, b = (roc.auc(binormal(generator, cases, each)) for each in (shift, 1.0))
    compare = roc.paired_difference if paired else roc.unpaired_difference
    gap, mirrored = compare(a, b), compare(b, a)
    assert mirrored.ci == pytest.approx([-end for end in gap.ci[::-1]])
    for method in ("adjusted", "wald"):
        p = gap.p_value(method)
        greater, less = (gap.p_value(method, side) for side in ("greater", "less"))
        assert (greater + less, 2 * min(greater, less)) == pytest.approx((1, p))
        for level in (0.8, 0.95, 0.999):
            low, high = gap.interval(level, method)
            assert -1 <= low < high <= 1 and (low > 0 or high < 0) == (p < 1 - level)
            assert (gap.interval(level, method, "greater")[0] > 0) == (greater < 1 - level)


def test_with_many_cases_the_methods_agree():
    generator = np.random.default_rng(4)
    first = binormal(generator, 5000, 1.0)
    second = dataclasses.replace(first, rating=first.rating + 0.3 * generator.normal(size=10_000))
    a, b = roc.alroc(first), roc.alroc(second)
    for statistic in (a, roc.paired_difference(a, b), roc.unpaired_difference(a, b)):
        wald = statistic.interval(method="wald")
        assert statistic.ci == pytest.approx(wald, abs=0.1 * statistic.se)


def test_repeats_cover_the_mean_over_trainings():
    generator, trials, covered = np.random.default_rng(5), 600, 0
    truth = stats.norm.cdf(1 / np.sqrt(2 + 0.3**2))
    for _ in range(trials):
        noise, labels = generator.normal(size=2000), np.arange(2000) % 2
        shifts = generator.normal(1, 0.3, 4)
        mean = roc.over_repeats(
            [roc.auc(roc.Ratings.of(labels, noise + s * labels)) for s in shifts]
        )
        covered += mean.ci[0] < truth < mean.ci[1]
    assert covered / trials == pytest.approx(0.95, abs=3 * (0.05 * 0.95 / trials) ** 0.5)


def test_the_planned_cases_give_the_precision():
    generator, shift = np.random.default_rng(6), np.sqrt(2) * stats.norm.ppf(0.85)
    cases = roc.binormal_cases_needed(0.85, 0.005)
    estimate = roc.auc(binormal(generator, cases, shift))
    assert np.ptp(estimate.ci) / 2 == pytest.approx(0.005, rel=0.03)
    assert roc.cases_needed(estimate, 2 * cases, 0.01) == pytest.approx(cases / 2, rel=0.06)
    assert roc.detectability(estimate.value) == pytest.approx(shift, abs=0.05)


def test_efficiency_is_the_share_of_the_squared_snr():
    generator, labels, values, errors = np.random.default_rng(7), np.arange(2000) % 2, [], []
    for _ in range(300):
        ideal = 1.5 * labels + generator.normal(size=2000)
        noisy = ideal + generator.normal(size=2000)
        result = roc.efficiency(*(roc.auc(roc.Ratings.of(labels, r)) for r in (noisy, ideal)))
        values.append(result.value)
        errors.append(result.se)
    assert np.mean(values) == pytest.approx(0.5, abs=3 * np.mean(errors) / 300**0.5)
    assert np.mean(errors) == pytest.approx(np.std(values), rel=0.15)


def test_ten_million_ratings_and_the_direction():
    half = 5_000_000
    rating = np.concatenate([np.arange(half), np.arange(half) - half // 2]) * 1e24
    assert roc.auc(roc.Ratings.of(np.repeat([0, 1], half), rating)).value == pytest.approx(1 / 8)


def test_infinite_scores_give_certain_posteriors():
    scores = np.array([[np.inf, 0], [-np.inf, -np.inf], [1e30, 1e30], [0, np.inf]])
    expected = [[0, 1, 0], [1, 0, 0], [0, 0.5, 0.5], [0, 0, 1]]
    np.testing.assert_allclose(roc.posteriors(scores), expected)
    assert roc.alroc(roc.Ratings.from_scores(scores, np.array([1, 0, 0, 2]))).value == 1


def gaussian_scores(generator, truth, locations, snr=1.5):
    present = truth[:, None] == np.arange(1, locations + 1)
    return snr * (generator.normal(size=present.shape) + snr * present) - snr**2 / 2


def test_priors_give_the_figures_of_cases_drawn_in_those_proportions():
    generator, priors = np.random.default_rng(8), np.array([0.5, 0.4, 0.07, 0.03])
    rule, even = roc.DecisionRule(10 * priors), np.arange(80_000) % 4
    drawn = generator.choice(4, 80_000, p=priors)
    scores, drawn_scores = (gaussian_scores(generator, truth, 3) for truth in (even, drawn))
    weighted = roc.alroc(rule.ratings(scores, even))
    plain = roc.alroc(roc.Ratings.from_scores(drawn_scores + np.log(priors[1:]), drawn))
    ignoring = roc.alroc(roc.Ratings.from_scores(drawn_scores, drawn))
    assert weighted.value == pytest.approx(plain.value, abs=3 * np.hypot(weighted.se, plain.se))
    assert weighted.value > ignoring.value + 0.03

    joint = priors * np.exp(np.pad(drawn_scores, ((0, 0), (1, 0))))
    np.testing.assert_allclose(roc.posteriors(drawn_scores, priors), joint / joint.sum(1)[:, None])
    accuracy = rule.accuracy(rule.confusion(scores, even))
    assert accuracy == pytest.approx((joint.argmax(1) == drawn).mean(), abs=0.008)

    for factor, sign in ((1, 0), (1.3, 1), (0.7, -1)):
        result = roc.calibration(rule.log_posteriors(factor * scores), even, rule.weights(even, 3))
        low, high = result.overconfidence.interval(0.999)
        assert (low > 0) - (high < 0) == sign and (result.error < 0.008) == (sign == 0)


def test_a_tolerance_changes_the_choice_and_beats_the_plain_rule():
    near = roc.DecisionRule.within(5, [[0, 0], [3, 4], [30, 30]])
    rule = roc.DecisionRule(near=near)
    ratings = rule.ratings(np.log([[2, 2, 3]] * 4), np.array([0, 0, 2, 3]))
    assert (ratings.location[0], ratings.rating[0]) == (1, pytest.approx(np.log(4)))
    assert ratings.localized.tolist() == [True, False]

    truth = np.arange(40_000) % 4
    scores = gaussian_scores(np.random.default_rng(9), truth, 3, snr=0.7)
    plain = roc.Ratings.from_scores(scores, truth)
    lenient = dataclasses.replace(plain, correct=near[plain.location - 1, truth - 1])
    gap = roc.paired_difference(roc.alroc(rule.ratings(scores, truth)), roc.alroc(lenient))
    assert gap.ci[0] > 0.01


@pytest.mark.parametrize(("shift", "spread"), [(1.5, 1.0), (1.0, 2.0), (0.8, 0.5)])
def test_the_proper_binormal_fit_recovers_a_likelihood_ratio(shift, spread):
    ratings = binormal(np.random.default_rng(10), 400_000, shift, spread)
    ratio = stats.norm.logpdf(ratings.rating, shift, spread) - stats.norm.logpdf(ratings.rating)
    ratings = roc.Ratings.of(ratings.truth, ratio)
    fit, area = roc.fit_proper_binormal(ratings), roc.auc(ratings)
    assert fit.c == pytest.approx((1 - spread) / (1 + spread), abs=0.02)
    assert fit.d_a == pytest.approx(shift * np.sqrt(2 / (1 + spread**2)), abs=0.08)
    assert fit.auc == pytest.approx(area.value, abs=area.se)
    assert np.trapezoid(*fit.curve()[::-1]) == pytest.approx(fit.auc, abs=1e-4)


@pytest.mark.parametrize(
    ("absent", "present"),
    [
        ([1, 2, 3], [4, 5, 6]),
        ([1, 1], [1, 1]),
        ([1, 1, 2], [1, 2, 2]),
        ([2, 4, 5, 6], [1, 2, 3, 4]),
    ],
)
def test_degenerate_ratings_get_a_message(absent, present):
    with pytest.raises(roc.DegenerateData, match="degenerate"):
        roc.fit_proper_binormal(ratings_of(absent, present, np.ones(len(present), bool)))


@pytest.mark.parametrize(
    ("truth", "rating"),
    [([0, 0, 1, 1], [1, 2, 3]), ([-1, -1, 1, 1], [1, 2, 3, 4]), ([0, 0, 1, 1], list("abcd"))],
)
def test_arrays_that_are_not_ratings_are_refused(truth, rating):
    with pytest.raises(ValueError):
        roc.Ratings.of(truth, rating)
