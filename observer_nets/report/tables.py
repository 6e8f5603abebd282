"""Findings as sections of text and tables, which the terminal and the page both show."""

from collections.abc import Iterator

from observer_nets.analysis.design import Design
from observer_nets.analysis.findings import (
    TITLES,
    Comparison,
    Figures,
    Findings,
    Interval,
    ObserverResult,
)
from observer_nets.report import remarks
from observer_nets.report.reader_tables import reader_sections
from observer_nets.report.section import Section, Table

FIGURES = {name: TITLES[name] for name in ("alroc", "auc", "pcl")}
AT_FPF = {name: title for name, title in TITLES.items() if name not in FIGURES}
MAX_CLASSES_SHOWN = 26


def sections(findings: Findings) -> list[Section]:
    study = findings.reader_study
    everything = reader_sections(study, findings.settings) if study else _of_runs(findings)
    trimmed = (each._replace(tables=[t for t in each.tables if t.rows]) for each in everything)
    return [section for section in trimmed if section.tables or section.remarks]


def _of_runs(findings: Findings) -> tuple[Section, ...]:
    return (
        Section(
            "figures", "Figures of merit", [*_figures(findings)], [*remarks.on_cases(findings)]
        ),
        Section("stages", "Along the chain", [_stages(findings)], []),
        Section(
            "differences",
            "Differences",
            [_differences(findings)],
            [*remarks.on_differences(findings)],
        ),
        Section(
            "ideal_gap",
            "How close to ideal?",
            [*_ideal_gap(findings)],
            [*remarks.on_ideal_gap(findings)],
        ),
        Section("decisions", "Maximum a posteriori decisions", [*_confusions(findings)], []),
    )


def shown_differences(findings: Findings) -> list[Comparison]:
    return list(filter(Design(findings.runs).was_asked, findings.differences))


def pair_label(difference: Comparison, several_runs: bool) -> str:
    (first, second), (a, b) = difference.runs, difference.observers
    if first != second:
        return f"{a}: {first} - {second}"
    return f"{first}: {a} - {b}" if several_runs else f"{a} - {b}"


def _observers(findings: Findings) -> Iterator[tuple[dict[str, str], ObserverResult]]:
    """Each observer's results, with the cells that say whose they are."""
    for run in findings.runs:
        for name, results in run.observers.items():
            system = run.name if len(findings.runs) > 1 else ""
            yield {"system": system, "observer": name}, results


def _cells(results: Figures, titles: dict[str, str], style: str = ".3f") -> dict[str, str]:
    return {titles[f]: format(x, style) for f, x in results.figures().items() if f in titles}


def _figures(findings: Findings) -> Iterator[Table]:
    usual, exact, at_fpf, fits, plans = [], [], [], [], []
    for whose, results in _observers(findings):
        cells = _cells(results, FIGURES) | {"d_A": f"{results.d_a:.2f}"}
        # With several locations the prediction is for each alone, and not for the AUC shown here.
        if results.predicted_auc and results.j and not results.alroc:
            cells |= {
                "predicted AUC": f"{results.predicted_auc[0]:.3f}",
                "J": f"{results.j[0]:.5g}",
            }
        usual.append(whose | cells)
        if results.bias_corrected:
            forms = {"bias-corrected": results.bias_corrected, "known signal": results.known_signal}
            cells = {title: str(form.auc) for title, form in forms.items() if form}
            published = f"{results.bias_corrected.iqmodelo_auc:.3f}"
            exact.append(whose | cells | {"as in IQmodelo (runs high)": published})
        if results.sensitivity:
            at_fpf.append(whose | _cells(results, AT_FPF, ".4f"))
        if (fit := results.proper_binormal) and fit.auc:
            fits.append(whose | {t: f"{getattr(fit, t.lower()):.4f}" for t in ("c", "d_a", "AUC")})
        if findings.settings.precision:
            plans.append(whose | {t: _needed(getattr(results, f)) for f, t in FIGURES.items()})
    yield Table.of("", usual)
    yield Table.of("AUC of the CHO with endless training, if its outputs are Gaussian", exact)
    yield Table.of(f"At a false-positive fraction of {findings.settings.fpf}", at_fpf)
    yield Table.of("Proper binormal fit", fits)
    yield Table.of(f"Cases needed in all for ±{findings.settings.precision}", plans)


def _stages(findings: Findings) -> Table:
    records = [
        {
            "stage": each.run,
            "observer": each.observer,
            f"efficiency, against {each.reference} at the start": f"{each.efficiency or ''}",
            f"change in {TITLES[each.figure]}": f"{each.change:+z.4f}" if each.change else "",
            "effect": each.effect or "",
        }
        for each in findings.stages or ()
    ]
    return Table.of("", records)


def _differences(findings: Findings) -> Table:
    records = []
    for difference in shown_differences(findings):
        first = {
            "difference": pair_label(difference, len(findings.runs) > 1),
            "cases": "paired" if difference.paired else "unpaired",
        }
        for figure, title in TITLES.items():
            if gap := getattr(difference, figure):
                p = "<0.0001" if gap.p < 1e-4 else f"{gap.p:.2g}"
                cells = {"figure": title, "value": f"{gap:+z.4f}", "p": p}
                records.append(first | cells | {"cases needed": _needed(gap)})
                first = {}
    return Table.of("", records)


def _needed(result: Interval | None) -> str:
    if not (result and result.cases_needed):
        return ""
    return f"{result.cases_needed:,}".replace("inf", "not known")


def _ideal_gap(findings: Findings) -> Iterator[Table]:
    gaps, posteriors = [], []
    for whose, results in _observers(findings):
        if gap := results.to_ideal:
            cells = _cells(gap, FIGURES, "+z.4f") | {"cross-entropy": f"{gap.cross_entropy:+z.4f}"}
            gaps.append(
                whose | cells | {"efficiency": f"{gap.efficiency:.2f}" if gap.efficiency else ""}
            )
        if calibration := results.calibration:
            cells = {
                "cross-entropy": f"{results.cross_entropy:.4g}",
                "overconfidence": f"{calibration.overconfidence:+z.3f}",
                "calibration error": f"{calibration.error:.3f}",
            }
            posteriors.append(whose | cells)
    yield Table.of("Paired gaps to the ideal observer, and the efficiency (d_A / ideal d_A)²", gaps)
    yield Table.of("Posteriors. Calibrated ones have an overconfidence of zero", posteriors)
    for whose, results in _observers(findings) if len(findings.runs) == 1 else ():
        stages = [
            {
                "stage": stage["name"],
                "images seen": f"{stage['images_seen']:,}",
                "cross-entropy": f"{stage['cross_entropy']:.4f}",
                "fall": f"{stage['fall']:+z.4f} ± {stage['fall_se']:.4f}"
                if stage["fall_se"]
                else "",
            }
            for stage in (results.learning.stages if results.learning else ())
        ]
        yield Table.of(f"The depth search of {whose['observer']}, on validation images", stages)


def _confusions(findings: Findings) -> Iterator[Table]:
    for whose, results in _observers(findings):
        if (decided := results.map) and len(decided.confusion) <= MAX_CLASSES_SHOWN:
            classes = ["none", *map(str, range(1, len(decided.confusion)))]
            name = " ".join(whose.values()).strip()
            rows = zip(classes, decided.confusion, strict=True)
            yield Table(
                f"{name}: correct with probability {decided.accuracy:.3f}",
                ["truth \\ decision", *classes],
                [[label, *map(str, counts)] for label, counts in rows],
            )
