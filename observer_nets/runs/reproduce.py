"""The commands that repeat an evaluation in an empty folder. They name no folder of the user's."""

import dataclasses
import json
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from observer_nets.analysis.settings import EvaluationSettings
from observer_nets.report.section import Recipe


def recipe(
    sources: Mapping[str, Path],
    observers: Sequence[str] | None,
    settings: EvaluationSettings,
    plugins: Sequence[Path] = (),
) -> Recipe:
    lines, made_with, needed = list[str](), dict[str, None](), [x.name for x in plugins]
    places = {name: _relative(name) for name in sources}
    shared = [f"--plugin={x.name}" for x in plugins]
    for name, path in sources.items():
        if path.is_file():
            places[name] = places[name] if "/" in name else _relative(path.name)
            needed.append(places[name])
    if folders := {name: path for name, path in sources.items() if path.is_dir()}:
        from observer_nets.runs.retraining import Files, Retraining  # tables need no torch

        trainings = {name: Retraining(path) for name, path in folders.items()}
        files = Files([path for each in trainings.values() for path in each.paths()])
        needed += files.names()
        for number, (name, training) in enumerate(trainings.items(), 1):
            task, (text, options) = f"task-{number}.yaml", training.told(files)
            command = ["observer-nets", "train", "--task", task, *options, *shared]
            lines += [
                f"cat > {task} <<'END'\n{text}END",
                shlex.join([*command, "--out", places[name]]),
            ]
            made_with |= dict.fromkeys(training.made_with)
    options = [f"--observers={','.join(observers)}"] if observers else []
    options += [*_options(settings, needed), *shared, "--out", "report"]
    lines.append(shlex.join(["observer-nets", "evaluate", *places.values(), *options]))
    return Recipe("\n".join(lines), [*dict.fromkeys(needed)], [*made_with])


def _options(settings: EvaluationSettings, needed: list[str]) -> Iterator[str]:
    for field in dataclasses.fields(settings):
        value: Any = getattr(settings, field.name)
        flag = f"--{field.name.replace('_', '-')}"
        if value is None or value is field.default or str(value) == str(field.default):
            continue
        if field.name == "overrides":
            pairs = value.items() if isinstance(value, Mapping) else value
            texts = (x if isinstance(x, str) else f"{x[0]}={json.dumps(x[1])}" for x in pairs)
            yield from (f"--set={text}" for text in texts)
        elif field.name == "algorithm":
            yield from (f"{flag}={name}" for name in value)
        elif field.name == "ignore":
            needed.append(Path(value).name if isinstance(value, str | Path) else "ignored.csv")
            yield f"{flag}={needed[-1]}"
        elif np.ndim(value):
            yield f"{flag}={','.join(map(str, value))}"
        else:
            yield flag if value is True else f"{flag}={value}"


def _relative(name: str) -> str:
    return re.sub(r"^(?=-)", "./", name.lstrip("/"))
