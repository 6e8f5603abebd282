"""The plots of a phantom study: detectability against dose, contrast-detail, NPS and TTF."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from observer_nets.analysis.design import DOSES, Design
from observer_nets.analysis.dose_claim import leading, percent
from observer_nets.analysis.findings import THRESHOLD, DoseCurve, DoseSaving, Findings, RunResult
from observer_nets.report.styles import line_style, log_ticks, panels, with_bars

MAX_PANELS, MAX_LINES = 12, 8


def dose_figure(findings: Findings, observer: str, by_insert: bool) -> Figure:
    curves: dict[str | None, list[DoseCurve]] = {}
    for curve in findings.dose_curves or ():
        if curve.observer == observer and bool(curve.insert) == by_insert:
            curves.setdefault(curve.insert, []).append(curve)
    systems = [*dict.fromkeys(x.system for own in curves.values() for x in own)]
    size = (3.8, 3.0) if by_insert else (5.6, 3.9)
    figure, grid = panels(min(len(curves), MAX_PANELS), *size, sharey=True)
    for axes, (insert, own) in zip(grid, curves.items(), strict=False):
        for curve in own:
            style = line_style(index := systems.index(curve.system))
            doses = np.array(curve.doses, float)
            aside = 1.015 ** (2 * index + 1 - len(systems))  # or the bars would hide each other
            with_bars(axes, doses * aside, curve.d_prime, style | {"linestyle": "none"})
            order, fine = doses.argsort(), np.geomspace(doses.min(), doses.max(), 60)
            logs = np.log(np.clip(curve.fitted, 1e-9, None))[order]
            smooth = np.exp(np.interp(np.log(fine), np.log(doses[order]), logs))
            axes.plot(fine, smooth, color=style["color"], linestyle=style["linestyle"])
            axes.plot([], label=f" {curve.system}", **style)
        log_ticks(axes, sorted({x for curve in own for x in curve.doses}))
        axes.set(xlabel=own[0].setting, ylabel=f"d′ of {observer}", title=insert or "")
    if len(systems) > 1:
        grid[0].legend(handlelength=3, fontsize=9)
    savings = leading([x for x in findings.dose_saving or () if x.observer == observer])
    if len(savings) == 1 and not by_insert:
        _mark(grid[0], savings[0])
    return figure


def _mark(axes: Axes, saving: DoseSaving) -> None:
    if saving.doses and saving.d_prime and saving.value is not None:
        own, other = ((dose, saving.d_prime) for dose in saving.doses)
        axes.annotate("", own, other, arrowprops={"arrowstyle": "->", "linewidth": 1.4})
        middle = math.sqrt(own[0] * other[0]), saving.d_prime
        text = f"{percent(saving.value)} less dose"
        axes.annotate(text, middle, (0, 4), textcoords="offset points", ha="center", weight="bold")


def contrast_detail_figure(design: Design, observer: str) -> Figure:
    """A panel for each dose, and a line for each system."""
    key = design.dose
    doses = design.values(key)[:: 1 if DOSES[key] > 0 else -1][-MAX_PANELS:] if key else [None]
    lines = design.grouped(design.others(key, *design.inserts))
    figure, grid = panels(len(doses), 3.8, 3.2, sharey=True)
    for axes, dose in zip(grid, doses, strict=True):
        sizes: set[float] = set()
        for index, (name, runs) in enumerate([*lines.items()][:MAX_LINES]):
            points = [
                (run.signal.diameter_mm or run.signal.diameter, found)
                for run in runs
                if run.signal and design.places[run.name].get(key or "") == dose
                if (found := run.observers[observer].threshold_contrast) and found.value < math.inf
            ]
            points.sort(key=lambda point: point[0])
            sizes |= {float(f"{x:.2g}") for x, _ in points}
            style = line_style(index) | {"label": f" {name}"}
            with_bars(axes, [x for x, _ in points], [y for _, y in points], style, most=30)
        in_mm = all(run.signal and run.signal.diameter_mm for run in design.runs)
        log_ticks(axes, sorted(sizes) or [1])
        axes.set(xlabel=f"Diameter ({'mm' if in_mm else 'pixels'})", yscale="log")
        axes.set(ylabel=f"Contrast for d′ = {THRESHOLD:g}", title=f"{key}={dose}" if key else "")
        axes.yaxis.set_major_formatter("{x:g}")
    if len(lines) > 1:
        grid[-1].legend(handlelength=3, fontsize=8)
    return figure


def fourier_figure(runs: Sequence[RunResult]) -> Figure:
    """A line for each scan, from the region that gave its TTF; and both routes' d′."""
    found = [(run, run.fourier) for run in runs if run.fourier]
    scans = {repr(run.settings or run.name): (run, x) for run, x in reversed(found)}
    scans |= {
        repr(run.settings or run.name): (run, x) for run, x in found if x.ttf_from == run.name
    }
    figure, (noise, transfer, both) = panels(3, 3.8, 3.6)
    shown = sorted(scans.values(), key=lambda each: [x for x, _ in found].index(each[0]))
    for index, (run, x) in enumerate(shown[-MAX_LINES:]):
        style: dict[str, Any] = line_style(index) | {"marker": ""}
        label = f" {run.name.partition('/insert=')[0]}"
        noise.plot(x.nps.frequencies, x.nps.values, label=label, **style)
        if x.ttf:
            f, values, se = map(np.array, (x.ttf.frequencies, x.ttf.values, x.ttf.se))
            transfer.plot(f, values, **style)
            transfer.fill_between(
                f, values - se, values + se, color=style["color"], alpha=0.12, lw=0
            )
    unit = found[0][1].length_unit
    noise.set(xlabel=f"Cycles a {unit}", ylabel=f"NPS (value² {unit}²)", ylim=(0, None))
    transfer.set(xlabel=f"Cycles a {unit}", ylabel="TTF ± its standard error", ylim=(0, None))
    transfer.set_ylim(top=min(2, transfer.get_ylim()[1]))
    for agrees, colour in ((True, "black"), (False, "#D55E00")):
        own = [
            (x.d_prime, run.observers.get("npw")) for run, x in found if x.agrees_with_npw is agrees
        ]
        points = [(x, y.d_prime) for x, y in own if x and y and y.d_prime]
        style = {"color": colour, "marker": "o" if agrees else "X", "linestyle": "none", "lw": 0.8}
        with_bars(both, [x for x, _ in points], [y for _, y in points], style)
    both.axline((0, 0), slope=1, color="grey", linewidth=0.8)
    both.set(xlabel="Fourier d′", ylabel="d′ of npw")
    if len(shown) > 1:
        figure.legend(loc="outside lower center", ncols=3, fontsize=8, frameon=False)
    return figure
