"""A run's folder: what it holds, and how it is opened and written."""

import contextlib
import copy
import functools
import importlib.metadata
import platform
import shutil
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, cast

import numpy as np
import pydantic
import torch

from data_gen import InputError, Task, load_task
from data_gen.io.dataset import dataset_cases
from data_gen.settings import Overrides, read_yaml, validate
from data_gen.task import Identity
from data_gen.task_file import file_entries, read_task_file
from observer_nets import __version__
from observer_nets.devices import device_name
from observer_nets.observers.base import HeldOut, Observer
from observer_nets.runs.upgrade import upgrade, upgrade_settings
from observer_nets.storage.files import PARTIAL, digest, replacing
from observer_nets.storage.manifest import replace_files
from observer_nets.storage.records import Versioned, as_yaml, load_tensors, opening, save_tensors
from observer_nets.training.context import Context
from observer_nets.training.fitting import Fitter
from observer_nets.training.registry import NAME, OBSERVERS, method_of
from observer_nets.training.settings import TrainingSettings

FORMAT_VERSION = 4
RUNS = Path("runs")
RECORD, SETTINGS, TESTED, REGIONS = "run.json", "settings.yaml", "tested.npz", "regions.png"
MEASURES, CHECKPOINTS = "measures.npz", ".checkpoints"
LIBRARIES = ("torch", "lightning", "numpy", "scipy", "numba")
TESTED_ARRAYS = ("truth", "group", "row", "locations", "origin", "fold", "learned_from")
ObserverName = Annotated[str, pydantic.Field(pattern=NAME)]


class Record(Versioned):
    """The contents of run.json."""

    finished: bool
    source: str  # a digest of the task file's path, which tells apart files of the same name
    seed: int
    device: str
    versions: dict[str, str]
    observers: dict[ObserverName, dict[str, Any]]  # how each one's training went
    notes: list[str] = pydantic.Field(default_factory=list)
    settings_digest: str | None = None


