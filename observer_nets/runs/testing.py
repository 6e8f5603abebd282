"""From runs on disk to systems: all are opened first, and then measured."""

import dataclasses
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from data_gen import InputError, Task
from data_gen.settings import Overrides, assignments
from observer_nets.analysis.findings import Swept
from observer_nets.analysis.settings import EvaluationSettings
from observer_nets.analysis.system import System
from observer_nets.devices import fast_cpu
from observer_nets.evaluation import measure
from observer_nets.observers import Observer
from observer_nets.observers.ideal import LumpyIdealObserver
from observer_nets.progress import Progress
from observer_nets.runs.run import REGIONS, Run
from observer_nets.runs.sweep import Sweep
from observer_nets.storage.files import PARTIAL, digest
from observer_nets.training.registry import method_of

SCORES = f"{PARTIAL}scores-"


@fast_cpu()
def measure_folders(
    folders: dict[str, Path],
    wanted: Sequence[str] | None,
    settings: EvaluationSettings,
    tables: int,
    visible: bool,
    scratch: Path | None,
) -> dict[str, list[System]]:
    """Each folder's systems. A sweep's points are named after their setting, and unless the sweep
    is evaluated alone, after it too. `tables` is how many are evaluated beside the folders."""
    alone = len(folders) + tables == 1
    opened = [
        (source, name, fields, runs, *_tested(name or source, runs, wanted, settings.overrides))
        for source, folder in folders.items()
        for name, fields, runs in _points(folder, source)
    ]
    if not (wanted or tables or settings.overrides) and len(opened) > 1:
        _add_ideal([(runs[0], observers) for *_, runs, _, observers in opened])
    found: dict[str, list[System]] = {source: [] for source in folders}
    with Progress(visible) as progress:
        for source, name, fields, runs, task, observers in opened:
            identity = [settings, [*observers], *((run.record, run.settings()) for run in runs)]
            checkpoint = scratch and scratch / f"{SCORES}{digest(repr(identity))}"
            system = measure(name, observers, task, settings, progress, checkpoint)
            if settings.overrides:
                changes = ", ".join(f"{k}={v}" for k, v in assignments(settings.overrides))
                note = f"The test has {changes}, in place of the settings of the training."
                notes = [*(system.facts["notes"] or ()), note]
                system = dataclasses.replace(system, facts={**system.facts, "notes": notes})
            picture = runs[0].folder / REGIONS
            system = dataclasses.replace(
                system, **fields,
                regions=picture.read_bytes if picture.exists() else None,
            )  # fmt: skip
            named = dataclasses.replace(system, name=name or source)
            found[source].append(named if alone else system.within(source))
    for path in scratch.glob(f"{SCORES}*") if scratch else ():
        path.unlink(missing_ok=True)
    return found


def _points(folder: Path, source: str) -> Iterator[tuple[str, dict[str, Any], list[Run]]]:
    """Each one's name within the folder, the fields of its System that place it, and its runs."""
    if not (sweep := Sweep.find(folder)):
        yield "", {}, [Run.open(folder)]
        return
    for point, runs in zip(sweep.points, sweep.runs(folder), strict=True):
        swept = Swept(source, sweep.key, point.value) if sweep.key else None
        fields = {"swept": swept, "place": sweep.settings_of(point), "study_notes": sweep.notes}
        yield point.name, fields, runs


def _tested(
    name: str, runs: Sequence[Run], wanted: Sequence[str] | None, overrides: Overrides | None
) -> tuple[Task | None, dict[str, list[Observer]]]:
    """The task and its observers. With another signal, only those that can take it on."""
    first = runs[0]
    if not overrides:
        return first.task, _observers(name, runs, wanted)
    keys = {key.partition(".")[0] for key, _ in assignments(overrides)}
    if not first.task or not keys <= {"signal", "locations"}:
        raise InputError(
            "only the signal and the locations of a simulated task can be changed after training"
        )
    task, observers = first.task_with(overrides), dict[str, list[Observer]]()
    for each in map(str.lower, wanted or reversed(first.record.observers)):
        if (method := method_of(each)).any_signal:
            observers |= _observers(name, runs, [each])
        elif each == "ho" or not method.needs_training:
            observers[each] = [first.fitter_for(task).fit(each, method)]
        elif wanted:
            raise InputError(f"{each} has learned one signal. Train it again, or use score-io")
    if not observers:
        raise InputError(f"{first.folder} holds no observer that can take on another signal")
    return task, observers


def _observers(
    name: str, runs: Sequence[Run], wanted: Sequence[str] | None
) -> dict[str, list[Observer]]:
    first = runs[0]
    if any(run.settings() != first.settings() for run in runs):
        raise InputError(f"the repeats of {name} were trained with different settings")
    if not (names := [each.lower() for each in wanted or reversed(first.record.observers)]):
        raise InputError(f"{first.folder} holds no observer")
    return {
        each: [run.observer(each) for run in (runs[:1] if first.is_rebuilt(each) else runs)]
        for each in names
    }


def _add_ideal(points: Sequence[tuple[Run, dict[str, list[Observer]]]]) -> None:
    """Systems are best ranked by the ideal observer. Add it if none of them needs Markov chains."""
    try:
        ideals = [run.observer("ideal") for run, _ in points]
    except InputError:  # a user's images, or a task with no exact method
        return
    if not any(isinstance(x, LumpyIdealObserver) for ideal in ideals for x in ideal.modules()):
        for (_, observers), ideal in zip(points, ideals, strict=True):
            observers.setdefault("ideal", [ideal])
