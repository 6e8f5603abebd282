"""Sums of uncropped blobs on the GPU: every blob at every pixel, one tile a program."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from data_gen.kernels.blobs_cpu import BlobShape

TILE = 32


def render(blobs: Tensor, starts: Tensor, size: tuple[int, ...], shape: BlobShape) -> Tensor:
    """Image i is the sum of blobs[starts[i]:starts[i + 1]], each (row, column, cos, sin)."""
    images = blobs.new_empty(len(starts) - 1, *size)
    programs = (len(images), *(triton.cdiv(n, TILE) for n in size))
    with torch.cuda.device_of(blobs):
        _sum_blobs[programs](blobs, starts, images, *size, *shape, TILE)
    return images


@triton.jit
def _sum_blobs(
    blobs: tl.tensor,
    starts: tl.tensor,
    images: tl.tensor,
    height: int,
    width: int,
    along: float,
    across: float,
    beta: tl.constexpr,
    tile: tl.constexpr,
) -> None:
    image = tl.program_id(0).to(tl.int64)
    rows = (tl.program_id(1) * tile + tl.arange(0, tile))[:, None]
    columns = (tl.program_id(2) * tile + tl.arange(0, tile))[None, :]
    y, x = rows.to(tl.float32), columns.to(tl.float32)
    total = tl.zeros((tile, tile), tl.float32)
    for blob in range(tl.load(starts + image), tl.load(starts + image + 1)):
        dy, dx = y - tl.load(blobs + 4 * blob), x - tl.load(blobs + 4 * blob + 1)
        cos, sin = tl.load(blobs + 4 * blob + 2), tl.load(blobs + 4 * blob + 3)
        u, v = along * cos * dx + along * sin * dy, across * cos * dy - across * sin * dx
        r2 = dx * dx + (dy * dy + 1e-12)
        power = tl.rsqrt(r2) if beta == 0.5 else tl.exp2((beta - 1) * tl.log2(r2))
        total += tl.exp2(-tl.sqrt((u * u + v * v) * power))
    inside = (rows < height) & (columns < width)
    tl.store(images + image * height * width + rows * width + columns, total, mask=inside)
