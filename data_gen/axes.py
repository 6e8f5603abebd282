"""Operations along the axes of images, however many they have."""

import functools
from collections.abc import Sequence

import torch
from torch import Tensor

Size = tuple[int, ...]


def along_axes(images: Tensor, matrices: Sequence[Tensor]) -> Tensor:
    """Multiply by one matrix along each of the last axes: in two, rows @ images @ columns.T."""
    images = images @ matrices[-1].T
    for axis, matrix in enumerate(matrices[:-1], -len(matrices)):
        images = (matrix @ images.flatten(axis + 1)).unflatten(-1, images.shape[axis + 1 :])
    return images


def offsets(size: Size, centre: Sequence[float]) -> Tensor:
    """Each pixel's float64 displacement from a centre, [axes, *size]."""
    axes = (torch.arange(n, dtype=torch.float64) - x for n, x in zip(size, centre, strict=True))
    return torch.stack(torch.meshgrid(*axes, indexing="ij"))


@functools.lru_cache(maxsize=64)
def gaussian_weights(length: int, width: float, periodic: bool = False) -> Tensor:
    """A matrix whose row i is a unit-peak Gaussian about index i. It must not be changed."""
    index = torch.arange(length, dtype=torch.float64)
    distance = (index[:, None] - index).abs()
    distance = distance.minimum(length - distance) if periodic else distance
    return (-0.5 * (distance / width) ** 2).clamp(min=-30).exp()


def dot(a: Tensor, b: Tensor) -> Tensor:
    """The inner product of each two images of two batches, shaped to multiply a batch."""
    return (a * b).sum(tuple(range(1, a.ndim)), keepdim=True)


def patches(images: Tensor, side: int) -> Tensor:
    """Images [N, *size] as [N, *(size / side), the pixels of a patch]."""
    axes = images.ndim - 1
    tiles = images.reshape(len(images), *(m for n in images.shape[1:] for m in (n // side, side)))
    return tiles.permute(0, *range(1, 2 * axes, 2), *range(2, 2 * axes + 1, 2)).flatten(1 + axes)


def without_channel(images: Tensor) -> Tensor:
    """[N, 1, H, W], as torch's layers take and give images, becomes [N, H, W]."""
    return images.squeeze(1) if images.ndim > 3 else images


def as_real(images: Tensor) -> Tensor:
    """Complex images become [N, 2, …], with the real part first."""
    return torch.stack([images.real, images.imag], 1) if images.is_complex() else images


def as_complex(images: Tensor) -> Tensor:
    return torch.complex(images[:, 0], images[:, 1])
