"""The negative log-likelihood U of a set of lumps, and its gradient, as compiled kernels."""

import functools
from typing import Any, NamedTuple

import numba
import numpy as np

from data_gen.kernels.fast_math import LN2, cached, f32, log2
from data_gen.kernels.simd import WIDTH, add_scaled, dot, load, store, zeros

# Nothing here allocates, and counting references to shared tables would make threads contend.
_OPTIONS: Any = {"fastmath": True, "error_model": "numpy", "_nrt": False}
inlined: Any = numba.njit(forceinline=True, **_OPTIONS)
compiled: Any = functools.partial(cached, nogil=True, **_OPTIONS)

ROWS_AT_ONCE = 4


class Likelihood(NamedTuple):
    """U for one image, in a separable basis, with the scratch space to compute it.

    With x = (the lumps' coefficients) + additions[class], U − offsets[class] is half the Poisson
    deviance of the counts from x, or with no counts ½|x|² − ½|discounts[class]·x|².
    """

    rows: np.ndarray  # a lump's coefficients along each axis, for evenly spaced centres
    columns: np.ndarray
    discounts: np.ndarray
    counts: np.ndarray
    additions: np.ndarray
    offsets: np.ndarray
    plane: np.ndarray  # scratch: the coefficients, as a matrix
    profiles: np.ndarray  # scratch: each lump's row, its slope, its column and its slope
    energies: np.ndarray  # scratch: U for each class


@compiled
def weigh_classes(likelihood: Likelihood, centres: np.ndarray, lumps: int) -> None:
    render(likelihood, centres, lumps)
    for label in range(len(likelihood.energies)):
        likelihood.energies[label] = energy_of(likelihood, label)


@inlined
def render(likelihood: Likelihood, centres: np.ndarray, lumps: int) -> None:
    """Put the sum of the lumps in `plane`."""
    plane, profiles = likelihood.plane, likelihood.profiles
    rows, columns = profiles[0], profiles[2]
    for lump in range(lumps):
        _interpolate(likelihood.rows, centres[lump, 0], rows, profiles[1], lump)
        _interpolate(likelihood.columns, centres[lump, 1], columns, profiles[3], lump)
    for column in range(0, plane.shape[1], WIDTH):
        for block in range(len(plane) // ROWS_AT_ONCE):
            row = ROWS_AT_ONCE * block
            first = second = third = fourth = zeros()
            for lump in range(lumps):
                across = load(columns, lump, column)
                first = add_scaled(first, rows[lump, row], across)
                second = add_scaled(second, rows[lump, row + 1], across)
                third = add_scaled(third, rows[lump, row + 2], across)
                fourth = add_scaled(fourth, rows[lump, row + 3], across)
            store(plane, row, column, first)
            store(plane, row + 1, column, second)
            store(plane, row + 2, column, third)
            store(plane, row + 3, column, fourth)


@inlined
def energy_of(likelihood: Likelihood, label: int) -> float:
    """U for the rendered lumps and a class."""
    lumps, added, counts = likelihood.plane.flat, likelihood.additions[label], likelihood.counts
    total = f32(0)
    if len(counts):
        for i in range(len(counts)):
            mean = lumps[i] + added[i]
            total += mean - counts[i] - counts[i] * f32(LN2) * log2(mean / max(counts[i], f32(1)))
    else:
        for i in range(len(added)):
            total += f32(0.5) * (lumps[i] + added[i]) ** 2
        for direction in likelihood.discounts[label]:
            along = f32(0)
            for i in range(len(added)):
                along += direction[i] * (lumps[i] + added[i])
            total -= f32(0.5) * along * along
    return total + likelihood.offsets[label]


@inlined
def kick(likelihood: Likelihood, label: int, momenta: np.ndarray, lumps: int, time: f32) -> None:
    """Add time·(−∇U) to the momenta of the rendered lumps. This overwrites `plane`."""
    _replace_by_force(likelihood, label)
    plane, profiles = likelihood.plane, likelihood.profiles
    rows, row_slopes, columns, column_slopes = profiles[0], profiles[1], profiles[2], profiles[3]
    for lump in range(lumps):
        down = across = f32(0)
        for column in range(0, plane.shape[1], WIDTH):
            weighted = sloped = zeros()
            for block in range(len(plane) // ROWS_AT_ONCE):
                for offset in range(ROWS_AT_ONCE):
                    row = ROWS_AT_ONCE * block + offset
                    force = load(plane, row, column)
                    weighted = add_scaled(weighted, rows[lump, row], force)
                    sloped = add_scaled(sloped, row_slopes[lump, row], force)
            down += dot(sloped, load(columns, lump, column))
            across += dot(weighted, load(column_slopes, lump, column))
        momenta[lump, 0] += time * down
        momenta[lump, 1] += time * across


@inlined
def _replace_by_force(likelihood: Likelihood, label: int) -> None:
    values, added, counts = likelihood.plane.flat, likelihood.additions[label], likelihood.counts
    for i in range(len(counts)):
        values[i] = counts[i] / (values[i] + added[i]) - f32(1)
    if len(counts):
        return
    for i in range(len(added)):
        values[i] = -values[i] - added[i]
    for direction in likelihood.discounts[label]:  # orthogonal, so they can be taken in turn
        along = f32(0)
        for i in range(len(added)):
            along += direction[i] * values[i]
        for i in range(len(added)):
            values[i] -= along * direction[i]


@inlined
def _interpolate(
    table: np.ndarray, at: f32, values: np.ndarray, slopes: np.ndarray, lump: int
) -> None:
    knot = min(int(at), len(table) - 2)
    for column in range(0, table.shape[1], WIDTH):
        below = load(table, knot, column)
        slope = add_scaled(load(table, knot + 1, column), f32(-1), below)
        store(slopes, lump, column, slope)
        store(values, lump, column, add_scaled(below, at - f32(knot), slope))
