"""Systems to findings: each observer's figures, and the differences between them."""

import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from scipy.special import ndtri

from data_gen.errors import InputError
from observer_nets import roc
from observer_nets.analysis.best_point import best_point
from observer_nets.analysis.conclusion import Estimates, Key, conclusion
from observer_nets.analysis.design import Design, number_regions
from observer_nets.analysis.detectability import d_prime
from observer_nets.analysis.dose import DPrimes, dose_findings
from observer_nets.analysis.findings import (
    THRESHOLD,
    BinormalFit,
    Comparison,
    Counts,
    ExactAuc,
    Findings,
    Interval,
    ObserverResult,
    Region,
    RunResult,
    Signal,
)
from observer_nets.analysis.fourier_route import add_fourier
from observer_nets.analysis.ideal_gap import IDEAL, add_ideal_gaps
from observer_nets.analysis.judging import mean_error
from observer_nets.analysis.readers.conclusion import reader_conclusion
from observer_nets.analysis.readers.summary import analysed, summarise_readers
from observer_nets.analysis.settings import FOR_READER_STUDIES, READER_STUDIES, EvaluationSettings
from observer_nets.analysis.stages import stage_results
from observer_nets.analysis.system import ObserverRatings, System
from observer_nets.roc.figures import FEWEST_ABOVE, independent_cases

FROM_TRAINING = (
    "j",
    "predicted_auc",
    "snr",
    "widths",
    "last_gain",
    "no_exact_interval",
    "signal_mismatch",
)
SMALLEST_STEP = 0.1  # in ln d′. Over less, a slope would rest on very few cases
FigureOf = Callable[[roc.Ratings], roc.Estimate]


def summarise(systems: Sequence[System], settings: EvaluationSettings) -> Findings:
    if any(system.readings for system in systems) and len(systems) > 1:
        raise InputError("a reader study is not compared with others: join their tables")
    if readings := systems[0].readings:
        study = analysed(readings, settings)
        result = summarise_readers(study, readings, settings)
        finding = reader_conclusion(study, result, settings)
        return Findings([], [], settings, finding, reader_study=result)
    settings.refuse(FOR_READER_STUDIES, READER_STUDIES)
    estimates = {
        (system.name, name): estimates_of(system, name, settings.fpf)
        for system in systems
        for name in system.observers
    }
    d_primes = {
        (system.name, name): found
        for system in systems
        for name in system.observers
        if (area := estimates[system.name, name].get("auc"))
        and (found := d_prime(system, name, area))
    }
    runs = [_run(system, estimates, d_primes, settings) for system in systems]
    number_regions(runs)
    design = Design(runs)
    add_fourier(systems, runs, d_primes, settings.level)
    pairs = Pairs({system.name: system for system in systems}, estimates, settings)
    # The ideal observer may be added unasked, and must not move the others' differences.
    wanted = (
        pair
        for pair in pairs.among(design.pairs())
        if design.are_comparable(pair[0][0], pair[1][0])
    )
    ordered = sorted(wanted, key=lambda x: len(systems) > 1 and IDEAL in (x[0][1], x[1][1]))
    findings = Findings(runs, [pairs.comparison(a, b) for a, b in ordered], settings)
    findings.notes = [*dict.fromkeys(x for system in systems for x in system.study_notes)] or None
    if design.dose:
        findings.dose_curves, savings = dose_findings(design, d_primes, settings.level)
        findings.dose_saving = [x for x in savings if not x.insert]
        findings.dose_saving_by_insert = [x for x in savings if x.insert] or None
    by_name = {run.name: run for run in runs}
    findings.stages = (
        stage_results(systems, by_name, estimates, pairs.differences, settings) or None
    )
    findings.best_point = best_point(findings, estimates, pairs.differences)
    findings.conclusion = conclusion(findings, systems, estimates, pairs.differences)
    return findings


