"""The background interface."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from data_gen.covariance import Covariance
from data_gen.grid import Grid
from data_gen.streams import Stream
from data_gen.task import Split, block_size

# A normal variable falls this many standard deviations below its mean once in 1e12 draws.
NEVER_SEEN_SDS = 7
PROBE_IMAGES = 16


class Background(ABC):
    """The random part of the object. A subclass needs only `sample`.

    Example:
        >>> class Stripes(data_gen.Background):
        ...     def sample(self, grid, count, stream):
        ...         return 5 * stream.normal(count, 1, grid.size[1]).repeat(1, grid.size[0], 1)
        >>> data_gen.load_task("ct", {"background": Stripes()}).sample(4).images.shape
        torch.Size([4, 64, 64])
    """

    random: ClassVar[bool] = True
    gaussian: ClassVar[bool] = False
    costly: ClassVar[bool] = False
    """Whether drawing an image takes longer than learning from it, so that a bank pays."""
    static_shapes: ClassVar[bool] = False
    """Whether a draw never waits for the device to learn a shape or a value."""

    @abstractmethod
    def sample(self, grid: Grid, count: int, stream: Stream) -> Tensor:
        """Noiseless float32 images [count, *size], which the caller may change in place."""

    def on(self, grid: Grid) -> "Background":
        """This background made ready for a grid, for one that has files to read first."""
        return self

    def for_split(self, split: Split) -> "Background":
        """A finite set of backgrounds keeps a separate part for each split."""
        return self

    def groups_drawn(self, count: int, stream: Stream) -> np.ndarray | None:
        """Which of the images of `sample` are related, as a number for each; None if none are."""
        return None

    def examples(
        self, grid: Grid, count: int, stream: Stream, advance: Callable[[int], None] | None = None
    ) -> Tensor:
        """Up to `count` different backgrounds, drawn a block at a time."""
        images = torch.empty(count, *grid.size, device=grid.device)
        for index, block in enumerate(images.split(block_size(grid.size, grid.device))):
            block.copy_(self.sample(grid, len(block), stream.child(index)))
            if advance:
                advance(len(block))
        return images

    def moments(self, grid: Grid) -> tuple[Tensor, Covariance] | None:
        """The exact float64 mean and covariance, or None to have them estimated from samples."""
        return None

    def lowest(self, grid: Grid) -> float:
        """A value that no pixel falls below: by default, as far as a few draws show."""
        return self.sample(grid, PROBE_IMAGES, Stream("probe", device=grid.device)).min().item()

    def thinned(self, parts: int) -> "Background | None":
        """A background of which `parts` independent draws add up to one of these, and whose law
        has the symmetries of the field of view. None if there is no such thing."""
        return None
