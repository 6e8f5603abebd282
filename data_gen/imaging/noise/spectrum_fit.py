"""A noise spectrum fitted to periodograms, so that observers find no chance dips to exploit.

Its logarithm is a sum of terms, each in groups of parameters with a normal prior. A group's prior
variance is learned with it, and falls to a small floor unless the images show a need for it.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import fft, linalg, ndimage, sparse, special

from data_gen.axes import Size
from data_gen.imaging.noise.periodograms import Basis, periodogram, response
from data_gen.imaging.noise.slices import Squares
from data_gen.io.image_set import ImageSet

ZERO_RADIUS = 0.38  # in bins: the mean radius of the bin around zero
ANGLES = 12
FREE_STEPS, STEPS, MOMENTUM = 10, 36, 0.7  # priors are wide in the first steps
LONGEST_STEP = 3.0  # in ln power
# Set by benchmarks/noise_from_files.py: what the fit's coarseness adds to a variance's relative
# error, and what each e-fold of leaked power adds to that, and to the variance from sampling.
MISFIT, LEAK_MISFIT, LEAK_COST = 0.005, 0.05, 2.0


class Spectrum(NamedTuple):
    power: np.ndarray  # laid out as the result of fft2
    leaks: np.ndarray  # ln of the factor by which power from elsewhere swamps each bin's own
    squares: Squares

    def variance_error(self, template: np.ndarray) -> float:
        """The standard error of the variance of a template's output. It takes no credit for the
        smoothing, which trades scatter for bias."""
        parts = abs(fft.fft2(template, self.power.shape, norm="ortho")) ** 2 * self.power
        a_bin = special.polygamma(1, self.squares.freedom / 2) * parts.size / template.size
        sampling = np.sqrt(a_bin * np.sum(parts**2 * (1 + LEAK_COST * self.leaks)))
        misfit = np.sum(parts * (MISFIT + LEAK_MISFIT * self.leaks))
        return math.hypot(sampling, misfit, parts.sum() * self.squares.error)


def fit_spectrum(
    images: ImageSet, squares: Squares, bases: list[Basis], factor: int, white: float
) -> Spectrum:
    """The spectrum on a torus `factor` times the images' size whose crops best explain their
    powers, by Whittle's likelihood. It is at least `white` times their mean less its peaks."""
    powers = np.stack([periodogram(images, basis) for basis in bases]) / squares.expected
    grid, freedom = tuple(factor * n for n in images.size), squares.freedom
    unit = np.minimum(powers, np.quantile(powers, 0.99)).mean() or powers.mean()
    rows, columns = (
        np.stack([response(basis[axis], n, factor * n) for basis in bases])
        for axis, n in enumerate(images.size)
    )
    # Several bases show the same images, but are worth more than one where edges leak.
    weights = np.full(powers.shape, freedom / 2 * (1 if len(bases) == 1 else 0.75))
    if powers[0, 0, 0] < 1e-6 * unit:  # each image's mean was subtracted, so it tells nothing
        weights[rows[:, :, :1] * columns.mT[:, :1] > 1e-9] = 0
    powers, (bins, design, mixing, groups, floors) = powers / unit + white, _model(grid)

    def scores(power: np.ndarray) -> list[np.ndarray]:
        """The gradient in each bin's logarithm is the first less the second."""
        expected = rows @ power.astype(np.float32) @ columns.mT
        shares = weights * powers / expected / expected, weights / expected
        return [power * (rows.mT @ share.astype(np.float32) @ columns).sum(0) for share in shares]

    values, step, variances = np.zeros(len(groups)), np.zeros(len(groups)), np.maximum(floors, 1)
    values[-1] = np.log1p(powers[0, 0, 0])
    for number in range(STEPS):
        power = np.exp(design @ (mixing @ values))[bins]
        seen, due = (np.bincount(bins.ravel(), each.ravel()) for each in scores(power))
        if number < FREE_STEPS or number % 6 == 0:  # most of the cost, and it changes little
            # The mean of the observed and the expected curvature keeps every step short.
            curvature = design.T @ (design * ((seen + due) / 2)[:, None])
            curvature = mixing.T @ curvature.toarray() @ mixing
        precisions = 1 / variances[groups]
        inverse = linalg.inv(curvature + np.diag(precisions))
        gradient = (seen - due) @ design @ mixing - precisions * values
        step = inverse @ gradient + (number >= FREE_STEPS) * MOMENTUM * step
        step /= max(1, abs(design @ (mixing @ step)).max() / LONGEST_STEP)
        values += step
        if number >= FREE_STEPS:  # MacKay's update
            determined = np.bincount(groups, 1 - precisions * inverse.diagonal())
            variances = (np.bincount(groups, values**2) + floors) / (determined + 1)

    if factor == 1:  # where each bin is seen by itself
        power *= _detail(np.where(weights, powers / power, 1)[0], freedom)
    own = scores(power)[1] / weights.sum() * power.size
    leaks = -np.log(own.clip(0.01, 1))
    return Spectrum(unit * np.maximum(power - white, white), leaks, squares)


