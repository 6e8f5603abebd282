"""Images with a lesion anywhere, as patches with the lesion at their centre."""

import numpy as np
import torch
from torch import Tensor

from data_gen.axes import Size
from data_gen.samples import Images

SIDE = 33


class LesionPatches:
    """A patch about each image's lesion. An image without one is cut where another has its own.
    Beyond its edges an image is mirrored."""

    def __init__(
        self, images: Images, size: Size, positions: np.ndarray, donors: np.ndarray
    ) -> None:
        """`donors` are the images whose positions may be lent."""
        self._images, self._size = images, size
        self.size = tuple(min(SIDE, n - 1 + n % 2) for n in size)
        lent = positions[np.resize(donors, len(positions))]
        self._centres = torch.from_numpy(
            np.where(np.isnan(positions), lent, positions).round()
        ).long()

    def __getitem__(self, rows: Tensor) -> Tensor:
        patches, axes = self._images[rows], len(self.size)
        index = [torch.arange(len(rows)).view(-1, *[1] * axes)]
        for axis, (side, length) in enumerate(zip(self.size, self._size, strict=True)):
            at = (self._centres[rows, axis, None] + torch.arange(side) - side // 2).abs()
            at = at.minimum(2 * (length - 1) - at)
            index.append(at.view(-1, *(side if n == axis else 1 for n in range(axes))))
        return patches[tuple(index)]
