"""The way in which an observer is fitted, and all that it is given."""

import dataclasses
import functools
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from data_gen import InputError, Task
from data_gen.io.dataset import Dataset
from data_gen.moments import MomentEstimator
from observer_nets.observers import HotellingObserver, Observer
from observer_nets.training.checkpoints import Checkpointer
from observer_nets.training.distributed import ProcessGroup
from observer_nets.training.logger import Logger
from observer_nets.training.settings import TrainingSettings
from observer_nets.training.validation import ValidationSet

MAX_ALIKE = 10  # of the images that an observer needs, so many may count as one


@dataclass(frozen=True)
class Context:
    """A simulator or one fold of a dataset, with the work that its observers share."""

    task: Task
    settings: TrainingSettings
    seed: int = 0
    logger: Logger = field(default_factory=Logger)
    checkpointer: Checkpointer = field(default_factory=Checkpointer)
    group: ProcessGroup = field(default_factory=ProcessGroup)
    donors: Mapping[str, Observer] = field(default_factory=dict)  # trained on a similar task

    @functools.cached_property
    def moments(self) -> MomentEstimator:
        if self.task.search:
            return self.centred.moments
        ho = self.settings.ho
        return MomentEstimator(self.task, self.seed, ho.samples, ho.statistics == "exact")

    @functools.cached_property
    def back_projected(self) -> "Context":
        return self.of(self.task.back_projected())

    @functools.cached_property
    def hypotheses(self) -> "Context":
        return self.of(self.task.hypotheses())

    @functools.cached_property
    def centred(self) -> "Context":
        return self.of(self.task.centred())

    def of(self, task: Task) -> "Context":
        return self if task is self.task else dataclasses.replace(self, task=task)

    @functools.cached_property
    def validation(self) -> ValidationSet:
        """Without gradients, four batches take about the memory of one training step."""
        cnn = self.settings.cnn
        return ValidationSet(self.task, cnn.validation_images, self.seed, 4 * cnn.batch)

    @functools.cached_property
    def hotelling(self) -> HotellingObserver:
        return HotellingObserver.fit(self.moments.statistics)


class Method:
    """How an observer is fitted, and what it needs: an entry of the registry.

    A subclass needs only `fit`. Its context has the `task` (never the test images), the `settings`,
    the `seed` and the class `moments`.

    Attributes:
        title: Its name in plots.
        default: Whether it is fitted to a simulated task without being asked for.
        min_images: The images a class from which the same holds for a dataset.

    Example:
        >>> class Plain(on.Method):
        ...     def fit(self, context):
        ...         return HotellingObserver.fit(context.moments.statistics)
        >>> on.fit(Plain(), "ct").snr
        tensor([3.0408])
    """

    title = ""
    default = False
    min_images: int | None = None
    needs_training = True  # if not, a run on a simulated task makes it afresh and stores nothing
    # Whether it looks for shapes at places, so that raw data are back-projected. None: in a search.
    spatial: bool | None = None
    any_signal = False  # whether what it learns serves for another signal too
    sees_noise = False  # whether it could tell two classes apart by the strength of their noise
    distributed = False  # whether several processes can share the work
    uses_memory = "size"  # the settings to lower if memory runs out

    def fit(self, context: Context) -> Observer:
        """A new observer, with anything worth keeping in its `record`."""
        raise NotImplementedError

    def check(self, task: Task, settings: TrainingSettings) -> None:
        """Raise an InputError now if fitting would fail later."""

    def back_projects(self, task: Task) -> bool:
        return bool(task.search) if self.spatial is None else self.spatial

    def searching(self, context: Context) -> Observer:
        """The same for a free search, where it gives a map. `context.centred` has the signal at
        the image's centre."""
        raise InputError(f"{self.title or 'this observer'} cannot do a free search")

    def suits(self, task: Task) -> bool:
        """Whether a task is of a kind that it can be fitted to at all."""
        return not task.search or type(self).searching is not Method.searching

    def lacks(self, dataset: Dataset, settings: TrainingSettings) -> str | None:
        """Why it is not fitted to a dataset by default, if it is not."""
        count, need = np.bincount(dataset.truth).min(), self.min_images or 0
        if count < need:
            return f"needs {need:,} images a class and has {count:,}"
        if dataset.worth() < need // MAX_ALIKE:
            return f"needs {need // MAX_ALIKE} independent images a class and has {dataset.worth()}"
        return (
            "would take the classes' unequal noise for signal" if self.confounded(dataset) else None
        )

    def confounded(self, task: Task) -> bool:
        return self.sees_noise and isinstance(task, Dataset) and task.unequal_noise

    def summarise(self, dataset: Dataset, settings: TrainingSettings) -> dict[str, Any]:
        """Further entries for the record, from all of a dataset's images."""
        return {}
