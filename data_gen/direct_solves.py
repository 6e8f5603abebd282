"""Recognising covariances that a fast transform diagonalises."""

from collections.abc import Iterable

import torch
from torch import Tensor

from data_gen.covariance import (
    Circulant,
    Covariance,
    Diagonal,
    Separable,
    Solvable,
    separable_filter,
)


class SeparablePlusWhite(Solvable):
    """weight·(rows ⊗ columns) + variance·I, in the eigenvectors of the two factors."""

    def __init__(self, separable: Separable, weight: float, variance: Tensor) -> None:
        rows, columns = torch.linalg.eigh(separable.rows), torch.linalg.eigh(separable.columns)
        self._bases = rows.eigenvectors.T, columns.eigenvectors.T
        self._values = weight * torch.outer(rows.eigenvalues, columns.eigenvalues).clamp(min=0)
        # Eigenvalues rise, and those of a compact signal are mostly nothing beside the noise.
        felt = self._values > 1e-9 * variance
        self._skipped = int((~felt[:, -1]).sum()), int((~felt[-1]).sum())
        self._values += variance
        self._variance = variance

    def eigenvalues(self, size: tuple[int, int]) -> Tensor:
        return self._values

    def power(self, images: Tensor, exponent: float) -> Tensor:
        return separable_filter(images, self._values**exponent, *self._bases)

    def inverse_form(self, images: Tensor) -> Tensor:
        (rows, columns), (top, left) = self._bases, self._skipped
        discounts = 1 / self._variance - 1 / self._values[top:, left:]
        squares = (rows[top:] @ (images @ columns[left:].T)).square_().flatten(1)
        return (
            torch.linalg.vector_norm(images, dim=(1, 2)) ** 2 / self._variance
            - squares @ discounts.flatten()
        )


def solvable(covariance: Covariance) -> Solvable | None:
    """The same covariance in a form with a direct solve, where its terms allow one."""
    terms = covariance.terms().items()
    variances = _total(w * term.variances for term, w in terms if isinstance(term, Diagonal))
    others = [(term, weight) for term, weight in terms if not isinstance(term, Diagonal)]
    if not others:
        return Diagonal(variances)
    white = variances.max()
    if white != variances.min():
        return None
    spectra = [weight * term.spectrum for term, weight in others if isinstance(term, Circulant)]
    if len(spectra) == len(others):
        return Circulant(_total(spectra) + white)
    (term, weight), *more = others
    return (
        SeparablePlusWhite(term, weight, white)
        if isinstance(term, Separable) and not more
        else None
    )


def _total(tensors: Iterable[Tensor]) -> Tensor:
    return sum(tensors, torch.zeros((), dtype=torch.float64))
