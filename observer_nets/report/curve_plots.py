"""LROC and ROC curves with their bands."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from observer_nets import roc
from observer_nets.analysis.conclusion import first_judge
from observer_nets.analysis.design import SYSTEM, Design
from observer_nets.analysis.findings import (
    Findings,
    ObserverResult,
)
from observer_nets.analysis.system import ObserverRatings, System
from observer_nets.report.styles import panels as styled_panels
from observer_nets.report.styles import styles_for
from observer_nets.roc.figures import independent_cases

GRID = np.linspace(0, 1, 301) ** 2  # finer where curves are steep
MAX_BANDS = 3  # in one panel; more would hide the curves
MAX_LINES, MAX_PANELS = 8, 12
WIDTH, HEIGHT, LEGEND_LINE = 4.6, 4.2, 0.2  # inches
BELOW = {"loc": "upper center", "bbox_to_anchor": (0.44, -0.14)}


class Kind(NamedTuple):
    name: str
    height: str
    curves: Callable[[ObserverRatings], list[roc.Curve]]


CURVES = {
    "afroc": Kind(
        "afroc", "Fraction of lesions found",
        lambda rated: [roc.afroc_curve(x.marks) for x in rated.judged if x.marks],
    ),
    "aeroc": Kind(
        "eroc", "Expected utility",
        lambda rated: [roc.lroc_curve(x.estimates) for x in rated.judged if x.estimates],
    ),
    "alroc": Kind(
        "lroc", "Fraction found and localized",
        lambda rated: [*map(roc.lroc_curve, rated.ratings)],
    ),
    "auc": Kind("roc", "True-positive fraction", lambda x: [*map(roc.roc_curve, x.ratings)]),
}  # fmt: skip


class Line(NamedTuple):
    label: str
    rated: ObserverRatings
    results: ObserverResult


def curves_figure(systems: Sequence[System], findings: Findings, area: str) -> Figure:
    """One system's observers share a panel; several systems get a panel for
    each observer; and many get one for each point of a study, with its first observer."""
    panels: dict[str, dict[str, Line]] = {}
    design, judge = Design(findings.runs), first_judge(findings)
    across = [SYSTEM] if SYSTEM in design.keys else design.keys[:1]
    for index, (system, run) in enumerate(zip(systems, findings.runs, strict=True)):
        for name, rated in system.observers.items():
            panel, label = (name, system.name) if len(systems) > 1 else (system.name, name)
            if len(systems) > MAX_LINES and judge and name != judge:
                continue
            if len(systems) > MAX_LINES and design.others(*across):
                panel = f"{name}, {design.label(run.name, design.others(*across))}"
                label = design.label(run.name, across)
            elif len(systems) > MAX_LINES:
                panel = f"{name} ({1 + index // MAX_LINES})"
            if getattr(run.observers[name], area):
                panels.setdefault(panel, {})[label] = Line(label, rated, run.observers[name])
    panels = dict([*panels.items()][:MAX_PANELS])
    columns = min(len(panels), 2 if len(panels) == 4 else 3)
    rows, longest = math.ceil(len(panels) / columns), max(map(len, panels.values()))
    legend = LEGEND_LINE * longest + 0.45
    figure = Figure(figsize=(WIDTH * columns, (HEIGHT + legend) * rows))
    styles = styles_for(dict.fromkeys(name for lines in panels.values() for name in lines))
    for index, (title, lines) in enumerate(panels.items()):
        # Placed by hand, since a layout engine would draw everything twice.
        row, column = divmod(index, columns)
        left, bottom = WIDTH * column + 0.7, (HEIGHT + legend) * (rows - 1 - row) + legend + 0.5
        box = np.array([left, bottom, WIDTH - 0.9, HEIGHT - 0.85]) / np.tile(
            figure.get_size_inches(), 2
        )
        axes = figure.add_axes(tuple(box))
        axes.set_title(title, y=1)
        draw_curves(axes, lines, styles, area, findings.settings.level, BELOW)
    return figure


def froc_figure(systems: Sequence[System]) -> Figure:
    figure, (axes,) = styled_panels(1, WIDTH, HEIGHT)
    lines = {
        f"{system.name}, " * (len(systems) > 1) + name: rated.judged
        for system in systems[:MAX_LINES]
        for name, rated in system.observers.items()
    }
    rates = np.geomspace(1 / 64, 8, 100)
    styles = styles_for(lines)
    for label, judged in lines.items():
        heights = [roc.froc_curve(each.marks).at(rates) for each in judged if each.marks]
        axes.semilogx(rates, np.mean(heights, 0), label=f" {label}", markevery=0.2, **styles[label])
    axes.set_xticks([1 / 64, 1 / 8, 1, 8], ["1/64", "1/8", "1", "8"])
    axes.minorticks_off()
    axes.set(xlabel="False marks a case", ylabel=CURVES["afroc"].height, ylim=(0, 1.005))
    axes.legend(loc="lower right", handlelength=3, fontsize=8)
    return figure


def draw_curves(
    axes: Axes,
    lines: dict[str, Line],
    styles: dict[str, dict[str, Any]],
    area: str,
    level: float,
    legend: dict[str, Any],
) -> None:
    """With repeats, the curve and its band are the mean over the trainings."""
    for index, (name, (title, rated, results)) in enumerate(lines.items()):
        curves = CURVES[area].curves(rated)
        curve, style = curves[0], styles[name]
        if len(curves) > 1 or len(curve.fpf) > 4 * len(GRID):
            curve = roc.Curve(GRID, np.mean([each.at(GRID) for each in curves], axis=0))
        label = f" {title}: {getattr(results, area)}"
        axes.plot(*curve, label=label, markevery=(0.1 + 0.2 * index / len(lines), 0.2), **style)
        if len(lines) <= MAX_BANDS:
            counts = independent_cases(rated.ratings[0])
            band = np.mean([each.band(GRID, *counts, level) for each in curves], axis=0)
            axes.fill_between(GRID, band[0], band[1], color=style["color"], alpha=0.15, linewidth=0)
        if area == "auc" and (fit := results.proper_binormal) and fit.c is not None and fit.d_a:
            smooth = roc.ProperBinormal(fit.c, fit.d_a).curve()
            axes.plot(*smooth, color=style["color"], linewidth=0.7)
    axes.set(xlim=(0, 1), ylim=(0, 1.005), xlabel="False-positive fraction")
    axes.set_ylabel(CURVES[area].height)
    axes.xaxis.set_label_coords(0.5, -0.09)
    axes.yaxis.set_label_coords(-0.11, 0.5)
    axes.grid(alpha=0.25)
    axes.legend(
        title=f"{area.upper()} [{100 * level:g}% interval]",
        **legend,
        frameon=False,
        handlelength=3,
        fontsize=min(9, 520 / max(len(text) for text in axes.get_legend_handles_labels()[1])),
    )
