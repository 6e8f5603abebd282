"""Semi-online learning: a finite set of noiseless backgrounds, used again and again."""

from collections.abc import Callable
from typing import ClassVar

import torch
from torch import Tensor

from data_gen.backgrounds.base import Background
from data_gen.covariance import Covariance, ImageStack, SampleCovariance
from data_gen.imaging import Grid
from data_gen.spectrum import CosineSpectrum
from data_gen.streams import Stream


class Bank(Background):
    """Each draw is the sum of `parts` stored images.

    With one part these are plain backgrounds. With more, each is a thinned background, mirrored
    its own way: the sums follow the model's law exactly, and a small bank almost never repeats one.
    """

    recordable: ClassVar[bool] = True

    def __init__(
        self,
        model: Background,
        grid: Grid,
        count: int,
        parts: int,
        stream: Stream,
        advance: Callable[[int], None] | None = None,
    ) -> None:
        source = model if parts == 1 else model.thinned(parts)
        if source is None:
            raise ValueError("this background cannot be split into parts")
        self.parts = parts
        self.images = source.examples(grid, count, stream, advance)

    def sample(self, grid: Grid, count: int, stream: Stream) -> Tensor:
        picks = stream.indices(len(self.images), self.parts * count).view(-1, count)
        total = self.images.index_select(0, picks[0])
        for part in range(1, self.parts):
            total = total.flip(1 + part % 2).add_(self.images.index_select(0, picks[part]))
        return total


class SampledMoments:
    """A background's mean and covariance, estimated from a stack of its images."""

    def __init__(self, images: Tensor) -> None:
        stack = ImageStack(images, torch.arange(len(images)), images.device)
        self.mean, self._sample = stack.mean, SampleCovariance(stack)
        self._stationary = CosineSpectrum.estimate(stack.deviations())

    def shrunk(self, shrinkage: float) -> tuple[Tensor, Covariance]:
        """The moments, with this share of the covariance taken from its cosine spectrum."""
        return self.mean, (1 - shrinkage) * self._sample + shrinkage * self._stationary
