"""Fitting any observer to any task, such that none ever scores an image that it has seen."""

import contextlib
import dataclasses
import functools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch

from data_gen import InputError, Stream
from data_gen.io.dataset import Dataset
from data_gen.samples import Sample
from observer_nets.devices import blaming_memory_on, one_thread
from observer_nets.fourier import nps
from observer_nets.observers.base import HeldOut, Observer
from observer_nets.observers.scoring import said_by, score
from observer_nets.training.context import Context, Method

FEW_PIXELS = 2**21  # in all of a dataset
NPS_PIXELS = 2**22


class Fitter:
    """Fits observers to one task. Each comes out the same whichever others are fitted beside it."""

    def __init__(self, context: Context, notes: Sequence[str] = ()) -> None:
        self.context, self.pictures = context, dict[str, Any]()
        if isinstance(dataset := context.task, Dataset):
            self.pictures, self._measures = dataset.pictures(), _measures(dataset)
            self._notes = [*dataset.notes, _how_tested(dataset), *notes]
            absent, size = int((dataset.truth == 0).sum()), "×".join(map(str, dataset.size))
            counts = f"{absent:,} and {len(dataset.truth) - absent:,} images of {size} pixels"
            for note in (f"Using {counts}, without and with a signal.", *self._notes):
                context.logger.note(note, once=True)

    def fit(self, name: str, method: Method) -> Observer:
        """The frozen observer. From a dataset, it also keeps its scores of the held-out images."""
        task = self.context.task
        with blaming_memory_on(method.uses_memory):
            if not isinstance(task, Dataset):
                return _fit(name, method, self.context)
            small = len(task.truth) * math.prod(task.size) < FEW_PIXELS and not method.distributed
            with one_thread(small):
                return self._cross_validate(name, method, task)

    def _cross_validate(self, name: str, method: Method, dataset: Dataset) -> Observer:
        width = 2 + len(dataset.search.size) if dataset.search else dataset.location_count
        scores = np.zeros((len(dataset.truth), width), np.float32)
        for fold, context in self._folds:
            # The last fold's observer is needed too, and ranks must not skip what the others do.
            may_skip = fold is not self._folds[-1][0] and context.group.size == 1
            if may_skip and (saved := context.checkpointer.load(f"{name}-scores")):
                scores[fold.tested] = saved["scores"]
                continue
            observer = _fit(name, method, context)
            if count := len(fold.tested):
                said = said_by(name, score(fold, {name: observer}, count))
                scores[fold.tested] = np.column_stack([*said.values()])
            if may_skip and method.needs_training:
                own = torch.from_numpy(scores[fold.tested])
                context.checkpointer.save(f"{name}-scores", {"scores": own})
        observer.mean += dataset.level
        observer.record |= {} if dataset.search else method.summarise(dataset, context.settings)
        tested = dataset.part(dataset.fold < 0, dataset.fold < dataset.fold_count)
        tested.notes = self._notes
        assert dataset.marks is not None
        observer.held_out = HeldOut(
            tested.case_set(), scores[tested.tested], dataset.fold[tested.tested], dataset.digest,
            dataset.marks[fold.pool], self.pictures, self._measures,
        )  # fmt: skip
        return observer

    @functools.cached_property
    def _folds(self) -> list[tuple[Dataset, Context]]:
        """Only the last, whose observer is kept, is logged in full."""
        whole = self.context
        assert isinstance(whole.task, Dataset)
        *others, last = whole.task.folds()
        contexts = [
            dataclasses.replace(
                whole,
                task=fold,
                logger=whole.logger.for_fold(f"fold {number}"),
                checkpointer=whole.checkpointer.within(f"fold-{number}"),
            )
            for number, fold in enumerate(others, 1)
        ]
        return [*zip(others, contexts, strict=True), (last, dataclasses.replace(whole, task=last))]


def _fit(name: str, method: Method, context: Context) -> Observer:
    own = context.back_projected if method.back_projects(context.task) else context
    fit = method.searching if context.task.search else method.fit
    with _reproducible(Stream(context.seed, "weights", name).integer(), context.task.device):
        observer = fit(own.hypotheses)
    if not isinstance(observer, Observer):
        raise InputError(f"the fit of {name} must return an Observer, not {type(observer)}")
    if own is not context:
        observer.read_data_of(context.task)
        observer.record["back_projected"] = True
    observer.name, observer.title = name, method.title or name
    observer.fitted_on = context.task.identity()
    return observer.eval().requires_grad_(False)


@contextlib.contextmanager
def _reproducible(seed: int, device: torch.device) -> Iterator[None]:
    """Seed the initial weights and pin cuDNN's algorithms, and put both back afterwards."""
    gpus, cudnn = [device] if device.type == "cuda" else [], torch.backends.cudnn
    earlier = cudnn.deterministic, cudnn.benchmark
    with torch.random.fork_rng(gpus), torch.enable_grad():
        (torch if gpus else torch.default_generator).manual_seed(seed)
        cudnn.deterministic, cudnn.benchmark = True, False
        try:
            yield
        finally:
            cudnn.deterministic, cudnn.benchmark = earlier


def _measures(dataset: Dataset) -> dict[str, np.ndarray]:
    """Its region and, with one disc, what the Fourier route needs of the images."""
    found = dict(dataset.region)
    if dataset.diameter and dataset.location_count == 1 and len(dataset.size) == 2:
        rows = [torch.from_numpy(dataset.truth == j).nonzero()[:, 0] for j in (0, 1)]
        absent, present = (Sample(dataset.images, own) for own in rows)
        effect, count = dataset.design_effect, max(8, NPS_PIXELS // math.prod(dataset.size))
        found |= {
            "nps": nps(dataset.images[rows[0][:count]].numpy(), design_effect=effect).power,
            "difference": (present.mean - absent.mean).numpy(),
            "centre": dataset.locations[0],
            "variance_share": effect * (1 / len(absent) + 1 / len(present)),
        }
    return {key: np.asarray(value, float) for key, value in found.items()}


def _how_tested(dataset: Dataset) -> str:
    if dataset.fold_count == 1:
        return "A third of the images were held out for the test, and took no part in training."
    return (
        f"Each image was scored by {dataset.fold_count}-fold cross-validation, and the confidence "
        "intervals allow for that. Observers trained on few images fall short of their best."
    )
