"""Free-response curves and figures of merit. Their errors are those of leaving out each case, with
all its lesions and marks, and come from sums that are made once."""

import dataclasses
import math
from collections.abc import Sequence

import numpy as np

from data_gen.errors import InputError
from observer_nets.roc.curves import Curve
from observer_nets.roc.estimates import Estimate, Statistic
from observer_nets.roc.marks import Marks
from observer_nets.roc.sampling import Sample

CPM_RATES = (0.125, 0.25, 0.5, 1.0, 2.0, 4.0, 8.0)  # false marks a case, as in LUNA16


def afroc(marks: Marks, weighted: bool = False, all_cases: bool = False) -> Estimate:
    """The area under the alternative free-response ROC curve (AFROC).

    It is the probability that a lesion is rated above the highest false mark of a case without
    lesions. A tie counts half, and so does a missed lesion against a case with no mark.

    Args:
        marks: An observer's answers.
        weighted: Whether each case with lesions counts once, shared among them (wAFROC).
        all_cases: Whether the false marks of cases with lesions count too (AFROC1, wAFROC1).

    Example:
        >>> marks = roc.Marks(4, [2, 3, 3], [0, 2, 3], mark_lesion=[-1, 0, 2], rating=[2, 1, 3])
        >>> round(roc.afroc(marks).value, 3), roc.afroc(marks, weighted=True).value
        (0.583, 0.5625)
    """
    counted, weight = _counted(marks, all_cases), _weights(marks, weighted)
    false, found, owner = marks.highest_false, marks.lesion_rating, marks.lesion_case
    won = weight * _below(false[counted], np.ones(counted.sum()), found)
    lost = _below(-found, weight, -false)
    own = weight * ((found > false[owner]) + (found == false[owner]) / 2)
    pairs = _by_case(marks, won) + counted * (lost - _by_case(marks, own))
    left = (counted.sum() - counted) * (weight.sum() - _by_case(marks, weight))
    value = won.sum() / (counted.sum() * weight.sum())
    return _estimate(marks, value, (won.sum() - pairs) / left, marks.present | counted)


def lesions_marked(marks: Marks) -> Estimate:
    """The fraction of lesions that have a mark, where the FROC curve ends (MaxLLF).

    Args:
        marks: An observer's answers.

    Example:
        >>> marks = roc.Marks(4, [2, 3, 3], [0, 2, 3], mark_lesion=[-1, 0, 2], rating=[2, 1, 3])
        >>> round(roc.lesions_marked(marks).value, 3)
        0.667
    """
    found = _by_case(marks, marks.lesion_rating > -np.inf)
    return _estimate(marks, *_ratio(found, marks.lesions), marks.present)


def false_marks(marks: Marks, all_cases: bool = False) -> Statistic:
    """The mean number of false marks in a case without lesions (MaxNLF).

    Args:
        marks: An observer's answers.
        all_cases: Whether to take the mean over all cases, as the FROC curve does.

    Example:
        >>> marks = roc.Marks(4, [2, 3, 3], [0, 2, 3], mark_lesion=[-1, 0, 2], rating=[2, 1, 3])
        >>> roc.false_marks(marks).value
        0.5
    """
    rate = _estimate(marks, *_false_rate(marks, all_cases))
    return Statistic(rate.value, rate.samples)


def exponential_specificity(marks: Marks) -> Estimate:
    """exp(−MaxNLF): the specificity, if the number of false marks is Poisson."""
    rate, left_out, counted = _false_rate(marks, all_cases=False)
    return _estimate(marks, math.exp(-rate), np.exp(-left_out), counted)


def cpm(marks: Marks, rates: Sequence[float] = CPM_RATES) -> Estimate:
    """The competition performance metric (CPM): the mean height of the FROC curve at some rates.

    Args:
        marks: An observer's answers.
        rates: Of false marks a case; by default ⅛, ¼, ½, 1, 2, 4 and 8. Past its last mark the
            curve is level.

    Example:
        >>> marks = roc.Marks(4, [2, 3, 3], [0, 2, 3], mark_lesion=[-1, 0, 2], rating=[2, 1, 3])
        >>> [round(roc.cpm(marks, [rate]).value, 3) for rate in (0.125, 1)]
        [0.333, 0.667]
    """
    if not (len(rates) and all(0 < rate < math.inf for rate in rates)):
        raise InputError("the rates of false marks must be above 0")
    ones, false = np.ones(len(marks.lesion_case)), marks.rating[marks.false]
    curve, lesion_ranks, false_ranks = _froc(marks, ones, false, marks.cases)
    heights, shifts = [], np.zeros(marks.cases)
    for rate in rates:
        piece, share = curve.locate(rate)
        found, passed = (
            np.where(x == piece, share, x < piece) for x in (lesion_ranks, false_ranks)
        )
        height, left_out = _ratio(_by_case(marks, found), marks.lesions)
        # False marks act through the threshold. Leaving out a case would show only the nearest
        # step of the curve, so its slope is taken across the interval of the rate.
        counts = np.bincount(marks.mark_case[marks.false], passed, marks.cases)
        reach = 2 * math.sqrt(max(counts.var(), rate) / marks.cases)
        low, high = max(rate - reach, rate / 2), rate + min(reach, rate)
        slope = (curve.at(high) - curve.at(low)) / (high - low)
        shifts += left_out - height + slope * (counts - counts.mean()) / (marks.cases - 1)
        heights.append(height)
    value = float(np.mean(heights))
    area = _estimate(marks, value, value + shifts / len(rates), np.ones(marks.cases, bool))
    return dataclasses.replace(area, trials=int(marks.present.sum()))


