"""Testing observers on the same cases, in memory."""

import contextlib
import copy
import functools
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch

from data_gen import ClassStatistics, SimulatedTask, Task, load_task
from data_gen.errors import InputError, require
from data_gen.imaging.noise.estimated import EstimatedNoise
from data_gen.io.dataset import Dataset
from data_gen.io.grouping import with_drift
from data_gen.io.similarity import overlap
from data_gen.pictures import grey, tiled
from data_gen.task import CaseSet
from data_gen.unknowns import DATASET_TOLERANCE, POSITION
from observer_nets import roc
from observer_nets.analysis import settings as options
from observer_nets.analysis.findings import Convergence
from observer_nets.analysis.judging import Judge
from observer_nets.analysis.settings import EvaluationSettings
from observer_nets.analysis.system import ObserverRatings, System
from observer_nets.devices import blaming_memory_on, choose_device, device_name, require_memory
from observer_nets.observers.base import HeldOut, Observer
from observer_nets.observers.hotelling import HotellingObserver
from observer_nets.observers.ideal import DataBound, ideal_observer
from observer_nets.observers.ideal.lumpy import AGREEMENT, LumpyIdealObserver
from observer_nets.observers.linear import LinearObserver
from observer_nets.observers.scoring import Columns, Scorer, said_by, score
from observer_nets.progress import Progress

FULL_WIDTH = 2.3548  # of a Gaussian at half of its height, in standard deviations


def measure(
    name: str,
    observers: Mapping[str, Sequence[Scorer]],
    task: Task | None,
    settings: EvaluationSettings,
    progress: Progress | None = None,
    checkpoint: Path | None = None,
) -> System:
    """Rate the test cases by each observer, given as a list of its independent trainings.

    One that was fitted on the task's images brings its held-out scores, and then needs no task.
    """
    observers = {
        key: [x.for_task(task) if task and isinstance(x, Observer) else x for x in repeats]
        for key, repeats in observers.items()
    }
    flat = {
        f"{key} (repeat {n})" if n > 1 else key: each
        for key, repeats in observers.items()
        for n, each in enumerate(repeats, 1)
    }
    held = {key: x for key, each in flat.items() if (x := _held_out(key, each, task))}
    to_score = {key: _placed(each, settings) for key, each in flat.items() if key not in held}
    require(task or not to_score, "task", "given, unless the observers were fitted on images", task)
    first, seed = next(iter(held.values()), None), settings.test_seed or 0
    cases = first.cases if first else _case_set(task, len(flat), settings)
    if any(
        (x.cases.layout, x.digest) != (cases.layout, first and first.digest) for x in held.values()
    ):
        raise InputError("these observers were fitted on different images, or with other folds")
    locations = int(cases.labels.max())
    searched = bool(task and task.search) or cases.positions is not None
    rule, facts = _rule(cases, locations, settings, searched)
    if searched and facts["tolerance"] is None:
        facts["tolerance"] = task.search.tolerance if task and task.search else DATASET_TOLERANCE

    columns: Mapping[str, np.ndarray] = {}
    if task and to_score:
        count = len(task.truth) if isinstance(task, Dataset) else len(cases.labels)
        with blaming_memory_on("`cases=`"):
            columns = _columns(task, to_score, count, settings, progress, checkpoint)
        if cases.rows is not None:
            columns = {key: values[cases.rows] for key, values in columns.items()}

    truth = {key[6:]: values for key, values in columns.items() if key.startswith("truth ")}
    truth |= {} if cases.positions is None else {POSITION: cases.positions}
    spacing = tuple(first.measures.get("spacing", ()) if first else task.spacing if task else ())
    judge, keys, rated = _judge(task, truth, facts["tolerance"], spacing), iter(flat), {}
    for key, repeats in observers.items():
        own = [next(keys) for _ in repeats]
        said = [_unpacked(held[k], searched) if k in held else said_by(k, columns) for k in own]
        scores = [each["scores"] for each in said]
        fold = held[key].fold if key in held and held[key].fold.any() else None
        ratings = [rule.ratings(each, cases.labels) for each in scores]
        group = _groups(cases, ratings[0])
        judged = [
            judge(replace(x, group=group, fold=fold), y) for x, y in zip(ratings, said, strict=True)
        ]
        ratings = [each.ratings for each in judged]
        ours, errors = [x for x in repeats if isinstance(x, Observer)], columns.get(f"errors {key}")
        rated[key] = ObserverRatings(
            ours[0].title if ours and ours[0].name == key else key, ratings, cases.layout,
            cases.origin, scores, [_predictions_that_hold(x, task) for x in ours],
            None if errors is None else Convergence.of(errors, AGREEMENT),
            isinstance(repeats[0], LinearObserver | HotellingObserver) and "rating" not in said[0],
            isinstance(repeats[0], DataBound), judged,
        )  # fmt: skip

    notes = list(cases.notes)
    if isinstance(task, SimulatedTask):
        facts["stage"] = task.settings.stage
    if cases.rows is None:
        facts["test_seed"] = seed
    elif settings.cases is not None or settings.test_seed is not None:
        notes.append("The number of cases and the test seed do not apply to your own images.")
    if task and task.lesions and "ideal" in rated:
        notes.append("`ideal` weighs each lesion as if it were alone, which is exact only for one.")
    if any("stages" in record for each in rated.values() for record in each.training):
        facts["has_ideal"] = _has_ideal(task)
    stacks = dict(first.pictures if first else task.pictures() if task else {})
    for key, (observer, *_) in observers.items():
        exhibits = observer.exhibits() if isinstance(observer, Observer) else {}
        stacks |= {f"{key} {title}": grey(x, spacing=spacing) for title, x in exhibits.items()}
    localizes = locations > 1 or (searched and not (task and task.lesions))
    return System(
        name, rated, localizes, rule, facts | {"notes": notes or None}, truth,
        device=device_name(choose_device(settings.device)) if to_score else "",
        measures=first.measures if first else _signal_of(task),
        chain=task.lineage() if isinstance(task, SimulatedTask) else (),
        noise=cases.noise, scale_errors=_scale_errors(observers, task),
        pictures={key: functools.partial(tiled, stack) for key, stack in stacks.items()},
    )  # fmt: skip


