"""Small views of a large image about a point, from fine and narrow to coarse and whole."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from data_gen.axes import Size, along_axes

PIXELS = 64**2  # of a frame
ZOOM = 4  # from one frame to the next
Centre = tuple[float, ...]


class Frame(NamedTuple):
    """A box of an image from `corner`, in `shape` bins that are each `step` pixels wide."""

    size: Size
    corner: Size
    shape: Size
    step: Size

    def of(self, images: Tensor) -> Tensor:
        axes = zip(self.corner, self.shape, self.step, strict=True)
        for axis, (first, count, step) in enumerate(axes, images.ndim - len(self.size)):
            images = images.narrow(axis, first, count * step).unflatten(axis, (count, step))
            images = images.mean(axis + 1)
        return images

    def place(self, centre: Centre) -> Centre:
        """A point of the image, in the frame's coordinates."""
        axes = zip(centre, self.corner, self.step, strict=True)
        return tuple((x - first + 0.5) / step - 0.5 for x, first, step in axes)

    def lifted(self, image: Tensor) -> Tensor:
        """One of the frame's images at full size: linear between bins, and zero outside."""
        matrices = []
        for length, first, count, step in zip(*self, strict=True):
            places = (torch.arange(length).to(image) - first + 0.5) / step - 0.5
            matrices.append((1 - (torch.arange(count) - places[:, None]).abs()).clamp(min=0))
        return along_axes(image, matrices)


def frames_about(size: Size, centre: Centre) -> list[Frame]:
    """The last one spans the image. There are none if the image is small itself."""
    size = size[-len(centre) :]
    side, frames = max(24, round(PIXELS ** (1 / len(size)))), list[Frame]()
    if math.prod(size) <= 2.5 * side ** len(size):
        return frames
    for level in range(1 + math.ceil(math.log(max(size) / side, ZOOM))):
        step = tuple(min(ZOOM**level, math.ceil(n / side)) for n in size)
        shape = tuple(min(side, n // each) for n, each in zip(size, step, strict=True))
        spans = (count * each for count, each in zip(shape, step, strict=True))
        axes = zip(centre, spans, size, strict=True)
        corner = tuple(min(max(0, round(x - span / 2)), n - span) for x, span, n in axes)
        frames.append(Frame(size, corner, shape, step))
    return frames
