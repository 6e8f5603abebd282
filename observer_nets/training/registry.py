"""Every observer that can be asked for by name."""

import math
import re
from collections.abc import Iterable, Mapping
from typing import Any

import torch

from data_gen import Task
from data_gen.errors import InputError, require
from data_gen.io.dataset import Dataset
from observer_nets.devices import require_memory
from observer_nets.observers import HotellingObserver, Observer, ideal_observer
from observer_nets.training.channels.methods import EigenCqo, Jcqo
from observer_nets.training.cnn.method import Cnn
from observer_nets.training.cnn.score import ScoreIo
from observer_nets.training.context import Context, Method
from observer_nets.training.linear import DogCho, GaborCho, LaguerreGaussCho, Npw, Npwe
from observer_nets.training.logger import span
from observer_nets.training.multi_slice import MultiSliceCho
from observer_nets.training.search import scanning_hotelling
from observer_nets.training.settings import TrainingSettings

NAME = r"^[a-z][a-z0-9-]*$"  # it names files


class Ideal(Method):
    title, needs_training, spatial = "Ideal", False, False

    def fit(self, context: Context) -> Observer:
        return ideal_observer(context.task.to(torch.device("cpu")))

    searching = fit

    def check(self, task: Task, settings: TrainingSettings) -> None:
        self.fit(Context(task, settings))


class Hotelling(Method):
    title, default, min_images, uses_memory = "Scanning HO", True, 100, "ho.samples or size"

    def check(self, task: Task, settings: TrainingSettings) -> None:
        if settings.ho.statistics == "samples":
            require_memory(
                "ho.samples", (settings.ho.samples or 0) * math.prod(task.size), task.device
            )

    def fit(self, context: Context) -> Observer:
        observer = HotellingObserver.fit(context.moments.statistics)
        context.logger.picture("ho/templates", context.task.shown(observer.templates))
        observer.record = context.moments.record
        if context.moments.source == "exact":  # from samples, the claimed SNR can be far too high
            context.logger.note(f"ho: SNR {span(observer.snr)}")
            observer.record["snr"] = observer.snr.tolist()
        return observer

    def searching(self, context: Context) -> Observer:
        observer = scanning_hotelling(context)
        observer.record = context.moments.record
        return observer


OBSERVERS: dict[str, Method] = {
    "ideal": Ideal(),
    "cho-lg": LaguerreGaussCho(),
    "cho-dog": DogCho(),
    "cho-gabor": GaborCho(),
    "cho-ms": MultiSliceCho(),
    "npw": Npw(),
    "npwe": Npwe(),
    "ho": Hotelling(),
    "eigen-cqo": EigenCqo(),
    "jcqo": Jcqo(),
    "score-io": ScoreIo(),
    "cnn": Cnn(),
}
BUILT_IN = frozenset(OBSERVERS)


def register(name: str, method: Method) -> None:
    """Add an observer of your own, for `fit`, `assess` and the commands' --observers.

    Args:
        name: Lower-case letters, digits and hyphens.
        method: An instance of a subclass of Method, or of LinearMethod.

    Example:
        >>> class Squared(on.LinearMethod):
        ...     def channels(self, site):
        ...         return site.signal[None] ** 2
        >>> on.register("squared", Squared())
        >>> on.fit("squared", "ct").templates.shape
        torch.Size([1, 64, 64])
    """
    allowed = re.match(NAME, str(name)) and name not in BUILT_IN
    require(allowed, "name", "a new name of lower-case letters, digits and hyphens", name)
    require(isinstance(method, Method), "method", "an instance of a subclass of Method", method)
    OBSERVERS[name] = method


def method_of(name: Any) -> Method:
    if str(name).lower() not in OBSERVERS:
        raise InputError(
            f"there is no observer {name!r}: choose from {', '.join(OBSERVERS)}, or register your "
            "own in a file that you import or give to --plugin"
        )
    return OBSERVERS[name.lower()]


def usable(
    methods: Mapping[str, Method], task: Task, settings: TrainingSettings
) -> dict[str, Method]:
    """Refuse now what would fail, or mislead, later. A later stage of a chain merely goes without
    an observer that its processing rules out, if there are others."""
    kept, stage = dict(methods), getattr(getattr(task, "settings", None), "stage", None)
    for name, method in methods.items():
        if method.confounded(task):
            raise InputError(
                f"the classes differ in their noise far from the signal, which the {method.title} "
                "would take for signal. Use a linear observer, or add `whole_image=` if it is one"
            )
        viewed = (task.back_projected() if method.back_projects(task) else task).hypotheses()
        if task.search and type(method).searching is Method.searching:
            raise InputError(f"observer {name!r} cannot do a free search")
        if stage not in (None, "data") and len(kept) > 1 and not method.suits(viewed):
            del kept[name]
        else:
            method.check(viewed, settings)
    return kept


def choose(
    names: Iterable[str] | None, task: Task, settings: TrainingSettings
) -> tuple[dict[str, Method], list[str]]:
    """The named observers or the default ones, in the order of training, and any note on that."""
    notes = []
    require(names is None or isinstance(names, Iterable), "observers", "a list of names", names)
    if names:
        chosen = [method_of(name) for name in ([names] if isinstance(names, str) else names)]
    elif isinstance(task, Dataset):
        usual = {
            name: m for name, m in OBSERVERS.items() if m.min_images is not None and m.suits(task)
        }
        lacking = {name: why for name, m in usual.items() if (why := m.lacks(task, settings))}
        chosen = [method for name, method in usual.items() if name not in lacking]
        if reasons := "; ".join(map(" ".join, lacking.items())):
            notes.append(f"Left out unless named among the observers: {reasons}.")
    else:
        chosen = [method for method in OBSERVERS.values() if method.default and method.suits(task)]
    order = sorted(OBSERVERS, key=lambda name: not (task.finite or OBSERVERS[name].needs_training))
    methods = {name: OBSERVERS[name] for name in order if OBSERVERS[name] in chosen}
    return usable(methods, task, settings), notes
