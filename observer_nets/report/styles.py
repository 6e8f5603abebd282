"""How lines look: Okabe-Ito colours, with dashes and markers that tell them apart in grey."""

from collections.abc import Iterable
from typing import Any

COLOURS = ("#0072B2", "#E69F00", "#009E73", "#000000", "#CC79A7", "#D55E00", "#56B4E9")
DASHES = ("-", "--", "-.", ":", (0, (8, 2, 1, 2, 1, 2)))
MARKERS = "os^Dv<>PX*h"

TITLES = {
    "cnn": "CNN-IO",
    "jcqo": "J-CQO",
    "eigen-cqo": "Eigen-CQO",
    "ho": "Scanning HO",
    "ideal": "Ideal",
    "cho-lg": "CHO, Laguerre-Gauss",
    "cho-dog": "CHO, DoG",
    "cho-gabor": "CHO, Gabor",
    "npw": "NPW",
    "npwe": "NPWE",
}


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
STYLES = {name: line_style(index) for index, name in enumerate(TITLES)}


def styles_for(names: Iterable[str]) -> dict[str, dict[str, Any]]:
    listed = list(names)
    if set(listed) <= set(STYLES):
        return STYLES
    return {name: line_style(index) for index, name in enumerate(listed)}
