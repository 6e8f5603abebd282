"""Measurement noise, independent from pixel to pixel."""

import math
from abc import abstractmethod
from typing import ClassVar, Literal

import torch
from torch import Tensor

from data_gen.settings import NonNegative, Positive, Settings
from data_gen.streams import Stream


class Noise(Settings):
    counts_photons: ClassVar[bool] = False
    gaussian: ClassVar[bool] = False

    @abstractmethod
    def measure(self, images: Tensor, stream: Stream) -> Tensor:
        """Noisy versions of noiseless images, with the same mean."""

    @abstractmethod
    def variance(self, mean: Tensor) -> Tensor:
        """Each pixel's noise variance, averaged over noiseless images with this mean."""


class NoNoise(Noise):
    kind: Literal["none"] = "none"
    gaussian: ClassVar[bool] = True

    def measure(self, images: Tensor, stream: Stream) -> Tensor:
        return images

    def variance(self, mean: Tensor) -> Tensor:
        return torch.zeros_like(mean)


class GaussianNoise(Noise):
    kind: Literal["gaussian"] = "gaussian"
    sd: Positive
    gaussian: ClassVar[bool] = True

    def measure(self, images: Tensor, stream: Stream) -> Tensor:
        return torch.add(images, stream.normal(*images.shape), alpha=self.sd)

    def variance(self, mean: Tensor) -> Tensor:
        return torch.full_like(mean, self.sd**2)


class LaplacianNoise(Noise):
    kind: Literal["laplacian"] = "laplacian"
    sd: Positive

    def measure(self, images: Tensor, stream: Stream) -> Tensor:
        return torch.add(images, stream.laplace(*images.shape), alpha=self.sd / math.sqrt(2))

    def variance(self, mean: Tensor) -> Tensor:
        return torch.full_like(mean, self.sd**2)


class PoissonNoise(Noise):
    kind: Literal["poisson"] = "poisson"
    counts_photons: ClassVar[bool] = True

    def measure(self, images: Tensor, stream: Stream) -> Tensor:
        # A task that could go negative is refused, so only rounding is clamped here.
        return stream.poisson(images.clamp(min=0))

    def variance(self, mean: Tensor) -> Tensor:
        return mean.clamp(min=0)


class PoissonGaussianNoise(Noise):
    kind: Literal["poisson-gaussian"] = "poisson-gaussian"
    sd: NonNegative
    counts_photons: ClassVar[bool] = True

    def measure(self, images: Tensor, stream: Stream) -> Tensor:
        counts = PoissonNoise().measure(images, stream)
        return counts.add_(stream.normal(*images.shape), alpha=self.sd)

    def variance(self, mean: Tensor) -> Tensor:
        return PoissonNoise().variance(mean) + self.sd**2


AnyNoise = NoNoise | GaussianNoise | LaplacianNoise | PoissonNoise | PoissonGaussianNoise
