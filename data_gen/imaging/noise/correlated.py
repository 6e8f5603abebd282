"""Stationary Gaussian noise with a given power spectrum, as in CT."""

import functools
import itertools
from abc import abstractmethod
from typing import Annotated, ClassVar, Literal

import numpy as np
import torch
from pydantic import Field, model_validator
from torch import Tensor

from data_gen.axes import Size, Spacing
from data_gen.covariance import Circulant, Covariance, Cropped
from data_gen.errors import InputError
from data_gen.imaging.noise.base import Noise
from data_gen.settings import NonNegative, Positive
from data_gen.streams import Stream

POINTS_A_BIN = 5  # along each axis


class CorrelatedNoise(Noise):
    # Where a spectrum is exactly zero, the faintest signal would be seen without error.
    white: Annotated[Positive, Field(le=1)] = 1e-4
    gaussian: ClassVar[bool] = True
    static_shapes: ClassVar[bool] = True
    _axes: int = 2
    _spacing: Spacing = (1.0, 1.0)

    def on(self, size: Size, spacing: Spacing) -> Noise:
        noise = self.model_copy()
        noise._axes, noise._spacing = len(size), spacing
        return noise

    @abstractmethod
    def power(self, size: Size) -> Tensor:
        """Laid out as the result of fftn, with the variance as its mean. If it is larger than
        `size`, images are crops of it, and else they wrap around. Along any first axes that it
        lacks, the noise is independent."""

    def measure(self, images: Tensor, stream: Stream) -> Tensor:
        if images.ndim != 1 + self._axes:
            raise InputError(f"noise.kind: {self.kind} noise is for real data of {self._axes} axes")
        count, *size = images.shape
        crop = _crop(self, self._source, tuple(size), images.device)
        gain = Circulant(crop.whole.spectrum.sqrt().to(images))
        return images + (gain @ stream.normal(count, *crop.size))[:, *map(slice, size)]

    def covariance(self, mean: Tensor) -> Covariance:
        crop = _crop(self, self._source, tuple(mean.shape), mean.device)
        return crop.whole if crop.size == mean.shape else crop

    @property
    def _source(self) -> str:
        """Whatever the spectrum depends on beside the settings."""
        return ""

    def _with_white(self, power: np.ndarray) -> Tensor:
        coloured = torch.from_numpy(power)
        return torch.lerp(coloured, coloured.mean(), self.white)


class SpectrumNoise(CorrelatedNoise):
    """A radial spectrum, straight between its points and level beyond them, scaled to `sd`."""

    kind: Literal["spectrum"] = "spectrum"
    sd: Positive
    frequencies: tuple[NonNegative, ...]  # cycles a pixel
    powers: tuple[NonNegative, ...]
    per_slice: bool = False  # in a volume: radial in the plane, with independent slices

    @model_validator(mode="after")
    def _check(self) -> "SpectrumNoise":
        if len(self.frequencies) != len(self.powers) or not any(self.powers):
            raise ValueError("give one power for each frequency, and not all zero")
        if (np.diff(self.frequencies) <= 0).any() or self.frequencies[-1] > 0.9:
            raise ValueError("frequencies must rise, and are in cycles a pixel: 0.87 at the most")
        return self

    def power(self, size: Size) -> Tensor:
        """Averaged over each bin, or a ramp would leave the image's mean without noise."""
        offsets = (np.arange(POINTS_A_BIN) + 0.5) / POINTS_A_BIN - 0.5
        spacing = self._spacing[-2:] if self.per_slice else self._spacing
        axes = zip(size[-len(spacing) :], spacing, strict=True)
        shifted = [(np.fft.fftfreq(n) + offsets[:, None] / n) / step for n, step in axes]
        radii = (functools.reduce(np.hypot, np.ix_(*x)) for x in itertools.product(*shifted))
        each = (np.interp(radius, self.frequencies, self.powers) for radius in radii)
        power = functools.reduce(np.add, each)
        if not power.any():
            raise InputError("noise.powers: there is no power at any frequency of the image")
        return self._with_white(power * self.sd**2 / power.mean())


@functools.lru_cache(maxsize=16)
def _crop(noise: CorrelatedNoise, _source: str, size: Size, device: torch.device) -> Cropped:
    """One object for all classes, so that it cancels in their difference."""
    power = noise.power(size)
    power = power.expand(*size[: -power.ndim], *power.shape)
    half = power[..., : power.shape[-1] // 2 + 1]
    return Cropped(Circulant(half.to(device)), tuple(power.shape))