def _columns(
    task: Task, observers: Mapping[str, Scorer], count: int, settings: EvaluationSettings,
    progress: Progress | None, checkpoint: Path | None,
) -> dict[str, np.ndarray]:  # fmt: skip
    """An ideal observer of the data is given those of the same cases."""

    def scored(task: Task, observers: Mapping[str, Scorer], path: Path | None) -> Columns:
        if task.search and settings.tolerance is not None:  # on which the best mark depends
            task = copy.copy(task)
            task.search = task.search and task.search._replace(tolerance=settings.tolerance)
        return score(task, observers, count, settings.test_seed or 0, progress, path)

    bounds = {key: x.ideal for key, x in observers.items() if isinstance(x, DataBound)}
    others = {key: x for key, x in observers.items() if key not in bounds}
    columns = dict(scored(task, others, checkpoint)) if others else {}
    if bounds:
        require(isinstance(task, SimulatedTask), "task", "a simulated one, for `ideal`", task)
        own = checkpoint and checkpoint.with_name(f"{checkpoint.name}-data")
        columns |= scored(cast(SimulatedTask, task).until("data"), bounds, own)
    return columns


def _unpacked(held: HeldOut, searched: bool) -> dict[str, np.ndarray]:
    """In a search, the rating and the mark are stored beside the score."""
    table = cast(np.ndarray, held.scores)
    parts = {"scores": table[:, :1], "rating": table[:, -1], "mark": table[:, 1:-1]}
    return parts if searched else {"scores": table}


def _judge(task: Task | None, truth: Any, tolerance: float | None, spacing: Any) -> Judge:
    judge = Judge(truth, tolerance, task.search.spacing if task and task.search else spacing or 1.0)
    if not (isinstance(task, SimulatedTask) and task.estimate):
        return judge
    return replace(judge, parameter=task.settings.estimated or POSITION, width=task.estimate.width)


def rate(
    task: Any, observers: Mapping[str, Scorer], cases: int, test_seed: int = 0
) -> dict[str, roc.Ratings]:
    """Each observer's ratings of the same test cases, for the functions of `roc`."""
    settings = EvaluationSettings().updated({"cases": cases, "test_seed": test_seed})
    system = measure(
        "", {name: [each] for name, each in observers.items()}, load_task(task), settings
    )
    return {name: rated.ratings[0] for name, rated in system.observers.items()}


def _has_ideal(task: Task | None) -> bool:
    with contextlib.suppress(InputError):
        return bool(task and ideal_observer(task))
    return False


def _signal_of(task: Task | None) -> dict[str, np.ndarray]:
    """The size and contrast of a round simulated signal, or what is known of a dataset's region."""
    found = dict(getattr(task, "region", {}))
    if isinstance(task, SimulatedTask):
        signal = task.settings.signal
        width, contrast = getattr(signal, "width", None), getattr(signal, "amplitude", None)
        found = {
            "diameter": FULL_WIDTH * width if isinstance(width, float) else None,
            "contrast": contrast,
            "pixel_mm": task.settings.pixel_width_mm,
        } | ({"diameter": signal.diameter} if hasattr(signal, "diameter") else {})
    return {key: np.asarray(x) for key, x in found.items() if isinstance(x, float | tuple)}


