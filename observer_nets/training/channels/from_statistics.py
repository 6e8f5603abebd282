"""The J-CQO and the Eigen-CQO, from the classes' means and covariances."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from data_gen import Stream
from data_gen.solvers import conjugate_gradients
from observer_nets.observers import ChannelizedQuadraticObserver, ClassStatistics
from observer_nets.observers.channel_moments import DiagonalMoments, Projection
from observer_nets.observers.merits import MERITS, OBJECTIVES
from observer_nets.training.channels import gradient_ascent, rayleigh_ritz
from observer_nets.training.channels.steps import Step, until_converged
from observer_nets.training.checkpoints import Checkpointer
from observer_nets.training.logger import Logger
from observer_nets.training.settings import JcqoSettings

Learned = tuple[ChannelizedQuadraticObserver, list[dict[str, Any]]]  # with a record a location
AtLocation = tuple[Tensor, DiagonalMoments, dict[str, Any]]  # channels, moments and record


def learn_channels(
    statistics: ClassStatistics, settings: JcqoSettings, seed: int = 0, *reporting: Any
) -> Learned:
    """The channels that maximise `settings.merit` at each location.

    `reporting` is a logger and a checkpointer, if there are any.
    """
    return _learn("jcqo", statistics, statistics, settings, seed, *reporting)


def eigen_channels(
    statistics: ClassStatistics, settings: JcqoSettings, seed: int = 0, *reporting: Any
) -> Learned:
    """The generalised eigenvectors of the two covariances that `settings.merit` ranks highest.
    The means play no part in choosing them, only in the scores."""
    blind = replace(
        statistics,
        signals=torch.zeros_like(statistics.signals),
        footprints=torch.ones_like(statistics.footprints),
    )
    settings = settings.model_copy(update={"optimiser": "rayleigh-ritz"})
    return _learn("eigen-cqo", blind, statistics, settings, seed, *reporting)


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
    if len(statistics.signals) > 1:  # solved once for all locations
        return statistics.templates[location, None]
    signal = statistics.signals[location, None]
    return conjugate_gradients(statistics.absent, signal, statistics.spectrum.solve)


def _learn(
    name: str,
    climbed: ClassStatistics,
    statistics: ClassStatistics,
    settings: JcqoSettings,
    seed: int,
    *reporting: Any,
) -> Learned:
    def at(location: int, log: Callable[[float, int], None]) -> AtLocation:
        steps = until_converged(ascent(climbed, location, settings, seed), settings)
        for iteration, outcome in enumerate(steps, 1):
            step, converged = outcome
            log(step.objective, iteration)
        final = Projection.of(step.projection.channels, statistics, location)
        mixture, diagonal = final.moments(statistics.signals[location]).diagonalised()
        reached = MERITS[settings.merit](diagonal).item()
        record = {"iterations": iteration, "converged": converged, settings.merit: reached}
        return mixture @ final.channels, diagonal, record

    tag = f"{name}/{objective_title(settings)}"
    return each_location(tag, at, statistics.mean, len(statistics.signals), settings, *reporting)


def each_location(
    tag: str,
    learn: Callable[[int, Callable[[float, int], None]], AtLocation],
    mean: Tensor,
    count: int,
    settings: JcqoSettings,
    logger: Logger | None = None,
    checkpointer: Checkpointer | None = None,
) -> Learned:
    """Fill in an observer a location at a time. `learn` is also given a way to log its curve."""
    logger, checkpointer, name = (
        logger or Logger(),
        checkpointer or Checkpointer(),
        tag.split("/")[0],
    )
    observer = ChannelizedQuadraticObserver(mean.shape, count, settings.channels)
    observer.to(mean.device).mean.copy_(mean)
    records = checkpointer.resume(name, observer)
    logger.begin(name, count - len(records))
    for location in range(len(records), count):
        log = functools.partial(logger.scalar, f"{tag} at location {location + 1}")
        channels, moments, record = learn(location, log)
        observer.set_channels(location, channels, moments)
        records.append(record)
        checkpointer.save_if_due(name, observer, records)
        logger.advance(1)
    return observer, records


def objective_title(settings: JcqoSettings) -> str:
    return "-ln(2(1-AUC))" if settings.merit == "auc" else settings.merit.upper()
