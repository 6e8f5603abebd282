"""Detectability against dose, and the dose that one system saves over another."""

import dataclasses
import itertools
import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from observer_nets import roc
from observer_nets.analysis.design import DOSES, Design
from observer_nets.analysis.detectability import Sums
from observer_nets.analysis.findings import DoseCurve, DoseSaving, Interval

EXPONENTS = np.linspace(-1, 2, 3001)  # of the dose, among which the fit chooses
USUAL, SPREAD = 0.5, 0.2  # quantum noise's exponent, and how far others are thought to lie from it
FARTHEST = 3  # half-ranges of dose from the middle, beyond which an interval is left open
STEPS = np.linspace(-FARTHEST, FARTHEST, 1201)
NODES = np.array([-FARTHEST, -2, -1, -0.5, 0, 0.5, 1, 2, FARTHEST])  # where errors are worked out
CLEAR = 4.0  # times what chance gives, for the squared misfit of a power law to count
DPrimes = Mapping[tuple[str, str], roc.Statistic]  # by run and observer


def dose_findings(
    design: Design, d_primes: DPrimes, level: float
) -> tuple[list[DoseCurve], list[DoseSaving]]:
    """For each observer: over all inserts, and then for each one if there are several."""
    curves, savings = list[DoseCurve](), list[DoseSaving]()
    if not (key := design.dose):
        return curves, savings
    inserts = list(design.grouped(design.inserts))
    for observer in dict.fromkeys(name for _, name in d_primes):
        runs = [run.name for run in design.runs if (run.name, observer) in d_primes]
        sums = Sums([d_primes[name, observer] for name in runs])
        for insert in [None, *inserts] if len(inserts) > 1 else [None]:
            fits = dict(_fits(design, runs, [insert] if insert else inserts, sums))
            for system, fit in fits.items():
                points = [_interval(sums(weights), level) for weights in fit.weights]
                fitted = fit.values(fit.x).tolist()
                exponent = fit.exponent if len(points) > 1 else None
                curves.append(
                    DoseCurve(system, observer, key, fit.doses, points, fitted, exponent, insert)
                )
            for (a, first), (b, second) in itertools.combinations(fits.items(), 2):
                meeting = _Meeting(first, second, sums, level)
                savings += [meeting.saving(a, b, observer, insert, sign) for sign in (1, -1)]
    return curves, savings


def _fits(
    design: Design, runs: Sequence[str], inserts: Sequence[str], sums: Sums
) -> Iterator[tuple[str, "_Curve"]]:
    """Each system's mean d′ over some inserts, at the doses that have them all."""
    assert design.dose
    cells: dict[str, dict[float, list[int]]] = {}
    for at, name in enumerate(runs):
        if design.label(name, design.inserts) in inserts:
            system = design.label(name, design.others(design.dose, *design.inserts))
            cells.setdefault(system, {}).setdefault(design.places[name][design.dose], []).append(at)
    cases = {run.name: 1 / (1 / run.cases.absent + 1 / run.cases.present) for run in design.runs}
    power = DOSES[design.dose]
    for system, own in cells.items():
        doses = sorted((x for x in own if len(own[x]) == len(inserts)), reverse=power < 0)
        weights = np.array([np.isin(range(len(runs)), own[x]) / len(inserts) for x in doses])
        if doses:
            yield system, _Curve(doses, power, weights, weights @ [cases[x] for x in runs], sums)


def _interval(statistic: roc.Statistic, level: float) -> Interval:
    return Interval(value=statistic.value, se=statistic.se, ci=statistic.interval(level))


