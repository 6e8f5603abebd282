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

AT_ONCE = 64  # images, so that a view's rays stay in the cache
MAX_SPARSE = 2**27  # pixels times views, beyond which a GPU leaves the work to the CPU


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

    @property
    def angles(self) -> np.ndarray:
        turn = math.pi if self.source == math.inf else 2 * math.pi
        return turn * np.arange(self.views) / self.views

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
        return self.views * math.prod(self.size) / 500

    def __call__(self, images: Tensor) -> Tensor:
        """Images [N, *size] to sinograms [N, views, bins]."""
        return _Linear.apply(images, self, False)

    def adjoint(self, sinograms: Tensor) -> Tensor:
        return _Linear.apply(sinograms, self, True)

    def multiply(self, batch: Tensor, adjoint: bool) -> Tensor:
        lengths = _lengths(self, batch.device, batch.dtype)
        shape = self.size if adjoint else lengths.shape
        batch = batch * lengths if adjoint else batch
        if batch.device.type == "cpu" or self.views * math.prod(self.size) > MAX_SPARSE:
            result = self._by_kernel(batch.cpu(), shape, adjoint).to(batch.device)
        else:
            columns, starts, weights = _sparse(self, batch.device)[adjoint]
            result = torch.nn.functional.embedding_bag(
                columns, batch.flatten(1).T.contiguous(), starts, mode="sum",
                per_sample_weights=weights.to(batch.dtype),
            ).T.contiguous().view(-1, *shape)  # fmt: skip
        return result if adjoint else result.mul_(lengths)

    def scan(self) -> projection.Scan:
        rows, columns = self.size
        return self.angles, rows, columns, len(self.positions), 1 / self.source, self.for_fbp

    def _by_kernel(self, batch: Tensor, shape: Size, adjoint: bool) -> Tensor:
        kernel = projection.back_project if adjoint else projection.project
        result = batch.new_empty(len(batch), *shape)
        parts = max(1, round(len(batch) / AT_ONCE))
        for part, own in zip(batch.chunk(parts), result.chunk(parts), strict=True):
            # A whole number of vector registers is quicker than a few images fewer.
            count = len(part) + -len(part) % (1 if len(part) < 3 else 8)
            given, sums = batch.new_zeros(*part.shape[1:], count), batch.new_zeros(*shape, count)
            given[..., : len(part)] = part.movedim(0, -1)
            kernel(self.scan(), given.numpy(), sums.numpy())
            own.copy_(sums[..., : len(part)].movedim(-1, 0))
        return result


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, batch: Tensor, projector: Projector, adjoint: bool) -> Tensor:
        context.projector, context.adjoint = projector, adjoint
        return projector.multiply(batch.detach(), adjoint)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:  # type: ignore[override]
        return _Linear.apply(gradient, context.projector, not context.adjoint), None, None


@functools.lru_cache(maxsize=8)
def _lengths(projector: Projector, device: torch.device, dtype: torch.dtype) -> Tensor:
    """Each ray's path across one row or column, whichever its view crosses: [views, bins]."""
    angles = torch.from_numpy(projector.angles)[:, None]
    rays = angles + torch.atan(projector.positions / projector.source)
    crosses_rows = torch.from_numpy(projection.crosses_rows(projector.angles))[:, None]
    lengths = 1 / torch.where(crosses_rows, rays.cos(), rays.sin()).abs()
    return (lengths**0 if projector.for_fbp else lengths).to(device, dtype)


@functools.lru_cache(maxsize=4)
def _sparse(projector: Projector, device: torch.device) -> list[list[Tensor]]:
    """The matrix and its transpose, each as its rows' columns, starts and weights."""
    from scipy import sparse

    scan, nearest = projector.scan(), 1 - math.hypot(*projector.size) / 2 / projector.source
    rays, shares = projection.entries(scan, 2 + int(1.2 / nearest**2 - 0.3))
    kept = shares > 0
    starts = np.concatenate([[0], kept.sum(1).cumsum()])
    shape = len(rays), projector.views * scan[3]
    by_pixel = sparse.csr_array((shares[kept], rays[kept], starts), shape)
    return [
        [torch.from_numpy(x).to(device) for x in (m.indices, m.indptr[:-1], m.data)]
        for m in (by_pixel.T.tocsr(), by_pixel)
    ]
