"""The picture that shows where the regions of interest lie."""

from collections.abc import Sequence

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

COLOUR = "#E69F00"


def regions_picture(
    mean: np.ndarray, windows: Sequence[tuple[slice, slice]], own: int
) -> np.ndarray:
    """The mean image with each window outlined, as RGB bytes. Its grey scale suits the windows."""
    low, high = np.percentile(np.concatenate([mean[w].ravel() for w in windows]), [0.2, 99.8])
    figure = Figure(figsize=(5, 5), dpi=130, layout="constrained")
    axes = figure.subplots()
    axes.imshow(mean, cmap="gray", vmin=low, vmax=high)
    for index, (rows, columns) in enumerate(windows):
        corner, side = (columns.start - 0.5, rows.start - 0.5), rows.stop - rows.start
        dashes = "-" if index == own else ":"
        axes.add_patch(Rectangle(corner, side, side, fill=False, color=COLOUR, ls=dashes, lw=1.5))
        axes.annotate(str(index + 1), corner, (0, 3), textcoords="offset points", color=COLOUR)
    axes.set(xlabel="Column", ylabel="Row")
    (canvas := FigureCanvasAgg(figure)).draw()
    return np.array(canvas.buffer_rgba())[..., :3]
