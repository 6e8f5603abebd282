"""Noise that is independent from pixel to pixel."""

import math
from abc import abstractmethod
from typing import ClassVar, Literal

import torch
from torch import Tensor

from data_gen.covariance import Covariance, Diagonal, cache_sized
from data_gen.imaging.noise.base import Noise
from data_gen.kernels import poisson_gaussian
from data_gen.settings import Learnable, NonNegative, Positive
from data_gen.streams import Stream

# A likelihood takes no Poisson rate to be below this, so that a count where none is expected
# is strong evidence and not infinite, and can still tell the locations apart.
MIN_RATE = 1e-10


class WhiteNoise(Noise):
    static_shapes: ClassVar[bool] = True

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
    sd: Learnable[Positive]
    gaussian: ClassVar[bool] = True

    def measure(self, images: Tensor, stream: Stream) -> Tensor:
        return _add_scaled(images, stream.normal(*images.shape), self.sd)

    def variance(self, mean: Tensor) -> Tensor:
        return self.sd**2 * torch.ones_like(mean)


class LaplacianNoise(WhiteNoise):
    kind: Literal["laplacian"] = "laplacian"
    sd: Learnable[Positive]

    def measure(self, images: Tensor, stream: Stream) -> Tensor:
        return _add_scaled(images, stream.laplace(*images.shape), self.sd / math.sqrt(2))

    def variance(self, mean: Tensor) -> Tensor:
        return self.sd**2 * torch.ones_like(mean)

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
        rates = images.detach().clamp(min=0)
        counts = stream.poisson(rates)
        if not images.requires_grad:
            return counts
        # Counts have no pathwise gradient. That of rate + √rate·z is right for mean and variance.
        return counts + (images - images.detach()) * ((1 + counts / rates) / 2).nan_to_num(1)

    def variance(self, mean: Tensor) -> Tensor:
        return mean.clamp(min=0)

    def log_ratios(self, images: Tensor, absent: Tensor, present: Tensor) -> Tensor:
        tilts = ((present + MIN_RATE) / (absent + MIN_RATE)).log().flatten(1)
        return images.flatten(1).double() @ tilts.T - (present - absent).flatten(1).sum(1)


class PoissonGaussianNoise(WhiteNoise):
    kind: Literal["poisson-gaussian"] = "poisson-gaussian"
    sd: Learnable[NonNegative]
    counts_photons: ClassVar[bool] = True

    def measure(self, images: Tensor, stream: Stream) -> Tensor:
        counts = PoissonNoise().measure(images, stream)
        return _add_scaled(counts, stream.normal(*images.shape), self.sd)

    def variance(self, mean: Tensor) -> Tensor:
        return PoissonNoise().variance(mean) + self.sd**2

    def log_ratios(self, images: Tensor, absent: Tensor, present: Tensor) -> Tensor:
        if not self.sd:
            return PoissonNoise().log_ratios(images, absent, present)
        parts = images.flatten(1), absent.flatten() + MIN_RATE, present.flatten(1).T + MIN_RATE
        arrays = (part.detach().cpu().contiguous().numpy() for part in parts)
        return torch.from_numpy(poisson_gaussian.log_ratios(*arrays, self.sd))


def _add_scaled(images: Tensor, noise: Tensor, scale: float | Tensor) -> Tensor:
    """`alpha` saves a pass over the images, but would drop a tensor's gradient."""
    return images + scale * noise if isinstance(scale, Tensor) else images.add(noise, alpha=scale)
