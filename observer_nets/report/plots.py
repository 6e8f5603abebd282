"""The plot of LROC curves."""

from collections.abc import Mapping
from typing import Any

from matplotlib.figure import Figure

from observer_nets.report.summary import TITLES
from observer_nets.roc import Ratings, lroc_curve

# Okabe-Ito colours. The dashes tell curves apart in grey, and where one lies on another.
STYLES: dict[str, dict[str, Any]] = {
    "cnn": {"color": "#0072B2", "linestyle": "-", "linewidth": 2.0},
    "jcqo": {"color": "#E69F00", "linestyle": "--", "linewidth": 2.8},
    "eigen-cqo": {"color": "#009E73", "linestyle": "-.", "linewidth": 1.6},
    "ho": {"color": "#000000", "linestyle": ":", "linewidth": 1.6},
    "ideal": {"color": "#CC79A7", "linestyle": "-", "linewidth": 1.0},
}


def lroc_figure(ratings: Mapping[str, Ratings], run: Mapping[str, Any]) -> Figure:
    """`run` is an entry of the summary. With one location the curves are ROC curves."""
    binary = "alroc" not in next(iter(run["observers"].values()))
    area = "auc" if binary else "alroc"
    figure = Figure(figsize=(5, 4.6), dpi=150, layout="constrained")
    axes = figure.subplots()
    for name, rated in ratings.items():
        result = run["observers"][name][area]
        low, high = result["ci"]
        label = f"{TITLES.get(name, name)}: {result['value']:.3f} [{low:.3f}, {high:.3f}]"
        axes.plot(*lroc_curve(rated), label=label, **STYLES.get(name, {}))
    axes.set(
        xlim=(0, 1),
        ylim=(0, 1.005),
        xlabel="False-positive fraction",
        ylabel="True-positive fraction" if binary else "Fraction found and correctly localized",
    )
    axes.set_title(f"{run['name']}: {sum(run['cases'].values()):,} test images", parse_math=False)
    axes.grid(alpha=0.25)
    axes.legend(title=f"{area.upper()} [95% interval]", loc="best")
    return figure
