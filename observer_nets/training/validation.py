"""The validation images, on which every choice is made."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from data_gen import Cases, Task
from data_gen.axes import unravelled
from data_gen.moments import GIBIBYTE_OF_PIXELS
from data_gen.task import block_size
from data_gen.unknowns import POSITION
from observer_nets import roc
from observer_nets.devices import room
from observer_nets.observers import Observer, SearchNetwork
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
            starts = range(0, len(cases.labels), self._batch)
            parts = [cases.part(slice(start, start + self._batch)) for start in starts]
            drawn += len(cases.labels)
            self._kept += parts if drawn <= self._room else []
            yield from parts

    def rate(self, observer: Observer, share: float = 1.0) -> roc.Ratings:
        return roc.Ratings.from_scores(*(each.numpy() for each in self._scores(observer, share)))

    def validate(self, observer: Observer, share: float = 1.0) -> ValidationResult:
        if isinstance(observer, SearchNetwork):
            return self._of_search(observer, share)
        scores, labels = self._scores(observer, share)
        ratings = roc.Ratings.from_scores(scores.numpy(), labels.numpy())
        losses, area = cross_entropy(scores.double(), labels), roc.alroc(ratings).value
        return ValidationResult(losses, area, most_likely(TEMPERATURES, scores.div, labels))

    def _of_search(self, network: SearchNetwork, share: float) -> ValidationResult:
        """Maps are too large to keep, so each batch is judged at once."""
        search = self.task.search
        assert search

        def judged(cases: Cases) -> tuple[Tensor, ...]:
            maps = network(cases.images)
            losses = network.cross_entropy(maps, network.classes(cases))
            best = maps.view(len(maps), -1, math.prod(search.size)).amax(1).max(1)
            at = unravelled(best.indices, search.size)
            missed = (at - cases.truth[POSITION]) * torch.tensor(search.spacing, device=at.device)
            return losses, best.values, missed.norm(dim=1) <= search.tolerance, cases.labels > 0

        losses, rating, correct, truth = (x.numpy() for x in self._each(network, judged, share))
        ratings = roc.Ratings(truth, rating, truth, rating, correct)
        return ValidationResult(torch.from_numpy(losses).double(), roc.alroc(ratings).value)

    def _scores(self, observer: Observer, share: float) -> list[Tensor]:
        return self._each(observer, lambda cases: (observer(cases.images), cases.labels), share)

    @torch.no_grad()
    def _each(self, observer: Observer, work: Callable[[Cases], Any], share: float) -> list[Tensor]:
        """For the first `share` of the images, but two of each class at least."""
        wanted = max(share * self.count, 2 * (self.task.location_count + 1))
        results, seen = [], 0
        observer.eval()
        for cases in self:
            results.append(work(cases))
            seen += len(cases.labels)
            if seen >= wanted:
                break
        observer.train()
        joined = [torch.cat(parts).cpu() for parts in zip(*results, strict=True)]
        if not joined[0].isfinite().all():
            raise FloatingPointError(DIVERGED)
        return joined
