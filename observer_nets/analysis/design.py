"""How the runs of a study are laid out, and so which comparisons were asked for."""

import functools
import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from observer_nets.analysis.findings import Comparison, Region, RunResult

SYSTEM, INSERT = "system", "insert"
ALL_PAIRS = 20  # runs
DOSES = {"dose": 1, "acquisition.photons": 1, "noise.sd": -2}  # the dose is this power of each


class Design:
    """`places` has each run's settings and insert, as far as those vary. It is empty unless all
    runs have the same settings, as the points of sweeps do."""

    def __init__(self, runs: Sequence[RunResult]) -> None:
        self.runs, self.places = runs, dict[str, dict[str, Any]]()
        self.keys: list[str] = []
        if len({None if x.settings is None else frozenset(x.settings) for x in runs}) > 1:
            return
        if runs[0].settings is None:
            return
        several = len({repr(run.settings) for run in runs}) < len(runs)
        places = {
            run.name: (run.settings or {}) | ({INSERT: x.number} if several and x else {})
            for run in runs
            for x in [run.region]
        }
        first = places[runs[0].name]
        self.keys = [k for k in first if any(x.get(k) != first[k] for x in places.values())]
        self.places = {name: {k: x.get(k) for k in self.keys} for name, x in places.items()}

    @functools.cached_property
    def _ranks(self) -> dict[str, dict[float, int]]:
        numeric = filter(self.is_numeric, self.keys)
        return {key: {x: n for n, x in enumerate(self.values(key))} for key in numeric}

    @property
    def dose(self) -> str | None:
        """The setting that stands for the dose, if one varies."""
        given = (key for key in DOSES if key in self.keys and self.is_numeric(key))
        return next((key for key in given if min(self.values(key)) > 0), None)

    @property
    def inserts(self) -> list[str]:
        """The keys that say what is to be detected."""
        return [key for key in self.keys if key == INSERT or key.startswith("signal.")]

    @property
    def swept(self) -> str | None:
        """The setting to plot against, if any besides the system and the insert varies."""
        return self.dose or next((k for k in self.keys if k not in (SYSTEM, INSERT)), None)

    def is_numeric(self, key: str) -> bool:
        return all(type(place[key]) in (int, float) for place in self.places.values())

    def values(self, key: str) -> list[Any]:
        """Numbers in their order, and anything else in that of the runs."""
        distinct = list({repr(x[key]): x[key] for x in self.places.values()}.values())
        return sorted(set(distinct)) if self.is_numeric(key) else distinct

    def others(self, *keys: str | None) -> list[str]:
        return [key for key in self.keys if key not in keys]

    def label(self, run: str, keys: Iterable[str]) -> str:
        """Such as "fbp, dose=55"."""
        place = self.places[run]
        return ", ".join(str(place[k]) if k == SYSTEM else f"{k}={place[k]}" for k in keys)

    def grouped(self, keys: Sequence[str]) -> dict[str, list[RunResult]]:
        """The runs that agree in some keys, by their label."""
        groups: dict[str, list[RunResult]] = {}
        for run in self.runs:
            groups.setdefault(self.label(run.name, keys) if keys else "", []).append(run)
        return groups

    def differing(self, a: str, b: str) -> list[str]:
        return [key for key in self.keys if self.places[a][key] != self.places[b][key]]

    def pairs(self) -> Iterator[tuple[str, str]]:
        """Every two runs; or in a large sweep, only neighbours along each setting."""
        if len(self.runs) <= ALL_PAIRS or not self.keys:
            yield from itertools.combinations((run.name for run in self.runs), 2)
            return
        for key in self.keys:
            ordered = self.is_numeric(key) and key not in (SYSTEM, INSERT)
            for line in self.grouped(self.others(key)).values():
                names = [run.name for run in line]
                if ordered:
                    yield from itertools.pairwise(sorted(names, key=lambda x: self.places[x][key]))
                else:
                    yield from itertools.combinations(names, 2)

    def are_comparable(self, a: str, b: str) -> bool:
        """One insert tells nothing about another, unless inserts are all that there is."""
        return self.keys == [INSERT] or INSERT not in self.differing(a, b)

    def was_asked(self, gap: Comparison) -> bool:
        """Observers of a lone run; or one observer across systems, or between true neighbours."""
        a, b = gap.runs
        if a == b or not self.keys:
            return (a == b) == (len(self.runs) == 1)
        key, *more = self.differing(a, b) or [SYSTEM]
        if more or SYSTEM in self.keys or key == INSERT or key not in self._ranks:
            return not more and (key == SYSTEM or SYSTEM not in self.keys)
        first, second = (self._ranks[key][self.places[name][key]] for name in (a, b))
        return abs(first - second) == 1


def number_regions(runs: Sequence[RunResult]) -> None:
    """Give one number to the regions of different scans that lie on the same insert."""
    known: list[tuple[Region, list[object]]] = []  # each first region, and the scans that have it
    for run, region in ((run, run.region) for run in runs if run.region):
        scan = run.name if run.settings is None else run.settings
        centre, free = region.centre, [x for x in known if scan not in x[1]]
        near = [x for x in free if math.dist(x[0].centre, centre) <= region.size / 4]
        if not near:
            region.number = len(known) + 1
            known.append((region, [scan]))
            continue
        twin, scans = min(near, key=lambda x: math.dist(x[0].centre, centre))
        region.number = twin.number
        scans.append(scan)
