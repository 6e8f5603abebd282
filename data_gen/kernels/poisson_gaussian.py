"""The likelihood of a Poisson count plus Gaussian noise, which is a sum over the hidden count."""

import math

import numba
import numpy as np

from data_gen.kernels.fast_math import inlined, parallel

NEGLIGIBLE = 1e-10
TAYLOR_REACH = 0.05  # in standard deviations of the hidden count; the next term is below 3e-7


@inlined
def _over_counts(value: float, rate: float, sd: float) -> tuple[float, float, float, float]:
    """ln Σ_n rateⁿ/n!·exp(−(value − n)²/(2·sd²)), and the first three cumulants of n.

    The terms are smooth, so every few of them give the sum as exactly as all of them do.
    """
    variance, log_rate = sd * sd, math.log(rate)
    z = max(-30.0, (value + 0.5) / variance + log_rate - math.log(variance))
    omega = z - math.log(z) if z > 1 else 1 / (1 + math.exp(-z))
    for _ in range(2):  # Newton's steps on ω + ln ω = z; the largest term is at variance·ω − ½
        omega *= (1 + z - math.log(omega)) / (1 + omega)
    peak, stride = np.floor(variance * omega), max(1, int(sd * (omega / (1 + omega)) ** 0.5 / 1.5))
    top, total, first, second, third = -1e300, 0.0, 0.0, 0.0, 0.0
    for step in (-stride, stride):
        offset, term = max(0.0, step), 1.0
        while peak + offset >= 0 and term > NEGLIGIBLE:
            n = peak + offset
            log_term = n * log_rate - math.lgamma(n + 1) - (value - n) ** 2 / (2 * variance)
            if log_term > top:
                scale, top = math.exp(top - log_term), log_term
                total, first, second, third = (
                    total * scale, first * scale, second * scale, third * scale,
                )  # fmt: skip
            term = math.exp(log_term - top)
            total, first = total + term, first + term * offset
            second, third = second + term * offset**2, third + term * offset**3
            offset += step
    mean, spread = first / total, second / total - (first / total) ** 2
    skew = third / total - 3 * mean * spread - mean**3
    return top + math.log(total * stride), peak + mean, spread, skew


@parallel
def log_ratios(
    images: np.ndarray, absent: np.ndarray, present: np.ndarray, sd: float
) -> np.ndarray:
    """Images [N, pixels] and positive rates [pixels] and [pixels, J] to scores [N, J]."""
    tilts = np.log(present / absent.reshape(-1, 1))
    scores = np.zeros((len(images), present.shape[1]))
    for image in numba.prange(len(images)):
        for pixel in range(len(absent)):
            value = np.float64(images[image, pixel])
            base, mean, spread, skew = _over_counts(value, absent[pixel], sd)
            for location in range(present.shape[1]):
                rate, t = present[pixel, location], tilts[pixel, location]
                if t * t * max(spread, 1.0) < TAYLOR_REACH**2:
                    change = t * (mean + t * (spread / 2 + t * skew / 6))
                else:
                    change = _over_counts(value, rate, sd)[0] - base
                scores[image, location] += change - (rate - absent[pixel])
    return scores
