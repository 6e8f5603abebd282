"""Finding and reading task files."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import torch

from data_gen.errors import InputError
from data_gen.settings import override, read_yaml, validate
from data_gen.simulation import SimulatedTask, TaskSettings

# A wheel carries configs/ inside this package; a checkout has it at the top level.
_PACKAGED = Path(__file__).parent / "configs"
CONFIGS = _PACKAGED if _PACKAGED.is_dir() else Path(__file__).parents[1] / "configs"

# Sections of a task file that say how to train, and do not change the images.
TRAINING_SECTIONS = ("ho", "jcqo", "cnn", "presets")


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


def load_task(
    task: str | Path, overrides: Iterable[str] = (), device: torch.device | str = "cpu"
) -> SimulatedTask:
    """A built-in task by name, or a task file, with overrides such as "noise.sd=30"."""
    return task_from(override(TaskSettings, read_yaml(find_task(task)), overrides), device)


def task_from(values: Mapping[str, Any], device: torch.device | str = "cpu") -> SimulatedTask:
    """The task that the contents of a task file describe."""
    about_images = {key: value for key, value in values.items() if key not in TRAINING_SECTIONS}
    return SimulatedTask(validate(TaskSettings, about_images), device)
