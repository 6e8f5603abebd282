"""The default CNN for a smooth background: it reads only the band where that background lies."""

import math

import torch
from torch import Tensor, nn

from data_gen.axes import Size
from observer_nets.observers.band import CELL, Band
from observer_nets.observers.grid_network import GridNetwork


class BandNetwork(GridNetwork, kind="band-network"):
    """Linear templates, less each signal's share of the background that they miss, plus a head.

    Args:
        size, location_count, depth, width, units, smooth: As for ResidualNetwork.
        band: The number of cosines along each axis, which is even.

    Example:
        >>> BandNetwork((32, 32), 4, 3, 8, 0, band=(8, 8))(torch.randn(2, 32, 32)).shape
        torch.Size([2, 4])
    """

    shifts: Tensor  # each signal's points

    def __init__(
        self, size: Size, location_count: int, depth: int, width: int, units: int,
        smooth: Size = (), *, band: Size,
    ) -> None:  # fmt: skip
        grid = tuple(n // CELL for n in band)
        super().__init__(size, location_count, grid, width, units, smooth, band=tuple(band))
        self.band = Band(size, band, width)
        self.register_buffer("shifts", torch.zeros(location_count, math.prod(band)))
        self.stem = self.convolution(self.band.channels, width, 3, padding=1)
        self.grow_to(depth)

    @torch.no_grad()
    def adapt(self, total: Tensor, noise: Tensor, signals: Tensor) -> None:
        """Fit the fixed parts to the band's covariances and to the signals."""
        self.band.adapt(total, noise)
        self.shifts.copy_(self.band.points(signals.to(self.mean)))
        energies = self.shifts.square().view(-1, 1, *self.band.size)
        self.aim(nn.functional.interpolate(energies, self.grid, mode="area"))

    def score(self, deviations: Tensor) -> Tensor:
        points = self.band.points(deviations)
        return self.scores_and_missed(deviations, points)[0] / self.temperature

    def scores_and_missed(self, deviations: Tensor, points: Tensor) -> tuple[Tensor, Tensor]:
        skipped = self.skip(deviations / self.sd)
        scores, features = self.correct(self.band.tiles(points), self.stem, skipped)
        missed = self.band.missed(features)
        return scores - missed @ self.shifts.T, missed
