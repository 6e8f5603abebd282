"""Covariances as operators on images, so that no pixels × pixels matrix is ever formed."""

from abc import ABC, abstractmethod
from collections import defaultdict

from torch import Tensor


class Covariance(ABC):
    """A symmetric operator K. Sums, differences and multiples are covariances too."""

    @abstractmethod
    def __matmul__(self, images: Tensor) -> Tensor:
        """K times each image of a float64 batch [N, H, W]."""

    def terms(self) -> dict["Covariance", float]:
        return {self: 1.0}

    def __add__(self, other: "Covariance") -> "Covariance":
        weights = defaultdict(float, self.terms())
        for term, weight in other.terms().items():
            weights[term] += weight
        return Sum(weights)

    def __rmul__(self, factor: float) -> "Covariance":
        return Sum({term: factor * weight for term, weight in self.terms().items()})

    def __sub__(self, other: "Covariance") -> "Covariance":
        return self + -1.0 * other


class Sum(Covariance):
    """A weighted sum; with no terms, zero. Shared terms are collected, so the difference of two
    classes' covariances does not pay for the background that they have in common."""

    def __init__(self, weights: dict[Covariance, float] | None = None) -> None:
        self._weights = {term: weight for term, weight in (weights or {}).items() if weight}

    def terms(self) -> dict[Covariance, float]:
        return self._weights

    def __matmul__(self, images: Tensor) -> Tensor:
        total = images.new_zeros(images.shape)
        for term, weight in self._weights.items():
            total.add_(term @ images, alpha=weight)
        return total


class Diagonal(Covariance):
    """Independent pixels."""

    def __init__(self, variances: Tensor) -> None:
        self.variances = variances

    def __matmul__(self, images: Tensor) -> Tensor:
        return self.variances * images


class Separable(Covariance):
    """The Kronecker product of a covariance between rows and one between columns."""

    def __init__(self, rows: Tensor, columns: Tensor) -> None:
        self.rows, self.columns = rows, columns

    def __matmul__(self, images: Tensor) -> Tensor:
        return self.rows @ images @ self.columns


class SampleCovariance(Covariance):
    """The unbiased covariance of a stack of images, given less their mean."""

    def __init__(self, deviations: Tensor) -> None:
        self.deviations = deviations.flatten(1)

    def __matmul__(self, images: Tensor) -> Tensor:
        weights = images.flatten(1).to(self.deviations.dtype) @ self.deviations.T
        total = (weights @ self.deviations).to(images.dtype)
        return total.view(images.shape) / (len(self.deviations) - 1)
