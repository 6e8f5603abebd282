"""Many images as one picture."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from data_gen import Task
from data_gen.files.collection import Collection, window_of
from data_gen.files.stack import Stack

MOST_TILES = 64
MOST_AVERAGED = 100


def task_pictures(task: Task, seed: int) -> dict[str, Tensor]:
    """A training image without a signal and one for each location, and the signals' strength."""
    images, _ = task.sample(min(16, task.location_count + 1), seed, "train")
    return {
        "sample images": tiled(images, signed=False),
        "signals": tiled(task.footprints().sqrt()),
    }


def collection_pictures(collection: Collection) -> dict[str, Tensor]:
    classes = range(min(MOST_TILES, len(collection.locations)) + 1)
    rows = [(collection.labels == label).nonzero()[0][:MOST_AVERAGED] for label in classes]
    means = torch.stack([collection.images[own].mean(0) for own in rows])
    samples = collection.images[np.concatenate([own[: 3 if len(rows) == 2 else 1] for own in rows])]
    return {
        "sample images, first without a signal": tiled(samples, signed=False),
        "mean difference": tiled(means[1:] - means[0]),
    }


def regions_picture(
    stack: Stack, regions: Sequence[tuple[float, float, int]], own: tuple[float, float, int]
) -> np.ndarray:
    """The mean image with each region outlined, in RGB. Its grey scale suits the regions."""
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.figure import Figure
    from matplotlib.patches import Rectangle

    mean = stack.read(0, min(len(stack), MOST_AVERAGED)).mean(0, dtype=np.float64)
    windows = [window_of(region, stack) for region in regions]
    low, high = np.percentile(np.concatenate([mean[w].ravel() for w in windows]), [0.2, 99.8])
    figure = Figure(figsize=(5, 5), dpi=130, layout="constrained")
    axes = figure.subplots()
    axes.imshow(mean, cmap="gray", vmin=low, vmax=high)
    for number, (region, (rows, columns)) in enumerate(zip(regions, windows, strict=True), 1):
        corner, dashes = (
            (columns.start - 0.5, rows.start - 0.5),
            "-" if tuple(region) == own else ":",
        )
        axes.add_patch(
            Rectangle(corner, region[2], region[2], fill=False, color="#E69F00", ls=dashes, lw=1.5)
        )
        axes.annotate(
            str(number), corner, (0, 3), textcoords="offset points", color="#E69F00", weight="bold"
        )
    axes.set(xlabel="Column", ylabel="Row")
    (canvas := FigureCanvasAgg(figure)).draw()
    return np.array(canvas.buffer_rgba())[..., :3]


def tiled(images: Tensor, signed: bool = True) -> Tensor:
    """Images [N, H, W] in a square, from 0 (black) to 1. Signed ones are each scaled to their own
    peak, with zero mid-grey; others share one scale."""
    images = images[:MOST_TILES].detach().float().cpu()
    if signed:
        grey = (images / images.abs().amax((1, 2), keepdim=True)).nan_to_num() / 2 + 0.5
    else:
        grey = ((images - images.min()) / (images.max() - images.min())).nan_to_num()
    columns = math.ceil(math.sqrt(len(images)))
    framed = torch.nn.functional.pad(grey, (1, 1, 1, 1, 0, -len(images) % columns), value=1.0)
    return framed.unflatten(0, (-1, columns)).transpose(1, 2).flatten(2).flatten(0, 1)