@dataclass
class Run:
    folder: Path
    record: Record

    @classmethod
    def open(cls, folder: Path) -> "Run":
        """A finished run."""
        run = cls.find(folder)
        if run is None:
            raise InputError(f"{folder} is not a run's folder: it has no {RECORD}")
        if not run.record.finished:
            raise InputError(
                f"{folder} is an unfinished run: wait for its training, or run that command again"
            )
        return run

    @classmethod
    def find(cls, folder: Path) -> "Run | None":
        """The run in a folder, finished or not, if there is one."""
        if not (folder / RECORD).is_file():
            return None
        return cls(folder, Record.read(folder / RECORD, FORMAT_VERSION))

    def settings(self) -> dict[str, Any]:
        return copy.deepcopy(self._settings)

    @functools.cached_property
    def _settings(self) -> dict[str, Any]:
        values = read_yaml(self.folder / SETTINGS)
        if self.record.settings_digest not in (None, _digest_of(values)):
            raise InputError(f"{self.folder / SETTINGS} is damaged, or was changed after training")
        return upgrade_settings(values, self.record.format_version)

    def has_begun(self) -> bool:
        """Whether its settings are fixed, so that others must not replace them."""
        return self.record.finished or (self.folder / SETTINGS).exists()

    def abandon_if_empty(self) -> None:
        if not self.record.observers:
            self._forget_checkpoints()
            (self.folder / SETTINGS).unlink()

    @functools.cached_property
    def task(self) -> Task | None:
        """The simulated task. A run on a user's images has its scores, and needs no files."""
        return None if "images" in self._settings else self.task_with(())

    def task_with(self, overrides: Overrides) -> Task:
        values = read_task_file(self.folder / SETTINGS)  # with paths found from the run's folder
        return load_task(upgrade_settings(values, self.record.format_version), overrides)

    def observer(self, name: str) -> Observer:
        """On the CPU, and frozen. The file is read as plain data and cannot run code."""
        if self.is_rebuilt(name):
            return self._fitter.fit(name, method_of(name))
        path = self._file_of(name, ".pt")
        with opening(path):
            stored = upgrade(load_tensors(path), self.record.format_version)
            kind = Observer.kinds.get(stored["kind"])
        if not kind:
            raise InputError(f"{path} needs the class {stored['kind']}: import it, or use --plugin")
        with opening(path), torch.random.fork_rng([]):
            observer = kind(**stored["architecture"])
            observer.load_state_dict(stored["weights"])
        observer.name, observer.record = name, self.record.observers[name]
        observer.title = getattr(OBSERVERS.get(name), "title", "") or name
        observer.fitted_on = self._identity
        if observer.record.get("back_projected") and self.task:
            observer.read_data_of(self.task)
        observer.held_out = self._held_out(name) if "images" in self._settings else None
        return observer.eval().requires_grad_(False)

    def is_rebuilt(self, name: str) -> bool:
        """Whether an observer is made afresh from the task, and not read from a file."""
        held = name in self.record.observers
        if "images" in self._settings or (held and (self.folder / f"{name}.pt").exists()):
            return False
        return not method_of(name).needs_training

    @functools.cached_property
    def _identity(self) -> Identity | None:
        """None if the task cannot be made, which must not stop its observers from loading."""
        with contextlib.suppress(InputError):
            return self.task.identity() if self.task else None
        return None

    @functools.cached_property
    def _fitter(self) -> Fitter:
        assert self.task
        return self.fitter_for(self.task)

    def fitter_for(self, task: Task) -> Fitter:
        return Fitter(Context(task, validate(TrainingSettings, task.training), self.record.seed))

    def _held_out(self, name: str) -> HeldOut:
        with opening(path := self._file_of(name, "-scores.pt")):
            return replace(self._tested, scores=load_tensors(path)["scores"].numpy())

    @functools.cached_property
    def _tested(self) -> HeldOut:
        """All but the scores."""
        with opening(self.folder / TESTED), np.load(self.folder / TESTED) as file:
            stored = upgrade(dict(file), self.record.format_version)
            truth, group, rows, locations, origin, fold, learned = map(stored.pop, TESTED_ARRAYS)
        cases = dataset_cases(truth, group, rows, locations, str(origin), self.record.notes)
        images = self.settings()["images"]
        measures = {"roi": np.array(images["roi"])} if images.get("roi") else {}
        if (path := self.folder / MEASURES).exists():
            with opening(path), np.load(path) as file:
                measures |= file
        return HeldOut(cases, None, fold, images["digest"], learned, stored, measures)

    def _file_of(self, name: str, suffix: str) -> Path:
        if name not in self.record.observers:
            held = ", ".join(self.record.observers)
            raise InputError(f"{self.folder} has no observer {name!r}; it has {held}")
        return self.folder / f"{name}{suffix}"

    @classmethod
    def begin(
        cls, folder: Path, values: dict[str, Any], source: str, seed: int, device: torch.device
    ) -> "Run":
        """Start an unfinished run. Of an earlier one's folder, only its own files are removed."""
        earlier = cls.find(folder)
        record = Record(
            format_version=FORMAT_VERSION,
            finished=False,
            source=source,
            seed=seed,
            device=device_name(device),
            versions=_versions(),
            observers={},
            settings_digest=_digest_of(values),
        )
        run = cls(folder, record)
        run._forget_checkpoints()
        run._write_record()
        if earlier:
            replace_files(folder, {})
            ours = {
                name + end for name in earlier.record.observers for end in (".pt", "-scores.pt")
            }
            ours |= {TESTED, REGIONS, MEASURES} if (folder / TESTED).exists() else set()
            for path in folder.iterdir():
                if path.name in ours or path.name.startswith("events.out.tfevents."):
                    path.unlink()
        with replacing(folder / SETTINGS) as path:
            path.write_text(as_yaml(values), encoding="utf-8")
        return run

    def add(self, name: str, observer: Observer | None, seconds: float) -> None:
        """Store an observer, or only record one that is made afresh from the task."""
        if observer and (held := observer.held_out):
            save_tensors({"scores": torch.tensor(held.scores)}, self.folder / f"{name}-scores.pt")
            self._add_tested(held)
        if observer:
            weights = {key: value.cpu() for key, value in observer.state_dict().items()}
            stored = {"kind": observer.kind, "architecture": observer.architecture()}
            save_tensors(stored | {"weights": weights}, self.folder / f"{name}.pt")
        record = observer.record if observer else {}
        self.record.observers[name] = {**record, "seconds": round(seconds, 1)}
        self._write_record()

    def _add_tested(self, held: HeldOut) -> None:
        """The tested cases and their pictures, which all of the observers share."""
        if self.record.observers:
            return
        cases, self.record.notes = held.cases, list(held.cases.notes)
        arrays = cases.labels, cases.group, cases.rows, cases.locations, cases.origin
        named: Any = dict(zip(TESTED_ARRAYS, (*arrays, held.fold, held.learned_from), strict=True))
        with replacing(self.folder / TESTED) as path:
            np.savez_compressed(path, **named, **held.pictures)
        with replacing(self.folder / MEASURES) as path:
            np.savez(path, **cast(Any, held.measures))

    def add_regions(self, picture: bytes) -> None:
        with replacing(self.folder / REGIONS) as path:
            path.write_bytes(picture)

    def finish(self) -> None:
        self._forget_checkpoints()
        self.record.finished = True
        self._write_record()

    def _forget_checkpoints(self) -> None:
        if (self.folder / CHECKPOINTS).exists():
            shutil.rmtree(self.folder / CHECKPOINTS)
        for path in self.folder.glob(f"{PARTIAL}*"):
            path.unlink(missing_ok=True)

    def _write_record(self) -> None:
        self.record.write(self.folder / RECORD)


@functools.cache
def _versions() -> dict[str, str]:
    libraries = {name: importlib.metadata.version(name) for name in LIBRARIES}
    return {"observer-nets": __version__, "python": platform.python_version(), **libraries}


def _digest_of(settings: dict[str, Any]) -> str:
    """Of all but the paths, which may be edited when files move."""
    values = copy.deepcopy(settings)
    for section, key in file_entries(values):
        del section[key]
    return digest(repr(values))
