"""The Python interface. Only `train` writes files."""

import dataclasses
import os
from collections.abc import Iterable, Mapping
from numbers import Integral
from pathlib import Path
from typing import Any

import torch

from data_gen import Task, load_task
from data_gen.errors import InputError, require
from data_gen.io.reading import ImageSettings
from data_gen.io.study import Condition, Study
from data_gen.io.table_sources import is_frame
from data_gen.plugins import name_of
from data_gen.settings import Overrides, assignments
from data_gen.task_file import image_settings, task_values
from observer_nets.analysis.settings import EvaluationSettings
from observer_nets.analysis.system import System
from observer_nets.devices import choose_device, fast_cpu
from observer_nets.evaluation import measure
from observer_nets.observers import Observer
from observer_nets.progress import Progress
from observer_nets.report.result import Result
from observer_nets.runs.run import Run
from observer_nets.runs.sources import ONLY_FOR_RUNS, evaluate_sources, named
from observer_nets.runs.sweep import plan
from observer_nets.training.context import Context, Method
from observer_nets.training.defaults import prepare
from observer_nets.training.fitting import Fitter
from observer_nets.training.logger import Logger
from observer_nets.training.registry import choose, method_of, usable

PATH = str | os.PathLike


def fit(
    observer: str | Method,
    task: Any = None,
    *,
    preset: str = "default",
    overrides: Overrides = (),
    seed: int = 0,
    device: str = "auto",
    progress: bool = True,
    **images: Any,
) -> Observer:
    """Fit one observer. It comes back as a frozen torch module on the CPU.

    Args:
        observer: A name, such as "cnn", "ho" or "cho-lg", or a Method of your own.
        task: Anything that `data_gen.load_task` takes.
        preset: "default", "smoke" (seconds, for trying things) or "paper".
        overrides: Changes to any setting, as {"cnn.images": 50_000} or ["noise.sd=30"].
        seed: Of the training images and the initial weights.
        device: For the training: "auto", "cpu", "cuda" or "cuda:N".
        progress: Whether to show a progress bar.
        images: In place of a task, `absent` and `present` as arrays, tensors or paths, and any of
            `axis`, `layout`, `roi`, `centre`, `locations`, `groups`, `signal`, `pixel_mm`, `folds`
            and `whole_image`.

    Example:
        >>> observer = on.fit("ho", "lumpy")
        >>> observer(data_gen.load_task("lumpy").sample(5).images).shape
        torch.Size([5, 9])
    """
    require(isinstance(observer, str | Method), "observer", "a name or a Method", observer)
    task = _task_of(task, images)
    if images:
        raise InputError(
            f"`{min(images)}=` is not an option of fit; a setting goes in `overrides=`"
        )
    with Progress(progress) as bar:
        (fitted,) = _fit(task, [observer], preset, overrides, seed, device, bar)[1].values()
    return fitted.cpu()


def evaluate(
    source: Any,
    task: Any = None,
    *,
    observers: Iterable[str] | None = None,
    name: str | None = None,
    progress: bool = True,
    **options: Any,
) -> Result:
    """Test observers on the same cases, none of which they were fitted on.

    Args:
        source: Observers by name: ours, or any function or module from images to scores [N, J].
            Or the path of a run, a sweep, a table of ratings or a reader study; a DataFrame in
            place of a table; or a list of these.
        task: Anything that `data_gen.load_task` takes. `absent` and `present` may stand in for it.
        observers: Which of the source's to test; by default, all.
        name: Of the system, in tables and plots.
        progress: Whether to show a progress bar.
        options: Those of the command: `cases`, `test_seed`, `priors`, `tolerance`, `level`,
            `interval`, `alternative`, `fpf`, `fit`, `precision`, `paired`, `device`, ….
            For a run, `overrides` may change the signal and the locations. For a reader study,
            there are `figure`, `method`, `fixed`, `algorithm`, `margin`, `effect`, ….

    Example:
        >>> task = data_gen.load_task("ct")
        >>> both = {"ho": on.fit("ho", task), "mine": lambda images: images[:, 32, 32]}
        >>> result = on.evaluate(both, task, cases=1000)
        >>> result.differences[0].auc.p < 0.05
        True
    """
    task, wanted = _task_of(task, options, needed=False), _listed(observers)
    settings = EvaluationSettings().updated(options)
    if sources := _stored(source, name):
        require(task is None, "task", "left out for a run or a table, which has its own", task)
        return evaluate_sources(sources, wanted, settings, progress)
    expected = "left out, unless the source is a run. Give them to load_task"
    require(settings.overrides is None, "overrides", expected, settings.overrides)
    scorers = _by_name(source)
    require(set(wanted or ()) <= set(scorers), "observers", f"among {', '.join(scorers)}", wanted)
    with Progress(progress) as bar:
        made = None if task is None else load_task(task)
        chosen = {key: scorers[key] for key in wanted or scorers}
        return Result([_test(name, chosen, made, settings, bar)], settings)


