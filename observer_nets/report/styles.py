"""How lines look: Okabe-Ito colours, with dashes and markers that tell them apart in grey."""

from collections.abc import Iterable
from typing import Any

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
