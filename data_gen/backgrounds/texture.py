"""A stationary Gaussian texture on a torus (Kupinski and Clarkson 2015)."""

import functools
from typing import ClassVar, Literal

import torch
from torch import Tensor

from data_gen.backgrounds.base import NEVER_SEEN_SDS, Background
from data_gen.covariance import Circulant
from data_gen.errors import InputError
from data_gen.imaging import Grid
from data_gen.settings import Length, Number, Positive, Settings
from data_gen.streams import Stream


class TextureBackground(Settings, Background):
    """Gaussian, with the correlation exp(−d²/(2·correlation²)) at the wrapped distance d."""

    kind: Literal["texture"] = "texture"
    mean: Number
    sd: Positive
    correlation: Length
    gaussian: ClassVar[bool] = True
    recordable: ClassVar[bool] = True

    def sample(self, grid: Grid, count: int, stream: Stream) -> Tensor:
        white = torch.fft.rfft2(stream.normal(count, *grid.size))
        coloured = white.mul_(_spectrum(self, grid).sqrt().float())
        return torch.fft.irfft2(coloured, grid.size).add_(self.mean * grid.imaging.height)

    def moments(self, grid: Grid) -> tuple[Tensor, Circulant]:
        return grid.constant(self.mean * grid.imaging.height), Circulant(_spectrum(self, grid))

    def lowest(self, grid: Grid) -> float:
        variance = torch.fft.irfft2(_spectrum(self, grid), grid.size)[0, 0].item()
        return self.mean * grid.imaging.height - NEVER_SEEN_SDS * variance**0.5


def wrapped_gaussian(grid: Grid, axis: int, width: float) -> Tensor:
    """exp(−d²/(2·width²)) at each wrapped distance from index 0. Width 0 gives an impulse."""
    length = grid.size[axis]
    index = torch.arange(length, dtype=torch.float64, device=grid.device)
    return torch.exp(-0.5 * (index.minimum(length - index) / width).nan_to_num(0) ** 2)


@functools.lru_cache(maxsize=8)
def _spectrum(texture: TextureBackground, grid: Grid) -> Tensor:
    spectra = []
    for axis in (0, 1):
        spectrum = torch.fft.fft(wrapped_gaussian(grid, axis, texture.correlation)).real
        if spectrum.min() < -1e-6 * spectrum.max():
            raise InputError(
                f"correlation: {texture.correlation:g} is too long to wrap around "
                f"{grid.size[axis]} pixels; keep it below a tenth of the size"
            )
        blur = wrapped_gaussian(grid, axis, grid.imaging.width)
        spectra.append(spectrum.clamp(min=0) * torch.fft.fft(blur / blur.sum()).real ** 2)
    power = torch.outer(spectra[0], spectra[1][: grid.size[1] // 2 + 1])
    return (texture.sd * grid.imaging.height) ** 2 * power
