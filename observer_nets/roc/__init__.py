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
from observer_nets.roc.figures import aeroc, alroc, auc, detectability, efficiency, pcl, sensitivity
from observer_nets.roc.free_response import (
    afroc,
    afroc_curve,
    cpm,
    false_marks,
    froc_curve,
    lesions_marked,
)
from observer_nets.roc.hotelling import HotellingEstimate
from observer_nets.roc.marks import Marks, match_marks
from observer_nets.roc.planning import binormal_cases_needed, cases_needed
from observer_nets.roc.proper_binormal import DegenerateData, ProperBinormal, fit_proper_binormal
from observer_nets.roc.ratings import Ratings
from observer_nets.roc.readers.sizing import Sizing
from observer_nets.roc.readers.study import ReaderStudy

__all__ = [
    "Alternative",
    "Calibration",
    "Curve",
    "DecisionRule",
    "DegenerateData",
    "Difference",
    "Estimate",
    "HotellingEstimate",
    "Marks",
    "Method",
    "ProperBinormal",
    "Ratings",
    "ReaderStudy",
    "Sizing",
    "Statistic",
    "aeroc",
    "afroc",
    "afroc_curve",
    "alroc",
    "auc",
    "binormal_cases_needed",
    "calibration",
    "cases_needed",
    "covariance",
    "cpm",
    "cross_entropy",
    "detectability",
    "efficiency",
    "false_marks",
    "fit_proper_binormal",
    "froc_curve",
    "lesions_marked",
    "lroc_curve",
    "match_marks",
    "over_repeats",
    "paired_difference",
    "pcl",
    "posteriors",
    "roc_curve",
    "sensitivity",
    "unpaired_difference",
]
