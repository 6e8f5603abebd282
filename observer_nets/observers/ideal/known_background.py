"""The ideal observer for a known signal on a known background."""

import torch
from torch import Tensor

from data_gen import SimulatedTask
from observer_nets.observers.base import Observer


class KnownBackgroundIdealObserver(Observer):
    """λ_j = ln p(g | b + s_j) − ln p(g | b), from the noise model's own density."""

    def __init__(self, task: SimulatedTask) -> None:
        super().__init__(task.size, task.location_count)
        self._noise = task.noise
        level = task.background_moments[0]  # type: ignore[index]
        objects = torch.stack([level, *(level + each.mean for each in task.placed_signals)])
        self._means = task.chain.noiseless(objects)

    def score(self, deviations: Tensor) -> Tensor:
        means = self._means.to(deviations.device)
        return self._noise.log_ratios(deviations, means[0], means[1:]).to(deviations)
