"""Sliding kernels over images by FFT, and maps over the pixels where a signal may be."""

import math
from collections.abc import Sequence

import torch
from scipy.fft import next_fast_len
from torch import Tensor, nn

from data_gen.axes import Size
from data_gen.unknowns import Ends, support


def correlate(images: Tensor, kernels: Tensor, ends: Ends, edges: str = "constant") -> Tensor:
    """[N, kernels, *box]: each kernel's product with each image, its middle on each pixel of a box.

    Kernels have odd sides. `edges` is how the images go on beyond theirs: constant (with zeros),
    reflect or circular.
    """
    sides, size = kernels.shape[1:], images.shape[1:]
    before = [max(0, side // 2 - start) for side, (start, _) in zip(sides, ends, strict=True)]
    after = [
        max(0, side // 2 + stop - n) for side, (_, stop), n in zip(sides, ends, size, strict=True)
    ]
    if edges == "constant":  # for which one gap between the two edges is enough
        lengths = [n + max(x) for n, *x in zip(size, before, after, strict=True)]
        before = [0] * len(size)
    else:
        padding = [x for pair in zip(before[::-1], after[::-1], strict=True) for x in pair]
        images = nn.functional.pad(images[:, None], padding, edges)[:, 0]
        lengths = list(images.shape[1:])
    lengths = [next_fast_len(max(x), real=True) for x in zip(lengths, sides, strict=True)]
    axes = tuple(range(-len(size), 0))
    filling = [x for n, side in zip(lengths[::-1], sides[::-1], strict=True) for x in (0, n - side)]
    centred = nn.functional.pad(kernels, filling).roll([-(side // 2) for side in sides], axes)
    spectra = (
        torch.fft.rfftn(images, lengths, axes)[:, None] * torch.fft.rfftn(centred, dim=axes).conj()
    )
    box = (slice(start + x, stop + x) for (start, stop), x in zip(ends, before, strict=True))
    return torch.fft.irfftn(spectra, lengths, axes)[..., *box]


def kernels_about(images: Tensor, centre: Sequence[int], left_out: float) -> Tensor:
    """Images as kernels whose middle is a centre, less a share of their energy at each side."""
    energy = nn.functional.normalize(images.flatten(1), eps=1e-300).square().sum(0)
    box, padding = support(energy.view(images.shape[1:]), left_out), list[int]()
    for own, middle, length in zip(box, centre, images.shape[1:], strict=True):
        reach = max(middle - own.start, own.stop - 1 - middle, 0)
        padding = [reach - middle, middle + reach + 1 - length, *padding]
    return nn.functional.pad(images, padding)


def whole_maps(maps: Tensor, ends: Ends, size: Size) -> Tensor:
    """[N, *size], or [N, bins, *size] if there are several, with −∞ where no signal can be."""
    padding = [x for (a, b), n in zip(ends[::-1], size[::-1], strict=True) for x in (a, n - b)]
    return nn.functional.pad(maps, padding, value=-math.inf).squeeze(1)
