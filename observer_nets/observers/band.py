"""The lowest cosines of an image, where a smooth background lies, as a small image of their own."""

import functools
import math

import torch
from torch import Tensor, nn

from data_gen.axes import Size, along_axes, patches
from data_gen.spectrum import cosine_basis

CELL = 2  # points of the band along each axis, for one place of the convolutions
OUTPUT_GAIN = 0.3


class Band(nn.Module):
    """The way into a network and out of it. Points are the band's cosines on a coarse grid, with
    unit noise. The network estimates what the Wiener filter misses of the background's points."""

    whitener: Tensor  # from the cosines to the points
    filters: Tensor  # from the points: their Wiener estimate, and a whitened copy
    sd: Tensor  # of the background's points

    def __init__(self, image: Size, size: Size, width: int) -> None:
        super().__init__()
        self.size, self.grid, points = tuple(size), tuple(n // CELL for n in size), math.prod(size)
        self.bases = CosineBases(image, size)
        self.register_buffer("whitener", torch.zeros(points, points))
        self.register_buffer("filters", torch.zeros(2, points, points))
        self.register_buffer("sd", torch.ones(()))
        self.channels = 2 * CELL ** len(size)
        self.decoder = nn.Linear(width, CELL ** len(size), bias=False)
        nn.init.zeros_(self.decoder.weight)

    @torch.no_grad()
    def adapt(self, total: Tensor, noise: Tensor) -> None:
        """Fit the fixed parts to the covariance of the band's cosines, and to its noise's part."""
        grid = functools.reduce(torch.kron, (cosine_basis(n, noise) for n in self.size))
        variances, directions = torch.linalg.eigh(noise)
        whitener = (
            directions * variances.clamp(min=1e-8 * variances[-1]).rsqrt() @ directions.T @ grid
        )
        variances, directions = torch.linalg.eigh(whitener.T @ total @ whitener)
        background = (variances - 1).clamp(min=0)
        gains = torch.stack([background, 2 * background.sqrt()]) / (background + 1)
        self.whitener.copy_(whitener)
        self.filters.copy_(directions * gains[:, None] @ directions.T)
        self.sd.copy_(background.mean().sqrt().clamp(min=1e-3))

    def points(self, deviations: Tensor) -> Tensor:
        return self.bases(deviations).flatten(1) @ self.whitener

    def tiles(self, points: Tensor) -> Tensor:
        """A network's input, [N, *grid, channels]."""
        wiener, whitened = (points @ self.filters).unflatten(2, self.size)
        return torch.cat([patches(wiener / self.sd, CELL), patches(whitened, CELL)], -1)

    def missed(self, features: Tensor) -> Tensor:
        """The estimate, as points, from a network's last features [N, *grid, width]."""
        axes = len(self.size)
        order = (axis for n in range(1, axes + 1) for axis in (n, n + axes))
        cells = self.decoder(features).unflatten(-1, (CELL,) * axes)
        return OUTPUT_GAIN * cells.permute(0, *order).flatten(1)

    def error(self, missed: Tensor, points: Tensor, hidden: Tensor) -> Tensor:
        """The squared error about the background's true points, over the Wiener filter's."""
        wiener = self.filters[0]
        errors = points @ wiener + missed - hidden
        return errors.square().sum(1).mean() / wiener.diagonal().sum().clamp(min=1e-3)


class CosineBases(nn.Module):
    """From images to their lowest cosines, and back. Its matrices move with it between devices."""

    def __init__(self, image: Size, kept: Size) -> None:
        super().__init__()
        for axis, count in enumerate(kept):
            basis = cosine_basis(image[axis], torch.zeros(()))[:count]
            self.register_buffer(f"axis{axis}", basis, persistent=False)

    def forward(self, images: Tensor, inverse: bool = False) -> Tensor:
        return along_axes(images, [basis.T if inverse else basis for basis in self.buffers()])
