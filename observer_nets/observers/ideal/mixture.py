"""The ideal observer of a signal that is one of many known ones."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from data_gen import ClassStatistics, InputError, SimulatedTask, Task
from data_gen.axes import Size
from data_gen.signals import Signal
from data_gen.unknowns import SearchRegion, add_patches, support
from data_gen.variants import Variants
from observer_nets.observers.base import Observer
from observer_nets.observers.search.correlation import whole_maps
from observer_nets.observers.search.scanning import ScanningObserver

MAX_VALUES = 2**25  # of all the known signals together
CUT_OFF = 1e-4  # of a signal's energy


class MixtureIdealObserver(Observer):
    """Each class's likelihood ratio is the mean of those of its equally likely signals, which
    `known` scores in order. In a search, each class has such signals at every pixel."""

    def __init__(
        self, size: Size, location_count: int, known: Observer, search: SearchRegion | None = None
    ) -> None:
        super().__init__(size, location_count)
        self.known, self._search = known, search

    def score(self, deviations: Tensor) -> Tensor:
        extent = [stop - start for start, stop in self._search.ends] if self._search else []
        scores = self.known(deviations).view(len(deviations), self.location_count, -1, *extent)
        mixed = scores.logsumexp(2) - math.log(scores.shape[2])
        return whole_maps(mixed, self._search.ends, self._search.size) if self._search else mixed


@torch.no_grad()
def of_mixture(task: SimulatedTask, for_known: Callable[[Task], Observer]) -> Observer:
    """For a signal whose form or place is random. `for_known` gives that of known signals."""
    forms, size = [signal.as_variants() for signal in task.placed_signals], task.grid.size
    known = [Signal(image) for each in forms for image in each.images(size).double()]
    centred, search = task.centred().with_signals(known), task.search
    if any(x.source or not x.complete for x in forms) or (
        task.background.random and not centred.gaussian
    ):
        raise InputError(
            "observer 'ideal' needs, for a free search or a random signal, a known or Gaussian "
            "background and a signal with no more than random settings"
        )
    if not search:
        return MixtureIdealObserver(task.size, len(forms), for_known(centred))
    if centred.gaussian and centred.is_direct:
        exact = ScanningObserver.exact(ClassStatistics.of(centred), search.centre, search.ends)
        if exact and (exact.edges != "circular" or _stays_inside(forms, search)):
            count = len(known) // len(forms)
            return exact.mixed(torch.full((len(forms), count), 1 / count))
    if len(known) * search.pixels * math.prod(task.size) > MAX_VALUES:
        raise InputError(
            "observer 'ideal' has no quick form for this search, and there are too many signals "
            "to try each: use cnn"
        )
    at = torch.cartesian_prod(*(torch.arange(*ends) for ends in search.ends))
    moved: list[Signal] = []
    for variants, patch in ((each, patch) for each in forms for patch in each.patches.double()):
        images = patch.new_zeros(len(at), *size)
        add_patches(images, patch[None], variants.corners(len(at), search.centre) + at)
        moved += map(Signal, images)
    everywhere = for_known(task.centred().with_signals(moved))
    return MixtureIdealObserver(task.size, len(forms), everywhere, search)


def _stays_inside(forms: list[Variants], search: SearchRegion) -> bool:
    """Whether no edge cuts a signal, so that it does not matter if images wrap around."""
    energy = torch.cat([each.images(search.size) for each in forms]).square().sum(0)
    box = zip(support(energy, CUT_OFF), search.centre, search.ends, strict=True)
    return all(max(middle - x.start, x.stop - 1 - middle) <= start for x, middle, (start, _) in box)
