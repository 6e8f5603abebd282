"""How many cases a given precision takes."""

import math

from scipy.special import ndtri, owens_t

from data_gen.errors import InputError
from observer_nets.roc.estimates import Statistic


def cases_needed(pilot: Statistic, cases: int, half_width: float, level: float = 0.95) -> int:
    """The number of cases in all, in the same proportions, for an interval of a given width.

    Args:
        pilot: A figure or a difference. More cases do not shrink its training or shared errors.
        cases: How many cases it was measured on.
        half_width: The interval is to be ± this.
        level: The confidence level.

    Example:
        >>> truth = np.arange(2000) % 2
        >>> ratings = roc.Ratings.of(truth, truth + np.random.default_rng(0).normal(size=2000))
        >>> 8000 < roc.cases_needed(roc.auc(ratings), 2000, half_width=0.01) < 9000
        True
    """
    lasting = sum(part.variance for part in pilot.lasting)
    allowed, from_cases = _variance(half_width, level) - lasting, pilot.se**2 - lasting
    if allowed <= 0:
        raise InputError("the errors that more cases do not shrink are alone wider than that")
    if not 0 < from_cases < math.inf:
        raise InputError("these cases show no spread to plan from")
    return math.ceil(cases * from_cases / allowed)


def binormal_cases_needed(auc: float, half_width: float, level: float = 0.95) -> int:
    """The number of cases in each class that an AUC needs, for normal ratings of equal variance.

    Args:
        auc: The AUC that is expected.
        half_width: Its interval is to be ± this.
        level: The confidence level.

    Example:
        >>> roc.binormal_cases_needed(0.85, half_width=0.02)
        677
    """
    if not 0 < auc < 1:
        raise InputError("the AUC must lie between 0 and 1")
    of_a_placement = auc * (1 - auc) - 2 * owens_t(ndtri(auc), 1 / math.sqrt(3))
    return math.ceil(2 * of_a_placement / _variance(half_width, level))


def _variance(half_width: float, level: float) -> float:
    if not (half_width > 0 and 0.5 < level < 1):
        raise InputError("the half-width must be positive, and the level between 0.5 and 1")
    return float(half_width / ndtri((1 + level) / 2)) ** 2
