"""Distance-driven projection (De Man and Basu 2004), with no matrix stored.

A pixel's shadow is an interval of the detector. It is worked out once for a whole batch, which is
the last axis of every array here.
"""

from typing import Any

import numba
import numpy as np
from numba.extending import register_jitable

from data_gen.kernels.fast_math import cached, inlined, parallel

# What says where the shadows fall: each view's angle, the image's rows and columns, the number of
# bins, 1/(the source's distance), and whether to weigh pixels as fan-beam FBP does.
Scan = tuple[np.ndarray, int, int, int, float, bool]


@register_jitable
def crosses_rows(angle: Any) -> Any:
    """Whether a view's rays run more nearly down the columns than along the rows."""
    return abs(np.cos(angle)) > abs(np.sin(angle)) + 1e-9


@inlined
def _shadows(scan: Scan, view: int, row: int, found: np.ndarray) -> None:
    """For each pixel of a row: the two ends of its shadow, in bins, and its weight."""
    angles, rows, columns, bins, curvature, for_fbp = scan
    cos, sin = np.cos(angles[view]), np.sin(angles[view])
    # Half a pixel along the axis that is nearest to the detector's: across the rays, and along.
    across, along = (cos / 2, -sin / 2) if crosses_rows(angles[view]) else (sin / 2, cos / 2)
    y = row - (rows - 1) / 2
    for column in range(columns):
        x = column - (columns - 1) / 2
        t, depth = x * cos + y * sin, 1 - curvature * (y * cos - x * sin)
        a = (t - across) / (depth + curvature * along)
        b = (t + across) / (depth - curvature * along)
        found[0, column], found[1, column] = min(a, b) + bins / 2, max(a, b) + bins / 2
        found[2, column] = 1 / (depth * depth * abs(a - b)) if for_fbp else 1.0


@inlined
def _share(found: np.ndarray, column: int, at: int) -> float:
    return found[2, column] * (min(found[1, column], at + 1) - max(found[0, column], at))


@inlined
def _carry(found: np.ndarray, pixels: np.ndarray, rays: np.ndarray, adjoint: bool) -> None:
    """Add a row of pixels to one view's rays, or those rays to the pixels."""
    for column in range(len(pixels)):
        for at in range(int(found[0, column]), int(found[1, column]) + 1):
            share = pixels.dtype.type(_share(found, column, at))
            if adjoint:
                for n in range(pixels.shape[1]):
                    pixels[column, n] += share * rays[at, n]
            else:
                for n in range(pixels.shape[1]):
                    rays[at, n] += share * pixels[column, n]


@parallel
def project(scan: Scan, images: np.ndarray, sinograms: np.ndarray, adjoint: bool) -> None:
    """Add images [rows, columns, N] to sinograms [views, bins, N], or the other way."""
    written, read = (len(images), len(sinograms)) if adjoint else (len(sinograms), len(images))
    for own in numba.prange(written):
        found = np.empty((3, images.shape[1]))
        for other in range(read):
            row, view = (np.intp(own), other) if adjoint else (other, np.intp(own))
            _shadows(scan, view, row, found)
            _carry(found, images[row], sinograms[view], adjoint)


@cached
def entries(scan: Scan, taps: int) -> tuple[np.ndarray, np.ndarray]:
    """The same weights for a sparse matrix: each pixel's rays and shares, [pixels, views·taps]."""
    angles, rows, columns, bins = scan[:4]
    rays = np.zeros((rows, columns, len(angles), taps), np.int32)
    shares, found = np.zeros(rays.shape, np.float32), np.empty((3, columns))
    for row in range(rows):
        for view in range(len(angles)):
            _shadows(scan, view, row, found)
            for column in range(columns):
                for tap in range(taps):
                    at = int(found[0, column]) + tap
                    rays[row, column, view, tap] = view * bins + at
                    shares[row, column, view, tap] = _share(found, column, at)
    return rays.reshape(rows * columns, -1), shares.reshape(rows * columns, -1)
