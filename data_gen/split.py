"""The one way to hold images out: in unbroken runs, with related images on one side."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Relations:
    """Which images depend on which."""

    group: np.ndarray  # from 0; no split divides one, and each is one unit of a confidence interval
    position: np.ndarray  # along a scan; those of different scans lie far apart
    gap: int = 0  # how many neighbours on either side an image is correlated with
    design_effect: float = 1.0  # the variance of a mean, over that of independent images

    @classmethod
    def independent(cls, count: int) -> "Relations":
        return cls(np.arange(count), np.arange(count))

    def apart_from(self, held: np.ndarray) -> np.ndarray:
        """A mask of the images that may be learned from while those of a mask are held out."""
        taken = np.append(np.sort(self.position[held]), 2**62)
        near = taken[taken.searchsorted(self.position - self.gap)] <= self.position + self.gap
        return ~(held | near)


def group_kfold(groups: np.ndarray, labels: np.ndarray, count: int) -> np.ndarray:
    """The fold of each image. A group never spans two, and each class is cut into even runs."""
    _, first, members = np.unique(groups, return_index=True, return_inverse=True)
    kinds, folds = np.zeros(len(first), int), np.zeros(len(first), int)
    np.maximum.at(kinds, members, labels)
    kinds = 2 * kinds + (np.bincount(members, labels == 0) > 0)
    for kind in np.unique(kinds):
        own = (kinds == kind).nonzero()[0]
        folds[own[first[own].argsort()]] = np.arange(len(own)) * count // len(own)
    return folds[members]
