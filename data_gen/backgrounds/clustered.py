"""The clustered lumpy background (Bochud, Abbey and Eckstein 1999)."""

import functools
import math
from typing import Annotated, ClassVar, Literal

import torch
from pydantic import Field
from scipy.fft import next_fast_len
from torch import Tensor

from data_gen.axes import Size
from data_gen.backgrounds.base import Background
from data_gen.backgrounds.campbell import ClusterCovariance
from data_gen.covariance import Covariance
from data_gen.errors import InputError
from data_gen.grid import Grid
from data_gen.imaging import Blur, Imaging
from data_gen.kernels import blobs_cpu
from data_gen.kernels.toolchain import has_triton
from data_gen.settings import Length, Number, Positive, Settings
from data_gen.streams import Stream

# The largest error that the CPU's tree code may show on probe images, in blob amplitudes.
TOLERANCE = 3e-4
MAX_BLOBS, MAX_POINTS = 100_000, 2**22  # in an image; of its lattice with the clusters' reach


class ClusteredLumpyBackground(Settings, Background):
    """Poisson(clusters) centres, uniform over the field, each with Poisson(blobs) blobs scattered
    normally about it. A blob is amplitude·exp(−alpha·r**beta / L), turned by its own uniform
    angle, where L is the radius in that direction of the ellipse with the given half-axes."""

    kind: Literal["clb"] = "clb"
    clusters: Positive = 50.0
    blobs: Positive = 20.0
    spread: Length = 12.0
    amplitude: Number = 40.0
    half_axes: tuple[Length, Length] = (5.0, 2.0)
    alpha: Annotated[Positive, Field(le=1000)] = 2.1
    beta: Annotated[Positive, Field(le=4)] = 0.5
    costly: ClassVar[bool] = True

    def on(self, grid: Grid) -> Background:
        if not grid.is_square_plane:
            raise InputError("background.kind: clb is for two axes and square pixels")
        if self.clusters * max(1.0, self.blobs) > MAX_BLOBS:
            raise InputError(f"background: clusters times blobs may not exceed {MAX_BLOBS:,}")
        reach = 2.5 * self.spread * grid.blur.density - grid.blur.margin
        if math.prod(n + reach for n in grid.blur.lattice(grid.size)) > MAX_POINTS:
            raise InputError(
                f"background: this needs more than {MAX_POINTS:,} points an image. Lower size or "
                "spread, or bring imaging.width nearer to 2 (or to exactly 0)"
            )
        return self

    def sample(self, grid: Grid, count: int, stream: Stream) -> Tensor:
        return self.render(grid, *self.draw_blobs(grid, count, stream))

    def draw_blobs(self, grid: Grid, count: int, stream: Stream) -> tuple[Tensor, Tensor]:
        """Blobs as (row, column, cos, sin), and the count + 1 indices that divide them by image."""
        device = grid.device
        clusters = stream.poisson(torch.full((count,), self.clusters, device=device)).long()
        sizes = stream.poisson(torch.full((int(clusters.sum()),), self.blobs, device=device)).long()
        centres = stream.uniform(len(sizes), 2) * torch.tensor(grid.size, device=device) - 0.5
        positions = centres.repeat_interleave(sizes, dim=0)
        positions.add_(stream.normal(*positions.shape), alpha=self.spread)
        angles = 2 * math.pi * stream.uniform(len(positions))
        return _pack(positions, angles), _starts(sizes)[_starts(clusters)]

    def render(self, grid: Grid, blobs: Tensor, starts: Tensor) -> Tensor:
        blur, lattice = grid.blur, grid.blur.lattice(grid.size)
        blobs, shape = _on_lattice(blobs, blur), self._shape(blur)
        if blobs.is_cuda and has_triton():
            from data_gen.kernels import blobs_gpu

            objects = blobs_gpu.render(blobs, starts, lattice, shape)
        else:
            reach = _reach(self, grid.size, blur.initial)
            objects = blobs_cpu.render(blobs.cpu(), starts.cpu(), lattice, shape, reach)
        return blur(objects.to(grid.device)).mul_(self.amplitude)

    def moments(self, grid: Grid) -> tuple[Tensor, Covariance]:
        blur = grid.blur
        spread = self.spread * blur.density
        # A period long enough that no blob wraps around into the field of view.
        rows, columns = (
            2 * next_fast_len(n - blur.margin + max(blur.margin, math.ceil(2.5 * spread)), True)
            for n in blur.lattice(grid.size)
        )
        # One blob at 16 angles, at each of four places within a cell.
        within = torch.tensor([-0.25, 0.25])
        places = torch.cartesian_prod(rows // 2 + within, columns // 2 + within)
        angles = (torch.arange(4)[:, None] / 4 + torch.arange(16)).flatten() * math.pi / 16
        blobs = _pack(places.repeat_interleave(16, dim=0), angles)
        poses = blobs_cpu.render(
            blobs, torch.arange(len(blobs) + 1), (rows, columns), self._shape(blur), math.inf
        )
        poses = self.amplitude * torch.fft.ifftshift(poses, (1, 2)).to(grid.device, torch.float64)
        covariance = ClusterCovariance(grid, poses, self.clusters, self.blobs, spread)
        return covariance.mean, covariance

    def lowest(self, grid: Grid) -> float:
        return 0.0 if self.amplitude >= 0 else -math.inf

    def thinned(self, parts: int) -> Background:
        return self.model_copy(update={"clusters": self.clusters / parts})

    def _shape(self, blur: Blur) -> blobs_cpu.BlobShape:
        decay = self.alpha / math.log(2) / blur.density**self.beta
        return blobs_cpu.BlobShape(decay / self.half_axes[0], decay / self.half_axes[1], self.beta)


@functools.lru_cache(maxsize=8)
def _reach(background: ClusteredLumpyBackground, size: Size, imaging: Imaging) -> float:
    """The shortest, so fastest, reach at which the tree code matches full evaluation."""
    grid = Grid(size, blur := Blur(imaging), torch.device("cpu"))
    probes = max(1, min(8, 2**17 // math.prod(blur.lattice(size))))
    blobs, starts = background.draw_blobs(grid, probes, Stream("probe"))
    if not len(blobs):
        return math.inf
    render = functools.partial(
        blobs_cpu.render, _on_lattice(blobs, blur), starts, blur.lattice(size),
        background._shape(blur),
    )  # fmt: skip
    exact = render(math.inf)
    rounding = 4e-6 * exact.max()
    reaches = (0.5, 0.75, 1.0, 1.25, 1.5, 2.0, 3.0)
    return next(
        (r for r in reaches if (render(r) - exact).abs().max() < TOLERANCE + rounding), math.inf
    )


def _pack(positions: Tensor, angles: Tensor) -> Tensor:
    return torch.column_stack([positions, angles.cos(), angles.sin()])


def _on_lattice(blobs: Tensor, blur: Blur) -> Tensor:
    if not blur.margin:
        return blobs
    return torch.column_stack([blur.on_lattice(blobs[:, :2]), blobs[:, 2:]])


def _starts(counts: Tensor) -> Tensor:
    return torch.nn.functional.pad(counts.cumsum(0), (1, 0))
