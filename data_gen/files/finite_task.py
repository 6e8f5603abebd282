"""Some of a collection's images as a task, for the observers that train on one."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from data_gen.covariance import Covariance, ImageStack, SampleCovariance
from data_gen.errors import InputError
from data_gen.files.collection import Collection
from data_gen.files.kinship import deal
from data_gen.imaging import Grid, Imaging
from data_gen.streams import Stream
from data_gen.task import Cases, Split, Task, block_size

VALIDATION_HANDS = 4  # one of which is held out
FOOTPRINT_WIDTH = 0.1  # of the image's size


class FiniteTask(Task):
    """It knows only the rows that it is given. A part of them, in whole groups, is for validation,
    and training draws from the rest again and again."""

    def __init__(self, collection: Collection, rows: np.ndarray, device: torch.device) -> None:
        self.images, self.size, self.device = collection.images, collection.images.size, device
        self.location_count, self.locations = len(collection.locations), collection.locations
        labels, groups = collection.labels[rows], collection.groups[rows]
        classes = range(self.location_count + 1)
        hands = deal(groups, labels, VALIDATION_HANDS)
        held = hands == 0
        if np.bincount(labels[held], minlength=len(classes)).min() < 2:
            held = hands % 2 == 0
        self.training, self.validation = (
            [torch.from_numpy(rows[side & (labels == label)]) for label in classes]
            for side in (~held, held)
        )
        if min(map(len, self.training + self.validation)) < 2:
            raise InputError(
                "too few independent images of a class to set some aside for validation"
            )
        self.validation_count = len(classes) * min(map(len, self.validation))

    def draw(self, labels: Tensor, stream: Stream) -> Tensor:
        rows, on_cpu = torch.empty(len(labels), dtype=torch.long), labels.cpu()
        for label, own in enumerate(self.training):
            rows[on_cpu == label] = own[stream.host_indices(len(own), int((on_cpu == label).sum()))]
        return self.images[rows].to(self.device)

    def batches(
        self, count: int, seed: int = 0, split: Split = "test", start: int = 0
    ) -> Iterator[Cases]:
        if split == "test":
            raise ValueError("a training set has no test images")
        if split == "train":
            yield from super().batches(count, seed, split, start)
            return
        each = min(map(len, self.validation))
        rows = torch.stack([own[:each] for own in self.validation], 1).flatten()[start:count]
        parts = rows, self.labels(start, len(rows))
        for own, labels in zip(
            *(p.split(block_size(self.size, self.device)) for p in parts), strict=True
        ):
            yield Cases(self.images[own].to(self.device), labels)

    def mean(self, label: int) -> Tensor:
        return ImageStack(self.images, self.training[label], self.device).mean

    def covariance(self, label: int) -> Covariance:
        return SampleCovariance(ImageStack(self.images, self.training[label], self.device))

    def footprints(self) -> Tensor:
        """The signals' extent is not known, so these only say where to look."""
        grid, width = Grid(self.size, Imaging(), self.device), FOOTPRINT_WIDTH * max(self.size)
        return torch.stack([grid.gaussian(tuple(at), (width, width), 0) for at in self.locations])
