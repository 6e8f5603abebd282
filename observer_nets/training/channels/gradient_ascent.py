"""The two updates of Kupinski and Clarkson (2015), for comparison. Both stop at local maxima."""

import math
from collections.abc import Iterator

import torch
from torch import Tensor

from data_gen import InputError
from observer_nets.observers import ClassStatistics
from observer_nets.observers.channel_moments import Projection
from observer_nets.observers.merits import Merit
from observer_nets.training.channels.steps import Step


def ascend(
    start: Tensor,
    statistics: ClassStatistics,
    location: int,
    objective: Merit,
    invariant: bool = False,
    step_size: float | None = None,
) -> Iterator[Step]:
    """T ← T + ε·Δ, or if invariant T ← T·(I + ε·TᵀΔ), whose path is the same for T and M·T.

    With no step size ε, it is halved until a step rises, and grows again after each one.
    """
    signal, current = statistics.signals[location], Projection.of(start, statistics, location)
    size = step_size
    while True:
        gram = current.channels @ current.channels.T
        if not gram.isfinite().all() or torch.linalg.cond(gram) > 1e12:
            raise InputError("jcqo.step_size: the ascent diverged; set a smaller one")
        value, gradient = value_and_gradient(current, signal, objective)
        yield Step(value, current)

        direction = Projection.of(gram @ gradient if invariant else gradient, statistics, location)
        if size is None:
            size = 1 / (_turn(direction.channels, gram) or math.inf)
        for _ in range(60):
            moved = Projection(
                *(a.add(b, alpha=size) for a, b in zip(current, direction, strict=True))
            )
            if step_size or objective(moved.moments(signal)) >= value:
                current, size = moved, step_size or 1.2 * size
                break
            size /= 2


def value_and_gradient(
    projection: Projection, signal: Tensor, objective: Merit
) -> tuple[float, Tensor]:
    channels = projection.channels.detach().requires_grad_()
    value = objective(projection._replace(channels=channels).moments(signal))
    return value.item(), torch.autograd.grad(value, channels)[0]


def _turn(direction: Tensor, gram: Tensor) -> float:
    """The angle, to first order, through which a unit step turns the channels' span."""
    return torch.linalg.solve(gram, direction @ direction.T).trace().sqrt().item()
