"""How good posteriors are: their cross-entropy, and whether they mean what they say."""

from dataclasses import dataclass

import numpy as np

from observer_nets.roc.estimates import Statistic
from observer_nets.roc.sampling import Sample

BINS = 10
MIN_LOG = -1e30  # of a probability, so that means and variances stay finite


@dataclass(frozen=True)
class Calibration:
    """How well posteriors are calibrated, as `calibration` returns it.

    Args:
        overconfidence: The cross-entropy less the entropy, which is zero if they are calibrated.
        claimed: The mean probability in each bin of probabilities, over all cases and classes.
        observed: How often the class was the true one, in each bin.
        counts: How many probabilities fell in each bin.

    Example:
        >>> claims = np.log([[0.1, 0.9]] * 4)  # 90% sure, but right half of the time
        >>> found = roc.calibration(claims, np.array([0, 0, 1, 1]))
        >>> round(found.error, 2)
        0.4
    """

    overconfidence: Statistic
    claimed: np.ndarray
    observed: np.ndarray
    counts: np.ndarray

    @property
    def error(self) -> float:
        """The mean gap between claimed and observed, for a class drawn from the posterior."""
        mass = self.counts * self.claimed
        return float(np.average(np.abs(self.claimed - self.observed), weights=mass))


def cross_entropy(
    log_posteriors: np.ndarray, truth: np.ndarray, weights: np.ndarray | None = None
) -> Statistic:
    """The cross-entropy of posteriors: the mean of −ln(that of the true class), in nats.

    Args:
        log_posteriors: The log of each class's probability, [N, J + 1], with no signal first.
        truth: Each case's class.
        weights: How much each case counts; by default, all alike.

    Example:
        >>> round(roc.cross_entropy(np.log([[0.5, 0.5]] * 2), np.array([0, 1])).value, 3)
        0.693
    """
    return _mean(_losses(log_posteriors, truth), weights)


def calibration(
    log_posteriors: np.ndarray, truth: np.ndarray, weights: np.ndarray | None = None
) -> Calibration:
    """The calibration of posteriors: whether classes are true as often as they claim.

    Args:
        log_posteriors: The log of each class's probability, [N, J + 1], with no signal first.
        truth: Each case's class.
        weights: How much each case counts. The weighted classes must be in the priors' proportions.

    Example:
        >>> claims = np.log([[0.1, 0.9]] * 4)  # 90% sure, but right half of the time
        >>> found = roc.calibration(claims, np.array([0, 0, 1, 1]))
        >>> found.overconfidence.value > 0
        True
    """
    claims = np.exp(log_posteriors)
    entropies = -(claims * log_posteriors.clip(MIN_LOG)).sum(axis=1)
    bins = (claims * BINS).astype(int).clip(max=BINS - 1)
    each = np.ones(len(truth)) if weights is None else weights
    counts, claimed = (
        np.bincount(bins.ravel(), np.broadcast_to(amount, bins.shape).ravel(), BINS)
        for amount in (each[:, None], each[:, None] * claims)
    )
    observed, used = np.bincount(bins[np.arange(len(truth)), truth], each, BINS), counts > 0
    return Calibration(
        _mean(_losses(log_posteriors, truth) - entropies, weights),
        claimed[used] / counts[used],
        observed[used] / counts[used],
        counts[used],
    )


def _losses(log_posteriors: np.ndarray, truth: np.ndarray) -> np.ndarray:
    return -log_posteriors[np.arange(len(truth)), truth].clip(MIN_LOG)


def _mean(values: np.ndarray, weights: np.ndarray | None) -> Statistic:
    mean = float(np.average(values, weights=weights))
    scale = 1 if weights is None else weights / weights.mean()
    return Statistic(mean, (Sample(scale * (values - mean)),))
