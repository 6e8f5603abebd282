"""What noise images show of their spectrum: their powers in three bases, and whether they wrap.

Fourier coefficients resolve the finest detail, but the edges of a crop leak into them. Cosines leak
little, but confuse the two diagonals. Tapered waves do neither, but see little of the edges.
"""

from collections.abc import Iterator

import numpy as np
from scipy import fft

from data_gen.io.image_set import ImageSet


def _coefficients(rows: np.ndarray, basis: int) -> np.ndarray:
    if basis == 1:
        return fft.dct(rows, norm="ortho")
    angles = np.pi * (np.arange(rows.shape[-1]) + 0.5) / rows.shape[-1]
    # Half a bin off, so that an image's offset reaches only four coefficients.
    taper = np.sqrt(2) * np.sin(angles) * np.exp(1j * angles)
    return fft.fft(rows * taper if basis else rows, norm="ortho")


def _deviations(images: ImageSet) -> Iterator[np.ndarray]:
    mean = sum(chunk.numpy().sum(0, dtype=float) for _, chunk in images.chunks()) / len(images)
    return (chunk.numpy() - mean for _, chunk in images.chunks())


def periodograms(images: ImageSet, bases: int) -> np.ndarray:
    """Each coefficient's sum of squares about its mean, in the first so many bases."""
    total = np.zeros((bases, *images.size))
    for chunk in _deviations(images):
        for basis in range(bases):
            total[basis] += (
                (abs(_coefficients(_coefficients(chunk, basis).mT, basis)) ** 2).sum(0).T
            )
    return total


def responses(length: int, period: int, bases: int) -> np.ndarray:
    """Along one axis, the power that each coefficient takes from each frequency of a torus."""
    waves = np.exp(2j * np.pi * np.outer(fft.fftfreq(period), np.arange(length)))
    gains = np.stack([abs(_coefficients(waves, basis)).T ** 2 / period for basis in range(bases)])
    return np.where(gains > 1e-20, gains, 0).astype(np.float32)  # sums of them have no cancelling


def wrap_around(images: ImageSet) -> bool:
    """Whether opposite edges are more likely related as neighbouring rows are, or not at all."""
    evidence = 0.0
    for axis in (1, 2):
        sums = np.zeros((4, 1))
        for chunk in _deviations(images):
            rows = fft.rfft(chunk.swapaxes(1, axis))[..., 1:]  # each frequency but the offset
            pairs = (rows[:, 1:], rows[:, :-1]), (rows[:, :1], rows[:, -1:])
            products = [x for a, b in pairs for x in (abs(a) ** 2 + abs(b) ** 2, 2 * a * b.conj())]
            sums = sums + np.stack([each.mean(1).sum(0) for each in products])
        # Frequencies with no noise but rounding must not vote.
        inner, edge, across = sums[1:] / (sums[0] + 1e-6 * sums[0].mean() + 1e-300)
        left = 1 - abs(inner) ** 2
        evidence += np.sum(2 * edge - 2 * (edge - inner.conj() * across) / left - np.log(left)).real
    return bool(evidence > 0)
