"""What a stack of images is worth where neighbours correlate, as the slices of a scan do."""

import math
from typing import NamedTuple

import numpy as np
from scipy import fft, ndimage

from data_gen.io.image_set import PIXELS_AT_ONCE, ImageSet

LAGS, BANDS = 10, 32


class Squares(NamedTuple):
    """A pixel's sum of squares about the mean image."""

    expected: float  # in variances: one less than the number of images, if they are independent
    error: float  # the standard error of ln `expected`
    freedom: float


def squares_of(images: ImageSet) -> Squares:
    """Images h apart are taken to correlate by ρ^(h^p), with p = 1 unless it is clearly higher."""
    rho, p = np.meshgrid(np.linspace(0, 0.99, 496), np.linspace(1, 2, 51))
    count, gaps = len(images), _log_gaps(images)
    models = np.log1p(-(rho[..., None] ** (np.arange(1, gaps.shape[1] + 1) ** p[..., None])))
    models -= models.mean(2, keepdims=True)
    misfits = np.square(models).sum(2)[..., None] - 2 * models @ gaps.T
    plain, free = misfits[0].argmin(0), misfits.reshape(rho.size, -1).argmin(0)
    apart = np.arange(count)
    pairs = np.where(apart, 2 * (count - apart), count)
    fits = np.stack([plain, free if count > 3 else plain])[..., None]
    correlations = rho.flat[fits] ** (apart ** p.flat[fits])
    sums = np.log(count - correlations @ pairs / count)
    # The second parameter makes the sum of a few images far less certain.
    clear = p.flat[free[0]] > 1.1 + 3 * p.flat[free[1:]].std() or sums[1, 0] > sums[0, 0] + 0.25
    own, (log_sum, *others) = correlations[int(clear), 0], sums[int(clear)]
    totals = own.cumsum() + own.cumsum()[::-1] - 1  # of each image's correlations with all
    variance = own**2 @ pairs - 2 * np.mean(totals**2) + totals.mean() ** 2
    error = math.hypot(np.std(others), sums[1, 0] - log_sum)
    return Squares(math.exp(log_sum), error, math.exp(2 * log_sum) / variance)


def _log_gaps(images: ImageSet) -> np.ndarray:
    """The mean squared difference of images 1, 2, … apart, in which a fixed structure cancels.
    Further rows scatter about the first as it does about the truth."""
    count = min(len(images), max(LAGS + 1, PIXELS_AT_ONCE // math.prod(images.size)))
    waves = fft.dctn(images[np.arange(count)].double().numpy(), axes=(1, 2))
    waves[:, 0, 0] = 0  # the offsets
    gaps = np.stack([((waves[h:] - waves[:-h]) ** 2).mean(0) for h in range(1, count)[:LAGS]])
    # Frequencies count alike, unless they hold next to no noise.
    gaps /= ndimage.uniform_filter(gaps.mean(0), 9) + 1e-3 * gaps.mean() + 1e-300
    bands = np.stack([x.sum(1) for x in np.array_split(gaps.reshape(len(gaps), -1), BANDS, 1)])
    whole, less_one = np.log(bands.sum(0) + 1e-300), np.log(bands.sum(0) - bands + 1e-300)
    return np.vstack([whole, whole + math.sqrt(BANDS - 1) * (less_one - whole)])
