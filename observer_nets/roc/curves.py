"""Empirical curves."""

import numpy as np

from observer_nets.roc.ratings import Ratings


def lroc_curve(ratings: Ratings) -> tuple[np.ndarray, np.ndarray]:
    """The false-positive fraction, and the fraction of signals found and correctly localized,
    at every threshold. Joined by straight lines, the points enclose the ALROC exactly."""
    thresholds = np.unique(ratings.rating)[::-1]
    present = ratings.rating[ratings.present]
    absent = ratings.rating[~ratings.present]

    def fraction(values: np.ndarray, total: int) -> np.ndarray:
        return np.append(0, len(values) - np.sort(values).searchsorted(thresholds)) / total

    return fraction(absent, len(absent)), fraction(present[ratings.localized], len(present))
