"""The default CNN where fine detail matters: a strided stem reads the pixels."""

import math
from collections.abc import Iterator

import torch
from torch import Tensor, nn

from data_gen.axes import Size, patches
from data_gen.spectrum import uncorrelated_mixtures
from observer_nets.observers.grid_network import GatedBlock, GridNetwork

PATCH, STEM_WIDTH = 4, 16
PATCH_VARIANCE = 8.0  # of all its components together, as the stem sees them
MAX_CELLS = 512  # the stem halves the grid, once at least, until it has no more cells than this


class ResidualNetwork(GridNetwork, kind="residual-network"):
    """The default CNN: linear templates, plus a correction from convolutions that starts at zero.

    Args:
        size, location_count: The shape of one image, and J.
        depth, width: The number of residual blocks, and of channels in each.
        units: The number of sigmoid units in the per-pixel stage before the templates.
        smooth: The cosines along each axis in which that stage removes a background.
        components: The number of templates for each location, if its signal is random.
        channels: Whether the first axis of an image holds channels.

    Example:
        >>> ResidualNetwork((32, 32), 4, depth=3, width=8, units=3)(torch.randn(2, 32, 32)).shape
        torch.Size([2, 4])
    """

    patch_whitener: Tensor

    def __init__(
        self, size: Size, location_count: int, depth: int, width: int, units: int,
        smooth: Size = (), components: int = 1, channels: bool = False,
    ) -> None:  # fmt: skip
        stride, space = 2 * PATCH, size[channels:]
        while math.prod(space) > MAX_CELLS * stride ** len(space):
            stride *= 2
        grid = tuple(math.ceil(n / stride) for n in space)
        super().__init__(
            size, location_count, grid, width, units, smooth, components, channels=channels
        )
        self.stride, values = stride, self.channel_count * PATCH ** len(space)
        self.register_buffer("patch_whitener", torch.eye(values))
        first = self.convolution(values, STEM_WIDTH, 3, padding=1)
        fine = GatedBlock(STEM_WIDTH, self.convolution, normalised=False)
        self.stem = nn.Sequential(first, fine, *self.halvings(STEM_WIDTH))
        self.grow_to(depth)

    def halvings(self, features: int) -> Iterator[nn.Module]:
        """The layers that lead from the patches' grid to the coarse one."""
        for _ in range(int(math.log2(self.stride / PATCH))):
            yield from (nn.SiLU(), self.convolution(features, self.width, 4, stride=2, padding=1))
            features = self.width

    @torch.no_grad()
    def adapt(self, standardised: Tensor, footprints: Tensor) -> None:
        """Fit the fixed parts: the pooling about each location, and the patches' scaling."""
        self.aim(self._patches(footprints, self.stride).mean(-1))
        tiles = self._patches(standardised, PATCH).flatten(0, -2).double()
        # Mixtures of the channels get equal noise, whatever their units and what they share.
        mixing = torch.eye(len(self.patch_whitener)).to(tiles)
        if self.channels:
            mixtures = uncorrelated_mixtures(standardised)
            each = (mixtures.float() @ standardised.diff(dim=-1).flatten(2)).std((0, 2))
            scaled = mixtures / each.clamp(min=1e-5 * each.max())[:, None]
            mixing = torch.kron(
                scaled.T.contiguous(), torch.eye(PATCH ** len(self.space)).to(tiles)
            )
        variances, directions = torch.linalg.eigh(
            mixing.T @ (tiles.T @ tiles) @ mixing / len(tiles)
        )
        # Fine detail is lifted only a little, since more would drown the coarse structure.
        lifts = (variances / variances[-1]).clamp(min=1e-6).pow(-1 / 8)
        scales = lifts * (PATCH_VARIANCE * self.channel_count / (variances * lifts**2).sum()).sqrt()
        self.patch_whitener.copy_(mixing @ directions * scales.nan_to_num(1))

    def score(self, deviations: Tensor) -> Tensor:
        return self.scores_and_features(deviations)[0] / self.temperature

    def scores_and_features(self, deviations: Tensor) -> tuple[Tensor, Tensor]:
        standardised = deviations / self.sd
        tiles = self._patches(standardised, PATCH) @ self.patch_whitener
        return self.correct(tiles, self.stem, self.skip(standardised))

    def _patches(self, images: Tensor, side: int) -> Tensor:
        padding = [amount for n in self.space[::-1] for amount in (0, -n % self.stride)]
        padded = nn.functional.pad(images, padding) if any(padding) else images
        return patches(padded, side, self.channels)
