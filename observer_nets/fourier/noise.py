"""The noise power spectrum (NPS)."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import fft

from data_gen.errors import require


@dataclass(frozen=True)
class Nps:
    """A noise power spectrum in two dimensions, in (the pixels' unit)² mm².

    Args:
        power: Its values, [rows, columns].
        down, across: The rising, evenly spaced frequencies of those, in cycles a millimetre.

    Example:
        >>> f = np.arange(-4, 4) / 8
        >>> on.fourier.Nps(np.full((8, 8), 9.0), f, f).noise
        3.0
    """

    power: np.ndarray
    down: np.ndarray
    across: np.ndarray

    @property
    def noise(self) -> float:
        """The standard deviation of a pixel."""
        return math.sqrt(self.power.sum() * np.diff(self.down)[0] * np.diff(self.across)[0])

    def radial(self) -> tuple[np.ndarray, np.ndarray]:
        """Frequencies up to Nyquist's, and the mean power in a ring about each."""
        radii = np.hypot(self.down[:, None], self.across).ravel()
        inside = radii <= min(np.abs(self.down).max(), np.abs(self.across).max())
        step = max(np.diff(self.down)[0], np.diff(self.across)[0])
        rings = np.unique(np.rint(radii[inside] / step), return_inverse=True)[1]
        sums = [np.bincount(rings, x[inside]) for x in (radii, self.power.ravel())]
        return sums[0] / np.bincount(rings), sums[1] / np.bincount(rings)

    @property
    def mean_frequency(self) -> float:
        """That of the radial curve, which describes the noise's texture."""
        frequencies, power = self.radial()
        return float(frequencies @ power / power.sum())

    def at(self, down: np.ndarray, across: np.ndarray) -> np.ndarray:
        """On another grid: linear between its own frequencies, and zero beyond them."""
        rows, columns = (
            np.array([np.interp(new, old, row, 0, 0) for row in np.eye(len(old))])
            for new, old in ((down, self.down), (across, self.across))
        )
        return rows.T @ self.power @ columns


def nps(images: ArrayLike, pixel_mm: float = 1.0, design_effect: float = 1.0) -> Nps:
    """The NPS of repeated images of one region, whose mean image is taken away.

    It is the transform of their autocovariance. A plain periodogram of a small region would leak
    power into the lowest frequencies, where CT noise has little and the signal has most.

    Args:
        images: Two or more, [N, rows, columns].
        pixel_mm: The side of a pixel.
        design_effect: How many neighbouring images are worth one independent one.

    Example:
        >>> images = np.random.default_rng(0).normal(0, 10, (200, 32, 32))
        >>> round(on.fourier.nps(images, pixel_mm=0.5).noise)
        10
    """
    values = np.asarray(images, float)
    valid = values.ndim == 3 and min(values.shape) > 1 and np.isfinite(values).all()
    require(valid, "images", "two or more finite images, [N, rows, columns]", values.shape)
    require(pixel_mm > 0, "pixel_mm", "above 0", pixel_mm)
    count, *size = values.shape
    padded = [2 * n for n in size]
    periodogram = np.square(np.abs(fft.rfft2(values - values.mean(0), padded))).sum(0)
    covariance = fft.irfft2(periodogram, padded) / max(count / 2, count - design_effect)
    for axis, n in enumerate(size):
        lags = np.abs(fft.fftfreq(2 * n, 0.5 / n))
        taper = (3 - 4 * lags / n).clip(0, 1)  # the longest lags rest on too few pairs of pixels
        covariance *= np.expand_dims(taper / (n - lags).clip(1), 1 - axis)
    down, across = (fft.fftshift(fft.fftfreq(n, pixel_mm)) for n in padded)
    return Nps(fft.fftshift(fft.fft2(covariance).real) * pixel_mm**2, down, across)
