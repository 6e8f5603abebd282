"""What an optimiser of channels yields, and when to stop it."""

from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

from observer_nets.observers.channel_moments import Projection
from observer_nets.training.settings import JcqoSettings

WINDOW = 3  # steps over which progress is measured


class Step(NamedTuple):
    objective: float
    projection: Projection
    unsettled: float = 0.0  # whatever else must stop changing, in the objective's units


def until_converged(steps: Iterator[Step], settings: JcqoSettings) -> Iterator[tuple[Step, bool]]:
    """Each step, and whether it ends the ascent by convergence."""
    recent: deque[tuple[float, float]] = deque(maxlen=WINDOW + 1)
    for _, step in zip(range(settings.max_iterations), steps, strict=False):
        recent.append((step.objective, step.unsettled))
        # Only a fixed step can overshoot. Any other fall is rounding, and there is no more to gain.
        rise = step.objective - recent[0][0]
        change = (abs(rise) if settings.step_size else rise) + abs(step.unsettled - recent[0][1])
        converged = len(recent) > WINDOW and change <= settings.tolerance * step.objective + 1e-12
        yield step, converged
        if converged:
            return
