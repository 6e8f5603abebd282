"""Ideal-observer approximations for signal detection and localization."""

from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from observer_nets.observers import Observer

__version__ = "0.1.0"
__all__ = ["load"]


def load(run: str | Path, observer: str, device: str = "cpu") -> "Observer":
    """A trained observer from a run's folder: a torch.nn.Module from images to scores [N, J]."""
    from observer_nets.runs import Run  # here, so that observer_nets.roc does not import torch

    return Run.open(Path(run)).observer(observer).to(device)
