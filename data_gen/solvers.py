"""Solving K·w = s: directly where a fast transform diagonalises K, and else by iteration."""

from collections.abc import Callable, Iterable

import torch
from torch import Tensor

from data_gen.axes import Size, along_axes, dot, outer
from data_gen.covariance import (
    Circulant,
    Covariance,
    Diagonal,
    Separable,
    Solvable,
    separable_filter,
)
from data_gen.errors import InputError

TOLERANCE = 1e-9  # on the share of SNR² still to gain, as the preconditioner estimates it
MAX_ITERATIONS = 1024
# After a reconstruction, what little is left lies in thousands of nearly empty directions. So the
# solve also ends if the last half of its steps added less than this share of SNR²: early, at last.
STALLED, CREEPING = 2e-5, 0.02
REMEMBERED = 2**22  # values of the first residuals
PERFECT_SNR = 100.0  # beyond this no figure of merit can change


class SeparablePlusWhite(Solvable):
    """weight·(a Kronecker product) + variance·I, in the eigenvectors of its factors."""

    def __init__(self, separable: Separable, weight: float, variance: Tensor) -> None:
        factors = [torch.linalg.eigh(factor) for factor in separable.factors]
        self._bases = [factor.eigenvectors.T for factor in factors]
        self._values = weight * outer(factor.eigenvalues for factor in factors).clamp(min=0)
        self._values += variance
        self._variance = variance

    def eigenvalues(self, size: Size) -> Tensor:
        return self._values

    def power(self, images: Tensor, exponent: float) -> Tensor:
        return separable_filter(images, self._values**exponent, *self._bases)

    def low_rank(self, least: float = 1e-4) -> tuple[list[Tensor], Tensor, Tensor]:
        """K⁻¹ as (I − Bᵀ·discounts·B)/variance: B along each axis, the discounts and the variance.
        Eigenvalues rise, and the vectors whose discounts are all below the least are left out."""
        discounts = 1 - self._variance / self._values
        along = (discounts.movedim(axis, 0).flatten(1)[:, -1] for axis in range(discounts.ndim))
        kept = [slice(int((each[:-1] <= least).sum()), None) for each in along]
        bases = [basis[own] for basis, own in zip(self._bases, kept, strict=True)]
        return bases, discounts[*kept], self._variance

    def inverse_form(self, images: Tensor) -> Tensor:
        bases, discounts, _ = self.low_rank(1e-9)
        squares = along_axes(images, bases).square_().flatten(1)
        energies = torch.linalg.vector_norm(images.flatten(1), dim=1) ** 2
        return (energies - squares @ discounts.flatten()) / self._variance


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


@torch.no_grad()
def conjugate_gradients(
    covariance: Covariance, signals: Tensor, precondition: Callable[[Tensor], Tensor]
) -> Tensor:
    """Solve K·w = s for each signal of a batch, to convergence or not at all."""
    templates, residual = torch.zeros_like(signals), signals
    direction = preconditioned = precondition(residual)
    remaining = dot(residual, direction)
    # Rounding would otherwise bring back a background's strong directions again and again.
    room = min(MAX_ITERATIONS, REMEMBERED // signals.numel())
    past = signals.new_empty(2, len(signals), room, signals[0].numel())
    gains, active = list[Tensor](), remaining > 0
    for done in range(MAX_ITERATIONS):
        gains.append(dot(templates, signals))
        lately = 1 - gains[done // 2] / gains[-1]
        active = active & (remaining > TOLERANCE * gains[-1]) & ~((lately < STALLED) & (done > 64))
        if not active.any():
            return templates
        if done < room:
            past[0, :, done] = residual.flatten(1)
            past[1, :, done] = torch.where(active, preconditioned / remaining, 0).flatten(1)
        product = covariance @ direction
        step = torch.where(active, remaining / dot(direction, product), 0)
        templates, residual = templates + step * direction, residual - step * product
        old, duals = past[:, :, : done + 1]
        residual = residual - (residual.flatten(1)[:, None] @ duals.mT @ old).view_as(residual)
        preconditioned = precondition(residual)
        previous, remaining = remaining, dot(residual, preconditioned)
        direction = preconditioned + torch.where(active, remaining / previous, 0) * direction
    if ((gains[-1] > PERFECT_SNR**2) | (lately < CREEPING))[active].all():
        return templates
    raise InputError(
        "noise: the covariance is too near singular for the Hotelling template to converge; "
        "the task needs more noise"
    )
