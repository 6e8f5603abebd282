"""Real backgrounds from files, for semi-online learning."""

import copy
import functools
from collections.abc import Callable
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from data_gen.axes import Size
from data_gen.backgrounds.base import Background
from data_gen.errors import InputError
from data_gen.grid import Grid
from data_gen.io.grouping import alike, declared_links, find_relations, groups_of
from data_gen.io.scattered import scattered_folds, sharing_detail
from data_gen.io.source import FileSource, Groups
from data_gen.split import Relations, group_kfold
from data_gen.streams import Stream
from data_gen.task import Split

FOLDS = {"test": (0, 5), "validation": (3,)}  # of ten; the others are for training
MIN_GROUPS = 20


class FileBackground(FileSource, Background):
    """Backgrounds from files. They are images, so imaging acts on the signal alone."""

    kind: Literal["files"] = "files"
    groups: Groups = None
    mirror: bool = False
    split: Literal["runs", "scattered"] = "runs"  # the latter is that of older versions

    def on(self, grid: Grid) -> "StoredBackgrounds":
        return StoredBackgrounds(self, grid.size)

    def sample(self, grid: Grid, count: int, stream: Stream) -> Tensor:
        return self.on(grid).sample(grid, count, stream)


class StoredBackgrounds(Background):
    """The backgrounds of one split, at first the training one. No seed changes the splits."""

    def __init__(self, settings: FileBackground, size: Size) -> None:
        self._images, self._mirror = settings.open(size), settings.mirror
        images, rows = self._images, (~self._images.blank()).nonzero()[0]
        if settings.split == "runs":
            self._relations = find_relations(images, rows, 0 * rows, settings.groups)[0]
            self._folds = group_kfold(self._relations.group, 0 * rows, 10)
        else:
            rows = np.arange(len(images))
            links = [*map(alike, declared_links(images, settings.groups).values())]
            links += [sharing_detail(images.sketches)] if settings.groups is None else []
            self._relations = Relations(groups_of(len(rows), links), rows)
            self._folds = scattered_folds(self._relations.group, 10)
        self._kept, self._groups = rows, np.zeros(len(images), int)
        self._groups[rows] = self._relations.group
        count = self._groups.max() + 1
        if count >= 10 and self._relations.gap:  # runs of slices, each worth several images
            count = max(count, int(len(rows) / self._relations.design_effect))
        if count < MIN_GROUPS:
            raise InputError(
                f"{settings.path} has too few independent images: {count}, where {MIN_GROUPS} "
                "are needed"
            )
        self._rows = self._rows_of("train")

    def for_split(self, split: Split) -> "StoredBackgrounds":
        other = copy.copy(self)
        other._rows, other._mirror = self._rows_of(split), self._mirror and split == "train"
        return other

    def sample(self, grid: Grid, count: int, stream: Stream) -> Tensor:
        images = self._images[self._draw(count, stream)].to(grid.device)
        for axis in range(1, images.ndim) if self._mirror else ():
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
        if split in FOLDS:
            return self._kept[np.isin(self._folds, FOLDS[split])]
        held = np.isin(self._folds, [fold for folds in FOLDS.values() for fold in folds])
        return self._kept[self._relations.apart_from(held)]

    def _draw(self, count: int, stream: Stream) -> np.ndarray:
        return self._rows[stream.host_indices(len(self._rows), count)]
