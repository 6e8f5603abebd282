"""Imaging by quadrature, for objects whose blurred image has no closed form."""

import math

import torch
from torch import Tensor

from data_gen.imaging import SMALLEST_EXPONENT, Grid


class Lattice:
    """The points at which an object is sampled before it is blurred.

    Without blur they are the pixel centres. With it they lie no farther apart than half the
    blur's width, and run five widths past the field of view.
    """

    def __init__(self, grid: Grid) -> None:
        self.height, blur = grid.imaging.height, grid.imaging.width
        self.density = math.ceil(2 / blur) if blur else 1  # points a pixel, along one axis
        self.margin = math.ceil(5 * blur * self.density)
        rows, columns = (n * self.density + 2 * self.margin for n in grid.size)
        self.size = (rows, columns)
        self._weights = [self._axis_weights(grid, axis) for axis in (0, 1)] if blur else []

    def index(self, position: Tensor) -> Tensor:
        """Pixel coordinates as lattice coordinates."""
        return (position + 0.5) * self.density + (self.margin - 0.5)

    def image(self, objects: Tensor) -> Tensor:
        if not self._weights:
            return self.height * objects
        rows, columns = (weights.to(objects.dtype) for weights in self._weights)
        return self.height * (rows @ objects @ columns.T)

    def adjoint(self, images: Tensor) -> Tensor:
        if not self._weights:
            return self.height * images
        rows, columns = self._weights
        return self.height * (rows.T @ images @ columns)

    def _axis_weights(self, grid: Grid, axis: int) -> Tensor:
        pixels, points = (
            torch.arange(size[axis], dtype=torch.float64, device=grid.device)
            for size in (grid.size, self.size)
        )
        distance = (points - self.index(pixels)[:, None]) / (grid.imaging.width * self.density)
        return (-0.5 * distance**2).clamp(min=SMALLEST_EXPONENT).softmax(1)
