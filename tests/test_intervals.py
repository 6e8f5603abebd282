"""Coverage and power where plain intervals fail: close systems, small fractions, few groups."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.integrate import quad
from scipy.special import ndtr, ndtri

from observer_nets import roc
from observer_nets.analysis.settings import EvaluationSettings
from observer_nets.analysis.system import ObserverRatings, System
from observer_nets.report.result import Result


def covers(statistic, value):
    low, high = statistic.ci
    return low <= value <= high


def assert_coverage(hits):
    error = (0.05 * 0.95 / len(hits)) ** 0.5
    assert np.min(np.mean(hits, axis=0)) > 0.95 - 3 * error


def area(truth, rating, **more):
    return roc.auc(replace(roc.Ratings.of(truth, rating), **more))


def true_area(shift):
    return ndtr(shift / 2**0.5)


@pytest.mark.parametrize(("cases", "worse", "widest"), [(400, 1.76, 1.1), (50, 1.55, 1.3)])
def test_closely_correlated_systems_are_told_apart_as_by_delongs_test(cases, worse, widest):
    generator, truth, rows = np.random.default_rng(0), np.arange(cases) % 2, []
    for _ in range(300):
        first, own = generator.normal(size=(2, cases))
        second = 0.995 * first + (1 - 0.995**2) ** 0.5 * own
        a, equal = area(truth, first + 1.8 * truth), area(truth, second + 1.8 * truth)
        gap = roc.paired_difference(a, area(truth, second + worse * truth))
        hits = (
            covers(gap, true_area(1.8) - true_area(worse)),
            roc.paired_difference(a, equal).p > 0.05,
        )
        width = np.ptp(gap.ci) / np.ptp(gap.interval(method="wald"))
        rows.append((*hits, gap.p < 0.05, gap.p_value("wald") < 0.05, width))
    assert_coverage(np.array(rows)[:, :2])
    power, delongs, width = np.mean(rows, axis=0)[2:]
    assert power > 0.97 * delongs > 0.3 and width < widest


def test_a_difference_made_of_a_few_changed_answers_is_covered():
    generator, truth, hits = np.random.default_rng(1), np.arange(200) % 2, []
    for _ in range(400):
        draw = generator.random(200)
        a, b = (roc.pcl(roc.Ratings.of(truth, truth, draw < share)) for share in (0.6, 0.58))
        hits.append(covers(roc.paired_difference(a, b), 0.02))
    assert_coverage(hits)


@pytest.mark.parametrize(("cases", "significant"), [(3, False), (20, True)])
def test_a_difference_with_no_spread_is_judged_by_the_number_of_cases(cases, significant):
    truth = np.arange(2 * cases) % 2
    gap = roc.paired_difference(area(truth, truth), area(truth, 0 * truth))
    assert (gap.se, gap.p < 0.05, gap.ci[0] > 0) == (0, significant, significant)


@pytest.mark.parametrize(("absent", "fpf", "shift"), [(100, 0.05, 2.5), (510, 0.01, 1.5)])
def test_figures_at_a_small_false_positive_fraction_cover(absent, fpf, shift):
    generator, truth, hits = np.random.default_rng(2), np.repeat([0, 1], [absent, 800]), []
    partial = quad(lambda x: ndtr(shift + ndtri(x)), 0, fpf)[0]
    for _ in range(400):
        a, b = (
            roc.Ratings.of(truth, x + shift * truth)
            for x in generator.normal(size=(2, absent + 800))
        )
        gap = roc.unpaired_difference(own := roc.auc(a, fpf), roc.auc(b, fpf))
        height = roc.sensitivity(a, fpf)
        hits.append(
            (covers(own, partial), covers(height, ndtr(shift + ndtri(fpf))), covers(gap, 0))
        )
    assert_coverage(hits)


def test_too_few_false_positives_give_no_interval_and_the_reason():
    truth = np.arange(200) % 2
    a, b = (
        roc.Ratings.of(truth, x + truth) for x in np.random.default_rng(3).normal(size=(2, 200))
    )
    gap = roc.paired_difference(roc.sensitivity(a, 0.04), roc.sensitivity(b, 0.04))
    assert (gap.ci, gap.p, roc.auc(a, 0.04).interval(method="wald")) == ((-1, 1), 1, (0, 0.04))

    system = System(
        "s", {k: ObserverRatings(k, [x], 0, 0) for k, x in zip("ab", (a, b), strict=True)}, False
    )
    result = Result([system], EvaluationSettings(fpf=0.04))
    assert [*result["a"].figures()] == [*result.differences[0].figures()] == ["auc"]
    reason = result.to_dict()["runs"][0]["observers"]["a"]["no_figures_at_fpf"]
    assert "125" in reason and reason in repr(result)
    assert Result([system], EvaluationSettings(fpf=0.05)).differences[0].sensitivity


def blocks(*sizes):
    """The same blocks in each class, and the truth."""
    return np.repeat(np.arange(2 * len(sizes)), sizes * 2), np.repeat([0, 1], sum(sizes))


def in_blocks(generator, group):
    return 0.7 * generator.normal(size=group.max() + 1)[group] + 0.7 * generator.normal(
        size=len(group)
    )


def test_few_unequal_blocks_of_one_class_each_cover():
    generator, (group, truth), hits = np.random.default_rng(4), blocks(4, 6, 10, 20, 60), []
    for _ in range(400):
        x, y = (in_blocks(generator, group) for _ in range(2))
        a, close, other = (area(truth, z, group=group) for z in (x, 0.8 * x + 0.6 * y, y))
        gaps = roc.paired_difference(a, close), roc.unpaired_difference(a, other)
        hits.append((covers(a, 0.5), *(covers(gap, 0) for gap in gaps)))
    assert_coverage(hits)


def test_blocks_of_unrelated_cases_cost_little():
    generator, (group, truth) = np.random.default_rng(5), blocks(*[20] * 10)
    ratings = generator.normal(size=(20, 400)) + 1.5 * truth
    grouped, plain = (
        np.mean([np.ptp(area(truth, x, group=g).ci) for x in ratings]) for g in (group, None)
    )
    assert grouped < 1.2 * plain


def test_a_pair_is_clustered_by_the_join_of_its_groupings():
    generator, (coarse, truth) = np.random.default_rng(6), blocks(*[12] * 8)
    x, y = (in_blocks(generator, coarse) + truth for _ in range(2))

    def error(first, second):
        return roc.paired_difference(area(truth, x, group=first), area(truth, y, group=second)).se

    halves, thirds = np.arange(192) // 6, np.arange(192) // 4
    for pair in ((halves, thirds), (None, coarse), (coarse.astype(str), thirds)):
        assert error(*pair) == pytest.approx(error(coarse, coarse))
    assert error(None, None) < 0.7 * error(coarse, coarse)


def test_groupings_that_join_into_one_still_cover():
    generator, hits, widths = np.random.default_rng(7), [], []
    (first, truth), (second, _) = blocks(*[12] * 8), blocks(6, *[12] * 7, 6)
    for _ in range(300):
        a, b = (area(truth, in_blocks(generator, x), group=x) for x in (first, second))
        hits.append(covers(gap := roc.paired_difference(a, b), 0))
        widths.append(gap.se / np.hypot(a.se, b.se))
    assert_coverage(hits)
    assert np.mean(widths) < 2**0.5


def test_with_missing_reads_the_error_of_a_pair_matches_its_spread():
    generator, truth, gaps = np.random.default_rng(8), np.arange(120) % 2, []
    for _ in range(400):
        noise, sides = generator.normal(size=120), []
        for _ in range(2):
            at, rating = generator.permutation(120)[:110], noise + 0.2 * generator.normal(size=120)
            sides.append(area(truth[at], (rating + truth)[at], case=at))
        gaps.append(roc.paired_difference(*sides))
    spread = np.std([gap.value for gap in gaps])
    assert np.mean([gap.se for gap in gaps]) == pytest.approx(spread, rel=3 / 800**0.5)
    assert spread < 0.4 * np.hypot(sides[0].se, sides[1].se)


def simulated(name, snr, errors, locations=1):
    truth = np.arange(6000) % (locations + 1)
    noise = np.random.default_rng(9).normal(size=(6000, locations))
    scores = snr * (noise + snr * (truth[:, None] == np.arange(1, locations + 1))) - snr**2 / 2
    ratings, record = roc.Ratings.from_scores(scores, truth), {"snr": [snr] * locations}
    rated = ObserverRatings("ho", [ratings], 0, 0, [scores], [record])
    return System(name, {"ho": rated}, locations > 1, scale_errors=errors)


def test_an_error_that_all_cases_share_widens_every_figure():
    settings = EvaluationSettings(fpf=0.2, precision=0.015)
    plain, wide = (Result([simulated("s", 2, x, 3)], settings) for x in ({}, {"ho": ("k", 0.1)}))
    weaker, stronger = (
        Result([simulated("s", 2 * np.exp(x), {}, 3)], settings) for x in (-0.1, 0.1)
    )
    assert len(wide["ho"].figures()) == 7
    for name, figure in wide["ho"].figures().items():
        own, low, high = (x["ho"].figures()[name] for x in (plain, weaker, stronger))
        assert figure.value == own.value and figure.training_sd is None
        assert figure.se == pytest.approx(np.hypot(own.se, (high.value - low.value) / 2), rel=0.1)
    assert np.ptp(wide["ho"].d_a.ci) > 3 * np.ptp(plain["ho"].d_a.ci)
    assert plain["ho"].auc.cases_needed < wide["ho"].auc.cases_needed == np.inf
    np.testing.assert_allclose(wide["ho"].snr_ci, [2 * np.exp([-0.196, 0.196])] * 3, 1e-4)
    assert "standard error of 10%" in repr(wide) and plain["ho"].snr_ci is None


def test_a_shared_error_cancels_within_its_source_and_adds_between_sources():
    def gap(*sources):
        systems = (
            simulated(str(snr), snr, {"ho": (source, 0.1)} if source else {})
            for snr, source in zip((1.0, 1.2), sources, strict=True)
        )
        return Result([*systems], EvaluationSettings()).differences[0].auc.se

    z = np.array([1.0, 1.2]) / 2**0.5
    a, b = 0.1 * z * np.exp(-z * z / 2) / (2 * np.pi) ** 0.5
    assert gap("k", "k") == pytest.approx(np.hypot(gap(None, None), a - b), abs=0.001)
    assert gap("k", "other") == pytest.approx(np.hypot(a, b), rel=0.05)


def test_a_shared_error_widens_a_perfect_figure():
    result = Result([simulated("s", 8, {"ho": ("k", 0.5)})], EvaluationSettings())["ho"].auc
    assert result.value == 1 and result.ci[0] < 0.995
