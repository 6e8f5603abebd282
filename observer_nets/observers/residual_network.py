"""The default CNN where fine detail matters: a strided stem reads the pixels."""

import math
from collections.abc import Iterator

import torch
from torch import Tensor, nn

from data_gen.axes import Size, patches
from observer_nets.observers.grid_network import GatedBlock, GridNetwork

PATCH, STEM_WIDTH = 4, 16
PATCH_VARIANCE = 8.0  # of all its components together, as the stem sees them
MAX_CELLS = 512  # the stem halves the grid, once at least, until it has no more cells than this
MAX_TRIMMED = 1 / 8  # of an axis, at each end, so that most of the context stays
FAINT = 0.03  # of a signal's peak energy
Window = tuple[tuple[int, int], ...]


def stride_for(size: Size) -> int:
    stride = 2 * PATCH
    while math.prod(size) > MAX_CELLS * stride ** len(size):
        stride *= 2
    return stride


def window_about(footprints: Tensor) -> Window:
    """The image less the borders that no signal reaches, in whole cells."""
    size, flat = footprints.shape[1:], footprints.flatten(1)
    reached = (flat >= FAINT * flat.amax(1, keepdim=True)).any(0).view(size).nonzero()
    stride, window = stride_for(size), []
    for length, first, last in zip(
        size, reached.amin(0).tolist(), reached.amax(0).tolist(), strict=True
    ):
        most = int(MAX_TRIMMED * length)
        start, stop = min(first, most), max(last + 1, length - most)
        span = min(length, stride * math.ceil((stop - start) / stride))
        start = max(0, min((start + stop - span) // 2, length - span))
        window.append((start, start + span))
    return tuple(window)


class ResidualNetwork(GridNetwork, kind="residual-network"):
    """The default CNN: linear templates, plus a correction from convolutions that starts at zero.

    Args:
        size, location_count: The shape of one image, and J.
        depth, width: The number of residual blocks, and of channels in each.
        units: The number of sigmoid units in the per-pixel stage before the templates.
        smooth: The cosines along each axis in which that stage removes a background.
        window: The start and stop along each axis of what the convolutions read; by default, all.

    Example:
        >>> ResidualNetwork((32, 32), 4, depth=3, width=8, units=3)(torch.randn(2, 32, 32)).shape
        torch.Size([2, 4])
    """

    patch_whitener: Tensor

    def __init__(
        self, size: Size, location_count: int, depth: int, width: int, units: int,
        smooth: Size = (), window: Window | None = None,
    ) -> None:  # fmt: skip
        stride, axes = stride_for(size), len(size)
        window = tuple((start, stop) for start, stop in window or ((0, n) for n in size))
        seen = tuple(stop - start for start, stop in window)
        grid = tuple(math.ceil(n / stride) for n in seen)
        super().__init__(size, location_count, grid, width, units, smooth, window=window)
        self.stride, self.seen, self._slices = stride, seen, [slice(*ends) for ends in window]
        self.register_buffer("patch_whitener", torch.eye(PATCH**axes))
        first = self.convolution(PATCH**axes, STEM_WIDTH, 3, padding=1)
        fine = GatedBlock(STEM_WIDTH, self.convolution, normalised=False)
        self.stem = nn.Sequential(first, fine, *self.halvings(STEM_WIDTH))
        self.grow_to(depth)

    def halvings(self, features: int) -> Iterator[nn.Module]:
        """The layers that lead from the patches' grid to the coarse one."""
        for _ in range(int(math.log2(self.stride / PATCH))):
            yield from (nn.SiLU(), self.convolution(features, self.width, 4, stride=2, padding=1))
            features = self.width

    @torch.no_grad()
    def adapt(self, standardised: Tensor, footprints: Tensor) -> None:
        """Fit the fixed parts: the pooling about each location, and the patches' scaling."""
        self.aim(patches(self._pad(footprints), self.stride).mean(-1))
        tiles = patches(self._pad(standardised), PATCH).flatten(0, -2).double()
        variances, directions = torch.linalg.eigh(tiles.T @ tiles / len(tiles))
        # Fine detail is lifted only a little, since more would drown the coarse structure.
        lifts = (variances / variances[-1]).clamp(min=1e-6).pow(-1 / 8)
        scales = lifts * (PATCH_VARIANCE / (variances * lifts**2).sum()).sqrt()
        self.patch_whitener.copy_(directions * scales.nan_to_num(1))

    def score(self, deviations: Tensor) -> Tensor:
        return self.scores_and_features(deviations)[0] / self.temperature

    def scores_and_features(self, deviations: Tensor) -> tuple[Tensor, Tensor]:
        standardised = deviations / self.sd
        tiles = patches(self._pad(standardised), PATCH) @ self.patch_whitener
        return self.correct(tiles, self.stem, self.skip(standardised))

    def crop(self, images: Tensor) -> Tensor:
        return images[:, *self._slices]

    def _pad(self, images: Tensor) -> Tensor:
        images = self.crop(images)
        padding = [amount for n in self.seen[::-1] for amount in (0, -n % self.stride)]
        return nn.functional.pad(images, padding) if any(padding) else images
