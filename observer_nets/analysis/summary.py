"""Systems to findings: each observer's figures, and the differences between them."""

import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from data_gen.errors import InputError
from observer_nets import roc
from observer_nets.analysis.conclusion import conclusion
from observer_nets.analysis.findings import (
    BinormalFit,
    Comparison,
    Counts,
    ExactAuc,
    Findings,
    Interval,
    ObserverResult,
    RunResult,
)
from observer_nets.analysis.ideal_gap import add_ideal_gaps
from observer_nets.analysis.settings import EvaluationSettings
from observer_nets.analysis.system import ObserverRatings, System

FROM_TRAINING = ("j", "predicted_auc", "snr", "widths", "no_exact_interval", "signal_mismatch")
Estimates = dict[str, roc.Estimate]  # by figure
Side = tuple[System, str]  # an observer of a system


def summarise(systems: Sequence[System], settings: EvaluationSettings) -> Findings:
    estimates = {
        (system.name, name): _estimates(rated, system.localizes, settings.fpf)
        for system in systems
        for name, rated in system.observers.items()
    }
    runs = []
    for system in systems:
        own = {name: estimates[system.name, name] for name in system.observers}
        results = {name: _observer(system.observers[name], own[name], settings) for name in own}
        add_ideal_gaps(results, system, own, settings)
        cases, facts = next(iter(results.values())).cases, system.facts
        runs.append(
            RunResult(name=system.name, cases=cases, swept=system.swept, observers=results, **facts)
        )
    differences = [_difference(a, b, estimates, settings) for a, b in _pairs(systems)]
    findings = Findings(runs, differences, settings)
    findings.conclusion = conclusion(findings)
    return findings


def _estimates(rated: ObserverRatings, localizes: bool, fpf: float | None) -> Estimates:
    figures: dict[str, Callable[[roc.Ratings], roc.Estimate]] = {"auc": roc.auc}
    if localizes:
        figures = {"alroc": roc.alroc, **figures, "pcl": roc.pcl}
    if fpf and localizes:
        figures["partial_alroc"] = functools.partial(roc.alroc, max_fpf=fpf)
        figures["pcl_at_fpf"] = functools.partial(roc.pcl, fpf=fpf)
    if fpf:
        figures["partial_auc"] = functools.partial(roc.auc, max_fpf=fpf)
        figures["sensitivity"] = functools.partial(roc.sensitivity, fpf=fpf)
    return {
        name: roc.over_repeats([figure(ratings) for ratings in rated.ratings])
        for name, figure in figures.items()
    }


def _observer(
    rated: ObserverRatings, estimates: Estimates, settings: EvaluationSettings
) -> ObserverResult:
    first, repeats = rated.ratings[0], len(rated.ratings)
    fields: dict[str, Any] = {}
    for figure, estimate in estimates.items():
        fields[figure] = _interval(estimate, len(first.truth), settings)
        if estimate.training:
            fields[figure].training_sd = (estimate.training[0].variance * repeats) ** 0.5
    record = rated.training[0] if rated.training else {}
    for key in record.keys() & {"bias_corrected", "known_signal"}:
        exact = roc.HotellingEstimate(**record[key])
        area = Interval(value=exact.unbiased_auc, ci=exact.interval(settings.level))
        fields[key] = ExactAuc(area, exact.auc, exact.squared_snr)
    value, low, high = map(roc.detectability, (fields["auc"].value, *fields["auc"].ci))
    present = int(np.count_nonzero(first.present))
    return ObserverResult(
        d_a=Interval(value=value, ci=(low, high)),
        cases=Counts(len(first.truth) - present, present),
        repeats=repeats,
        proper_binormal=_fit(first) if settings.fit else None,
        convergence=rated.convergence,
        **fields,
        **{key: record[key] for key in FROM_TRAINING if key in record},
    )


def _fit(ratings: roc.Ratings) -> BinormalFit:
    try:
        fit = roc.fit_proper_binormal(ratings)
    except roc.DegenerateData as error:
        return BinormalFit(None, None, None, message=str(error))
    return BinormalFit(auc=fit.auc, **dataclasses.asdict(fit))


def _interval(statistic: roc.Statistic, cases: int, settings: EvaluationSettings) -> Interval:
    result = Interval.of(statistic, settings)
    if width := settings.precision:
        try:
            result.cases_needed = roc.cases_needed(statistic, cases, width, settings.level)
        except InputError:
            result.cases_needed = math.inf
    return result


def _pairs(systems: Sequence[System]) -> Iterator[tuple[Side, Side]]:
    """Each two observers of a system, then each observer across two systems."""
    for system in systems:
        for a, b in itertools.combinations(system.observers, 2):
            yield (system, a), (system, b)
    for first, second in itertools.combinations(systems, 2):
        for name in first.observers:
            if name in second.observers:
                yield (first, name), (second, name)


def _difference(
    a: Side, b: Side, estimates: dict[tuple[str, str], Estimates], settings: EvaluationSettings
) -> Comparison:
    one, other = (system.observers[name] for system, name in (a, b))
    declared = settings.paired and a[0] is not b[0]
    if declared and one.layout != other.layout:
        raise InputError(
            f"`paired=`: {a[0].name} and {b[0].name} do not hold the same cases for {a[1]}"
        )
    paired = one.layout == other.layout and (declared or one.origin == other.origin)
    same_noise = a[0].noise is not None and a[0].noise == b[0].noise
    cases = len(one.ratings[0].truth) + (0 if paired else len(other.ratings[0].truth))
    first, second = (estimates[system.name, name] for system, name in (a, b))
    gaps = {}
    for figure in (figure for figure in first if figure in second):
        sides = first[figure], second[figure]
        gap = roc.paired_difference(*sides) if paired else roc.unpaired_difference(*sides)
        if same_noise and not paired:  # which with opposite signals correlates them negatively
            gap = max(gap, roc.paired_difference(*sides), key=lambda each: each.se)
        gaps[figure] = _interval(gap, cases, settings)
    return Comparison(
        a=f"{a[0].name}/{a[1]}", b=f"{b[0].name}/{b[1]}", runs=(a[0].name, b[0].name),
        observers=(a[1], b[1]), paired=paired, **gaps,
    )  # fmt: skip
