"""The one way to hold images out. Related images never fall on both sides."""

import numpy as np


def group_kfold(groups: np.ndarray, labels: np.ndarray, count: int) -> np.ndarray:
    """The fold of each image. A group never spans two, and each class is spread evenly."""
    members = np.unique(groups, return_inverse=True)[1]
    kinds, sizes = np.zeros(members.max() + 1, int), np.bincount(members)
    np.maximum.at(kinds, members, labels)
    mixed = np.bincount(members, labels == 0) > 0
    order = np.lexsort((np.random.PCG64(0).random_raw(len(kinds)), -sizes, ~mixed, kinds))
    return (order.argsort() % count)[members]