def froc_curve(marks: Marks) -> Curve:
    """The FROC curve: the fraction of lesions found, against the false marks a case.

    Args:
        marks: An observer's answers. The curve's last point but one is at their lowest rating,
            and from there it is level without end.

    Example:
        >>> marks = roc.Marks(4, [2, 3, 3], [0, 2, 3], mark_lesion=[-1, 0, 2], rating=[2, 1, 3])
        >>> roc.froc_curve(marks).fpf.tolist()
        [0.0, 0.0, 0.25, 0.25, inf]
    """
    return _froc(marks, _weights(marks, False), marks.rating[marks.false], marks.cases)[0]


def afroc_curve(marks: Marks, weighted: bool = False, all_cases: bool = False) -> Curve:
    """The AFROC curve: the fraction of lesions found, against that of cases with a false mark.

    Args:
        marks, weighted, all_cases: As for `afroc`. The last piece runs straight to (1, 1).

    Example:
        >>> marks = roc.Marks(4, [2, 3, 3], [0, 2, 3], mark_lesion=[-1, 0, 2], rating=[2, 1, 3])
        >>> roc.afroc_curve(marks, weighted=True).tpf.tolist()
        [0.0, 0.25, 0.25, 0.75, 1.0]
    """
    false = marks.highest_false[_counted(marks, all_cases)]
    curve = _froc(marks, _weights(marks, weighted), false[false > -np.inf], len(false))[0]
    curve.fpf[-1] = curve.tpf[-1] = 1
    return curve


def _froc(
    marks: Marks, weight: np.ndarray, false: np.ndarray, cases: int
) -> tuple[Curve, np.ndarray, np.ndarray]:
    """The curve, and the piece of it on which each lesion and each false mark lies."""
    found = marks.lesion_rating
    levels = np.unique(-np.concatenate([found[found > -np.inf], false]))
    lesion_ranks, false_ranks = levels.searchsorted(-found), levels.searchsorted(-false)
    x = np.bincount(false_ranks, minlength=len(levels)).cumsum() / cases
    y = np.bincount(lesion_ranks, weight, len(levels))[: len(levels)].cumsum() / weight.sum()
    return Curve(np.r_[0, x, np.inf], np.r_[0, y, y.max(initial=0)]), lesion_ranks, false_ranks


def _counted(marks: Marks, all_cases: bool) -> np.ndarray:
    """The cases whose false marks count."""
    if not all_cases and np.count_nonzero(~marks.present) < 2:
        raise InputError(
            "need at least two cases without a lesion; afroc1, wafroc1 and cpm need none"
        )
    return ~marks.present | all_cases


def _weights(marks: Marks, weighted: bool) -> np.ndarray:
    return marks.shares if weighted else np.ones(len(marks.lesion_case))


def _below(values: np.ndarray, weight: np.ndarray, limits: np.ndarray) -> np.ndarray:
    """The weight of the values below each limit, with half of that at it."""
    order = np.argsort(values)
    ordered, sums = values[order], np.r_[0, weight[order].cumsum()]
    return (sums[ordered.searchsorted(limits)] + sums[ordered.searchsorted(limits, "right")]) / 2


def _by_case(marks: Marks, of_lesions: np.ndarray) -> np.ndarray:
    return np.bincount(marks.lesion_case, of_lesions, marks.cases)


def _false_rate(marks: Marks, all_cases: bool) -> tuple[float, np.ndarray, np.ndarray]:
    counted = _counted(marks, all_cases)
    counts = np.bincount(marks.mark_case[marks.false], minlength=marks.cases)
    return *_ratio(counts * counted, counted), counted


def _ratio(above: np.ndarray, below: np.ndarray) -> tuple[float, np.ndarray]:
    """Of two sums over cases: with all of them, and without each."""
    return above.sum() / below.sum(), (above.sum() - above) / (below.sum() - below)


def _estimate(marks: Marks, value: float, left_out: np.ndarray, used: np.ndarray) -> Estimate:
    """The placements are the jackknife's pseudovalues within each class."""
    sides = [side for side in (used & marks.present, used & ~marks.present) if side.any()]
    if min(side.sum() for side in sides) < 2:
        sides = [used]
    group = None if marks.group is None else np.unique(marks.group, return_inverse=True)[1]
    if group is not None and any(len(np.unique(group[side])) < 2 for side in sides):
        raise InputError("each class needs cases from at least two groups")
    samples = tuple(
        Sample(
            value - (side.sum() - 1) * (left_out[side] - value),
            None if marks.case is None else marks.case[side],
            None if group is None else group[side],
            centre=value,
        )
        for side in sides
    )
    trials = min(side.sum() if group is None else len(np.unique(group[side])) for side in sides)
    return Estimate(float(value), samples, trials=int(trials))
