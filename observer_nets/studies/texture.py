"""Measurements on the texture task, of which the CQO study is made."""

import functools
import itertools
import statistics
from dataclasses import dataclass
from typing import Any

from torch import Tensor

from data_gen import SimulatedTask, load_task
from data_gen.solvers import solvable
from observer_nets import roc
from observer_nets.evaluation import rate
from observer_nets.observers import (
    ChannelizedQuadraticObserver,
    ClassStatistics,
    HotellingObserver,
    Observer,
    ideal_observer,
    merits,
)
from observer_nets.observers.channel_moments import ChannelMoments
from observer_nets.training.channels import eigen_channels, learn_channels
from observer_nets.training.channels.from_statistics import ascent
from observer_nets.training.channels.gradient_ascent import value_and_gradient
from observer_nets.training.settings import JcqoSettings

TRIALS = 5


@dataclass(frozen=True)
class Scale:
    size: int
    channels: int
    images_a_class: int  # in each trial
    paper_steps: int


@dataclass(frozen=True)
class Texture:
    """One setting of the task. `change` is Δσ, the signal's addition to the correlation length."""

    scale: Scale
    change: float
    contrast: float = 1.0

    @functools.cached_property
    def task(self) -> SimulatedTask:
        return texture_task(self.change, self.contrast, self.scale.size)

    @functools.cached_property
    def classes(self) -> ClassStatistics:
        return ClassStatistics.of(self.task)

    def settings(self, **changes: Any) -> JcqoSettings:
        return JcqoSettings.model_validate({"channels": self.scale.channels} | changes)

    def jcqo(self, **changes: Any) -> ChannelizedQuadraticObserver:
        return learn_channels(self.classes, self.settings(**changes))[0].requires_grad_(False)

    def eigen_cqo(self, **changes: Any) -> ChannelizedQuadraticObserver:
        return eigen_channels(self.classes, self.settings(**changes))[0].requires_grad_(False)

    def aucs(self, channels: int | None = None, with_paper: bool = False) -> dict[str, list[float]]:
        """Each observer's mean AUC over the trials, and their standard deviation."""
        count = channels or self.scale.channels
        observers: dict[str, Observer] = {
            "ideal": ideal_observer(self.task),
            "jcqo": self.jcqo(channels=count),
            "eigen-cqo": self.eigen_cqo(channels=count),
            "ho": HotellingObserver.fit(self.classes),
        }
        if with_paper:
            observers["paper"] = self.jcqo(optimiser="plain", max_iterations=self.scale.paper_steps)
        cases = 2 * self.scale.images_a_class
        trials = [rate(self.task, observers, cases, seed) for seed in range(TRIALS)]
        values = {name: [roc.auc(trial[name]).value for trial in trials] for name in observers}
        return {name: [statistics.mean(v), statistics.stdev(v)] for name, v in values.items()}

    def path(self, optimiser: str, seed: int, steps: int) -> "AscentPath":
        """An optimiser's first steps, with no convergence test."""
        values, slopes, signal = [], [], self.classes.signals[0]
        taken = ascent(self.classes, 0, self.settings(optimiser=optimiser), seed)
        for step in itertools.islice(taken, steps):
            values.append(step.objective)
            slopes.append(value_and_gradient(step.projection, signal, merits.j)[1].norm().item())
        return AscentPath(values, slopes, step.projection.channels, step.projection.moments(signal))

    def variance_ratios(self) -> Tensor:
        """The eigenvalues of K₂⁻¹K₁, smallest first."""
        absent, present = (solvable(self.classes.covariance(label)) for label in (0, 1))
        assert absent and present
        size = self.task.size
        return (present.eigenvalues(size) / absent.eigenvalues(size)).flatten().sort().values


@dataclass(frozen=True)
class AscentPath:
    j: list[float]
    gradient_norms: list[float]
    channels: Tensor
    moments: ChannelMoments


def texture_task(change: float, contrast: float = 1.0, size: int = 50) -> SimulatedTask:
    overrides = [
        f"size={size}",
        f"locations=[[{size // 2}, {size // 2}]]",
        f"signal.correlation={0.3 + change}",
        f"signal.contrast={contrast}",
    ]
    return load_task("texture", overrides)
