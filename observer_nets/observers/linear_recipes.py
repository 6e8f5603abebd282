"""Which channels each linear observer has, and the observer for a task's own statistics."""

from collections.abc import Callable
from typing import NamedTuple

from torch import Tensor

from data_gen import SimulatedTask
from data_gen.settings import Settings
from observer_nets.observers.channel_families import Centre, ChoSettings, EyeFilter, Size
from observer_nets.observers.linear import Channels, LinearObserver
from observer_nets.observers.statistics import variance_floor


class LinearSettings(Settings):
    cho: ChoSettings = ChoSettings()
    npwe: EyeFilter = EyeFilter()

    def internal_noise(self, name: str) -> float:
        return self.cho.internal_noise if name in FIXED else 0.0

    def channel_count(self, name: str) -> int:
        return getattr(self.cho, name.removeprefix("cho-")).channels if name in FIXED else 1


class Site(NamedTuple):
    size: Size
    centre: Centre


# Sets of channels at a location, of which the one with the best training SNR is used.
FIXED: dict[str, Callable[[ChoSettings, Site], list[Channels]]] = {
    "cho-lg": lambda cho, at: [
        Channels.of(cho.lg.images(*at, a), a) for a in cho.lg.widths(at.size)
    ],
    "cho-dog": lambda cho, at: [Channels.of(cho.dog.images(*at))],
    "cho-gabor": lambda cho, at: [Channels.of(cho.gabor.images(*at))],
}
# One channel, made from the signal.
MATCHED: dict[str, Callable[[EyeFilter, Tensor], Channels]] = {
    "npw": lambda eye, signal: Channels.of(signal[None]),
    "npwe": lambda eye, signal: Channels.of(eye.twice(signal[None])),
}
LINEAR = (*FIXED, *MATCHED)


def linear_observer(name: str, task: SimulatedTask, settings: LinearSettings) -> LinearObserver:
    """Each location's covariance is the mean of those with and without its signal."""
    mean, solutions = task.mean(0), []
    for label, (centre, signal) in enumerate(
        zip(task.settings.locations, task.signals(), strict=True), 1
    ):
        if name in FIXED:
            candidates = FIXED[name](settings.cho, Site(task.size, centre))
        else:
            candidates = [MATCHED[name](settings.npwe, signal)]
        pooled = 0.5 * (task.covariance(0) + task.covariance(label))
        tried = []
        for channels in candidates:
            basis = channels.basis
            images = basis.view(-1, *task.size).to(task.device)
            covariance = basis @ (pooled @ images).flatten(1).T.cpu()
            covariance.diagonal().add_(variance_floor(covariance, signal.square()).cpu())
            tried.append(
                channels.solve(
                    basis @ mean.flatten().cpu(), basis @ signal.flatten().cpu(), covariance,
                    settings.internal_noise(name),
                )
            )  # fmt: skip
        solutions.append(max(tried, key=lambda solution: solution.squared_snr))
    return LinearObserver.of(mean.cpu(), solutions)
