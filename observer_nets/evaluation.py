"""Scoring observers on the same fresh test images."""

import time
import zipfile
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from data_gen import InputError, Task
from observer_nets.devices import require_memory
from observer_nets.observers import Observer
from observer_nets.progress import Progress
from observer_nets.roc import Ratings
from observer_nets.storage import replacing

SECONDS_BETWEEN_SAVES = 20
Scorer = Callable[[Tensor], Tensor]  # an Observer, or any function from images to scores [N, J]


class Scores:
    """Each observer's scores [N, J] and sampling errors [N], filled in case by case.

    Given a file, it keeps them there as it goes, and carries on from what the file holds.
    """

    def __init__(self, task: Task, observers: int, cases: int, kept_in: Path | None) -> None:
        self.truth = task.labels(0, cases).cpu().numpy()
        self.values = np.zeros((observers, cases, task.location_count), np.float32)
        self.errors = np.full((observers, cases), np.nan, np.float32)
        self.done, self._path, self._saved = 0, kept_in, time.monotonic()
        if kept_in and zipfile.is_zipfile(kept_in):
            with np.load(kept_in) as kept:
                self.done = kept["errors"].shape[1]
                self.values[:, : self.done] = kept["values"]
                self.errors[:, : self.done] = kept["errors"]

    def save_after(self, seconds: float) -> None:
        if self._path and time.monotonic() - self._saved > seconds:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with replacing(self._path) as partial, partial.open("wb") as file:
                np.savez(
                    file, values=self.values[:, : self.done], errors=self.errors[:, : self.done]
                )
            self._saved = time.monotonic()


def usable_cases(task: Task, observers: int, cases: int) -> int:
    """The count rounded down to the same number for each class."""
    classes = task.location_count + 1
    if cases < 2 * classes:
        raise InputError(f"--cases: needs at least {2 * classes}, two for each class (got {cases})")
    require_memory("--cases", cases * (observers + 4) * (2 * classes + 16), torch.device("cpu"))
    return cases - cases % classes


@torch.no_grad()
def score(
    task: Task,
    observers: Mapping[str, Scorer],
    cases: int,
    test_seed: int = 0,
    progress: Progress | None = None,
    kept_in: Path | None = None,
) -> Scores:
    """Images are drawn on the task's device a block at a time, and only the scores are kept."""
    cases, progress = usable_cases(task, len(observers), cases), progress or Progress()
    scores = Scores(task, len(observers), cases, kept_in)
    progress.begin("Test images", cases - scores.done)
    at_once = min(getattr(each, "most_at_once", None) or cases for each in observers.values())
    for block in task.batches(cases, test_seed, "test", scores.done):
        for images in block.images.split(at_once) if len(block.images) else ():
            rows = slice(scores.done, scores.done + len(images))
            for index, (name, observer) in enumerate(observers.items()):
                values, errors = (
                    observer.estimate(images)
                    if isinstance(observer, Observer)
                    else (observer(images), None)
                )
                if values.shape != (len(images), task.location_count):
                    raise InputError(f"{name} must give one score for each image and location")
                if values.isnan().any():
                    raise FloatingPointError(f"{name} gave a score that is not a number")
                scores.values[index, rows] = values.cpu().numpy()
                if errors is not None:
                    scores.errors[index, rows] = errors.numpy()
            scores.done = rows.stop
            scores.save_after(SECONDS_BETWEEN_SAVES)
            progress.advance(len(images))
    scores.save_after(SECONDS_BETWEEN_SAVES / 10)
    return scores


def rate(
    task: Task, observers: Mapping[str, Scorer], cases: int, test_seed: int = 0
) -> dict[str, Ratings]:
    """Each observer's ratings, with equal priors and no tolerance."""
    scores = score(task, observers, cases, test_seed)
    pairs = zip(observers, scores.values, strict=True)
    return {name: Ratings.from_scores(values, scores.truth) for name, values in pairs}
