"""The pixel grid of a simulation."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from data_gen.axes import Size, Spacing
from data_gen.imaging.blur import Blur


@dataclass(frozen=True)
class Grid:
    """Pixel centres 0 … n−1 on the field of view [−0.5, n−0.5), on which a background is drawn.

    Args:
        size: The number of pixels along each axis, after the number of channels if there are any.
        blur: The first stage of the imaging chain, through which objects are seen.
        device: Where images are made.
        spacing: The step along each axis of space. Lengths are in widths of a pixel.

    Example:
        >>> data_gen.load_task("lumpy").grid.size
        (64, 64)
    """

    size: Size
    blur: Blur
    device: torch.device
    spacing: Spacing = (1.0, 1.0)

    @property
    def space(self) -> "Grid":
        """The grid of one channel, on which objects are drawn."""
        return replace(self, size=self.size[-len(self.spacing) :])

    @property
    def is_square_plane(self) -> bool:
        """Whether it is one channel of two axes, with square pixels."""
        return len(self.size) == 2 and self.spacing == (1, 1)

    def constant(self, value: float) -> Tensor:
        """A float64 image with one value everywhere."""
        return value * torch.ones(self.size, dtype=torch.float64, device=self.device)

    def pixels(self, axis: int) -> Tensor:
        """The float64 coordinates of the pixel centres along an axis of space, in pixel widths."""
        index = torch.arange(self.space.size[axis], dtype=torch.float64, device=self.device)
        return index * self.spacing[axis]
