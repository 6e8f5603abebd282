"""The lumpy background (Rolland and Barrett 1992)."""

import math
from typing import Annotated, Literal

import torch
from pydantic import Field
from torch import Tensor

from data_gen.axes import outer
from data_gen.backgrounds.base import Background
from data_gen.covariance import Covariance, Separable
from data_gen.grid import Grid
from data_gen.settings import Length, Number, Positive, Settings
from data_gen.streams import Stream

PROFILE_VALUES = 2**26  # held at once


class LumpyBackground(Settings, Background):
    """Poisson(lumps) Gaussians amplitude·exp(−d²/(2·width²)), uniform over the field of view."""

    kind: Literal["lumpy"] = "lumpy"
    lumps: Annotated[Positive, Field(le=100_000)]
    amplitude: Number
    width: Length

    def sample(self, grid: Grid, count: int, stream: Stream) -> Tensor:
        return self.render(grid, *self.draw_lumps(grid, count, stream))

    def draw_lumps(self, grid: Grid, count: int, stream: Stream) -> tuple[Tensor, Tensor]:
        """Centres [count, most lumps, axes], and how many of them each image uses."""
        used = stream.poisson(torch.full((count,), self.lumps, device=grid.device))
        field = torch.tensor(grid.size, device=grid.device)
        return stream.uniform(count, int(used.max()), len(field)) * field - 0.5, used

    def render(self, grid: Grid, centres: Tensor, used: Tensor) -> Tensor:
        *leading, length = grid.size
        values = max(1, centres.shape[1]) * (math.prod(leading) + length)
        at_once, parts = max(1, PROFILE_VALUES // values), []
        for own, counts in zip(centres.split(at_once), used.split(at_once), strict=True):
            present = torch.arange(own.shape[1], device=grid.device) < counts[:, None]
            rows, *others, columns = (
                grid.blur.profile(grid.pixels(axis), step * own[..., axis], self.width)
                for axis, step in enumerate(grid.spacing)
            )
            rows.mul_(present[..., None] * self._peak(grid))
            for profile in others:  # the rows of all slices, end to end
                rows = (rows[..., None] * profile[:, :, None]).flatten(2)
            parts.append((rows.mT @ columns).view(len(own), *grid.size))
        return parts[0] if len(parts) == 1 else torch.cat(parts)

    def moments(self, grid: Grid) -> tuple[Tensor, Covariance]:
        """Campbell's theorem: the mean is lumps·E[l] and the covariance lumps·E[l·lᵀ], over the
        centre of one lump l. Both are products of one integral along each axis."""
        blurred = grid.blur.widened(self.width)
        means, products = [], []
        for length, step in zip(grid.size, grid.spacing, strict=True):
            pixels = torch.arange(length, dtype=torch.float64, device=grid.device)
            width = blurred / step
            means.append(_field_average(pixels, width, length))
            overlap = torch.exp(-(((pixels - pixels[:, None]) / (2 * width)) ** 2))
            midpoints = (pixels + pixels[:, None]) / 2
            products.append(overlap * _field_average(midpoints, width / math.sqrt(2), length))
        peak = self._peak(grid) * (self.width / blurred) ** len(grid.size)
        covariance = Separable(self.lumps * peak**2 * products[0], *products[1:])
        return self.lumps * peak * outer(means), covariance

    def lowest(self, grid: Grid) -> float:
        return 0.0 if self.amplitude >= 0 else -math.inf

    def thinned(self, parts: int) -> Background:
        return self.model_copy(update={"lumps": self.lumps / parts})

    def _peak(self, grid: Grid) -> float:
        return self.amplitude * grid.blur.height


def _field_average(centres: Tensor, width: float, length: int) -> Tensor:
    """The mean of exp(−(x − centre)²/(2·width²)) over x in [−0.5, length − 0.5)."""
    below, above = (torch.special.ndtr((x - centres) / width) for x in (-0.5, length - 0.5))
    return (above - below) * width * math.sqrt(2 * math.pi) / length
