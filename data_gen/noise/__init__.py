"""Measurement noise. A new kind is one class, named in `AnyNoise`."""

from data_gen.noise.base import Noise
from data_gen.noise.correlated import EstimatedNoise, SpectrumNoise
from data_gen.noise.function import FunctionNoise
from data_gen.noise.white import (
    GaussianNoise,
    LaplacianNoise,
    NoNoise,
    PoissonGaussianNoise,
    PoissonNoise,
)

AnyNoise = (
    NoNoise
    | GaussianNoise
    | LaplacianNoise
    | PoissonNoise
    | PoissonGaussianNoise
    | SpectrumNoise
    | EstimatedNoise
    | FunctionNoise
)

__all__ = ["AnyNoise", "GaussianNoise", "Noise", "PoissonNoise"]
