"""Stacks of images as grey levels, and as one picture."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from data_gen.axes import Spacing

MAX_TILES = 64


def grey(
    images: Tensor, signed: bool = True, centres: Sequence[Any] | None = None, spacing: Spacing = ()
) -> Tensor:
    """Images as planes [N, H, W] from 0 (black) to 1. A volume shows three planes through its
    centre, by default its strongest voxel, and channels lie one below the other.

    Signed ones are each scaled to their own peak, with zero mid-grey; others share one scale.
    """
    planes = images[:MAX_TILES].detach().float().cpu()
    spacing = spacing or (1.0,) * min(3, planes.ndim - 1)
    if len(spacing) == 3:
        volumes = planes.reshape(len(planes), -1, *planes.shape[-3:])
        centres = centres or [
            np.unravel_index(x.abs().numpy().argmax(), x.shape)[1:] for x in volumes
        ]
        planes = torch.stack([_sections(*x, spacing) for x in zip(volumes, centres, strict=False)])
    planes = planes.reshape(len(planes), -1, planes.shape[-1])
    if signed:
        return (planes / planes.abs().amax((1, 2), keepdim=True)).nan_to_num() / 2 + 0.5
    return ((planes - planes.min()) / (planes.max() - planes.min())).nan_to_num()


def _sections(volumes: Tensor, centre: Sequence[float], spacing: Spacing) -> Tensor:
    """For each channel the slice, the cut along the row and that along the column, side by side
    and in true proportion, with a line between them."""
    z, y, x = (math.floor(at + 0.5) for at in centre)
    depth, height, width = (round(n * s) for n, s in zip(volumes.shape[1:], spacing, strict=True))
    cuts = [
        torch.nn.functional.interpolate(cut[None], size, mode="nearest-exact")[0]
        for cut, size in (
            (volumes[:, z], (height, width)),
            (volumes[:, :, y], (depth, width)),
            (volumes[..., x], (depth, height)),
        )
    ]
    pad, top = torch.nn.functional.pad, max(cut.max().item() for cut in cuts)
    framed = [pad(cut, (1, 0, 0, max(depth, height) - cut.shape[1]), value=top) for cut in cuts]
    return torch.cat(framed, -1)[..., 1:]


def tiled(planes: Tensor | np.ndarray) -> np.ndarray:
    """Grey planes side by side in a square, as RGB bytes. One that is RGB already is left alone."""
    if planes.dtype == np.uint8:
        return np.asarray(planes)
    from torchvision.utils import make_grid  # it takes a second to import

    columns = math.ceil(math.sqrt(len(planes)))
    grid = make_grid(torch.as_tensor(planes)[:, None], columns, padding=1, pad_value=1)
    return (255 * grid).round().byte().movedim(0, -1).numpy()
