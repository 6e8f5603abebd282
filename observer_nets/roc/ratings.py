"""An observer's answers on a set of cases."""

import functools
from dataclasses import dataclass, fields

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import logsumexp

from data_gen.errors import InputError

LARGEST = 1e300  # stands in for an infinite score, so that differences of scores stay defined


@dataclass(frozen=True)
class Ratings:
    """An observer's ratings of a set of cases. Each array has one entry for each case.

    `Ratings.of` and `Ratings.from_scores` make the usual ones.

    Args:
        truth: 0 for no signal, or else the number of the signal's location.
        rating: Of the chosen location. Higher means that a signal is more likely.
        location: The chosen location's number.
        detection_rating: That there is a signal anywhere.
        correct: Whether the choice counts; by default, if it is the truth.
        weight: How much a signal case counts; by default, all alike.
        group: Shared by cases that are not independent.
        fold: Given if the cases were scored by cross-validation.
        case: Ids, so that figures can be paired though each lacks some of the cases.
        utility: What the estimate of each case with a signal is worth, from 0 to 1.

    Example:
        >>> ratings = roc.Ratings.of([0, 0, 1, 2], rating=[1, 3, 2, 4], location=[1, 1, 2, 2])
        >>> ratings.localized.tolist()
        [False, True]
    """

    truth: np.ndarray
    rating: np.ndarray
    location: np.ndarray
    detection_rating: np.ndarray
    correct: np.ndarray | None = None
    weight: np.ndarray | None = None
    group: np.ndarray | None = None
    fold: np.ndarray | None = None
    case: np.ndarray | None = None
    utility: np.ndarray | None = None

    def __post_init__(self) -> None:
        for name in (field.name for field in fields(self)):
            if getattr(self, name) is not None:
                object.__setattr__(self, name, np.asarray(getattr(self, name)))
                if getattr(self, name).shape != (self.truth.size,):
                    raise InputError(f"{name} must be a flat array with one entry for each case")
        for rating in (self.rating, self.detection_rating):
            if rating.dtype.kind not in "biuf" or np.isnan(rating).any():
                raise InputError("a rating is not a number")
        if self.truth.dtype.kind not in "biuf" or not _are_labels(self.truth):
            raise InputError("truth must be 0 for no signal, or else a location's number")
        if not 2 <= np.count_nonzero(self.present) <= len(self.truth) - 2:
            raise InputError("need at least two cases with a signal and two without")
        if self.weight is not None:
            weights = self.weight[self.present]
            if not (weights.min() >= 0 and 0 < weights.sum() < np.inf):
                raise InputError("weights must be finite, none negative and not all zero")
        if self.utility is not None and not (abs(self.utility[self.present] - 0.5) <= 0.5).all():
            raise InputError("a utility must be from 0 to 1")
        if self.group is not None and any(
            len(np.unique(self.group[side])) < 2 for side in (self.present, self.absent)
        ):
            raise InputError("each class needs cases from at least two groups")

    @classmethod
    def of(
        cls, truth: ArrayLike, rating: ArrayLike, location: ArrayLike | None = None
    ) -> "Ratings":
        """From one rating a case. Without locations, every signal counts as localized."""
        truth, rating = np.asarray(truth), np.asarray(rating)
        return cls(truth, rating, truth if location is None else np.asarray(location), rating)

    @classmethod
    def from_scores(cls, scores: np.ndarray, truth: np.ndarray) -> "Ratings":
        """From log-likelihood ratios [N, J] of equally likely locations. Ties go to the first."""
        values = checked_scores(scores)
        if np.max(truth, initial=0) > (count := values.shape[1]):
            raise InputError(f"a truth is above {count}, the number of locations scored")
        detection = logsumexp(values, axis=1) - np.log(count)
        return cls(truth, values.max(axis=1), values.argmax(axis=1) + 1, detection)

    @functools.cached_property
    def present(self) -> np.ndarray:
        return self.truth > 0

    @functools.cached_property
    def absent(self) -> np.ndarray:
        return ~self.present

    @functools.cached_property
    def group_numbers(self) -> np.ndarray | None:
        return None if self.group is None else np.unique(self.group, return_inverse=True)[1]

    @property
    def localized(self) -> np.ndarray:
        """For each case with a signal, whether the chosen location counts as correct."""
        correct = self.location == self.truth if self.correct is None else self.correct != 0
        return correct[self.present]

    @property
    def shares(self) -> np.ndarray | None:
        """The signal cases' weights, with a mean of 1."""
        weights = None if self.weight is None else self.weight[self.present]
        return None if weights is None else weights / weights.mean()


def checked_scores(scores: ArrayLike) -> np.ndarray:
    """Scores [N, J] as finite float64 values."""
    values = np.asarray(scores)
    if values.ndim != 2 or not values.shape[1]:
        raise InputError("scores must have the shape [cases, locations]")
    if values.dtype.kind not in "biuf" or np.isnan(values).any():
        raise InputError("a score is not a number")
    return values.astype(np.float64).clip(-LARGEST, LARGEST)


def _are_labels(truth: np.ndarray) -> bool:
    whole = truth.dtype.kind != "f" or (truth == truth.round()).all()
    return bool(whole and truth.min(initial=0) >= 0)
