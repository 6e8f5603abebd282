"""A finite set of labelled images as a task, and its folds."""

import copy
import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from data_gen.errors import InputError
from data_gen.io.lesion_patches import LesionPatches, shared_structure
from data_gen.pictures import MAX_TILES
from data_gen.samples import Images, Sample
from data_gen.split import Relations, group_kfold
from data_gen.streams import Stream
from data_gen.task import Cases, CaseSet, Split, Task, block_size
from data_gen.unknowns import POSITION

VALIDATION_FOLDS = 4  # of the training images, one of which is held out
MAX_AVERAGED = 100  # images, for a picture of the mean


class Dataset(Task):
    """Labelled images. As a whole they are a test set. Each of the `folds` learns from some, sets
    whole groups of those aside for validation, and has the others as its test split."""

    name, finite = "images", True
    positions: np.ndarray | None = None  # in a search, of each image's lesion: NaN without one
    level = 0.0  # taken from every pixel, so that float32 sums keep the detail
    local = False  # whether the classes are known to differ only near the locations
    unequal_noise = False  # whether their noise differs far from the locations
    signal_mismatch = False  # whether the images contradicted a signal that was given
    marks: np.ndarray | None = None  # for each image, as `similarity.marks` gives them
    origin: str | None = None  # the same for any region of the same files
    digest: str | None = None  # of all that was read
    values: dict[str, Any] | None = None  # its task file
    region: Mapping[str, Any] = {}  # its `roi`, `pixel_mm`, `diameter` and `contrast`, where known
    diameter: float | None = None  # of a signal that is known to be a disc
    # For a disc that was found in these images: its shift and diameter as each fold finds them.
    fold_discs: Sequence[tuple[np.ndarray, float]] = ()

    def __init__(
        self,
        images: Images,
        truth: np.ndarray,
        relations: Relations | None = None,
        fold_count: int = 1,
        locations: np.ndarray | None = None,
        signals: Tensor | None = None,
    ) -> None:
        """With a `fold_count` of 1, a third of the images are held out for the test."""
        self.images, self.truth, self.fold_count = images, truth, fold_count
        self.relations = relations or Relations.independent(len(truth))
        self.group, self.design_effect = self.relations.group, self.relations.design_effect
        self.locations, self.known_signals = locations, signals
        self.location_count = int(truth.max())
        self.size = tuple(images[torch.zeros(1, dtype=torch.long)].shape[1:])
        self.fold = group_kfold(self.group, truth, 3 if fold_count == 1 else fold_count)
        self.pool, self.tested = np.arange(0), np.arange(len(truth))
        self.notes: list[str] = []

    def folds(self) -> list["Dataset"]:
        """One for each fold. After cross-validation a last one learns from all and tests none."""
        numbers = range(self.fold_count + (self.fold_count > 1))
        parts = [
            self.part(self.relations.apart_from(self.fold == n), self.fold == n) for n in numbers
        ]
        for part, (shift, diameter) in zip(parts, self.fold_discs[: self.fold_count], strict=False):
            part.locations, part.diameter = self.locations + shift, diameter
        return parts

    def part(self, learned_from: np.ndarray, tested: np.ndarray) -> "Dataset":
        """This dataset with other splits, given as masks. Its images are less the level."""
        part = copy.copy(self)
        part.pool, part.tested, part.level = learned_from.nonzero()[0], tested.nonzero()[0], 0.0
        vars(part).pop("_splits", None)
        return part

    def independent(self, rows: np.ndarray | slice = slice(None)) -> list[int]:
        """How many groups each class has among some images."""
        group, truth = self.group[rows], self.truth[rows]
        return [len(np.unique(group[truth == j])) for j in range(self.location_count + 1)]

    def worth(self, rows: np.ndarray | slice = slice(None)) -> int:
        """How many independent images the rarest class is worth, among some images."""
        counts = np.bincount(self.truth[rows], minlength=self.location_count + 1)
        return max(min(self.independent(rows)), int(counts.min() / self.design_effect))

    def draw(self, labels: Tensor, stream: Stream) -> Cases:
        rows, on_cpu = torch.empty(len(labels), dtype=torch.long), labels.cpu()
        for label, own in enumerate(self._splits["train"]):
            rows[on_cpu == label] = own[stream.host_indices(len(own), int((on_cpu == label).sum()))]
        return Cases(self.images[rows].to(self.device), labels, self._truth_of(rows))

    def batches(
        self, count: int, seed: int = 0, split: Split = "test", start: int = 0
    ) -> Iterator[Cases]:
        """Training draws again and again. The others end, and validation has equal classes."""
        if split == "train":
            yield from super().batches(count, seed, split, start)
            return
        rows = torch.from_numpy(self.tested)
        if split == "validation":
            each = min(map(len, self._splits[split]))
            rows = torch.stack([own[:each] for own in self._splits[split]], 1).flatten()
        for first in range(
            start, min(count, len(rows)), block := block_size(self.size, self.device)
        ):
            own = rows[first : min(first + block, count)]
            images, labels = self.images[own].to(self.device), torch.from_numpy(self.truth)[own]
            images = images.add_(self.level) if self.level else images
            yield Cases(images, labels.to(self.device), self._truth_of(own))

    def centred(self) -> "Dataset":
        if self.positions is None:
            return self
        learned = self.pool if len(self.pool) else self.tested
        absent = torch.from_numpy(self.pool[self.truth[self.pool] == 0])
        shared = shared_structure(self.images, absent, self.size)
        donors = learned[self.truth[learned] > 0]
        patches = LesionPatches(self.images, self.size, self.positions, donors, shared)
        part = copy.copy(self)
        part.images, part.size, part.positions, part.search = patches, patches.size, None, None
        part.locations = np.array([patches.size]) // 2
        return part

    def case_set(self, count: int = 0, seed: int = 0) -> CaseSet:
        rows = self.tested
        locations = self.locations if self.positions is None else self.positions[rows]
        return dataset_cases(
            self.truth[rows], self.group[rows], rows, locations, self.origin, self.notes
        )

    def signals(self) -> Tensor | None:
        return self.known_signals

    def class_sample(self, label: int, split: Split | None, count: int, seed: int) -> Sample:
        everything = torch.from_numpy(self._learnable()[self.truth[self.pool] == label])
        rows = self._splits[split][label] if split else everything
        rows = rows[:: -(-len(rows) // count)]
        return Sample(self.images, rows, self.device, self.design_effect, self.has_channels)

    def pictures(self, seed: int = 0) -> dict[str, Tensor]:
        classes = range(min(MAX_TILES, self.location_count) + 1)
        rows = [torch.from_numpy(self.truth == j).nonzero()[:MAX_AVERAGED, 0] for j in classes]
        means = torch.stack([self.images[own].mean(0) for own in rows])
        shown = torch.cat([own[: 3 if len(rows) == 2 else 1] for own in rows])
        samples = self.shown(self.images[shown], self.truth[shown.numpy()], signed=False)
        return {
            "sample images, first without a signal": samples,
            "mean difference": self.shown(means[1:] - means[0]),
        }

    def to(self, device: torch.device) -> "Dataset":
        dataset = copy.copy(self)
        dataset.device = device
        return dataset

    def task_file(self) -> dict[str, Any]:
        return {"images": self.values} if self.values else super().task_file()

    def _truth_of(self, rows: Tensor) -> dict[str, Tensor]:
        if self.positions is None:
            return {}
        return {POSITION: torch.from_numpy(self.positions[rows.numpy()]).float().to(self.device)}

    def _learnable(self) -> np.ndarray:
        if not len(self.pool):
            raise InputError("these images are all for the test: train on one of their folds()")
        return self.pool

    @functools.cached_property
    def _splits(self) -> dict[str, list[Tensor]]:
        """The rows of each class, for training and for validation."""
        rows, classes = self._learnable(), range(self.location_count + 1)
        truth = self.truth[rows]
        folds = group_kfold(self.group[rows], truth, VALIDATION_FOLDS)
        held = folds == 0
        if np.bincount(truth[held], minlength=len(classes)).min() < 2:
            held = folds % 2 == 0
        mask = np.isin(np.arange(len(self.truth)), rows[held])
        splits = {
            split: [torch.from_numpy(rows[side & (truth == label)]) for label in classes]
            for split, side in (
                ("train", self.relations.apart_from(mask)[rows]),
                ("validation", held),
            )
        }
        if min(len(own) for each in splits.values() for own in each) < 2:
            raise InputError(
                "too few independent images of a class to set some aside for validation"
            )
        if keep := getattr(self.images, "keep_in_memory", None):  # they will be read many times
            keep()
        return splits


def dataset_cases(
    truth: np.ndarray,
    group: np.ndarray,
    rows: np.ndarray,
    locations: np.ndarray | None,
    origin: str | None,
    notes: list[str],
) -> CaseSet:
    """Some rows of a dataset as the cases of a test."""
    layout = tuple(each.astype(np.int64).tobytes() for each in (rows, truth))
    return CaseSet(truth, locations, layout, origin, None, group, rows, tuple(notes))
