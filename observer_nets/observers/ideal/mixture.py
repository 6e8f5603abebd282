"""The ideal observer of a signal that is one of many known ones."""

import math

from torch import Tensor

from data_gen.axes import Size
from data_gen.unknowns import Ends
from observer_nets.observers.base import Observer
from observer_nets.observers.search.correlation import whole_maps


class MixtureIdealObserver(Observer):
    """Each class's likelihood ratio is the mean of those of its equally likely signals, which
    `known` scores in order. With `ends`, each class has such signals at every pixel of that box."""

    def __init__(self, size: Size, location_count: int, known: Observer, ends: Ends = ()) -> None:
        super().__init__(size, location_count)
        self.known, self._ends = known, ends

    def score(self, deviations: Tensor) -> Tensor:
        extent = [stop - start for start, stop in self._ends]
        scores = self.known(deviations).view(len(deviations), self.location_count, -1, *extent)
        mixed = scores.logsumexp(2) - math.log(scores.shape[2])
        return whole_maps(mixed, self._ends, self.size) if self._ends else mixed
