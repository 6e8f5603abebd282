"""Finding and reading task files."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import torch

from data_gen.errors import InputError
from data_gen.files.source import GROUPINGS
from data_gen.settings import override, read_yaml, validate
from data_gen.simulation import SimulatedTask, TaskSettings

# A wheel carries configs/ inside this package; a checkout has it at the top level.
_PACKAGED = Path(__file__).parent / "configs"
CONFIGS = _PACKAGED if _PACKAGED.is_dir() else Path(__file__).parents[1] / "configs"

# Sections of a task file that say how to train, and do not change the images.
TRAINING_SECTIONS = ("ho", "jcqo", "cnn", "cho", "npwe", "presets")
FILE_KEYS = {"path", "groups", "absent", "present", "locations", "signal"}


def built_in_tasks() -> dict[str, Path]:
    return {path.stem: path for path in sorted(CONFIGS.glob("*.yaml"), key=lambda p: p.stem)}


def find_task(task: str | Path) -> Path:
    """The file of a built-in task, or the user's own."""
    built_in = built_in_tasks()
    path = built_in.get(task, Path(task)) if isinstance(task, str) else task
    if not path.is_file():
        raise InputError(
            f"unknown task {str(task)!r}: give a task file, or one of {', '.join(built_in)}"
        )
    return path


def read_task_file(path: Path) -> dict[str, Any]:
    """Its values, with the files that it names found from its own folder."""
    values = read_yaml(path)
    for section, key in file_entries(values):
        section[key] = str(path.absolute().parent / Path(section[key]).expanduser())
    return values


def file_entries(values: Mapping[str, Any]) -> Iterator[tuple[dict[str, Any], str]]:
    """Each section and key that names a file."""
    for section in (each for each in values.values() if isinstance(each, dict)):
        for key in section.keys() & FILE_KEYS:
            if isinstance(section[key], str) and section[key] not in GROUPINGS:
                yield section, key


def load_task(
    task: str | Path, overrides: Iterable[str] = (), device: torch.device | str = "cpu"
) -> SimulatedTask:
    """A built-in task by name, or a task file, with overrides such as "noise.sd=30"."""
    return task_from(override(TaskSettings, read_task_file(find_task(task)), overrides), device)


def task_from(values: Mapping[str, Any], device: torch.device | str = "cpu") -> SimulatedTask:
    """The task that the contents of a task file describe."""
    about_images = {key: value for key, value in values.items() if key not in TRAINING_SECTIONS}
    return SimulatedTask(validate(TaskSettings, about_images), device)
