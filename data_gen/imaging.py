"""The imaging system and the pixel grid that it samples."""

import math
from dataclasses import dataclass
from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor

from data_gen.settings import NonNegative, Positive, Settings

# exp(−30) is far below float32 rounding, and a product of two such values is not yet denormal.
SMALLEST_EXPONENT = -30.0


class Imaging(Settings):
    """The response height/(2π·width²)·exp(−d²/(2·width²)). The default changes nothing."""

    height: Positive = 1.0
    width: Annotated[NonNegative, Field(le=1e5)] = 0.0


@dataclass(frozen=True)
class Grid:
    """Pixel centres 0 … n−1 on the field of view [−0.5, n−0.5), behind an imaging system."""

    size: tuple[int, int]
    imaging: Imaging
    device: torch.device

    def constant(self, value: float) -> Tensor:
        return torch.full(self.size, value, dtype=torch.float64, device=self.device)

    def profile(self, axis: int, centres: Tensor, width: float) -> Tensor:
        """Unit-peak Gaussians along one axis, blurred but not scaled by the height: [..., n]."""
        blurred = math.hypot(width, self.imaging.width)
        pixels = torch.arange(self.size[axis], dtype=centres.dtype, device=self.device)
        exponent = (pixels - centres[..., None]).square_().mul_(-0.5 / blurred**2)
        return exponent.clamp_(min=SMALLEST_EXPONENT).exp_().mul_(width / blurred)

    def gaussian(
        self, centre: tuple[float, float], widths: tuple[float, float], degrees: float
    ) -> Tensor:
        """The image of a unit-peak elliptical Gaussian, whose first width turns from the
        column axis toward increasing row."""
        rows, columns = (
            torch.arange(n, dtype=torch.float64, device=self.device) - at
            for n, at in zip(self.size, centre, strict=True)
        )
        cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
        along, across = (math.hypot(width, self.imaging.width) for width in widths)
        u = (cos * columns + sin * rows[:, None]) / along
        v = (cos * rows[:, None] - sin * columns) / across
        peak = self.imaging.height * widths[0] * widths[1] / (along * across)
        exponent = -0.5 * (u * u + v * v)
        return peak * exponent.exp() * (exponent > SMALLEST_EXPONENT)
