"""The task file and the options from which a run's or a sweep's folder is trained again."""

import copy
import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from data_gen.task_file import FILE_KEYS, TRAINING_SECTIONS, file_entries
from observer_nets.runs.run import Run
from observer_nets.runs.sweep import Sweep
from observer_nets.storage.records import as_yaml


class Files:
    """Short names for a user's paths. A report is sent on, and folders can name people."""

    def __init__(self, paths: Sequence[str]) -> None:
        parts = {path: _head_and_tail(path) for path in paths}
        heads = [*dict.fromkeys(head for head, _ in parts.values())]
        clash = len({tail for _, tail in parts.values()}) < len(set(parts.values()))
        self._names = {
            path: f"data-{heads.index(head) + 1}/" * clash + tail
            for path, (head, tail) in parts.items()
        }

    def __call__(self, path: str) -> str:
        return self._names[path]

    def names(self) -> list[str]:
        return list(self._names.values())


def _head_and_tail(path: str) -> tuple[tuple[str, ...], str]:
    """The tail is the last name, or all from the first that is a pattern."""
    parts = Path(path).parts or (".",)
    at = next((n for n, part in enumerate(parts) if re.search(r"[*?{]", part)), len(parts) - 1)
    return parts[:at], "/".join(parts[at:])


class Retraining:
    def __init__(self, folder: Path) -> None:
        sweep = Sweep.find(folder)
        points = sweep.runs(folder) if sweep else [[Run.open(folder)]]
        runs = [run for point in points for run in point]
        self.made_with = [
            f"{', '.join(map(' '.join, run.record.versions.items()))}; device: {run.record.device}"
            for run in runs
        ]
        self._values, self._sweeps = runs[-1].settings(), dict[str, list[Any]]()
        self._options = ["--seed", str(runs[0].record.seed)]
        if len({tuple(run.record.observers) for run in runs}) == 1:
            self._options += ["--observers", ",".join(runs[0].record.observers)]
        if sweep:
            self._add_sweep(sweep, [point[0].settings() for point in points])

    def paths(self) -> Iterator[str]:
        yield from (section[key] for section, key in file_entries(self._values))
        for key, values in self._sweeps.items():
            yield from (x for x in values if _is_path(key, x))

    def told(self, files: Files) -> tuple[str, list[str]]:
        """The text of the task file, and the options of `train`."""
        values, options = copy.deepcopy(self._values), list(self._options)
        for section, key in file_entries(values):
            section[key] = files(section[key])
        for key, swept in self._sweeps.items():
            named = [files(x) if _is_path(key, x) else x for x in swept]
            options += ["--sweep", f"{key}={json.dumps(named, separators=(',', ':'))[1:-1]}"]
        return as_yaml(values), options

    def _add_sweep(self, sweep: Sweep, each: list[dict[str, Any]]) -> None:
        for point in sweep.points:
            given = {sweep.key: point.value} if point.settings is None else point.settings
            for key, value in given.items():
                is_setting = key and key != "stage" and key.partition(".")[0] in self._values
                if key and is_setting and value not in self._sweeps.setdefault(key, []):
                    self._sweeps[key].append(value)
        if sweep.images:
            self._values["images"] = sweep.images
        if "stage" in (sweep.points[0].settings or ()):
            self._options.append("--stages")
        if (repeats := len(sweep.points[0].folders)) > 1:
            self._options += ["--repeats", str(repeats)]
        # A default that differs between the points is left to be worked out again.
        keys = [key for key in TRAINING_SECTIONS if key in self._values]
        training = _shared([{key: values[key] for key in keys} for values in each])
        if any(training[key] != self._values[key] for key in keys):
            self._values = {key: x for key, x in self._values.items() if key not in keys}
            self._values |= training | {"presets": {sweep.preset: training}}
            self._options += ["--preset", sweep.preset]


def _shared(each: list[dict[str, Any]]) -> dict[str, Any]:
    columns: dict[str, Any] = {key: [values.get(key) for values in each] for key in each[0]}
    return {
        key: _shared(own) if nested else own[0]
        for key, own in columns.items()
        if (nested := all(isinstance(x, dict) for x in own)) or own.count(own[0]) == len(own)
    }


def _is_path(key: str, value: Any) -> bool:
    return "." in key and key.rpartition(".")[2] in FILE_KEYS and "/" in str(value)
