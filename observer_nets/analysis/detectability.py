"""The detectability index d′ of an observer, and weighted sums of it over runs."""

import dataclasses
import math
from collections.abc import Sequence

import numpy as np

from observer_nets import roc
from observer_nets.analysis.system import System
from observer_nets.roc.figures import CROSS_VALIDATION_VARIANCE
from observer_nets.roc.sampling import Sample, independent


def d_prime(system: System, name: str, area: roc.Estimate) -> roc.Statistic | None:
    """A linear observer's is the SNR of its scores, which holds where the AUC has reached 1. Any
    other's is d_A. None if it is infinite."""
    rated = system.observers[name]
    if rated.linear and not system.localizes:
        each = [_snr(ratings, area.samples) for ratings in rated.ratings]
        if not all(each):
            return None
        snr = roc.over_repeats([x for x in each if x])
        errors = [system.scale_errors[name]] if name in system.scale_errors else []
        return dataclasses.replace(snr, shared={source: snr.value * x for source, x in errors})
    if not 0 < area.value < 1:
        return None
    value = roc.detectability(area.value)
    slope = 2 * math.sqrt(math.pi) * math.exp(value**2 / 4)
    return dataclasses.replace(area.times(slope), value=value)


def _snr(ratings: roc.Ratings, like: Sequence[Sample]) -> roc.Statistic | None:
    """The difference of the classes' means over their root-mean-square deviation."""
    sides = [ratings.detection_rating[side] for side in (ratings.present, ratings.absent)]
    spread = math.sqrt(sum(x.var(ddof=1) for x in sides) / 2)
    if not 0 < spread < math.inf:
        return None
    freedom = 4 / sum(1 / (len(x) - 1) for x in sides)
    value = (sides[0].mean() - sides[1].mean()) / spread * (1 - 3 / (4 * freedom - 1))  # Hedges's
    factor = 1 if ratings.fold is None else math.sqrt(CROSS_VALIDATION_VARIANCE)
    scaled = ((x - x.mean()) / spread for x in sides)
    samples = (
        sample._replace(placements=factor * (sign * z - value * z * z / 4))
        for sample, sign, z in zip(like, (1, -1), scaled, strict=True)
    )
    return roc.Statistic(float(value), tuple(samples))


class Sums:
    """Weighted sums of the statistics of many runs.

    Runs with the same numbers of cases are summed case by case. That is right whether they share
    their noise or not, as two reconstructions of a scan do, or doses that were simulated from one.
    """

    def __init__(self, statistics: Sequence[roc.Statistic]) -> None:
        self._statistics, self.values = statistics, np.array([x.value for x in statistics])
        alike: dict[tuple[int, ...], list[int]] = {}
        for at, each in enumerate(statistics):
            alike.setdefault(tuple(len(x.placements) for x in each.samples), []).append(at)
        self._sets = []
        for members in alike.values():
            own = [statistics[at].samples for at in members]
            sides = [np.stack([x.placements for x in side]) for side in zip(*own, strict=True)]
            self._sets.append((members, sides, np.array([_units(samples) for samples in own])))

    def __call__(self, weights: np.ndarray) -> roc.Statistic:
        samples: tuple[Sample, ...] = ()
        for members, sides, units in self._sets:
            if (own := weights[members]).any():
                coarsest = self._statistics[members[np.where(own, units, np.inf).argmin()]]
                pairs = zip(coarsest.samples, sides, strict=True)
                samples = independent(samples, [x._replace(placements=own @ p) for x, p in pairs])
        training, shared = [], dict[str, float]()
        for weight, each in zip(weights, self._statistics, strict=True):
            training += [x._replace(variance=weight**2 * x.variance) for x in each.training]
            for source, error in each.shared.items():
                shared[source] = shared.get(source, 0) + weight * error
        return roc.Statistic(float(weights @ self.values), samples, tuple(training), shared)


def _units(samples: Sequence[Sample]) -> int:
    return sum(len(x.placements if x.group is None else np.unique(x.group)) for x in samples)
