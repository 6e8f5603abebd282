"""Differences between two figures, with intervals and p-values."""

import dataclasses
import functools
import math

from observer_nets.roc.estimates import (
    NOTHING,
    Alternative,
    Estimate,
    Method,
    Statistic,
    check_choices,
)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Difference(Statistic):
    """The difference a − b between two figures, with its interval `ci` and its p-value `p`.

    The adjusted method tests against zero by Welch's t, and widens the rest of the interval for
    skew and for rare cases. The other methods are DeLong's z-test.

    Args:
        value, samples, training, shared: As for a Statistic.
        a, b: The two figures.

    Example:
        >>> truth, noise = np.arange(400) % 2, np.random.default_rng(0).normal(size=400)
        >>> a, b = (roc.auc(roc.Ratings.of(truth, noise + d * truth)) for d in (1.2, 1.0))
        >>> gap = roc.paired_difference(a, b)
        >>> gap.p < 0.05, gap.interval(0.99)[0] > 0
        (True, True)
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
        known = 0 < self._error < math.inf
        beyond = self.tail(abs(self.value) / self._error, method) if known else 0.5
        if alternative == "two-sided":
            return 2 * beyond
        return beyond if (self.value > 0) == (alternative == "greater") else 1 - beyond

    def bounds(self, tail: float, quantile: float, method: Method) -> tuple[float, float]:
        if method != "adjusted" and self.se > NOTHING:
            return super().bounds(tail, quantile, method)
        (a_below, a_above), (b_below, b_above) = (
            [abs(bound - side.value) for bound in side.bounds(tail, quantile, method)]
            for side in (self.a, self.b)
        )
        # The figures' own skewed intervals are joined (Zou and Donner 2008), and then shrunk as
        # the standard error is: what two systems have in common cancels, skew and all.
        plain = quantile * self._error
        least = max(plain, self._for_rare_cases(tail, quantile))

        def reach(x: float, y: float, to_zero: float) -> float:
            """The widening is for values away from zero, so it must not weaken the test of zero."""
            wide = max(least, self._shrinkage * math.hypot(x, y))
            if to_zero <= 0 or not plain:
                return wide
            return plain if to_zero >= plain else to_zero + wide * (1 - to_zero / plain)

        below, above = reach(a_below, b_above, self.value), reach(a_above, b_below, -self.value)
        return self.value - below, self.value + above

    def _for_rare_cases(self, tail: float, quantile: float) -> float:
        """If the systems differ on only a few cases, by a whole step each, then the standard error
        is too small whenever too few of those were drawn. This follows the bound on their count."""
        if not (isinstance(self.a, Estimate) and isinstance(self.b, Estimate)):
            return 0.0
        step, trials = max(self.a.step, self.b.step), min(self.a.trials, self.b.trials)
        drawn = min(self.se, math.sqrt(step * abs(self.value) / trials))
        return math.hypot(quantile * drawn, step * (1 - (2 * tail) ** (1 / trials)))

    @property
    def _shrinkage(self) -> float:
        """The standard error, over that of an unpaired difference."""
        apart = math.hypot(self.a.se, self.b.se)
        return self.se / apart if apart > NOTHING else 1.0

    @functools.cached_property
    def freedom(self) -> float:
        """Close systems differ on single pairs of cases, whose variance DeLong's estimate counts
        twice. That is more caution than Student's t would add, so the t fades out."""
        plain = all(x.group is None and x.freedom == math.inf for x in self.samples)
        if plain and isinstance(self.a, Estimate) and self.se > NOTHING and not self.training:
            return super().freedom / min(1, 2 * self._shrinkage) ** 2
        return super().freedom

    @property
    def _error(self) -> float:
        """The standard error. If every case differs alike, it is that of a sign test."""
        if self.se > NOTHING:
            return self.se
        trials = min(getattr(side, "trials", math.inf) for side in (self.a, self.b))
        return abs(self.value) / math.sqrt(trials) if abs(self.value) > NOTHING else 0.0


def paired_difference(a: Statistic, b: Statistic) -> Difference:
    """The difference a − b of one figure, measured twice on the same cases.

    Args:
        a, b: The figures. Their cases are in one order, unless both `Ratings` name them by `case`:
            then either may lack some. Cases count as related if either `group` says so.

    Example:
        >>> truth, noise = np.arange(400) % 2, np.random.default_rng(0).normal(size=400)
        >>> a, b = (roc.auc(roc.Ratings.of(truth, noise + d * truth)) for d in (1.2, 1.0))
        >>> roc.paired_difference(a, b).se < a.se / 5
        True
    """
    return Difference(**vars(a.minus(b)), a=a, b=b)


def unpaired_difference(a: Statistic, b: Statistic) -> Difference:
    """The difference a − b of one figure, measured on two independent sets of cases.

    Args:
        a, b: The figures.

    Example:
        >>> truth, noises = np.arange(400) % 2, np.random.default_rng(0).normal(size=(2, 400))
        >>> a, b = (roc.auc(roc.Ratings.of(truth, noise + truth)) for noise in noises)
        >>> roc.unpaired_difference(a, b).p > 0.05
        True
    """
    return Difference(**vars(a.minus(b, paired=False)), a=a, b=b)