def _run(
    system: System, estimates: Estimates, d_primes: DPrimes, settings: EvaluationSettings
) -> RunResult:
    own = {name: estimates[system.name, name] for name in system.observers}
    results = {name: _observer(system, name, own[name], settings) for name in own}
    add_ideal_gaps(results, system, own, settings)
    run = RunResult(
        name=system.name, settings=None if system.place is None else dict(system.place),
        cases=max((x.cases for x in results.values()), key=dataclasses.astuple),
        swept=system.swept, observers=results, **system.facts,
    )  # fmt: skip
    known = {key: x.tolist() for key, x in system.measures.items() if x.ndim < 2}
    if "roi" in known:
        *depth, row, column, size = known["roi"]
        run.region = Region(row, column, int(size), slice=depth[0] if depth else None)
    if diameter := known.get("diameter"):
        in_mm = diameter * known["pixel_mm"] if "pixel_mm" in known else None
        run.signal = Signal(diameter, in_mm, known.get("contrast"))
    for name, result in results.items():
        if system.localizes or not (found := d_primes.get((system.name, name))):
            continue
        index = Interval.of(found, settings)
        result.d_prime = index if system.observers[name].linear else None
        if run.signal and run.signal.contrast and result.d_prime:
            needed = THRESHOLD * abs(run.signal.contrast)
            value, low, high = (
                needed / x if x > 0 else math.inf for x in (index.value, *index.ci[::-1])
            )
            result.threshold_contrast = Interval(value=value, ci=(low, high))
    return run


def estimates_of(system: System, name: str, fpf: float | None) -> dict[str, roc.Estimate]:
    """Each figure that has an interval."""
    figures: dict[str, FigureOf] = {"auc": roc.auc}
    if system.localizes:
        figures = {"alroc": roc.alroc, **figures, "pcl": roc.pcl}
    if fpf and system.localizes:
        figures["partial_alroc"] = functools.partial(roc.alroc, max_fpf=fpf)
        figures["pcl_at_fpf"] = functools.partial(roc.pcl, fpf=fpf)
    if fpf:
        figures["partial_auc"] = functools.partial(roc.auc, max_fpf=fpf)
        figures["sensitivity"] = functools.partial(roc.sensitivity, fpf=fpf)
    found = {
        key: roc.over_repeats([figure(ratings) for ratings in system.observers[name].ratings])
        for key, figure in figures.items()
    }
    judged = system.observers[name].judged
    if estimates := [roc.aeroc(each.estimates) for each in judged if each.estimates]:
        found = {"aeroc": roc.over_repeats(estimates), **found}
    if marks := [each.marks for each in judged if each.marks]:
        found = {"afroc": roc.over_repeats([*map(roc.afroc, marks)]), **found}
        found["cpm"] = roc.over_repeats([*map(roc.cpm, marks)])
    if name in system.scale_errors:
        source, error = system.scale_errors[name]
        step = max(2 * error, SMALLEST_STEP)  # so that the slope holds across the interval
        weaker, stronger = (_rescaled(system, name, math.exp(x)) for x in (-step, step))
        for key, figure in figures.items():
            slope = (figure(stronger).value - figure(weaker).value) / (2 * step)
            found[key] = dataclasses.replace(found[key], shared={source: slope * error})
    return {key: estimate for key, estimate in found.items() if estimate.se < math.inf}


def _rescaled(system: System, name: str, factor: float) -> roc.Ratings:
    """The ratings if d′ were so many times as large: the true location's score is moved."""
    rated = system.observers[name]
    scores, truth = rated.scores[0].astype(float), rated.ratings[0].truth
    for label, column in enumerate(scores.T, 1):
        if (own := truth == label).any():
            column[own] += (factor - 1) * (column[own].mean() - column[truth == 0].mean())
    return system.rule.ratings(scores, truth)


