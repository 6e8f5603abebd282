"""What an observer may not know of a signal, besides whether it is there: its place, its number,
and a value to estimate."""

import math
from collections.abc import Sequence
from typing import Annotated, NamedTuple

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from data_gen.axes import Size, Spacing, offsets, per_image
from data_gen.errors import InputError
from data_gen.settings import IN_PIXELS, NonNegative, Number, Positive, Settings
from data_gen.streams import Stream

POSITION = "position"
DATASET_TOLERANCE = 3.0  # in pixels, unless an evaluation is given another
RAREST = 1e-7  # of the numbers of lesions that are drawn
Ends = tuple[tuple[int, int], ...]  # the start and stop of a box along each axis
Distance = Annotated[NonNegative, IN_PIXELS]


class Search(Settings):
    """The signal is at any pixel that is `margin` or more inside the edges. A mark within
    `tolerance` of it is correct."""

    margin: Distance
    tolerance: Distance

    def region(self, size: Size, spacing: Spacing) -> "SearchRegion":
        margins = [math.ceil(self.margin / step - 1e-9) for step in spacing]
        if any(2 * margin >= n for margin, n in zip(margins, size, strict=True)):
            raise InputError(
                f"locations.margin: {self.margin:g} leaves no room in the size {list(size)}"
            )
        ends = tuple((margin, n - margin) for margin, n in zip(margins, size, strict=True))
        return SearchRegion(size, ends, self.tolerance, spacing)


class SearchRegion(NamedTuple):
    """Where a signal may be. Distances are in widths of a pixel."""

    size: Size  # of the object
    ends: Ends
    tolerance: float
    spacing: Spacing

    @property
    def box(self) -> tuple[slice, ...]:
        return tuple(slice(*each) for each in self.ends)

    @property
    def centre(self) -> tuple[int, ...]:
        return tuple(n // 2 for n in self.size)

    @property
    def pixels(self) -> int:
        return math.prod(stop - start for start, stop in self.ends)

    def draw(self, count: int, stream: Stream) -> Tensor:
        """Positions [count, axes]."""
        return torch.stack([a + stream.indices(b - a, count) for a, b in self.ends], 1)

    def ball(self, radius: float) -> Tensor:
        """The displacements [axes, *sides] of the pixels about one, as far as a radius."""
        each = zip(self.spacing, self.ends, strict=True)
        reach = [min(int(radius / step + 1e-9), stop - start - 1) for step, (start, stop) in each]
        return offsets(tuple(2 * x + 1 for x in reach), reach, self.spacing)


class Lesions(Settings):
    """A case with a signal has a Poisson number of them, given that it has at least one."""

    poisson: Annotated[Positive, Field(le=20)]

    def survival(self) -> list[float]:
        """The chance that such a case has at least 1, 2, … of them."""
        counts = np.arange(1, 100)
        chances = np.exp(np.cumsum(np.log(self.poisson / counts)))
        tails = chances[::-1].cumsum()[::-1] / chances.sum()
        return tails[tails > RAREST].tolist()


class Estimation(Settings):
    """An estimate is worth exp(−error²/(2·width²))."""

    parameter: str
    width: Annotated[Number, Field(gt=0), IN_PIXELS]

    def utility(self, errors: Tensor) -> Tensor:
        return (-0.5 * (errors / self.width) ** 2).exp()


def add_patches(
    images: Tensor, patches: Tensor, corners: Tensor, rows: Tensor | None = None
) -> None:
    """Add a patch to each image, or to some rows, from its corner. What lies outside is lost."""
    rows, axes = (
        torch.arange(len(images), device=images.device) if rows is None else rows,
        corners.shape[1],
    )
    index = per_image(rows, images)
    for axis, (length, side) in enumerate(zip(images.shape[1:], patches.shape[1:], strict=True)):
        at = corners[:, axis, None] + torch.arange(side, device=images.device)
        at = at.view(len(rows), *(side if n == axis else 1 for n in range(axes)))
        patches = patches * ((at >= 0) & (at < length))
        index = index * length + at.clamp(0, length - 1)
    images.view(-1).scatter_add_(0, index.flatten(), patches.flatten())


def support(energy: Tensor, share: float) -> Sequence[slice]:
    """The smallest box that leaves out at most this share of the energy at each side."""
    box = []
    for axis in range(energy.ndim):
        along = energy.movedim(axis, 0).reshape(energy.shape[axis], -1).sum(1).double()
        before, after = (
            int((x.cumsum(0) <= share * along.sum()).sum()) for x in (along, along.flip(0))
        )
        box.append(slice(before, len(along) - after) if along.any() else slice(0, 1))
    return box
