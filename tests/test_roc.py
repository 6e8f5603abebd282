import csv
import json
import os
from pathlib import Path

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


def published(name):
    folder = Path(os.environ.get("OBSERVER_NETS_REFERENCE_DATA", "/nonexistent")) / name
    if not folder.is_dir():
        pytest.skip("OBSERVER_NETS_REFERENCE_DATA does not name the reference data")
    with (folder / "data.csv").open() as file:
        rows = list(csv.DictReader(file))
    ratings = {}
    for observer in dict.fromkeys(row["observer"] for row in rows):
        own = sorted((r for r in rows if r["observer"] == observer), key=lambda r: int(r["case"]))
        truth, rating, location = (
            np.array([float(row.get(key, 1)) for row in own])
            for key in ("truth", "rating", "location")
        )
        ratings[observer] = roc.Ratings(truth, rating, location, rating)
    expected = json.loads((folder / "expected.json").read_text())
    return ratings, {key: entry["value"] for key, entry in expected.items()}


def test_rjafroc_figures():
    ratings, expected = published("rjafroc_cad_lroc")
    for figure in (roc.auc, roc.alroc, roc.pcl):
        values = [figure(ratings[name]).value for name in expected["observers"]]
        assert values == pytest.approx(expected[figure.__name__], abs=1e-9)


def test_proc_variance_and_paired_test():
    ratings, expected = published("proc_asah")
    a, b = roc.auc(ratings["wfns"]), roc.auc(ratings["s100b"])
    gap = roc.paired_difference(a, b)
    assert a.se**2 == pytest.approx(expected["delong_variance.wfns"], abs=1e-12)
    assert gap.value / gap.se == pytest.approx(
        expected["paired_delong_z.wfns_minus_s100b"], abs=1e-9
    )


def test_iqmodelo_paired_lroc_intervals():
    ratings, expected = published("iqmodelo_lroc")
    a, b = ratings["scenario_a"], ratings["scenario_b"]
    gap = roc.paired_difference(roc.alroc(b), roc.alroc(a))
    assert gap.ci == pytest.approx(expected["alroc_ci95.b_minus_a"], abs=1e-8)
    assert roc.pcl(a).ci == pytest.approx(expected["pcl_logit_ci95.scenario_a"], abs=5e-5)
