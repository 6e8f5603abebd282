"""The sample mean and covariance of a stack of images, which is never copied whole."""

import functools
from collections.abc import Iterator, Sequence
from typing import Protocol

import torch
from torch import Tensor

from data_gen.axes import projected
from data_gen.covariance import Covariance
from data_gen.frames import Frame
from data_gen.spectrum import Spectrum

MAX_DENSE_PIXELS = 2304  # up to which a covariance matrix is faster than many passes over images
SPECTRUM_PIXELS = 2**22  # of the images from which a spectrum is estimated


class Images(Protocol):
    """A tensor of images, or anything else that gives copies of chosen ones."""

    def __getitem__(self, rows: Tensor) -> Tensor: ...


class Sample(Covariance):
    """Some rows of a stack, brought to a device in minibatches. As an operator it is their
    unbiased covariance."""

    def __init__(
        self,
        images: Images,
        rows: Tensor | None = None,
        device: torch.device | None = None,
        design_effect: float = 1.0,
        channels: bool = False,
    ) -> None:
        """By default, all of a tensor, where it is. `channels` says that images have them."""
        self._images, self._rows = images, torch.arange(len(images)) if rows is None else rows  # type: ignore[arg-type]
        self.design_effect, self.channels = design_effect, channels
        self.first = images[self._rows[:1]][0]
        self._pixels, self._device = self.first.numel(), device or self.first.device

    def __len__(self) -> int:
        return len(self._rows)

    @functools.cached_property
    def mean(self) -> Tensor:
        if hasattr(self._images, "total"):
            return self._images.total(self._rows).to(self._device) / len(self)
        sums = (batch.sum(0).double() for batch in self._batches())
        return functools.reduce(torch.add, sums) / len(self)

    @functools.cached_property
    def spectrum(self) -> Spectrum:
        return pooled_spectrum([self])

    def first_half(self) -> "Sample":
        rows = self._rows[: len(self) // 2]
        return Sample(self._images, rows, self._device, self.design_effect, self.channels)

    def some_deviations(self, share: float = 1.0, frame: Frame | None = None) -> Tensor:
        """Images from all along the sample, less their own mean; few enough to hold at once."""
        step = -(-len(self) // max(8, int(share * max(32, SPECTRUM_PIXELS // self._pixels))))
        images = self._images[self._rows[::step]].to(self._device, torch.float32)
        images = frame.of(images) if frame else images
        return images - images.mean(0)

    def __matmul__(self, images: Tensor) -> Tensor:
        if self._pixels <= min(len(self), MAX_DENSE_PIXELS):
            return (images.flatten(1) @ self._matrix).view(images.shape)
        flat, total = images.flatten(1).float(), torch.zeros_like(images).flatten(1)
        for batch in self._deviations():
            total += (flat @ batch.flatten(1).T) @ batch.flatten(1)
        return total.view(images.shape) / (len(self) - 1)

    def shrunk(self, shrinkage: float) -> Covariance:
        """The covariance, with this share of it taken from its spectrum."""
        return (1 - shrinkage) * self + shrinkage * self.spectrum if shrinkage else self

    def project(self, templates: Tensor) -> Tensor:
        """Each image's inner product with each of some flat templates, in float64 on the CPU."""
        if hasattr(self._images, "project"):
            return self._images.project(templates)[self._rows].double()
        templates = templates.to(self._device, torch.float32)
        return torch.cat([projected(x, templates) for x in self._batches()]).cpu().double()

    def variances(self, templates: Tensor) -> Tensor:
        """The variance of the output of each flat template."""
        return self.outputs(templates).var(0)

    def outputs(self, templates: Tensor) -> Tensor:
        """The output of each flat template for each image, less its mean."""
        outputs = (batch.flatten(1) @ templates.float().T for batch in self._deviations())
        return torch.cat(list(outputs)).double()

    @functools.cached_property
    def _matrix(self) -> Tensor:
        flat = (batch.flatten(1).double() for batch in self._deviations())
        return functools.reduce(torch.add, (x.T @ x for x in flat)) / (len(self) - 1)

    def _deviations(self) -> Iterator[Tensor]:
        mean = self.mean.float()
        return (batch.sub_(mean) for batch in self._batches())

    def _batches(self) -> Iterator[Tensor]:
        pixels = 2**20 if self._device.type == "cpu" else 2**26
        for rows in self._rows.split(max(32, pixels // self._pixels)):
            if isinstance(self._images, Tensor):  # several times faster than indexing
                batch = self._images.index_select(0, rows.to(self._images.device))
            else:
                batch = self._images[rows]
            yield batch.to(self._device, torch.float32)


def pooled_spectrum(samples: Sequence[Sample], frame: Frame | None = None) -> Spectrum:
    deviations = torch.cat([each.some_deviations(1 / len(samples), frame) for each in samples])
    first, freedom = samples[0], len(deviations) - len(samples)
    return Spectrum.estimate(deviations, freedom, first.design_effect, channels=first.channels)
