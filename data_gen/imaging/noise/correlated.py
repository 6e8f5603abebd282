"""Stationary Gaussian noise with a given power spectrum, as in CT."""

import functools
from abc import abstractmethod
from typing import Annotated, ClassVar, Literal

import numpy as np
import torch
from pydantic import Field, model_validator
from torch import Tensor

from data_gen.axes import Size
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

    @abstractmethod
    def power(self, size: Size) -> Tensor:
        """Laid out as the result of fft2, with the variance as its mean. If it is larger than
        `size`, images are crops of it, and else they wrap around."""

    def measure(self, images: Tensor, stream: Stream) -> Tensor:
        if images.ndim != 3:
            raise InputError(f"noise.kind: {self.kind} noise is for real data of two axes")
        count, rows, columns = images.shape
        crop = _crop(self, self._source, (rows, columns), images.device)
        gain = Circulant(crop.whole.spectrum.sqrt().to(images))
        return images + (gain @ stream.normal(count, *crop.size))[:, :rows, :columns]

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

    @model_validator(mode="after")
    def _check(self) -> "SpectrumNoise":
        if len(self.frequencies) != len(self.powers) or not any(self.powers):
            raise ValueError("give one power for each frequency, and not all zero")
        if (np.diff(self.frequencies) <= 0).any() or self.frequencies[-1] > 0.75:
            raise ValueError("frequencies must rise, and are in cycles a pixel: 0.71 at the most")
        return self

    def power(self, size: Size) -> Tensor:
        """Averaged over each bin, or a ramp would leave the image's mean without noise."""
        offsets = (np.arange(POINTS_A_BIN) + 0.5) / POINTS_A_BIN - 0.5
        rows, columns = ((np.fft.fftfreq(n) + offsets[:, None] / n) for n in size)
        radii = (np.hypot(r[:, None], c) for r in rows for c in columns)
        power = np.sum([np.interp(radius, self.frequencies, self.powers) for radius in radii], 0)
        if not power.any():
            raise InputError("noise.powers: there is no power at any frequency of the image")
        return self._with_white(power * self.sd**2 / power.mean())


@functools.lru_cache(maxsize=16)
def _crop(noise: CorrelatedNoise, _source: str, size: Size, device: torch.device) -> Cropped:
    """One object for all classes, so that it cancels in their difference."""
    power = noise.power(size)
    return Cropped(Circulant(power[:, : power.shape[1] // 2 + 1].to(device)), tuple(power.shape))
