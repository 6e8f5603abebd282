"""The two classes as seen through a set of channels. Class 1 has the signal; class 2 has not."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from data_gen.moments import ClassStatistics


class DiagonalMoments(NamedTuple):
    """Independent channels, of unit variance without the signal. The methods that the figures of
    merit use are those of ChannelMoments, without the cost of matrices."""

    ratios: Tensor  # κ: each channel's variance with the signal
    shifts: Tensor

    def shares(self) -> Tensor:
        """Each channel's term in J."""
        return ((self.ratios - 1) ** 2 + self.shifts**2 * (self.ratios + 1)) / (2 * self.ratios)

    def swapped(self) -> "DiagonalMoments":
        return DiagonalMoments(1 / self.ratios, self.shifts * self.ratios.rsqrt())

    def excess(self) -> Tensor:
        return (self.ratios - 1 + self.shifts**2).sum(-1)

    def log_det_ratio(self) -> Tensor:
        return self.ratios.log().sum(-1)

    def blend(self, betas: Tensor) -> tuple[Tensor, Tensor]:
        blends = betas[:, None] + (1 - betas[:, None]) * self.ratios[..., None, :]
        return blends.abs().log().sum(-1), (self.shifts[..., None, :] ** 2 / blends).real.sum(-1)

    def as_matrices(self) -> "ChannelMoments":
        absent = torch.diag_embed(torch.ones_like(self.ratios))
        return ChannelMoments(absent, torch.diag_embed(self.ratios), self.shifts)


class ChannelMoments(NamedTuple):
    """C = T·K·Tᵀ for each class, and the shift d = T·s."""

    absent: Tensor
    present: Tensor
    shift: Tensor

    def swapped(self) -> "ChannelMoments":
        return ChannelMoments(self.present, self.absent, self.shift)

    def excess(self) -> Tensor:
        """tr C₂⁻¹(C₁ + ddᵀ) − L."""
        added = self.present - self.absent + torch.outer(self.shift, self.shift)
        return torch.linalg.solve(self.absent, added).trace()

    def log_det_ratio(self) -> Tensor:
        """ln det C₂⁻¹C₁."""
        return _log_det(self.present) - _log_det(self.absent)

    def blend(self, betas: Tensor) -> tuple[Tensor, Tensor]:
        """ln |det C₂⁻¹B| and Re dᵀB⁻¹d, for B = β·C₂ + (1 − β)·C₁ at each complex β."""
        blends = self.present + betas[:, None, None] * (self.absent - self.present)
        shift = self.shift.to(blends.dtype).expand(len(blends), -1)[..., None]
        form = (shift * torch.linalg.solve(blends, shift)).real.sum((1, 2))
        return _log_det(blends) - _log_det(self.absent), form

    def mixed(self, mixture: Tensor) -> "ChannelMoments":
        """The moments of the channels mixture·T."""
        absent, present = (mixture @ c @ mixture.T for c in (self.absent, self.present))
        return ChannelMoments(absent, present, mixture @ self.shift)

    def diagonalised(self) -> tuple[Tensor, DiagonalMoments]:
        """The mixture that makes C₂ the identity and C₁ diagonal, largest share of J first.

        Channels that merely repeat others are dropped.
        """
        variances = self.absent.diagonal()
        scale = torch.where(variances > 0, variances.rsqrt(), 0)
        values, vectors = torch.linalg.eigh(scale[:, None] * self.absent * scale)
        independent = values > 1e-9 * values[-1]
        whitener = (vectors[:, independent] * values[independent].rsqrt()).T * scale
        present = whitener @ self.present @ whitener.T
        # Among equal eigenvalues, this nudge gathers the whole shift into one channel.
        nudge = nn.functional.normalize(whitener @ self.shift, dim=0) * 1e-5
        ratios, rotation = torch.linalg.eigh(present + torch.outer(nudge, nudge))
        ratios = (ratios - (nudge @ rotation) ** 2).clamp(min=1e-14)
        mixture = rotation.T @ whitener
        shifts = mixture @ self.shift
        order = DiagonalMoments(ratios, shifts).shares().argsort(descending=True, stable=True)
        return mixture[order], DiagonalMoments(ratios[order], shifts[order])


class Projection(NamedTuple):
    """Channels T [L, M], with their products by K₂ and by K₁ − K₂, which are the costly part."""

    channels: Tensor
    absent: Tensor
    change: Tensor

    @classmethod
    def of(cls, channels: Tensor, statistics: ClassStatistics, location: int) -> "Projection":
        images = channels.detach().reshape(-1, *statistics.mean.shape)
        absent, change = statistics.absent @ images, statistics.changes[location] @ images
        return cls(channels.flatten(1), absent.flatten(1), change.flatten(1))

    def first(self, count: int) -> "Projection":
        return Projection(*(part[:count] for part in self))

    def mixed(self, mixture: Tensor) -> "Projection":
        return Projection(*(mixture @ part for part in self))

    def moments(self, signal: Tensor) -> ChannelMoments:
        """K is symmetric, so the two T in T·K·Tᵀ have the same gradient. One of them carries it
        twice, which saves a backward pass through K and leaves K's own gradient as it is."""
        twice = self.channels
        if twice.requires_grad:
            twice = 2 * twice - twice.detach()
        grams = (twice @ product.T for product in (self.absent, self.change))
        absent, change = ((gram + gram.T) / 2 for gram in grams)
        return ChannelMoments(absent, absent + change, self.channels @ signal.flatten())


def _log_det(matrices: Tensor) -> Tensor:
    return torch.linalg.slogdet(matrices).logabsdet
