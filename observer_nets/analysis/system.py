"""What an analysis is given: each system's ratings, and which of them share cases."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from observer_nets import roc
from observer_nets.analysis.findings import Convergence, Swept


@dataclass(frozen=True)
class ObserverRatings:
    """One observer's ratings. Each list has an entry for each independent training."""

    title: str
    ratings: list[roc.Ratings]
    layout: Hashable  # equal wherever the cases could be the same ones, in the same order
    origin: Hashable  # equal, with the layout, wherever they are known to be
    scores: list[np.ndarray] = field(default_factory=list)  # log-likelihood ratios, if known
    training: list[Mapping[str, Any]] = field(default_factory=list)
    convergence: Convergence | None = None


@dataclass(frozen=True)
class System:
    """A task's observers, a point of a sweep, or a table of ratings."""

    name: str
    observers: dict[str, ObserverRatings]
    localizes: bool
    rule: roc.DecisionRule = field(default_factory=roc.DecisionRule)
    facts: Mapping[str, Any] = field(default_factory=dict)  # fields of its RunResult
    truth: Mapping[str, np.ndarray] = field(default_factory=dict)  # of each case, beside its label
    swept: Swept | None = None
    noise: Hashable = None  # equal for simulations that drew the same random numbers
    settings: str = ""
    commands: list[str] = field(default_factory=list)
    pictures: Mapping[str, Callable[[], np.ndarray]] = field(
        default_factory=dict
    )  # drawn on demand
