"""The default CNN for free search: the same convolutions, with a score at every pixel."""

import functools
import math
from typing import Any

import torch
from torch import Tensor, nn

from data_gen import Cases
from data_gen.axes import Size, along_axes, patches
from data_gen.unknowns import POSITION
from observer_nets.observers.residual_network import ResidualNetwork
from observer_nets.observers.search.correlation import whole_maps
from observer_nets.observers.search.scanning import ScanningObserver

POINTS = 4  # along each side of a cell, at which the correction is made
GAIN = 0.1  # of the correction's factor, beside its offset


class ScanningPath(nn.Module):
    """The skip path: a scanning observer, behind a few units that reshape each pixel."""

    sd: Tensor
    wiener = torch.zeros(())  # it removes no background before those units

    def __init__(self, scanning: ScanningObserver, units: int) -> None:
        super().__init__()
        self.scanning = scanning
        self.register_buffer("sd", torch.ones(()))
        self.gain, self.confidence = nn.Parameter(torch.ones(())), nn.Parameter(torch.ones(()))
        self.log_slopes = nn.Parameter(torch.linspace(0, 2.5, units))
        self.weights = nn.Parameter(torch.zeros(units))

    def forward(self, standardised: Tensor) -> Tensor:
        pixels = self.gain * standardised
        for slope, weight in zip(self.log_slopes.exp(), self.weights, strict=True):
            pixels = pixels + weight * (slope * standardised).tanh()
        return self.scanning.maps(self.sd * pixels, self.confidence)


class SearchNetwork(ResidualNetwork, kind="search-network"):
    """A fully convolutional CNN: a scanning observer's map, with a correction that starts at zero.

    Args:
        size, location_count, depth, width, units: As for ResidualNetwork.
        scanning: The architecture of the ScanningObserver in its skip path.

    Example:
        >>> task = data_gen.load_task("search")
        >>> on.fit("cnn", task, preset="smoke")(task.sample(2).images).shape
        torch.Size([2, 64, 64])
    """

    skip: ScanningPath  # type: ignore[assignment]

    def __init__(
        self, size: Size, location_count: int, depth: int, width: int, units: int,
        scanning: dict[str, Any],
    ) -> None:  # fmt: skip
        super().__init__(size, location_count, depth, width, units)
        del self.hint, self.head, self.bias, self.pools
        del self._architecture["smooth"]
        self._architecture["scanning"] = scanning
        self.skip, points = ScanningPath(ScanningObserver(**scanning), units), POINTS ** len(size)
        self.hints = nn.Linear(location_count * points, width, bias=False)
        self.corrections = nn.Linear(width, 2 * location_count * points)
        for each in self.corrections.parameters():
            nn.init.zeros_(each)

    def aim(self, weights: Tensor) -> None:
        """Every place has the same head."""

    def cross_entropy(self, maps: Tensor, classes: Tensor) -> Tensor:
        """Each case's, over no signal and each pixel. A whole map is as likely as no signal."""
        absent = math.log(self.skip.scanning.offsets[0].numel())
        logits = nn.functional.pad(maps.flatten(1), (1, 0), value=absent)
        return nn.functional.cross_entropy(logits, classes, reduction="none")

    def classes(self, cases: Cases) -> Tensor:
        index = (cases.labels - 1).clamp(min=0)
        each = zip(
            cases.truth[POSITION].nan_to_num().T, self.skip.scanning.ends, self.size, strict=True
        )
        for at, (start, stop), length in each:
            index = index * length + at.round().long().clamp(start, stop - 1)
        return (index + 1) * (cases.labels > 0)

    def whole(self, maps: Tensor) -> Tensor:
        return whole_maps(maps, self.skip.scanning.ends, self.size)

    def _hints(self, skipped: Tensor) -> Tensor:
        """The highest of the skip path's scores about each point."""
        steps = [self.stride // POINTS] * len(self.size)
        covered = tuple(cells * POINTS * step for cells, step in zip(self.grid, steps, strict=True))
        maps = whole_maps(skipped.detach(), self.skip.scanning.ends, covered)
        pool = getattr(nn.functional, f"max_pool{len(self.size)}d")
        points = pool(maps.view(-1, 1, *covered), steps)[:, 0].nan_to_num(neginf=0)
        cells = patches(torch.asinh(points / 2), POINTS).unflatten(0, (len(skipped), -1))
        return self.hints(cells.movedim(1, -2).flatten(-2))

    def _corrected(self, skipped: Tensor, features: Tensor) -> Tensor:
        axes = len(self.size)
        cells = self.corrections(features).unflatten(-1, (-1, *[POINTS] * axes))
        order = (axis for n in range(1, axes + 1) for axis in (n, n + axes + 1))
        points = cells.permute(0, axes + 1, *order).reshape(
            len(cells), -1, *(POINTS * n for n in self.grid)
        )
        each = zip(self.skip.scanning.ends, self.grid, strict=True)
        spreads = [
            _interpolation(x, self.stride / POINTS, POINTS * n, points.device) for x, n in each
        ]
        offsets, factors = along_axes(points, spreads).chunk(2, 1)
        return self.whole(skipped.addcmul(skipped, factors, value=GAIN) + offsets)


@functools.lru_cache(maxsize=8)
def _interpolation(ends: tuple[int, int], step: float, count: int, device: torch.device) -> Tensor:
    """From points that lie `step` pixels apart to the pixels between two ends."""
    at = ((torch.arange(*ends) + 0.5) / step - 0.5).clamp(0, count - 1)
    return (1 - (at[:, None] - torch.arange(count)).abs()).clamp(min=0).to(device)
