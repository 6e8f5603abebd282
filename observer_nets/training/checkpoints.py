"""Work in progress, kept so that an interrupted training can resume.

A resumed run goes through the same steps again. Each long step first looks here for what it did
before, so no step needs to know where the run stopped.
"""

import time
from pathlib import Path
from typing import Any

import torch

from observer_nets.storage.records import load_tensors, save_tensors

SECONDS_BETWEEN_SAVES = 15
State = dict[str, Any]


class Checkpointer:
    """The checkpoints of one training. Without a folder it keeps nothing."""

    def __init__(self, folder: Path | None = None, prefix: str = "") -> None:
        self._folder, self._prefix = folder, prefix
        self._saved = time.monotonic()

    def within(self, name: str) -> "Checkpointer":
        return Checkpointer(self._folder, f"{self._prefix}{name}.")

    def load(self, key: str) -> State | None:
        path = self._path(key)
        return load_tensors(path) if path and path.exists() else None

    def save(self, key: str, state: State) -> None:
        if path := self._path(key):
            path.parent.mkdir(exist_ok=True)
            save_tensors(state, path)
        self._saved = time.monotonic()

    @property
    def is_due(self) -> bool:
        return time.monotonic() - self._saved > SECONDS_BETWEEN_SAVES

    def resume(self, key: str, module: torch.nn.Module) -> list[Any]:
        """For a module that is filled in part by part: the records of the parts already done."""
        state = self.load(key)
        if state:
            module.load_state_dict(state["weights"])
        return state["records"] if state else []

    def save_if_due(self, key: str, module: torch.nn.Module, records: list[Any]) -> None:
        if self.is_due:
            self.save(key, {"weights": module.state_dict(), "records": records})

    def _path(self, key: str) -> Path | None:
        return self._folder and self._folder / f"{self._prefix}{key}.pt"
