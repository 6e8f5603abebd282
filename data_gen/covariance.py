"""Covariances as operators on images, so that no pixels × pixels matrix is ever formed."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from data_gen.axes import Size, along_axes, padded_to


class LinearMap(NamedTuple):
    """A and Aᵀ, each on a batch."""

    forward: Callable[[Tensor], Tensor]
    adjoint: Callable[[Tensor], Tensor]


class Covariance(ABC):
    """A symmetric operator K. Sums, differences and multiples are covariances too.

    Example:
        >>> statistics = data_gen.ClassStatistics.of(data_gen.load_task("lumpy"))
        >>> (statistics.absent @ statistics.signals).shape
        torch.Size([9, 64, 64])
    """

    @abstractmethod
    def __matmul__(self, images: Tensor) -> Tensor:
        """K times each image of a float64 batch [N, *size]."""

    def terms(self) -> dict["Covariance", float]:
        return {self: 1.0}

    def through(self, linear: LinearMap) -> "Covariance":
        """A·K·Aᵀ."""
        return Sum({Mapped(linear, self): 1.0})

    def __add__(self, other: "Covariance") -> "Covariance":
        weights = defaultdict(float, self.terms())
        for term, weight in other.terms().items():
            weights[term] += weight
        return Sum(weights)

    def __rmul__(self, factor: float) -> "Covariance":
        return Sum({term: factor * weight for term, weight in self.terms().items()})

    def __sub__(self, other: "Covariance") -> "Covariance":
        return self + -1.0 * other


Moments = tuple[Tensor, list[Covariance]]  # float64 means [J + 1, *size], and the covariances


class Mapped(Covariance):
    def __init__(self, linear: LinearMap, inner: Covariance) -> None:
        self.linear, self.inner = linear, inner

    def __matmul__(self, images: Tensor) -> Tensor:
        return self.linear.forward(self.inner @ self.linear.adjoint(images))


class Sum(Covariance):
    """A weighted sum; with no terms, zero. Shared terms are collected, so the difference of two
    classes' covariances does not pay for the background that they have in common."""

    def __init__(self, weights: dict[Covariance, float] | None = None) -> None:
        self._weights, inside = dict[Covariance, float](), defaultdict[LinearMap, Covariance](Sum)
        for term, weight in (weights or {}).items():
            if isinstance(term, Mapped):
                inside[term.linear] += weight * term.inner
            elif weight:
                self._weights[term] = weight
        self._weights |= {Mapped(*each): 1.0 for each in inside.items() if each[1].terms()}

    def terms(self) -> dict[Covariance, float]:
        return self._weights

    def __matmul__(self, images: Tensor) -> Tensor:
        total = images.new_zeros(images.shape)
        for term, weight in self._weights.items():
            total.add_(term @ images, alpha=weight)
        return total


class Solvable(Covariance):
    """A covariance whose eigenvectors are known, which gives a solve and a determinant."""

    @abstractmethod
    def eigenvalues(self, size: Size) -> Tensor:
        """One for each pixel of an image of this size."""

    @abstractmethod
    def power(self, images: Tensor, exponent: float) -> Tensor:
        """K**exponent times each image."""

    def __matmul__(self, images: Tensor) -> Tensor:
        return self.power(images, 1)

    def solve(self, images: Tensor) -> Tensor:
        return self.power(images, -1)

    def inverse_form(self, images: Tensor) -> Tensor:
        """xᵀK⁻¹x for each image x."""
        return torch.linalg.vecdot(images.flatten(1), self.solve(images).flatten(1))


class Diagonal(Solvable):
    """The covariance of independent pixels."""

    def __init__(self, variances: Tensor) -> None:
        self.variances = variances

    def __eq__(self, other: object) -> bool:
        """So that the noise that two classes share cancels in their difference."""
        return isinstance(other, Diagonal) and self.variances.equal(other.variances)

    def __hash__(self) -> int:
        return hash(self.variances.shape)

    def eigenvalues(self, size: Size) -> Tensor:
        return self.variances.expand(size)

    def power(self, images: Tensor, exponent: float) -> Tensor:
        return self.variances**exponent * images


class Circulant(Solvable):
    """A covariance that is stationary on a torus. `spectrum` is laid out as the result of rfftn."""

    def __init__(self, spectrum: Tensor) -> None:
        self.spectrum = spectrum

    def eigenvalues(self, size: Size) -> Tensor:
        return torch.cat([self.spectrum, self.spectrum[..., 1 : (size[-1] + 1) // 2]], -1)

    def power(self, images: Tensor, exponent: float) -> Tensor:
        gain, size = self.spectrum**exponent, images.shape[1:]
        parts = images.split(cache_sized(images[0].numel(), images.device))
        filtered = [torch.fft.irfftn(torch.fft.rfftn(x, size).mul_(gain), size) for x in parts]
        return torch.cat(filtered)


class Cropped(Covariance):
    """That of the top left corner of a larger torus: stationary, but with no wrapping around."""

    def __init__(self, whole: Circulant, size: Size) -> None:
        """`size` is that of the torus."""
        self.whole, self.size = whole, size

    def __matmul__(self, images: Tensor) -> Tensor:
        size = images.shape[1:]
        padded = padded_to(images, self.size, [0] * len(size))
        return (self.whole @ padded)[:, *map(slice, size)].contiguous()


def cache_sized(pixels: int, device: torch.device) -> int:
    """How many images to transform at a time: on a CPU, few enough to stay in the cache."""
    return max(1, (2**18 if device.type == "cpu" else 2**25) // pixels)


def separable_filter(images: Tensor, gain: Tensor, *bases: Tensor) -> Tensor:
    """Multiply by a gain each coefficient in a basis, given as one orthonormal matrix an axis."""
    return along_axes(along_axes(images, bases).mul_(gain), [basis.T for basis in bases])


class Separable(Covariance):
    """The Kronecker product of one covariance along each axis."""

    def __init__(self, *factors: Tensor) -> None:
        self.factors = factors

    def __matmul__(self, images: Tensor) -> Tensor:
        return along_axes(images, self.factors)
