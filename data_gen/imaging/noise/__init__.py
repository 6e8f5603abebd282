"""Measurement noise. A new kind is one subclass of `Noise`, with its `kind`."""

from data_gen.imaging.noise import correlated, estimated, function
from data_gen.imaging.noise.base import Noise, NoiseStage
from data_gen.imaging.noise.white import GaussianNoise, PoissonNoise

__all__ = [
    "GaussianNoise",
    "Noise",
    "NoiseStage",
    "PoissonNoise",
    "correlated",
    "estimated",
    "function",
]
