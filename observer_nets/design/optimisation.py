"""Optimising a chain for an observer, and judging the result afresh."""

import functools
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from data_gen import InputError, SimulatedTask
from data_gen.errors import require
from data_gen.settings import Overrides, assignments
from data_gen.task_file import task_values
from observer_nets.analysis.findings import Optimisation, Optimum
from observer_nets.analysis.optimum import conclude
from observer_nets.analysis.settings import EvaluationSettings
from observer_nets.design import searches
from observer_nets.design.objective import (
    EXACT,
    FORMAT_VERSION,
    RECORD,
    Objective,
    Record,
    default_figure,
)
from observer_nets.design.space import Box, Changes, Subset
from observer_nets.devices import choose_device, fast_cpu
from observer_nets.observers.ideal import LumpyIdealObserver, ideal_observer
from observer_nets.progress import Progress
from observer_nets.report.result import Result
from observer_nets.runs import sharing
from observer_nets.runs.plan import Plan
from observer_nets.runs.run import RUNS
from observer_nets.runs.sources import evaluate_sources
from observer_nets.storage.files import claimed, digest, folder_name, is_vacant
from observer_nets.training.defaults import prepare
from observer_nets.training.logger import Logger

FLAT = 1e-6  # of the figure, over the whole scan


@fast_cpu()
def optimise(
    task: Any,
    vary: Mapping[str, Any] | None = None,
    observers: Iterable[str] | None = None,
    *,
    choose: Mapping[str, int] | None = None,
    figure: str | None = None,
    out: str | Path | None = None,
    preset: str = "default",
    overrides: Overrides = (),
    seed: int = 0,
    overwrite: bool = False,
    progress: bool = True,
    **options: Any,
) -> Result:
    """Find the settings that are best for an observer, and test them against the task's own.

    Args:
        task: A built-in name, a task file or its contents. Its `ties` hold throughout.
        vary: Each setting's bounds, as {"imaging.width": (2, 14)}.
        observers: The first is the one to design for. Each other gives a second opinion.
        choose: In place of `vary`, how many to keep: {"lines": 16} in MRI, or {"views": 12} in CT.
        figure: What to maximise, such as "alroc" or "auc". By default the exact "snr" where that
            is all there is to know, and else the task's usual area.
        out: The folder, in which the same call resumes; by default, one in runs/.
        preset, overrides, seed, overwrite, progress: As for `train`.
        options: Those of `evaluate`, for the final test.

    Returns:
        The result of the runs `start` and `end`. Its `optimisation.best` has the settings.

    Example:
        >>> tie = {"ties": {"imaging.height": "40 * (imaging.width / 1.5) ** 2"}}
        >>> result = on.optimise("lumpy", {"imaging.width": (1, 9)}, ["ho"], overrides=tie)
        >>> 2 < result.optimisation.best["imaging.width"] < 8
        True
    """
    settings = EvaluationSettings().updated(options)
    require(bool(vary) != bool(choose), "vary", "given, or else `choose=`, but not both", vary)
    given = assignments(overrides)
    values, device = task_values(task, given), choose_device(settings.device)
    at = functools.cache(lambda: prepare(values, preset, (), device))

    def prepared(changes: Changes) -> Any:
        return prepare(values, preset, changes, device) if changes else at()

    def plan(changes: Changes, names: list[str], seed: int) -> Plan:
        return Plan(task, names, preset, [*given, *changes.items()], seed, str(device))

    first = prepared({})[0]
    require(isinstance(first, SimulatedTask), "task", "a simulated one", task)
    names = [str(name).lower() for name in observers or _default_observers(first)]
    require(len(choose or "x") == 1, "choose", "one setting with its count", choose)
    space = Box.of(first, vary) if vary else Subset.of(first, *next(iter((choose or {}).items())))
    start = {} if isinstance(space, Box) else space.at(space.usual()[0])
    for changes in space.corners() if isinstance(space, Box) else [start]:
        try:
            plan(changes, names, seed)
        except InputError as error:
            raise InputError(f"at {changes}, which the bounds allow: {error}") from None
    _refuse_no_effect(prepared, space)

    own = plan(start, names, seed + 1)
    request = digest(repr([own.values, names, space, figure, seed, settings]))
    folder = Path(out or RUNS / folder_name("optimise", own.name_parts[0], request))
    record = _record_in(folder, request, overwrite)
    with claimed(folder), Progress(progress) as bar:
        record.write(folder / RECORD)
        logger, optima = Logger(bar, folder), []
        try:
            for name in names:
                chosen = (figure if name == names[0] else None) or default_figure(first, name)
                objective = Objective(name, chosen, prepared, record, logger, seed, settings)
                centre = space.at([0.5] * len(space)) if isinstance(space, Box) else start
                if sharing.shared_observers(shared := plan(centre, [name], seed), [centre] * 9):
                    objective.donors = sharing.donors(shared, name, folder, bar, overwrite=True)
                optima.append(_optimum(objective, space, first))
        finally:
            logger.close()
        designs = {"start": start, "end": optima[0].best}
        designs |= {
            f"best-for-{x.observer}": x.best for x in optima[1:] if x.best != designs["end"]
        }
        for name, changes in designs.items():
            bar.note(f"Training afresh: {name}")
            fresh = plan(changes, names, seed + 1)
            fresh.run(folder / name, not fresh.is_in(folder / name), bar)
    sources = {name: folder / name for name in designs}
    result = evaluate_sources(sources, names, settings, progress, folder)
    best = {key: x for key, x in optima[0].best.items() if x is not None}
    result.optimisation = Optimisation(best, optima, str(folder))
    result.conclusion = conclude(result)
    return result


