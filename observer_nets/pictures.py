"""Many images as one picture."""

import math

import torch
from torch import Tensor

from data_gen import Task

MOST_TILES = 64


def task_pictures(task: Task, seed: int) -> dict[str, Tensor]:
    """A training image without a signal and one for each location, and the signals' strength."""
    images, _ = task.sample(min(16, task.location_count + 1), seed, "train")
    return {
        "sample images": tiled(images, signed=False),
        "signals": tiled(task.footprints().sqrt()),
    }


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
