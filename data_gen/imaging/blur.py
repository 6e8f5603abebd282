"""The Gaussian blur: the chain's first stage, with closed forms for the usual objects."""

import math
from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor

from data_gen.axes import Size, along_axes
from data_gen.imaging.stage import Stage
from data_gen.settings import IN_PIXELS, Learnable, NonNegative, Positive, Settings
from data_gen.streams import Stream

# exp(−30) is far below float32 rounding, and a product of two such values is not yet denormal.
SMALLEST_EXPONENT = -30.0


class Imaging(Settings):
    """The response height/(2π·width²)·exp(−d²/(2·width²)). The default changes nothing."""

    height: Learnable[Positive] = 1.0
    width: Learnable[Annotated[NonNegative, Field(le=1e5), IN_PIXELS]] = 0.0


class Blur(Stage):
    """The blur stage. An object with no closed form is blurred by quadrature on a lattice.

    Without a width the lattice is the pixel centres. With one, its points lie no farther apart
    than half the width, and run five widths past the field of view.
    """

    static_shapes = True

    def __init__(self, settings: Imaging) -> None:
        super().__init__(settings)
        self.height, self.width = settings.height, settings.width
        self.initial = Imaging(**settings.model_dump())  # as plain numbers, which fix the lattice
        width = self.initial.width
        self.density = math.ceil(2 / width) if width else 1  # points a pixel, along one axis
        self.margin = math.ceil(5 * width * self.density)

    def forward(self, objects: Tensor, stream: Stream | None = None) -> Tensor:
        """The images of objects on the lattice."""
        if self.margin:
            size = [(n - 2 * self.margin) // self.density for n in objects.shape[-2:]]
            objects = along_axes(objects, [self._weights(n, objects) for n in size])
        return self.height * objects

    def adjoint(self, images: Tensor) -> Tensor:
        if self.margin:
            images = along_axes(images, [self._weights(n, images).T for n in images.shape[-2:]])
        return self.height * images

    def lattice(self, size: Size) -> Size:
        return tuple(n * self.density + 2 * self.margin for n in size)

    def on_lattice(self, position: Tensor) -> Tensor:
        """Pixel coordinates as lattice coordinates."""
        return (position + 0.5) * self.density + (self.margin - 0.5)

    def widened(self, width: float) -> float:
        """The width of a Gaussian after the blur."""
        return (width**2 + self.width**2) ** 0.5

    def profile(self, pixels: Tensor, centres: Tensor, width: float) -> Tensor:
        """Unit-peak Gaussians along one axis, blurred but not scaled by the height: [..., n]."""
        blurred = self.widened(width)
        exponent = (pixels.to(centres.dtype) - centres[..., None]).square_().mul_(-0.5 / blurred**2)
        return exponent.clamp_(min=SMALLEST_EXPONENT).exp_() * (width / blurred)

    def gaussian(self, offsets: Tensor, widths: tuple[float, ...], degrees: float) -> Tensor:
        """The image of a unit-peak elliptical Gaussian, whose first width turns from the
        column axis toward increasing row. A third width runs through the slices."""
        *slices, rows, columns = offsets
        cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
        blurred = [self.widened(width) for width in widths]
        turned = cos * columns + sin * rows, cos * rows - sin * columns, *slices
        scaled = [x / width for x, width in zip(turned, blurred, strict=True)]
        peak = math.prod([self.height, *widths]) / math.prod(blurred)
        exponent = -0.5 * torch.stack([x * x for x in scaled]).sum(0)
        return peak * exponent.exp() * (exponent > SMALLEST_EXPONENT)

    def periodic_kernel(self, pixels: Tensor) -> Tensor:
        """The response to pixel 0 of an axis that wraps around, without the height."""
        kernel = wrapped_gaussian(pixels, self.width)
        return kernel / kernel.sum()

    def _weights(self, length: int, like: Tensor) -> Tensor:
        pixels, points = (
            torch.arange(n, dtype=torch.float64, device=like.device)
            for n in (length, *self.lattice((length,)))
        )
        distance = (points - self.on_lattice(pixels)[:, None]) / (self.width * self.density)
        return (-0.5 * distance**2).clamp(min=SMALLEST_EXPONENT).softmax(1).to(like.dtype)


def wrapped_gaussian(pixels: Tensor, width: float) -> Tensor:
    """exp(−d²/(2·width²)) at each wrapped distance from pixel 0. Width 0 gives an impulse."""
    return torch.exp(-0.5 * (pixels.minimum(pixels.flip(0).roll(1)) / (width + 1e-30)) ** 2)
