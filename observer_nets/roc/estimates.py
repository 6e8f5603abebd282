"""Statistics with standard errors, and confidence intervals for figures of merit."""

import dataclasses
import functools
import math
from collections.abc import Sequence
from typing import Literal, NamedTuple, TypeVar

import numpy as np
from scipy.special import betaincinv, expit, logit, ndtr, ndtri, stdtr, stdtrit

from data_gen.errors import InputError

Method = Literal["adjusted", "logit", "wald"]
Alternative = Literal["two-sided", "greater", "less"]
METHODS = ("adjusted", "logit", "wald")


class Component(NamedTuple):
    """An independent part of a variance, and the degrees of freedom with which it is known."""

    variance: float
    freedom: float


@dataclasses.dataclass(frozen=True)
class Statistic:
    """A smooth function of independent cases.

    `placements` has one array for each independent sample. An entry is a case's influence, plus a
    constant: in a U-statistic, its mean over the pairs that it is in (DeLong and others 1988).
    """

    value: float
    placements: tuple[np.ndarray, ...]
    training: tuple[Component, ...] = ()  # variance that the choice of cases does not explain

    @functools.cached_property
    def components(self) -> tuple[Component, ...]:
        sampled = (Component(p.var(ddof=1) / len(p), len(p) - 1) for p in self.placements)
        return (*sampled, *self.training)

    @functools.cached_property
    def se(self) -> float:
        return math.sqrt(sum(part.variance for part in self.components))

    @property
    def ci(self) -> tuple[float, float]:
        return self.interval()

    def interval(
        self,
        level: float = 0.95,
        method: Method = "adjusted",
        alternative: Alternative = "two-sided",
    ) -> tuple[float, float]:
        """One-sided, `greater` gives only a lower bound and `less` only an upper one."""
        if not 0.5 < level < 1:
            raise InputError("the level must lie between 0.5 and 1")
        check_choices(method, alternative)
        tail = (1 - level) / (2 if alternative == "two-sided" else 1)
        low, high = self.bounds(tail, self.quantile(tail, method), method)
        least, most = self.range
        return (
            least if alternative == "less" else float(max(low, least)),
            most if alternative == "greater" else float(min(high, most)),
        )

    @property
    def range(self) -> tuple[float, float]:
        return -math.inf, math.inf

    def bounds(self, tail: float, quantile: float, method: Method) -> tuple[float, float]:
        """The truth passes each with the probability `tail`, which `quantile` errors leave."""
        return self.value - quantile * self.se, self.value + quantile * self.se

    def quantile(self, tail: float, method: Method) -> float:
        return -float(stdtrit(self._freedom, tail) if method == "adjusted" else ndtri(tail))

    def tail(self, ratio: float, method: Method) -> float:
        """The probability that the estimate is so many standard errors too high, or more."""
        return float(stdtr(self._freedom, -ratio) if method == "adjusted" else ndtr(-ratio))

    def minus(self, other: "Statistic") -> "Statistic":
        """The difference from a statistic of the same cases, in the same order."""
        if [len(p) for p in self.placements] != [len(p) for p in other.placements]:
            raise InputError("paired figures must come from the same cases")
        gaps = tuple(a - b for a, b in zip(self.placements, other.placements, strict=True))
        return Statistic(self.value - other.value, gaps, self.training + other.training)

    @functools.cached_property
    def _freedom(self) -> float:
        """Welch and Satterthwaite's."""
        if not self.se:
            return min(part.freedom for part in self.components)
        return 1 / sum((part.variance / self.se**2) ** 2 / part.freedom for part in self.components)


@dataclasses.dataclass(frozen=True)
class Estimate(Statistic):
    """A figure of merit between 0 and `most`."""

    most: float = 1.0
    trials: float = 1.0  # independent pairs of cases: how little a spread of zero rules out

    @property
    def range(self) -> tuple[float, float]:
        return 0.0, self.most

    def bounds(self, tail: float, quantile: float, method: Method) -> tuple[float, float]:
        share = min(1.0, max(0.0, self.value / self.most))
        if self.se < 1e-12 * self.most or not 0 < share < 1:
            low, high = _binomial_bounds(share, self.trials, tail)
        elif method == "wald":
            return super().bounds(tail, quantile, method)
        else:
            reach = quantile * self.se / (self.most * share * (1 - share))
            low, high = expit(logit(share) - reach), expit(logit(share) + reach)
        if method == "adjusted":
            # A small spread does not rule out a kind of case so rare that none was drawn.
            seen = tail ** (1 / self.trials)
            low, high = min(low, share * seen), max(high, 1 - (1 - share) * seen)
        return low * self.most, high * self.most


def _binomial_bounds(share: float, trials: float, tail: float) -> tuple[float, float]:
    """Clopper and Pearson's."""
    hits, misses = share * trials, (1 - share) * trials
    return (
        betaincinv(hits, misses + 1, tail) if hits > 1e-9 else 0.0,
        1 - betaincinv(misses, hits + 1, tail) if misses > 1e-9 else 1.0,
    )


def check_choices(method: str, alternative: str) -> None:
    if method not in METHODS:
        raise InputError(f"the method must be one of {', '.join(METHODS)}")
    if alternative not in ("two-sided", "greater", "less"):
        raise InputError("the alternative must be two-sided, greater or less")


def covariance(statistics: Sequence[Statistic]) -> np.ndarray:
    """The covariance matrix of statistics of the same cases, in the same order."""
    total = np.diag([sum(part.variance for part in s.training) for s in statistics]).astype(float)
    for sample in zip(*(statistic.placements for statistic in statistics), strict=True):
        total += np.cov(sample) / len(sample[0])
    return total


S = TypeVar("S", bound=Statistic)


def over_repeats(repeats: Sequence[S]) -> S:
    """The mean over independent trainings scored on the same cases, with their spread."""
    if len(repeats) == 1:
        return repeats[0]
    values = np.array([repeat.value for repeat in repeats])
    samples = zip(*(repeat.placements for repeat in repeats), strict=True)
    return dataclasses.replace(
        repeats[0],
        value=float(values.mean()),
        placements=tuple(np.mean(sample, axis=0) for sample in samples),
        training=(Component(values.var(ddof=1) / len(values), len(values) - 1),),
    )
