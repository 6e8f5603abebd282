"""The task: the one thing that observers and evaluation know about where images come from."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor

from data_gen.covariance import Covariance
from data_gen.errors import InputError
from data_gen.streams import Stream

Split = Literal["train", "validation", "test"]


class Cases(NamedTuple):
    images: Tensor  # [N, H, W], float32
    labels: Tensor  # [N]: 0 for no signal, else the location's number


def block_size(size: tuple[int, int], device: torch.device) -> int:
    """How many images are drawn together. Changing this changes every seed's images."""
    pixels = 2**20 if device.type == "cpu" else 2**25
    return max(1, pixels // max(math.prod(size), 1024))


class Task(ABC):
    """Labelled images of J + 1 classes, with each class's mean and covariance."""

    size: tuple[int, int]
    location_count: int
    device: torch.device
    gaussian = False  # whether the means and covariances say all there is to say
    recordable = False  # whether a CUDA graph can record `draw`

    @abstractmethod
    def draw(self, labels: Tensor, stream: Stream) -> Tensor:
        """One image for each label."""

    def draw_with_backgrounds(self, labels: Tensor, stream: Stream) -> tuple[Tensor, Tensor | None]:
        """The images of `draw`, and the noiseless backgrounds in them where those are known."""
        return self.draw(labels, stream), None

    @abstractmethod
    def mean(self, label: int) -> Tensor:
        """A class's mean image, in float64."""

    @abstractmethod
    def covariance(self, label: int) -> Covariance:
        """A class's covariance."""

    @abstractmethod
    def footprints(self) -> Tensor:
        """How much each location's signal changes each pixel, [J, H, W], on any scale."""

    def signals(self) -> Tensor:
        """What each location's signal adds to the mean image, [J, H, W]."""
        means = torch.stack([self.mean(label) for label in range(self.location_count + 1)])
        return means[1:] - means[0]

    def labels(self, start: int, count: int) -> Tensor:
        """Classes take turns, so every run of cases is as balanced as it can be."""
        return torch.arange(start, start + count, device=self.device) % (self.location_count + 1)

    def batches(
        self, count: int, seed: int = 0, split: Split = "test", start: int = 0
    ) -> Iterator[Cases]:
        """Cases start … count − 1 of the endless sequence named by a seed and a split.

        A case does not depend on how many are asked for, and no two sequences share one.
        """
        for first, labels, stream in self._blocks(count, seed, split, start):
            wanted = slice(max(0, start - first), count - first)
            yield Cases(self.for_split(split).draw(labels, stream)[wanted], labels[wanted])

    def for_split(self, split: Split) -> "Task":
        """A task with a finite stock of images keeps a part for each split, and draws from the
        training part unless asked."""
        return self

    def groups(self, count: int, seed: int = 0, split: Split = "test") -> np.ndarray | None:
        """For the cases of `batches`, a number that related ones share; None if none are."""
        return None

    def _blocks(
        self, count: int, seed: int, split: Split, start: int = 0
    ) -> Iterator[tuple[int, Tensor, Stream]]:
        block = block_size(self.size, self.device)
        for first in range(start - start % block, count, block):
            yield first, self.labels(first, block), Stream(seed, split, first, device=self.device)

    def sample(self, count: int, seed: int = 0, split: Split = "test") -> Cases:
        """The first `count` cases of `batches`, as one tensor of images and one of labels."""
        if count < 1:
            raise InputError(f"count must be at least 1 (got {count})")
        images, filled = torch.empty(count, *self.size, device=self.device), 0
        for batch in self.batches(count, seed, split):
            images[filled : filled + len(batch.images)] = batch.images
            filled += len(batch.images)
        return Cases(images, self.labels(0, count))
