"""The validation images, on which every choice is made."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from data_gen import Cases, Task
from data_gen.moments import GIBIBYTE_OF_PIXELS
from data_gen.task import block_size
from observer_nets import roc
from observer_nets.devices import room
from observer_nets.observers import Observer
from observer_nets.observers.network import cross_entropy, most_likely

DIVERGED = "training diverged. Lower cnn.learning_rate, or for score-io score.learning_rate"
TEMPERATURES = [1.01**n for n in range(-20, 51)]


@dataclass(frozen=True)
class ValidationResult:
    losses: Tensor  # each image's cross-entropy
    area: float  # ALROC, which with one location is the AUC
    temperature: float = 1.0  # by which the scores are best divided (Guo and others 2017)

    @property
    def cross_entropy(self) -> float:
        return self.losses.mean().item()

    def gain_over(self, other: "ValidationResult") -> tuple[float, float]:
        """The fall in cross-entropy from another result on the same images, and its error."""
        falls = other.losses - self.losses
        return falls.mean().item(), falls.std().item() / math.sqrt(len(falls))


class ValidationSet:
    """Validation images. Up to a gibibyte of them is kept, and the rest are drawn at each use.
    They are scored at most `batch` at a time."""

    def __init__(self, task: Task, count: int, seed: int, batch: int | None = None) -> None:
        self.task, self.count, self.seed = task, count, seed
        pixels = min(GIBIBYTE_OF_PIXELS, room(task.device) // 32)
        self._room = pixels // math.prod(task.size)
        self._batch = max(1, min(block_size(task.size, task.device) // 2, batch or count))
        self._kept: list[Cases] = []

    def __iter__(self) -> Iterator[Cases]:
        yield from self._kept[:]
        drawn = sum(len(each.labels) for each in self._kept)
        rest = self.task.batches(self.count, self.seed, "validation", drawn)
        for cases in rest if drawn < self.count else ():
            parts = [*map(Cases, *(part.split(self._batch) for part in cases))]
            drawn += len(cases.labels)
            self._kept += parts if drawn <= self._room else []
            yield from parts

    def rate(self, observer: Observer, share: float = 1.0) -> roc.Ratings:
        return roc.Ratings.from_scores(*(each.numpy() for each in self._scores(observer, share)))

    def validate(self, observer: Observer, share: float = 1.0) -> ValidationResult:
        scores, labels = self._scores(observer, share)
        ratings = roc.Ratings.from_scores(scores.numpy(), labels.numpy())
        losses, area = cross_entropy(scores.double(), labels), roc.alroc(ratings).value
        return ValidationResult(losses, area, most_likely(TEMPERATURES, scores.div, labels))

    @torch.no_grad()
    def _scores(self, observer: Observer, share: float) -> tuple[Tensor, Tensor]:
        """Score the first `share` of the images, but two of each class at least."""
        wanted = max(share * self.count, 2 * (self.task.location_count + 1))
        results, seen = [], 0
        observer.eval()
        for images, labels in self:
            results.append((observer(images), labels))
            seen += len(labels)
            if seen >= wanted:
                break
        observer.train()
        scores, labels = (torch.cat(parts).cpu() for parts in zip(*results, strict=True))
        if not scores.isfinite().all():
            raise FloatingPointError(DIVERGED)
        return scores, labels
