"""Detectability and efficiency along the imaging chain."""

import numpy as np
from matplotlib.figure import Figure

from observer_nets.analysis.findings import Findings
from observer_nets.report.styles import styles_for

MAX_CHAINS = 6


def stages_figure(findings: Findings) -> Figure:
    """A row of panels for each set of data."""
    runs, results = {run.name: run for run in findings.runs}, findings.stages or []
    firsts = [*dict.fromkeys(each.first for each in results)][:MAX_CHAINS]
    figure = Figure(figsize=(9.2, 3.8 * len(firsts)), layout="constrained")
    styles = styles_for(dict.fromkeys(each.observer for each in results))
    for first, panels in zip(firsts, figure.subplots(len(firsts), 2, squeeze=False), strict=True):
        own = [each for each in results if each.first == first]
        stages = {each.run: each.stage for each in own}
        for index, (name, style) in enumerate(styles.items()):
            offset = 0.05 * (index - (len(styles) - 1) / 2)
            mine = [(list(stages).index(x.run) + offset, x) for x in own if x.observer == name]
            detectability = [(at, runs[x.run].observers[name].d_a) for at, x in mine]
            shares = [(at, x.efficiency) for at, x in mine if x.efficiency]
            for axes, points in zip(panels, (detectability, shares), strict=True):
                if finite := [(at, x.value, *x.ci) for at, x in points if np.isfinite(x.ci).all()]:
                    at, values, *ends = np.array(finite).T
                    label = f" {name}" + " (reads the data)" * (name == "ideal")
                    axes.errorbar(
                        at, values, np.abs(ends - values), capsize=3, label=label, **style
                    )
        reference = f"{own[0].reference} at {own[0].stage}"
        for axes, label in zip(panels, ("$d_A$", "Efficiency"), strict=True):
            axes.set_xticks(range(len(stages)), list(stages.values()))
            axes.set(xlim=(-0.4, len(stages) - 0.6), xlabel="Stage")
            axes.set_ylabel(label, parse_math=True)
            axes.grid(alpha=0.25)
        panels[0].set_title(first if len(firsts) > 1 else "")
        panels[1].set_title(f"Against {reference}", fontsize=10)
    figure.axes[0].legend(handlelength=3, fontsize=8)
    return figure
