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
from data_gen.plugins import call_user
from observer_nets.observers.base import Observer
from observer_nets.progress import Progress
from observer_nets.storage.files import replacing

SECONDS_BETWEEN_SAVES = 20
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
    `truth NAME` for whatever the task knows of each case besides its label."""
    columns, progress = Columns(count, checkpoint), progress or Progress()
    progress.begin("Test images", count - columns.done)
    at_once = min(getattr(each, "max_batch", None) or count for each in observers.values())
    for block in task.batches(count, test_seed, "test", columns.done):
        for start in range(0, len(block.images), at_once):
            cases = block.part(slice(start, start + at_once))
            values = {f"truth {name}": each for name, each in cases.truth.items()}
            for name, observer in observers.items():
                values |= _scores(name, observer, cases.images, task.location_count)
            columns.append({key: each.cpu().numpy() for key, each in values.items()})
            columns.save_after(SECONDS_BETWEEN_SAVES)
            progress.advance(len(cases.images))
    columns.save_after(SECONDS_BETWEEN_SAVES / 10)
    return columns


def _scores(name: str, observer: Scorer, images: Tensor, locations: int) -> dict[str, Tensor]:
    if isinstance(observer, Observer) and not observer.training:
        scores, errors = observer.estimate(images)
    else:
        # A copy of the images, which the others must not see changed, beside the module's weights.
        weights = observer.parameters() if isinstance(observer, nn.Module) else iter(())
        given = images.to(next(weights, images), copy=True)
        scores, errors = call_user(name, observer, [given]), None
    try:
        scores = torch.as_tensor(scores)
        scores = scores if scores.dtype == torch.float32 else scores.double()
    except (TypeError, ValueError, RuntimeError):
        raise InputError(f"{name} must return an array of scores, not {type(scores)}") from None
    if scores.shape != (len(images), locations) and (locations, *scores.shape) != (1, len(images)):
        raise InputError(
            f"{name} must give one score for each image and location, [{len(images)}, {locations}] "
            f"(got {list(scores.shape)}). From a classifier, take logits[:, 1:] - logits[:, :1]"
        )
    if scores.isnan().any():
        raise InputError(f"{name} gave a score that is not a number")
    columns = {f"scores {name}": scores.view(len(images), locations)}
    return columns if errors is None else columns | {f"errors {name}": errors}
