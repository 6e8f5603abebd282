"""Training each named observer on one task, with the work that they share done once."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

import torch

from data_gen import SimulatedTask, Stream
from data_gen.backgrounds.bank import Bank
from observer_nets.observers import (
    UNTRAINED,
    ChannelizedQuadraticObserver,
    ClassStatistics,
    HotellingObserver,
    Observer,
)
from observer_nets.pictures import task_pictures, tiled
from observer_nets.training.channels import eigen_channels, learn_channels, learn_from_images
from observer_nets.training.depth_search import DepthSearch
from observer_nets.training.families import FAMILIES
from observer_nets.training.loop import Trainer
from observer_nets.training.monitor import Monitor
from observer_nets.training.sampled_statistics import sampled_statistics
from observer_nets.training.settings import RunSettings
from observer_nets.training.validation import ValidationSet

Trained = tuple[Observer, dict[str, Any]]  # an observer, and a record of its training


class Workshop:
    """An observer comes out the same whichever others are trained beside it."""

    def __init__(
        self, settings: RunSettings, seed: int, device: torch.device, monitor: Monitor
    ) -> None:
        self.settings, self.seed, self.monitor = settings, seed, monitor
        self.task = SimulatedTask(settings, device)
        self._statistics_record: dict[str, Any] = {"statistics": "exact"}

    def show_task(self) -> None:
        for title, picture in task_pictures(self.task, self.seed).items():
            self.monitor.picture(f"task/{title}", picture)

    def train(self, name: str) -> Trained:
        if name in UNTRAINED:
            return UNTRAINED[name](self.task), {}
        with _reproducible(Stream(self.seed, "weights", name).integer(), self.task.device):
            return RECIPES[name](self)

    def hotelling(self) -> Trained:
        observer = self._hotelling
        self.monitor.picture("ho/templates", tiled(observer.templates))
        self.monitor.note(f"ho: SNR {_span(observer.snr)}")
        return observer, {**self._statistics_record, "snr": observer.snr.tolist()}

    def jcqo(self) -> Trained:
        settings = self.settings.jcqo
        if not settings.samples:
            return self._quadratic(
                "jcqo", *learn_channels(self._statistics, settings, self.seed, self.monitor)
            )
        cases = self.task.sample(
            settings.samples * (self.task.location_count + 1), self.seed, "train"
        )
        return self._quadratic("jcqo", *learn_from_images(cases, settings, self.seed, self.monitor))

    def eigen_cqo(self) -> Trained:
        learned = eigen_channels(self._statistics, self.settings.jcqo, self.seed, self.monitor)
        return self._quadratic("eigen-cqo", *learned)

    def cnn(self) -> Trained:
        settings, task = self.settings.cnn, self.task
        if settings.bank:
            self.monitor.begin("Bank of backgrounds", settings.bank)
            stream = Stream(self.seed, "bank", device=task.device)
            bank = Bank(
                task.background, task.grid, settings.bank, settings.bank_parts, stream,
                self.monitor.advance,
            )  # fmt: skip
            task = task.with_background(bank)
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

    @functools.cached_property
    def _validation(self) -> ValidationSet:
        self.monitor.begin("Validation images", 1)
        return ValidationSet(self.task, self.settings.cnn.validation_images, self.seed)

    @functools.cached_property
    def _statistics(self) -> ClassStatistics:
        if self.settings.ho.statistics == "exact" and self.task.background_moments:
            return ClassStatistics.of(self.task, self.seed)
        statistics, shrinkage = sampled_statistics(
            self.task, self.settings.ho.samples, self._validation, self.seed, self.monitor
        )
        self._statistics_record = {"statistics": "samples", "shrinkage": shrinkage}
        return statistics

    @functools.cached_property
    def _hotelling(self) -> HotellingObserver:
        return HotellingObserver.fit(self._statistics)


RECIPES: dict[str, Callable[[Workshop], Trained]] = {
    "ho": Workshop.hotelling,
    "eigen-cqo": Workshop.eigen_cqo,
    "jcqo": Workshop.jcqo,
    "cnn": Workshop.cnn,
}
DEFAULT_OBSERVERS = ("ho", "jcqo", "cnn")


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
