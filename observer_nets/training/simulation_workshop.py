"""Training on a simulator, which has exact statistics or endless images."""

import functools

import torch

from data_gen import SimulatedTask, Stream, Task
from data_gen.backgrounds.bank import Bank
from observer_nets.observers import ClassStatistics
from observer_nets.pictures import task_pictures
from observer_nets.training.channels import learn_channels, learn_from_images
from observer_nets.training.monitor import Monitor
from observer_nets.training.sampled_statistics import sampled_statistics
from observer_nets.training.settings import RunSettings
from observer_nets.training.validation import ValidationSet
from observer_nets.training.workshop import Trained, Workshop


class SimulationWorkshop(Workshop):
    task: SimulatedTask
    settings: RunSettings

    def __init__(
        self, settings: RunSettings, seed: int, device: torch.device, monitor: Monitor
    ) -> None:
        super().__init__(SimulatedTask(settings, device), settings, seed, monitor)

    def show_task(self) -> None:
        for title, picture in task_pictures(self.task, self.seed).items():
            self.monitor.picture(f"task/{title}", picture)

    def jcqo(self) -> Trained:
        settings = self.settings.jcqo
        if not settings.samples:
            learned = learn_channels(self._statistics, settings, self.seed, self.monitor)
        else:
            count = settings.samples * (self.task.location_count + 1)
            cases = self.task.sample(count, self.seed, "train")
            learned = learn_from_images(cases, settings, self.seed, self.monitor)
        return self._quadratic("jcqo", *learned)

    def _training_task(self) -> Task:
        settings, task = self.settings.cnn, self.task
        if not settings.bank:
            return task
        self.monitor.begin("Bank of backgrounds", settings.bank)
        stream = Stream(self.seed, "bank", device=task.device)
        bank = Bank(
            task.background, task.grid, settings.bank, settings.bank_parts, stream,
            self.monitor.advance,
        )  # fmt: skip
        return task.with_background(bank)

    @functools.cached_property
    def _validation(self) -> ValidationSet:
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
