"""Images to scores. How each observer is fitted is in observer_nets.training."""

from data_gen.moments import ClassStatistics
from observer_nets.observers.band_network import BandNetwork
from observer_nets.observers.base import Observer
from observer_nets.observers.cqo import ChannelizedQuadraticObserver
from observer_nets.observers.hotelling import HotellingObserver
from observer_nets.observers.ideal import ideal_observer
from observer_nets.observers.linear import LinearObserver
from observer_nets.observers.paper_network import PaperNetwork
from observer_nets.observers.residual_network import ResidualNetwork
from observer_nets.observers.score import ScoreObserver
from observer_nets.observers.search.network import SearchNetwork
from observer_nets.observers.search.scanning import ScanningObserver
from observer_nets.observers.search.score import ScoreSearch
from observer_nets.observers.torchvision_network import TorchvisionNetwork

__all__ = [
    "BandNetwork",
    "ChannelizedQuadraticObserver",
    "ClassStatistics",
    "HotellingObserver",
    "LinearObserver",
    "Observer",
    "PaperNetwork",
    "ResidualNetwork",
    "ScanningObserver",
    "ScoreObserver",
    "ScoreSearch",
    "SearchNetwork",
    "TorchvisionNetwork",
    "ideal_observer",
]
