"""The one step that brings what older versions stored up to date, as it is loaded."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from data_gen.axes import Size
from observer_nets.observers.grid_network import GatedBlock
from observer_nets.observers.residual_network import PATCH, ResidualNetwork
from observer_nets.observers.template_path import POWERS


def upgrade_settings(values: dict[str, Any], version: int) -> dict[str, Any]:
    """A run's settings, with any new one whose default would change its images."""
    earlier = {"noise": {"estimator": "smoothed"}, "background": {"split": "scattered"}}
    for name, old in earlier.items() if version < 4 else ():
        if isinstance(section := values.get(name), dict) and section.get("kind") == "files":
            values = values | {name: section | old}
    return values


def upgrade(stored: dict[str, Any], version: int) -> dict[str, Any]:
    """The contents of an observer's file or of tested.npz, as the present version writes them."""
    if version < 4 and stored.get("kind") == ResidualNetwork.kind:
        stored["kind"], weights = _EarlyResidualNetwork.kind, stored["weights"]
        weights["skip.weights"] = nn.functional.pad(
            weights["skip.weights"][:, None], (0, POWERS - 1)
        )
        weights["skip.wiener"] = torch.zeros(())
        weights["skip.noise_sd"] = weights["temperature"] = torch.ones(())
    if version < 4 and "truth" in stored:  # its grey pictures were tiled already
        stored |= {key: x[None] for key, x in stored.items() if x.ndim == 2 and key != "locations"}
        stored["learned_from"] = np.zeros((0, 2), np.uint64)
    return stored


class _EarlyResidualNetwork(ResidualNetwork, kind="residual-network-1"):
    """Formats 1 to 3 do not normalise. 1 and 2 have no block in the stem, and 1 has no gates."""

    def __init__(
        self, size: Size, location_count: int, depth: int, width: int, units: int,
        gated: bool = False, fine_block: bool = False,
    ) -> None:  # fmt: skip
        super().__init__(size, location_count, 0, width, units)
        if not fine_block:
            self.stem = nn.Sequential(nn.Conv2d(PATCH**2, 32, 3, padding=1), *self.halvings(32))
        for _ in range(depth):
            self.blocks.append(GatedBlock(width, nn.Conv2d, False) if gated else _PlainBlock(width))


class _PlainBlock(nn.Sequential):
    def __init__(self, width: int) -> None:
        closing = nn.Conv2d(width, width, 1, bias=False)
        super().__init__(nn.Conv2d(width, width, 3, padding=1), nn.SiLU(), closing)

    def forward(self, features: Tensor) -> Tensor:
        return features + super().forward(features)
