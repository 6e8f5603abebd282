"""From runs on disk to systems that can be analysed: checked first, then scored."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from data_gen import InputError, SimulatedTask
from observer_nets import roc
from observer_nets.analysis.system import Convergence, Reading, System
from observer_nets.devices import choose_device
from observer_nets.evaluation import score, usable_cases
from observer_nets.observers import UNTRAINED
from observer_nets.observers.ideal.lumpy import AGREEMENT, LumpyIdealObserver
from observer_nets.pictures import task_pictures, tiled
from observer_nets.progress import Progress
from observer_nets.runs import SETTINGS, Run
from observer_nets.series import Series
from observer_nets.storage import PARTIAL, digest

SCORES = f"{PARTIAL}scores-"


@dataclass(frozen=True)
class Protocol:
    """How observers are tested."""

    observers: Sequence[str] | None = None
    cases: int = 10_000
    test_seed: int = 0
    priors: Sequence[float] | None = None
    tolerance: float | None = None
    mcmc_rounds: int = LumpyIdealObserver.rounds
    device: str = "auto"


def open_trials(folder: Path, name: str, protocol: Protocol, alone: bool = True) -> list["Trial"]:
    """One for a run or for repeats, and one for each point of a sweep. Points are named after
    their setting, and unless the sweep is evaluated alone, after it too."""
    series = Series.find(folder)
    if not series:
        return [Trial(name, [Run.open(folder)], protocol)]
    if not series.key:
        return [Trial(name, series.runs(folder)[0], protocol)]
    return [
        Trial(
            point.name if alone else f"{name}/{point.name}",
            runs,
            protocol,
            (series.key, point.value),
        )
        for point, runs in zip(series.points, series.runs(folder), strict=True)
    ]


def forget_scores(scratch: Path) -> None:
    for path in scratch.glob(f"{SCORES}*"):
        path.unlink(missing_ok=True)


class Trial:
    """One system's trainings, ready to be scored on the same cases."""

    def __init__(
        self,
        name: str,
        runs: Sequence[Run],
        protocol: Protocol,
        swept: tuple[str, object] | None = None,
    ) -> None:
        self.name, self._runs, self._protocol, self._swept = name, runs, protocol, swept
        # The task is on the CPU, so the test images are the same whatever the device.
        self._task, device = runs[0].task(), choose_device(protocol.device)
        if any(run.settings() != runs[0].settings() for run in runs):
            raise InputError(f"the repeats of {name} were trained with different settings")
        self._observers = {
            each: [
                run.observer(each).to(device) for run in (runs[:1] if each in UNTRAINED else runs)
            ]
            for each in protocol.observers or reversed(runs[0].record.observers)
        }
        for observer, *_ in self._observers.values():
            if isinstance(observer, LumpyIdealObserver):
                observer.rounds = protocol.mcmc_rounds
        self._cases = usable_cases(self._task, len(self._observers) * len(runs), protocol.cases)
        self._rule = _rule(self._task, protocol)

    def carry_out(self, progress: Progress, scratch: Path | None = None) -> System:
        """With a scratch folder, the same call after an interruption carries on."""
        protocol, first = self._protocol, self._runs[0]
        flat = {
            f"{name}#{repeat}": observer
            for name, repeats in self._observers.items()
            for repeat, observer in enumerate(repeats, 1)
        }
        identity = [protocol, *((run.record, run.settings()) for run in self._runs)]
        kept_in = scratch and scratch / f"{SCORES}{digest(repr(identity))}"
        scores = score(self._task, flat, self._cases, protocol.test_seed, progress, kept_in)

        settings, readings, start = self._task.settings, {}, 0
        objects = settings.model_dump_json(include={"size", "background", "signal", "locations"})
        for name, repeats in self._observers.items():
            own, errors = scores.values[start : start + len(repeats)], scores.errors[start]
            start += len(repeats)
            readings[name] = Reading(
                [self._rule.ratings(values, scores.truth) for values in own],
                cases=(objects, protocol.test_seed, self._cases),
                scores=list(own),
                training=[run.record.observers.get(name, {}) for run in self._runs],
                convergence=None if np.isnan(errors).any() else Convergence.of(errors, AGREEMENT),
            )
        return System(
            self.name,
            readings,
            localizes=self._task.location_count > 1,
            rule=self._rule,
            facts={"test_seed": protocol.test_seed, **self._decision_facts()},
            swept=self._swept,
            random_numbers=(settings.size, self._task.location_count, protocol.test_seed),
            settings=(first.folder / SETTINGS).read_text(encoding="utf-8"),
            commands=[_training_command(run) for run in self._runs],
            pictures=self._pictures(),
        )

    def _decision_facts(self) -> dict[str, object]:
        facts: dict[str, object] = {}
        if self._protocol.priors:
            facts["priors"] = self._rule.probabilities(self._task.location_count).tolist()
        if self._protocol.tolerance is not None:
            facts["tolerance"] = self._protocol.tolerance
        return facts

    def _pictures(self) -> dict[str, np.ndarray]:
        pictures = task_pictures(self._task, self._runs[0].record.seed)
        for name, (observer, *_) in self._observers.items():
            pictures |= {f"{name} {title}": tiled(x) for title, x in observer.exhibits().items()}
        return {title: picture.numpy() for title, picture in pictures.items()}


def _rule(task: SimulatedTask, protocol: Protocol) -> roc.DecisionRule:
    tolerance = protocol.tolerance
    near = (
        None if tolerance is None else roc.DecisionRule.within(tolerance, task.settings.locations)
    )
    rule = roc.DecisionRule(protocol.priors, near)
    try:
        rule.probabilities(task.location_count)
    except ValueError as error:
        raise InputError(f"--priors: {error}") from None
    return rule


def _training_command(run: Run) -> str:
    options = ["--task", str(run.folder / SETTINGS), "--seed", str(run.record.seed)]
    return shlex.join(
        ["observer-nets", "train", *options, "--observers", ",".join(run.record.observers)]
    )
