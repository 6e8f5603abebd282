"""The searches. Each is deterministic, so one that is run again retraces its stored values."""

import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import optimize, stats

from observer_nets.design.space import Subset

SCANNED = 7  # points along one setting; more settings get three more each
EXHAUSTIVE, ALL_SWAPS = 600, 250  # subsets; and swaps from one
SHORTLIST = 4


def scan(settings: int) -> np.ndarray:
    """Points all over the unit cube, from its middle outward."""
    if settings == 1:
        points = np.linspace(0, 1, SCANNED)[:, None]
        return points[np.abs(points[:, 0] - 0.5).argsort(kind="stable")]
    spread = stats.qmc.Halton(settings, scramble=False).random(SCANNED + 3 * settings)[1:]
    return np.concatenate([np.full((1, settings), 0.5), spread])


def climb(value: Callable[[Any], Any], start: np.ndarray, gradients: bool, exact: bool) -> None:
    """Toward the highest value in the unit cube. With `gradients`, `value` also returns those."""
    bounds = [(0.0, 1.0)] * len(start)
    if gradients:
        scale = abs(value(start)[0]) or 1.0
        optimize.minimize(
            lambda point: tuple(-np.asarray(x) / scale for x in value(point)), start, jac=True,
            method="L-BFGS-B", bounds=bounds, options={"ftol": 1e-9, "gtol": 1e-5, "maxfun": 100},
        )  # fmt: skip
        return
    # A figure from cases is rough on a fine scale, and each value of it is dear.
    finest, most = (1e-3, 30 * len(start)) if exact else (0.02, 2 + 6 * len(start))
    options = {"initial_tr_radius": 0.08, "final_tr_radius": finest, "maxfev": most}
    optimize.minimize(lambda x: -value(x), start, method="COBYQA", bounds=bounds, options=options)


def best_subset(value: Callable[[frozenset[int]], float], subset: Subset, exact: bool) -> None:
    """Every subset if they are few; else swaps of members, from the best of the usual ones."""
    everything, chosen = frozenset(range(subset.total)), max(subset.usual(), key=value)
    if exact and math.comb(subset.total, subset.count) <= EXHAUSTIVE:
        for members in itertools.combinations(everything, subset.count):
            value(frozenset(members))
        return
    while value(better := max(_swaps(value, chosen, everything), key=value)) > value(chosen):
        chosen = better


def _swaps(
    value: Callable[[frozenset[int]], float], chosen: frozenset[int], everything: frozenset[int]
) -> list[frozenset[int]]:
    """If there are many: those among the members missed least and the others that add most."""
    leaving, joining = sorted(chosen), sorted(everything - chosen)
    if len(leaving) * len(joining) <= ALL_SWAPS or len(chosen) == 1:
        return [chosen - {a} | {b} for a in leaving for b in joining]
    leaving.sort(key=lambda each: -value(chosen - {each}))
    joining.sort(key=lambda each: -value(chosen | {each}))
    counts = range(2, 1 + min(len(leaving), len(joining), 2 * SHORTLIST))
    several = [chosen - {*leaving[:n]} | {*joining[:n]} for n in counts]
    pairs = itertools.product(leaving[:SHORTLIST], joining[:SHORTLIST])
    return several + [chosen - {a} | {b} for a, b in pairs]
