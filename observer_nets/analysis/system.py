"""What an analysis is given: each system's ratings, and which of them share cases."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from observer_nets import roc

MOST_DISAGREEING = 0.02  # the share of images, for chains to count as converged


class Convergence(NamedTuple):
    """How well an observer's Markov chains agree."""

    disagreeing: int
    images: int
    added_cross_entropy: float
    converged: bool

    @classmethod
    def of(cls, errors: np.ndarray, agreement: float) -> "Convergence":
        count, mean = int((errors > agreement).sum()), float(errors.mean())
        return cls(
            count, len(errors), mean, count <= MOST_DISAGREEING * len(errors) and mean <= agreement
        )


class Swept(NamedTuple):
    sweep: str  # its name
    key: str
    value: Any


@dataclass(frozen=True)
class Reading:
    """One observer's answers. Each list has an entry for each independent training."""

    ratings: list[roc.Ratings]
    cases: Hashable  # equal for readings of the same cases in the same order, and only for those
    scores: list[np.ndarray] = field(default_factory=list)  # log-likelihood ratios, if known
    training: list[Mapping[str, Any]] = field(default_factory=list)
    convergence: Convergence | None = None


@dataclass(frozen=True)
class System:
    """A run, a point of a sweep, or a table of ratings."""

    name: str
    readings: dict[str, Reading]
    localizes: bool
    rule: roc.DecisionRule = field(default_factory=roc.DecisionRule)
    facts: Mapping[str, Any] = field(default_factory=dict)  # passed on to the summary
    swept: Swept | None = None
    random_numbers: Hashable = None  # equal for simulations that drew the same noise
    settings: str = ""
    commands: list[str] = field(default_factory=list)
    pictures: Mapping[str, np.ndarray] = field(default_factory=dict)


@dataclass(frozen=True)
class Questions:
    """What to work out, beyond the usual figures."""

    level: float = 0.95
    method: roc.Method = "adjusted"
    alternative: roc.Alternative = "two-sided"  # for differences
    fpf: float | None = None
    fit: bool = False
    precision: float | None = None

    def plain(self, statistic: roc.Statistic) -> dict[str, Any]:
        """A statistic as JSON, in which an end that is unbounded is null."""
        is_difference = isinstance(statistic, roc.Difference)
        alternative = self.alternative if is_difference else "two-sided"
        ends = statistic.interval(self.level, self.method, alternative)
        result = {"value": statistic.value, "se": statistic.se, "ci": list(map(finite, ends))}
        if isinstance(statistic, roc.Difference):
            result["p"] = statistic.p_value(self.method, alternative)
        return result


def finite(value: float) -> float | None:
    return value if np.isfinite(value) else None
