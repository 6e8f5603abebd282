"""The field's fixed channels, as float64 images [L, H, W] about a centre, and the eye filter."""

import math
from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor

from data_gen.settings import Count, NonNegative, Positive, Settings

Size = tuple[int, int]
Centre = tuple[float, float]
AboveOne = Annotated[Positive, Field(gt=1)]
Few = Annotated[Count, Field(le=100)]
WIDTHS_TRIED = 8


class LaguerreGauss(Settings):
    """exp(−πr²/a²)·L_j(2πr²/a²) for j = 0 … channels − 1, with the width a in pixels."""

    channels: Few = 5
    width: Positive | None = None

    def widths(self, size: Size) -> list[float]:
        """Those to choose among."""
        widest = max(4.0, 0.75 * min(size))
        ratio = (widest / 3) ** (1 / (WIDTHS_TRIED - 1))
        return [self.width] if self.width else [3 * ratio**k for k in range(WIDTHS_TRIED)]

    def images(self, size: Size, centre: Centre, width: float) -> Tensor:
        x = 2 * math.pi * _squared_radii(size, centre) / width**2
        degrees = torch.arange(self.channels, dtype=torch.float64)[:, None, None]
        return torch.exp(-x / 2) * torch.special.laguerre_polynomial_l(x.clamp(max=1400), degrees)


class DifferenceOfGaussians(Settings):
    """In frequency exp(−½(f/(q·σ_j))²) − exp(−½(f/σ_j)²), with σ_j = sigma·alpha^j cycles a pixel
    for j = 1 … channels. The defaults are the dense set of Abbey and Barrett (2001)."""

    channels: Few = 10
    sigma: Positive = 0.005
    alpha: AboveOne = 1.4
    q: AboveOne = 1.67

    def images(self, size: Size, centre: Centre) -> Tensor:
        powers = torch.arange(1, self.channels + 1, dtype=torch.float64)[:, None, None]
        narrow, squared = self.sigma * self.alpha**powers, _squared_radii(size, centre)
        outer, inner = (
            s**2 * torch.exp(-2 * math.pi**2 * s**2 * squared) for s in (self.q * narrow, narrow)
        )
        return outer - inner


class Gabor(Settings):
    """Cosines and sines under a Gaussian, in octave bands down from `highest` cycles a pixel. The
    first orientation varies from row to row."""

    bands: Annotated[Count, Field(le=10)] = 4
    highest: Annotated[Positive, Field(le=0.5)] = 0.25
    orientations: Few = 5

    @property
    def channels(self) -> int:
        return 2 * self.bands * self.orientations

    def images(self, size: Size, centre: Centre) -> Tensor:
        (rows, columns), channels = _offsets(size, centre), []
        for band in range(self.bands):
            bandwidth = self.highest / 2 ** (band + 1)
            full_width = 4 * math.log(2) / (math.pi * bandwidth)
            envelope = torch.exp(-4 * math.log(2) * (rows**2 + columns**2) / full_width**2)
            for angle in (math.pi * k / self.orientations for k in range(self.orientations)):
                phase = (
                    3 * math.pi * bandwidth * (rows * math.cos(angle) + columns * math.sin(angle))
                )
                channels += [envelope * phase.cos(), envelope * phase.sin()]
        return torch.stack(channels)


class ChoSettings(Settings):
    lg: LaguerreGauss = LaguerreGauss()
    dog: DifferenceOfGaussians = DifferenceOfGaussians()
    gabor: Gabor = Gabor()
    internal_noise: NonNegative = 0.0  # added to each channel, as a multiple of its variance


class EyeFilter(Settings):
    """E(f) = f^exponent·exp(−c·f²), with c such that it peaks at `peak` cycles a degree."""

    peak: Positive = 4.0
    exponent: Positive = 1.3
    pixels_per_degree: Positive = 30.0

    def twice(self, images: Tensor) -> Tensor:
        """Filtered by E², which is how the eye's view of a template meets its view of an image."""
        rows, columns = images.shape[-2:]
        padded = 2 * rows, 2 * columns
        frequency = torch.hypot(
            torch.fft.fftfreq(padded[0])[:, None], torch.fft.rfftfreq(padded[1])
        )
        relative = frequency.to(images) * self.pixels_per_degree / self.peak
        gain = (relative**2 * torch.exp(1 - relative**2)) ** self.exponent
        return torch.fft.irfft2(torch.fft.rfft2(images, padded) * gain, padded)[
            ..., :rows, :columns
        ]


def _offsets(size: Size, centre: Centre) -> tuple[Tensor, Tensor]:
    rows, columns = (
        torch.arange(n, dtype=torch.float64) - x for n, x in zip(size, centre, strict=True)
    )
    return rows[:, None], columns


def _squared_radii(size: Size, centre: Centre) -> Tensor:
    rows, columns = _offsets(size, centre)
    return rows**2 + columns**2
