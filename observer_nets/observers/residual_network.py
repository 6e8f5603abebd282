"""The default CNN: a strided stem, residual blocks on a coarse grid, and a head a location."""

import math
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn

from data_gen.axes import Size, patches
from observer_nets.observers.network import Network
from observer_nets.observers.template_path import TemplatePath

PATCH, STEM_WIDTH = 4, 16
PATCH_VARIANCE = 8.0  # of all its components together, as the stem sees them
GATE_BOUND = 3.0
MAX_CELLS = 512  # the stem halves the grid, once at least, until it has no more cells than this


class GatedBlock(nn.Module):
    """A product of two features, since how much a feature should count depends on the background
    around it. The gate is bounded, so that an outlier cannot be squared at every block."""

    def __init__(self, width: int, convolution: Any) -> None:
        super().__init__()
        self.value, self.gate = convolution(width, width, 1), convolution(width, width, 1)
        self.spread = convolution(width, width, 3, padding=1, bias=False)
        nn.init.zeros_(self.spread.weight)

    def forward(self, features: Tensor, normalise: bool = False) -> Tensor:
        """A long run of blocks is stable only if each normalises large features."""
        seen = features * (1 + features.square().mean(1, True)).rsqrt() if normalise else features
        gate = nn.functional.hardtanh(self.gate(seen), -GATE_BOUND, GATE_BOUND)
        return features + self.spread(self.value(seen) * gate)


class ResidualNetwork(Network, kind="residual-network"):
    """The default CNN: linear templates, plus a correction from convolutions that starts at zero.

    Args:
        size, location_count: The shape of one image, and J.
        depth, width: The number of residual blocks, and of channels in each.
        units: The number of sigmoid units in the per-pixel stage before the templates.

    Example:
        >>> ResidualNetwork((32, 32), 4, depth=3, width=8, units=3)(torch.randn(2, 32, 32)).shape
        torch.Size([2, 4])
    """

    patch_whitener: Tensor
    pools: Tensor

    def __init__(self, size: Size, location_count: int, depth: int, width: int, units: int) -> None:
        super().__init__(size, location_count, width=width, units=units)
        self.width, self.stride, axes = width, 2 * PATCH, len(size)
        while math.prod(size) > MAX_CELLS * self.stride**axes:
            self.stride *= 2
        self.grid = tuple(math.ceil(n / self.stride) for n in size)
        self.register_buffer("patch_whitener", torch.eye(PATCH**axes))
        self.register_buffer("pools", torch.zeros(location_count, math.prod(self.grid)))
        self.skip = TemplatePath(size, location_count, units)
        first = self.convolution(PATCH**axes, STEM_WIDTH, 3, padding=1)
        fine = GatedBlock(STEM_WIDTH, self.convolution)
        self.stem = nn.Sequential(first, fine, *self.halvings(STEM_WIDTH))
        self.position = nn.Parameter(torch.zeros(1, width, *self.grid))
        self.hint = nn.Parameter(torch.randn(width) / 2)
        self.blocks = nn.ModuleList()
        self.head = nn.Parameter(torch.zeros(location_count, 3**axes, width))
        self.bias = nn.Parameter(torch.zeros(location_count))
        self.depth = 0
        self.grow_to(depth)

    def halvings(self, features: int) -> Iterator[nn.Module]:
        """The layers that lead from the patches' grid to the coarse one."""
        for _ in range(int(math.log2(self.stride / PATCH))):
            yield from (nn.SiLU(), self.convolution(features, self.width, 4, stride=2, padding=1))
            features = self.width

    def architecture(self) -> dict[str, Any]:
        return {**super().architecture(), "depth": self.depth}

    def grow_to(self, depth: int) -> None:
        """Add blocks that start as the identity, so nothing learned is lost."""
        for _ in range(self.depth, depth):
            self.blocks.append(GatedBlock(self.width, self.convolution).to(self.mean.device))
        self.depth = depth

    @torch.no_grad()
    def adapt(self, standardised: Tensor, footprints: Tensor) -> None:
        """Fit the fixed parts: the pooling about each location, and the patches' scaling."""
        weights = patches(self._pad(footprints), self.stride).mean(-1).flatten(1)
        self.pools.copy_((weights / weights.amax(1, keepdim=True)).nan_to_num())
        tiles = patches(self._pad(standardised), PATCH).flatten(0, -2).double()
        variances, directions = torch.linalg.eigh(tiles.T @ tiles / len(tiles))
        # Fine detail is lifted only a little, since more would drown the coarse structure.
        lifts = (variances / variances[-1]).clamp(min=1e-6).pow(-1 / 8)
        scales = lifts * (PATCH_VARIANCE / (variances * lifts**2).sum()).sqrt()
        self.patch_whitener.copy_(directions * scales.nan_to_num(1))

    def score(self, deviations: Tensor) -> Tensor:
        return self.scores_and_features(deviations)[0]

    def scores_and_features(self, deviations: Tensor) -> tuple[Tensor, Tensor]:
        """The scores, and the last features as [N, cells, width]."""
        standardised = deviations / self.sd
        skipped = self.skip(standardised)
        hints = (torch.asinh(skipped / 2) @ self.pools).view(-1, *self.grid, 1)
        tiles = patches(self._pad(standardised), PATCH) @ self.patch_whitener
        with self.convolution_precision():
            features = self.stem(tiles.movedim(-1, 1))
            hints = (hints @ self.hint[None]).movedim(-1, 1)
            features = features + self.position.to(features.dtype) + hints
            for block in self.blocks:
                features = block(features)
        features = features.movedim(1, -1).flatten(1, -2).to(deviations.dtype)
        return skipped + features.flatten(1) @ self._readout().T + self.bias, features

    def _readout(self) -> Tensor:
        """A 3×3 convolution for each location, pooled over its footprint, as one matrix."""
        pools = nn.functional.normalize(self.pools, p=1, dim=1).view(-1, *self.grid)
        pools = nn.functional.pad(pools, (1, 1) * len(self.grid))
        for axis in range(1, 1 + len(self.grid)):
            pools = pools.unfold(axis, 3, 1)
        return (pools.reshape(*self.pools.shape, -1) @ self.head).flatten(1)

    def _pad(self, images: Tensor) -> Tensor:
        padding = [amount for n in self.size[::-1] for amount in (0, -n % self.stride)]
        return nn.functional.pad(images, padding) if any(padding) else images
