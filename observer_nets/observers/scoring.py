"""Scoring a task's test images a block at a time, so that only the scores are kept."""

import time
import zipfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from data_gen import InputError, Task
from data_gen.plugins import call_user, checked_images
from observer_nets.observers.answers import answers
from observer_nets.observers.base import Observer
from observer_nets.progress import Progress
from observer_nets.storage.files import replacing

SECONDS_BETWEEN_SAVES = 20
KINDS = ("scores", "mark", "rating", "location", "estimate", "errors")
Scorer = Callable[[Tensor], Any]  # an Observer, or any function from images to scores [N, J]


class Columns(dict[str, np.ndarray]):
    """Arrays with a row for each case, filled in block by block.

    Given a file, it saves them there as it goes, and resumes from what the file holds.
    """

    def __init__(self, count: int, path: Path | None) -> None:
        self.done, self._count, self._path, self._saved = 0, count, path, time.monotonic()
        if path and zipfile.is_zipfile(path):
            with np.load(path) as saved:
                self.append(dict(saved))

    def append(self, block: Mapping[str, np.ndarray]) -> None:
        for key, values in block.items():
            if key not in self:
                self[key] = np.zeros((self._count, *values.shape[1:]), values.dtype)
            self[key][self.done : self.done + len(values)] = values
        self.done += len(values)

    def save_after(self, seconds: float) -> None:
        if self._path and time.monotonic() - self._saved > seconds:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            filled: dict[str, Any] = {key: values[: self.done] for key, values in self.items()}
            with replacing(self._path) as partial, partial.open("wb") as file:
                np.savez(file, **filled)
            self._saved = time.monotonic()


@torch.no_grad()
def score(
    task: Task,
    observers: Mapping[str, Scorer],
    count: int,
    test_seed: int = 0,
    progress: Progress | None = None,
    checkpoint: Path | None = None,
) -> Columns:
    """The columns `scores NAME` [N, J] and, for an observer that samples, `errors NAME` [N]; and
    `truth NAME` for whatever the task knows of each case besides its label. With a search or an
    estimate there are also the observer's `answers`."""
    columns, progress = Columns(count, checkpoint), progress or Progress()
    progress.begin("Test images", count - columns.done)
    at_once = min(getattr(each, "max_batch", None) or count for each in observers.values())
    for block in task.batches(count, test_seed, task.test_split, columns.done):
        for start in range(0, len(block.images), at_once):
            cases = block.part(slice(start, start + at_once))
            values = {f"truth {name}": each for name, each in cases.truth.items()}
            for name, observer in observers.items():
                said = _said(name, observer, cases.images, task)
                values |= {f"{kind} {name}": each for kind, each in said.items()}
            columns.append({key: each.cpu().numpy() for key, each in values.items()})
            columns.save_after(SECONDS_BETWEEN_SAVES)
            progress.advance(len(cases.images))
    columns.save_after(SECONDS_BETWEEN_SAVES / 10)
    return columns


def said_by(name: str, columns: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """One observer's columns, by their kind."""
    return {kind: columns[key] for kind in KINDS if (key := f"{kind} {name}") in columns}


def _said(name: str, observer: Scorer, images: Tensor, task: Task) -> dict[str, Tensor]:
    locations, ours = task.location_count, isinstance(observer, Observer)
    if isinstance(observer, Observer) and not observer.training:
        scores, errors = observer.estimate(images)
    else:
        # A copy of the images, which the others must not see changed, beside the module's weights.
        weights = observer.parameters() if isinstance(observer, nn.Module) else iter(())
        given = images.to(next(weights, images), copy=True)
        scores, errors = call_user(name, observer, [given]), None
    if isinstance(scores, tuple) and task.estimate and not task.search and locations == 1:
        rating, estimate = (checked_images(name, x[:, None], len(images), (1,)) for x in scores)
        return {"scores": rating, "rating": rating[:, 0], "estimate": estimate[:, 0]}
    try:
        scores = torch.as_tensor(scores)
        scores = scores if scores.dtype == torch.float32 else scores.double()
    except (TypeError, ValueError, RuntimeError):
        raise InputError(f"{name} must return an array of scores, not {type(scores)}") from None
    if scores.isnan().any():
        raise InputError(f"{name} gave a score that is not a number")
    if task.search or task.estimate:
        # A dataset's tolerance is chosen after its marks are made.
        by_maximum = not ours or getattr(observer, "is_linear", False) or task.finite
        said = answers(task, scores, by_maximum)
        highest = said["rating"].view(len(images), -1)[:, :1]
        return said if ours or not task.search else said | {"scores": highest}
    if scores.shape != (len(images), locations) and (locations, *scores.shape) != (1, len(images)):
        raise InputError(
            f"{name} must give one score for each image and location, [{len(images)}, {locations}] "
            f"(got {list(scores.shape)}). From a classifier, take logits[:, 1:] - logits[:, :1]"
        )
    said = {"scores": scores.view(len(images), locations)}
    return said if errors is None else said | {"errors": errors}
