"""Findings as sections of text and tables, which the terminal and the page both show."""

from collections.abc import Iterable, Iterator

from observer_nets.analysis.conclusion import first_judge
from observer_nets.analysis.design import Design
from observer_nets.analysis.findings import (
    AREAS,
    TITLES,
    Comparison,
    Figures,
    Findings,
    Interval,
    ObserverResult,
)
from observer_nets.report import remarks, study_tables
from observer_nets.report.reader_tables import reader_sections
from observer_nets.report.section import Section, Table

FIGURES = {name: TITLES[name] for name in (*AREAS, "pcl", "cpm")}
AT_FPF = {name: title for name, title in TITLES.items() if name not in FIGURES}
MAX_CLASSES_SHOWN = 26
MAX_ROWS = 20  # of a table of several systems that is not folded away


def sections(findings: Findings) -> list[Section]:
    study = findings.reader_study
    everything = reader_sections(study, findings.settings) if study else _of_runs(findings)
    trimmed = (each._replace(tables=[t for t in each.tables if t.rows]) for each in everything)
    return [section for section in trimmed if section.tables or section.remarks]


def _of_runs(findings: Findings) -> tuple[Section, ...]:
    several, fourier = len(findings.runs) > 1, study_tables.fourier(findings)
    ideal = [table._replace(folded=several) for table in _ideal_gap(findings)]
    figures = Section(
        "figures", "Figures of merit", [*_figures(findings)], [*remarks.on_cases(findings)]
    )
    dose = study_tables.dose(findings)
    return (
        *((dose, study_tables.regions(findings), figures) if asks_about_dose(findings) else ()),
        *((figures, study_tables.regions(findings), dose) if not asks_about_dose(findings) else ()),
        Section("best_point", "The best point", [], [*_best_point(findings)]),
        Section("stages", "Along the chain", [_stages(findings)], []),
        Section(
            "differences",
            "Differences",
            [*_differences(findings)],
            [*remarks.on_differences(findings)],
        ),
        fourier,
        Section("ideal_gap", "How close to ideal?", ideal, [*remarks.on_ideal_gap(findings)]),
        Section("decisions", "Maximum a posteriori decisions", [*_confusions(findings)], []),
    )


def asks_about_dose(findings: Findings) -> bool:
    return bool(findings.dose_saving) or Design(findings.runs).dose == "dose"


def main_area(findings: Findings) -> str:
    results = [each for run in findings.runs for each in run.observers.values()]
    return next((x for x in AREAS if all(getattr(each, x) for each in results)), "auc")


def shown_differences(findings: Findings) -> list[Comparison]:
    """Those that were asked for. If they are many, only those of the first observer."""
    asked = list(filter(Design(findings.runs).was_asked, findings.differences))
    if len(asked) <= MAX_ROWS or len(findings.runs) == 1:
        return asked
    judge = first_judge(findings)
    return [gap for gap in asked if gap.observers[0] == judge]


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
        if results.d_prime and (findings.dose_curves or any(x.fourier for x in findings.runs)):
            cells["d′"] = f"{results.d_prime:z.2f}"
        errors = {"bias": results.bias, "RMSE": results.rmse}
        cells |= {title: f"{each:z.3f}" for title, each in errors.items() if each}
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
    if several := len(findings.runs) > 1:
        area = main_area(findings)
        records = [
            {"system": run.name} | {k: str(getattr(x, area)) for k, x in run.observers.items()}
            for run in findings.runs
        ]
        yield Table.of(f"{TITLES[area]} of each observer", records, len(records) > MAX_ROWS)
    yield Table.of("Every figure" * several, usual, several)
    caption = "AUC of the CHO with endless training, if its outputs are Gaussian"
    yield Table.of(caption, exact, len(exact) > MAX_ROWS)
    yield Table.of(f"At a false-positive fraction of {findings.settings.fpf}", at_fpf)
    yield Table.of("Proper binormal fit", fits)
    yield Table.of(f"Cases needed in all for ±{findings.settings.precision}", plans)


def _best_point(findings: Findings) -> Iterator[str]:
    if best := findings.best_point:
        yield f"The highest {TITLES[best.figure]} of {best.observer} is at {best.run}."
        tied = ", ".join(best.tied[:MAX_ROWS])
        more = f", and {len(best.tied) - MAX_ROWS} more" * (len(best.tied) > MAX_ROWS)
        yield (
            f"Allowing for that choice, the cases cannot tell it from {tied}{more}."
            if best.tied
            else "Allowing for that choice, it is better than every other point."
        )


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


def _differences(findings: Findings) -> Iterator[Table]:
    """Of several systems, the main figure of those asked for; and the rest, folded away."""
    shown, several = shown_differences(findings), len(findings.runs) > 1

    def records(differences: list[Comparison], figures: Iterable[str]) -> list[dict[str, str]]:
        return [
            {
                "difference": pair_label(difference, several),
                "cases": "paired" if difference.paired else "unpaired",
                "figure": TITLES[figure],
                "value": f"{gap:+z.4f}",
                "p": "<0.0001" if gap.p < 1e-4 else f"{gap.p:.2g}",
                "cases needed": _needed(gap),
            }
            for difference in differences
            for figure in figures
            if (gap := getattr(difference, figure))
        ]

    if not several:
        yield Table.of("", records(shown, TITLES))
        return
    main = records(shown, [main_area(findings), *AT_FPF])
    yield Table.of("Between systems", main, asks_about_dose(findings) or len(shown) > MAX_ROWS)
    asked = list(filter(Design(findings.runs).was_asked, findings.differences))
    if len(every := records(asked, TITLES)) > len(main):
        yield Table.of("Between systems, by every observer and figure", every, True)
    within = [each for each in findings.differences if len(set(each.runs)) == 1]
    yield Table.of("Between observers", records(within, [main_area(findings)]), True)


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
                folded=True,
            )
