"""The default CNN: a strided stem, residual blocks on a coarse grid, and a head a location."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from observer_nets.observers.network import Network
from observer_nets.observers.template_path import TemplatePath

PATCH = 4
PATCH_VARIANCE = 8.0  # of all its components together, as the stem sees them
GATE_BOUND = 3.0
MOST_CELLS = 512  # the stem halves the grid, once at least, until it has no more cells than this


class GatedBlock(nn.Module):
    """A product of two features, since how much a feature should count depends on the background
    around it. The gate is bounded, so that an outlier cannot be squared at every block."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.value, self.gate = nn.Conv2d(width, width, 1), nn.Conv2d(width, width, 1)
        self.spread = nn.Conv2d(width, width, 3, padding=1, bias=False)
        nn.init.zeros_(self.spread.weight)

    def forward(self, features: Tensor) -> Tensor:
        gate = nn.functional.hardtanh(self.gate(features), -GATE_BOUND, GATE_BOUND)
        return features + self.spread(self.value(features) * gate)


class _PlainBlock(nn.Sequential):
    def __init__(self, width: int) -> None:
        closing = nn.Conv2d(width, width, 1, bias=False)
        nn.init.zeros_(closing.weight)
        super().__init__(nn.Conv2d(width, width, 3, padding=1), nn.SiLU(), closing)

    def forward(self, features: Tensor) -> Tensor:
        return features + super().forward(features)


class ResidualNetwork(Network):
    """The template path's scores, plus a correction from convolutions that starts at zero."""

    sd: Tensor
    patch_whitener: Tensor
    pools: Tensor

    def __init__(
        self,
        size: tuple[int, int],
        location_count: int,
        depth: int,
        width: int,
        units: int,
        gated: bool = False,
        fine_block: bool = False,
    ) -> None:
        """New networks have both. Stored ones name `gated` from format version 2, and `fine_block`,
        a block in the stem, from version 3."""
        super().__init__(
            size, location_count, width=width, units=units, gated=gated, fine_block=fine_block
        )
        self.width, self.stride = width, 2 * PATCH
        self._new_block = GatedBlock if gated else _PlainBlock
        while math.prod(size) > MOST_CELLS * self.stride**2:
            self.stride *= 2
        self.grid = tuple(math.ceil(n / self.stride) for n in size)
        self.register_buffer("sd", torch.ones(()))
        self.register_buffer("patch_whitener", torch.eye(PATCH**2))
        self.register_buffer("pools", torch.zeros(location_count, math.prod(self.grid)))

        self.skip = TemplatePath(size, location_count, units)
        features = 16 if fine_block else 32
        self.stem = nn.Sequential(nn.Conv2d(PATCH**2, features, 3, padding=1))
        if fine_block:
            self.stem.append(GatedBlock(features))
        for _ in range(int(math.log2(self.stride / PATCH))):
            self.stem.extend([nn.SiLU(), nn.Conv2d(features, width, 4, stride=2, padding=1)])
            features = width
        self.position = nn.Parameter(torch.zeros(1, width, *self.grid))
        self.hint = nn.Parameter(torch.randn(width) / 2)
        self.blocks = nn.ModuleList()
        self.head = nn.Parameter(torch.zeros(location_count, 9, width))
        self.bias = nn.Parameter(torch.zeros(location_count))
        self.depth = 0
        self.grow_to(depth)

    def architecture(self) -> dict[str, Any]:
        return {**super().architecture(), "depth": self.depth}

    def grow_to(self, depth: int) -> None:
        """Add blocks that start as the identity, so nothing learned is lost."""
        for _ in range(self.depth, depth):
            self.blocks.append(self._new_block(self.width).to(self.mean.device))
        self.depth = depth

    @torch.no_grad()
    def adapt(self, standardised: Tensor, footprints: Tensor) -> None:
        """Fit the fixed parts: the pooling about each location, and the patches' scaling."""
        weights = nn.functional.avg_pool2d(self._pad(footprints), self.stride).flatten(1)
        self.pools.copy_((weights / weights.amax(1, keepdim=True)).nan_to_num())
        patches = self._patches(standardised).flatten(0, 2).double()
        variances, directions = torch.linalg.eigh(patches.T @ patches / len(patches))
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
        patches = self._patches(standardised) @ self.patch_whitener
        with self.convolution_precision():
            features = self.stem(patches.permute(0, 3, 1, 2))
            hints = (hints @ self.hint[None]).permute(0, 3, 1, 2)
            features = features + self.position.to(features.dtype) + hints
            for block in self.blocks:
                features = block(features)
        features = features.permute(0, 2, 3, 1).flatten(1, 2).to(deviations.dtype)
        return skipped + features.flatten(1) @ self._readout().T + self.bias, features

    def _readout(self) -> Tensor:
        """A 3×3 convolution for each location, pooled over its footprint, as one matrix."""
        pools = nn.functional.normalize(self.pools, p=1, dim=1).view(-1, 1, *self.grid)
        return (nn.functional.unfold(pools, 3, padding=1).mT @ self.head).flatten(1)

    def _patches(self, images: Tensor) -> Tensor:
        tiles = self._pad(images).unflatten(2, (-1, PATCH)).unflatten(1, (-1, PATCH))
        return tiles.transpose(2, 3).flatten(3)

    def _pad(self, images: Tensor) -> Tensor:
        rows, columns = (-n % self.stride for n in self.size)
        return nn.functional.pad(images, (0, columns, 0, rows)) if rows or columns else images
