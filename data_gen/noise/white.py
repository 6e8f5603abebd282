"""Noise that is independent from pixel to pixel."""

import math
from abc import abstractmethod
from typing import ClassVar, Literal

import torch
from torch import Tensor

from data_gen.covariance import Covariance, Diagonal, cache_sized
from data_gen.kernels import poisson_gaussian
from data_gen.noise.base import Noise
from data_gen.settings import NonNegative, Positive
from data_gen.streams import Stream

# A likelihood takes no Poisson rate to be below this, so that a count where none is expected
# is strong evidence and not infinite, and can still tell the locations apart.
LEAST_RATE = 1e-10


class WhiteNoise(Noise):
    recordable: ClassVar[bool] = True

    @abstractmethod
    def variance(self, mean: Tensor) -> Tensor:
        """Each pixel's noise variance, averaged over noiseless images with this mean."""

    def covariance(self, mean: Tensor) -> Covariance:
        return Diagonal(self.variance(mean))


class NoNoise(WhiteNoise):
    kind: Literal["none"] = "none"
    gaussian: ClassVar[bool] = True

    def measure(self, images: Tensor, stream: Stream) -> Tensor:
        return images

    def variance(self, mean: Tensor) -> Tensor:
        return torch.zeros_like(mean)


class GaussianNoise(WhiteNoise):
    kind: Literal["gaussian"] = "gaussian"
    sd: Positive
    gaussian: ClassVar[bool] = True

    def measure(self, images: Tensor, stream: Stream) -> Tensor:
        return torch.add(images, stream.normal(*images.shape), alpha=self.sd)

    def variance(self, mean: Tensor) -> Tensor:
        return torch.full_like(mean, self.sd**2)


class LaplacianNoise(WhiteNoise):
    kind: Literal["laplacian"] = "laplacian"
    sd: Positive

    def measure(self, images: Tensor, stream: Stream) -> Tensor:
        return torch.add(images, stream.laplace(*images.shape), alpha=self.sd / math.sqrt(2))

    def variance(self, mean: Tensor) -> Tensor:
        return torch.full_like(mean, self.sd**2)

    def log_ratios(self, images: Tensor, absent: Tensor, present: Tensor) -> Tensor:
        """With x = g − b, |x| − |x − s| is 2·|x clamped between 0 and s| − |s|."""
        signals, scores = (present - absent).float().flatten(1), []
        low, high = signals.clamp(max=0), signals.clamp(min=0)
        for part in images.split(cache_sized(signals.numel(), images.device)):
            deviations = (part - absent.float()).flatten(1)[:, None]
            scores.append(deviations.clamp(low, high).abs_().sum(2))
        return (2 * torch.cat(scores) - signals.abs().sum(1)) * math.sqrt(2) / self.sd


class PoissonNoise(WhiteNoise):
    kind: Literal["poisson"] = "poisson"
    counts_photons: ClassVar[bool] = True

    def measure(self, images: Tensor, stream: Stream) -> Tensor:
        # A task that could go negative is refused, so only rounding is clamped here.
        return stream.poisson(images.clamp(min=0))

    def variance(self, mean: Tensor) -> Tensor:
        return mean.clamp(min=0)

    def log_ratios(self, images: Tensor, absent: Tensor, present: Tensor) -> Tensor:
        tilts = ((present + LEAST_RATE) / (absent + LEAST_RATE)).log().flatten(1)
        return images.flatten(1).double() @ tilts.T - (present - absent).sum((1, 2))


class PoissonGaussianNoise(WhiteNoise):
    kind: Literal["poisson-gaussian"] = "poisson-gaussian"
    sd: NonNegative
    counts_photons: ClassVar[bool] = True

    def measure(self, images: Tensor, stream: Stream) -> Tensor:
        counts = PoissonNoise().measure(images, stream)
        return counts.add_(stream.normal(*images.shape), alpha=self.sd)

    def variance(self, mean: Tensor) -> Tensor:
        return PoissonNoise().variance(mean) + self.sd**2

    def log_ratios(self, images: Tensor, absent: Tensor, present: Tensor) -> Tensor:
        if not self.sd:
            return PoissonNoise().log_ratios(images, absent, present)
        parts = images.flatten(1), absent.flatten() + LEAST_RATE, present.flatten(1).T + LEAST_RATE
        arrays = (part.detach().cpu().contiguous().numpy() for part in parts)
        return torch.from_numpy(poisson_gaussian.log_ratios(*arrays, self.sd))
