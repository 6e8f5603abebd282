"""Empirical curves and their confidence bands."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri

from observer_nets.roc.ratings import Ratings
from observer_nets.roc.tally import Tally


class Curve(NamedTuple):
    """A point for every threshold. Joined by straight lines, they enclose the area exactly."""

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
        """Pointwise bounds, for so many independent cases of each class. They join the doubt
        about the height at a threshold to the doubt about where that threshold is."""
        height = self.at(fpf)
        vertical = np.array(wilson_bounds(height, present, level))
        horizontal = np.array([self.at(x) for x in wilson_bounds(fpf, absent, level)])
        below, above = np.hypot(vertical - height, horizontal - height)
        return (height - below).clip(0, 1), (height + above).clip(0, 1)


def roc_curve(ratings: Ratings) -> Curve:
    """The fraction of signals detected, against the false-positive fraction."""
    tally = Tally(ratings, localize=False)
    return Curve(tally.x, tally.y)


def lroc_curve(ratings: Ratings) -> Curve:
    """The fraction of signals found and correctly localized, against the same."""
    tally = Tally(ratings, localize=True)
    return Curve(tally.x, tally.y)


def wilson_bounds(share: ArrayLike, trials: float, level: float) -> tuple[np.ndarray, np.ndarray]:
    p, k = np.asarray(share), ndtri((1 + level) / 2) ** 2 / trials
    centre, reach = (p + k / 2) / (1 + k), np.sqrt(k * p * (1 - p) + k * k / 4) / (1 + k)
    return (centre - reach).clip(0, 1), (centre + reach).clip(0, 1)
