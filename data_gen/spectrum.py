"""A covariance that is diagonal in the cosine basis: a cheap stand-in for any near-stationary one.

It serves as a preconditioner, a shrinkage target and a whitening filter. Cosines suit images
better than the Fourier basis, which sees a jump where an image wraps around.
"""

import math
from collections.abc import Iterable

import torch
from torch import Tensor

from data_gen.axes import along_axes
from data_gen.covariance import Covariance, separable_filter


def cosine_basis(length: int, like: Tensor) -> Tensor:
    """The orthonormal DCT-II matrix, one frequency a row."""
    index = torch.arange(length, dtype=torch.float64)
    basis = torch.cos(math.pi * index[:, None] * (index + 0.5) / length)
    return (basis / basis.norm(dim=1, keepdim=True)).to(like)


class CosineSpectrum(Covariance):
    def __init__(self, power: Tensor) -> None:
        self.power = power
        self._bases = [cosine_basis(length, power) for length in power.shape]

    @classmethod
    def estimate(cls, deviations: Iterable[Tensor]) -> "CosineSpectrum":
        """From batches of images less their mean."""
        total, count = torch.zeros(()), 0
        for batch in deviations:
            batch = batch.double()
            bases = [cosine_basis(length, batch) for length in batch.shape[1:]]
            total = total + along_axes(batch, bases).square().sum(0)
            count += len(batch)
        return cls(total / count)

    def coefficients(self, images: Tensor) -> Tensor:
        return along_axes(images, self._bases)

    def __matmul__(self, images: Tensor) -> Tensor:
        return separable_filter(images, self.power, *self._bases)

    def solve(self, images: Tensor) -> Tensor:
        return separable_filter(images, 1 / self.power, *self._bases)
