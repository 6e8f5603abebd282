"""Figures of merit, with the variances of DeLong et al. (1988) and Wunderlich and Noo (2012)."""

import dataclasses
import math

import numpy as np
from scipy.special import ndtri

from data_gen.errors import InputError
from observer_nets.roc.curves import Curve, wilson_bounds
from observer_nets.roc.estimates import NOTHING, Estimate, Statistic
from observer_nets.roc.ratings import Ratings
from observer_nets.roc.sampling import Sample, worth
from observer_nets.roc.tally import Tally

# In cross-validation each case helps to train the observer that scores the others, which correlates
# the folds. That doubles the variance where the signal is weak, and adds less where it is strong.
CROSS_VALIDATION_VARIANCE = 2.0
FEWEST_ABOVE = 5  # cases without a signal above a threshold, for a figure there to have an interval


def auc(ratings: Ratings, max_fpf: float = 1.0) -> Estimate:
    """The area under the ROC curve (AUC) of the detection ratings.

    Args:
        ratings: An observer's answers.
        max_fpf: The false-positive fraction at which a partial area ends. It is not normalised,
            and needs as many cases as `sensitivity` does.

    Example:
        >>> ratings = roc.Ratings.of([0, 0, 1, 2], rating=[1, 3, 2, 4], location=[1, 1, 2, 2])
        >>> roc.auc(ratings).value
        0.75
    """
    return _area(ratings, Tally(ratings, localize=False), max_fpf)


def alroc(ratings: Ratings, max_fpf: float = 1.0) -> Estimate:
    """The area under the localization ROC curve (ALROC).

    It is the mean over (signal, no-signal) pairs of [localized]·([rated higher] + ½[tied]).

    Args:
        ratings: An observer's answers.
        max_fpf: As for `auc`.

    Example:
        >>> ratings = roc.Ratings.of([0, 0, 1, 2], rating=[1, 3, 2, 4], location=[1, 1, 2, 2])
        >>> roc.alroc(ratings).value
        0.5
    """
    return _area(ratings, Tally(ratings, localize=True), max_fpf)


def aeroc(ratings: Ratings) -> Estimate:
    """The area under the estimation ROC curve (AEROC): the ALROC, with each signal case counted by
    the utility of its estimate. `lroc_curve` gives the curve.

    Args:
        ratings: An observer's answers, with their `utility`.

    Example:
        >>> truth, rating = np.array([0, 0, 1, 1]), np.array([1, 3, 2, 4])
        >>> roc.aeroc(roc.Ratings(truth, rating, truth, rating, utility=[0, 0, 0.4, 0.8])).value
        0.5
    """
    if ratings.utility is None:
        raise InputError("the AEROC needs ratings with a `utility`")
    return alroc(ratings)


def pcl(ratings: Ratings, fpf: float = 1.0) -> Estimate:
    """The probability of correct localization (PCL), which is the height of the LROC curve.

    Args:
        ratings: An observer's answers.
        fpf: Below 1, a signal must also pass the threshold, as for `sensitivity`.

    Example:
        >>> ratings = roc.Ratings.of([0, 0, 1, 2], rating=[1, 3, 2, 4], location=[1, 1, 2, 2])
        >>> roc.pcl(ratings).value
        0.5
    """
    if fpf == 1:
        return _estimate(ratings, ratings.localized.astype(float), None)
    return _height(ratings, Tally(ratings, localize=True), fpf)


def sensitivity(ratings: Ratings, fpf: float) -> Estimate:
    """The sensitivity at a false-positive fraction, which is the height of the ROC curve.

    Args:
        ratings: An observer's answers.
        fpf: The fraction of cases without a signal that pass the threshold. If those are fewer than
            five, the interval is the whole range.

    Example:
        >>> truth = np.arange(2000) % 2
        >>> ratings = roc.Ratings.of(truth, truth + np.random.default_rng(0).normal(size=2000))
        >>> round(roc.sensitivity(ratings, 0.16).value, 1), roc.sensitivity(ratings, 0.001).ci
        (0.5, (0.0, 1.0))
    """
    return _height(ratings, Tally(ratings, localize=False), fpf)


def detectability(area: float) -> float:
    """The detectability index d_A = √2·Φ⁻¹(AUC).

    Args:
        area: An AUC. The ends of its interval give those of d_A's.

    Example:
        >>> round(roc.detectability(0.76), 2)
        1.0
    """
    return math.sqrt(2) * float(ndtri(area))


def efficiency(observer: Estimate, ideal: Estimate) -> Statistic:
    """An observer's efficiency, (d_A / the ideal observer's d_A)². Below chance it is zero.

    Args:
        observer, ideal: Their AUCs, on the same cases.

    Example:
        >>> truth, noise = np.arange(20_000) % 2, np.random.default_rng(0).normal(size=(2, 20_000))
        >>> own, best = (roc.auc(roc.Ratings.of(truth, truth + x)) for x in (sum(noise), noise[0]))
        >>> round(roc.efficiency(own, best).value, 1)
        0.5
    """
    if not (observer.value < 1 and 0.5 < ideal.value < 1):
        raise InputError("efficiency needs AUCs below 1, and an ideal observer above chance")
    z, best = max(0.0, ndtri(observer.value)), ndtri(ideal.value)
    own_slope, ideal_slope = (math.sqrt(2 * math.pi) * math.exp(x * x / 2) for x in (z, best))
    own, other = 2 * z / best**2 * own_slope, 2 * z**2 / best**3 * ideal_slope
    errors = observer.times(own).minus(ideal.times(other))
    return dataclasses.replace(errors, value=float(z / best) ** 2)