class _Curve:
    """d′ as a power of the dose, bent toward the measured values as far as they reject that.

    `x` is the logarithm of the dose, and `weights` make each measured value from the runs'.
    """

    def __init__(
        self, doses: list[float], power: int, weights: np.ndarray, cases: np.ndarray, sums: Sums
    ) -> None:
        self.doses, self.power, self.weights = doses, power, weights
        self.x = x = power * np.log(doses)
        self.middle, self.reach = (x[0] + x[-1]) / 2, (x[-1] - x[0]) / 2
        measured, fitted = weights @ sums.values, weights @ sums.values
        variances = np.array([sums(row).se ** 2 for row in weights]).clip(1e-18)
        tried = EXPONENTS if len(x) > 1 else np.array([USUAL])
        shapes = np.exp(np.outer(tried, x - self.middle))
        for _ in range(2):
            # One dose's variance is poorly known, so all follow one law, and grow with d′.
            trust = cases / (1 + fitted**2 / 8)
            trust /= np.mean(trust * variances)
            heights = (shapes @ (trust * measured) / (shapes**2 @ trust)).clip(1e-6)
            misses = np.square(heights[:, None] * shapes - measured) @ trust
            best = (misses + ((tried - USUAL) / SPREAD) ** 2).argmin()
            fitted = heights[best] * shapes[best]
        self.height, self.exponent = heights[best], float(tried[best])
        slopes, root = self._slopes(x), np.sqrt(trust)
        solve = np.linalg.pinv(np.vstack([root[:, None] * slopes, [0, 1 / SPREAD]]))
        self._gains, self._from_usual = solve[:, :-1] * root @ weights, solve[:, -1]
        misfit = measured / fitted - 1
        self._to_misfit = (weights - slopes @ self._gains) / fitted[:, None]
        errors = np.array([sums(row).se for row in self._to_misfit] if x[2:].size else math.inf)
        surprise = np.mean(np.square(misfit / errors.clip(1e-12)))
        self._bend = max(0.0, 1 - CLEAR / (surprise + 1e-300)) * (measured.min() > 0)
        self._misfit = self._bend * misfit
        # A straight line between two doses errs by at most a quarter of what one that skips a
        # dose does. That counts as two standard errors.
        skipping = [
            np.interp(x[n], x[[n - 1, n + 1]], self._misfit[[n - 1, n + 1]]) - self._misfit[n]
            for n in range(1, len(x) - 1)
        ]
        self._doubt = np.pad(np.abs(skipping) / 8, 1, "edge") if skipping else 0 * x
        self.mean = cases @ weights / cases.sum()
        self.tilt = self._gains[1]  # how the exponent changes with the runs' values

    def values(self, x: np.ndarray) -> np.ndarray:
        return self._law(x) * (1 + np.interp(x, self.x, self._misfit))

    def gradient(self, x: float) -> np.ndarray:
        """How the value at a dose changes with the runs' values."""
        shares = np.array([np.interp(x, self.x, row) for row in np.eye(len(self.x))])
        bent = self._bend * self._law(np.array(x)) * shares @ self._to_misfit
        return self._slopes(np.array([x]))[0] @ self._gains + bent

    def assumed(self, x: np.ndarray) -> np.ndarray:
        """The error that comes from leaning on the usual exponent."""
        return self._slopes(x) @ self._from_usual * (1 - self._bend)

    def doubt(self, x: np.ndarray) -> np.ndarray:
        """The error of the curve's shape between the doses."""
        return self._law(x) * np.interp(x, self.x, self._doubt)

    def _law(self, x: np.ndarray) -> np.ndarray:
        return self.height * np.exp(self.exponent * (x - self.middle))

    def _slopes(self, x: np.ndarray) -> np.ndarray:
        return self._law(x)[:, None] * np.stack([np.ones_like(x), x - self.middle], 1)


