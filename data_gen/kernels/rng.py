"""Random variates on the CPU, each a function of a 128-bit key and its own index.

torch's CPU generator is serial and keeps only 32 bits of a seed, so over a long run a training
batch could repeat a test batch. Here the values do not depend on the number of threads either.
"""

import math
from typing import Any

import numba
import numpy as np

from data_gen.kernels.fast_math import LN2, f32, inlined, log2, parallel, sin_cos

u64 = np.uint64
ROW = 1024  # outputs are rows of this length, so that every loop has a fixed count


@inlined
def _words(key: Any, other_key: Any, index: Any) -> tuple[Any, Any]:
    """Two random signed 32-bit words: SplitMix64 (Steele, Lea and Flood 2014) at an index."""
    z = (u64(index) * u64(0x9E3779B97F4A7C15) + key) ^ other_key
    z = (z ^ (z >> u64(30))) * u64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> u64(27))) * u64(0x94D049BB133111EB)
    z ^= z >> u64(31)
    return np.int32(z >> u64(32)), np.int32(z)


@inlined
def _exponential(word: Any) -> f32:
    """A unit exponential from the low 31 bits of a word."""
    uniform = (f32(np.int32(word & 0x7FFFFFFF)) + f32(0.5)) * f32(2.0**-31)
    return abs(f32(LN2) * log2(uniform))


@parallel
def fill_uniform(key: u64, other_key: u64, out: np.ndarray) -> None:
    for row in numba.prange(len(out)):
        for i in range(ROW):
            word, _ = _words(key, other_key, row * ROW + i)
            out[row, i] = f32(word & 0xFFFFFF) * f32(2.0**-24)


@parallel
def fill_laplace(key: u64, other_key: u64, out: np.ndarray) -> None:
    for row in numba.prange(len(out)):
        for i in range(ROW):
            word, _ = _words(key, other_key, row * ROW + i)
            out[row, i] = _exponential(word) * (f32(1) if word < 0 else f32(-1))


@parallel
def fill_normal(key: u64, other_key: u64, out: np.ndarray) -> None:
    """Box-Muller on a half circle, with a spare bit to choose the half."""
    for row in numba.prange(len(out)):
        values = out[row]
        for i in range(ROW // 2):
            word, turn = _words(key, other_key, row * ROW + i)
            radius = np.sqrt(f32(2) * _exponential(word)) * (f32(1) if word < 0 else f32(-1))
            sine, cosine = sin_cos(f32(turn) * f32(math.pi / 2**32))
            values[i] = radius * sine
            values[i + ROW // 2] = radius * cosine


@inlined
def _search_quantile(rate: float, normal: float) -> float:
    """The Poisson quantile at Φ(normal), by summing probabilities from far in the lower tail."""
    level = 0.5 * math.erfc(-normal / math.sqrt(2))
    count = 0.0 if rate < 100 else np.floor(rate - 9.5 * math.sqrt(rate))
    term = math.exp(count * math.log(rate) - rate - math.lgamma(count + 1) if count else -rate)
    total = term
    while total < level and (count < rate or term > 1e-17):
        count += 1
        term *= rate / count
        total += term
    return count


@parallel
def normal_to_poisson(rates: np.ndarray, values: np.ndarray) -> None:
    """Replace standard normal values by the Poisson counts at the same quantiles.

    The normal expansion of Giles (2016, ACM TOMS 42:7) settles nearly every count in vector
    code. Where its error bound leaves a doubt, the count is found by summation.
    """
    for row in numba.prange((len(values) + ROW - 1) // ROW):
        rate, normal = rates[row * ROW : (row + 1) * ROW], values[row * ROW : (row + 1) * ROW]
        counts = np.empty(len(normal), f32)
        for i in range(len(normal)):
            w, mean = np.float64(normal[i]), np.float64(max(rate[i], f32(1)))
            inverse_sd = 1 / math.sqrt(mean)
            w2 = w * w
            x = mean * (1 + w * inverse_sd) + (2 + w2) * (1 / 6 - w * inverse_sd / 72)
            doubt = (1 / 40 + w2 * (1 / 80 + w2 / 160)) * inverse_sd * inverse_sd
            count = np.floor(x + doubt)
            settled = (x - doubt >= count) & (mean > 10) & (2 * w2 < mean)
            counts[i] = f32(count) if settled else f32(-1)
        for i in range(len(normal)):
            if counts[i] < 0:
                counts[i] = _search_quantile(np.float64(rate[i]), np.float64(normal[i]))
        for i in range(len(normal)):
            normal[i] = counts[i]
