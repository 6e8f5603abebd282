"""From runs on disk to systems that can be analysed: checked first, then scored."""

import shlex
from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from data_gen import InputError
from data_gen.settings import as_yaml
from data_gen.task_file import file_entries
from observer_nets import roc
from observer_nets.analysis.system import Convergence, Reading, Swept, System
from observer_nets.devices import blaming_memory_on, choose_device
from observer_nets.evaluation import score, usable_cases
from observer_nets.observers import UNTRAINED, Observer
from observer_nets.observers.ideal.lumpy import AGREEMENT, LumpyIdealObserver
from observer_nets.pictures import task_pictures, tiled
from observer_nets.progress import Progress
from observer_nets.runs import SETTINGS, Run
from observer_nets.series import Series
from observer_nets.storage import PARTIAL, digest

DEFAULT_CASES = 10_000
SCORES = f"{PARTIAL}scores-"


@dataclass(frozen=True)
class Protocol:
    """How observers are tested."""

    observers: Sequence[str] | None = None
    cases: int | None = None
    test_seed: int | None = None
    paired: bool = False  # whether different files hold the same cases
    priors: Sequence[float] | None = None
    tolerance: float | None = None
    mcmc_rounds: int = LumpyIdealObserver.rounds
    device: str = "auto"


def open_trials(folder: Path, name: str, protocol: Protocol, alone: bool = True) -> list["Trial"]:
    """One for a run or for repeats, and one for each point of a sweep. Points are named after
    their setting, and unless the sweep is evaluated alone, after it too."""
    series = Series.find(folder)
    if not series:
        return [_trial(name, [Run.open(folder)], protocol)]
    if not series.key:
        return [_trial(name, series.runs(folder)[0], protocol)]
    return [
        _trial(
            point.name if alone else f"{name}/{point.name}",
            runs,
            protocol,
            Swept(name, series.key, point.value),
        )
        for point, runs in zip(series.points, series.runs(folder), strict=True)
    ]


def forget_scores(scratch: Path) -> None:
    for path in scratch.glob(f"{SCORES}*"):
        path.unlink(missing_ok=True)


def _trial(
    name: str, runs: Sequence[Run], protocol: Protocol, swept: Swept | None = None
) -> "Trial":
    return (SimulatedTrial if runs[0].is_simulated else ImageTrial)(name, runs, protocol, swept)


class Trial(ABC):
    """One system's trainings, ready to be judged on the same cases."""

    def __init__(
        self, name: str, runs: Sequence[Run], protocol: Protocol, swept: Swept | None = None
    ) -> None:
        self._name, self._runs, self._protocol, self._swept = name, runs, protocol, swept
        if any(run.settings() != runs[0].settings() for run in runs):
            raise InputError(f"the repeats of {name} were trained with different settings")
        self._wanted = protocol.observers or [*reversed(runs[0].record.observers)]
        if not self._wanted:
            raise InputError(f"{runs[0].folder} holds no observer")
        locations = self._prepare()
        self._location_count = len(locations)
        tolerance = protocol.tolerance
        near = None if tolerance is None else roc.DecisionRule.within(tolerance, locations)
        self._rule = roc.DecisionRule(protocol.priors, near)
        try:
            priors = self._rule.probabilities(len(locations)).tolist()
        except ValueError as error:
            raise InputError(f"--priors: {error}") from None
        self._facts: dict[str, object] = {"priors": priors} if protocol.priors else {}
        self._facts |= {} if tolerance is None else {"tolerance": tolerance}

    @abstractmethod
    def _prepare(self) -> np.ndarray:
        """Open and check all that is needed, and give the locations [J, 2]."""

    @abstractmethod
    def carry_out(self, progress: Progress, scratch: Path | None = None) -> System:
        """With a scratch folder, the same call after an interruption carries on."""

    def _reading(
        self,
        name: str,
        scores: Sequence[np.ndarray],
        truth: np.ndarray,
        cases: Hashable,
        **relations: Any,
    ) -> Reading:
        ratings = [replace(self._rule.ratings(each, truth), **relations) for each in scores]
        training = [run.record.observers.get(name, {}) for run in self._runs]
        return Reading(ratings, cases, list(scores), list(training))

    def _system(
        self,
        readings: dict[str, Reading],
        pictures: dict[str, np.ndarray],
        observers: Mapping[str, Observer],
    ) -> System:
        for name, observer in observers.items():
            pictures |= {
                f"{name} {title}": tiled(x).numpy() for title, x in observer.exhibits().items()
            }
        return System(
            self._name,
            readings,
            localizes=self._location_count > 1,
            rule=self._rule,
            facts=self._facts,
            swept=self._swept,
            settings=_shown_settings(self._runs[0]),
            commands=[_training_command(run) for run in self._runs],
            pictures=pictures,
        )


