"""Images as scanners make them, with the truth that is needed to judge an observer on them."""

import functools
from dataclasses import dataclass

import numpy as np
from scipy import ndimage, signal, stats

SIZE = 32
NOISES = ("white", "ct", "mri")
NUISANCES = ("none", "drift", "motion")


@dataclass(frozen=True)
class Scanner:
    """A 32×32 region with a disc at its centre, whose ideal d' is `detectability` in the noise.

    CT noise has a ramp times a Hann window, and is cut from a larger field. MRI keeps every third
    line and the central ones. A sharp structure lies beside the disc: with `drift` the gain
    wanders by 5% along a scan, and with `motion` it moves by 0.2 pixel from image to image.
    """

    noise: str = "white"
    correlation: float = 0.0  # between neighbouring slices
    nuisance: str = "none"
    detectability: float = 0.0

    def scan(self, count: int, present: bool, generator: np.random.Generator) -> np.ndarray:
        gain = _filters(self.noise)[1]
        white = generator.normal(size=(count, *gain.shape))
        white[1:] *= np.sqrt(1 - self.correlation**2)
        white = signal.lfilter([1], [1, -self.correlation], white, axis=0)
        images = np.fft.ifft2(np.fft.fft2(white) * gain).real[:, :SIZE, :SIZE]
        return images + self._structure(count, generator) + present * self.signal

    @property
    def signal(self) -> np.ndarray:
        return self.detectability * _unit_signal(self.noise)

    @functools.cached_property
    def covariance(self) -> np.ndarray:
        """Of one image, over the noise and what drifts or moves within a scan."""
        if self.nuisance == "none":
            return _noise_covariance(self.noise)
        generator = np.random.default_rng(0)
        scans = [self._structure(40, generator).reshape(40, -1) for _ in range(100)]
        within = np.concatenate([scan - scan.mean(0) for scan in scans])
        return _noise_covariance(self.noise) + np.cov(within.T)

    def auc(self, channels: np.ndarray | None = None) -> float:
        """Of the Hotelling observer of some channels [L, pixels], or of all pixels."""
        shift, covariance = self.signal.ravel(), self.covariance
        if channels is not None:
            channels = np.linalg.svd(channels, full_matrices=False)[2]
            shift, covariance = channels @ shift, channels @ covariance @ channels.T
        return float(stats.norm.cdf(np.sqrt(shift @ np.linalg.solve(covariance, shift) / 2)))

    def _structure(self, count: int, generator: np.random.Generator) -> np.ndarray:
        rows, columns = np.indices((SIZE, SIZE))
        shapes = (np.hypot(rows - 7, columns - 26) < 3.5) | (np.abs(rows + columns / 3 - 31) < 1.2)
        phantom = 60 * ndimage.gaussian_filter(shapes.astype(float), 0.8)
        if self.nuisance == "drift":
            walk = generator.normal(size=count).cumsum() / np.sqrt(count)
            return phantom * (1 + 0.05 * (walk + generator.normal()))[:, None, None]
        if self.nuisance == "motion":
            f, steps = np.fft.fftfreq(SIZE), 0.2 * generator.normal(size=(2, count, 1, 1))
            phases = np.exp(2j * np.pi * (steps[0] * f[:, None] + steps[1] * f))
            return np.fft.ifft2(np.fft.fft2(phantom) * phases).real
        return np.zeros((count, 1, 1))


@functools.cache
def _filters(noise: str) -> tuple[np.ndarray, np.ndarray]:
    """What reconstruction does to the object, and the root of the noise's spectrum."""
    side = 2 * SIZE if noise == "ct" else SIZE
    f = np.fft.fftfreq(side)
    radius, transfer = np.hypot(f[:, None], f), np.ones((side, side))
    if noise == "ct":
        transfer = np.cos(np.pi * radius.clip(max=0.5)) ** 2
    if noise == "mri":
        lines = np.abs(np.round(f * side))
        transfer = transfer * ((lines % 3 == 0) | (lines < 3))[:, None]
    power = transfer**2 * (radius if noise == "ct" else 1)
    return transfer, np.sqrt(power / power.mean() + 1e-3)


@functools.cache
def _noise_covariance(noise: str) -> np.ndarray:
    lags = np.fft.ifft2(_filters(noise)[1] ** 2).real
    rows, columns = np.indices((SIZE, SIZE)).reshape(2, -1)
    return lags[rows[:, None] - rows, columns[:, None] - columns]


@functools.cache
def _unit_signal(noise: str) -> np.ndarray:
    transfer = _filters(noise)[0]
    rows, columns = np.indices(transfer.shape) - SIZE // 2
    disc = (3.7 - np.hypot(rows, columns)).clip(0, 1)
    image = np.fft.ifft2(np.fft.fft2(disc) * transfer).real[:SIZE, :SIZE]
    return image / np.sqrt(image.ravel() @ np.linalg.solve(_noise_covariance(noise), image.ravel()))
