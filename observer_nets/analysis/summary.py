"""An evaluation's findings as plain data: the JSON output, and the source of tables and plots."""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from observer_nets import roc
from observer_nets.analysis.closeness import closeness
from observer_nets.analysis.conclusion import conclusion
from observer_nets.analysis.system import Questions, Reading, System, finite

FORMAT_VERSION = 1
FROM_TRAINING = ("j", "predicted_auc", "snr", "widths", "no_exact_interval", "signal_mismatch")
Estimates = dict[str, roc.Estimate]  # by figure


def summarise(systems: Sequence[System], questions: Questions | None = None) -> dict[str, Any]:
    questions = questions or Questions()
    estimates = {
        (system.name, observer): _estimates(reading, system.localizes, questions.fpf)
        for system in systems
        for observer, reading in system.readings.items()
    }
    runs = []
    for system in systems:
        own = {name: estimates[system.name, name] for name in system.readings}
        nearness = closeness(system, own, questions)
        observers = {
            name: _observer(reading, own[name], questions) | nearness[name]
            for name, reading in system.readings.items()
        }
        swept = {"swept": system.swept._asdict()} if system.swept else {}
        cases = next(iter(observers.values()))["cases"]
        runs.append(
            {"name": system.name, "cases": cases, **system.facts, **swept, "observers": observers}
        )

    summary = {
        "format_version": FORMAT_VERSION,
        "intervals": {key: getattr(questions, key) for key in ("level", "method", "alternative")},
        **{key: value for key in ("fpf", "precision") if (value := getattr(questions, key))},
        "runs": runs,
        "differences": [_difference(a, b, estimates, questions) for a, b in _pairs(systems)],
    }
    return summary | {"conclusion": conclusion(summary)}


def _estimates(reading: Reading, localizes: bool, fpf: float | None) -> Estimates:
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
        name: roc.over_repeats([figure(ratings) for ratings in reading.ratings])
        for name, figure in figures.items()
    }


def _observer(reading: Reading, estimates: Estimates, questions: Questions) -> dict[str, Any]:
    first, repeats = reading.ratings[0], len(reading.ratings)
    result: dict[str, Any] = {}
    for figure, estimate in estimates.items():
        result[figure] = questions.plain(estimate) | _plan(estimate, len(first.truth), questions)
        if estimate.training:
            result[figure]["training_sd"] = (estimate.training[0].variance * repeats) ** 0.5
    value, *ends = (
        finite(roc.detectability(x)) for x in (result["auc"]["value"], *result["auc"]["ci"])
    )
    present = int(np.count_nonzero(first.present))
    result |= {
        "d_a": {"value": value, "ci": ends},
        "cases": {"absent": len(first.truth) - present, "present": present},
        "repeats": repeats,
    }
    if questions.fit:
        result["proper_binormal"] = _fit(first)
    record = reading.training[0] if reading.training else {}
    for key in record.keys() & {"bias_corrected", "known_signal"}:
        exact = roc.HotellingEstimate(**record[key])
        result[key] = {
            "auc": {"value": exact.unbiased_auc, "ci": list(exact.interval(questions.level))},
            "iqmodelo_auc": exact.auc,
            "plug_in_squared_snr": exact.squared_snr,
        }
    return result | {key: record[key] for key in FROM_TRAINING if key in record}


def _fit(ratings: roc.Ratings) -> dict[str, Any]:
    try:
        fit = roc.fit_proper_binormal(ratings)
    except roc.DegenerateData as error:
        return {"c": None, "d_a": None, "auc": None, "message": str(error)}
    return dataclasses.asdict(fit) | {"auc": fit.auc}


def _plan(statistic: roc.Statistic, cases: int, questions: Questions) -> dict[str, int | None]:
    if not questions.precision:
        return {}
    try:
        needed = roc.cases_needed(statistic, cases, questions.precision, questions.level)
    except ValueError:
        needed = None
    return {"cases_needed": needed}


Side = tuple[System, str]  # an observer of a system


def _pairs(systems: Sequence[System]) -> Iterator[tuple[Side, Side]]:
    """Each two observers of a system, then each observer across two systems."""
    for system in systems:
        for a, b in itertools.combinations(system.readings, 2):
            yield (system, a), (system, b)
    for first, second in itertools.combinations(systems, 2):
        for name in first.readings:
            if name in second.readings:
                yield (first, name), (second, name)


def _difference(
    a: Side, b: Side, estimates: dict[tuple[str, str], Estimates], questions: Questions
) -> dict[str, Any]:
    readings = [system.readings[observer] for system, observer in (a, b)]
    paired = readings[0].cases == readings[1].cases
    same_noise = a[0].random_numbers is not None and a[0].random_numbers == b[0].random_numbers
    cases = sum(len(reading.ratings[0].truth) for reading in readings[: 1 if paired else 2])
    result: dict[str, Any] = {
        "a": f"{a[0].name}/{a[1]}",
        "b": f"{b[0].name}/{b[1]}",
        "runs": [a[0].name, b[0].name],
        "observers": [a[1], b[1]],
        "paired": paired,
    }
    first, second = (estimates[system.name, observer] for system, observer in (a, b))
    for figure in (figure for figure in first if figure in second):
        sides = first[figure], second[figure]
        gap = roc.paired_difference(*sides) if paired else roc.unpaired_difference(*sides)
        if same_noise and not paired:  # which with opposite signals correlates them negatively
            gap = max(gap, roc.paired_difference(*sides), key=lambda each: each.se)
        result[figure] = questions.plain(gap) | _plan(gap, cases, questions)
    return result
