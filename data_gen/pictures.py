"""Stacks of images as grey levels, and as one picture."""

import math

import numpy as np
import torch
from torch import Tensor

MAX_TILES = 64


def grey(images: Tensor, signed: bool = True) -> Tensor:
    """Images as planes [N, H, W] from 0 (black) to 1: a volume's central plane, or a profile.

    Signed ones are each scaled to their own peak, with zero mid-grey; others share one scale.
    """
    planes = images[:MAX_TILES].detach().float().cpu()
    while planes.ndim > 3:
        planes = planes[:, planes.shape[1] // 2]
    planes = planes.reshape(len(planes), -1, planes.shape[-1])
    if signed:
        return (planes / planes.abs().amax((1, 2), keepdim=True)).nan_to_num() / 2 + 0.5
    return ((planes - planes.min()) / (planes.max() - planes.min())).nan_to_num()


def tiled(planes: Tensor | np.ndarray) -> np.ndarray:
    """Grey planes side by side in a square, as RGB bytes. One that is RGB already is left alone."""
    if planes.dtype == np.uint8:
        return np.asarray(planes)
    from torchvision.utils import make_grid  # it takes a second to import

    columns = math.ceil(math.sqrt(len(planes)))
    grid = make_grid(torch.as_tensor(planes)[:, None], columns, padding=1, pad_value=1)
    return (255 * grid).round().byte().movedim(0, -1).numpy()