def _default_observers(task: SimulatedTask) -> list[str]:
    try:
        exact = not any(isinstance(x, LumpyIdealObserver) for x in ideal_observer(task).modules())
    except InputError:
        exact = False
    return ["ideal" if exact and not task.chain.processing else "cnn", "ho"]


def _refuse_no_effect(prepared: Any, space: Box | Subset) -> None:
    for index, each in enumerate(space) if isinstance(space, Box) else ():
        points = (np.where(np.arange(len(space)) == index, end, 0.5) for end in (0, 1))
        tasks = [prepared(space.at(point))[0] for point in points]
        if tasks[0].sample(4, split="train").images.equal(tasks[1].sample(4, split="train").images):
            raise InputError(f"`vary=`: {each.key} does not change the images")


def _record_in(folder: Path, request: str, overwrite: bool) -> Record:
    if not (folder / RECORD).is_file():
        if not is_vacant(folder):
            raise InputError(f"`out=`: {folder} is in use and is not an optimisation's folder")
    elif (earlier := Record.read(folder / RECORD, FORMAT_VERSION)).request == request:
        return earlier
    elif not overwrite:
        raise InputError(
            f"{folder} holds another optimisation: choose another `out=`, or add `overwrite=`"
        )
    return Record(format_version=FORMAT_VERSION, request=request)


def _optimum(objective: Objective, space: Box | Subset, task: SimulatedTask) -> Optimum:
    exact, tried = objective.figure == EXACT, list[Changes]()

    def trial(changes: Changes, gradients: bool = False) -> Any:
        tried.append(changes)
        return objective(changes, gradients)

    if isinstance(space, Subset):
        searches.best_subset(lambda members: trial(space.at(members)).value, space, exact)
        tried = [each for each in tried if len(each[space.key]) == space.count]
    else:
        points = searches.scan(len(space))
        scanned = np.array([trial(space.at(point)).value for point in points])
        _refuse_flat(scanned, objective, exact)
        start = points[scanned.argmax()]
        gradients = not any(x.whole for x in space) and objective.has_gradients(space.at(start))

        def value(point: np.ndarray) -> Any:
            found = trial(space.at(point), gradients)
            slopes = [each.slope(x) for each, x in zip(space, point, strict=True)]
            return (found.value, np.multiply(found.slopes, slopes)) if gradients else found.value

        searches.climb(value, start, gradients, exact)
    path = [objective(each) for each in {repr(each): each for each in tried}.values()]
    best = max(path, key=lambda each: each.value).settings
    return Optimum(
        objective.observer, objective.figure or _usual_area(task), best,
        space.on_bounds(best) if isinstance(space, Box) else {},
        [each.settings for each in path], [each.value for each in path],
    )  # fmt: skip


def _usual_area(task: SimulatedTask) -> str:
    localizes = task.search or task.location_count > 1
    return (
        "afroc" if task.lesions else "aeroc" if task.estimate else "alroc" if localizes else "auc"
    )


def _refuse_flat(values: np.ndarray, objective: Objective, exact: bool) -> None:
    whose = f"{objective.observer}'s figure"
    if not exact and (values >= 1).sum() > 1:
        raise InputError(
            f"{whose} reaches 1 within the bounds, so it has no single optimum. Narrow them, "
            "weaken the signal, or tie a cost to the setting"
        )
    if np.ptp(values) <= FLAT * np.abs(values).max():
        raise InputError(f"{whose} is flat within the bounds, at {values[0]:.4g}")
