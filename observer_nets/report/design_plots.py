"""The heat map of a grid, and the path of an optimisation."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from observer_nets.analysis.design import Design
from observer_nets.analysis.findings import TITLES, Best, Optimum
from observer_nets.report.styles import line_style, panels

MAX_TICKS = 10


def heat_map(design: Design, best: Best) -> Figure:
    down, across = design.keys
    rows, columns = ([*map(str, design.values(key))] for key in design.keys)
    cells = {
        name: (rows.index(str(place[down])), columns.index(str(place[across])))
        for name, place in design.places.items()
    }
    values = np.full((len(rows), len(columns)), np.nan)
    for run in design.runs:
        values[cells[run.name]] = run.observers[best.observer].figures()[best.figure].value
    figure, (axes,) = panels(1, 6, 4.6)
    image = axes.imshow(values, origin="lower", aspect="auto")
    figure.colorbar(image, label=f"{TITLES[best.figure]} of {best.observer}")
    for names, marker, label in (
        (best.tied, "o", "cannot be told from it"),
        ([best.run], "*", "best"),
    ):
        y, x = np.reshape([cells[name] for name in names], (-1, 2)).T
        axes.plot(x, y, marker, color="white", markeredgecolor="black", markersize=9, label=label)
    for axis, labels in ((axes.yaxis, rows), (axes.xaxis, columns)):
        step = -(-len(labels) // MAX_TICKS)
        axis.set_ticks(range(0, len(labels), step), labels[::step])
    axes.set(xlabel=across, ylabel=down)
    axes.grid(False)
    figure.legend(loc="outside upper center", ncols=2, frameon=False)
    return figure


def path_figure(optima: list[Optimum]) -> Figure:
    """For each observer: its figure at each trial, and against each number that was varied."""
    keys = [key for key, x in optima[0].best.items() if isinstance(x, int | float)][:2]
    figure, grid = panels(len(optima) * (1 + len(keys)), 4.4, 3.4)
    axes = iter(grid)
    for index, each in enumerate(optima):
        style: dict[str, Any] = line_style(index) | {"linestyle": ""}
        best = int(np.argmax(each.values))
        along = {"trial": range(1, len(each.values) + 1)}
        for name, x in (along | {key: [x[key] for x in each.path] for key in keys}).items():
            (own := next(axes)).plot(x, each.values, **style)
            own.plot(x[best], each.values[best], "*", color="black", markersize=12)
            own.set(xlabel=name, ylabel=TITLES.get(each.figure, "SNR"), title=each.observer)
    return figure
