"""Training each named observer on one task, with the work that they share done once."""

import contextlib
import functools
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any

import torch

from data_gen import Stream, Task
from observer_nets.observers import (
    ChannelizedQuadraticObserver,
    ClassStatistics,
    HotellingObserver,
    Observer,
)
from observer_nets.pictures import tiled
from observer_nets.training.channels import eigen_channels
from observer_nets.training.depth_search import DepthSearch
from observer_nets.training.families import FAMILIES
from observer_nets.training.loop import Trainer
from observer_nets.training.monitor import Monitor
from observer_nets.training.settings import TrainingSettings
from observer_nets.training.validation import ValidationSet

Trained = tuple[Observer, dict[str, Any]]  # an observer, and a record of its training


class Workshop(ABC):
    """An observer comes out the same whichever others are trained beside it."""

    def __init__(self, task: Task, settings: TrainingSettings, seed: int, monitor: Monitor) -> None:
        self.task, self.settings, self.seed, self.monitor = task, settings, seed, monitor
        self._statistics_record: dict[str, Any] = {"statistics": "exact"}

    def train(self, name: str) -> Trained:
        with _reproducible(Stream(self.seed, "weights", name).integer(), self.task.device):
            return getattr(self, RECIPES[name])()

    def hotelling(self) -> Trained:
        observer = self._hotelling
        self.monitor.picture("ho/templates", tiled(observer.templates))
        self.monitor.note(f"ho: SNR {_span(observer.snr)}")
        return observer, {**self._statistics_record, "snr": observer.snr.tolist()}

    @abstractmethod
    def jcqo(self) -> Trained: ...

    def eigen_cqo(self) -> Trained:
        learned = eigen_channels(self._statistics, self.settings.jcqo, self.seed, self.monitor)
        return self._quadratic("eigen-cqo", *learned)

    def cnn(self) -> Trained:
        settings, task = self.settings.cnn, self._training_task()
        trainer = Trainer(task, settings.batch, self.seed, self._validation, self.monitor)
        family = FAMILIES[settings.family](trainer, settings, lambda: self._hotelling)
        return DepthSearch(family).run()

    def _quadratic(
        self, name: str, observer: ChannelizedQuadraticObserver, ascents: list[dict[str, Any]]
    ) -> Trained:
        for location, channels in enumerate(observer.channels[:16], 1):
            self.monitor.picture(f"{name} channels/location {location}", tiled(channels))
        converged = all(ascent.get("converged", True) for ascent in ascents)
        warning = "" if converged else " (still rising at jcqo.max_iterations)"
        self.monitor.note(f"{name}: J {_span(observer.j)}{warning}")
        figures = {"j": observer.j.tolist(), "predicted_auc": observer.predicted_auc.tolist()}
        return observer, {**figures, "ascents": ascents}

    def _training_task(self) -> Task:
        return self.task

    @property
    @abstractmethod
    def _validation(self) -> ValidationSet: ...

    @property
    @abstractmethod
    def _statistics(self) -> ClassStatistics: ...

    @functools.cached_property
    def _hotelling(self) -> HotellingObserver:
        return HotellingObserver.fit(self._statistics)


# Each observer that needs training, and the method of a workshop that trains it.
RECIPES = {"ho": "hotelling", "eigen-cqo": "eigen_cqo", "jcqo": "jcqo", "cnn": "cnn"}


@contextlib.contextmanager
def _reproducible(seed: int, device: torch.device) -> Iterator[None]:
    """Seed the initial weights and pin cuDNN's algorithms, and put both back afterwards."""
    gpus = [device] if device.type == "cuda" else []
    with torch.random.fork_rng(gpus), torch.backends.cudnn.flags(enabled=True, deterministic=True):
        torch.manual_seed(seed)
        yield


def _span(values: torch.Tensor) -> str:
    low, high = (f"{value:.4g}" for value in values.aminmax())
    return low if low == high else f"{low} to {high}"
