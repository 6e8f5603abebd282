"""Every plot of an evaluation."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from observer_nets.analysis.design import Design
from observer_nets.analysis.findings import (
    Calibration,
    Findings,
    Interval,
    Learning,
    ObserverResult,
    RunResult,
)
from observer_nets.analysis.system import System
from observer_nets.report.curve_plots import MAX_BANDS, curves_figure
from observer_nets.report.reader_plots import reader_figures
from observer_nets.report.stage_plot import stages_figure
from observer_nets.report.styles import line_style, styles_for
from observer_nets.report.tables import pair_label, shown_differences

MIN_IN_A_BIN = 20


class Plot(NamedTuple):
    names: tuple[str, ...]
    section: str
    caption: str
    figure: Figure


def plots(systems: Sequence[System], findings: Findings) -> Iterator[Plot]:
    if findings.reader_study and (readings := systems[0].readings):
        for name, caption, figure in reader_figures(readings, findings.reader_study):
            yield Plot((name,), "figures", caption, figure)
        return
    runs, localizes = findings.runs, any(system.localizes for system in systems)
    areas = ["alroc", "auc"] if all(system.localizes for system in systems) else ["auc"]
    titles = {name: each.title for system in systems for name, each in system.observers.items()}
    if findings.stages:
        caption = "Detectability and efficiency along the chain. Efficiency's intervals are paired"
        yield Plot(("stages",), "figures", caption, stages_figure(findings, titles))
    if (design := Design(runs)).swept not in (None, "stage"):
        yield Plot(
            ("sweep",), "figures", "Each observer along the sweep", _sweep(design, areas, titles)
        )
    bands = f"curves. Up to {MAX_BANDS} in a panel get pointwise bands for the choice of cases"
    if localizes:
        yield Plot(("lroc",), "figures", f"LROC {bands}", curves_figure(systems, findings, "alroc"))
    names = ("roc",) if localizes else ("roc", "lroc")  # with one location they are the same
    yield Plot(names, "figures", f"ROC {bands}", curves_figure(systems, findings, "auc"))
    if len(systems) > 1 and shown_differences(findings):
        yield Plot(("differences",), "differences", "Differences", _differences(findings, areas))
    if len(runs) == 1 and (calibrated := _having(runs[0], "calibration")):
        caption = "Calibration: how often a class was the truth, against its posterior"
        yield Plot(("calibration",), "ideal_gap", caption, _calibration(calibrated, titles))
    searches = {run.name: each for run in runs for each in _having(run, "learning").values()}
    if searches:
        caption = "The depth search. Numbers are depths"
        yield Plot(("depth-search",), "ideal_gap", caption, _depth_search(searches))


def _having(run: RunResult, key: str) -> dict[str, Any]:
    return {name: x for name, results in run.observers.items() if (x := getattr(results, key))}


def _panels(count: int, width: float, height: float, **options: bool) -> tuple[Figure, list[Axes]]:
    figure = Figure(figsize=(width, height), layout="constrained")
    panels = list(figure.subplots(1, count, squeeze=False, **options)[0])  # type: ignore[call-overload]
    for axes in panels:
        axes.grid(alpha=0.25)
    return figure, panels


def _bars(results: Sequence[Interval]) -> tuple[np.ndarray, np.ndarray]:
    values = np.array([result.value for result in results])
    return values, np.abs(np.array([result.ci for result in results]).T - values)


def _sweep(design: Design, areas: list[str], titles: dict[str, str]) -> Figure:
    """One sweep has a line for each observer. Several have a row of panels for each."""
    key = str(design.swept)
    numeric, sweeps = design.is_numeric(key), design.grouped(design.others(key))
    at = {str(value): value if numeric else n for n, value in enumerate(design.values(key))}
    rows: dict[str, dict[str, list[tuple[float, ObserverResult]]]] = {}
    for sweep, own in sweeps.items():
        for x, _, run in sorted((at[str(design.places[r.name][key])], r.name, r) for r in own):
            for name, results in run.observers.items():
                row, line = (name, sweep) if len(sweeps) > 1 else ("", name)
                rows.setdefault(row, {}).setdefault(line, []).append((x, results))

    panels = [(row, area) for row in rows for area in areas]
    columns = min(2, len(panels))
    height = math.ceil(len(panels) / columns)
    figure = Figure(figsize=(4.6 * columns, 3.9 * height), layout="constrained")
    styles = styles_for(dict.fromkeys(line for lines in rows.values() for line in lines))
    for index, (row, area) in enumerate(panels, 1):
        axes = figure.add_subplot(height, columns, index)
        for name, points in rows[row].items():
            bars, label = (
                _bars([results.figures()[area] for _, results in points]),
                f" {titles.get(name, name)}",
            )
            axes.errorbar([x for x, _ in points], *bars, capsize=3, label=label, **styles[name])
        if 0 < 8 * min(at.values()) <= max(at.values()):
            axes.set_xscale("log")
        axes.minorticks_off()
        axes.set_xticks(list(at.values()), list(at), rotation=0 if len("".join(at)) < 36 else 30)
        axes.set(xlabel=key, ylabel=area.upper(), title=titles.get(row, row))
        axes.grid(alpha=0.25)
    figure.axes[0].legend(handlelength=3, fontsize=8)
    return figure


def _differences(findings: Findings, areas: list[str]) -> Figure:
    gaps = shown_differences(findings)
    labels = [pair_label(gap, several_runs=True) for gap in gaps]
    width = 3 * len(areas) + 0.08 * max(map(len, labels))
    figure, panels = _panels(len(areas), width, 0.9 + 0.25 * len(gaps), sharey=True)
    for axes, area in zip(panels, areas, strict=True):
        values, errors = _bars([gap.figures()[area] for gap in gaps])
        axes.errorbar(values, range(len(gaps)), xerr=errors, fmt="o", color="black", markersize=4)
        axes.axvline(0, color="grey", linewidth=1)
        axes.set(xlabel=f"Difference in {area.upper()}", ylim=(len(gaps) - 0.5, -0.5))
        axes.locator_params("x", nbins=4)
    panels[0].set_yticks(range(len(gaps)), labels)
    return figure


def _calibration(observers: dict[str, Calibration], titles: dict[str, str]) -> Figure:
    figure, (axes,) = _panels(1, 4.6, 4.2)
    axes.plot([0, 1], [0, 1], color="grey", linewidth=0.8)
    styles = styles_for(observers)
    for name, bins in observers.items():
        used = np.array(bins.counts) >= MIN_IN_A_BIN
        points = (np.array(values)[used] for values in (bins.claimed, bins.observed))
        axes.plot(*points, label=titles.get(name, name), **styles[name])
    axes.set(xlabel="Posterior probability", ylabel="Observed frequency", xlim=(0, 1), ylim=(0, 1))
    axes.legend(loc="upper left", handlelength=3)
    return figure


def _depth_search(searches: dict[str, Learning]) -> Figure:
    figure, (axes,) = _panels(1, 4.6, 4.2)
    for index, (name, search) in enumerate(searches.items()):
        points = [(stage["images_seen"] / 1e6, stage["cross_entropy"]) for stage in search.stages]
        axes.plot(*zip(*points, strict=True), label=f" {name}", **line_style(index))
        for stage, point in zip(search.stages, points, strict=True):
            axes.annotate(str(stage["depth"]), point, (4, 4), textcoords="offset points", size=8)
    axes.set(xlabel="Images seen (millions)", ylabel="Validation cross-entropy")
    axes.margins(0.08)
    axes.legend(handlelength=3, fontsize=8)
    return figure
