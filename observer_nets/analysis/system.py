"""What an analysis is given: each system's ratings, and which of them share cases."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from observer_nets import roc
from observer_nets.analysis.findings import Convergence, Swept
from observer_nets.analysis.judging import Judged


@dataclass(frozen=True)
class ObserverRatings:
    """One observer's ratings. Each list has an entry for each independent training. Repeats that
    all came out the same say nothing of the spread between trainings, and count as one."""

    title: str
    ratings: list[roc.Ratings]
    layout: Hashable  # equal if the cases could be the same: by their ids, or else in their order
    origin: Hashable  # equal, with the layout, if they are known to be the same
    scores: list[np.ndarray] = field(default_factory=list)  # log-likelihood ratios, if known
    training: list[Mapping[str, Any]] = field(default_factory=list)
    convergence: Convergence | None = None
    linear: bool = False  # whether its scores are linear in the image
    on_data: bool = False  # whether it read the data before the processing
    judged: list[Judged] = field(default_factory=list)  # with any estimates or marks

    def __post_init__(self) -> None:
        first, *others = self.ratings
        answers = ("rating", "location", "detection_rating")
        if all(
            np.array_equal(getattr(x, key), getattr(first, key)) for x in others for key in answers
        ):
            for key in ("ratings", "scores", "training", "judged"):
                object.__setattr__(self, key, getattr(self, key)[:1])


@dataclass(frozen=True)
class Readings:
    """A reader study. Each algorithm is a modality of its own."""

    each: Mapping[tuple[str, str], roc.Ratings | roc.Marks]  # by modality and reader
    algorithms: Sequence[str]
    localizes: bool
    notes: Sequence[str]


@dataclass(frozen=True)
class System:
    """A task's observers, a point of a sweep, or a table of ratings."""

    name: str
    observers: dict[str, ObserverRatings]
    localizes: bool
    rule: roc.DecisionRule = field(default_factory=roc.DecisionRule)
    facts: Mapping[str, Any] = field(default_factory=dict)  # fields of its RunResult
    truth: Mapping[str, np.ndarray] = field(default_factory=dict)  # of each case, beside its label
    readings: Readings | None = None  # in place of observers
    swept: Swept | None = None
    place: Mapping[str, Any] | None = None  # the settings that tell it from the others of a study
    chain: tuple[tuple[str, str], ...] = ()  # each stage's name and settings, if it is simulated
    study_notes: Sequence[str] = ()
    measures: Mapping[str, np.ndarray] = field(default_factory=dict)  # of its region and signal
    noise: Hashable = None  # equal for simulations that drew the same random numbers
    # By observer: the name of a source of error that affects all cases alike, and the standard
    # error of ln d′ from it. Errors from one source are the same error, in any system.
    scale_errors: Mapping[str, tuple[str, float]] = field(default_factory=dict)
    device: str = ""  # on which the observers scored the images
    regions: Callable[[], bytes] | None = None  # draws them on the whole image, as a PNG
    pictures: Mapping[str, Callable[[], np.ndarray]] = field(default_factory=dict)  # drawn if used

    @property
    def areas(self) -> list[str]:
        """Its areas under curves, from the one that asks most of an observer."""
        judged = [each for rated in self.observers.values() for each in rated.judged[:1]]
        has = {
            "afroc": bool(judged) and all(each.marks for each in judged),
            "aeroc": bool(judged) and all(each.estimates for each in judged),
            "alroc": self.localizes,
        }
        return [*(area for area in has if has[area]), "auc"]

    def has_cases_of(self, other: "System") -> bool:
        own, theirs = ({x.layout for x in each.observers.values()} for each in (self, other))
        return own == theirs

    def within(self, source: str) -> "System":
        """As one of a source that is compared with others, whose name is then its system's."""
        if self.place is None:
            return replace(self, name=source)
        own = [source, *([self.place["system"]] if "system" in self.place else [])]
        return replace(
            self,
            name="/".join(filter(None, (source, self.name))),
            swept=self.swept and replace(self.swept, sweep=source),
            place={**self.place, "system": "/".join(own)},
        )
