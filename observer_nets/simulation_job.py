"""Training on a simulated task."""

import math
from collections.abc import Iterable, Sequence

import torch

from data_gen import SimulatedTask
from data_gen.task_file import find_task
from observer_nets.devices import require_memory
from observer_nets.job import Job, Outcome
from observer_nets.observers import UNTRAINED
from observer_nets.runs import Run
from observer_nets.storage import digest
from observer_nets.team import Team
from observer_nets.training.defaults import resolve
from observer_nets.training.monitor import Monitor
from observer_nets.training.settings import RunSettings
from observer_nets.training.simulation_workshop import SimulationWorkshop
from observer_nets.training.workshop import RECIPES

DEFAULT_OBSERVERS = ["ho", "jcqo", "cnn"]


class SimulationJob(Job):
    settings: RunSettings

    def __init__(
        self,
        task: str,
        observers: Iterable[str] | None = None,
        preset: str = "default",
        overrides: Sequence[str] = (),
        seed: int = 0,
        device: str = "auto",
    ) -> None:
        super().__init__(observers or DEFAULT_OBSERVERS, [*RECIPES, *UNTRAINED], seed, device)
        task_file = find_task(task)
        self.settings = resolve(task_file, preset, overrides, self.device)
        if "ideal" in self.observers:  # refuses a task that it cannot serve
            UNTRAINED["ideal"](SimulatedTask(self.settings), self.settings)
        self._check_memory()
        self.source = digest(task if task == task_file.stem else str(task_file.resolve()))
        asked = "+".join(self.observers) if self.observers != DEFAULT_OBSERVERS else ""
        self.name_parts = (task_file.stem, *self._changes(preset, overrides, asked))

    def _train(self, run: Run, monitor: Monitor) -> None:
        workshop = SimulationWorkshop(self.settings, self.seed, self.device, monitor)
        workshop.show_task()

        def train(name: str) -> Outcome:
            if name in UNTRAINED:
                return None, {}, None
            return *workshop.train(name), None

        self._train_each(run, monitor, train, _help_with_cnn)

    def _check_memory(self) -> None:
        settings, pixels = self.settings, math.prod(self.settings.size)
        if "cnn" in self.observers:
            require_memory("cnn.batch", 4 * settings.cnn.batch * pixels, self.device)
            require_memory("cnn.bank", settings.cnn.bank * pixels, self.device)
        if {"jcqo", "eigen-cqo"} & set(self.observers):
            # The ascent holds about 50 values for each pixel of each channel.
            images = settings.jcqo.channels * (len(settings.locations) + 50)
            require_memory("jcqo.channels", images * pixels, self.device)
        if settings.jcqo.samples and "jcqo" in self.observers:
            images = settings.jcqo.samples * (len(settings.locations) + 1)
            require_memory("jcqo.samples", images * pixels, self.device)
        if settings.ho.statistics == "samples":
            require_memory("ho.samples", settings.ho.samples * pixels, self.device)


def _help_with_cnn(settings: RunSettings, seed: int, device: torch.device, team: Team) -> None:
    SimulationWorkshop(settings, seed, device, Monitor(team=team)).train("cnn")
