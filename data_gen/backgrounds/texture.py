"""A stationary Gaussian texture on a torus (Kupinski and Clarkson 2015)."""

import functools
from typing import ClassVar, Literal

import torch
from torch import Tensor

from data_gen.axes import outer
from data_gen.backgrounds.base import NEVER_SEEN_SDS, Background
from data_gen.covariance import Circulant
from data_gen.errors import InputError
from data_gen.grid import Grid
from data_gen.imaging.blur import wrapped_gaussian
from data_gen.settings import Length, Number, Positive, Settings
from data_gen.streams import Stream


class TextureBackground(Settings, Background):
    """Gaussian, with the correlation exp(−d²/(2·correlation²)) at the wrapped distance d."""

    kind: Literal["texture"] = "texture"
    mean: Number
    sd: Positive
    correlation: Length
    gaussian: ClassVar[bool] = True
    static_shapes: ClassVar[bool] = True

    def sample(self, grid: Grid, count: int, stream: Stream) -> Tensor:
        white = torch.fft.rfftn(stream.normal(count, *grid.size), grid.size)
        coloured = white.mul_(_spectrum(self, grid).sqrt().float())
        return torch.fft.irfftn(coloured, grid.size).add_(self.mean * grid.blur.height)

    def moments(self, grid: Grid) -> tuple[Tensor, Circulant]:
        return grid.constant(self.mean * grid.blur.height), Circulant(_spectrum(self, grid))

    def lowest(self, grid: Grid) -> float:
        variance = torch.fft.irfftn(_spectrum(self, grid), grid.size).flatten()[0].item()
        return self.mean * grid.blur.height - NEVER_SEEN_SDS * variance**0.5


def _spectrum(texture: TextureBackground, grid: Grid) -> Tensor:
    *others, columns = (
        _object_spectrum(texture.correlation / grid.spacing[axis], length, grid.device)
        * torch.fft.fft(grid.blur.periodic_kernel(grid.pixels(axis))).real ** 2
        for axis, length in enumerate(grid.size)
    )
    half = columns[: len(columns) // 2 + 1]
    return (texture.sd * grid.blur.height) ** 2 * outer([*others, half])


@functools.lru_cache(maxsize=16)
def _object_spectrum(correlation: float, length: int, device: torch.device) -> Tensor:
    spectrum = torch.fft.fft(wrapped_gaussian(torch.arange(length).double(), correlation)).real
    if spectrum.min() < -1e-6 * spectrum.max():
        raise InputError(
            f"correlation: {correlation:g} is too long to wrap around {length} pixels; keep it "
            "below a tenth of the size along every axis"
        )
    return spectrum.clamp(min=0).to(device)
