"""A user's own Task or drawing function, made repeatable and checked at every draw."""

import copy
import dataclasses
import inspect
import numbers
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from data_gen.covariance import Moments
from data_gen.errors import InputError
from data_gen.plugins import call_user, checked_images, name_of, seeded
from data_gen.streams import Stream
from data_gen.task import Cases, CaseSet, Split, Task, block_size

PROBE_IMAGES = 512
MIN_DISTINCT_VALUES = 8  # fewer, as with a few photons, and two images can be equal by chance


class UserTask(Task):
    """A user's task. It draws on its own device, and the images are then moved to ours."""

    def __init__(self, source: Task | Callable[[Tensor, Stream], Any]) -> None:
        self._source = source if isinstance(source, Task) else _Function(source)
        self.name, self.training = name_of(source), self._source.training
        self.device = self._home = torch.device(self._source.device)
        self.location_count = count = self._source.location_count
        if not (isinstance(count, numbers.Integral) and count > 0):
            raise InputError(f"{self.name}.location_count must be 1 or more (got {count!r})")
        self.size = ()
        self.size = tuple(self.draw(self.labels(0, 3), Stream("probe")).shape[1:])
        if self._source.locations is not None:
            self.locations = np.array(self._source.locations, float, ndmin=2)
        declared = inspect.getattr_static(self._source, "spacing") is not vars(Task)["spacing"]
        self.spacing = tuple(self._source.spacing if declared else self.spacing)
        axes = len(self.spacing)
        if self.locations is not None and (
            self.locations.shape != (count, axes) or not 0 <= len(self.size) - axes <= (axes > 1)
        ):
            raise InputError(f"{self.name}.locations must be [{count}, {len(self.size)}]")
        self._refuse_repeats()

    def draw(self, labels: Tensor, stream: Stream) -> Tensor:
        return self.cases(labels, stream).images

    def cases(self, labels: Tensor, stream: Stream) -> Cases:
        title, own = f"{self.name}.draw", Stream(*stream.path, device=self._home)
        with seeded(own):
            drawn = call_user(title, self._source.draw, (labels.to(self._home, copy=True), own))
        cases = drawn if isinstance(drawn, Cases) else Cases(drawn, labels)
        images = checked_images(title, cases.images, len(labels), self.size)
        truth = {name: torch.as_tensor(values) for name, values in cases.truth.items()}
        if any(values.shape[:1] != labels.shape for values in truth.values()):
            raise InputError(f"{title} must give each part of the truth for every case")
        return Cases(images.to(self.device), labels, truth)

    def for_split(self, split: Split) -> Task:
        task = copy.copy(self)
        task._source = self._source.for_split(split)
        return task

    def groups(self, count: int, seed: int = 0, split: Split = "test") -> np.ndarray | None:
        return self._source.groups(count, seed, split)

    def case_set(self, count: int, seed: int) -> CaseSet:
        """The same first images mark the same task."""
        first = self.sample(2, seed).images.cpu().numpy().tobytes()
        return dataclasses.replace(super().case_set(count, seed), origin=hash(first))

    def moments(self) -> Moments | None:
        return self._source.moments() if self.device == self._home else None

    def to(self, device: torch.device) -> Task:
        task = copy.copy(self)
        task.device = device
        return task

    def _refuse_repeats(self) -> None:
        """A fixed seed, or a finite stock of images, would put training images in the test."""
        count = min(PROBE_IMAGES, 4 * block_size(self.size, torch.device("cpu")))
        seen = []
        for split in ("train", "test"):
            images = self.for_split(split).cases(self.labels(0, count), Stream(split)).images
            flat = images.detach().flatten(1).cpu().numpy()
            seen.append(
                {x.tobytes() for x in flat if len(np.unique(x[:4096])) > MIN_DISTINCT_VALUES}
            )
        if len(seen[0]) > self.location_count + 1 and seen[0] & seen[1]:
            raise InputError(
                f"{self.name}.draw repeats its images, so training and test would overlap. Draw "
                "from `stream`, and set no seed; or give a finite set as absent and present images"
            )


class _Function(Task):
    def __init__(self, function: Callable[[Tensor, Stream], Any]) -> None:
        self._function = function

    def draw(self, labels: Tensor, stream: Stream) -> Any:
        return self._function(labels, stream)
