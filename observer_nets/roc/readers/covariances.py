"""The covariance over cases of all readings' figures, from each case's placement."""

from collections.abc import Sequence

import numpy as np

from observer_nets.roc.estimates import Statistic
from observer_nets.roc.readers.design import Design


def resampled(design: Design, estimates: Sequence[Statistic], jackknife: bool) -> np.ndarray:
    """By the jackknife over all cases, or else by DeLong's method, which takes each class apart.
    A figure is linear in the cases of a class, so leaving one out needs no new fit. A case that a
    reading lacks leaves its figure as it is. Related cases are left out together.

    The samples name their cases by their places in the design."""
    unit = np.arange(len(design.present)) if design.group is None else design.group
    shifts = np.zeros((len(estimates), unit.max() + 1))
    used = np.zeros(unit.max() + 1, bool)
    for shift, estimate in zip(shifts, estimates, strict=True):
        for sample in estimate.samples:
            values, own = sample.placements, unit[sample.case]
            centre = sample.centre if jackknife and sample.centre is not None else values.mean()
            left = len(values) - np.bincount(own, minlength=len(shift))
            sums = np.bincount(own, values - centre, len(shift))
            shift += sums / (left if jackknife else np.sqrt(left * float(len(values))))
            used[own] = True
    count, total = np.count_nonzero(used), shifts.sum(axis=1)
    products = shifts @ shifts.T
    return (products - np.outer(total, total) / count) * (1 - 1 / count) if jackknife else products
