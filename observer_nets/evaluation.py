"""Scoring a run's observers on the same fresh test images."""

from collections.abc import Mapping

import numpy as np
import torch

from data_gen import InputError, Task
from observer_nets.devices import require_memory
from observer_nets.observers import Observer
from observer_nets.progress import Progress
from observer_nets.roc import Ratings


@torch.no_grad()
def rate(
    task: Task,
    observers: Mapping[str, Observer],
    cases: int,
    test_seed: int = 0,
    progress: Progress | None = None,
) -> dict[str, Ratings]:
    """Each observer's ratings of `cases` images, rounded down to the same number a class.

    Images are drawn on the task's device a block at a time, and only the scores are kept.
    """
    classes = task.location_count + 1
    if cases < 2 * classes:
        raise InputError(f"--cases: needs at least {2 * classes}, two for each class (got {cases})")
    require_memory("--cases", cases * len(observers) * (classes + 16), torch.device("cpu"))
    cases -= cases % classes
    progress = progress or Progress()
    progress.begin("Test images", cases)
    scores = {name: np.empty((cases, task.location_count), np.float32) for name in observers}
    truth, done = np.empty(cases, np.int64), 0
    for images, labels in task.batches(cases, test_seed, "test"):
        rows = slice(done, done + len(labels))
        truth[rows], done = labels.cpu().numpy(), rows.stop
        for name, observer in observers.items():
            scores[name][rows] = observer(images).cpu().numpy()
            if np.isnan(scores[name][rows]).any():
                raise FloatingPointError(f"{name} gave a score that is not a number")
        progress.advance(len(labels))
    return {name: Ratings.from_scores(values, truth) for name, values in scores.items()}
