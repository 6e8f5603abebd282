"""Stationary Gaussian noise with the spectrum of a user's noise-only images."""

import functools
import math
from typing import Literal

import numpy as np
import torch
from scipy.ndimage import uniform_filter
from torch import Tensor

from data_gen.axes import Size
from data_gen.errors import InputError
from data_gen.imaging.noise.correlated import CorrelatedNoise
from data_gen.imaging.noise.periodograms import (
    FOR_CROPS,
    FOURIER,
    eigenvectors,
    periodogram,
    wrap_around,
)
from data_gen.imaging.noise.slices import squares_of
from data_gen.imaging.noise.spectrum_fit import Spectrum, fit_spectrum
from data_gen.io.image_set import ImageSet
from data_gen.io.source import FileSource
from data_gen.settings import Positive

# The least share of the noise that must differ between the images; the rest is extrapolated.
VISIBLE, VISIBLE_IN_FEW, FEW = 0.15, 0.7, 4
SHARP_STEP = 0.8  # in ln power, from one line of the spectrum to the next


class EstimatedNoise(FileSource, CorrelatedNoise):
    """Images that do not wrap around are modelled as crops of a larger torus."""

    kind: Literal["files"] = "files"
    scale: Positive = 1.0
    wraps: bool | None = None  # None leaves it to the images
    estimator: Literal["fitted", "smoothed"] = "fitted"  # format versions 2 and 3 smooth

    def power(self, size: Size) -> Tensor:
        """The files hold slices, and a volume's slices are independent."""
        images = self.open(size[-2:])
        if self.estimator == "smoothed":
            return self._with_white(self.scale**2 * _smoothed(images))
        return torch.from_numpy(self.scale**2 * _fitted(images, self.wraps, self.white).power)

    def scale_error(self, template: Tensor, variance: float) -> tuple[str, float] | None:
        if self.estimator == "smoothed":
            return None
        planes = template.detach().cpu().numpy().reshape(-1, *template.shape[-2:])
        spectrum = _fitted(self.open(planes.shape[1:]), self.wraps, self.white)
        error = sum(
            map(spectrum.variance_error, planes)
        )  # an upper bound, reached if all are alike
        return self._source, self.scale**2 * error / variance / 2

    @functools.cached_property
    def _source(self) -> str:
        images = self.open()
        if len(set(images.checksums)) < 2:
            raise InputError(f"{self.path} needs at least two images of noise, which differ")
        return images.digest


@functools.lru_cache(maxsize=4)
def _fitted(images: ImageSet, wraps: bool | None, white: float) -> Spectrum:
    count, squares = len(images), squares_of(images)
    if squares.expected < (VISIBLE if count > FEW else VISIBLE_IN_FEW) * (count - 1):
        raise InputError(
            f"noise.path: neighbours among its {count} images are too alike to show how strong "
            "the noise is: give more images, or slices that lie further apart"
        )
    if wrap_around(images, squares.freedom) if wraps is None else wraps:
        return fit_spectrum(images, squares, [FOURIER], 1, white)
    spectrum = fit_spectrum(images, squares, FOR_CROPS, 2, white)
    logs = np.log(spectrum.power)
    if max(abs(np.median(np.diff(each), 0)).max() for each in (logs, logs.T)) < SHARP_STEP:
        return spectrum
    # An observer finds its way into the gaps between MRI's lines, so the model must hold them.
    bases = [*FOR_CROPS, eigenvectors(spectrum.power, images.size)]
    return fit_spectrum(images, squares, bases, 4, white)


def _smoothed(images: ImageSet) -> np.ndarray:
    """An average of at least 200 periodograms and neighbouring bins. It fills a ramp's hole."""
    count = len(images)
    power = periodogram(images, FOURIER) / (count - 1)
    offsets, power[0, 0] = power[0, 0], (power[0, 1] + power[1, 0]) / 2
    power = uniform_filter(power, math.ceil(math.sqrt(200 / (count - 1))) | 1, mode="wrap").clip(0)
    power[0, 0] = max(power[0, 0], offsets)
    return power