def _detail(ratios: np.ndarray, freedom: float) -> np.ndarray:
    """As much of the ratios of power to fit as their local scatter shows to be more than chance."""
    deviance = freedom * (ratios - 1 - np.log(ratios))
    share = 1 - (2 / ndimage.uniform_filter(deviance, 5, mode="wrap").clip(2)) ** 4
    # An observer divides by the power, and the inverse of a noisy value is too high on average.
    return (ratios * np.exp((1 + share) / freedom)) ** share


def _model(grid: Size) -> tuple[np.ndarray, sparse.sparray, sparse.sparray, np.ndarray, np.ndarray]:
    """ln power = (design @ mixing @ parameters)[bins], with each parameter's group and each group's
    least variance. Opposite frequencies share a bin, since noise is real."""
    index = np.arange(np.prod(grid)).reshape(grid)
    mirrored = np.roll(index[::-1, ::-1], 1, (0, 1))
    kept, bins = np.unique(np.minimum(index, mirrored), return_inverse=True)
    y, x = (fft.fftfreq(n)[at] for n, at in zip(grid, np.divmod(kept, grid[1]), strict=True))
    least, zero = ZERO_RADIUS / np.sqrt(index.size), (kept == 0)[:, None]
    radius = np.log(np.hypot(y, x).clip(least))
    knots, rings = _log_radii(least, 0.5, 0.04), _log_radii(least / ZERO_RADIUS, 0.7, 0.1)
    angle = np.arctan2(y, x) % np.pi / np.pi * ANGLES
    ring = np.interp(radius, rings, np.arange(len(rings)))
    inner, outer = (
        _hats(angle, ANGLES, f(ring).astype(int), len(rings)) for f in (np.floor, np.ceil)
    )
    polar = inner + (outer - inner) * (ring % 1)[:, None]
    turns = np.linalg.pinv(np.eye(ANGLES) - np.roll(np.eye(ANGLES), 1, 0))
    terms = [
        (  # a power law, whose exponent may change at each knot
            _hats(np.interp(radius, knots, np.arange(len(knots))), len(knots)),
            np.c_[np.ones(len(knots)), (knots[:, None] - knots[:-1]).clip(0)],
            [100, 2] + [0.15] * (len(knots) - 2),
        ),
        # Streaks: a pattern over the angle, which may change at each ring.
        (polar * ~zero, np.kron(np.tri(len(rings)), turns), [0.05] * len(rings)),
        *(  # the lines that MRI samples or skips
            (_hats(np.rint(abs(f) * n), n // 2 + 1), np.eye(n // 2 + 1), [0.002])
            for f, n in zip((y, x), grid, strict=True)
        ),
        (sparse.csr_array(1.0 * zero), np.eye(1), [0.02]),  # offsets between the images
    ]
    designs, mixings, sds = zip(*terms, strict=True)
    sizes = [len(mixing) // len(own) for _, mixing, own in terms for _ in own]
    groups = np.repeat(np.arange(len(sizes)), sizes)
    mixing = sparse.block_diag([sparse.csr_array(each) for each in mixings], "csr")
    return bins, sparse.hstack(designs, "csr"), mixing, groups, np.concatenate(sds) ** 2


def _log_radii(first: float, growth: float, widest: float) -> np.ndarray:
    """Out to the corners, and close together near zero, where a ramp has its hole."""
    radii = [first]
    while radii[-1] < 0.7:
        radii.append(radii[-1] + min(growth * radii[-1], widest))
    return np.log(radii)


def _hats(
    at: np.ndarray, count: int, block: np.ndarray | int = 0, blocks: int = 1
) -> sparse.sparray:
    """Linear interpolation at these positions on a circle of `count` values, one of `blocks`."""
    columns = (np.stack([at, at + 1]).astype(int) % count + block * count).ravel()
    rows, shares = np.tile(np.arange(len(at)), 2), np.r_[1 - at % 1, at % 1]
    used = shares > 0
    return sparse.csr_array((shares[used], (rows[used], columns[used])), (len(at), count * blocks))
