"""Stationary Gaussian noise with a given power spectrum, as in CT. It wraps around the edges."""

import functools
import math
from abc import abstractmethod
from typing import Annotated, ClassVar, Literal

import numpy as np
import torch
from pydantic import Field, model_validator
from scipy.ndimage import uniform_filter
from torch import Tensor

from data_gen.axes import Size
from data_gen.covariance import Circulant, Covariance
from data_gen.errors import InputError
from data_gen.imaging.noise.base import Noise
from data_gen.io.source import FileSource
from data_gen.settings import NonNegative, Positive
from data_gen.streams import Stream

POINTS_A_BIN = 5  # along each axis
PERIODOGRAMS = 200  # at least so many are averaged at each frequency


class CorrelatedNoise(Noise):
    # Where a spectrum is exactly zero, the faintest signal would be seen without error.
    white: Annotated[Positive, Field(le=1)] = 1e-4
    gaussian: ClassVar[bool] = True
    static_shapes: ClassVar[bool] = True

    @abstractmethod
    def power(self, size: Size) -> np.ndarray:
        """Laid out as the result of fft2, with the variance as its mean."""

    def measure(self, images: Tensor, stream: Stream) -> Tensor:
        gain = _circulant(self, images.shape[1:], images.device).spectrum.sqrt().to(images)
        return (Circulant(gain) @ stream.normal(*images.shape)).add_(images)

    def covariance(self, mean: Tensor) -> Covariance:
        return _circulant(self, mean.shape, mean.device)


class SpectrumNoise(CorrelatedNoise):
    """A radial spectrum, straight between its points and level beyond them, scaled to `sd`."""

    kind: Literal["spectrum"] = "spectrum"
    sd: Positive
    frequencies: tuple[NonNegative, ...]  # cycles a pixel
    powers: tuple[NonNegative, ...]

    @model_validator(mode="after")
    def _check(self) -> "SpectrumNoise":
        if len(self.frequencies) != len(self.powers) or not any(self.powers):
            raise ValueError("give one power for each frequency, and not all zero")
        if (np.diff(self.frequencies) <= 0).any() or self.frequencies[-1] > 0.75:
            raise ValueError("frequencies must rise, and are in cycles a pixel: 0.71 at the most")
        return self

    def power(self, size: Size) -> np.ndarray:
        """Averaged over each bin, or a ramp would leave the image's mean without noise."""
        offsets = (np.arange(POINTS_A_BIN) + 0.5) / POINTS_A_BIN - 0.5
        rows, columns = ((np.fft.fftfreq(n) + offsets[:, None] / n) for n in size)
        radii = (np.hypot(r[:, None], c) for r in rows for c in columns)
        power = np.sum([np.interp(radius, self.frequencies, self.powers) for radius in radii], 0)
        if not power.any():
            raise InputError("noise.powers: there is no power at any frequency of the image")
        return power * self.sd**2 / power.mean()


class EstimatedNoise(FileSource, CorrelatedNoise):
    """With the spectrum of noise-only images, less their mean image."""

    kind: Literal["files"] = "files"
    scale: Positive = 1.0

    def power(self, size: Size) -> np.ndarray:
        """A few periodograms are smoothed, since an observer would exploit their chance dips."""
        images = self.open(size)
        count = len(images)
        mean = sum(chunk.sum(0, dtype=torch.float64) for _, chunk in images.chunks()) / count
        squares = (
            torch.fft.fft2(chunk - mean, norm="ortho").abs().square()
            for _, chunk in images.chunks()
        )
        total = np.sum([each.sum(0).numpy() for each in squares], axis=0)
        if count < 2 or not total.any():
            raise InputError(f"{self.path} needs at least two images of noise, which differ")
        power, width = total / (count - 1), math.ceil(math.sqrt(PERIODOGRAMS / (count - 1))) | 1
        # Offsets between the images would otherwise spill into the lowest frequencies.
        offsets, power[0, 0] = power[0, 0], (power[0, 1] + power[1, 0]) / 2
        power = uniform_filter(power, width, mode="wrap").clip(0)
        power[0, 0] = max(power[0, 0], offsets)
        return self.scale**2 * power


@functools.lru_cache(maxsize=8)
def _spectrum(noise: CorrelatedNoise, size: Size) -> Tensor:
    power = torch.from_numpy(noise.power(tuple(size)))
    return torch.lerp(power, power.mean(), noise.white)[:, : size[1] // 2 + 1]


@functools.lru_cache(maxsize=8)
def _circulant(noise: CorrelatedNoise, size: Size, device: torch.device) -> Circulant:
    """One object for all classes, so that it cancels in their difference."""
    return Circulant(_spectrum(noise, size).to(device))
