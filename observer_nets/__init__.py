"""Ideal-observer approximations for signal detection and localization."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from observer_nets.observers import Observer

__version__ = "0.3.0"
__all__ = ["load", "train"]


def load(run: str | Path, observer: str, device: str = "cpu") -> "Observer":
    """A trained observer from a run's folder: a torch.nn.Module from images to scores [N, J]."""
    from observer_nets.runs import Run  # here, so that observer_nets.roc does not import torch

    return Run.open(Path(run)).observer(observer).to(device)


def train(
    task: str | Path | Mapping[str, Any],
    observers: Iterable[str] | None = None,
    *,
    out: str | Path | None = None,
    preset: str = "default",
    overrides: Sequence[str] = (),
    seed: int = 0,
    device: str = "auto",
    overwrite: bool = False,
) -> Path:
    """What the command `train` does. Returns the run's folder.

    `task` is a built-in name, a task file, or a mapping such as {"absent": …, "present": …}.
    """
    from observer_nets.devices import fast_cpu
    from observer_nets.planning import plan

    job = plan(task, observers, preset, overrides, seed, device)
    folder = Path(out) if out else job.default_folder()
    with fast_cpu():
        job.run(folder, overwrite)
    return folder
