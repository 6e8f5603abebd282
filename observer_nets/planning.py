"""From what a user asks for to the job that does it."""

import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from data_gen import InputError
from data_gen.task_file import find_task, read_task_file
from observer_nets.image_job import ImageJob
from observer_nets.job import Job
from observer_nets.series_job import SeriesJob
from observer_nets.simulation_job import SimulationJob
from observer_nets.training.defaults import PRESETS


def plan(
    task: str | Path | Mapping[str, Any],
    observers: Iterable[str] | None = None,
    preset: str = "default",
    overrides: Sequence[str] = (),
    seed: int = 0,
    device: str = "auto",
    regions: Sequence[tuple[float, float, int]] = (),
    sweep: str | None = None,
    repeats: int = 1,
    part: tuple[int, int] | None = None,
) -> Job | SeriesJob:
    """`task` is a built-in name, a task file, or the settings of a user's images."""
    if preset not in PRESETS:
        raise InputError(f"unknown preset {preset!r}: choose from {', '.join(PRESETS)}")
    values = (
        {"images": {k: str(v) if isinstance(v, Path) else v for k, v in task.items()}}
        if isinstance(task, Mapping)
        else read_task_file(find_task(task))
    )
    if len(regions) == 1:
        values["images"]["roi"] = regions[0]
    elif regions and sweep:
        raise InputError("--sweep cannot be combined with more than one --roi")
    elif regions:
        sweep = "images.roi=" + json.dumps(regions)[1:-1]
    several = sweep is not None or repeats != 1

    def make_job(changes: Sequence[str] = (), repeat: int = 0) -> Job:
        shared = observers, preset, [*overrides, *changes], seed + repeat, device
        if "images" in values:
            return ImageJob(values, *shared, regions, keep_images=not several)
        return SimulationJob(str(task), *shared)

    if several:
        return SeriesJob(make_job, sweep, repeats, part or (1, 1))
    if part:
        raise InputError("--part needs --sweep, --repeats or several --roi")
    return make_job()
