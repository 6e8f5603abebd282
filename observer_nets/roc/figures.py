"""Figures of merit, with the variances of DeLong et al. (1988) and Wunderlich and Noo (2012)."""

import math

import numpy as np
from scipy.special import ndtri

from data_gen.errors import InputError
from observer_nets.roc.curves import Curve, wilson_bounds
from observer_nets.roc.estimates import Estimate, Statistic
from observer_nets.roc.ratings import Ratings
from observer_nets.roc.tally import Tally

# In cross-validation two cases meet twice, each once in training and once in the test. Where the
# signal is weak that doubles the variance, and elsewhere it does less.
CROSS_VALIDATION_VARIANCE = 2.0


def auc(ratings: Ratings, max_fpf: float = 1.0) -> Estimate:
    """The area under the ROC curve of the detection ratings. A partial one is not normalised."""
    return _area(ratings, Tally(ratings, localize=False), max_fpf)


def alroc(ratings: Ratings, max_fpf: float = 1.0) -> Estimate:
    """The mean over (signal, no-signal) pairs of [localized]·([rated higher] + ½[tied])."""
    return _area(ratings, Tally(ratings, localize=True), max_fpf)


def pcl(ratings: Ratings, fpf: float = 1.0) -> Estimate:
    """The height of the LROC curve. At its right end, the probability of correct localization."""
    if fpf == 1:
        return _estimate(ratings, ratings.localized.astype(float), None)
    return _height(ratings, Tally(ratings, localize=True), fpf)


def sensitivity(ratings: Ratings, fpf: float) -> Estimate:
    """The height of the ROC curve."""
    return _height(ratings, Tally(ratings, localize=False), fpf)


def detectability(area: float) -> float:
    """d_A = √2·Φ⁻¹(AUC). Applied to the ends of an AUC's interval, it gives d_A's."""
    return math.sqrt(2) * float(ndtri(area))


def efficiency(observer: Estimate, ideal: Estimate) -> Statistic:
    """(d_A / the ideal observer's d_A)², from AUCs on the same cases. Below chance it is zero."""
    if not (observer.value < 1 and 0.5 < ideal.value < 1):
        raise InputError("efficiency needs AUCs below 1, and an ideal observer above chance")
    z, best = max(0.0, ndtri(observer.value)), ndtri(ideal.value)
    own_slope, ideal_slope = (math.sqrt(2 * math.pi) * math.exp(x * x / 2) for x in (z, best))
    own, other = 2 * z / best**2 * own_slope, 2 * z**2 / best**3 * ideal_slope
    pairs = zip(observer.placements, ideal.placements, strict=True)
    training = tuple(part._replace(variance=own**2 * part.variance) for part in observer.training)
    return Statistic(float(z / best) ** 2, tuple(own * a - other * b for a, b in pairs), training)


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
    return _estimate(
        ratings, _if_counted(room[tally.present_ranks], tally), height[tally.absent_ranks], limit
    )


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
    return _estimate(ratings, _if_counted(found, tally), -slope * false)


def _if_counted(values: np.ndarray, tally: Tally) -> np.ndarray:
    return values if tally.counted is None else values * tally.counted


def _estimate(
    ratings: Ratings, present: np.ndarray, absent: np.ndarray | None, most: float = 1.0
) -> Estimate:
    """From each signal case's own figure, and the placements of the cases without a signal."""
    shares, sides = ratings.shares, (ratings.present, ~ratings.present)
    value = float(np.average(present, weights=shares))
    samples = [present if shares is None else value + shares * (present - value)]
    samples += [] if absent is None else [absent]
    if ratings.group is not None:  # Obuchowski (1997): the independent units are the groups
        groups = np.unique(ratings.group, return_inverse=True)[1]
        count = groups.max() + 1
        sums = (
            np.bincount(groups[side], sample - sample.mean(), count) * count / len(sample)
            for side, sample in zip(sides, samples, strict=False)
        )
        samples = [np.sum(list(sums), axis=0)]
    if ratings.fold is not None:
        samples = [sample * math.sqrt(CROSS_VALIDATION_VARIANCE) for sample in samples]
    independent = independent_cases(ratings)
    trials = independent[1] if absent is None else min(independent)
    return Estimate(min(most, max(0.0, value)), tuple(samples), most=most, trials=trials)


def independent_cases(ratings: Ratings) -> tuple[float, float]:
    """How many independent cases, without a signal and with one, the ratings are at least worth."""
    shares, groups = ratings.shares, ratings.group
    present = float(np.count_nonzero(ratings.present))
    absent = len(ratings.truth) - present
    if groups is not None:
        absent, present = (len(np.unique(groups[s])) for s in (~ratings.present, ratings.present))
    if shares is not None:
        present /= np.square(shares).mean()
    inflation = 1 if ratings.fold is None else CROSS_VALIDATION_VARIANCE
    return absent / inflation, present / inflation


def _check_fraction(fpf: float) -> None:
    if not 0 < fpf <= 1:
        raise InputError("the false-positive fraction must be above 0 and at most 1")
