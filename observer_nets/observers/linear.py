"""The channelized Hotelling observer. With the signal as its one channel, it is the NPW."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from scipy.special import ndtri
from torch import Tensor

from data_gen.axes import Size
from data_gen.kernels.fingerprints import fingerprints
from data_gen.moments import variance_floor
from observer_nets.observers.base import Observer

MIN_SINGULAR_VALUE = 1e-5  # below which, in a small region, channels count as dependent
MIN_EIGENVALUE = 1e-13


class LinearObserver(Observer, kind="linear"):
    """A fitted CHO or NPW: λ_j = w_jᵀ(g − mean) + offset_j, plus internal noise.

    That noise is a fixed function of the image's bits, so that a result can be repeated.

    Args:
        size, location_count: The shape of one image, and J.

    Example:
        >>> observer = LinearObserver((2, 2), 1)
        >>> observer.templates += 1
        >>> observer(torch.ones(1, 2, 2))
        tensor([[4.]])
    """

    templates: Tensor
    offsets: Tensor
    noise_sds: Tensor
    is_linear = True

    def __init__(self, size: Size, location_count: int) -> None:
        super().__init__(size, location_count)
        self.register_buffer("templates", torch.zeros(location_count, *size))
        self.register_buffer("offsets", torch.zeros(location_count))
        self.register_buffer("noise_sds", torch.zeros(location_count))

    @classmethod
    def of(cls, mean: Tensor, solutions: Sequence["Solution"]) -> "LinearObserver":
        observer = cls(mean.shape, len(solutions))
        observer.mean.copy_(mean)
        for location, solution in enumerate(solutions):
            template = solution.weights @ solution.channels.basis
            observer.templates[location] = template.view(mean.shape)
            observer.offsets[location] = (
                solution.offset + template @ observer.mean.double().flatten()
            )
            observer.noise_sds[location] = solution.noise_sd
        return observer

    def score(self, deviations: Tensor) -> Tensor:
        scores = deviations.flatten(1) @ self.templates.flatten(1).T + self.offsets
        if not self.noise_sds.any():
            return scores
        checksums, _ = fingerprints(deviations.detach().float().cpu().numpy())
        return scores + internal_noise(checksums, self.location_count).to(scores) * self.noise_sds

    def exhibits(self) -> dict[str, Tensor]:
        return {"templates": self.templates}


def internal_noise(checksums: np.ndarray, locations: int) -> Tensor:
    """Standard normal values [N, J] that depend on each image's checksum alone."""
    z = checksums[:, None] + np.random.PCG64(0).random_raw(locations)
    for shift in (30, 27, 31):
        z = (z ^ (z >> np.uint64(shift))) * np.uint64(0xBF58476D1CE4E5B9)
    return torch.from_numpy(ndtri(((z >> np.uint64(12)) + 0.5) / 2**52))


class Channels(NamedTuple):
    """The channels are mixing @ basis. Images are projected on the orthonormal basis, since the
    channels themselves can be too nearly alike for float32."""

    basis: Tensor  # [rank, pixels]
    mixing: Tensor
    width: float | None = None  # of Laguerre-Gauss channels
    copies: int = 1  # one for each channel of the image

    @classmethod
    def of(cls, images: Tensor, width: float | None = None) -> "Channels":
        unit = torch.nn.functional.normalize(images.flatten(1).cpu().double(), dim=1, eps=1e-300)
        energies, mixtures = torch.linalg.eigh(unit @ unit.T)
        kept = energies > MIN_SINGULAR_VALUE**2 * energies[-1]
        kept[-1] = True
        lengths, mixtures = energies[kept].clamp(min=1e-300).sqrt(), mixtures[:, kept]
        return cls(mixtures.T @ unit / lengths[:, None], mixtures * lengths, width)

    def in_each(self, copies: int) -> "Channels":
        """For images with channels of their own. Those stay apart, since their units may differ."""
        basis, mixing = (torch.block_diag(*[x] * copies) for x in (self.basis, self.mixing))
        return Channels(basis, mixing, self.width, copies)

    def solve(
        self, absent_mean: Tensor, shift: Tensor, covariance: Tensor, internal: float = 0.0
    ) -> "Solution":
        """From the statistics of the projections."""
        if internal:
            outer = self.mixing @ covariance @ self.mixing.T
            added = internal * outer.diagonal()
            own = inverse(outer + added.diag()) @ (self.mixing @ shift)
            weights, noise_variance = own @ self.mixing, float(own.square() @ added)
        else:
            weights, noise_variance = inverse(covariance) @ shift, 0.0
        squared_snr = float(weights @ shift)
        offset = -float(weights @ absent_mean) - squared_snr / 2
        return Solution(self, weights, offset, noise_variance**0.5, squared_snr)


class Solution(NamedTuple):
    """λ = weights·(basis·g) + offset: the log-likelihood ratio if the outputs are Gaussian."""

    channels: Channels
    weights: Tensor
    offset: float
    noise_sd: float
    squared_snr: float


def inverse(covariance: Tensor) -> Tensor:
    """Directions with no variance are left out, whatever the units of each output."""
    scales = covariance.diagonal(0, -2, -1).clamp(min=1e-300).rsqrt()
    scales = scales[..., None] * scales[..., None, :]
    return scales * torch.linalg.pinv(scales * covariance, rtol=MIN_EIGENVALUE, hermitian=True)


def add_floor(covariance: Tensor, shift: Tensor, blocks: int) -> None:
    """So that it is invertible without noise. Each block of outputs has a floor of its own."""
    for own, moved in zip(covariance.diagonal().chunk(blocks), shift.chunk(blocks), strict=True):
        own.add_(variance_floor(own, moved.square()))
