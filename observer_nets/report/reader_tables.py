"""A reader study's tables, and what must be known beside them."""

import math
from collections.abc import Iterator

from observer_nets.analysis.interval import Interval
from observer_nets.analysis.readers.findings import Average, ReaderStudyResult
from observer_nets.analysis.settings import EvaluationSettings
from observer_nets.report.section import Section, Table

METHODS = {
    "jackknife": "Obuchowski, Rockette and Hillis, with covariances by the jackknife",
    "delong": "Obuchowski, Rockette and Hillis, with DeLong's covariances",
    "unbiased": "Obuchowski, Rockette and Hillis, with unbiased covariances",
    "u-statistic": "U-statistics (Gallas and others), where a reader with more cases counts more",
}
COMPONENTS = {
    "var_r": "between readers",
    "var_tr": "modality × reader",
    "var_error": "one reading, over cases (Var)",
    "cov1": "same reader, other modality (Cov1)",
    "cov2": "other reader, same modality (Cov2)",
    "cov3": "other reader, other modality (Cov3)",
    "ms_t": "mean square of modalities",
    "ms_r": "mean square of readers",
    "ms_tr": "mean square of modality × reader",
}


def reader_sections(study: ReaderStudyResult, settings: EvaluationSettings) -> Iterator[Section]:
    means = [
        {"modality": name, study.title: str(x), "readers": str(len(x.readers))} | _error(x)
        for name, x in study.modalities.items()
    ]
    frocs = [
        {"modality": name} | {rate: f"{height:.3f}" for rate, height in x.froc.items()}
        for name, x in study.modalities.items()
        if x.froc
    ]
    caption = "The mean fraction of lesions found, at so many false marks a case"
    tables = [Table.of("", means), Table.of(caption, frocs)]
    yield Section(
        "figures",
        "Averages over readers" if study.readers > 1 else "Figures",
        tables,
        [*_on_study(study, settings)],
    )
    yield Section("differences", "Differences", [*_gaps(study)], [*_on_gaps(study, settings)])
    yield Section("sizing", "Sizing a new study", [*_plans(study)], [*_on_plans(study, settings)])
    several = any(len(x.readers) > 1 for x in study.modalities.values())
    yield Section("readers", "Each reader", [_readers(study)] * several, [])
    tables = [*_variances(study)] * several
    yield Section("variance", "Variance components", tables, [*_on_variances(study)])


def _averages(study: ReaderStudyResult) -> dict[str, Average]:
    return study.modalities | {f"{gap.a} - {gap.b}": gap for gap in study.differences}


def _error(average: Average) -> dict[str, str]:
    return {"standard error": f"{average.se:.4f}", "degrees of freedom": _freedom(average.df)}


def _freedom(df: float) -> str:
    return f"{df:.1f}".removesuffix(".0") if df < 1e6 else "∞"


def _p(p: float | None) -> str:
    return "" if p is None or math.isnan(p) else "<0.0001" if p < 1e-4 else f"{p:.3g}"


def _gaps(study: ReaderStudyResult) -> Iterator[Table]:
    gaps = [
        {"difference": f"{x.a} - {x.b}", study.title: f"{x:+z.4f}", "p": _p(x.p)} | _error(x)
        for x in study.differences
    ]
    yield Table.of("", gaps)
    tests = [
        {"new": x.new, "reference": x.reference, "margin": f"{x.margin:g}"}
        | {"non-inferior": "shown" if x.shown else "not shown", "one-sided p": _p(x.p)}
        for x in study.non_inferiority or ()
    ]
    yield Table.of(
        "Non-inferiority: whether the two-sided interval excludes a loss of the margin", tests
    )


def _plans(study: ReaderStudyResult) -> Iterator[Table]:
    for sizing in study.sizing or ():
        plans = [
            {"readers": str(x.readers), "cases": f"{x.cases:,}" if x.cases else "no number"}
            | {"power": f"{'' if x.cases else 'at most '}{x.power:.3f}"}
            for x in sizing.plans
        ]
        yield Table.of(f"To show a difference of {sizing.effect:g}, {sizing.a} - {sizing.b}", plans)


