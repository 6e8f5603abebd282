"""The scanning channelized quadratic observer (Kupinski and Clarkson 2015, JOSA A 32:549)."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from observer_nets.observers.base import Observer
from observer_nets.observers.statistics import ClassStatistics


class ChannelMoments(NamedTuple):
    """Both classes as seen through channels T: C = T·K·Tᵀ, and the shift d = T·s."""

    absent: Tensor
    present: Tensor
    shift: Tensor

    def divergence(self) -> Tensor:
        """J = ½[tr C₂⁻¹(C₁ + ddᵀ) + tr C₁⁻¹(C₂ + ddᵀ)] − L, the symmetric KL divergence."""
        change, outer = self.present - self.absent, torch.outer(self.shift, self.shift)
        one = torch.linalg.solve(self.absent, outer + change).trace()
        return (one + torch.linalg.solve(self.present, outer - change).trace()) / 2

    def mixed(self, mixture: Tensor) -> "ChannelMoments":
        """The moments of the channels mixture·T."""
        absent, present = (mixture @ c @ mixture.T for c in (self.absent, self.present))
        return ChannelMoments(absent, present, mixture @ self.shift)

    def diagonaliser(self) -> Tensor:
        """The mixture that makes C₂ the identity and C₁ diagonal, largest share of J first.

        Channels that merely repeat others are dropped.
        """
        variances = self.absent.diagonal()
        scale = torch.where(variances > 0, variances.rsqrt(), 0)
        values, vectors = torch.linalg.eigh(scale[:, None] * self.absent * scale)
        independent = values > 1e-10 * values[-1]
        whitener = (vectors[:, independent] * values[independent].rsqrt()).T * scale
        white = self.mixed(whitener)
        # Among equal eigenvalues, this nudge gathers the whole shift into one channel.
        nudge = nn.functional.normalize(white.shift, dim=0) * 1e-3
        mixture = torch.linalg.eigh(white.present + torch.outer(nudge, nudge))[1].T @ whitener
        return mixture[self.mixed(mixture).shares().argsort(descending=True)]

    def shares(self) -> Tensor:
        """Each channel's term in J, once the moments are diagonal."""
        ratio = self.present.diagonal()
        return ((ratio - 1).square() + self.shift.square() * (ratio + 1)) / (2 * ratio)


class Projection(NamedTuple):
    """Channels T [L, M], with their products by K₂ and by K₁ − K₂, which are the costly part."""

    channels: Tensor
    absent: Tensor
    change: Tensor

    @classmethod
    def of(cls, channels: Tensor, statistics: ClassStatistics, location: int) -> "Projection":
        images = channels.detach().view(-1, *statistics.mean.shape)
        absent, change = statistics.absent @ images, statistics.changes[location] @ images
        return cls(channels.flatten(1), absent.flatten(1), change.flatten(1))

    def moments(self, signal: Tensor) -> ChannelMoments:
        """K is symmetric, so the gradient of T·K·Tᵀ needs no backward pass through K."""
        grams = (self.channels @ product.T for product in (self.absent, self.change))
        absent, change = (gram + gram.T - (gram + gram.T).detach() / 2 for gram in grams)
        return ChannelMoments(absent, absent + change, self.channels @ signal.flatten())


class ChannelizedQuadraticObserver(Observer):
    """The Gaussian log-likelihood ratio of v = T_j·g, with one set of channels T_j a location.

    `channels` is the parameter [J, L, H, W]. Maximise `divergence` with any optimiser, then call
    `calibrate` before scoring images.
    """

    variance_ratios: Tensor
    shifts: Tensor
    j: Tensor

    def __init__(self, size: tuple[int, int], location_count: int, channel_count: int) -> None:
        super().__init__(size, location_count, channel_count=channel_count)
        self.channels = nn.Parameter(torch.randn(location_count, channel_count, *size))
        self.register_buffer("variance_ratios", torch.ones(location_count, channel_count))
        self.register_buffer("shifts", torch.zeros(location_count, channel_count))
        self.register_buffer("j", torch.zeros(location_count))

    def divergence(self, statistics: ClassStatistics) -> Tensor:
        """J at each location, differentiable in the channels."""
        locations = range(self.location_count)
        return torch.stack([self._moments(statistics, at).divergence() for at in locations])

    @torch.no_grad()
    def calibrate(self, statistics: ClassStatistics) -> None:
        """Record the classes' moments, in the basis of channels that diagonalises both."""
        for location in range(self.location_count):
            channels = self.channels[location].flatten(1).double()
            self.set_channels(location, Projection.of(channels, statistics, location), statistics)

    @torch.no_grad()
    def set_channels(
        self, location: int, projection: Projection, statistics: ClassStatistics
    ) -> None:
        """Take one location's channels and calibrate them. Redundant channels become zero."""
        moments = projection.moments(statistics.signals[location])
        mixture = moments.diagonaliser()
        diagonal, count = moments.mixed(mixture), len(mixture)
        self.mean.copy_(statistics.mean)
        self.channels[location], self.shifts[location], self.variance_ratios[location] = 0, 0, 1
        self.channels[location, :count] = (mixture @ projection.channels).view(-1, *self.size)
        self.variance_ratios[location, :count] = diagonal.present.diagonal()
        self.shifts[location, :count] = diagonal.shift
        self.j[location] = diagonal.shares().sum()

    def score(self, deviations: Tensor) -> Tensor:
        outputs = deviations.flatten(1) @ self.channels.flatten(2).flatten(0, 1).T
        outputs = outputs.unflatten(1, self.shifts.shape)
        present = (outputs - self.shifts).square() / self.variance_ratios
        return (outputs.square() - present - self.variance_ratios.log()).sum(2) / 2

    def _moments(self, statistics: ClassStatistics, location: int) -> ChannelMoments:
        projection = Projection.of(self.channels[location].double(), statistics, location)
        return projection.moments(statistics.signals[location])
