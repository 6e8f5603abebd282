"""How good posteriors are: their cross-entropy, and whether they mean what they say."""

from dataclasses import dataclass

import numpy as np

from observer_nets.roc.estimates import Statistic

BINS = 10
MIN_LOG = -1e30  # of a probability, so that means and variances stay finite


@dataclass(frozen=True)
class Calibration:
    overconfidence: Statistic  # the cross-entropy less the entropy: zero if calibrated
    claimed: np.ndarray  # in each bin of probabilities, over all cases and classes: their mean,
    observed: np.ndarray  # how often that class was the truth,
    counts: np.ndarray  # and how many there were

    @property
    def error(self) -> float:
        """The mean gap between claimed and observed, for a class drawn from the posterior."""
        mass = self.counts * self.claimed
        return float(np.average(np.abs(self.claimed - self.observed), weights=mass))


def cross_entropy(
    log_posteriors: np.ndarray, truth: np.ndarray, weights: np.ndarray | None = None
) -> Statistic:
    """The mean of −ln(the posterior of the true class), in nats."""
    return _mean(_losses(log_posteriors, truth), weights)


def calibration(
    log_posteriors: np.ndarray, truth: np.ndarray, weights: np.ndarray | None = None
) -> Calibration:
    """The cases, once weighted, must be in the proportions of the priors."""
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
    return Statistic(mean, (scale * (values - mean),))