def _readers(study: ReaderStudyResult) -> Table:
    cells: dict[str, dict[str, str]] = {}
    for name, average in _averages(study).items():
        figure: Interval
        for reader, figure in average.readers.items():
            row = cells.setdefault(reader, {"reader": reader})
            own = name in study.modalities
            row[f"{study.title} in {name}" if own else name] = format(
                figure, ".3f" if own else "+z.3f"
            )
    return Table.of("Each interval covers the cases, for that reader alone", [*cells.values()])


def _variances(study: ReaderStudyResult) -> Iterator[Table]:
    records = []
    for name, average in _averages(study).items():
        parts = average.variance
        values = {
            "variance used": (average.se or 0) ** 2,
            "spread of readers": parts.readers,
            "shared cases": parts.shared,
            "unbiased": parts.unbiased,
        }
        records.append(
            {"of": name} | {key: f"{x:.3g}" for key, x in values.items() if x is not None}
        )
    yield Table.of("", records)
    found = study.components
    parts_of = [
        {"component": title, "value": f"{found[key]:.4g}"}
        for key, title in COMPONENTS.items()
        if key in found
    ]
    yield Table.of("Of Obuchowski and Rockette's model, for the readers", parts_of)


def _on_study(study: ReaderStudyResult, settings: EvaluationSettings) -> Iterator[str]:
    yield (
        f"There are {study.cases['absent']:,} cases without a lesion and {study.cases['present']:,}"
        " with one." + f" Readers: {study.readers}. Design: {study.design}." * (study.readers > 0)
    )
    yield f"The {study.title} is {study.meaning}."
    yield (
        f"The {100 * settings.level:g}% confidence intervals cover the choice of "
        f"{' and of '.join(study.random) or 'trainings'}. Method: {METHODS[study.method]}."
    )
    alone = [name for name, x in study.modalities.items() if len(x.readers) == 1]
    if len(alone) == len(study.modalities) and study.readers:
        yield "With one reader a modality, nothing can be said of other readers: they are fixed."
    elif alone:
        yield f"Taken as fixed, and not as a sample of readers: {', '.join(alone)}."
    if "readers" in study.random and any(1 < len(x.readers) < 4 for x in study.modalities.values()):
        yield "Under four readers say little of the spread between readers."
    yield from study.notes


def _on_gaps(study: ReaderStudyResult, settings: EvaluationSettings) -> Iterator[str]:
    if (test := study.test) and not math.isnan(test.f):
        above, below = map(_freedom, test.df)
        law, value = (f"χ²({above})", test.chi2) if test.chi2 else (f"F({above}, {below})", test.f)
        p = f"p = {_p(test.p)}".replace("= <", "< ")
        yield f"The test that all modalities are alike has {law} = {value:.3g}, {p}."
    if study.differences and (side := settings.alternative) != "two-sided":
        yield f"The table has one-sided tests that the first is {side} than the second."
    if len(study.differences) > 1:
        yield "Unlike the conclusion, these tables are not corrected for multiple comparisons."


def _on_plans(study: ReaderStudyResult, settings: EvaluationSettings) -> Iterator[str]:
    if study.sizing:
        yield (
            f"For a fully crossed study with this one's mix of cases, and a two-sided test at "
            f"{100 * (1 - settings.level):.3g}%. The variances are this pilot's, and are uncertain."
        )


def _on_variances(study: ReaderStudyResult) -> Iterator[str]:
    averages = _averages(study)
    for name, average in averages.items():
        if average.variance.replaced:
            negative = (average.variance.unbiased or 0) < 0
            yield (
                f"The unbiased variance of {name} is "
                f"{'negative' if negative else 'less than the spread of readers'}, as it can be by "
                "chance in a small or uneven study. Obuchowski and Rockette's is used in its place."
            )
        elif not average.se:
            yield f"There is no spread in {name}, so its interval rests on the number of cases."
    if min(*(x.variance.shared for x in averages.values()), *study.components.values()) < 0:
        yield (
            "The estimate of a component can be negative by chance. Obuchowski and Rockette's "
            "variance counts a negative part from shared cases as zero."
        )
