"""One pass over images that both identifies them and finds values that are not finite."""

import numba
import numpy as np

from data_gen.kernels.fast_math import parallel

INFINITY_BITS = 0x7F800000


def fingerprints(images: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A 64-bit checksum of each float32 image, and whether all of its pixels are finite."""
    bits = np.ascontiguousarray(images).reshape(len(images), -1).view(np.uint32)
    bits.flags.writeable = False  # of this view only, so that one compiled form serves all
    weights = np.random.PCG64(0).random_raw(bits.shape[1]).astype(np.uint32) | 1
    checksums, largest = _scan(bits, weights)
    return checksums, largest < INFINITY_BITS


@parallel
def _scan(bits: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    checksums, largest = np.zeros(len(bits), np.uint64), np.zeros(len(bits), np.uint32)
    for image in numba.prange(len(bits)):
        total, most = np.uint64(0), np.uint32(0)
        for pixel in range(len(weights)):
            word = bits[image, pixel]
            total += np.uint64(word) * np.uint64(weights[pixel])
            most = max(most, np.uint32(word & 0x7FFFFFFF))
        checksums[image], largest[image] = total, most
    return checksums, largest
