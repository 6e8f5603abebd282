"""Statistics with standard errors, and confidence intervals for figures of merit."""

import dataclasses
import functools
import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Literal, TypeVar

import numpy as np
from scipy.special import betaincinv, expit, logit, ndtr, ndtri, stdtr, stdtrit

from data_gen.errors import InputError
from observer_nets.roc import sampling
from observer_nets.roc.sampling import Component, Sample

Method = Literal["adjusted", "logit", "wald"]
Alternative = Literal["two-sided", "greater", "less"]
METHODS = ("adjusted", "logit", "wald")
NOTHING = 1e-12  # a standard error below this is only rounding


@dataclasses.dataclass(frozen=True)
class Statistic:
    """A value worked out from cases, with its standard error `se` and its 95% interval `ci`.

    Args:
        value: The estimate.
        samples: Each case's influence on it, for each class of cases.
        training: The variance between trainings.
        shared: Errors that affect all cases alike, as signed standard errors by their source's
            name. They add up between sources, and within one they can cancel in a difference.

    Example:
        >>> loss = roc.cross_entropy(np.log([[0.5, 0.5], [0.2, 0.8], [0.6, 0.4]]), [0, 1, 1])
        >>> print(f"{loss.value:.2f} ± {loss.se:.2f}")
        0.61 ± 0.20
    """

    value: float
    samples: tuple[Sample, ...]
    training: tuple[Component, ...] = ()
    shared: Mapping[str, float] = dataclasses.field(default_factory=dict)

    @functools.cached_property
    def components(self) -> tuple[Component, ...]:
        return (*sampling.components(self.samples), *self.lasting)

    @property
    def lasting(self) -> tuple[Component, ...]:
        """The parts of the variance that more cases would not shrink."""
        return (*self.training, *(Component(x * x, math.inf) for x in self.shared.values()))

    @functools.cached_property
    def se(self) -> float:
        """Infinite where too few cases decide it. The interval is then the whole range."""
        if not all(sample.freedom for sample in self.samples):
            return math.inf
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
        if self.se == math.inf:
            return self.range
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
        """A lower and an upper bound, each wrong with the probability `tail`. `quantile` is the
        number of standard errors that matches it."""
        return self.value - quantile * self.se, self.value + quantile * self.se

    def quantile(self, tail: float, method: Method) -> float:
        return -float(stdtrit(self.freedom, tail) if method == "adjusted" else ndtri(tail))

    def tail(self, ratio: float, method: Method) -> float:
        """The probability that the estimate is so many standard errors too high, or more."""
        return float(stdtr(self.freedom, -ratio) if method == "adjusted" else ndtr(-ratio))

    def times(self, factor: float) -> "Statistic":
        """This statistic multiplied by a constant."""
        return Statistic(
            factor * self.value,
            tuple(sample.times(factor) for sample in self.samples),
            tuple(part._replace(variance=factor**2 * part.variance) for part in self.training),
            {source: factor * error for source, error in self.shared.items()},
        )

    def minus(self, other: "Statistic", paired: bool = True) -> "Statistic":
        """The difference from a statistic of the same cases, or else of independent ones."""
        other = other.times(-1)
        sources = sorted({*self.shared, *other.shared})
        return Statistic(
            self.value + other.value,
            (sampling.paired if paired else sampling.independent)(self.samples, other.samples),
            self.training + other.training,
            {key: self.shared.get(key, 0) + other.shared.get(key, 0) for key in sources},
        )

    @functools.cached_property
    def freedom(self) -> float:
        """Welch and Satterthwaite's."""
        if not self.se:
            return min(part.freedom for part in self.components)
        doubt = sum((part.variance / self.se**2) ** 2 / part.freedom for part in self.components)
        return 1 / doubt if doubt else math.inf


@dataclasses.dataclass(frozen=True)
class Estimate(Statistic):
    """A figure of merit, as `auc` and the others return it. Its interval keeps to its range.

    Args:
        value, samples, training, shared: As for a Statistic.
        most: The largest value that the figure can have.
        trials: The number of independent cases in the smaller class. The fewer there are, the more
            likely it is that a rare kind of case was not drawn.
        step: How far the smallest change in the answer to one case can move that case's placement.

    Example:
        >>> area = roc.auc(roc.Ratings.of([0] * 10 + [1] * 10, range(20)))
        >>> area.value, area.se, round(area.ci[0], 2)
        (1.0, 0.0, 0.69)
    """

    most: float = 1.0
    trials: float = 1.0
    step: float = 1.0

    @property
    def range(self) -> tuple[float, float]:
        return 0.0, self.most

    def bounds(self, tail: float, quantile: float, method: Method) -> tuple[float, float]:
        share = min(1.0, max(0.0, self.value / self.most))
        if self.se < NOTHING * self.most or not 0 < share < 1:
            low, high = _binomial_bounds(share, self.trials, tail)
            reach = quantile * self.se / self.most  # from any error that is not the cases'
            low, high = max(0, min(low, share - reach)), min(1, max(high, share + reach))
        elif method == "wald":
            return super().bounds(tail, quantile, method)
        else:
            reach = quantile * self.se / (self.most * share * (1 - share))
            low, high = expit(logit(share) - reach), expit(logit(share) + reach)
        if method == "adjusted":
            # The variance cannot show a kind of case so rare that none was drawn, so allow for one.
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
    """The covariance matrix of figures that were measured on the same cases.

    Args:
        statistics: The figures, with their cases in one order or named by `Ratings.case`.

    Example:
        >>> a, b = (roc.auc(roc.Ratings.of([0, 0, 1, 1], x)) for x in ([1, 3, 2, 4], [2, 3, 1, 4]))
        >>> roc.covariance([a, b]).round(3).tolist()
        [[0.125, 0.125], [0.125, 0.25]]
    """
    total = np.diag([statistic.se**2 for statistic in statistics]).astype(float)
    for (i, a), (j, b) in itertools.combinations(enumerate(statistics), 2):
        total[i, j] = total[j, i] = (a.se**2 + b.se**2 - a.minus(b).se ** 2) / 2
    return total


S = TypeVar("S", bound=Statistic)


def over_repeats(repeats: Sequence[S]) -> S:
    """The mean of a figure over independent trainings. Its error includes their spread.

    Args:
        repeats: The figure of each training, all on the same cases in the same order.

    Example:
        >>> a, b = (roc.auc(roc.Ratings.of([0, 0, 1, 1], x)) for x in ([1, 3, 2, 4], [2, 3, 1, 4]))
        >>> roc.over_repeats([a, b]).value
        0.625
    """
    if len(repeats) == 1:
        return repeats[0]
    values = np.array([repeat.value for repeat in repeats])
    samples = tuple(
        each[0]._replace(placements=np.mean([x.placements for x in each], axis=0))
        for each in zip(*(repeat.samples for repeat in repeats), strict=True)
    )
    spread = Component(values.var(ddof=1) / len(values), len(values) - 1)
    return dataclasses.replace(
        repeats[0], value=float(values.mean()), samples=samples, training=(spread,)
    )
