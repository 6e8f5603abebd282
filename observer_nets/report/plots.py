"""Every plot of an evaluation."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure

from observer_nets.analysis.conclusion import first_judge
from observer_nets.analysis.design import INSERT, Design
from observer_nets.analysis.findings import (
    AREAS,
    Calibration,
    Comparison,
    Findings,
    Interval,
    Learning,
    ObserverResult,
    RunResult,
)
from observer_nets.analysis.system import System
from observer_nets.report import study_plots
from observer_nets.report.curve_plots import CURVES, MAX_BANDS, curves_figure, froc_figure
from observer_nets.report.design_plots import heat_map, path_figure
from observer_nets.report.reader_plots import reader_figures
from observer_nets.report.stage_plot import stages_figure
from observer_nets.report.study_tables import has_contrast_detail
from observer_nets.report.styles import line_style, log_ticks, panels, styles_for, with_bars
from observer_nets.report.tables import asks_about_dose, pair_label, shown_differences

MIN_IN_A_BIN, MAX_BARS = 20, 30
NOT_SWEPT = (None, "stage", "dose")  # the last two have plots of their own


class Plot(NamedTuple):
    names: tuple[str, ...]
    section: str
    caption: str
    figure: Figure
    folded: bool = False


def plots(systems: Sequence[System], findings: Findings) -> Iterator[Plot]:
    """The first one leads the page."""
    if findings.reader_study and (readings := systems[0].readings):
        for name, caption, figure in reader_figures(readings, findings.reader_study):
            yield Plot((name,), "figures", caption, figure)
        return
    of_dose, others = [*_of_a_study(findings)], [*_of_runs(systems, findings)]
    yield from of_dose + others if asks_about_dose(findings) else others + of_dose


def _of_a_study(findings: Findings) -> Iterator[Plot]:
    judge, curves = first_judge(findings), findings.dose_curves or []
    if judge and any(curve.observer == judge for curve in curves):
        by_insert = any(curve.insert and curve.observer == judge for curve in curves)
        caption = f"Detectability against dose{', averaged over the inserts' * by_insert}"
        figure = study_plots.dose_figure(findings, judge, False)
        yield Plot(("dose",), "dose", f"{caption}. Lines are the fitted curves", figure)
        if by_insert:
            figure = study_plots.dose_figure(findings, judge, True)
            yield Plot(("dose-by-insert",), "dose", "Each insert against dose", figure)
    linear = [name for name, x in findings.runs[0].observers.items() if x.threshold_contrast]
    shared = [name for name in linear if all(name in run.observers for run in findings.runs)]
    if shared and has_contrast_detail(findings):
        name = judge if judge in shared else shared[0]
        figure = study_plots.contrast_detail_figure(Design(findings.runs), name)
        caption = f"Contrast-detail curves of {name}. Lower is better"
        yield Plot(("contrast-detail",), "dose", caption, figure)
    if any(run.fourier for run in findings.runs):
        caption = "The NPS, the TTF, and the d′ that they predict against the NPW observer's"
        yield Plot(("fourier",), "fourier", caption, study_plots.fourier_figure(findings.runs))


def _of_runs(systems: Sequence[System], findings: Findings) -> Iterator[Plot]:
    runs, localizes = findings.runs, any(system.localizes for system in systems)
    areas = [area for area in systems[0].areas if all(area in system.areas for system in systems)]
    design = Design(runs)
    if found := findings.optimisation:
        caption = "The search, on cases of its own. A star marks its choice"
        yield Plot(("optimisation",), "figures", caption, path_figure(found.optima))
    if (best := findings.best_point) and len(design.keys) == 2:
        yield Plot(("grid",), "figures", "The grid, with its best point", heat_map(design, best))
    if findings.stages:
        caption = "Detectability and efficiency along the chain. Efficiency's intervals are paired"
        yield Plot(("stages",), "figures", caption, stages_figure(findings))
    if (key := design.swept or (INSERT if INSERT in design.keys else None)) not in NOT_SWEPT:
        figure = _sweep(design, str(key), areas)
        yield Plot(("sweep",), "figures", f"Each observer against {key}", figure)
    elif len(systems) > 1 and not asks_about_dose(findings):
        figure = _side_by_side(runs, areas[0])
        yield Plot(("systems",), "figures", "Each system, with its intervals", figure)
    bands = f"curves. Up to {MAX_BANDS} in a panel get pointwise bands for the choice of cases"
    several = len(systems) > 1
    for area in (x for x in AREAS[:-1] if any(x in system.areas for system in systems)):
        figure, name = curves_figure(systems, findings, area), CURVES[area].name
        yield Plot((name,), "figures", f"{name.upper()} {bands}", figure, several)
    if "afroc" in areas:
        yield Plot(("froc",), "figures", "FROC curves", froc_figure(systems), several)
    names = ("roc",) if localizes else ("roc", "lroc")  # with one location they are the same
    yield Plot(names, "figures", f"ROC {bands}", curves_figure(systems, findings, "auc"), several)
    if several and (gaps := shown_differences(findings)[:MAX_BARS]):
        caption = "Differences between systems. One whose bar misses zero is significant"
        figure = _differences(gaps, areas)
        yield Plot(("differences",), "differences", caption, figure, asks_about_dose(findings))
    if len(runs) == 1 and (calibrated := _having(runs[0], "calibration")):
        caption = "Calibration: how often a class was the truth, against its posterior"
        yield Plot(("calibration",), "ideal_gap", caption, _calibration(calibrated))
    searches = {run.name: each for run in runs for each in _having(run, "learning").values()}
    if searches:
        caption = "The depth search. Numbers are depths"
        yield Plot(("depth-search",), "ideal_gap", caption, _depth_search(searches), several)


def _having(run: RunResult, key: str) -> dict[str, Any]:
    return {name: x for name, results in run.observers.items() if (x := getattr(results, key))}


def _sweep(design: Design, key: str, areas: list[str]) -> Figure:
    """One sweep has a line for each observer, and several have panels for each. Only the values
    of a number are joined."""
    numeric, sweeps = design.is_numeric(key) and key != INSERT, design.grouped(design.others(key))
    at = {str(value): value if numeric else n for n, value in enumerate(design.values(key))}
    rows: dict[str, dict[str, list[tuple[float, ObserverResult]]]] = {}
    for sweep, own in sweeps.items():
        for x, _, run in sorted((at[str(design.places[r.name][key])], r.name, r) for r in own):
            for name, results in run.observers.items():
                row, line = (name, sweep) if len(sweeps) > 1 else ("", name)
                rows.setdefault(row, {}).setdefault(line, []).append((x, results))

    shown = [(row, area) for row in rows for area in (areas[:1] if len(rows) > 1 else areas)]
    figure, grid = panels(len(shown), 4.4, 3.8)
    styles = styles_for(dict.fromkeys(line for lines in rows.values() for line in lines))
    for axes, (row, area) in zip(grid, shown, strict=True):
        for index, (name, points) in enumerate(rows[row].items()):
            aside = 0 if numeric else 0.6 * ((index + 0.5) / len(rows[row]) - 0.5)
            style = styles[name] | {"label": f" {name}"} | ({} if numeric else {"linestyle": ""})
            figures = [results.figures()[area] for _, results in points]
            with_bars(axes, [x + aside for x, _ in points], figures, style)
        if numeric and 0 < 8 * min(at.values()) <= max(at.values()):
            log_ticks(axes, list(at.values()))
        else:
            slanted: Any = {"rotation": 30, "ha": "right", "rotation_mode": "anchor"}
            axes.set_xticks(list(at.values()), list(at), **slanted if len("".join(at)) > 35 else {})
        axes.set(xlabel=key, ylabel=area.upper(), title=row)
    grid[0].legend(handlelength=3, fontsize=8)
    return figure


def _side_by_side(runs: Sequence[RunResult], area: str) -> Figure:
    runs, names = runs[:MAX_BARS], [*dict.fromkeys(x for run in runs for x in run.observers)]
    width, pitch = 5 + 0.08 * max(len(run.name) for run in runs), 0.2 + 0.1 * len(names)
    figure, (axes,) = panels(1, min(width, 11), 1.2 + min(pitch * len(runs), 8))
    styles = styles_for(names)
    for index, name in enumerate(names):
        aside = 0.7 * ((index + 0.5) / len(names) - 0.5)
        own = [
            (n + aside, run.observers[name]) for n, run in enumerate(runs) if name in run.observers
        ]
        values, errors = _bars([results.figures()[area] for _, results in own])
        style: dict[str, Any] = styles[name] | {"linestyle": "", "label": f" {name}"}
        axes.errorbar(values, [row for row, _ in own], xerr=errors, **style)
    axes.set_yticks(range(len(runs)), [run.name for run in runs])
    axes.set(xlabel=area.upper(), ylim=(len(runs) - 0.5, -0.5))
    figure.legend(loc="outside upper center", ncols=4, frameon=False)
    return figure


def _bars(results: Sequence[Interval]) -> tuple[np.ndarray, np.ndarray]:
    values = np.array([result.value for result in results])
    return values, np.abs(np.array([result.ci for result in results]).T - values)


def _differences(gaps: list[Comparison], areas: list[str]) -> Figure:
    labels = [pair_label(gap, several_runs=True) for gap in gaps]
    width = 3 + 0.08 * max(map(len, labels)) / len(areas)
    figure, grid = panels(len(areas), width, 0.9 + 0.25 * len(gaps), sharey=True)
    for axes, area in zip(grid, areas, strict=True):
        values, errors = _bars([gap.figures()[area] for gap in gaps])
        axes.errorbar(values, range(len(gaps)), xerr=errors, fmt="o", color="black", markersize=4)
        axes.axvline(0, color="grey", linewidth=1)
        axes.set(xlabel=f"Difference in {area.upper()}", ylim=(len(gaps) - 0.5, -0.5))
        axes.locator_params("x", nbins=4)
    grid[0].set_yticks(range(len(gaps)), labels)
    return figure


def _calibration(observers: dict[str, Calibration]) -> Figure:
    figure, (axes,) = panels(1, 4.6, 4.2)
    axes.plot([0, 1], [0, 1], color="grey", linewidth=0.8)
    styles = styles_for(observers)
    for name, bins in observers.items():
        used = np.array(bins.counts) >= MIN_IN_A_BIN
        points = (np.array(values)[used] for values in (bins.claimed, bins.observed))
        axes.plot(*points, label=f" {name}", **styles[name])
    axes.set(xlabel="Posterior probability", ylabel="Observed frequency", xlim=(0, 1), ylim=(0, 1))
    axes.legend(loc="upper left", handlelength=3)
    return figure


def _depth_search(searches: dict[str, Learning]) -> Figure:
    figure, (axes,) = panels(1, 4.6, 4.2)
    for index, (name, search) in enumerate(searches.items()):
        points = [(stage["images_seen"] / 1e6, stage["cross_entropy"]) for stage in search.stages]
        axes.plot(*zip(*points, strict=True), label=f" {name}", **line_style(index))
        for stage, point in zip(search.stages, points, strict=True):
            axes.annotate(str(stage["depth"]), point, (4, 4), textcoords="offset points", size=8)
    axes.set(xlabel="Images seen (millions)", ylabel="Validation cross-entropy")
    axes.margins(0.08)
    axes.legend(handlelength=3, fontsize=8)
    return figure
