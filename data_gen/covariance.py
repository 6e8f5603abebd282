"""Covariances as operators on images, so that no pixels × pixels matrix is ever formed."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterator
from typing import Protocol

import torch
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


class Solvable(Covariance):
    """A covariance whose eigenvectors are known, which gives a solve and a determinant."""

    @abstractmethod
    def eigenvalues(self, size: tuple[int, int]) -> Tensor:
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
    """Independent pixels."""

    def __init__(self, variances: Tensor) -> None:
        self.variances = variances

    def eigenvalues(self, size: tuple[int, int]) -> Tensor:
        return self.variances.expand(size)

    def power(self, images: Tensor, exponent: float) -> Tensor:
        return self.variances**exponent * images


class Circulant(Solvable):
    """Stationary on a torus. `spectrum` is laid out as the result of rfft2."""

    def __init__(self, spectrum: Tensor) -> None:
        self.spectrum = spectrum

    def eigenvalues(self, size: tuple[int, int]) -> Tensor:
        return torch.cat([self.spectrum, self.spectrum[:, 1 : (size[1] + 1) // 2]], 1)

    def power(self, images: Tensor, exponent: float) -> Tensor:
        gain, results = self.spectrum**exponent, torch.empty_like(images)
        size, chunk = images.shape[1:], cache_sized(images[0].numel(), images.device)
        for part, result in zip(images.split(chunk), results.split(chunk), strict=True):
            result.copy_(torch.fft.irfft2(torch.fft.rfft2(part).mul_(gain), size))
        return results


def cache_sized(pixels: int, device: torch.device) -> int:
    """How many images to transform at a time: on a CPU, few enough to stay in the cache."""
    return max(1, (2**18 if device.type == "cpu" else 2**25) // pixels)


def separable_filter(images: Tensor, gain: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    """Multiply by a gain each coefficient in a basis, given as one orthonormal matrix an axis."""
    return rows.T @ ((rows @ images @ columns.T).mul_(gain) @ columns)


class Separable(Covariance):
    """The Kronecker product of a covariance between rows and one between columns."""

    def __init__(self, rows: Tensor, columns: Tensor) -> None:
        self.rows, self.columns = rows, columns

    def __matmul__(self, images: Tensor) -> Tensor:
        return self.rows @ images @ self.columns


class Images(Protocol):
    """A tensor of images, or anything else that gives copies of chosen ones."""

    def __getitem__(self, rows: Tensor) -> Tensor: ...


class ImageStack:
    """Some rows of a stack of images, brought to a device in minibatches and never copied whole."""

    def __init__(self, images: Images, rows: Tensor, device: torch.device) -> None:
        self._images, self._rows, self._device = images, rows, device
        self._pixels = images[rows[:1]].numel()
        total = sum(batch.sum(0, dtype=torch.float64) for batch in self._batches())
        self.mean = torch.as_tensor(total) / len(rows)

    def __len__(self) -> int:
        return len(self._rows)

    def deviations(self) -> Iterator[Tensor]:
        mean = self.mean.float()
        return (batch.sub_(mean) for batch in self._batches())

    def _batches(self) -> Iterator[Tensor]:
        pixels = 2**20 if self._device.type == "cpu" else 2**26
        for rows in self._rows.split(max(32, pixels // self._pixels)):
            if isinstance(self._images, Tensor):  # several times faster than indexing
                batch = self._images.index_select(0, rows.to(self._images.device))
            else:
                batch = self._images[rows]
            yield batch.to(self._device, torch.float32)


class SampleCovariance(Covariance):
    """The unbiased covariance of a stack of images."""

    def __init__(self, stack: ImageStack) -> None:
        self.stack = stack

    def __matmul__(self, images: Tensor) -> Tensor:
        flat, total = images.flatten(1).float(), torch.zeros_like(images).flatten(1)
        for batch in self.stack.deviations():
            total += (flat @ batch.flatten(1).T) @ batch.flatten(1)
        return total.view(images.shape) / (len(self.stack) - 1)