class _Meeting:
    """Where two curves have one d′. A step takes `a` up its doses and `b` down its own, and both
    are within their measured ranges from −1 to 1. The interval holds the steps at which their d′
    do not differ significantly, which is Fieller's, and needs no slope to be well known."""

    def __init__(self, a: _Curve, b: _Curve, sums: Sums, level: float) -> None:
        self._a, self._b, self.note = a, b, ""
        self._step: float | None = None
        self._ends = [-math.inf, math.inf]
        self._varies = False
        if any(sums(curve.mean).interval(level)[0] <= 0 for curve in (a, b)):
            self.note = "one of them is not shown to do better than chance"
            return
        if not (a.reach or b.reach) or any(x.reach and x.exponent <= 0 for x in (a, b)):
            self.note = "detectability is not seen to rise with the dose"
            return
        if a.reach and b.reach:
            tilt = dataclasses.replace(sums(a.tilt - b.tilt), value=a.exponent - b.exponent)
            low, high = tilt.interval(level)
            self._varies = low * high > 0 and abs(tilt.value) > 0.1 * (a.exponent + b.exponent) / 2
        up, down = self._doses(STEPS)
        gap, reaches = a.values(up) - b.values(down), []
        for x, y in zip(*self._doses(NODES), strict=True):
            error = sums(a.gradient(x) - b.gradient(y))
            reaches.append(error.quantile((1 - level) / 2, "adjusted") * error.se)
        doubt = np.sqrt(
            a.doubt(up) ** 2 + b.doubt(down) ** 2 + (a.assumed(up) - b.assumed(down)) ** 2
        )
        sizes = a.values(self._doses(NODES)[0]) + b.values(self._doses(NODES)[1])
        relative = np.interp(STEPS, NODES, np.array(reaches) / sizes)
        normal = error.quantile((1 - level) / 2, "wald")
        reach = np.hypot(
            relative * (a.values(up) + b.values(down)),
            normal * doubt,
        )
        if len(roots := _crossings(gap, np.abs(STEPS) <= 1)):
            self._step = step = float(roots[np.abs(roots).argmin()])
        else:
            step = -math.copysign(1, gap[len(gap) // 2])
            self.note = "their curves do not meet within the doses that were scanned"
        # Ends that lie past a side where the curves have not met would be pure extrapolation.
        measured = (np.abs(STEPS) <= 1) | (self._step is not None)
        below, above = (_crossings(gap + sign * reach, measured) for sign in (1, -1))
        low, high = (np.interp(step, STEPS, gap + sign * reach) for sign in (1, -1))
        self._ends = [
            step if low < 0 else below[below <= step].max(initial=-math.inf),
            step if high > 0 else above[above >= step].min(initial=math.inf),
        ]

    def saving(self, a: str, b: str, observer: str, insert: str | None, sign: int) -> DoseSaving:
        """That of `a` over `b`; with a sign of −1, the other way round."""

        def saved(step: float) -> float:
            if math.isinf(step):
                return 1.0 if sign * step < 0 else -math.inf
            return 1 - math.exp(sign * float(np.subtract(*self._doses(step))))

        low, high = sorted(map(saved, self._ends))
        a, b = (a, b)[::sign]
        found = DoseSaving(a=a, b=b, observer=observer, insert=insert, value=None, ci=(low, high))
        found.extrapolated = self._step is not None and any(abs(x) > 1 for x in self._ends)
        found.varies_with_dose, found.note = bool(self._varies), self.note or None
        if self._step is not None:
            x = self._doses(self._step)
            found.value, found.d_prime = saved(self._step), float(self._a.values(x[0]))
            found.doses = [math.exp(each / self._a.power) for each in x][::sign]
        return found

    def _doses(self, steps: np.ndarray | float) -> tuple[np.ndarray, np.ndarray]:
        steps = np.asarray(steps)
        return self._a.middle + steps * self._a.reach, self._b.middle - steps * self._b.reach


def _crossings(values: np.ndarray, allowed: np.ndarray) -> np.ndarray:
    """The steps at which values pass through zero."""
    at = np.flatnonzero((np.diff(values > 0)) & allowed[1:] & allowed[:-1])
    return STEPS[at] + (STEPS[1] - STEPS[0]) * values[at] / (values[at] - values[at + 1])
