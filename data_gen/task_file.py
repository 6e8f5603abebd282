"""Finding and reading task files, and making a task of whatever a user gives."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import torch

from data_gen.errors import InputError, require
from data_gen.io.dataset import Dataset
from data_gen.io.grouping import GROUPINGS
from data_gen.io.reading import OwnImages, read_dataset
from data_gen.io.regions import DISC
from data_gen.io.study import Study
from data_gen.settings import Overrides, Settings, assignments, override, read_yaml, validate
from data_gen.simulation import SimulatedTask
from data_gen.task import Task
from data_gen.task_settings import SECTIONS, TaskSettings
from data_gen.user_task import UserTask

# A wheel carries configs/ inside this package; a checkout has it at the top level.
_PACKAGED = Path(__file__).parent / "configs"
CONFIGS = _PACKAGED if _PACKAGED.is_dir() else Path(__file__).parents[1] / "configs"

# Sections of a task file that say how to train, and do not change the images.
TRAINING_SECTIONS = ("ho", "jcqo", "cnn", "score", "cho", "npwe", "presets")
FILE_KEYS = {"path", "groups", "absent", "present", "locations", "signal", "sensitivities"}


def built_in_tasks() -> dict[str, Path]:
    return {path.stem: path for path in sorted(CONFIGS.glob("*.yaml"), key=lambda p: p.stem)}


def find_task(task: str | os.PathLike[str]) -> Path:
    """The file of a built-in task, or the user's own."""
    built_in = built_in_tasks()
    path = built_in.get(task, Path(task)) if isinstance(task, str) else Path(task)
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
            text = section[key]
            if isinstance(text, str) and text not in GROUPINGS and not text.startswith(DISC):
                yield section, key


def task_values(task: Any, overrides: Overrides = ()) -> dict[str, Any]:
    """The contents of a task file, from a name, a path or a dict, with the overrides applied."""
    expected = "a built-in name, a task file, a dict, a Task or a drawing function"
    require(isinstance(task, str | os.PathLike | Mapping), "task", expected, task)
    values = dict(task) if isinstance(task, Mapping) else read_task_file(find_task(task))
    if "absent" in values or "present" in values:
        training = {key: values.pop(key) for key in TRAINING_SECTIONS if key in values}
        values = {"images": values, **training}
    return override(values, assignments(overrides), SECTIONS)


def image_settings(values: Mapping[str, Any]) -> Settings:
    """The checked settings of those sections of a task file that say what the images are."""
    sections = {key: value for key, value in values.items() if key not in TRAINING_SECTIONS}
    return validate(OwnImages if "images" in values else TaskSettings, sections)


def load_task(task: Any, overrides: Overrides = (), device: torch.device | str = "cpu") -> Any:
    """A task to fit and evaluate observers on.

    Args:
        task: A built-in name, a task file, or its contents as a dict; a dict with `absent` and
            `present` images, as paths or arrays; or your own Task or drawing function.
        overrides: Changes to the settings, as ["noise.sd=30"] or {"noise.sd": 30}.
        device: Where its images are drawn.

    Example:
        >>> task = data_gen.load_task("lumpy", {"noise.sd": 30})
        >>> task.size, task.location_count
        ((64, 64), 9)
    """
    try:
        device = torch.empty(0, device=device).device
    except (RuntimeError, TypeError, AssertionError):
        raise InputError(f"device {device!r} is not available: use cpu, cuda or cuda:N") from None
    if isinstance(task, Task) or (callable(task) and not isinstance(task, type)):
        require(not overrides, "overrides", "left out for a task that is already made", overrides)
        made = task if isinstance(task, SimulatedTask | Dataset | UserTask) else UserTask(task)
        return made.to(device)
    first, *others = Study(values := task_values(task, overrides)).conditions
    if others:
        raise InputError(f"these images are a study of {1 + len(others)} tasks: give it to assess")
    values = override(values, first.overrides, {})
    if isinstance(settings := image_settings(values), TaskSettings):
        made = SimulatedTask(settings, device)
    else:
        assert isinstance(settings, OwnImages)
        made = read_dataset(settings.images).to(device)
    made.name = made.name if isinstance(task, Mapping) else Path(task).stem
    made.training = {key: values[key] for key in TRAINING_SECTIONS if key in values}
    return made
