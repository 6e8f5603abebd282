"""From log-likelihood ratios to posteriors, choices and ratings."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import logsumexp

from data_gen.errors import InputError
from observer_nets.roc.ratings import Ratings, checked_scores


@dataclass(frozen=True)
class DecisionRule:
    """The decision rule that maximises the LROC curve (Khurd and Gindi 2005).

    Args:
        priors: Proportional to the probabilities of no signal and of each location; by default
            they are equal.
        near: `near[j, k]` is whether choosing location j + 1 counts when the truth is k + 1.

    Example:
        >>> roc.DecisionRule(priors=[1, 1, 9]).decisions([[1.0, 0.0], [-3.0, -3.0]]).tolist()
        [2, 0]
    """

    priors: ArrayLike | None = None
    near: np.ndarray | None = None

    @staticmethod
    def within(tolerance: float, locations: ArrayLike) -> np.ndarray:
        """The matrix `near` for a search tolerance, from the locations' coordinates [J, 2]."""
        if not tolerance >= 0:
            raise InputError("the tolerance must not be negative")
        at = np.asarray(locations, dtype=float)
        return np.linalg.norm(at[:, None] - at, axis=2) <= tolerance * (1 + 1e-12)

    def probabilities(self, locations: int) -> np.ndarray:
        priors = np.ones(locations + 1) if self.priors is None else np.asarray(self.priors, float)
        if priors.shape != (locations + 1,):
            raise InputError(
                f"needs {locations + 1} priors: one for no signal, then one for each location"
            )
        if not (priors.min() > 0 and np.isfinite(priors.sum())):
            raise InputError("every prior must be a positive number")
        return priors / priors.sum()

    def ratings(self, scores: ArrayLike, truth: ArrayLike) -> Ratings:
        """With priors, signal cases are weighted so that the figures hold for that mix."""
        truth, weighted = np.asarray(truth), self._weighted(scores)
        ratings = Ratings.from_scores(weighted, truth)
        if self.priors is not None:
            ratings = replace(ratings, weight=self.weights(truth, weighted.shape[1]))
        if self.near is not None:
            choice = (merits := self._merits(weighted)).argmax(axis=1)
            correct = self.near[choice, truth - 1] & (truth > 0)
            ratings = replace(ratings, rating=merits.max(1), location=choice + 1, correct=correct)
        return ratings

    def log_posteriors(self, scores: ArrayLike) -> np.ndarray:
        """[N, J + 1], with no signal first."""
        joint = self._with_absent(self._weighted(scores))
        joint -= joint.max(axis=1, keepdims=True)
        return joint - logsumexp(joint, axis=1, keepdims=True)

    def decisions(self, scores: ArrayLike) -> np.ndarray:
        """The class most likely to count as correct: 0, or a location's number."""
        return self._with_absent(self._merits(self._weighted(scores))).argmax(axis=1)

    def confusion(self, scores: ArrayLike, truth: ArrayLike) -> np.ndarray:
        """How many cases of each true class (rows) got each decision (columns)."""
        classes = np.shape(scores)[1] + 1
        cells = np.asarray(truth) * classes + self.decisions(scores)
        return np.bincount(cells, minlength=classes**2).reshape(classes, classes)

    def accuracy(self, confusion: np.ndarray) -> float:
        """The probability of a decision that counts as correct, under the priors."""
        counted = np.eye(len(confusion), dtype=bool)
        if self.near is not None:
            counted[1:, 1:] = self.near.T
        rates = (confusion * counted).sum(axis=1) / confusion.sum(axis=1)
        return float(rates @ self.probabilities(len(confusion) - 1))

    def weights(self, truth: np.ndarray, locations: int) -> np.ndarray:
        """Each case's weight, with a mean of 1, such that the classes count as their priors say."""
        counts = np.bincount(truth, minlength=locations + 1)
        if not counts.all():
            raise InputError("every class needs a case")
        return (self.probabilities(locations) * len(truth) / counts)[truth]

    def _weighted(self, scores: ArrayLike) -> np.ndarray:
        """λ_j plus the log of its prior over the locations' mean prior."""
        values = checked_scores(scores)
        priors = self.probabilities(values.shape[1])[1:]
        return values + np.log(priors / priors.mean()).round(14)

    def _with_absent(self, weighted: np.ndarray) -> np.ndarray:
        priors = self.probabilities(weighted.shape[1])
        absent = np.log(priors[0] / priors[1:].mean())
        return np.pad(weighted, ((0, 0), (1, 0)), constant_values=absent)

    def _merits(self, weighted: np.ndarray) -> np.ndarray:
        if self.near is None:
            return weighted
        return np.stack([logsumexp(weighted[:, row], axis=1) for row in self.near], axis=1)


def posteriors(scores: ArrayLike, priors: ArrayLike | None = None) -> np.ndarray:
    """The posterior probabilities [N, J + 1] of no signal and of each location.

    Args:
        scores: Log-likelihood ratios, [N, J].
        priors: As for a DecisionRule.

    Example:
        >>> roc.posteriors(np.log([[1, 2]])).round(2).tolist()
        [[0.25, 0.25, 0.5]]
    """
    return np.exp(DecisionRule(priors).log_posteriors(scores))
