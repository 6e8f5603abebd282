"""AUC, ALROC and PCL, with the variances of DeLong et al. (1988) and Wunderlich and Noo (2012)."""

import numpy as np

from observer_nets.roc.estimates import Estimate
from observer_nets.roc.ratings import Ratings


def auc(ratings: Ratings) -> Estimate:
    """The area under the ROC curve of the detection ratings."""
    rating, present = ratings.detection_rating, ratings.present
    return _pair_average(rating[~present], rating[present], np.ones(present.sum(), bool))


def alroc(ratings: Ratings) -> Estimate:
    """The mean over (signal, no-signal) pairs of [localized]·([rated higher] + ½[tied])."""
    rating, present = ratings.rating, ratings.present
    return _pair_average(rating[~present], rating[present], ratings.localized)


def pcl(ratings: Ratings) -> Estimate:
    """The probability of correct localization: the right end of the LROC curve."""
    return Estimate((ratings.localized.astype(float),))


def _pair_average(absent: np.ndarray, present: np.ndarray, counted: np.ndarray) -> Estimate:
    of_present = counted * _count_below(present, absent) / len(absent)
    of_absent = (counted.sum() - _count_below(absent, present[counted])) / len(present)
    return Estimate((of_present, of_absent))


def _count_below(values: np.ndarray, others: np.ndarray) -> np.ndarray:
    """For each value, how many others are below it, with ties counted as half."""
    others, order = np.sort(others), np.argsort(values)
    ordered, counts = values[order], np.empty(len(values))
    counts[order] = (
        others.searchsorted(ordered, "left") + others.searchsorted(ordered, "right")
    ) / 2
    return counts
