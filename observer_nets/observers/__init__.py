"""Images to scores. A new observer is one class, named in `STORED_AS`."""

from observer_nets.observers.base import Observer
from observer_nets.observers.cqo import ChannelizedQuadraticObserver
from observer_nets.observers.hotelling import HotellingObserver
from observer_nets.observers.ideal import GaussianIdealObserver, ideal_observer
from observer_nets.observers.paper_network import PaperNetwork
from observer_nets.observers.residual_network import ResidualNetwork
from observer_nets.observers.statistics import ClassStatistics

# The names under which a run's folder knows each class. They are part of the stored format.
STORED_AS: dict[str, type[Observer]] = {
    "hotelling": HotellingObserver,
    "channelized-quadratic": ChannelizedQuadraticObserver,
    "residual-network": ResidualNetwork,
    "paper-network": PaperNetwork,
}

# Observers that are built from the task whenever they are asked for, and need no training.
UNTRAINED = {"ideal": ideal_observer}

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
