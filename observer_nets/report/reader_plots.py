"""A reader study's plots: a forest of the readers, and their average curves."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from observer_nets.analysis.readers.findings import Average, ReaderStudyResult
from observer_nets.analysis.system import Readings
from observer_nets.report.curve_plots import GRID
from observer_nets.report.styles import line_style
from observer_nets.roc.readers.design import in_order
from observer_nets.roc.readers.figures import CURVES

MAX_GAPS = 3  # panels of differences
MAX_THIN = 24  # readers' own curves
AVERAGE = None  # the row of the averages


def reader_figures(
    readings: Readings, study: ReaderStudyResult
) -> Iterator[tuple[str, str, Figure]]:
    """Each with the name of its file and its caption."""
    caption = "Each reader's figure with its interval over cases, and below them the average's"
    if study.differences or study.readers > 1:
        yield "forest", caption, _forest(study)
    for curve in dict.fromkeys([study.curve, *["froc"] * ("froc" in study.curve)]):
        figure = Figure(figsize=(4.8, 4.6), layout="constrained")
        draw_average_curves(figure.subplots(), readings, study, curve)
        averaged = ", averaged in height. Thin lines are single readers" * (study.readers > 1)
        yield curve.strip("w1"), f"{CURVES[curve].title} curves{averaged}", figure


def _forest(study: ReaderStudyResult) -> Figure:
    gaps = study.differences if len(study.differences) <= MAX_GAPS else []
    panels: dict[str, dict[str, Average]] = {study.title: study.modalities}
    panels |= {f"{gap.a} - {gap.b}": {"": gap} for gap in gaps}
    sampled = [x for x in study.modalities.values() if len(x.readers) > 1]
    readers = in_order(reader for x in sampled for reader in x.readers)
    rows = {reader: row for row, reader in enumerate([*readers, AVERAGE])}
    pitch = 0.12 + 0.07 * len(study.modalities)
    size = 1.6 + 2.9 * len(panels), 1.5 + min(pitch * len(rows), 14)
    figure = Figure(figsize=size, layout="constrained")
    grid = figure.subplots(1, len(panels), sharey=True, squeeze=False)[0]
    for axes, (title, averages) in zip(grid, panels.items(), strict=True):
        for index, (name, average) in enumerate(averages.items()):
            style: dict[str, Any] = line_style(index) | {"linestyle": "none", "linewidth": 1}
            style |= {} if name else {"color": "black"}
            offset = 0.7 * ((index + 0.5) / len(averages) - 0.5)
            own = [(rows[key], x) for key, x in average.readers.items() if key in rows]
            bold = {"markerfacecolor": style["color"], "linewidth": 2.2, "label": f" {name}"}
            for row, x, more in [*((*each, {}) for each in own), (rows[AVERAGE], average, bold)]:
                ends = np.abs(np.clip(x.ci, -1e3, 1e3) - x.value)[:, None]
                axes.errorbar(x.value, row + offset, xerr=ends, **style | more)
        if "" in averages:
            axes.axvline(0, color="grey", linewidth=1)
        axes.axhspan(len(readers) - 0.5, len(readers) + 0.5, color="0.93", zorder=0)
        axes.set(xlabel=title, ylim=(len(readers) + 0.5, -0.5))
        axes.locator_params("x", nbins=5)
        axes.grid(alpha=0.25, axis="x")
    grid[0].set_yticks([*rows.values()], [*(name[:24] for name in readers), "average"])
    grid[0].set_ylabel("Reader")
    lines = grid[0].get_legend_handles_labels()
    figure.legend(*lines, loc="outside upper center", ncols=3, frameon=False)
    return figure


def draw_average_curves(
    axes: Axes, readings: Readings, study: ReaderStudyResult, curve: str
) -> None:
    """The area under an average is the mean of the readers' areas."""
    kind = CURVES[curve]
    curves = {key: kind.of(reading) for key, reading in readings.each.items()}
    end = max(each.fpf[np.isfinite(each.fpf)].max() for each in curves.values()) or 1
    grid = GRID * (min(end, 8) if curve == "froc" else 1)
    for index, (name, average) in enumerate(study.modalities.items()):
        heights = np.array([curves[name, reader].at(grid) for reader in average.readers])
        style, every = line_style(index), (0.1 + 0.2 * index / len(study.modalities), 0.2)
        if len(heights) > 1 and len(curves) <= MAX_THIN:
            axes.plot(grid, heights.T, color=style["color"], linewidth=0.5, alpha=0.4)
        axes.plot(grid, heights.mean(axis=0), label=f" {name}: {average}", markevery=every, **style)
    axes.set(xlim=(0, grid[-1]), ylim=(0, 1.005), xlabel=kind.x, ylabel=kind.y)
    axes.grid(alpha=0.25)
    axes.legend(title=study.title, loc="lower right", handlelength=3, fontsize=9)
