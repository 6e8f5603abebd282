"""The variance that comes from the choice of cases, which may be related or shared."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from data_gen.errors import InputError

FEWEST_JOINED = 4  # groups of a class. With fewer, their variance is too poorly known to use


class Component(NamedTuple):
    """An independent part of a variance, and the degrees of freedom with which it is known."""

    variance: float
    freedom: float


class Sample(NamedTuple):
    """The cases of one class. A placement is a case's influence on a statistic, plus a constant: in
    a U-statistic, its mean over the pairs that it is in (DeLong and others 1988)."""

    placements: np.ndarray
    case: np.ndarray | None = None  # ids; without them, cases are matched by their order
    group: np.ndarray | None = None  # numbered from 0, across all the samples of a statistic
    freedom: float = math.inf  # a limit, where only a few of the cases decide the variance
    centre: float | None = None  # of a case without influence, if that is not the mean

    def times(self, factor: float) -> "Sample":
        centre = None if self.centre is None else factor * self.centre
        return self._replace(placements=factor * self.placements, centre=centre)


def components(samples: Sequence[Sample]) -> Iterator[Component]:
    """Groups are the independent units (Obuchowski 1997). Each kind of group (of one class, of the
    other, of both) is a sample of its own, with the small-sample correction of Bell and McCaffrey.
    """
    for values, _, group, limit, _ in samples:
        if group is None:
            yield Component(values.var(ddof=1) / len(values), min(len(values) - 1, limit))
    if not (
        grouped := [(x.placements, x.group, x.freedom) for x in samples if x.group is not None]
    ):
        return
    count = _group_count(samples)
    shares = np.array([np.bincount(group, None, count) / len(x) for x, group, _ in grouped])
    sums = np.array([np.bincount(group, x - x.mean(), count) / len(x) for x, group, _ in grouped])
    squares = np.square((sums / np.sqrt(1 - shares)).sum(axis=0))
    kinds = 2 ** np.arange(len(grouped)) @ (shares > 0)
    for kind in np.unique(kinds[kinds > 0]):
        own = shares[:, kinds == kind]
        limits = (limit for (*_, limit), row in zip(grouped, own, strict=True) if row[0])
        # A group's variance grows as its size if its cases are unrelated, and as the square if they
        # are alike. This power between the two keeps the coverage for both.
        freedom = max(1.0, worth(own.sum(axis=0) ** (4 / 3)) - 1)
        yield Component(squares[kinds == kind].sum(), min(freedom, *limits))


def independent(a: Sequence[Sample], b: Sequence[Sample]) -> tuple[Sample, ...]:
    """The samples of a sum of two statistics that share no case and no group."""
    start = _group_count(a)
    return *a, *(x if x.group is None else x._replace(group=x.group + start) for x in b)


def paired(a: Sequence[Sample], b: Sequence[Sample]) -> tuple[Sample, ...]:
    """The samples of a sum of two statistics of the same cases. A case that only one of them has
    adds variance but no covariance. Cases are related if either statistic groups them."""
    if len(a) != len(b):
        raise InputError("paired figures must come from the same cases")
    sums, *groupings = zip(*map(_added, a, b), strict=True)
    ends = np.cumsum([len(sample.placements) for sample in sums])[:-1]

    def grouped_by(group: np.ndarray) -> tuple[Sample, ...]:
        parts = zip(sums, np.split(group, ends), strict=True)
        return tuple(sample._replace(group=part) for sample, part in parts)

    def fewest(group: np.ndarray) -> float:
        return min(worth(np.bincount(part)) for part in np.split(group, ends))

    given = [_whole(parts, sums) for parts in groupings if any(x is not None for x in parts)]
    if not given:
        return sums
    joined = joined_groups(given)
    if fewest(joined) >= min(FEWEST_JOINED, *map(fewest, given)) - 1e-9:
        return grouped_by(joined)
    # Groups that overlap in a chain join into one. The sum of the variances under each grouping
    # also counts every related pair, though some twice (Davezies, D'Haultfœuille and Guyonvarch).
    return independent(*map(grouped_by, given))


def _added(a: Sample, b: Sample) -> tuple[Sample, np.ndarray | None, np.ndarray | None]:
    """Their sum on the cases of either, and each one's groups there: −1 where it lacks the case."""
    freedom = min(a.freedom, b.freedom)
    if a.case is None or b.case is None or np.array_equal(a.case, b.case):
        if len(a.placements) != len(b.placements):
            raise InputError("paired figures must come from the same cases")
        return Sample(a.placements + b.placements, a.case, None, freedom), a.group, b.group
    cases, groups = np.union1d(a.case, b.case), []
    total = np.zeros(len(cases))
    for values, case, group in ((a.placements, a.case, a.group), (b.placements, b.case, b.group)):
        if len(np.unique(at := cases.searchsorted(case))) < len(at):
            raise InputError("each case needs its own id")
        total[at] += (values - values.mean()) * len(cases) / len(values)
        spread = np.full(len(cases), -1)
        spread[at] = -1 if group is None else group
        groups.append(None if group is None else spread)
    return Sample(total, cases, None, freedom), groups[0], groups[1]


def _whole(parts: Sequence[np.ndarray | None], sums: Sequence[Sample]) -> np.ndarray:
    """One grouping of all the samples' cases. A case that had no group gets one of its own."""
    sizes = (len(sample.placements) for sample in sums)
    group = np.concatenate(
        [np.full(size, -1) if x is None else x for x, size in zip(parts, sizes, strict=True)]
    )
    return np.where(group < 0, group.max() + np.cumsum(group < 0), group)


def joined_groups(groupings: Sequence[np.ndarray]) -> np.ndarray:
    """The finest groups that keep together any two cases that either grouping does."""
    first, last = groupings[0], groupings[-1]
    if np.array_equal(first, last):
        return first
    from scipy.sparse import coo_array, csgraph  # slow to import, and seldom needed

    last = last + first.max() + 1
    links = coo_array((np.ones(len(first)), (first, last)), shape=(last.max() + 1,) * 2)
    return csgraph.connected_components(links, directed=False)[1][first]


def _group_count(samples: Sequence[Sample]) -> int:
    return max((int(x.group.max()) + 1 for x in samples if x.group is not None), default=0)


def worth(sizes: np.ndarray) -> float:
    """How many parts of equal size these are worth."""
    return float(sizes.sum() ** 2 / np.square(sizes).sum())
