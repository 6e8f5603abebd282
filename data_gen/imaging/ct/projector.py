"""Line integrals of images and their adjoint: differentiable, in any precision, on any device."""

import functools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from data_gen.axes import Size
from data_gen.kernels import projection

# Pixels times views, beyond which no matrix is stored, and the CPU works out each weight afresh.
MAX_STORED = {"cpu": 2**23, "cuda": 2**27}
AT_ONCE = {"cpu": 32, "cuda": 2**16}  # images, so that on a CPU they stay in the cache


@dataclass(frozen=True)
class Projector:
    """Lengths are in pixels. A bin of the flat detector spans one pixel at the image's centre.

    At the angle θ, the point (x, y) from that centre, with x along a row, falls at
    t = x·cos θ + y·sin θ, magnified in a fan beam by 1/(1 − (y·cos θ − x·sin θ)/source).
    """

    size: Size
    views: int
    source: float = math.inf  # its distance from the centre
    for_fbp: bool = False  # whether to weigh as the back-projection of FBP does, and not by length
    subset: tuple[int, ...] | None = None  # of the views, if not all are taken

    @property
    def angles(self) -> np.ndarray:
        turn = math.pi if self.source == math.inf else 2 * math.pi
        return turn * np.array(self.subset or range(self.views)) / self.views

    @property
    def shares(self) -> Tensor:
        """Of the whole turn, for each view: half of the way to each neighbour."""
        taken = torch.tensor(self.subset or range(self.views), dtype=torch.float64)
        gaps = taken.diff(append=taken[:1] + self.views)
        return (gaps + gaps.roll(1)) / (2 * self.views)

    @functools.cached_property
    def positions(self) -> Tensor:
        """Of the bins' centres. They span every shadow, and meet the pixels' centres at θ = 0."""
        radius = math.hypot(*self.size) / 2
        reach = radius / math.sqrt(1 - (radius / self.source) ** 2) + 0.25
        bins = self.size[1] + 2 * math.ceil(reach - self.size[1] / 2)
        return torch.arange(bins, dtype=torch.float64) - (bins - 1) / 2

    @property
    def cosines(self) -> Tensor:
        """Of each bin's ray to the central one."""
        return torch.atan(self.positions / self.source).cos()

    @property
    def cost(self) -> float:
        return len(self.angles) * math.prod(self.size) / 500

    def __call__(self, images: Tensor) -> Tensor:
        """Images [N, *size] to sinograms [N, views, bins]."""
        return _Linear.apply(images, self, False)

    def adjoint(self, sinograms: Tensor) -> Tensor:
        return _Linear.apply(sinograms, self, True)

    def multiply(self, batch: Tensor, adjoint: bool) -> Tensor:
        lengths = _lengths(self, batch.device, batch.dtype)
        shape = self.size if adjoint else lengths.shape
        batch = batch * lengths if adjoint else batch
        stored = len(lengths) * math.prod(self.size) <= MAX_STORED[batch.device.type]
        result, count = batch.new_empty(len(batch), *shape), AT_ONCE[batch.device.type]
        for part, own in zip(batch.split(count), result.split(count), strict=True):
            columns = part.movedim(0, -1).contiguous()
            product = self._by_matrix if stored else self._by_kernel
            own.copy_(product(columns, shape, adjoint).view(*shape, -1).movedim(-1, 0))
        return result if adjoint else result.mul_(lengths)

    def scan(self) -> projection.Scan:
        rows, columns = self.size
        return self.angles, rows, columns, len(self.positions), 1 / self.source, self.for_fbp

    def _by_matrix(self, given: Tensor, shape: Size, adjoint: bool) -> Tensor:
        flat = given.flatten(0, 1)
        if (
            flat.device.type == "cpu" and flat.dtype == torch.float64
        ):  # torch's is five times slower
            return torch.from_numpy(_in_double(self, adjoint) @ flat.numpy())
        columns, starts, weights = _rows(self, adjoint, flat.device)
        return torch.nn.functional.embedding_bag(
            columns, flat, starts, mode="sum", per_sample_weights=weights.to(flat.dtype)
        )

    def _by_kernel(self, given: Tensor, shape: Size, adjoint: bool) -> Tensor:
        sums = torch.zeros(*shape, given.shape[-1], dtype=given.dtype)
        images, sinograms = (sums, given.cpu()) if adjoint else (given.cpu(), sums)
        projection.project(self.scan(), images.numpy(), sinograms.numpy(), adjoint)
        return sums.to(given.device)


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, batch: Tensor, projector: Projector, adjoint: bool) -> Tensor:
        context.projector, context.adjoint = projector, adjoint
        return projector.multiply(batch.detach(), adjoint)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return _Linear.apply(gradient, context.projector, not context.adjoint), None, None


@functools.lru_cache(maxsize=8)
def _lengths(projector: Projector, device: torch.device, dtype: torch.dtype) -> Tensor:
    """Each ray's path across one row or column, whichever its view crosses: [views, bins]."""
    angles = torch.from_numpy(projector.angles)[:, None]
    rays = angles + torch.atan(projector.positions / projector.source)
    crosses_rows = torch.from_numpy(projection.crosses_rows(projector.angles))[:, None]
    lengths = 1 / torch.where(crosses_rows, rays.cos(), rays.sin()).abs()
    return (lengths**0 if projector.for_fbp else lengths).to(device, dtype)


@functools.lru_cache(maxsize=2)
def _transpose(projector: Projector) -> Any:
    """The sparse matrix [pixels, rays], without the rays' lengths."""
    from scipy import sparse

    scan, nearest = projector.scan(), 1 - math.hypot(*projector.size) / 2 / projector.source
    rays, shares = projection.entries(scan, 1 + math.ceil(1 / nearest**2))
    kept = shares > 0
    starts = np.concatenate([[0], kept.sum(1).cumsum()]).astype(np.int32)
    shape = len(rays), len(projector.angles) * len(projector.positions)
    return sparse.csr_array((shares[kept], rays[kept], starts), shape)


@functools.lru_cache(maxsize=4)
def _in_double(projector: Projector, adjoint: bool) -> Any:
    matrix = _transpose(projector)
    return (matrix if adjoint else matrix.T.tocsr()).astype(np.float64)


@functools.lru_cache(maxsize=4)
def _rows(projector: Projector, adjoint: bool, device: torch.device) -> list[Tensor]:
    """The rows' columns, starts and weights."""
    matrix = _transpose(projector) if adjoint else _transpose(projector).T.tocsr()
    return [
        torch.from_numpy(x).to(device) for x in (matrix.indices, matrix.indptr[:-1], matrix.data)
    ]
