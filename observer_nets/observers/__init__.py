"""Images to scores. A new observer is one class, named in `STORED_AS`."""

import functools
from collections.abc import Callable

from data_gen import SimulatedTask
from observer_nets.observers.base import Observer
from observer_nets.observers.cqo import ChannelizedQuadraticObserver
from observer_nets.observers.hotelling import HotellingObserver
from observer_nets.observers.ideal import GaussianIdealObserver, ideal_observer
from observer_nets.observers.linear import LinearObserver
from observer_nets.observers.linear_recipes import LINEAR, LinearSettings, linear_observer
from observer_nets.observers.paper_network import PaperNetwork
from observer_nets.observers.residual_network import ResidualNetwork
from observer_nets.observers.statistics import ClassStatistics

# The names under which a run's folder knows each class. They are part of the stored format.
STORED_AS: dict[str, type[Observer]] = {
    "hotelling": HotellingObserver,
    "channelized-quadratic": ChannelizedQuadraticObserver,
    "residual-network": ResidualNetwork,
    "paper-network": PaperNetwork,
    "linear": LinearObserver,
}

# Observers that are built from a simulated task whenever they are asked for.
UNTRAINED: dict[str, Callable[[SimulatedTask, LinearSettings], Observer]] = {
    "ideal": lambda task, settings: ideal_observer(task),
    **{name: functools.partial(linear_observer, name) for name in LINEAR},
}

__all__ = [
    "STORED_AS",
    "UNTRAINED",
    "ChannelizedQuadraticObserver",
    "ClassStatistics",
    "GaussianIdealObserver",
    "HotellingObserver",
    "Observer",
    "PaperNetwork",
    "ResidualNetwork",
    "ideal_observer",
]
