"""What the default CNNs share: templates, residual blocks on a coarse grid, a head a location."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from data_gen.axes import Size
from observer_nets.observers.network import Network
from observer_nets.observers.template_path import TemplatePath

GATE_BOUND = 3.0


class GatedBlock(nn.Module):
    """A product of two features, since how much a feature should count depends on the background
    around it. Each such block can multiply large features, so a run of them diverges unless each
    normalises what it reads."""

    def __init__(self, width: int, convolution: Any, normalised: bool = True) -> None:
        super().__init__()
        self.value, self.gate = convolution(width, width, 1), convolution(width, width, 1)
        self.spread = convolution(width, width, 3, padding=1, bias=False)
        self.normalised = normalised
        nn.init.zeros_(self.spread.weight)

    def forward(self, features: Tensor) -> Tensor:
        seen = _normalise(features) if self.normalised else features
        gate = nn.functional.hardtanh(self.gate(seen), -GATE_BOUND, GATE_BOUND)
        return features + self.spread(self.value(seen) * gate)


def _normalise(features: Tensor) -> Tensor:
    """With eps = 1, small features keep their size, which carries information."""
    with torch.autocast(features.device.type, enabled=False):
        last = features.movedim(1, -1)
        return nn.functional.layer_norm(last, last.shape[-1:], eps=1.0).movedim(-1, 1)


class GridNetwork(Network):
    """Linear templates, plus a correction that starts at zero. A subclass gives the stem."""

    pools: Tensor  # the weight of each cell for each location
    temperature: Tensor

    def __init__(
        self, size: Size, location_count: int, grid: Size, width: int, units: int, smooth: Size,
        components: int = 1, **architecture: Any,
    ) -> None:  # fmt: skip
        architecture |= {"components": components} if components > 1 else {}
        super().__init__(
            size, location_count, width=width, units=units, smooth=tuple(smooth), **architecture
        )
        self.width, self.grid, self.depth = width, grid, 0
        self.register_buffer("pools", torch.zeros(location_count, math.prod(grid)))
        self.register_buffer("temperature", torch.ones(()))
        self.skip = TemplatePath(size, location_count, units, smooth, components)
        self.position = nn.Parameter(torch.zeros(1, width, *grid))
        self.hint = nn.Parameter(torch.randn(width) / 2)
        self.blocks = nn.ModuleList()
        self.head = nn.Parameter(torch.zeros(location_count, 3 ** len(grid), width))
        self.bias = nn.Parameter(torch.zeros(location_count))

    def architecture(self) -> dict[str, Any]:
        return {**super().architecture(), "depth": self.depth}

    def grow_to(self, depth: int) -> None:
        """Add blocks, which start as the identity."""
        for _ in range(self.depth, depth):
            self.blocks.append(GatedBlock(self.width, self.convolution).to(self.mean.device))
        self.depth = depth

    def aim(self, weights: Tensor) -> None:
        """Pool about each location with these weights, [J, *grid]."""
        weights = weights.flatten(1)
        self.pools.copy_((weights / weights.amax(1, keepdim=True)).nan_to_num())

    def correct(self, tiles: Tensor, stem: nn.Module, skipped: Tensor) -> tuple[Tensor, Tensor]:
        """The scores, and the last features as [N, *grid, width], from the stem's input with its
        channels last and from the templates' scores."""
        hints = self._hints(skipped).movedim(-1, 1)
        with self.convolution_precision():
            features = stem(tiles.movedim(-1, 1))
            features = features + self.position.to(features.dtype) + hints.to(features.dtype)
            for block in self.blocks:
                features = block(features)
        features = features.movedim(1, -1).to(skipped.dtype)
        return self._corrected(skipped, features), features

    def _hints(self, skipped: Tensor) -> Tensor:
        """What the skip path's scores add to the first features, [N, *grid, width]."""
        return (torch.asinh(skipped / 2) @ self.pools).view(-1, *self.grid, 1) @ self.hint[None]

    def _corrected(self, skipped: Tensor, features: Tensor) -> Tensor:
        return skipped + features.flatten(1) @ self._readout().T + self.bias

    def _readout(self) -> Tensor:
        """A 3×3 convolution for each location, pooled over its footprint, as one matrix."""
        pools = nn.functional.normalize(self.pools, p=1, dim=1).view(-1, *self.grid)
        pools = nn.functional.pad(pools, (1, 1) * len(self.grid))
        for axis in range(1, 1 + len(self.grid)):
            pools = pools.unfold(axis, 3, 1)
        return (pools.reshape(*self.pools.shape, -1) @ self.head).flatten(1)
