"""The detectability index of the non-prewhitening observer, from a task, a TTF and an NPS."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike
from scipy import fft

from data_gen.errors import require
from observer_nets.fourier.noise import Nps
from observer_nets.fourier.resolution import Ttf


def d_prime(
    signal: ArrayLike,
    pixel_mm: float,
    ttf: Ttf,
    nps: Nps,
    eye: Callable[[np.ndarray], np.ndarray] | None = None,
) -> float:
    """d′ = Δf · Σ W²·TTF²·E² / √(Σ W²·TTF²·E⁴·NPS), where W is the signal's Fourier transform.

    As in imQuest, the NPS is moved to the signal's frequencies and scaled to keep its variance.

    Args:
        signal: The object to be detected, unblurred, on a fine grid with room around it.
        pixel_mm: The step of that grid.
        ttf, nps: The system's curves.
        eye: E as a function of the radial frequency; by default 1.

    Example:
        >>> f, spot = np.arange(-16, 16) / 32, np.pad(np.full((3, 3), 2.0), (14, 15))
        >>> white, sharp = on.fourier.Nps(np.ones((32, 32)), f, f), on.fourier.Ttf([0, 1], [1, 1])
        >>> round(on.fourier.d_prime(spot, 1.0, sharp, white), 2)
        6.0
    """
    values = np.asarray(signal, float)
    require(values.ndim == 2 and values.any(), "signal", "an image that is not blank", values.shape)
    down, across = (fft.fftshift(fft.fftfreq(n, pixel_mm)) for n in values.shape)
    task = fft.fftshift(np.abs(fft.fft2(values))) * pixel_mm**2
    power, cell = nps.at(down, across), np.diff(down)[0] * np.diff(across)[0]
    covered = max(np.abs(nps.down).max(), np.abs(nps.across).max()) * pixel_mm < 0.5 + 1e-9
    require(covered, "pixel_mm", "no coarser than the pixels of the NPS", pixel_mm)
    radii = np.hypot(down[:, None], across)
    power *= nps.noise**2 / (power.sum() * cell)
    return npw_d_prime(task * ttf.at(radii), power, cell, eye(radii) if eye else 1.0)


def npw_d_prime(
    seen: np.ndarray, power: np.ndarray, cell: float, eye: np.ndarray | float = 1.0
) -> float:
    """From W·TTF and the NPS on one grid, whose cells have this area."""
    weighted = np.square(seen * eye)
    variance = (weighted * np.square(eye) * power).sum()
    return float(weighted.sum() * math.sqrt(cell / variance)) if variance > 0 else math.inf
