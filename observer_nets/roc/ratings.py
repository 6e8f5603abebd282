"""An observer's answers on a set of cases."""

from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp


@dataclass(frozen=True)
class Ratings:
    """One entry a case in each array. Higher ratings mean that a signal is more likely."""

    truth: np.ndarray  # 0, or the number of the signal's location
    rating: np.ndarray  # of the chosen location
    location: np.ndarray  # the chosen location's number
    detection_rating: np.ndarray  # that there is a signal anywhere

    def __post_init__(self) -> None:
        if np.isnan(self.rating).any() or np.isnan(self.detection_rating).any():
            raise ValueError("a rating is not a number")
        if min(self.present.sum(), (~self.present).sum()) < 2:
            raise ValueError("need at least two cases with a signal and two without")

    @classmethod
    def from_scores(cls, scores: np.ndarray, truth: np.ndarray) -> "Ratings":
        """From log-likelihood ratios [N, J] of equally likely locations. Ties go to the first."""
        scores = np.asarray(scores, dtype=np.float64)
        anywhere = logsumexp(scores, axis=1) - np.log(scores.shape[1])
        return cls(np.asarray(truth), scores.max(axis=1), scores.argmax(axis=1) + 1, anywhere)

    @property
    def present(self) -> np.ndarray:
        return self.truth > 0

    @property
    def localized(self) -> np.ndarray:
        """For each case with a signal, whether the chosen location is the true one."""
        return (self.location == self.truth)[self.present]
