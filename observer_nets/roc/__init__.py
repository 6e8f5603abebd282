"""Scores to figures of merit and their intervals, with NumPy and SciPy only."""

from observer_nets.roc.calibration import Calibration, calibration, cross_entropy
from observer_nets.roc.curves import Curve, lroc_curve, roc_curve
from observer_nets.roc.decisions import DecisionRule, posteriors
from observer_nets.roc.differences import Difference, paired_difference, unpaired_difference
from observer_nets.roc.estimates import (
    Alternative,
    Estimate,
    Method,
    Statistic,
    covariance,
    over_repeats,
)
from observer_nets.roc.figures import alroc, auc, detectability, efficiency, pcl, sensitivity
from observer_nets.roc.hotelling import HotellingEstimate
from observer_nets.roc.planning import binormal_cases_needed, cases_needed
from observer_nets.roc.proper_binormal import DegenerateData, ProperBinormal, fit_proper_binormal
from observer_nets.roc.ratings import Ratings

__all__ = [
    "Alternative",
    "Calibration",
    "Curve",
    "DecisionRule",
    "DegenerateData",
    "Difference",
    "Estimate",
    "HotellingEstimate",
    "Method",
    "ProperBinormal",
    "Ratings",
    "Statistic",
    "alroc",
    "auc",
    "binormal_cases_needed",
    "calibration",
    "cases_needed",
    "covariance",
    "cross_entropy",
    "detectability",
    "efficiency",
    "fit_proper_binormal",
    "lroc_curve",
    "over_repeats",
    "paired_difference",
    "pcl",
    "posteriors",
    "roc_curve",
    "sensitivity",
    "unpaired_difference",
]
