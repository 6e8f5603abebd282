"""One training command: checked in full, given a folder, then carried out."""

import math
import time
from collections.abc import Iterable, Sequence
from pathlib import Path

from data_gen import InputError, SimulatedTask
from data_gen.task_file import find_task
from observer_nets.devices import best_device_type, choose_device, require_memory
from observer_nets.observers import UNTRAINED
from observer_nets.progress import Progress
from observer_nets.runs import RUNS, Run
from observer_nets.storage import claimed, digest, folder_name, is_vacant
from observer_nets.training.monitor import Monitor
from observer_nets.training.settings import resolve
from observer_nets.training.workshop import DEFAULT_OBSERVERS, RECIPES, Workshop


class TrainingJob:
    def __init__(
        self,
        task: str,
        observers: Iterable[str] | None = None,
        preset: str = "default",
        overrides: Sequence[str] = (),
        seed: int = 0,
        device: str = "auto",
    ) -> None:
        known, wanted = [*RECIPES, *UNTRAINED], set(observers or DEFAULT_OBSERVERS)
        if unknown := wanted - set(known):
            raise InputError(f"unknown observer {min(unknown)!r}: choose from {', '.join(known)}")
        self.observers = [name for name in known if name in wanted]
        self.seed, self.device = seed, choose_device(device)
        task_file = find_task(task)
        self.settings = resolve(task_file, preset, overrides, self.device)
        for name in wanted & set(UNTRAINED):  # refuses a task that it cannot serve
            UNTRAINED[name](SimulatedTask(self.settings))
        self.source = digest(task if task == task_file.stem else str(task_file.resolve()))
        self.name_parts = (
            task_file.stem,
            preset if preset != "default" else "",
            f"seed{seed}" if seed else "",
            *overrides,
            "+".join(self.observers) if wanted != set(DEFAULT_OBSERVERS) else "",
            self.device.type if self.device.type != best_device_type() else "",
        )

    def default_folder(self) -> Path:
        """Named after all that the command changes from the defaults."""
        name = folder_name(*self.name_parts)
        holder = Run.find(RUNS / name)
        taken = holder and holder.record.source != self.source
        return RUNS / (f"{name}-{self.source}" if taken else name)

    def reset(self, folder: Path) -> None:
        """Replace the run in a folder by this one, not yet trained."""
        with claimed(folder):
            Run.begin(folder, self.settings, self.source, self.seed, self.device)

    def run(self, folder: Path, overwrite: bool = False, progress: Progress | None = None) -> bool:
        """Train into a folder. False if it already holds this job, finished."""
        if not self.is_needed(folder, overwrite):
            return False
        self._check_memory()
        with claimed(folder):
            run = Run.begin(folder, self.settings, self.source, self.seed, self.device)
            monitor = Monitor(folder, progress)
            try:
                workshop = Workshop(self.settings, self.seed, self.device, monitor)
                workshop.show_task()
                for name in self.observers:
                    started = time.perf_counter()
                    observer, training = workshop.train(name)
                    seconds = round(time.perf_counter() - started, 1)
                    run.add(name, observer, {**training, "seconds": seconds})
            finally:
                monitor.close()
            run.finish()
        return True

    def is_needed(self, folder: Path, overwrite: bool) -> bool:
        """Whether there is work to do in a folder. Raises if the folder is not this job's."""
        earlier = Run.find(folder)
        if earlier is None:
            if not is_vacant(folder):
                raise InputError(f"--out: {folder} is in use and is not a run's folder")
            return True
        if overwrite or not (earlier.record.finished or earlier.record.observers):
            return True
        if changed := self._differences(earlier):
            raise InputError(
                f"{folder} holds a run with other settings ({', '.join(changed)}): "
                "choose another --out, or add --overwrite"
            )
        return not earlier.record.finished

    def _differences(self, earlier: Run) -> list[str]:
        ours, theirs = self.settings.model_dump(mode="json"), earlier.settings()
        changed = [key for key in ours if ours[key] != theirs.get(key)]
        if earlier.record.seed != self.seed:
            changed.append("seed")
        if earlier.record.finished and not set(self.observers) <= set(earlier.record.observers):
            changed.append("observers")
        return changed

    def _check_memory(self) -> None:
        settings, pixels = self.settings, math.prod(self.settings.size)
        if "cnn" in self.observers:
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
