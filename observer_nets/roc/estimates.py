"""Estimates with standard errors, 95% intervals and paired differences."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit, ndtr, ndtri

TAIL = 0.025
Z = float(ndtri(1 - TAIL))


@dataclass(frozen=True)
class Statistic:
    """A U-statistic, held as one array for each independent group of cases: each case's mean
    over the pairs that it is in. The mean of any of the arrays is the statistic."""

    placements: tuple[np.ndarray, ...]

    @property
    def value(self) -> float:
        return float(self.placements[0].mean())

    @property
    def se(self) -> float:
        return math.sqrt(sum(group.var(ddof=1) / len(group) for group in self.placements))


class Estimate(Statistic):
    """A figure of merit between 0 and 1."""

    @property
    def ci(self) -> tuple[float, float]:
        """The logit interval. At 0 or 1, where the variance says nothing, the exact binomial
        bound for as many trials as there are independent pairs."""
        value = self.value
        if value in (0, 1):
            bound = TAIL ** (1 / min(map(len, self.placements)))
            return (bound, 1.0) if value else (0.0, 1 - bound)
        reach = Z * self.se / (value * (1 - value))
        return float(expit(logit(value) - reach)), float(expit(logit(value) + reach))


class Difference(Statistic):
    @property
    def ci(self) -> tuple[float, float]:
        return max(-1.0, self.value - Z * self.se), min(1.0, self.value + Z * self.se)

    @property
    def p(self) -> float:
        """Two-sided, against no difference."""
        if not self.se:
            return float(self.value == 0)
        return float(2 * ndtr(-abs(self.value) / self.se))


def paired_difference(a: Estimate, b: Estimate) -> Difference:
    """a − b, for one figure measured twice on the same cases in the same order."""
    return Difference(tuple(x - y for x, y in zip(a.placements, b.placements, strict=True)))