def assess(
    task: Any = None,
    observers: Any = None,
    *,
    preset: str = "default",
    overrides: Overrides = (),
    seed: int = 0,
    stages: bool = False,
    name: str | None = None,
    progress: bool = True,
    **options: Any,
) -> Result:
    """Fit observers, then evaluate them.

    Args:
        task: Anything that `data_gen.load_task` takes.
        observers: A list of names, or a dict of names, Methods and ready observers. By default the
            HO, J-CQO and CNN; for your own images, all that their number supports.
        preset, overrides, seed: As for `fit`.
        stages: Whether to assess a simulated task's data, and then each step of its processing.
        name, progress: As for `evaluate`.
        options: The images of `fit`, in place of a task, and the options of `evaluate`. With
            {system} or {dose} in paths, several regions or `roi="auto"`, they make a study.

    Example:
        >>> absent, present = np.random.default_rng(0).normal(size=(2, 100, 16, 16))
        >>> present[:, 7:10, 7:10] += 0.5
        >>> result = on.assess(absent=absent, present=present, observers=["cho-lg"])
        >>> low, high = result["cho-lg"].auc.ci
        >>> 0.7 < low < high < 0.95
        True
    """
    task = _task_of(task, options)
    settings = EvaluationSettings().updated(options)
    made = isinstance(task, Task) or callable(task)
    study = Study(values := {} if made else task_values(task, overrides), by_headers=True)
    if stages:
        study.by_stage(getattr(task, "settings", None) if made else image_settings(values))

    def measured(condition: Condition) -> System:
        changed = [*assignments(overrides), *(() if made else condition.overrides)]
        own = task.until(condition.settings["stage"]) if stages and made else task
        own, fitted = _fit(own, observers, preset, changed, seed, settings.device, bar)
        system = _test(name, fitted, own.to(torch.device("cpu")), settings, bar)
        place = condition.settings if condition.name or study.found else None
        return dataclasses.replace(
            system, name=condition.name or system.name, place=place, regions=study.picture
        )

    with Progress(progress) as bar:
        systems = study.each(measured, study.conditions).values()
    return Result([dataclasses.replace(x, study_notes=study.notes) for x in systems], settings)


def compare(results: Mapping[str, Result], *, paired: bool = False, **options: Any) -> Result:
    """Compare systems, observer by observer.

    Args:
        results: Two or more, by the name of their system.
        paired: Whether the n-th images of all systems are the same case, as for reconstructions of
            one scan. Simulated systems with one object model are paired in any event.
        options: `level`, `interval`, `alternative`, `fpf`, `fit` or `precision`, in place of those
            of the first result.

    Example:
        >>> full, quarter = (on.assess("ct", ["ho"], overrides={"noise.sd": x}) for x in (10, 20))
        >>> gap = on.compare({"full": full, "quarter": quarter}).differences[0]
        >>> gap.a, gap.b, gap.paired, gap.auc.value > 0
        ('full/ho', 'quarter/ho', True, True)
    """
    given = results.values() if isinstance(results, Mapping) else ()
    valid = len(given) > 1 and all(isinstance(each, Result) for each in given)
    require(valid, "results", "a dict of two or more Results", type(results))
    for key in options.keys() & set(ONLY_FOR_RUNS):
        raise InputError(f"`{key}=` is for evaluate or assess: these results are already scored")
    systems = [
        system.within(name if system.place is not None or alone else f"{name}/{system.name}")
        for name, result in zip(map(str, results), given, strict=True)
        for alone in [len(result.systems) == 1]
        for system in result.systems
    ]
    if len({repr([x.facts.get(key) for key in ("priors", "tolerance")]) for x in systems}) > 1:
        raise InputError("these results have different priors or tolerances, so cannot be compared")
    return Result(systems, next(iter(given)).settings.updated(options | {"paired": paired}))


def train(
    task: Any,
    observers: Iterable[str] | None = None,
    *,
    out: str | Path | None = None,
    preset: str = "default",
    overrides: Overrides = (),
    seed: int = 0,
    device: str = "auto",
    stages: bool = False,
    overwrite: bool = False,
    progress: bool = True,
) -> Path:
    """Fit observers into a run's folder, as the command does, or resume there. Returns the folder.

    Args:
        task: A built-in name, a task file or its contents, or a dict of paths to images.
        observers: Their names; by default, as for `assess`.
        out: The folder; by default, one in runs/.
        preset, overrides, seed, device, progress: As for `fit`.
        stages: As for `assess`.
        overwrite: Whether to replace another run in that folder.

    Example:
        >>> on.train("ct", ["ho"]).as_posix()
        'runs/ct-ho'
    """
    require(isinstance(seed, Integral), "seed", "a whole number", seed)
    require(out is None or isinstance(out, PATH), "out", "a path", out)
    with Progress(progress) as bar, fast_cpu():
        planned = plan(
            task, _listed(observers), preset, overrides, int(seed), device, stages=stages
        )
        planned.run(folder := Path(out or planned.default_folder()), overwrite, bar)
    return folder


