"""Empirical curves and their confidence bands."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri

from observer_nets.roc.ratings import Ratings
from observer_nets.roc.tally import Tally


class Curve(NamedTuple):
    """An empirical ROC or LROC curve: a point for each threshold, joined by straight lines.

    Args:
        fpf: The false-positive fractions, rising from 0 to 1.
        tpf: The curve's height at each.

    Example:
        >>> roc.Curve(np.array([0, 0.2, 1]), np.array([0, 0.8, 1])).at([0.1]).tolist()
        [0.4]
    """

    fpf: np.ndarray
    tpf: np.ndarray

    def at(self, fpf: ArrayLike) -> np.ndarray:
        """The height at false-positive fractions; where the curve is vertical, the lowest."""
        piece, share = self.locate(fpf)
        return self.tpf[piece] + share * (self.tpf[piece + 1] - self.tpf[piece])

    def locate(self, fpf: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """The first straight piece that reaches each fraction, and how far along it that is."""
        piece = (self.fpf.searchsorted(fpf) - 1).clip(0, len(self.fpf) - 2)
        run = self.fpf[piece + 1] - self.fpf[piece]
        return piece, (fpf - self.fpf[piece]) / np.where(run > 0, run, np.inf)

    def band(
        self, fpf: ArrayLike, absent: float, present: float, level: float = 0.95
    ) -> tuple[np.ndarray, np.ndarray]:
        """Pointwise confidence bounds, given the number of independent cases in each class. They
        combine the error of the height at a threshold with the error of the threshold itself."""
        height = self.at(fpf)
        vertical = np.array(wilson_bounds(height, present, level))
        horizontal = np.array([self.at(x) for x in wilson_bounds(fpf, absent, level)])
        below, above = np.hypot(vertical - height, horizontal - height)
        return (height - below).clip(0, 1), (height + above).clip(0, 1)


def roc_curve(ratings: Ratings) -> Curve:
    """The ROC curve: the fraction of signals detected, against the false-positive fraction.

    Args:
        ratings: An observer's answers.

    Example:
        >>> ratings = roc.Ratings.of([0, 0, 1, 2], rating=[1, 3, 2, 4], location=[1, 1, 2, 2])
        >>> roc.roc_curve(ratings).tpf.tolist()
        [0.0, 0.5, 0.5, 1.0, 1.0]
    """
    tally = Tally(ratings, localize=False)
    return Curve(tally.x, tally.y)


def lroc_curve(ratings: Ratings) -> Curve:
    """The LROC curve: the fraction of signals detected and correctly localized, against the
    false-positive fraction.

    Args:
        ratings: An observer's answers.

    Example:
        >>> ratings = roc.Ratings.of([0, 0, 1, 2], rating=[1, 3, 2, 4], location=[1, 1, 2, 2])
        >>> roc.lroc_curve(ratings).tpf.tolist()
        [0.0, 0.5, 0.5, 0.5, 0.5]
    """
    tally = Tally(ratings, localize=True)
    return Curve(tally.x, tally.y)


def wilson_bounds(share: ArrayLike, trials: float, level: float) -> tuple[np.ndarray, np.ndarray]:
    p, k = np.asarray(share), ndtri((1 + level) / 2) ** 2 / trials
    centre, reach = (p + k / 2) / (1 + k), np.sqrt(k * p * (1 - p) + k * k / 4) / (1 + k)
    return (centre - reach).clip(0, 1), (centre + reach).clip(0, 1)
