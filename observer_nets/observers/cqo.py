"""The scanning channelized quadratic observer (Kupinski and Clarkson 2015, JOSA A 32:549)."""

import dataclasses
import math

import torch
from torch import Tensor, nn

from data_gen import Cases
from data_gen.axes import Size
from data_gen.errors import InputError, require
from data_gen.moments import ClassStatistics
from observer_nets.observers.base import Observer
from observer_nets.observers.channel_moments import ChannelMoments, DiagonalMoments, Projection
from observer_nets.observers.merits import MERITS, auc

Evidence = ClassStatistics | Cases  # the classes' moments, or a batch of labelled images


class ChannelizedQuadraticObserver(Observer, kind="channelized-quadratic"):
    """The Gaussian log-likelihood ratio of v = T_j·g, with one set of channels T_j a location.

    `channels` is the parameter [J, L, *size]. Train it with any optimiser, through `merit` or
    `channelize`, then call `calibrate` before scoring images.

    Args:
        size, location_count, channel_count: The shape of one image, J and L.

    Example:
        >>> task = data_gen.load_task("texture")
        >>> layer = ChannelizedQuadraticObserver(task.size, 1, channel_count=5)
        >>> layer.merit(ClassStatistics.of(task)).sum().backward()
        >>> layer.channels.grad.shape
        torch.Size([1, 5, 50, 50])
    """

    variance_ratios: Tensor
    shifts: Tensor

    def __init__(self, size: Size, location_count: int, channel_count: int) -> None:
        super().__init__(size, location_count, channel_count=channel_count)
        pixels = math.prod(size)
        if not 1 <= channel_count <= pixels:
            raise InputError(
                f"channels: must be from 1 to the {pixels} pixels (got {channel_count})"
            )
        self.channels = nn.Parameter(
            torch.randn(location_count, channel_count, *size) / pixels**0.5
        )
        self.register_buffer("variance_ratios", torch.ones(location_count, channel_count))
        self.register_buffer("shifts", torch.zeros(location_count, channel_count))

    def channelize(self, images: Tensor) -> Tensor:
        """The channel outputs [N, J, L], differentiable in the channels and the images."""
        with torch.autocast(self.mean.device.type, enabled=False):
            return self._outputs(self.checked(images) - self.mean)

    def score(self, deviations: Tensor) -> Tensor:
        outputs = self._outputs(deviations)
        present = (outputs - self.shifts).square() / self.variance_ratios
        return (outputs.square() - present - self.variance_ratios.log()).sum(2) / 2

    def merit(self, evidence: Evidence, name: str = "j") -> Tensor:
        """kl1, kl2, j, g0 or auc at each location, differentiable in the channels.

        From the images that the channels were trained on, it overstates what they are worth.
        """
        require(name in MERITS, "name", f"one of {', '.join(MERITS)}", name)
        return torch.stack([MERITS[name](moments) for moments in self._moments(evidence)])

    @torch.no_grad()
    def calibrate(self, evidence: Evidence) -> None:
        """Record the classes' moments, in the basis of channels that diagonalises both."""
        by_location = self._moments(evidence)
        if isinstance(evidence, ClassStatistics):
            self.mean.copy_(evidence.mean)
        else:
            images, labels = evidence
            self.mean.copy_(self.checked(images[labels == 0]).mean(0))
        for location, moments in enumerate(by_location):
            mixture, diagonal = moments.diagonalised()
            self.set_channels(
                location, mixture @ self.channels[location].flatten(1).double(), diagonal
            )

    @torch.no_grad()
    def set_channels(self, location: int, channels: Tensor, moments: DiagonalMoments) -> None:
        """Store channels [L, M] that diagonalise both classes, largest share of J first.
        If there are too few, the rest become zero and add nothing to the scores."""
        order, count = moments.shares().argsort(descending=True, stable=True), len(channels)
        self.channels[location], self.shifts[location], self.variance_ratios[location] = 0, 0, 1
        self.channels[location, :count] = channels[order].view(-1, *self.size)
        self.variance_ratios[location, :count] = moments.ratios[order]
        self.shifts[location, :count] = moments.shifts[order]

    def exhibits(self) -> dict[str, Tensor]:
        return {"channels at location 1": self.channels[0]}

    def truncated(self, count: int) -> "ChannelizedQuadraticObserver":
        """A calibrated observer with only the first `count` channels of each location."""
        if count > self.shifts.shape[1]:
            raise InputError(f"channels: there are only {self.shifts.shape[1]} (asked for {count})")
        shorter = ChannelizedQuadraticObserver(self.size, self.location_count, count).to(self.mean)
        state = {key: value[:, :count] for key, value in self.state_dict().items()}
        shorter.load_state_dict(state | {"mean": self.mean})
        shorter.held_out = self.held_out and dataclasses.replace(self.held_out, scores=None)
        return shorter.requires_grad_(self.channels.requires_grad)

    @property
    def shares(self) -> Tensor:
        """Each calibrated channel's term in J, [J, L]."""
        return self._calibration().shares()

    @property
    def j(self) -> Tensor:
        return self.shares.sum(1)

    @property
    def predicted_auc(self) -> Tensor:
        """Of each location against no signal, if the channel outputs are Gaussian."""
        return auc(self._calibration())

    def _calibration(self) -> DiagonalMoments:
        return DiagonalMoments(self.variance_ratios.double(), self.shifts.double())

    def _outputs(self, deviations: Tensor) -> Tensor:
        outputs = deviations.flatten(1) @ self.channels.flatten(2).flatten(0, 1).T
        return outputs.unflatten(1, self.shifts.shape)

    def _moments(self, evidence: Evidence) -> list[ChannelMoments]:
        if isinstance(evidence, ClassStatistics):
            return [
                Projection.of(channels.double(), evidence, at).moments(evidence.signals[at])
                for at, channels in enumerate(self.channels)
            ]
        images, labels = evidence
        outputs = self.channelize(images).double().unbind(1)
        return [_sample_moments(v[labels == 0], v[labels == at]) for at, v in enumerate(outputs, 1)]


def _sample_moments(absent: Tensor, present: Tensor) -> ChannelMoments:
    count, fewest = absent.shape[1], min(len(absent), len(present))
    if fewest <= count:
        raise InputError(f"channels: {count} need more than {fewest} images of each class")
    covariances = [outputs.T.cov().view(count, count) for outputs in (absent, present)]
    if any(torch.linalg.cholesky_ex(covariance).info for covariance in covariances):
        raise InputError("the covariance of the channel outputs is singular: the images need noise")
    return ChannelMoments(covariances[0], covariances[1], present.mean(0) - absent.mean(0))
