"""One run's training: checked in full, given a folder, then carried out or resumed there."""

import json
import time
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import torch

from data_gen import InputError, Task
from data_gen.io.study import Condition
from data_gen.settings import Overrides, assignments, validate
from data_gen.task_file import built_in_tasks, image_settings
from observer_nets.devices import choose_device, device_name, find_device
from observer_nets.observers import Observer
from observer_nets.progress import Progress
from observer_nets.runs.run import CHECKPOINTS, FORMAT_VERSION, RUNS, Run
from observer_nets.storage.files import claimed, digest, folder_name, is_vacant
from observer_nets.training.checkpoints import Checkpointer
from observer_nets.training.context import Context
from observer_nets.training.defaults import prepare
from observer_nets.training.distributed import ProcessGroup
from observer_nets.training.fitting import Fitter
from observer_nets.training.logger import Logger
from observer_nets.training.registry import OBSERVERS, choose
from observer_nets.training.settings import TrainingSettings


class Plan:
    """What a run is to hold. `values` are its settings.yaml."""

    def __init__(
        self,
        task: Any,
        observers: Iterable[str] | None = None,
        preset: str = "default",
        overrides: Overrides = (),
        seed: int = 0,
        device: str = "auto",
        condition: Condition = Condition(),  # noqa: B008
        regions: Callable[[], bytes] | None = None,
    ) -> None:
        """`regions` draws the picture of a study's regions."""
        self.seed, self.device, self._regions = seed, choose_device(device), regions
        changed = [*assignments(overrides), *condition.overrides]
        made, self._settings = prepare(task, preset, changed, self.device)
        self.task: Task | None = made  # which one of many plans lets go while it waits
        self.methods, self._notes = choose(observers, made, self._settings)
        self.values = _as_json(made.task_file() | self._settings.model_dump())

        named = isinstance(task, str) and task in built_in_tasks()
        where = (
            _as_json(task)
            if isinstance(task, Mapping)
            else str(Path(getattr(task, "name", task)).resolve())
        )
        self.source = digest(task if named else str(where))
        usual = not made.finite and all(
            m.default == (n in self.methods) for n, m in OBSERVERS.items()
        )
        changes = [x if isinstance(x, str) else "=".join(map(str, x)) for x in _listed(overrides)]
        self.name_parts = (
            *(
                (_stem(self.values["images"]["present"]), self.source)
                if made.finite
                else (made.name,)
            ),
            preset if preset != "default" else "",
            f"seed{seed}" if seed else "",
            *changes,
            "+".join(self.methods) if observers and not usual else "",
            self.device.type if self.device.type != find_device().type else "",
        )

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
        group: ProcessGroup | None = None,
        donors: Mapping[str, Observer] | None = None,
    ) -> bool:
        """Train into a folder, or resume there. False if it already holds this run, finished."""
        if not self.is_needed(folder, overwrite):
            return False
        with claimed(folder):
            if not self.is_needed(folder, overwrite):  # another process has just finished it
                return False
            run, logger = Run.find(folder), Logger(progress, folder)
            if run and not run.record.finished and self.matches(run):
                logger.note(f"Resuming in {folder}")
            else:
                run = self.begin(folder)
            try:
                self._train(run, logger, group or ProcessGroup(), donors or {})
            except InputError:  # so that the corrected command may have the folder
                run.abandon_if_empty()
                raise
            finally:
                logger.close()
            run.finish()
        return True

    def begin(self, folder: Path) -> Run:
        """Replace any run in a claimed folder by this one, not yet trained."""
        return Run.begin(folder, self.values, self.source, self.seed, self.device)

    def is_in(self, folder: Path) -> bool:
        """Whether a folder holds this run, finished or not."""
        return bool((run := Run.find(folder)) and self.matches(run))

    def matches(self, run: Run) -> bool:
        try:
            return run.has_begun() and not self._differences(run)
        except InputError:  # its settings are damaged
            return False

    def is_needed(self, folder: Path, overwrite: bool) -> bool:
        """Whether there is work to do in a folder. Raises if the folder is not this run's."""
        earlier = Run.find(folder)
        if earlier is None and not is_vacant(folder):
            raise InputError(f"`out=`: {folder} is in use and is not a run's folder")
        if earlier is None or overwrite or not earlier.has_begun():
            return True
        if changed := self._differences(earlier):
            raise InputError(
                f"{folder} holds a run with other settings ({', '.join(changed)}): "
                "choose another `out=`, or add `overwrite=`"
            )
        return not earlier.record.finished

    def _train(
        self, run: Run, logger: Logger, group: ProcessGroup, donors: Mapping[str, Observer]
    ) -> None:
        task, self.task = self.task or prepare(self.values, "default", (), self.device)[0], None
        logger.note(f"Device: {device_name(self.device)}", once=True)
        checkpointer = Checkpointer(run.folder / CHECKPOINTS)
        fitter = Fitter(
            Context(task, self._settings, self.seed, logger, checkpointer, group, donors),
            self._notes,
        )
        if not task.finite:
            for title, planes in task.pictures(self.seed).items():
                logger.picture(f"task/{title}", planes)
        for name, method in self.methods.items():
            if name not in run.record.observers:
                started, observer = time.perf_counter(), None
                if task.finite or method.needs_training:
                    sharing = group if method.distributed else ProcessGroup()
                    with sharing.sharing(_help, name, self.values, self.seed):
                        observer = fitter.fit(name, method)
                run.add(name, observer, time.perf_counter() - started)
        if self._regions and self.values["images"]["roi"]:
            run.add_regions(self._regions())

    def _differences(self, earlier: Run) -> list[str]:
        stored, record = earlier.settings(), earlier.record
        training = {key: stored[key] for key in TrainingSettings.model_fields if key in stored}
        filled = image_settings(stored), validate(TrainingSettings, training)
        theirs = _as_json(filled[0].model_dump() | filled[1].model_dump())
        changed = [key for key, value in self.values.items() if value != theirs.get(key)]
        if record.seed != self.seed:
            changed.append("seed")
        if record.finished and not set(self.methods) <= set(record.observers):
            changed.append("observers")
        if not record.finished and record.format_version < FORMAT_VERSION:
            changed.append("the unfinished work of an older version")
        return changed


def _help(name: str, values: Any, seed: int, device: torch.device, group: ProcessGroup) -> None:
    """What every rank but the first does for an observer."""
    context = Context(*prepare(values, "default", (), device), seed, group=group)
    Fitter(context).fit(name, OBSERVERS[name])


def _as_json(values: Any) -> Any:
    return json.loads(json.dumps(values, default=str))


def _listed(overrides: Overrides) -> Iterable[Any]:
    return assignments(overrides) if isinstance(overrides, Mapping) else overrides


def _stem(source: str) -> str:
    path = Path(source)
    return path.name.partition(".")[0].replace("*", "") or path.parent.name