def load(run: str | Path, observer: str, device: str = "cpu") -> Observer:
    """An observer from a run's folder, as a frozen torch module. No code from the folder is run.

    Args:
        run: The folder.
        observer: Its name. For a simulated task, "ideal" and the linear ones need no training.
        device: Where to put it.

    Example:
        >>> on.load(on.train("ct", ["ho"]), "ho").snr
        tensor([3.0408])
    """
    require(isinstance(run, PATH), "run", "a path", run)
    return Run.open(Path(run)).observer(str(observer)).to(choose_device(device))


@fast_cpu()
def _fit(
    task: Any,
    observers: Any,
    preset: str,
    overrides: Overrides,
    seed: int,
    device: str,
    bar: Progress,
) -> tuple[Task, dict[str, Any]]:
    require(isinstance(seed, Integral), "seed", "a whole number", seed)
    made, settings = prepare(task, preset, overrides, choose_device(device))
    notes: list[str] = []
    if observers is None:
        usual, notes = choose(None, made, settings)
        observers = [*reversed(usual)]
    entries = _by_name(observers)
    methods = {key: method_of(x) if isinstance(x, str) else x for key, x in entries.items()}
    methods = {key: x for key, x in methods.items() if isinstance(x, Method)}
    unfit = methods.keys() - usable(methods, made, settings).keys()
    entries, methods = ({k: x[k] for k in x if k not in unfit} for x in (entries, methods))
    fitter = Fitter(Context(made, settings, seed, Logger(bar)), notes)
    return made, entries | {key: fitter.fit(key, method) for key, method in methods.items()}


@fast_cpu()
def _test(
    name: str | None, scorers: Any, task: Task | None, settings: EvaluationSettings, bar: Progress
) -> System:
    observers, name = (
        {key: [x] for key, x in scorers.items()},
        name or getattr(task, "name", "images"),
    )
    return measure(str(name), observers, task, settings, bar)


def _task_of(task: Any, options: dict[str, Any], needed: bool = True) -> Any:
    """The task, or the images that stand in for it, which are taken out of the options."""
    images = {key: options.pop(key) for key in ImageSettings.model_fields if key in options}
    if images and task is not None:
        raise InputError(f"`{min(images)}=` is for your own images, and cannot go with a task")
    if (images or (needed and task is None)) and not {"absent", "present"} <= set(images):
        raise InputError("give a task, or both `absent=` and `present=`")
    return images or task


def _stored(source: Any, name: str | None) -> dict[str, Any]:
    """Paths and DataFrames by name, if the source is only those."""
    keyed = isinstance(source, Mapping)
    given = [*source.values()] if keyed else [source] if is_frame(source) else _listed(source) or []
    if not all(is_frame(each) or isinstance(each, PATH) for each in given):
        return {}
    paths = named([Path(x) for x in given if not is_frame(x)]) if not keyed else {}
    if keyed:  # its strings are observers' names, unless there is a DataFrame among them
        tables = {str(key): x if is_frame(x) else Path(x) for key, x in source.items()}
        return tables if any(map(is_frame, given)) else {}
    frames = [each for each in given if is_frame(each)]
    titles = [f"{name or 'table'}{f' {at + 1}' * (len(frames) > 1)}" for at in range(len(frames))]
    if clash := paths.keys() & titles:
        raise InputError(f"two tables are named {min(clash)!r}: give them in a dict, by name")
    return dict(zip(titles, frames, strict=True)) | paths


def _listed(given: Any) -> list[Any] | None:
    several = isinstance(given, Iterable) and not (isinstance(given, str) or callable(given))
    return None if given is None else list(given) if several else [given]


def _by_name(observers: Any) -> dict[str, Any]:
    """Observers as a dict, from one, a list or a dict of them."""
    if not isinstance(observers, Mapping):
        listed = _listed(observers) or []
        names = [
            x.lower() if isinstance(x, str) else getattr(x, "name", name_of(x)) for x in listed
        ]
        require(len(set(names)) == len(names), "observers", "a dict, if names repeat", names)
        observers = dict(zip(names, listed, strict=True))
    valid = observers and all(
        isinstance(x, str | Method) or callable(x) for x in observers.values()
    )
    require(valid, "observers", "names, Methods, or functions from images to scores", observers)
    return {str(name): each for name, each in observers.items()}
