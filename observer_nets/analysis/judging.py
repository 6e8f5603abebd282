"""An observer's marks and estimates, judged against the truth."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from observer_nets import roc
from observer_nets.roc.sampling import Sample

Arrays = Mapping[str, np.ndarray]


class Judged(NamedTuple):
    """One training's answers. Besides `ratings`, it has whichever the task asks for."""

    ratings: roc.Ratings
    estimates: roc.Ratings | None = None  # with their utilities
    errors: np.ndarray | None = None  # of the estimates; of a position, the distances
    signed: bool = False  # whether those have a sign
    marks: roc.Marks | None = None
    places: np.ndarray | None = None  # of those marks


@dataclasses.dataclass(frozen=True)
class Judge:
    """`truth` has each case's `position`, if it was searched for, and any value to estimate."""

    truth: Arrays
    tolerance: float | None = None
    spacing: Sequence[float] | float = 1.0
    parameter: str | None = None
    width: float = math.inf

    def __call__(self, ratings: roc.Ratings, said: Arrays) -> Judged:
        """`ratings` come from the scores alone, and `said` is as `answers` gives it."""
        if "rating" not in said:
            return Judged(ratings)
        if said["rating"].ndim > 1:
            places = said["mark"][said["rating"] > -np.inf]
            return Judged(ratings, marks=self._marks(ratings, said), places=places)
        answered = dataclasses.replace(ratings, rating=said["rating"].astype(float))
        if "mark" in said:
            errors = np.linalg.norm((said["mark"] - self.truth["position"]) * self.spacing, axis=1)
            correct = errors <= (self.tolerance or 0) * (1 + 1e-9)
            ratings = answered = dataclasses.replace(answered, correct=correct)
        elif "location" in said:
            answered = dataclasses.replace(answered, location=said["location"], correct=None)
        if not self.parameter:
            return Judged(ratings)
        if "estimate" in said:
            errors = said["estimate"] - self.truth[self.parameter]
        else:
            answered = dataclasses.replace(answered, correct=None)
        utility = np.exp(-0.5 * (errors / self.width) ** 2)
        return Judged(
            ratings, dataclasses.replace(answered, utility=utility), errors, "estimate" in said
        )

    def _marks(self, ratings: roc.Ratings, said: Arrays) -> roc.Marks:
        there, made = ~np.isnan(self.truth["position"][..., 0]), said["rating"] > -np.inf
        owner, case = there.nonzero()[0], made.nonzero()[0]
        marks, lesions = (
            said["mark"][made] * self.spacing,
            self.truth["position"][there] * self.spacing,
        )
        hit = roc.match_marks(case, marks, owner, lesions, self.tolerance or 0)
        return roc.Marks(len(there), owner, case, hit, said["rating"][made], group=ratings.group)


def mean_error(judged: Judged, power: int) -> roc.Statistic:
    """The bias or, with the power 2, the root-mean-square error, over the cases with a signal."""
    assert judged.errors is not None
    present, group = judged.ratings.present, judged.ratings.group_numbers
    values = judged.errors[present] ** power
    value = float(values.mean() ** (1 / power))
    slope = 1 / (power * value ** (power - 1) or math.inf)
    return roc.Statistic(
        value, (Sample(slope * values, None, None if group is None else group[present]),)
    )
