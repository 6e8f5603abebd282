"""Operations along the axes of images, however many they have."""

import functools
import math
from collections.abc import Iterable, Sequence, Sized

import torch
from torch import Tensor

Size = tuple[int, ...]
Spacing = tuple[float, ...]  # along each axis of space, in widths of a pixel: the last is 1


def along_axes(images: Tensor, matrices: Sequence[Tensor]) -> Tensor:
    """Multiply by one matrix along each of the last axes: in two, rows @ images @ columns.T."""
    images = images @ matrices[-1].T
    for axis, matrix in enumerate(matrices[:-1], -len(matrices)):
        images = (matrix @ images.flatten(axis + 1)).unflatten(-1, images.shape[axis + 1 :])
    return images


def offsets(size: Size, centre: Sequence[float], spacing: Spacing = ()) -> Tensor:
    """Each pixel's float64 displacement from a centre, [axes, *space], in pixel widths. The
    centre's coordinates are those of the last axes; any axis before them holds channels."""
    each = zip(size[-len(centre) :], centre, spacing or [1] * len(centre), strict=True)
    axes = (step * (torch.arange(n, dtype=torch.float64) - x) for n, x, step in each)
    return torch.stack(torch.meshgrid(*axes, indexing="ij"))


def outer(factors: Iterable[Tensor]) -> Tensor:
    """The image that is a product of one factor along each axis."""
    return functools.reduce(lambda image, factor: image[..., None] * factor, factors)


def padded_to(images: Tensor, size: Size, corner: Sequence[int]) -> Tensor:
    """Images amid zeros, with their first pixel at `corner` of the last axes."""
    axes = zip(corner, size, images.shape[-len(size) :], strict=True)
    margins = [(first, whole - first - own) for first, whole, own in axes]
    return torch.nn.functional.pad(images, [n for pair in margins[::-1] for n in pair])


def per_image(values: Tensor, images: Tensor) -> Tensor:
    """One value for each image, shaped to multiply the batch."""
    return values.view(-1, *[1] * (images.ndim - 1))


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


def in_each_channel(images: Tensor, size: Size) -> Tensor:
    """Images of space as images of this size, which may have channels: each in each channel."""
    if images.shape[1:] == size:
        return images
    units = torch.eye(size[0]).to(images).view(size[0], size[0], *[1] * (images.ndim - 1))
    return (images[:, None, None] * units).flatten(0, 1)


def projected(images: Tensor, templates: Tensor) -> Tensor:
    """Inner products with flat templates [L, n]. Templates of one plane meet each plane in turn."""
    planes = images.shape[1:].numel() // templates.shape[1]
    return (images.reshape(len(images), planes, templates.shape[1]) @ templates.T).flatten(1)


def patches(images: Tensor, side: int, channels: bool = False) -> Tensor:
    """Images [N, *space] as [N, *(space / side), the pixels of a patch]. With `channels` they are
    [N, C, *space], and a patch has each channel's pixels in turn."""
    count, kinds, *space = (images if channels else images[:, None]).shape
    tiles = images.reshape(count, kinds, *(m for n in space for m in (n // side, side)))
    last = tiles.ndim
    return tiles.permute(0, *range(2, last, 2), *range(1, last, 2)).flatten(1 + len(space))


def without_channel(images: Tensor) -> Tensor:
    """[N, 1, H, W], as torch's layers take and give images, becomes [N, H, W]."""
    return images.squeeze(1) if images.ndim > 3 else images


def as_real(images: Tensor) -> Tensor:
    """Complex images become [N, 2, …], with the real part first."""
    return torch.stack([images.real, images.imag], 1) if images.is_complex() else images


def as_complex(images: Tensor) -> Tensor:
    return torch.complex(images[:, 0], images[:, 1])


def written(location: Iterable[float]) -> str:
    """A location as a task file has it."""
    return f"[{', '.join(f'{x:g}' for x in location)}]"


def extents(size: Size) -> str:
    """The coordinates of an image or a volume, in words."""
    *others, last = (
        f"{name}s 0 to {n - 1}" for name, n in zip(axis_names(size), size, strict=True)
    )
    return f"{', '.join(others)} and {last}"


def axis_names(size: Sized) -> tuple[str, ...]:
    return ("slice", "row", "column")[-len(size) :]


def unravelled(index: Tensor, size: Size) -> Tensor:
    """Flat indices as coordinates [..., axes]. torch's own copies the size to the device."""
    return torch.stack([index // math.prod(size[n + 1 :]) % size[n] for n in range(len(size))], -1)
