"""The score-based observer in a free search."""

import math
from typing import Any

import torch
from torch import Tensor

from data_gen import InputError, Task
from data_gen.axes import Size
from data_gen.unknowns import add_patches
from observer_nets.observers.base import Observer
from observer_nets.observers.score import ScoreObserver
from observer_nets.observers.search.correlation import correlate, whole_maps
from observer_nets.observers.search.scanning import ScanningObserver

SHORTLIST = 8


class ScoreSearch(Observer, kind="score-search"):
    """The scanning HO's map, less s(x)ᵀ·r(z − s(c)/2), where c is the nearest place on a shortlist.

    A pass of the network at every pixel would be too slow, and one at c serves the pixels about it.

    Args:
        size, location_count: The shape of one image, and 1.
        learned, scanning: The architectures of a ScoreObserver and of a ScanningObserver.
        sides: The shape of the signal's patch.

    Example:
        >>> task = data_gen.load_task("search", {"size": 24})
        >>> on.fit("score-io", task, preset="smoke")(task.sample(2).images).shape
        torch.Size([2, 24, 24])
    """

    signal: Tensor

    def __init__(
        self, size: Size, location_count: int, learned: dict[str, Any], scanning: dict[str, Any],
        sides: Size,
    ) -> None:  # fmt: skip
        super().__init__(
            size, location_count, learned=learned, scanning=scanning, sides=tuple(sides)
        )
        self.learned, self.scanning = ScoreObserver(**learned), ScanningObserver(**scanning)
        self.register_buffer("signal", torch.zeros(1, *sides))

    def for_task(self, task: Task) -> "ScoreSearch":
        own, other = self.fitted_on, task.identity()
        if own and other and own.signals != other.signals:
            raise InputError("in a free search, score-io must be trained again for another signal")
        return self

    def score(self, deviations: Tensor) -> Tensor:
        linear, ends = self.scanning.maps(deviations)[:, 0], self.scanning.ends
        axes = (torch.arange(*each, device=linear.device) for each in ends)
        pixels = torch.stack(torch.meshgrid(*axes, indexing="ij"), -1).flatten(0, -2)
        middle = torch.tensor(self.signal.shape[1:], device=pixels.device) // 2
        reach = (self.signal.square().sum() / self.signal.square().max()) ** (1 / len(ends))
        scores, nearest = self._corrected(linear, deviations), torch.full_like(linear, math.inf)
        waiting = (linear + scores).flatten(
            1
        )  # without a shift, the network explains a signal away
        for _ in range(SHORTLIST):
            chosen, shifted = pixels[waiting.argmax(1)], deviations.clone()
            add_patches(
                shifted,
                self.signal.expand(len(chosen), *self.signal.shape[1:]) / -2,
                chosen - middle,
            )
            distances = torch.cdist(chosen.float(), pixels.float()).view_as(linear)
            own = (distances < nearest) & (distances < 2 * reach)
            scores = torch.where(own, self._corrected(linear, shifted), scores)
            nearest = nearest.minimum(distances)
            waiting = waiting.masked_fill((distances < reach).flatten(1), -math.inf)
        return whole_maps(scores[:, None], ends, self.size)

    def _corrected(self, linear: Tensor, deviations: Tensor) -> Tensor:
        band = self.learned.band
        missed = self.learned.missed(band.points(deviations)) @ band.whitener.T
        images = band.bases(missed.view(-1, *band.size), inverse=True)
        return (
            linear - self.learned.trust * correlate(images, self.signal, self.scanning.ends)[:, 0]
        )
