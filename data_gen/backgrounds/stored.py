"""Real backgrounds from files, for semi-online learning."""

import copy
import functools
from collections.abc import Callable
from pathlib import Path
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from data_gen.backgrounds.base import Background
from data_gen.errors import InputError
from data_gen.files import kinship
from data_gen.files.source import FileSource, Groups
from data_gen.imaging import Grid
from data_gen.streams import Stream
from data_gen.task import Split

HANDS = {"test": (0, 5), "validation": (3,), "train": (1, 2, 4, 6, 7, 8, 9)}
FEWEST_GROUPS = 20


class FileBackground(FileSource, Background):
    """The files hold images, so imaging acts on the signal alone."""

    kind: Literal["files"] = "files"
    groups: Groups | None = None
    mirror: bool = False

    def on(self, grid: Grid) -> "StoredBackgrounds":
        return StoredBackgrounds(self, grid.size)

    def sample(self, grid: Grid, count: int, stream: Stream) -> Tensor:
        return self.on(grid).sample(grid, count, stream)


class StoredBackgrounds(Background):
    """Those of one split; at first, the training ones. The split depends on the images alone."""

    def __init__(self, settings: FileBackground, size: tuple[int, int]) -> None:
        self._images, self._mirror = settings.open(size), settings.mirror
        images, same = self._images, np.zeros(len(self._images), int)
        links = [kinship.alike(images.checksums)]
        if settings.groups is None:
            links.append(kinship.sharing_detail(images.sketches, same))
        elif settings.groups == "files":
            links.append(kinship.alike(images.stacks[0].part_numbers(np.arange(len(images)))))
        elif settings.groups != "none":
            from data_gen.files.annotations import read_groups

            links.append(kinship.alike(read_groups(Path(settings.groups), images.stacks)))
        self._groups = kinship.groups_of(len(images), links)
        if (count := self._groups.max() + 1) < FEWEST_GROUPS:
            raise InputError(
                f"{settings.path} has too few independent images: {count}, where {FEWEST_GROUPS} "
                "are needed"
            )
        self._hands = kinship.deal(self._groups, same, sum(map(len, HANDS.values())))
        self._rows = self._rows_of("train")

    def for_split(self, split: Split) -> "StoredBackgrounds":
        other = copy.copy(self)
        other._rows, other._mirror = self._rows_of(split), self._mirror and split == "train"
        return other

    def sample(self, grid: Grid, count: int, stream: Stream) -> Tensor:
        images = self._images[self._draw(count, stream)].to(grid.device)
        for axis in (1, 2) if self._mirror else ():
            flipped = stream.uniform(count) < 0.5
            images[flipped] = images[flipped].flip(axis)
        return images

    def groups_drawn(self, count: int, stream: Stream) -> np.ndarray:
        return self._groups[self._draw(count, stream)]

    def examples(
        self, grid: Grid, count: int, stream: Stream, advance: Callable[[int], None] | None = None
    ) -> Tensor:
        return self._images[self._rows[:: -(-len(self._rows) // count)]].to(grid.device)

    def lowest(self, grid: Grid) -> float:
        return self._lowest

    @functools.cached_property
    def _lowest(self) -> float:
        return min(torch.min(chunk).item() for _, chunk in self._images.chunks())

    def _rows_of(self, split: Split) -> np.ndarray:
        return np.isin(self._hands, HANDS[split]).nonzero()[0]

    def _draw(self, count: int, stream: Stream) -> np.ndarray:
        return self._rows[stream.host_indices(len(self._rows), count)]
