"""One training command: checked in full, given a folder, then carried out."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from data_gen import InputError
from data_gen.settings import Settings, validate
from observer_nets.devices import best_device_type, blaming_memory_on, choose_device
from observer_nets.observers import Observer
from observer_nets.progress import Progress
from observer_nets.runs import FORMAT_VERSION, RUNS, Run
from observer_nets.storage import claimed, folder_name, is_vacant
from observer_nets.team import Team
from observer_nets.training.monitor import Monitor

Outcome = tuple[Observer | None, dict[str, Any], np.ndarray | None]  # as `Run.add` takes them
TO_LOWER = {
    "cnn": "cnn.batch, cnn.bank or cnn.width",
    "jcqo": "jcqo.channels or jcqo.samples",
    "eigen-cqo": "jcqo.channels",
    "ho": "ho.samples or size",
}


class Job(ABC):
    settings: Settings
    source: str  # a digest of where the task came from, which tells apart files of one name
    name_parts: tuple[str, ...]

    def __init__(
        self, wanted: Iterable[str] | None, known: Sequence[str], seed: int, device: str
    ) -> None:
        wanted = set(wanted or ())
        if unknown := wanted - set(known):
            raise InputError(f"no observer {min(unknown)!r} here: choose from {', '.join(known)}")
        self.observers = [name for name in known if name in wanted]
        self.seed, self.device = seed, choose_device(device)

    def default_folder(self) -> Path:
        """Named after all that the command changes from the defaults."""
        name = folder_name(*self.name_parts)
        holder = Run.find(RUNS / name)
        taken = holder and holder.record.source != self.source
        return RUNS / (f"{name}-{self.source}" if taken else name)

    def run(
        self,
        folder: Path,
        overwrite: bool = False,
        progress: Progress | None = None,
        team: Team | None = None,
    ) -> bool:
        """Train into a folder, or carry on there. False if it already holds this job, finished."""
        if not self.is_needed(folder, overwrite):
            return False
        with claimed(folder):
            if not self.is_needed(folder, overwrite):  # another process has just finished it
                return False
            run, monitor = Run.find(folder), Monitor(folder, progress, team)
            if run and not run.record.finished and self.matches(run):
                monitor.note(f"Carrying on in {folder}")
            else:
                run = Run.begin(folder, self.settings, self.source, self.seed, self.device)
            try:
                self._train(run, monitor)
            except InputError:  # so that the corrected command may have the folder
                run.abandon_if_empty()
                raise
            finally:
                monitor.close()
            run.finish()
        return True

    def matches(self, run: Run) -> bool:
        try:
            return run.has_begun() and not self._differences(run)
        except InputError:  # its settings are damaged
            return False

    def reset(self, folder: Path) -> None:
        """Replace the run in a folder by this one, not yet trained."""
        with claimed(folder):
            Run.begin(folder, self.settings, self.source, self.seed, self.device)

    def is_needed(self, folder: Path, overwrite: bool) -> bool:
        """Whether there is work to do in a folder. Raises if the folder is not this job's."""
        earlier = Run.find(folder)
        if earlier is None:
            if not is_vacant(folder):
                raise InputError(f"--out: {folder} is in use and is not a run's folder")
            return True
        if overwrite or not earlier.has_begun():
            return True
        if changed := self._differences(earlier):
            raise InputError(
                f"{folder} holds a run with other settings ({', '.join(changed)}): "
                "choose another --out, or add --overwrite"
            )
        return not earlier.record.finished

    @abstractmethod
    def _train(self, run: Run, monitor: Monitor) -> None:
        """Call `_train_each`, once all is ready."""

    def _train_each(
        self,
        run: Run,
        monitor: Monitor,
        train: Callable[[str], Outcome],
        helper: Callable[..., None],
    ) -> None:
        """The rest of a team calls helper(settings, seed, device, team) for the CNN."""
        for name in (name for name in self.observers if name not in run.record.observers):
            started = time.perf_counter()
            team = monitor.team if name == "cnn" else Team()
            with (
                blaming_memory_on(TO_LOWER.get(name, "size")),
                team.enlisted(helper, self.settings, self.seed),
            ):
                observer, record, scores = train(name)
            seconds = round(time.perf_counter() - started, 1)
            run.add(name, observer, {**record, "seconds": seconds}, scores)

    def _changes(self, preset: str, overrides: Sequence[str], observers: str) -> tuple[str, ...]:
        return (
            preset if preset != "default" else "",
            f"seed{self.seed}" if self.seed else "",
            *overrides,
            observers,
            self.device.type if self.device.type != best_device_type() else "",
        )

    def _differences(self, earlier: Run) -> list[str]:
        stored = earlier.settings()
        if ("images" in stored) != hasattr(self.settings, "images"):
            return ["images"]
        theirs = validate(type(self.settings), stored)
        changed = [key for key, value in self.settings if value != getattr(theirs, key)]
        if earlier.record.seed != self.seed:
            changed.append("seed")
        if earlier.record.finished and not set(self.observers) <= set(earlier.record.observers):
            changed.append("observers")
        outdated = earlier.record.format_version < FORMAT_VERSION
        if outdated and not earlier.record.finished and "cnn" in self.observers:
            changed.append("the CNN of an older version")
        return changed
