"""A run's folder: what it holds, and how it is opened and written."""

import copy
import importlib.metadata
import platform
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import numpy as np
import pydantic
import torch
from PIL import Image

from data_gen import InputError, SimulatedTask, load_task
from data_gen.settings import Settings, as_yaml, read_yaml, validate
from data_gen.task_file import file_entries
from observer_nets import __version__
from observer_nets.manifest import replace_files
from observer_nets.observers import STORED_AS, UNTRAINED, Observer
from observer_nets.observers.linear_recipes import LinearSettings
from observer_nets.storage import PARTIAL, digest, replacing
from observer_nets.stored_files import Versioned, load_tensors, opening, save_tensors

FORMAT_VERSION = 3  # each version only adds files and settings, so older runs are read as they are
RUNS = Path("runs")
RECORD, SETTINGS, TESTED, REGIONS = "run.json", "settings.yaml", "tested.npz", "regions.png"
CHECKPOINTS = ".checkpoints"
LIBRARIES = ("torch", "lightning", "numpy", "scipy", "numba")
ObserverName = Annotated[str, pydantic.Field(pattern=r"^[a-z][a-z-]*$")]  # it names files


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


class TestedImages(NamedTuple):
    """Those of a user's images that were scored, one entry an image in the first four."""

    truth: np.ndarray
    group: np.ndarray
    fold: np.ndarray
    row: np.ndarray  # counted from 0 through the images without a signal, then those with one
    locations: np.ndarray
    origin: np.ndarray  # a digest that is the same for any region of the same files
    pictures: dict[str, np.ndarray]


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

    @property
    def name(self) -> str:
        return self.folder.resolve().name

    def settings(self) -> dict[str, Any]:
        values = read_yaml(self.folder / SETTINGS)
        if self.record.settings_digest not in (None, _digest_of(values)):
            raise InputError(f"{self.folder / SETTINGS} is damaged, or was changed after training")
        return values

    def has_begun(self) -> bool:
        """Whether its settings are fixed, so that others must not replace them."""
        return self.record.finished or (self.folder / SETTINGS).exists()

    def abandon_if_empty(self) -> None:
        if not self.record.observers:
            self._forget_checkpoints()
            (self.folder / SETTINGS).unlink()

    @property
    def is_simulated(self) -> bool:
        return "images" not in self.settings()

    def tested(self) -> TestedImages:
        with opening(self.folder / TESTED), np.load(self.folder / TESTED) as stored:
            fields = TestedImages._fields[:-1]
            pictures = {key: stored[key] for key in stored if key not in fields}
            return TestedImages._make([*(stored[key] for key in fields), pictures])

    def scores(self, name: str) -> np.ndarray:
        """Of the tested images."""
        path = self._file_of(name, "-scores.pt")
        with opening(path):
            return load_tensors(path)["scores"].numpy()

    def task(self) -> SimulatedTask:
        return load_task(self.folder / SETTINGS)

    def observer(self, name: str) -> Observer:
        """On the CPU, and frozen. The file is read as plain data and cannot run code."""
        if name in UNTRAINED and self.is_simulated:
            sections = {
                k: v for k, v in self.settings().items() if k in LinearSettings.model_fields
            }
            return UNTRAINED[name](self.task(), validate(LinearSettings, sections))
        path = self._file_of(name, ".pt")
        with opening(path):
            stored = load_tensors(path)
            with torch.random.fork_rng([]):
                observer = STORED_AS[stored["kind"]](**stored["architecture"])
            observer.load_state_dict(stored["weights"])
        return observer.eval().requires_grad_(False)

    def _file_of(self, name: str, suffix: str) -> Path:
        if name not in self.record.observers:
            held = ", ".join(self.record.observers)
            raise InputError(f"{self.folder} has no observer {name!r}; it has {held}")
        return self.folder / f"{name}{suffix}"

    @classmethod
    def begin(
        cls, folder: Path, settings: Settings, source: str, seed: int, device: torch.device
    ) -> "Run":
        """Start an unfinished run. Of an earlier one's folder, only its own files are removed."""
        earlier = cls.find(folder)
        versions = {name: importlib.metadata.version(name) for name in LIBRARIES}
        record = Record(
            format_version=FORMAT_VERSION,
            finished=False,
            source=source,
            seed=seed,
            device=torch.cuda.get_device_name(device) if device.type == "cuda" else "cpu",
            versions={
                "observer-nets": __version__,
                "python": platform.python_version(),
                **versions,
            },
            observers={},
            settings_digest=_digest_of(settings.model_dump(mode="json")),
        )
        run = cls(folder, record)
        run._forget_checkpoints()
        run._write_record()
        if earlier:
            replace_files(folder, {})
            ours = {
                name + end for name in earlier.record.observers for end in (".pt", "-scores.pt")
            }
            ours |= {TESTED, REGIONS} if (folder / TESTED).exists() else set()
            for path in folder.iterdir():
                if path.name in ours or path.name.startswith("events.out.tfevents."):
                    path.unlink()
        with replacing(folder / SETTINGS) as path:
            path.write_text(as_yaml(settings.model_dump(mode="json")), encoding="utf-8")
        return run

    def add_tested(self, tested: TestedImages, notes: list[str]) -> None:
        if self.record.notes:  # from before an interruption
            return
        arrays: dict[str, Any] = tested._asdict()
        arrays |= arrays.pop("pictures")
        with replacing(self.folder / TESTED) as path:
            np.savez_compressed(path, **arrays)
        if "regions" in arrays:
            with replacing(self.folder / REGIONS) as path:
                Image.fromarray(arrays["regions"]).save(path)
        self.record.notes = notes
        self._write_record()

    def add(
        self,
        name: str,
        observer: Observer | None,
        training: dict[str, Any],
        scores: np.ndarray | None = None,
    ) -> None:
        """An observer that is built from the task has nothing to store."""
        if scores is not None:
            save_tensors({"scores": torch.from_numpy(scores)}, self.folder / f"{name}-scores.pt")
        if observer is not None:
            stored = {
                "kind": next(kind for kind, known in STORED_AS.items() if type(observer) is known),
                "architecture": observer.architecture(),
                "weights": {key: value.cpu() for key, value in observer.state_dict().items()},
            }
            save_tensors(stored, self.folder / f"{name}.pt")
        self.record.observers[name] = training
        self._write_record()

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


def _digest_of(settings: dict[str, Any]) -> str:
    """Of all but the paths, which may be edited when files move."""
    values = copy.deepcopy(settings)
    for section, key in file_entries(values):
        del section[key]
    return digest(repr(values))
