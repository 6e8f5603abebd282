"""What noise images show of their spectrum: their powers in several bases, and if they wrap."""

import functools
from collections.abc import Callable, Iterator, Sequence

import numpy as np
from scipy import fft, linalg

from data_gen.axes import Size
from data_gen.io.image_set import ImageSet

Transform = Callable[[np.ndarray], np.ndarray]  # along the last axis, to vectors of length one
Basis = Sequence[Transform]  # one an axis


def _tapered(rows: np.ndarray) -> np.ndarray:
    """Half a bin off, so that an image's offset reaches only four coefficients."""
    angles = np.pi * (np.arange(rows.shape[-1]) + 0.5) / rows.shape[-1]
    return fft.fft(rows * (np.sqrt(2) * np.sin(angles) * np.exp(1j * angles)), norm="ortho")


# Fourier waves resolve the finest detail, but the edges of a crop leak into them. Cosines leak
# little, but confuse the two diagonals. Tapered waves do neither, but see little of the edges.
FOURIER, COSINES = ([functools.partial(f, norm="ortho")] * 2 for f in (fft.fft, fft.dct))
FOR_CROPS: list[Basis] = [FOURIER, COSINES, [_tapered] * 2]


def eigenvectors(power: np.ndarray, size: Size) -> Basis:
    """Those of each axis of a crop of this spectrum. They reach into its narrowest gaps."""
    lags = (fft.ifft(power.mean(1 - axis)).real[:n] for axis, n in enumerate(size))
    return [linalg.eigh(linalg.toeplitz(each))[1].__rmatmul__ for each in lags]


def _deviations(images: ImageSet) -> Iterator[np.ndarray]:
    mean = sum(chunk.numpy().sum(0, dtype=float) for _, chunk in images.chunks()) / len(images)
    return (chunk.numpy() - mean for _, chunk in images.chunks())


def periodogram(images: ImageSet, basis: Basis) -> np.ndarray:
    """Each coefficient's sum of squares about its mean."""
    parts = ((abs(basis[0](basis[1](chunk).mT)) ** 2).sum(0).T for chunk in _deviations(images))
    return functools.reduce(np.add, parts)


def response(transform: Transform, length: int, period: int) -> np.ndarray:
    """Along one axis, the power that each coefficient takes from each frequency of a torus."""
    waves = np.exp(2j * np.pi * np.outer(fft.fftfreq(period), np.arange(length)))
    gains = abs(transform(waves)).T ** 2 / period
    return np.where(gains > 1e-20, gains, 0).astype(np.float32)  # nothing cancels in their sums


def wrap_around(images: ImageSet, freedom: float) -> bool:
    """Whether the edges join. Whitening images that do not wrap piles their noise up there."""
    gain = (periodogram(images, FOURIER) + 1e-300) ** -0.5
    whitened = (fft.ifft2(fft.fft2(chunk) * gain).real for chunk in _deviations(images))
    squares = functools.reduce(np.add, ((chunk**2).sum(0) for chunk in whitened))
    edges = squares[[0, -1]], squares[:, [0, -1]]
    excess = max((x.mean() / squares.mean() - 1) * np.sqrt(x.size * freedom / 2) for x in edges)
    return bool(excess < 3) and _edges_match(images)


def _edges_match(images: ImageSet) -> bool:
    """Whether rows are more likely related across the edges as they are inside, or not at all."""
    evidence = 0.0
    for axis, n in enumerate(images.size, 1):
        squares = edge = np.zeros(())
        for chunk in _deviations(images):
            rows = fft.rfft(chunk.swapaxes(1, axis))[..., 1:]  # each frequency but the offset
            squares = squares + (abs(fft.fft(rows, 2 * n, 1)) ** 2).sum(0)
            edge = edge + (abs(rows[:, [0, -1]]) ** 2).sum((0, 1))
        sums = fft.ifft(squares, axis=0)  # of the products of rows 0, 1, … apart
        variance = (sums[0].real + 1e-6 * sums[0].real.mean() + 1e-300) / n  # rounding has no vote
        lags = np.arange(1, max(2, n // 4))
        inner, across = sums[lags] / variance / n, sums[n - lags] / variance / lags[:, None]
        # The log-likelihood ratio of the two edges, at each frequency along them.
        edge, left = edge / variance, 1 - abs(inner[0]) ** 2
        evidence += np.sum(edge - (edge - 2 * (inner[0] * across[0]).real) / left - np.log(left))
        # MRI's lines also relate rows far apart, at all of those frequencies alike. These must
        # match well, since crops taken to wrap lose their gaps, and the reverse costs little.
        inner, across = inner[1:].real.mean(1), across[1:].real.mean(1)
        evidence += len(edge) * lags[1:] @ (inner * (2 * across - 1.5 * inner))
    return bool(evidence > 0)
