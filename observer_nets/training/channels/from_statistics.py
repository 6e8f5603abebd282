"""The J-CQO and the Eigen-CQO, from the classes' means and covariances."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from data_gen import Stream
from observer_nets.observers import ChannelizedQuadraticObserver, ClassStatistics
from observer_nets.observers.channel_moments import Projection
from observer_nets.observers.hotelling import conjugate_gradients
from observer_nets.observers.merits import MERITS, OBJECTIVES
from observer_nets.training.channels import gradient_ascent, rayleigh_ritz
from observer_nets.training.channels.steps import Step, until_converged
from observer_nets.training.monitor import Monitor
from observer_nets.training.settings import JcqoSettings

Learned = tuple[ChannelizedQuadraticObserver, list[dict[str, Any]]]  # with a record a location


def learn_channels(
    statistics: ClassStatistics,
    settings: JcqoSettings,
    seed: int = 0,
    monitor: Monitor | None = None,
) -> Learned:
    """The channels that maximise `settings.merit` at each location."""
    return _learn(
        "jcqo", lambda at: ascent(statistics, at, settings, seed), statistics, settings, monitor
    )


def eigen_channels(
    statistics: ClassStatistics,
    settings: JcqoSettings,
    seed: int = 0,
    monitor: Monitor | None = None,
) -> Learned:
    """The generalised eigenvectors of the two covariances that `settings.merit` ranks highest.
    The means play no part in choosing them, only in the scores."""
    blind = replace(
        statistics,
        signals=torch.zeros_like(statistics.signals),
        footprints=torch.ones_like(statistics.footprints),
    )
    settings = settings.model_copy(update={"optimiser": "rayleigh-ritz"})
    return _learn(
        "eigen-cqo", lambda at: ascent(blind, at, settings, seed), statistics, settings, monitor
    )


def ascent(
    statistics: ClassStatistics, location: int, settings: JcqoSettings, seed: int
) -> Iterator[Step]:
    """The chosen optimiser's endless steps at one location, from the seed's random start."""
    count, objective = settings.channels, OBJECTIVES[settings.merit]
    stream = Stream(seed, "channels", location, device=statistics.mean.device)
    noise = stream.normal(count + 2 * rayleigh_ritz.SPARES_AN_END, *statistics.mean.shape).double()
    if settings.optimiser != "rayleigh-ritz":
        return gradient_ascent.ascend(
            noise[:count] / statistics.mean.numel() ** 0.5, statistics, location, objective,
            settings.optimiser == "invariant", settings.step_size,
        )  # fmt: skip
    start = torch.cat([noise * _window(statistics, location), _template(statistics, location)])
    return rayleigh_ritz.ascend(start, statistics, location, count, objective)


def _window(statistics: ClassStatistics, location: int) -> Tensor:
    """The classes differ mostly under the signal's footprint, so the search starts there."""
    footprint = statistics.footprints[location]
    return (footprint / footprint.max()).nan_to_num() + 1e-3


def _template(statistics: ClassStatistics, location: int) -> Tensor:
    """With the Hotelling template in the start, the result is never worse than that template."""
    signal = statistics.signals[location, None]
    return conjugate_gradients(statistics.absent, signal, statistics.spectrum.solve)


def _learn(
    name: str,
    steps_at: Callable[[int], Iterator[Step]],
    statistics: ClassStatistics,
    settings: JcqoSettings,
    monitor: Monitor | None,
) -> Learned:
    monitor = monitor or Monitor()
    count, rows, columns = statistics.signals.shape
    observer = ChannelizedQuadraticObserver((rows, columns), count, settings.channels)
    observer.to(statistics.mean.device).mean.copy_(statistics.mean)
    records = monitor.journal.resume(name, observer)
    monitor.begin(name, count - len(records))
    for location in range(len(records), count):
        signal = statistics.signals[location]
        tag = f"{name}/{objective_title(settings)} at location {location + 1}"
        for iteration, outcome in enumerate(until_converged(steps_at(location), settings), 1):
            step, converged = outcome
            monitor.scalar(tag, step.objective, iteration)
        final = Projection.of(step.projection.channels, statistics, location)
        mixture, diagonal = final.moments(signal).diagonalised()
        observer.set_channels(location, mixture @ final.channels, diagonal)
        reached = MERITS[settings.merit](diagonal).item()
        records.append({"iterations": iteration, "converged": converged, settings.merit: reached})
        monitor.journal.note(name, observer, records)
        monitor.advance(1)
    return observer, records


def objective_title(settings: JcqoSettings) -> str:
    return "-ln(2(1-AUC))" if settings.merit == "auc" else settings.merit.upper()
