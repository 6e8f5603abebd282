"""How many cases a given precision takes."""

import math

from scipy.special import ndtri, owens_t

from data_gen.errors import InputError
from observer_nets.roc.estimates import Statistic


def cases_needed(pilot: Statistic, cases: int, half_width: float, level: float = 0.95) -> int:
    """The total, in the same proportions, at which a figure or a difference measured on `cases`
    would have an interval of ± half_width. More cases do not shrink the spread from training."""
    from_training = sum(part.variance for part in pilot.training)
    allowed, from_cases = _variance(half_width, level) - from_training, pilot.se**2 - from_training
    if allowed <= 0:
        raise InputError("the spread between trainings alone is wider than that")
    if from_cases <= 0:
        raise InputError("these cases show no spread to plan from")
    return math.ceil(cases * from_cases / allowed)


def binormal_cases_needed(auc: float, half_width: float, level: float = 0.95) -> int:
    """Cases of each class for an AUC to ± half_width, if the ratings are equal-variance normal."""
    if not 0 < auc < 1:
        raise InputError("the AUC must lie between 0 and 1")
    of_a_placement = auc * (1 - auc) - 2 * owens_t(ndtri(auc), 1 / math.sqrt(3))
    return math.ceil(2 * of_a_placement / _variance(half_width, level))


def _variance(half_width: float, level: float) -> float:
    if not (half_width > 0 and 0.5 < level < 1):
        raise InputError("the half-width must be positive, and the level between 0.5 and 1")
    return float(half_width / ndtri((1 + level) / 2)) ** 2
