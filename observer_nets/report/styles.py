"""How plots look. Lines have Okabe-Ito colours, and dashes and markers that differ in grey."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from observer_nets.analysis.interval import Interval

COLOURS = ("#0072B2", "#E69F00", "#009E73", "#000000", "#CC79A7", "#D55E00", "#56B4E9")
DASHES = ("-", "--", "-.", ":", (0, (8, 2, 1, 2, 1, 2)))
MARKERS = "os^Dv<>PX*h"

KNOWN = ["cnn", "jcqo", "eigen-cqo", "ho", "ideal", "cho-lg", "cho-dog", "cho-gabor", "npw", "npwe"]
KNOWN += ["score-io"]
# Names are never read as formulas, and journals ask for TrueType fonts.
RC: Any = {"text.parse_math": False, "pdf.fonttype": 42, "savefig.dpi": 200}


def line_style(index: int) -> dict[str, Any]:
    return {
        "color": COLOURS[index % len(COLOURS)],
        "linestyle": DASHES[index % len(DASHES)],
        "marker": MARKERS[index % len(MARKERS)],
        "markersize": 5,
        "markerfacecolor": "white",
        "linewidth": 1.6,
    }


# Our own observers look the same in every plot.
STYLES = {name: line_style(index) for index, name in enumerate(KNOWN)}


def styles_for(names: Iterable[str]) -> dict[str, dict[str, Any]]:
    listed = list(names)
    if set(listed) <= set(STYLES):
        return STYLES
    return {name: line_style(index) for index, name in enumerate(listed)}


def panels(count: int, width: float, height: float, **shared: Any) -> tuple[Figure, list[Axes]]:
    """A figure of so many panels, each of this size in inches."""
    columns = min(count, 2 if count == 4 else 3)
    rows = math.ceil(count / columns)
    figure = Figure(figsize=(width * columns, height * rows), layout="constrained")
    grid = list(figure.subplots(rows, columns, squeeze=False, **shared).flat)
    for axes in grid[count:]:
        axes.remove()
    for axes in grid[:count]:
        axes.grid(alpha=0.25)
    return figure, grid[:count]


def with_bars(
    axes: Axes, places: Any, figures: Sequence[Interval], style: dict[str, Any], most: float = 1e3
) -> None:
    """Values with their intervals. An open end is drawn to `most` times the value."""
    if figures:
        values, ends = np.array([x.value for x in figures]), np.array([x.ci for x in figures]).T
        ends = np.where(np.isinf(ends), np.sign(ends) * most * np.abs(values), ends)
        axes.errorbar(places, values, np.abs(ends - values), capsize=3, **style)


def log_ticks(axes: Axes, places: Sequence[float]) -> None:
    """A logarithmic x axis that names these places, or as many of them as have room."""
    axes.set_xscale("log")
    axes.minorticks_off()
    named, room = [places[0]], (places[-1] / places[0]) ** 0.09
    for place in places[1:]:
        named += [place] if place > room * named[-1] else []
    axes.set_xticks(named, [f"{x:.4g}" for x in named])
