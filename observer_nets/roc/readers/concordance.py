"""For each two readings, the sum over pairs of cases of the product of their outcomes.

It takes N log N steps: the lesions are visited in the first reading's order, while a Fenwick tree
counts the cases passed so far by their rank in the second.
"""

import contextlib

import numba
import numpy as np


def concordances(rank: np.ndarray, bounds: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """`rank` [readings, absent cases] numbers the distinct ratings from 0, and is −1 if unread.
    `bounds` [readings, present cases, lesions, 2] counts those below a lesion's, and not above it.
    `weight` [readings, present cases, lesions] is 0 where there is no such lesion."""
    sums = np.zeros((len(rank), len(rank)))
    for first, own in enumerate(rank):
        absent = np.argsort(own)[np.count_nonzero(own < 0) :]
        case, slot = np.nonzero(weight[first])
        order = np.argsort(bounds[first, case, slot].sum(axis=1))
        case, slot = case[order], slot[order]
        below, not_above = own[absent].searchsorted(bounds[first, case, slot].T)
        sides = [below] if (below == not_above).all() else [below, not_above]  # a tie is half each
        others = rank[: first + 1], bounds, weight
        sweeps = [_sweep(*others, absent, case, weight[first, case, slot], x) for x in sides]
        sums[first, : first + 1] = sums[: first + 1, first] = sum(sweeps) / len(sides)
    return sums


@numba.njit
def _sweep(
    rank: np.ndarray,
    bounds: np.ndarray,
    weight: np.ndarray,
    absent: np.ndarray,
    cases: np.ndarray,
    weights: np.ndarray,
    passed: np.ndarray,
) -> np.ndarray:
    """The first reading's lesions are in `cases`, and each is above the first `passed` absent."""
    sums = np.zeros(len(rank))
    for second in range(len(rank)):
        tree, at = np.zeros(rank[second].max() + 2, np.int32), 0
        for lesion, case in enumerate(cases):
            while at < passed[lesion]:
                node, at = rank[second, absent[at]] + 1, at + 1
                while 0 < node < len(tree):
                    tree[node] += 1
                    node += node & -node
            for slot in range(weight.shape[2]):
                low, high, twice = bounds[second, case, slot, 0], bounds[second, case, slot, 1], 0
                while high > low:  # until the two paths down the tree meet
                    twice, high = twice + tree[high], high & (high - 1)
                while low > high:
                    twice, low = twice + tree[low], low & (low - 1)
                while low:
                    twice, low = twice + 2 * tree[low], low & (low - 1)
                sums[second] += weights[lesion] * weight[second, case, slot] * twice / 2
    return sums


with contextlib.suppress(RuntimeError):  # if no cache folder is writable
    _sweep.enable_caching()
