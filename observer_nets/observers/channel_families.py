"""The field's fixed channels, as float64 images [L, *size] about a centre, and the eye filter.

In a volume the radius is that in three dimensions. Lengths are in widths of a pixel.
"""

import math
from typing import Annotated, Literal

import torch
from pydantic import Field
from torch import Tensor

from data_gen.axes import Size, Spacing, offsets
from data_gen.settings import Count, NonNegative, Positive, Settings

Centre = tuple[float, ...]
AboveOne = Annotated[Positive, Field(gt=1)]
Few = Annotated[Count, Field(le=100)]
WIDTHS_TRIED = 8


class LaguerreGauss(Settings):
    """exp(−πr²/a²)·L_j(2πr²/a²) for j = 0 … channels − 1, with the width a in pixels."""

    channels: Few = 5
    width: Positive | None = None

    def widths(self, size: Size) -> list[float]:
        """Those to choose among."""
        widest = max(4.0, 0.75 * min(size[-2:]))
        ratio = (widest / 3) ** (1 / (WIDTHS_TRIED - 1))
        return [self.width] if self.width else [3 * ratio**k for k in range(WIDTHS_TRIED)]

    def images(self, size: Size, centre: Centre, width: float, spacing: Spacing = ()) -> Tensor:
        x = 2 * math.pi * _squared_radii(size, centre, spacing) / width**2
        degrees = _numbers(self.channels, size)
        return torch.exp(-x / 2) * torch.special.laguerre_polynomial_l(x.clamp(max=1400), degrees)


class DifferenceOfGaussians(Settings):
    """In frequency exp(−½(f/(q·σ_j))²) − exp(−½(f/σ_j)²), with σ_j = sigma·alpha^j cycles a pixel
    for j = 1 … channels. The defaults are the dense set of Abbey and Barrett (2001)."""

    channels: Few = 10
    sigma: Positive = 0.005
    alpha: AboveOne = 1.4
    q: AboveOne = 1.67

    def images(self, size: Size, centre: Centre, spacing: Spacing = ()) -> Tensor:
        powers = 1 + _numbers(self.channels, size)
        narrow, squared = self.sigma * self.alpha**powers, _squared_radii(size, centre, spacing)
        outer, inner = (
            s ** len(size) * torch.exp(-2 * math.pi**2 * s**2 * squared)
            for s in (self.q * narrow, narrow)
        )
        return outer - inner


class Gabor(Settings):
    """Cosines and sines under a Gaussian, in octave bands down from `highest` cycles a pixel. The
    first orientation varies from row to row. A volume has one more, from slice to slice."""

    bands: Annotated[Count, Field(le=10)] = 4
    highest: Annotated[Positive, Field(le=0.5)] = 0.25
    orientations: Few = 5

    @property
    def channels(self) -> int:
        return 2 * self.bands * self.orientations

    def images(self, size: Size, centre: Centre, spacing: Spacing = ()) -> Tensor:
        (*slices, rows, columns), channels = offsets(size, centre, spacing), []
        angles = (math.pi * k / self.orientations for k in range(self.orientations))
        directions = [*(rows * math.cos(x) + columns * math.sin(x) for x in angles), *slices]
        squared = _squared_radii(size, centre, spacing)
        for band in range(self.bands):
            bandwidth = self.highest / 2 ** (band + 1)
            full_width = 4 * math.log(2) / (math.pi * bandwidth)
            envelope = torch.exp(-4 * math.log(2) * squared / full_width**2)
            for phase in (3 * math.pi * bandwidth * along for along in directions):
                channels += [envelope * phase.cos(), envelope * phase.sin()]
        return torch.stack(channels)


class MultiSlice(Settings):
    design: Literal["a", "b", "c"] = "b"
    slices: Count | None = None  # about the signal; None is all


class ChoSettings(Settings):
    lg: LaguerreGauss = LaguerreGauss()
    dog: DifferenceOfGaussians = DifferenceOfGaussians()
    gabor: Gabor = Gabor()
    ms: MultiSlice = MultiSlice()
    internal_noise: NonNegative = 0.0  # added to each channel, as a multiple of its variance


class EyeFilter(Settings):
    """E(f) = f^exponent·exp(−c·f²), with c such that it peaks at `peak` cycles a degree."""

    peak: Positive = 4.0
    exponent: Positive = 1.3
    pixels_per_degree: Positive = 30.0

    def twice(self, images: Tensor, spacing: Spacing = (1, 1)) -> Tensor:
        """Filtered by E², which is how the eye's view of a template meets its view of an image.
        The eye sees one slice at a time."""
        size = images.shape[1:][-len(spacing[-2:]) :]
        padded = [2 * n for n in size]
        axes = torch.meshgrid(*map(torch.fft.fftfreq, padded, spacing[-2:]), indexing="ij")
        frequency = torch.stack(axes).norm(dim=0)[..., : size[-1] + 1]
        relative = frequency.to(images) * self.pixels_per_degree / self.peak
        gain = (relative**2 * torch.exp(1 - relative**2)) ** self.exponent
        filtered = torch.fft.irfftn(torch.fft.rfftn(images, padded) * gain, padded)
        return filtered[..., *map(slice, size)]


def _numbers(count: int, size: Size) -> Tensor:
    """0 … count − 1, shaped to scale one image each."""
    return torch.arange(count, dtype=torch.float64).view(-1, *[1] * len(size))


def _squared_radii(size: Size, centre: Centre, spacing: Spacing) -> Tensor:
    return offsets(size, centre, spacing).square().sum(0)
