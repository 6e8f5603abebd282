"""Differences between two figures, with intervals and p-values."""

import dataclasses
import functools
import math

from observer_nets.roc.estimates import Alternative, Method, Statistic, check_choices

SMALLEST_P = 1e-100


@dataclasses.dataclass(frozen=True, kw_only=True)
class Difference(Statistic):
    """a − b.

    The adjusted interval is Welch's, widened where the two figures' own skewed intervals and their
    correlation (Zou and Donner 2008) reach further. The other methods are DeLong's z-test.
    """

    a: Statistic
    b: Statistic

    @property
    def range(self) -> tuple[float, float]:
        return self.a.range[0] - self.b.range[1], self.a.range[1] - self.b.range[0]

    @property
    def p(self) -> float:
        return self.p_value()

    def p_value(self, method: Method = "adjusted", alternative: Alternative = "two-sided") -> float:
        """Against no difference: the level at which the interval just reaches zero."""
        check_choices(method, alternative)
        beyond = self._tail_at_zero(method)
        if alternative == "two-sided":
            return 2 * beyond
        return beyond if (self.value > 0) == (alternative == "greater") else 1 - beyond

    def bounds(self, tail: float, quantile: float, method: Method) -> tuple[float, float]:
        if method != "adjusted" and self.se:
            return super().bounds(tail, quantile, method)
        (a_below, a_above), (b_below, b_above) = (
            [abs(bound - side.value) for bound in side.bounds(tail, quantile, method)]
            for side in (self.a, self.b)
        )

        def reach(x: float, y: float) -> float:
            joined = math.hypot(x - self._correlation * y, math.sqrt(1 - self._correlation**2) * y)
            return max(joined, quantile * self.se)

        return self.value - reach(a_below, b_above), self.value + reach(a_above, b_below)

    @functools.cached_property
    def _correlation(self) -> float:
        a, b = self.a.se, self.b.se
        return max(-1.0, min(1.0, (a * a + b * b - self.se**2) / (2 * a * b))) if a and b else 0.0

    def _tail_at_zero(self, method: Method) -> float:
        if not self.value:
            return 0.5
        plain = self.tail(abs(self.value) / self.se, method) if self.se else 0.0
        if method != "adjusted" and self.se:
            return plain
        low, high = math.log(max(plain, SMALLEST_P)), math.log(0.5)
        while high - low > 1e-5:
            tail = math.exp(middle := (low + high) / 2)
            least, most = self.bounds(tail, self.quantile(tail, method), method)
            low, high = (low, middle) if least > 0 or most < 0 else (middle, high)
        return math.exp(high)


def paired_difference(a: Statistic, b: Statistic) -> Difference:
    """a − b, for one figure measured twice on the same cases in the same order."""
    gap = a.minus(b)
    return Difference(gap.value, gap.placements, gap.training, a=a, b=b)


def unpaired_difference(a: Statistic, b: Statistic) -> Difference:
    """a − b, for figures measured on independent cases."""
    placements = (*a.placements, *(-sample for sample in b.placements))
    return Difference(a.value - b.value, placements, a.training + b.training, a=a, b=b)
