"""The validation images, on which every choice is made."""

import functools
import math
from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from data_gen import Cases, Task
from data_gen.moments import GIBIBYTE_OF_PIXELS
from data_gen.task import block_size
from observer_nets import roc
from observer_nets.observers import Observer
from observer_nets.observers.network import cross_entropy

DIVERGED = "the CNN's loss is no longer a number: training diverged. Lower cnn.learning_rate"


@dataclass(frozen=True)
class ValidationResult:
    losses: Tensor  # each image's cross-entropy
    area: float  # ALROC, which with one location is the AUC

    @property
    def cross_entropy(self) -> float:
        return self.losses.mean().item()

    def gain_over(self, other: "ValidationResult") -> tuple[float, float]:
        """The fall in cross-entropy from another result on the same images, and its error."""
        falls = other.losses - self.losses
        return falls.mean().item(), falls.std().item() / math.sqrt(len(falls))


class ValidationSet:
    """Validation images. A gibibyte of them is kept, and the rest are drawn at each use."""

    def __init__(self, task: Task, count: int, seed: int) -> None:
        self.task, self.count, self.seed = task, count, seed
        self._kept = min(count, max(1, GIBIBYTE_OF_PIXELS // math.prod(task.size)))

    @functools.cached_property
    def _cases(self) -> Cases:
        return self.task.sample(self._kept, self.seed, "validation")

    def __iter__(self) -> Iterator[Cases]:
        batch = max(1, block_size(self.task.size, self.task.device) // 2)
        yield from map(Cases, *(part.split(batch) for part in self._cases))
        if self._kept < self.count:
            yield from self.task.batches(self.count, self.seed, "validation", start=self._kept)

    def rate(self, observer: Observer) -> roc.Ratings:
        return roc.Ratings.from_scores(*(each.numpy() for each in self._scores(observer, 1.0)))

    def validate(self, observer: Observer, share: float = 1.0) -> ValidationResult:
        scores, labels = self._scores(observer, share)
        ratings = roc.Ratings.from_scores(scores.numpy(), labels.numpy())
        return ValidationResult(cross_entropy(scores.double(), labels), roc.alroc(ratings).value)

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
