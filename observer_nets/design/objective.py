"""One observer's figure at any settings, from exact moments or from validation cases."""

import copy
import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import pydantic
import torch

from data_gen import InputError, SimulatedTask, load_task
from observer_nets.analysis.settings import EvaluationSettings
from observer_nets.analysis.summary import estimates_of
from observer_nets.design.detectability import detectability, exact_statistics
from observer_nets.design.space import Changes
from observer_nets.evaluation import measure
from observer_nets.observers import Observer
from observer_nets.storage.records import Versioned
from observer_nets.training.context import Context
from observer_nets.training.fitting import Fitter
from observer_nets.training.logger import Logger
from observer_nets.training.registry import method_of
from observer_nets.training.settings import TrainingSettings

RECORD, FORMAT_VERSION = "optimisation.json", 1
EXACT = "snr"  # the figure that comes from the moments
CASES = 20_000
Prepare = Callable[[Changes], tuple[Any, TrainingSettings]]


class Trial(pydantic.BaseModel):
    observer: str
    settings: dict[str, Any]
    value: float
    slopes: list[float] | None = None


class Record(Versioned):
    """The contents of optimisation.json: all that has been tried."""

    request: str  # a digest of what was asked for
    trials: list[Trial] = pydantic.Field(default_factory=list)


def default_figure(task: SimulatedTask, observer: str) -> str | None:
    """The SNR if the moments say all that the observer knows; else None, for the usual area."""
    if task.search or task.estimate or observer not in ("ho", "jcqo", "ideal"):
        return None
    if observer == "ideal" and not (task.gaussian and task.location_count == 1 and _shifts(task)):
        return None
    return EXACT if exact_statistics(task) else None


def _shifts(task: SimulatedTask) -> bool:
    return not task.chain.processing and all(each.is_known for each in task.placed_signals)


class Objective:
    """Remembers each value in a folder. Every trial has the same seed and cases."""

    def __init__(
        self, observer: str, figure: str | None, prepare: Prepare, record: Record, logger: Logger,
        seed: int, settings: EvaluationSettings,
    ) -> None:  # fmt: skip
        self.observer, self.figure, self._prepare, self._record = observer, figure, prepare, record
        self._logger, self._seed, self.donors = logger, seed, dict[str, Observer]()
        self._settings = settings.updated(
            {"cases": max(CASES, settings.cases or 0), "test_seed": 1}
        )
        own = (each for each in record.trials if each.observer == observer)
        self.trials = {json.dumps(each.settings, sort_keys=True): each for each in own}

    def __call__(self, changes: Changes, gradients: bool = False) -> Trial:
        known = self.trials.get(key := json.dumps(changes, sort_keys=True))
        if known and (known.slopes or not gradients):
            return known
        value, slopes = (
            self._exact(changes, gradients) if self.figure == EXACT else self._sampled(changes)
        )
        self.trials[key] = Trial(
            observer=self.observer, settings=changes, value=value, slopes=slopes
        )
        self._record.trials.append(self.trials[key])
        self._record.write(Path(self._logger.folder or "", RECORD))
        numbers = {name: x for name, x in changes.items() if isinstance(x, int | float)}
        for name, number in {self.figure or "area": value, **numbers}.items():
            self._logger.scalar(f"optimise {self.observer}/{name}", number, len(self.trials))
        return self.trials[key]

    def has_gradients(self, changes: Changes) -> bool:
        try:
            return self.figure == EXACT and bool(self._task(_learnable(changes)))
        except InputError:  # which says that some setting may not be a tensor
            return False

    def _task(self, changes: Mapping[str, Any]) -> SimulatedTask:
        task = self._prepare({})[0]
        return load_task(task.task_file(), changes, task.device)

    def _exact(self, changes: Changes, gradients: bool) -> tuple[float, list[float] | None]:
        tensors = _learnable(changes) if gradients else changes
        with torch.set_grad_enabled(gradients or self.observer == "jcqo"):
            snr = detectability(self._task(tensors), "jcqo" if self.observer == "jcqo" else "ho")
        if not gradients:
            return snr.item(), None
        slopes = torch.autograd.grad(snr, [*tensors.values()], materialize_grads=True)
        return snr.item(), [each.item() for each in slopes]

    def _sampled(self, changes: Changes) -> tuple[float, None]:
        (task, training), name = self._prepare(changes), self.observer
        logger = self._logger.for_fold(f"trial {len(self.trials) + 1}")
        context = Context(task, training, self._seed, logger, donors=self.donors)
        observer = Fitter(context).fit(name, method_of(name))
        task = copy.copy(task.to(torch.device("cpu")))
        task.test_split = "validation"
        system = measure("", {name: [observer]}, task, self._settings)
        figures = estimates_of(system, name, self._settings.fpf)
        self.figure = self.figure or system.areas[0]
        if self.figure not in figures:
            raise InputError(f"`figure=`: must be {EXACT} or one of {', '.join(figures)}")
        value = figures[self.figure].value
        shown = ", ".join(
            f"{key}={x:.4g}" if type(x) is float else f"{key}={x}" for key, x in changes.items()
        )
        self._logger.note(f"{name} at {shown}: {self.figure} {value:.4f}")
        return value, None


def _learnable(changes: Changes) -> Changes:
    return {
        k: torch.tensor(float(x), dtype=torch.float64, requires_grad=True)
        for k, x in changes.items()
    }
