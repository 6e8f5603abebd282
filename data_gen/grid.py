"""The pixel grid of a simulation."""

from dataclasses import dataclass

import torch
from torch import Tensor

from data_gen.axes import Size
from data_gen.imaging.blur import Blur


@dataclass(frozen=True)
class Grid:
    """Pixel centres 0 … n−1 on the field of view [−0.5, n−0.5), on which a background is drawn.

    Args:
        size: The number of pixels along each axis.
        blur: The first stage of the imaging chain, through which objects are seen.
        device: Where images are made.

    Example:
        >>> data_gen.load_task("lumpy").grid.size
        (64, 64)
    """

    size: Size
    blur: Blur
    device: torch.device

    def constant(self, value: float) -> Tensor:
        """A float64 image with one value everywhere."""
        return value * torch.ones(self.size, dtype=torch.float64, device=self.device)

    def pixels(self, axis: int) -> Tensor:
        """The float64 coordinates of the pixel centres along an axis."""
        return torch.arange(self.size[axis], dtype=torch.float64, device=self.device)