class SimulatedTrial(Trial):
    def _prepare(self) -> np.ndarray:
        runs, protocol = self._runs, self._protocol
        # The task is on the CPU, so the test images are the same whatever the device.
        self._task, device = runs[0].task(), choose_device(protocol.device)
        self._observers = {
            name: [
                run.observer(name).to(device) for run in (runs[:1] if name in UNTRAINED else runs)
            ]
            for name in self._wanted
        }
        for observer, *_ in self._observers.values():
            if isinstance(observer, LumpyIdealObserver):
                observer.rounds = protocol.mcmc_rounds
        cases = DEFAULT_CASES if protocol.cases is None else protocol.cases
        self._cases = usable_cases(self._task, len(self._observers) * len(runs), cases)
        return np.array(self._task.settings.locations)

    def carry_out(self, progress: Progress, scratch: Path | None = None) -> System:
        task, seed = self._task, self._protocol.test_seed or 0
        flat = {
            f"{name}#{repeat}": observer
            for name, repeats in self._observers.items()
            for repeat, observer in enumerate(repeats, 1)
        }
        identity = [self._protocol, *((run.record, run.settings()) for run in self._runs)]
        kept_in = scratch and scratch / f"{SCORES}{digest(repr(identity))}"
        with blaming_memory_on("--cases"):
            scores = score(task, flat, self._cases, seed, progress, kept_in)

        objects = task.settings.model_dump_json(
            include={"size", "background", "signal", "locations"}
        )
        groups, readings, start = task.groups(self._cases, seed), {}, 0
        self._facts["test_seed"] = seed
        if groups is not None:
            count = len(np.unique(groups))
            self._facts["notes"] = [
                f"They share {count:,} independent backgrounds, kept for the test."
            ]
        for name, repeats in self._observers.items():
            own, errors = scores.values[start : start + len(repeats)], scores.errors[start]
            start += len(repeats)
            readings[name] = self._reading(
                name, list(own), scores.truth, (objects, seed), group=groups
            )
            if not np.isnan(errors).any():
                readings[name] = replace(
                    readings[name], convergence=Convergence.of(errors, AGREEMENT)
                )
        pictures = {k: v.numpy() for k, v in task_pictures(task, self._runs[0].record.seed).items()}
        system = self._system(readings, pictures, {k: v[0] for k, v in self._observers.items()})
        noise = (task.size, task.location_count, seed) if groups is None else None
        return replace(system, random_numbers=noise)


class ImageTrial(Trial):
    """The scores were made in training, so the user's files are not needed."""

    def _prepare(self) -> np.ndarray:
        self._tested = self._runs[0].tested()
        self._scores = {name: [run.scores(name) for run in self._runs] for name in self._wanted}
        return self._tested.locations

    def carry_out(self, progress: Progress, scratch: Path | None = None) -> System:
        tested, first = self._tested, self._runs[0]
        related = len(np.unique(tested.group)) < len(tested.group)
        relations = {
            "group": tested.group if related else None,
            "fold": tested.fold if tested.fold.any() else None,
        }
        origin = None if self._protocol.paired else str(tested.origin)
        cases = (
            origin,
            *(each.tobytes() for each in (tested.row, tested.truth, tested.group, tested.fold)),
        )
        readings = {
            name: self._reading(name, scores, tested.truth, cases, **relations)
            for name, scores in self._scores.items()
        }
        self._facts["notes"] = first.record.notes
        if self._protocol.cases is not None or self._protocol.test_seed is not None:
            unused = "--cases and --test-seed do not apply to your own images."
            self._facts["notes"] = [*first.record.notes, unused]
        return self._system(
            readings, tested.pictures, {name: first.observer(name) for name in readings}
        )


def _shown_settings(run: Run) -> str:
    """A report is sent on, and the folders of a user's files can name people."""
    settings = run.settings()
    for section, key in file_entries(settings):
        section[key] = f"…/{Path(section[key]).name}"
    return as_yaml(settings)


def _training_command(run: Run) -> str:
    options = ["--task", str(run.folder / SETTINGS), "--seed", str(run.record.seed)]
    return shlex.join(
        ["observer-nets", "train", *options, "--observers", ",".join(run.record.observers)]
    )
