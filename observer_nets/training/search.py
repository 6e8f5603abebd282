"""Observers that were fitted to a signal at the image's centre, made to scan a search region."""

from typing import Any

import torch
from torch import Tensor

from data_gen import SimulatedTask
from data_gen.io.lesion_patches import LesionPatches
from observer_nets.observers import HotellingObserver, Observer
from observer_nets.observers.search.scanning import ScanningObserver
from observer_nets.training.context import Context


def centre_of(context: Context) -> list[int]:
    return context.centred.task.locations[0].astype(int).tolist()


def scanned(observer: Any, context: Context) -> Observer:
    """A linear observer's templates at every pixel."""
    assert context.task.search
    mean: Tensor = context.moments.typical_image()
    if not isinstance(context.task, SimulatedTask):  # whose patches are not in register
        mean = observer.mean.mean().expand(context.task.size)
    elif context.moments.source == "images":
        mean = context.moments.sample(0, None).mean
    scanning = ScanningObserver.of(observer, centre_of(context), mean, context.task.search.ends)
    if isinstance(patches := getattr(context.centred.task, "images", None), LesionPatches):
        scanning.mean += patches.shared.to(scanning.mean)
    scanning.record = observer.record
    return scanning


@torch.no_grad()
def scanning_hotelling(context: Context, signals: Context | None = None) -> ScanningObserver:
    """Of the task's signals, or of the listed task of another context."""
    assert context.task.search
    statistics = (signals or context).moments.statistics
    exact = statistics.mean.shape == context.task.size and ScanningObserver.exact(
        statistics, centre_of(context), context.task.search.ends
    )
    return exact or scanned(HotellingObserver.fit(statistics), context)  # type: ignore[return-value]