def _observer(
    system: System, name: str, estimates: Mapping[str, roc.Estimate], settings: EvaluationSettings
) -> ObserverResult:
    rated = system.observers[name]
    first, repeats = rated.ratings[0], len(rated.ratings)
    fields: dict[str, Any] = {}
    for figure, estimate in estimates.items():
        fields[figure] = _interval(estimate, len(first.truth), settings)
        if estimate.training:
            fields[figure].training_sd = (estimate.training[0].variance * repeats) ** 0.5
    if settings.fpf and "sensitivity" not in estimates:
        needed = math.ceil(FEWEST_ABOVE / settings.fpf)
        fields["no_figures_at_fpf"] = (
            f"an interval at a false-positive fraction of {settings.fpf:g} needs {FEWEST_ABOVE} "
            f"independent cases without a signal above the threshold, or {needed:,} in all, and "
            f"there are {int(independent_cases(first)[0]):,}"
        )
    if rated.judged and rated.judged[0].errors is not None:
        powers = {"rmse": 2} | ({"bias": 1} if rated.judged[0].signed else {})
        for key, power in powers.items():
            mean = roc.over_repeats([mean_error(each, power) for each in rated.judged])
            fields[key] = Interval.of(mean, settings)
    record = rated.training[0] if rated.training else {}
    for key in record.keys() & {"bias_corrected", "known_signal"}:
        exact = roc.HotellingEstimate(**record[key])
        area = Interval(value=exact.unbiased_auc, ci=exact.interval(settings.level))
        fields[key] = ExactAuc(area, exact.auc, exact.squared_snr)
    if name in system.scale_errors:
        fields["scale_error"] = error = float(system.scale_errors[name][1])
        factor = math.exp(ndtri((1 + settings.level) / 2) * error)
        fields["snr_ci"] = [(x / factor, x * factor) for x in record.get("snr") or ()] or None
    value, low, high = map(roc.detectability, (fields["auc"].value, *fields["auc"].ci))
    present = int(np.count_nonzero(first.present))
    return ObserverResult(
        d_a=Interval(value=value, ci=(low, high)),
        cases=Counts(len(first.truth) - present, present),
        repeats=repeats,
        proper_binormal=_fit(first) if settings.fit else None,
        convergence=rated.convergence,
        on_data=rated.on_data or None,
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


@dataclasses.dataclass
class Pairs:
    """The differences between observers and between systems, paired wherever cases are shared."""

    systems: Mapping[str, System]
    estimates: Estimates
    settings: EvaluationSettings

    def among(self, across: Iterable[tuple[str, str]]) -> Iterator[tuple[Key, Key]]:
        """Each two observers of a system, then each observer across two systems."""
        for name, system in self.systems.items():
            for a, b in itertools.combinations(system.observers, 2):
                yield (name, a), (name, b)
        for first, second in (map(self.systems.__getitem__, names) for names in across):
            for name in first.observers:
                if name in second.observers:
                    yield (first.name, name), (second.name, name)

    def comparison(self, a: Key, b: Key) -> Comparison:
        counts = [len(self._rated(side).ratings[0].truth) for side in (a, b)]
        cases = max(counts) if (paired := self._paired(a, b)) else sum(counts)
        gaps = {k: _interval(x, cases, self.settings) for k, x in self.differences(a, b).items()}
        return Comparison(
            a="/".join(a), b="/".join(b), runs=(a[0], b[0]), observers=(a[1], b[1]),
            paired=paired, **gaps,
        )  # fmt: skip

    def differences(self, a: Key, b: Key) -> dict[str, roc.Difference]:
        noise = self.systems[a[0]].noise
        ways = [roc.paired_difference if self._paired(a, b) else roc.unpaired_difference]
        if noise is not None and noise == self.systems[b[0]].noise:
            # With opposite signals, the same noise correlates unpaired systems negatively.
            ways = [*dict.fromkeys([*ways, roc.paired_difference])]
        first, second = self.estimates[a], self.estimates[b]
        return {
            figure: max((way(first[figure], second[figure]) for way in ways), key=lambda x: x.se)
            for figure in first
            if figure in second
        }

    def _rated(self, side: Key) -> ObserverRatings:
        return self.systems[side[0]].observers[side[1]]

    def _paired(self, a: Key, b: Key) -> bool:
        one, other = self._rated(a), self._rated(b)
        declared = self.settings.paired and a[0] != b[0]
        if not declared and one.origin != other.origin:
            return False
        x, y, shared = one.ratings[0], other.ratings[0], float(one.layout == other.layout)
        if shared and x.case is not None and y.case is not None:
            _, in_x, in_y = np.intersect1d(x.case, y.case, True, return_indices=True)
            if (x.truth[in_x] != y.truth[in_y]).any():
                raise InputError(f"`paired=`: {a[0]} and {b[0]} give a case different truths")
            shared = len(in_x) / min(len(x.case), len(y.case))
        if declared and shared < 0.5:  # most likely the ids or the files were mistaken
            raise InputError(f"`paired=`: {a[0]} and {b[0]} do not hold the same cases for {a[1]}")
        return shared > 0
