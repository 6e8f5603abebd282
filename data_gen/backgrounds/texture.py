"""A stationary Gaussian texture on a torus (Kupinski and Clarkson 2015)."""

import functools
from typing import ClassVar, Literal

import torch
from torch import Tensor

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
        white = torch.fft.rfft2(stream.normal(count, *grid.size))
        coloured = white.mul_(_spectrum(self, grid).sqrt().float())
        return torch.fft.irfft2(coloured, grid.size).add_(self.mean * grid.blur.height)

    def moments(self, grid: Grid) -> tuple[Tensor, Circulant]:
        return grid.constant(self.mean * grid.blur.height), Circulant(_spectrum(self, grid))

    def lowest(self, grid: Grid) -> float:
        variance = torch.fft.irfft2(_spectrum(self, grid), grid.size)[0, 0].item()
        return self.mean * grid.blur.height - NEVER_SEEN_SDS * variance**0.5


def _spectrum(texture: TextureBackground, grid: Grid) -> Tensor:
    rows, columns = (
        _object_spectrum(texture.correlation, length, grid.device)
        * torch.fft.fft(grid.blur.periodic_kernel(grid.pixels(axis))).real ** 2
        for axis, length in enumerate(grid.size)
    )
    return (texture.sd * grid.blur.height) ** 2 * torch.outer(
        rows, columns[: len(columns) // 2 + 1]
    )


@functools.lru_cache(maxsize=16)
def _object_spectrum(correlation: float, length: int, device: torch.device) -> Tensor:
    spectrum = torch.fft.fft(wrapped_gaussian(torch.arange(length).double(), correlation)).real
    if spectrum.min() < -1e-6 * spectrum.max():
        raise InputError(
            f"correlation: {correlation:g} is too long to wrap around {length} pixels; keep it "
            "below a tenth of the size"
        )
    return spectrum.clamp(min=0).to(device)
