"""Unbiased variances for any design, by the U-statistics of Gallas and others (2009)."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from observer_nets.roc.readers.design import Design
from observer_nets.roc.readers.figures import Pairs

# Turns sums over any two indices into sums over the same index and over different ones.
APART = np.array([[1, 0], [-1, 1]])
CASES_APART = np.kron(APART, APART)
ALL_APART = np.kron(APART, CASES_APART)
# For absent cases, present cases and readers: the moment in which only they are the same, and all
# the moments in which they are.
ONLY_SAME, SAME = [6, 5, 3], np.array([[0, 2, 4, 6], [0, 1, 4, 5], [0, 1, 2, 3]])


class Moments(NamedTuple):
    """Of two modalities: the mean product of two outcomes in eight kinds of pair. In the binary
    number of a kind, the digits say whether the readers, present cases and absent cases differ."""

    unbiased: np.ndarray
    biased: np.ndarray
    shares: np.ndarray  # of all pairs

    def covariance(self, biased: bool = False) -> float:
        moments = self.biased if biased else self.unbiased
        return float(self.shares @ moments - moments[-1])

    @property
    def components(self) -> np.ndarray:
        return (self.biased[ONLY_SAME] - self.biased[-1]) * (self.shares[SAME].sum(axis=1) > 0)

    @property
    def freedoms(self) -> np.ndarray:
        return np.maximum(np.round(1 / self.shares[SAME].sum(axis=1) - 1), 1)


class UStatistics:
    """All that these variances need is four sums for each two readings: of the products of their
    outcomes, with either class of case, or both, free to differ."""

    def __init__(self, design: Design, readings: Sequence[Pairs]) -> None:
        from observer_nets.roc.readers.concordance import concordances  # Numba is slow to import

        self.design, present = design, design.present
        within = np.where(present, present.cumsum(), (~present).cumsum()) - 1
        slots = max(np.bincount(each.owner).max() for each in readings)
        rank = np.full((len(readings), np.count_nonzero(~present)), -1, np.int32)
        weight = np.zeros((len(readings), np.count_nonzero(present), slots))
        bounds = np.zeros((*weight.shape, 2), np.int32)
        lost, won = np.zeros(rank.shape), np.zeros(weight.shape[:2])
        for index, (each, places) in enumerate(zip(readings, design.places, strict=True)):
            absent, case = (within[places[present[places] == side]] for side in (False, True))
            levels, ranks, counts = np.unique(each.absent, return_inverse=True, return_counts=True)
            low, high = levels.searchsorted(each.lesion), levels.searchsorted(each.lesion, "right")
            at = index, case[each.owner], _slots(each.owner)
            rank[index, absent], weight[at], bounds[at] = ranks, each.weight, np.c_[low, high]
            below = np.r_[0, counts.cumsum()]
            won[index, case] = np.bincount(each.owner, each.weight * (below[low] + below[high]) / 2)
            ending = sum(np.bincount(x, each.weight, len(levels) + 1) for x in (low, high)) / 2
            lost[index, absent] = (each.weight.sum() - np.cumsum(ending))[ranks]

        self.wins = won.sum(axis=1)
        products = concordances(rank, bounds, weight), won @ won.T, lost @ lost.T
        self.sums = np.stack([*products, np.outer(self.wins, self.wins)], axis=-1)
        shared = [
            x @ x.T for x in (design.read[:, side].astype(float) for side in (~present, present))
        ]
        absent, lesioned = ((x, np.outer(x.diagonal(), x.diagonal())) for x in shared)
        self.counts = np.stack([y * x for y in lesioned for x in absent], axis=-1)
        self.pairs = self.counts[..., 0].diagonal()
        self.moments = functools.cache(self._moments)

    def covariance(self) -> np.ndarray:
        """Of each two readings' figures, over cases."""
        apart = (self.sums @ CASES_APART[-1]) / (self.counts @ CASES_APART[-1])
        return self.sums[..., -1] / self.counts[..., -1] - apart

    def _moments(self, first: int, second: int) -> Moments:
        """A lone reader has no other to be paired with, and so is counted as two."""
        design = self.design
        both = np.outer(design.modality == first, design.modality == second)
        copies = 2 if first == second and design.counts[first] == 1 else 1
        sums, counts = (
            np.r_[x[both & design.same_reader].sum(axis=0), copies * x[both].sum(axis=0)]
            for x in (self.sums, self.counts)
        )
        apart = ALL_APART @ counts
        return Moments(_ratio(ALL_APART @ sums, apart), _ratio(sums, counts), apart / counts[-1])

    def variance(self, signs: dict[int, int], biased: bool = False) -> float:
        """Of a modality's figure, or of a difference: each modality's number has its sign."""
        return sum(
            signs[a] * signs[b] * self.moments(a, b).covariance(biased)
            for a in signs
            for b in signs
        )

    def freedom(self, signs: dict[int, int], variance: float) -> float:
        """As iMRMC estimates it. A lone reader does not vary, so sets no limit."""
        parts = sum(
            signs[a] * signs[b] * self.moments(a, b).components for a in signs for b in signs
        )
        each = np.array([self.moments(a, a).freedoms for a in signs])
        each[self.design.counts[list(signs)] == 1, -1] = np.inf
        freedoms = each.min(axis=0)
        doubt = (np.square(parts) / freedoms**3).sum()
        return float(max(variance**2 / doubt if doubt else 0, freedoms.min()))


def _slots(owner: np.ndarray) -> np.ndarray:
    """Each lesion's number within its case."""
    order, slots = np.argsort(owner, kind="stable"), np.empty(len(owner), int)
    slots[order] = np.arange(len(owner)) - owner[order].searchsorted(owner[order])
    return slots


def _ratio(sums: np.ndarray, counts: np.ndarray) -> np.ndarray:
    return np.divide(sums, counts, out=np.zeros(len(sums)), where=counts > 0)
