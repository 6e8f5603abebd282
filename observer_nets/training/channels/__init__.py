"""Learning the channels of a quadratic observer, from exact statistics or from images."""

from observer_nets.training.channels.from_images import learn_from_images
from observer_nets.training.channels.from_statistics import eigen_channels, learn_channels

__all__ = ["eigen_channels", "learn_channels", "learn_from_images"]
