"""A study's readings to its findings."""

import dataclasses
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from data_gen.errors import InputError
from observer_nets import roc
from observer_nets.analysis.interval import Interval
from observer_nets.analysis.readers import findings
from observer_nets.analysis.readers.findings import Average, Gap, ReaderStudyResult, Variance
from observer_nets.analysis.readers.missing import refuse_selective_gaps
from observer_nets.analysis.settings import EvaluationSettings
from observer_nets.analysis.system import Readings
from observer_nets.roc.free_response import CPM_RATES
from observer_nets.roc.readers.components import components

READERS_TRIED = (3, 4, 5, 6, 8, 10, 12, 15, 20, 30)
UNSTEADY = (
    "The reads are shared unevenly, so the U-statistics' errors can be far too large or too small. "
    "The default method, the jackknife, has no such fault."
)


def analysed(readings: Readings, settings: EvaluationSettings) -> roc.ReaderStudy:
    for key, instead in (("fit", "the empirical figure"), ("precision", "`power=`")):
        if getattr(settings, key):
            raise InputError(f"`{key}=` is not for a reader study, which takes {instead}")
    keys = ("method", "fixed", "convention", "fpf", "threshold", "rates")
    figure = settings.figure or ("alroc" if readings.localizes else None)
    options = {key: getattr(settings, key) for key in keys}
    study = roc.ReaderStudy(readings.each, figure, algorithms=readings.algorithms, **options)
    if study.figure.curve == "lroc" and not readings.localizes:
        raise InputError(f"`figure=` {figure} needs every reader's and algorithm's `location`")
    if not isinstance(study.readings[0], roc.Marks):  # whose truth says who was to read what
        refuse_selective_gaps(study.design, readings.algorithms)
    return study


def summarise_readers(
    study: roc.ReaderStudy, readings: Readings, settings: EvaluationSettings
) -> ReaderStudyResult:
    design, test = study.design, study.test()
    chi2 = test.f * test.df[0] if test and study.fixed == "readers" else None
    fixed = {study.fixed, "readers" if design.alone[design.panel].all() else None}
    present = int(design.present.sum())
    modalities = {name: _modality(study, name, settings) for name in design.modalities}
    reversed_scales = [
        f"{reader} in {name} is clearly below chance: check that higher means more suspicious."
        for name, mean in modalities.items()
        for reader, own in mean.readers.items()
        if study.figure.name == "auc" and own.ci[1] < 0.5
    ]
    unsteady = [UNSTEADY] if study.moments and not design.even else []
    return ReaderStudyResult(
        figure=study.figure.name,
        title=study.figure.title,
        meaning=study.figure.meaning,
        curve=study.figure.curve,
        method=study.method,
        random=[each for each in ("readers", "cases") if each not in fixed],
        design=design.description,
        readers=len({reader for name, reader in design.keys if name not in readings.algorithms}),
        algorithms=[name for name in design.modalities if name in readings.algorithms],
        cases={"absent": len(design.present) - present, "present": present},
        modalities=modalities,
        test=test and findings.Test(*test, chi2),
        differences=[_gap(study, a, b, settings) for a, b in study.pairs],
        components=components(study),
        non_inferiority=[*non_inferiority(study, readings.algorithms, settings)] or None,
        sizing=[*_sizing(study, settings)] or None,
        notes=[*readings.notes, *reversed_scales, *unsteady],
    )


def interval(
    study: roc.ReaderStudy, statistic: roc.Statistic, settings: EvaluationSettings
) -> Interval:
    """Cut to what the figure can be."""
    found, most = Interval.of(statistic, settings), study.figure.most
    least = -most if isinstance(statistic, roc.Difference) else 0.0
    return dataclasses.replace(found, ci=(max(found.ci[0], least), min(found.ci[1], most)))


def _average(
    study: roc.ReaderStudy, mean: roc.Statistic, signs: dict[int, int], settings: EvaluationSettings
) -> dict[str, Any]:
    parts = study.parts(signs)
    variance = Variance(readers=parts.readers, shared=parts.shared, one_reader=parts.one_reader)
    if moments := study.moments:
        variance.unbiased, variance.mle = (moments.variance(signs, x) for x in (False, True))
        variance.replaced = study.is_replaced(signs)
        if len(signs) == 1:
            variance.moments = moments.moments(*signs, *signs).unbiased.tolist()
    found = interval(study, mean, dataclasses.replace(settings, interval="adjusted"))
    return vars(found) | {"df": mean.freedom, "variance": variance}


def _modality(study: roc.ReaderStudy, name: str, settings: EvaluationSettings) -> Average:
    readers = {
        reader: interval(study, study.reading(name, reader), settings)
        for reader in study.design.readers[name]
    }
    index, froc = study.index(name), None
    if marks := [x for x in study.readings_of(name) if isinstance(x, roc.Marks)]:
        rates = settings.rates or CPM_RATES
        heights = np.mean([roc.froc_curve(each).at(np.array(rates)) for each in marks], axis=0)
        froc = {f"{rate:g}": height for rate, height in zip(rates, heights.tolist(), strict=True)}
    average = _average(study, study.modality(name), {index: 1}, settings)
    return Average(**average, readers=readers, froc=froc)


def _gap(study: roc.ReaderStudy, a: str, b: str, settings: EvaluationSettings) -> Gap:
    readers = {key: interval(study, x, settings) for key, x in study.by_reader(a, b).items()}
    signs = {study.index(a): 1, study.index(b): -1}
    return Gap(
        a=a, b=b, readers=readers, **_average(study, study.difference(a, b), signs, settings)
    )


def non_inferiority(
    study: roc.ReaderStudy, algorithms: Sequence[str], settings: EvaluationSettings
) -> Iterator[findings.NonInferiority]:
    """Of each against each other; but readers are not held to an algorithm."""
    if not (margin := settings.margin):
        return
    if not study.pairs or margin >= study.figure.most:
        raise InputError("`margin=` needs two modalities, and is in the figure's units, as 0.05")
    for pair in study.pairs:
        for new, reference in (pair, pair[::-1]):
            if new in algorithms or reference not in algorithms:
                gap = study.difference(*(new, reference)[:: study.figure.better])
                t = (gap.value + margin) / gap.se if gap.se else math.nan
                shown = gap.interval(settings.level)[0] > -margin
                yield findings.NonInferiority(
                    new, reference, margin, t, gap.tail(t, "adjusted"), shown
                )


def _sizing(study: roc.ReaderStudy, settings: EvaluationSettings) -> Iterator[findings.Sizing]:
    power, plan, effect = settings.power, settings.plan, settings.effect
    if not (power or plan or effect):
        return
    if not (effect and study.pairs and effect < study.figure.most):
        raise InputError(
            "sizing needs two modalities, and in `effect=` the difference that is to be shown, in "
            "the figure's units, as 0.05"
        )
    readers = study.design.readers
    sampled = [(a, b) for a, b in study.pairs if len(readers[a]) > 1]  # the others have no plan
    for a, b in sampled or study.pairs:
        sizing = roc.Sizing(study, a, b, effect, settings.level)
        plans = [sizing.plan(*map(int, plan))] if plan else []
        if power or not plan:
            plans += [sizing.smallest(count, power or 0.8) for count in READERS_TRIED]
        yield findings.Sizing(a, b, effect, [findings.Plan(*each) for each in plans])
