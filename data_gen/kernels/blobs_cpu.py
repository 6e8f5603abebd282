"""Sums of uncropped blobs on the CPU, by a tree code.

A blob has a cusp at its centre and a long, smooth tail. Tiles of 8×8 pixels near the centre get
it exactly. Farther off it is evaluated at the 8×8 Chebyshev nodes of ever larger tiles, and the
sum of all tails is interpolated once.
"""

import functools
import math
from typing import Any, NamedTuple

import numba
import numpy as np
import torch
from torch import Tensor

from data_gen.kernels.fast_math import exp2, f32, inlined, log2, parallel

NODES = 8


class BlobShape(NamedTuple):
    """A blob is 2**(−√((along·u)² + (across·v)²)·r**(beta − 1)), with (u, v) in its own axes."""

    along: float
    across: float
    beta: float


def render(
    blobs: Tensor, starts: Tensor, size: tuple[int, ...], shape: BlobShape, reach: float
) -> Tensor:
    """Image i is the sum of blobs[starts[i]:starts[i + 1]], each (row, column, cos, sin).

    A tile is interpolated when a blob is at least `reach` tile widths from it; with an infinite
    reach every pixel is evaluated.
    """
    nodes = _nodes(levels=max(1, math.ceil(math.log2(max(size) / NODES))))
    tiles = np.array([[math.ceil(n / (NODES << k)) for n in size] for k in range(len(nodes))])
    offsets = np.concatenate([[0], tiles.prod(1).cumsum()])
    count = len(starts) - 1
    sums = torch.empty(count, offsets[-1], NODES**2)
    _sum_at_nodes(
        blobs.numpy(), starts.numpy(), np.array(shape, f32), f32(min(reach, 1e6)),
        np.repeat(nodes, NODES, 1), np.tile(nodes, NODES), tiles, offsets, sums.numpy(),
    )  # fmt: skip

    images = torch.zeros(())
    for level in reversed(range(len(nodes))):
        rows, columns = tiles[level]
        values = sums[:, offsets[level] : offsets[level + 1]].view(-1, rows, columns, NODES, NODES)
        values = values.transpose(2, 3).reshape(count, rows * NODES, columns * NODES).add_(images)
        if level:  # interpolate onto the nodes of the four tiles inside each of these
            finer_rows, finer_columns = tiles[level - 1] * NODES
            weights = _interpolation(level)
            wide = (values.reshape(-1, NODES) @ weights.T).view(count * rows, NODES, -1)
            images = (weights @ wide).view(count, 2 * rows * NODES, -1)
            images = images[:, :finer_rows, :finer_columns]
    return values[:, : size[0], : size[1]].contiguous()


@functools.cache
def _nodes(levels: int) -> np.ndarray:
    """Node positions within a tile, [levels, NODES]. Level 0 has the pixels themselves."""
    chebyshev = (1 - np.cos(np.pi * (np.arange(NODES) + 0.5) / NODES)) / 2
    coarse = [chebyshev * ((NODES << level) - 1) for level in range(1, levels)]
    return np.array([np.arange(NODES), *coarse], f32)


@functools.cache
def _interpolation(level: int) -> Tensor:
    finer, coarse = _nodes(level + 1)[-2:].astype(float)
    half = NODES << (level - 1)
    source, target = (
        np.polynomial.chebyshev.chebvander(points / half - 1, NODES - 1)
        for points in (coarse, np.concatenate([finer, finer + half]))
    )
    return torch.from_numpy(target @ np.linalg.inv(source)).float()


@inlined
def _near_tiles(position: f32, level: int, reach: f32, count: int) -> tuple[int, int]:
    centre = (position + f32(0.5)) / f32(NODES << level)
    return max(0, math.floor(centre - reach)), min(count, math.floor(centre + reach) + 1)


@inlined
def _add_blob(
    sums: Any, rows: Any, columns: Any, row: f32, column: f32, axes: Any, beta: f32
) -> None:
    for node in range(NODES**2):
        dy, dx = rows[node] - row, columns[node] - column
        u, v = axes[0] * dx + axes[1] * dy, axes[2] * dy - axes[3] * dx
        r2 = dx * dx + dy * dy + f32(1e-12)
        power = f32(1) / np.sqrt(r2) if beta == f32(0.5) else exp2((beta - f32(1)) * log2(r2))
        sums[node] += exp2(-np.sqrt((u * u + v * v) * power))


@parallel
def _sum_at_nodes(
    blobs: np.ndarray,
    starts: np.ndarray,
    shape: np.ndarray,
    reach: f32,
    node_rows: np.ndarray,
    node_columns: np.ndarray,
    tiles: np.ndarray,
    offsets: np.ndarray,
    out: np.ndarray,
) -> None:
    along, across, beta = shape[0], shape[1], shape[2]
    for image in numba.prange(len(out)):
        sums = out[image]
        sums[:] = 0
        for blob in range(starts[image], starts[image + 1]):
            row, column, cos, sin = blobs[blob, 0], blobs[blob, 1], blobs[blob, 2], blobs[blob, 3]
            axes = (along * cos, along * sin, across * cos, across * sin)
            top, bottom, left, right = 0, tiles[-1, 0], 0, tiles[-1, 1]
            for level in range(len(tiles) - 1, -1, -1):
                high, wide, side = tiles[level, 0], tiles[level, 1], NODES << level
                near_top, near_bottom = _near_tiles(row, level, reach, high)
                near_left, near_right = _near_tiles(column, level, reach, wide)
                for i in range(top, min(bottom, high)):
                    for j in range(left, min(right, wide)):
                        near = near_top <= i < near_bottom and near_left <= j < near_right
                        if level == 0 or not near:
                            _add_blob(
                                sums[offsets[level] + i * wide + j],
                                node_rows[level], node_columns[level],
                                row - f32(i * side), column - f32(j * side), axes, beta,
                            )  # fmt: skip
                top, bottom = 2 * near_top, 2 * near_bottom
                left, right = 2 * near_left, 2 * near_right
