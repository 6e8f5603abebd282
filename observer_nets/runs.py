"""A run's folder: what it holds, and how it is opened and written."""

import importlib.metadata
import pickle
import platform
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import pydantic
import torch
from ruamel.yaml import YAML

from data_gen import InputError, SimulatedTask, load_task
from data_gen.settings import Settings, read_yaml
from observer_nets import __version__
from observer_nets.observers import STORED_AS, UNTRAINED, Observer
from observer_nets.storage import evaluation_files, replacing

FORMAT_VERSION = 1
RUNS = Path("runs")
RECORD, SETTINGS = "run.json", "settings.yaml"
LIBRARIES = ("torch", "lightning", "numpy", "scipy", "numba")


class Versioned(pydantic.BaseModel):
    format_version: int

    @classmethod
    def read(cls, path: Path, latest: int) -> Self:
        text = path.read_bytes()
        try:
            version = Versioned.model_validate_json(text).format_version
            if not 1 <= version <= latest:
                raise InputError(f"{path} has format version {version}; upgrade observer-nets")
            return cls.model_validate_json(text)
        except pydantic.ValidationError as error:
            raise InputError(f"{path} is damaged: {error.errors()[0]['msg']}") from None

    def write(self, path: Path) -> None:
        with replacing(path) as partial:
            partial.write_text(self.model_dump_json(indent=2) + "\n", encoding="utf-8")


class Record(Versioned):
    """The contents of run.json."""

    finished: bool
    source: str  # a digest of the task file's path, which tells apart files of the same name
    seed: int
    device: str
    versions: dict[str, str]
    observers: dict[str, dict[str, Any]]  # how each one's training went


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
        return read_yaml(self.folder / SETTINGS)

    def task(self) -> SimulatedTask:
        return load_task(self.folder / SETTINGS)

    def observer(self, name: str) -> Observer:
        """On the CPU, and frozen. The file is read as plain data and cannot run code."""
        if name in UNTRAINED:
            return UNTRAINED[name](self.task())
        if name not in self.record.observers:
            held = ", ".join(self.record.observers)
            raise InputError(f"{self.folder} has no observer {name!r}; it has {held}")
        path = self.folder / f"{name}.pt"
        try:
            stored = torch.load(path, map_location="cpu", weights_only=True)
            with torch.random.fork_rng([]):
                observer = STORED_AS[stored["kind"]](**stored["architecture"])
            observer.load_state_dict(stored["weights"])
        except (OSError, EOFError, RuntimeError, LookupError, TypeError, pickle.UnpicklingError):
            raise InputError(f"{path} is missing, damaged or not an observer's weights") from None
        return observer.eval().requires_grad_(False)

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
        )
        run = cls(folder, record)
        run._write_record()
        if earlier:
            ours = evaluation_files(folder) | {f"{name}.pt" for name in earlier.record.observers}
            for path in folder.iterdir():
                if path.name in ours or path.name.startswith("events.out.tfevents."):
                    path.unlink()
        yaml = YAML(typ="safe", pure=True)
        yaml.representer.sort_base_mapping_type_on_output = False
        with replacing(folder / SETTINGS) as path:
            yaml.dump(settings.model_dump(mode="json"), path)
        return run

    def add(self, name: str, observer: Observer, training: dict[str, Any]) -> None:
        if name not in UNTRAINED:
            stored = {
                "kind": next(kind for kind, known in STORED_AS.items() if type(observer) is known),
                "architecture": observer.architecture(),
                "weights": {key: value.cpu() for key, value in observer.state_dict().items()},
            }
            with replacing(self.folder / f"{name}.pt") as path:
                torch.save(stored, path)
        self.record.observers[name] = training
        self._write_record()

    def finish(self) -> None:
        self.record.finished = True
        self._write_record()

    def _write_record(self) -> None:
        self.record.write(self.folder / RECORD)
