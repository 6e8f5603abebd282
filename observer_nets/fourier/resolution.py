"""The task transfer function (TTF), from the edge of a round insert."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import fft
from scipy.special import j1

from data_gen.errors import require
from observer_nets.fourier.noise import Nps

BLURS = 0.2 * 1.08 ** np.arange(42)  # in pixels
MAX_TERMS = 6
PENALTY = 6.0  # in χ², for each further term
FLOOR = 0.05  # of the largest noise power, so that no frequency is trusted without limit
POINTS = 101


@dataclass(frozen=True)
class Ttf:
    """A radial task transfer function.

    Args:
        frequencies: Rising from 0, in cycles a millimetre.
        values: The TTF there, which is 1 at 0.
        se: The standard error of each value, if known.
        contrast: That of the insert from which it was measured.

    Example:
        >>> on.fourier.Ttf(np.array([0, 0.4, 0.8]), np.array([1, 0.75, 0.25])).f50
        0.6...
    """

    frequencies: np.ndarray
    values: np.ndarray
    se: np.ndarray | None = None
    contrast: float | None = None

    @property
    def f50(self) -> float:
        """Where it first falls to a half; infinite if it never does."""
        return self.falls_to(0.5)

    def falls_to(self, height: float, errors: float = 0.0) -> float:
        """The frequency at which the curve, raised by so many standard errors, is this high."""
        values = self.values + errors * (0 if self.se is None else self.se)
        if not (at := int((values < height).argmax())):
            return math.inf
        return float(np.interp(height, values[[at, at - 1]], self.frequencies[[at, at - 1]]))

    def at(self, frequencies: np.ndarray) -> np.ndarray:
        return np.interp(frequencies, self.frequencies, self.values, right=0)


def disc_spectrum(frequencies: ArrayLike, diameter: ArrayLike) -> np.ndarray:
    """The Fourier transform of a disc of unit height, which is its area at zero frequency.

    Args:
        frequencies, diameter: In matching units.

    Example:
        >>> on.fourier.disc_spectrum([0, 1.22 / 2], 2).round(2) + 0
        array([3.14, 0.  ])
    """
    x = (math.pi * np.multiply(diameter, frequencies)).clip(1e-9)
    return math.pi * np.square(diameter) / 2 * j1(x) / x


def ttf(
    image: ArrayLike,
    centre: Sequence[float],
    diameter: float,
    pixel_mm: float = 1.0,
    noise: Nps | None = None,
) -> Ttf:
    """The TTF that turns a sharp disc into an image of it.

    It is fitted as a Gaussian times a polynomial in f², with as many terms as the noise bears out.
    Unlike the slope of an edge profile, that holds for a small insert, and does not rise in noise.

    Args:
        image: The mean image of an insert, on a flat background.
        centre, diameter: Of the insert, in pixels. The centre may be off by a pixel.
        pixel_mm: The side of a pixel.
        noise: The NPS of that mean image. By default it is white, and judged from the fit.

    Example:
        >>> from scipy.ndimage import gaussian_filter
        >>> rows, columns = np.mgrid[-32:32, -32:32]
        >>> image = gaussian_filter(100.0 * (np.hypot(rows, columns) < 12.1), 2)
        >>> round(on.fourier.ttf(image, (32, 32), 24.2).f50, 2)
        0.09
    """
    edge = Edge(image, centre, diameter, pixel_mm, noise)
    edge.centre_on(edge.disc * np.exp(-2 * (math.pi * 0.8 * edge.f) ** 2))
    polynomials = _terms(edge.f, BLURS[:, None]) * edge.disc[:, None] * edge.root[:, None]
    data, best = edge.data.real * edge.root, (math.inf, 0, 0)
    basis, _ = np.linalg.qr(polynomials)
    left = data @ data - np.cumsum((data @ basis) ** 2, axis=1)  # for each blur and count of terms
    variance = 1.0 if noise else max(left.min() / (len(data) - MAX_TERMS), 1e-12 * data @ data)
    for count in range(1, MAX_TERMS):
        at = int(left[:, count - 1].argmin())
        best = min(best, (left[at, count - 1] / variance + PENALTY * count, count, at))
    # One more term stands for the error of the blur, and mends the step between two that are tried.
    count, blur = best[1] + 1, BLURS[best[2]]
    solve = np.linalg.pinv(polynomials[best[2], :, :count])
    amounts, frequencies = solve @ data, np.linspace(0, math.sqrt(0.5), POINTS)
    errors = np.linalg.norm(solve[0]) * math.sqrt(variance)
    if count == 2 and abs(amounts[1]) > 0.1 * abs(amounts[0]):  # the blur is at an end, or is noise
        amounts = np.array([np.linalg.pinv(polynomials[best[2], :, :1])[0] @ data, 0])
    terms = _terms(frequencies, blur)[:, :count]
    contrast = float(amounts[0]) or errors
    values = terms @ amounts / contrast
    se = np.linalg.norm((terms - np.outer(values, terms[0])) @ solve, axis=1) / abs(contrast)
    return Ttf(frequencies / pixel_mm, values, se * math.sqrt(variance), contrast)


class Edge:
    """An insert's spectrum about its centre, in pixels. The lowest frequency is left out, since a
    background has any level, and so are those above Nyquist's, which sampling has folded."""

    def __init__(
        self,
        image: ArrayLike,
        centre: Sequence[float],
        diameter: float,
        pixel_mm: float,
        noise: Nps | None,
    ) -> None:
        values = np.asarray(image, float)
        valid = values.ndim == 2 and np.isfinite(values).all() and min(values.shape) > 3
        require(valid, "image", "one finite image", values.shape)
        room = min(min(x + 0.5, n - 0.5 - x) for x, n in zip(centre, values.shape, strict=True))
        require(0 < diameter < 2 * room, "diameter", "above 0, and within the image", diameter)
        axes = [fft.fftfreq(n) for n in values.shape]
        down, across = np.meshgrid(*axes, indexing="ij")
        used = (np.hypot(down, across) < 0.5) & ((across > 0) | ((across == 0) & (down > 0)))
        self._waves = 2j * math.pi * np.stack([down[used], across[used]])
        self.f = np.hypot(down, across)[used]
        self.data = fft.fft2(values)[used] * np.exp(np.array(centre) @ self._waves)
        self.disc, self.root = disc_spectrum(self.f, diameter), np.ones(len(self.f))
        if noise:
            power = np.interp(self.f / pixel_mm, *noise.radial()).clip(0) / pixel_mm**2
            self.root = (values.size / 2 * np.maximum(power, FLOOR * power.max() + 1e-30)) ** -0.5

    def centre_on(self, shape: np.ndarray) -> None:
        """Move the centre to where a shape fits best."""
        for span in (1.0, 0.25, 0.06):
            steps = span * np.linspace(-1, 1, 9)
            down, across = (np.exp(np.outer(steps, waves)) for waves in self._waves)
            heights = np.abs(((down * self.data * shape * self.root**2) @ across.T).real)
            row, column = np.unravel_index(heights.argmax(), heights.shape)
            self.data = self.data * down[row] * across[column]

    def contrast(self, transfer: np.ndarray) -> float:
        """That of the disc which, through this transfer, is nearest to the image."""
        shape = self.disc * transfer
        return float(shape @ self.data.real / (shape @ shape))


def _terms(frequencies: np.ndarray, blur: np.ndarray | float) -> np.ndarray:
    x = (2 * (math.pi * blur * frequencies) ** 2)[..., None]
    return np.exp(-x) * x ** np.arange(MAX_TERMS)
