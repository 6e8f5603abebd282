"""Images with a lesion anywhere, as patches with the lesion at their centre."""

import math

import numpy as np
import torch
from torch import Tensor

from data_gen.axes import Size
from data_gen.samples import Images

SIDE = 33
MAX_AVERAGED = 2**24  # pixels


def shared_structure(images: Images, rows: Tensor, size: Size) -> Tensor:
    """What these images have in common, as a phantom or shading: their mean, less its level, at
    the frequencies where it stands above the noise that is left in it."""
    from scipy.ndimage import uniform_filter  # slow to import

    if len(rows) < 2:
        return torch.zeros(size)
    chosen = images[rows[:: 1 + len(rows) * math.prod(size) // MAX_AVERAGED]].float().cpu()
    spectra = torch.fft.fftn(chosen - chosen.mean(), size)
    mean = spectra.mean(0)
    noise, power = (
        torch.from_numpy(uniform_filter(x.numpy(), 3, mode="wrap"))
        for x in (spectra.var(0) / len(chosen), mean.abs().square())
    )
    return torch.fft.ifftn(mean * (1 - noise / power).nan_to_num().clamp(0, 1)).real


class LesionPatches:
    """A patch about each image's lesion. An image without one is cut where another has its own.
    Beyond its edges an image is mirrored."""

    def __init__(
        self, images: Images, size: Size, positions: np.ndarray, donors: np.ndarray, shared: Tensor
    ) -> None:
        """`donors` are the images whose positions may be lent. `shared` is taken from each."""
        self._images, self._size, self.shared = images, size, shared
        self.size = tuple(min(SIDE, n - 1 + n % 2) for n in size)
        lent = positions[np.resize(donors, len(positions))]
        self._centres = torch.from_numpy(
            np.where(np.isnan(positions), lent, positions).round()
        ).long()

    def __getitem__(self, rows: Tensor) -> Tensor:
        patches, axes = self._images[rows] - self.shared, len(self.size)
        index = [torch.arange(len(rows)).view(-1, *[1] * axes)]
        for axis, (side, length) in enumerate(zip(self.size, self._size, strict=True)):
            at = (self._centres[rows, axis, None] + torch.arange(side) - side // 2).abs()
            at = at.minimum(2 * (length - 1) - at)
            index.append(at.view(-1, *(side if n == axis else 1 for n in range(axes))))
        return patches[tuple(index)]