def _groups(cases: CaseSet, ratings: roc.Ratings) -> np.ndarray | None:
    """The units of the confidence intervals, or None if each case is one."""
    group = cases.group
    if group is not None and cases.rows is not None:
        group = with_drift(group, cases.labels, ratings.detection_rating)
    return group if group is not None and len(np.unique(group)) < len(group) else None


@torch.no_grad()
def _scale_errors(
    observers: Mapping[str, Sequence[Scorer]], task: Task | None
) -> dict[str, tuple[str, float]]:
    """If the noise is an estimate, the error in each observer's ln d′ at the first location.
    An observer with no template of its own is taken to look where the HO does."""
    if not (isinstance(task, SimulatedTask) and isinstance(task.noise, EstimatedNoise)):
        return {}
    statistics = ClassStatistics.of(task.until("data"))
    usual = statistics.hotelling()[0] if statistics.signals.any() else statistics.footprints
    errors = {}
    for name, (observer, *_) in observers.items():
        own = isinstance(observer, LinearObserver) and task.is_direct
        template = (cast(LinearObserver, observer).templates if own else usual)[:1].cpu().double()
        variance = (template * (statistics.absent @ template)).sum().item()
        if variance and (error := task.noise.scale_error(template[0], variance)):
            errors[name] = error
    return errors


def _predictions_that_hold(observer: Observer, task: Task | None) -> dict[str, Any]:
    """An observer's record, without figures that it predicts for some other task, from estimated
    moments, or by assuming Gaussian images."""
    same = isinstance(task, SimulatedTask) and observer.fitted_on == task.identity()
    hidden = {"snr", "j", "predicted_auc"}
    if (
        task
        and same
        and not task.estimate
        and observer.record.get("statistics", "exact") == "exact"
    ):
        hidden = set() if task.gaussian else {"predicted_auc"}
    return {key: value for key, value in observer.record.items() if key not in hidden}


def _case_set(task: Task | None, observers: int, settings: EvaluationSettings) -> CaseSet:
    assert task
    count = settings.cases or options.DEFAULT_CASES
    values = count * (observers + 4) * (2 * task.location_count + 18)
    require_memory("`cases=`", values, torch.device("cpu"))
    return task.case_set(count, settings.test_seed or 0)


def _held_out(name: str, observer: Scorer, task: Task | None) -> HeldOut | None:
    """An observer's held-out scores of this task. Refuses to test it on its own training images."""
    require(callable(observer), "observers", "functions or modules from images to scores", observer)
    for part in observer.modules() if isinstance(observer, torch.nn.Module) else ():
        held = part.held_out if isinstance(part, Observer) else None
        same = held and (task is None or getattr(task, "digest", None) == held.digest)
        if held and same and part is observer and held.scores is not None:
            return held
        marks = getattr(task, "marks", None)
        if held and task and (same or (marks is not None and overlap(held.learned_from, marks))):
            raise InputError(
                f"{name} was fitted on some of these images, or on versions of them, and would "
                "look better than it is. Test it on new images, or fit it to these, which holds "
                "each one out in turn"
            )
    return None


def _placed(observer: Scorer, settings: EvaluationSettings) -> Scorer:
    """One of our observers on the chosen device. The caller's own object is left as it is."""
    device = choose_device(settings.device)
    if isinstance(observer, DataBound):
        observer = DataBound(observer.size, cast(Observer, _placed(observer.ideal, settings)))
    elif isinstance(observer, LumpyIdealObserver):
        observer = copy.copy(observer)
        observer.rounds = settings.mcmc_rounds or observer.rounds
    elif isinstance(observer, Observer) and observer.mean.device != device:
        observer = copy.deepcopy(observer).to(device)
    return observer


def _rule(
    cases: CaseSet, locations: int, settings: EvaluationSettings, searched: bool
) -> tuple[roc.DecisionRule, dict[str, Any]]:
    """The decision rule, and what the findings should say of it."""
    near, tolerance = None, settings.tolerance
    if tolerance is not None and not searched:
        if cases.locations is None:
            raise InputError("`tolerance=` needs a task with `locations`")
        near = roc.DecisionRule.within(tolerance, cases.locations)
    rule = roc.DecisionRule(settings.priors, near)
    try:
        priors = rule.probabilities(locations).tolist()
    except (ValueError, TypeError) as error:
        raise InputError(f"`priors=`: {error}") from None
    return rule, {"priors": None if settings.priors is None else priors, "tolerance": tolerance}
