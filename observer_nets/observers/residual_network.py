"""The default CNN where fine detail matters: a strided stem reads the pixels."""

import math
from collections.abc import Iterator

import torch
from torch import Tensor, nn

from data_gen.axes import Size, patches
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

    Example:
        >>> ResidualNetwork((32, 32), 4, depth=3, width=8, units=3)(torch.randn(2, 32, 32)).shape
        torch.Size([2, 4])
    """

    patch_whitener: Tensor

    def __init__(
        self, size: Size, location_count: int, depth: int, width: int, units: int,
        smooth: Size = (), components: int = 1,
    ) -> None:  # fmt: skip
        stride, axes = 2 * PATCH, len(size)
        while math.prod(size) > MAX_CELLS * stride**axes:
            stride *= 2
        grid = tuple(math.ceil(n / stride) for n in size)
        super().__init__(size, location_count, grid, width, units, smooth, components)
        self.stride = stride
        self.register_buffer("patch_whitener", torch.eye(PATCH**axes))
        first = self.convolution(PATCH**axes, STEM_WIDTH, 3, padding=1)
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
        self.aim(patches(self._pad(footprints), self.stride).mean(-1))
        tiles = patches(self._pad(standardised), PATCH).flatten(0, -2).double()
        variances, directions = torch.linalg.eigh(tiles.T @ tiles / len(tiles))
        # Fine detail is lifted only a little, since more would drown the coarse structure.
        lifts = (variances / variances[-1]).clamp(min=1e-6).pow(-1 / 8)
        scales = lifts * (PATCH_VARIANCE / (variances * lifts**2).sum()).sqrt()
        self.patch_whitener.copy_(directions * scales.nan_to_num(1))

    def score(self, deviations: Tensor) -> Tensor:
        return self.scores_and_features(deviations)[0] / self.temperature

    def scores_and_features(self, deviations: Tensor) -> tuple[Tensor, Tensor]:
        standardised = deviations / self.sd
        tiles = patches(self._pad(standardised), PATCH) @ self.patch_whitener
        return self.correct(tiles, self.stem, self.skip(standardised))

    def _pad(self, images: Tensor) -> Tensor:
        padding = [amount for n in self.size[::-1] for amount in (0, -n % self.stride)]
        return nn.functional.pad(images, padding) if any(padding) else images
