"""A Hotelling observer's AUC from all of the images, with exact intervals.

These hold for independent images whose channel outputs are Gaussian with one covariance, and for
channels chosen without them. They describe the observer trained on endless images.
"""

import math
from dataclasses import dataclass

from scipy.special import betaln, chdtri, ncfdtr, ndtr

from data_gen.errors import InputError


@dataclass(frozen=True)
class HotellingEstimate:
    """A Hotelling observer's AUC with endless training, and its exact interval.

    Args:
        squared_snr: The plug-in value ΔᵀS⁻¹Δ, with the unbiased pooled covariance S. Δ is the
            difference of the sample means (Wunderlich, Noo, Gallas and Heilbrun 2015).
        absent, present: The numbers of images.
        channels: The number of channels.
        known_signal: Whether Δ is the true difference. S is then about the one mean that is left
            to estimate (Wunderlich and Noo 2013).

    Example:
        >>> exact = roc.HotellingEstimate(2.0, absent=100, present=100, channels=5)
        >>> low, high = exact.interval()
        >>> low < exact.unbiased_auc < exact.auc < high
        True
    """

    squared_snr: float
    absent: int
    present: int
    channels: int
    known_signal: bool = False

    def __post_init__(self) -> None:
        if self.absent + self.present < self.channels + 4:
            raise InputError(f"{self.channels} channels need {self.channels + 4} images or more")

    @property
    def snr(self) -> float:
        """Corrected for the bias of S⁻¹. An estimated Δ still adds channels·(1/m + 1/n) to SNR²."""
        total, p = self.absent + self.present, self.channels
        if self.known_signal:
            factor = math.sqrt(2 * math.pi / (total - 1)) / math.exp(
                betaln((total - p - 1) / 2, 0.5)
            )
            return factor * math.sqrt(self.squared_snr)
        return math.sqrt(self.squared_snr * (total - p - 3) / (total - 2))

    @property
    def auc(self) -> float:
        return _auc(self.snr**2)

    @property
    def unbiased_auc(self) -> float:
        """From the unbiased SNR², or 0 if that is negative. With few images `auc` is far higher."""
        excess = 0 if self.known_signal else self.channels * (1 / self.absent + 1 / self.present)
        return _auc(max(0.0, self.snr**2 - excess))

    def interval(self, level: float = 0.95) -> tuple[float, float]:
        """For the AUC. A one-sided 95% bound is an end of the 90% interval."""
        tail = (1 - level) / 2
        return _auc(self._bound(1 - tail)), _auc(self._bound(tail))

    def _bound(self, below: float) -> float:
        """The SNR² under which a plug-in value below ours has this probability."""
        m, n, p = self.absent, self.present, self.channels
        if self.known_signal:
            return self.squared_snr * chdtri(m + n - p, below) / (m + n - 1)
        scale = m * n / (m + n)
        f = self.squared_snr * scale * (m + n - p - 1) / (p * (m + n - 2))
        low, high = 0.0, 1000.0  # where the AUC is 1 to all its digits
        for _ in range(64):
            middle = (low + high) / 2
            too_low = ncfdtr(p, m + n - p - 1, middle * scale, f) > below  # NaN far in the tail
            low, high = (middle, high) if too_low else (low, middle)
        return low


def _auc(squared_snr: float) -> float:
    return float(ndtr(math.sqrt(squared_snr / 2)))
