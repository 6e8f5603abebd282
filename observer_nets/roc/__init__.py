"""Scores to figures of merit and their intervals, with NumPy and SciPy only."""

from observer_nets.roc.curves import lroc_curve
from observer_nets.roc.estimates import Difference, Estimate, paired_difference
from observer_nets.roc.figures import alroc, auc, pcl
from observer_nets.roc.ratings import Ratings

__all__ = [
    "Difference",
    "Estimate",
    "Ratings",
    "alroc",
    "auc",
    "lroc_curve",
    "paired_difference",
    "pcl",
]
