"""The power of a planned reader study, from a pilot (Hillis, Obuchowski and Berbaum 2011)."""

import bisect
import math
from typing import NamedTuple

from scipy.special import fdtri, ncfdtr, ndtr, ndtri

from data_gen.errors import InputError, require
from observer_nets.roc.readers.study import ReaderStudy

FEWEST_CASES = 20


class Plan(NamedTuple):
    readers: int
    cases: int | None  # None if no number of cases gives the power
    power: float  # then the most that they give
    noncentrality: float


class Sizing:
    """Plans for a fully crossed study of two modalities, with the pilot's mix of cases.

    Args:
        pilot: A crossed study. What it takes as fixed stays so.
        a, b: Two of its modalities.
        effect: The true difference that is to be shown.
        level: One less the size of the two-sided test.

    Example:
        >>> truth, noise = np.arange(200) % 2, np.random.default_rng(0).normal(size=(2, 5, 200))
        >>> pilot = roc.ReaderStudy({
        ...     (name, str(reader)): roc.Ratings.of(truth, noise[at, reader] + truth)
        ...     for at, name in enumerate("ab")
        ...     for reader in range(5)
        ... })
        >>> sizing = roc.Sizing(pilot, "a", "b", effect=0.05)
        >>> sizing.plan(readers=8, cases=sizing.smallest(readers=8, power=0.8).cases).power >= 0.8
        True
    """

    def __init__(
        self, pilot: ReaderStudy, a: str, b: str, effect: float, level: float = 0.95
    ) -> None:
        require(0 < abs(effect) < math.inf, "effect", "a difference other than 0", effect)
        require(0.5 < level < 1, "level", "between 0.5 and 1", level)
        parts = pilot.parts({pilot.index(a): 1, pilot.index(b): -1})
        spread, shared, count = parts.readers, parts.shared, parts.size
        if count == 1 or not pilot.design.nearly_crossed:
            found = "has one reader" if count == 1 else f"is {pilot.design.description}"
            raise InputError(f"sizing needs a crossed pilot with several readers; this one {found}")
        self.pilot, self.effect, self.level, self.fixed = pilot, effect, level, pilot.fixed
        # Of one reader's difference: what the cases give all readers, what they give that reader
        # alone, and what no number of cases removes. The first two are for a single case.
        own = parts.one_reader - max(shared, 0)
        if own + max(shared, 0) <= 0:
            raise InputError("this pilot shows no spread to plan from")
        size = pilot.design.read.sum(axis=1).mean()
        self.shared, self.own = max(shared, 0) * size, max(own, 0) * size
        self.lasting = 0 if self.fixed == "readers" else max(count * spread - own, 0)

    def plan(self, readers: int, cases: int) -> Plan:
        """The power with so many readers, and so many cases in all."""
        require(
            readers > 1 and cases > 3, "plan", "2 or more readers, then cases", (readers, cases)
        )
        spread = (self.lasting + self.own / cases) / readers
        variance = spread + (self.fixed != "cases") * self.shared / cases
        shift = self.effect**2 / variance if variance else math.inf
        if self.fixed == "readers" or not spread:
            critical = ndtri((1 + self.level) / 2)
            power = ndtr(math.sqrt(shift) - critical) + ndtr(-math.sqrt(shift) - critical)
        else:
            freedom = self.pilot.freedom(spread, readers - 1, variance - spread)
            missed = ncfdtr(1, freedom, shift, fdtri(1, freedom, self.level))
            power = 1 if math.isnan(missed) else 1 - missed  # as it is, far out in the tail
        return Plan(readers, cases, float(power), float(shift))

    def smallest(self, readers: int, power: float) -> Plan:
        """The fewest cases, of 20 or more, that give so many readers a power."""
        require(1 - self.level < power < 1, "power", "between the test's size and 1", power)
        # More cases bring fewer degrees of freedom, so the power can peak and then fall.
        tried = sorted({round(FEWEST_CASES * 1.05**step) for step in range(223)})  # to a million
        plans = [self.plan(readers, cases) for cases in tried]
        if not (enough := [plan.cases for plan in plans if plan.power >= power]):
            return max(plans, key=lambda plan: plan.power)._replace(cases=None)
        counts = range(FEWEST_CASES, (enough[0] or 0) + 1)
        first = bisect.bisect(counts, False, key=lambda x: self.plan(readers, x).power >= power)
        return self.plan(readers, counts[first])
