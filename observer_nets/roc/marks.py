"""Free-response answers: any number of marks in a case, scored against its lesions."""

import functools
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from data_gen.errors import InputError
from observer_nets.roc.ratings import LARGEST, Ratings

FALSE_MARK = -1


@dataclass(frozen=True)
class Marks:
    """An observer's scored marks on a set of cases. Cases and lesions are counted from 0.

    Args:
        cases: How many cases were read, with or without marks.
        lesion_case: The case of each lesion.
        mark_case: The case of each mark.
        mark_lesion: The lesion that each mark hit, or -1 for a false mark; see `match_marks`. Of
            several marks on a lesion, the highest counts and the others are dropped.
        rating: Of each mark. Higher means that a lesion is more likely.
        weight: Of each lesion, within its case; by default, all alike.
        group, case: For each case, as in `Ratings`.

    Example:
        >>> marks = roc.Marks(4, [2, 3, 3], [0, 2, 3], mark_lesion=[-1, 0, 2], rating=[2, 1, 3])
        >>> marks.lesion_rating.tolist(), marks.highest_false.tolist()
        ([1.0, -inf, 3.0], [2.0, -inf, -inf, -inf])
    """

    cases: int
    lesion_case: np.ndarray
    mark_case: np.ndarray
    mark_lesion: np.ndarray
    rating: np.ndarray
    weight: np.ndarray | None = None
    group: np.ndarray | None = None
    case: np.ndarray | None = None

    def __post_init__(self) -> None:
        marks, lesions = np.size(self.rating), np.size(self.lesion_case)
        for name, count, least, end in (
            ("lesion_case", lesions, 0, self.cases),
            ("mark_case", marks, 0, self.cases),
            ("mark_lesion", marks, FALSE_MARK, lesions),
        ):
            values = self._flat(name, count)
            if not np.isin(values, np.arange(least, end)).all():
                raise InputError(f"{name} must hold whole numbers from {least} to {end - 1}")
            object.__setattr__(self, name, values.astype(np.intp))
        for name, count in (("weight", lesions), ("group", self.cases), ("case", self.cases)):
            if getattr(self, name) is not None:
                object.__setattr__(self, name, self._flat(name, count))
        if (rating := self._flat("rating", marks)).dtype.kind not in "biuf" or np.isnan(
            rating
        ).any():
            raise InputError("a rating is not a number")
        # Even the lowest mark stays above no mark at all.
        object.__setattr__(self, "rating", rating.astype(float).clip(-LARGEST, LARGEST))
        if (self.lesion_case[self.mark_lesion[~self.false]] != self.mark_case[~self.false]).any():
            raise InputError("a mark hits a lesion of another case")
        if np.count_nonzero(self.lesions) < 2:
            raise InputError("need at least two cases with a lesion")
        with np.errstate(invalid="ignore", divide="ignore"):
            if not (self.shares >= 0).all():
                raise InputError("weights must be finite, none negative and not all zero in a case")

    def _flat(self, name: str, count: int) -> np.ndarray:
        if (values := np.asarray(getattr(self, name))).shape != (count,):
            raise InputError(f"{name} must be a flat array of {count} entries")
        return values

    @functools.cached_property
    def false(self) -> np.ndarray:
        return self.mark_lesion == FALSE_MARK

    @functools.cached_property
    def lesions(self) -> np.ndarray:
        """How many each case has."""
        return np.bincount(self.lesion_case, minlength=self.cases)

    @functools.cached_property
    def present(self) -> np.ndarray:
        return self.lesions > 0

    @functools.cached_property
    def shares(self) -> np.ndarray:
        """The lesions' weights, with a sum of 1 in each case."""
        weight = np.ones(len(self.lesion_case)) if self.weight is None else self.weight
        return weight / np.bincount(self.lesion_case, weight)[self.lesion_case]

    @functools.cached_property
    def lesion_rating(self) -> np.ndarray:
        hits = ~self.false
        return _highest(self.mark_lesion[hits], self.rating[hits], len(self.lesion_case))

    @functools.cached_property
    def highest_false(self) -> np.ndarray:
        return _highest(self.mark_case[self.false], self.rating[self.false], self.cases)

    def highest(self) -> Ratings:
        """Each case, rated by its highest mark of either kind."""
        truth, rating = self.present.astype(int), _highest(self.mark_case, self.rating, self.cases)
        return Ratings(truth, rating, truth, rating, group=self.group, case=self.case)


def _highest(owner: np.ndarray, rating: np.ndarray, count: int) -> np.ndarray:
    highest = np.full(count, -np.inf)
    np.maximum.at(highest, owner, rating)
    return highest


def match_marks(
    mark_case: ArrayLike,
    marks: ArrayLike,
    lesion_case: ArrayLike,
    lesions: ArrayLike,
    radius: ArrayLike,
) -> np.ndarray:
    """For each mark, the nearest of its case's lesions that it lies within, or -1 if there is none.

    Args:
        mark_case, lesion_case: The case of each.
        marks, lesions: Their coordinates [count, axes], in one unit.
        radius: The acceptance radius, for all lesions or for each. A mark on its edge is a hit.

    Example:
        >>> roc.match_marks([0, 0, 1], [[3, 4], [9, 9], [0, 0]], [0], [[0, 0]], radius=5).tolist()
        [0, -1, -1]
    """
    mark_case, lesion_case = np.asarray(mark_case), np.asarray(lesion_case)
    marks, lesions = np.asarray(marks, float), np.asarray(lesions, float)
    hit = np.full(len(mark_case), FALSE_MARK)
    if not (len(mark_case) and len(lesion_case)):
        return hit
    if lesions.ndim != 2 or (*marks.shape, len(lesions)) != (
        len(mark_case),
        lesions.shape[1],
        len(lesion_case),
    ):
        raise InputError("marks and lesions need a row of coordinates each, on the same axes")
    reach = np.broadcast_to(np.asarray(radius, float) * (1 + 1e-12), len(lesion_case))
    if not (np.isfinite(marks).all() and np.isfinite(lesions).all() and (reach >= 0).all()):
        raise InputError("coordinates must be finite, and no radius negative")
    # By position too, so that a tie between two lesions does not depend on their order.
    order = np.lexsort((*lesions.T, lesion_case))
    first, end = (lesion_case[order].searchsorted(mark_case, side) for side in ("left", "right"))
    nearest = np.full(len(mark_case), np.inf)
    for step in range((end - first).max()):
        mark = np.flatnonzero(first + step < end)
        lesion = order[first[mark] + step]
        distance = np.linalg.norm(marks[mark] - lesions[lesion], axis=1)
        nearer = (distance <= reach[lesion]) & (distance < nearest[mark])
        hit[mark[nearer]], nearest[mark[nearer]] = lesion[nearer], distance[nearer]
    return hit