def _area(ratings: Ratings, tally: Tally, limit: float) -> Estimate:
    """Within a tie, each case is spread evenly along its straight piece of the curve."""
    _check_fraction(limit)
    x, y = tally.x, tally.y
    room, height = x[:-1] + x[1:], y[:-1] + y[1:]
    room /= -2
    room += limit
    height /= 2
    if limit < 1:
        curve = Curve(x, y)
        (piece, share), top = curve.locate(limit), curve.at(limit)
        room[piece:], height[piece:] = 0, top
        room[piece] = share * (limit - x[piece]) / 2
        height[piece] -= share * (top - y[piece]) / 2
    present, absent = _if_counted(room[tally.present_ranks], tally), height[tally.absent_ranks]
    area = _estimate(ratings, present, absent, limit, most=limit)
    # A case can lose its localization, or else only move to the next of the distinct ratings.
    step = area.value if tally.counted is not None else min(limit / 2, 2 / (len(x) - 1))
    return dataclasses.replace(area, step=step)


def _height(ratings: Ratings, tally: Tally, fpf: float) -> Estimate:
    """The cases without a signal set the threshold, and so act through the curve's slope."""
    _check_fraction(fpf)
    curve = Curve(tally.x, tally.y)
    piece, share = curve.locate(fpf)
    found, false = (
        np.where(ranks == piece, share, ranks < piece)
        for ranks in (tally.present_ranks, tally.absent_ranks)
    )
    left, right = wilson_bounds(fpf, len(false), 0.95)
    slope = (curve.at(right) - curve.at(left)) / (right - left)
    return _estimate(ratings, _if_counted(found, tally), -slope * false, fpf)


def _if_counted(values: np.ndarray, tally: Tally) -> np.ndarray:
    return values if tally.counted is None else values * tally.counted


def _estimate(
    ratings: Ratings,
    present: np.ndarray,
    absent: np.ndarray | None,
    fpf: float = 1.0,
    most: float = 1.0,
) -> Estimate:
    """From each signal case's own figure, and the placements of the cases without a signal."""
    shares, (without, trials) = ratings.shares, independent_cases(ratings)
    value = float(np.average(present, weights=shares))
    present = present if shares is None else value + shares * (present - value)
    samples = [_sample(ratings, ratings.present, present)]
    if absent is not None:
        samples.append(_sample(ratings, ratings.absent, absent))
        trials = min(without, trials)
    if fpf < 1:
        samples[1] = _few_above(samples[1], fpf * without)
    if ratings.fold is not None:
        samples = [sample.times(math.sqrt(CROSS_VALIDATION_VARIANCE)) for sample in samples]
    return Estimate(min(most, max(0.0, value)), tuple(samples), most=most, trials=trials)


def _few_above(absent: Sample, above: float) -> Sample:
    """Only the cases above the threshold show how it varies, and a few of them understate that:
    the more so if the very highest make up most of the variance. The two constants are those that
    keep the coverage in benchmarks/interval_coverage.py."""
    if above + NOTHING < FEWEST_ABOVE:
        return absent._replace(freedom=0)
    squares = np.square(absent.placements - absent.placements.mean())
    freedom = min(above, 1.5 * worth(squares)) if squares.any() else above
    return absent.times(math.hypot(1, 6 / above))._replace(freedom=freedom)


def _sample(ratings: Ratings, side: np.ndarray, placements: np.ndarray) -> Sample:
    case, group = (None if x is None else x[side] for x in (ratings.case, ratings.group_numbers))
    return Sample(placements, case, group)


def independent_cases(ratings: Ratings) -> tuple[float, float]:
    """How many independent cases, without a signal and with one, the ratings are worth."""
    absent, present = (_independent(ratings, side) for side in (ratings.absent, ratings.present))
    if (shares := ratings.shares) is not None:
        present /= np.square(shares).mean()
    inflation = 1 if ratings.fold is None else CROSS_VALIDATION_VARIANCE
    return absent / inflation, present / inflation


def _independent(ratings: Ratings, side: np.ndarray) -> float:
    """Between the number of groups and that of cases, by how alike a group's ratings are (Korn and
    Graubard 1998). Their ranks within the class show that even if the classes separate fully."""
    cases = int(np.count_nonzero(side))
    if ratings.group_numbers is None:
        return cases
    values = ratings.detection_rating[side]
    ranks = np.sort(values).searchsorted(values)
    mean = Statistic(0, (_sample(ratings, side, ranks),))
    groups = len(np.unique(ratings.group_numbers[side]))
    effective = ranks.var(ddof=1) * (ndtri(0.975) / mean.ci[1]) ** 2 if mean.se else groups
    return float(np.clip(effective, groups, cases))


def _check_fraction(fpf: float) -> None:
    if not 0 < fpf <= 1:
        raise InputError("the false-positive fraction must be above 0 and at most 1")
