"""The scanning Hotelling observer."""

from collections.abc import Callable

import torch
from torch import Tensor

from data_gen import Covariance, InputError
from observer_nets.observers.base import Observer
from observer_nets.observers.statistics import ClassStatistics

TOLERANCE = 1e-9  # on the share of SNR² still to gain, as the preconditioner estimates it
MAX_ITERATIONS = 1000
PERFECT_SNR = 100.0  # beyond this no figure of merit can change


class HotellingObserver(Observer):
    """λ_j = w_jᵀ(g − b̄ − s_j/2), with the template w_j = K⁻¹s_j."""

    templates: Tensor
    snr: Tensor

    def __init__(self, size: tuple[int, int], location_count: int) -> None:
        super().__init__(size, location_count)
        self.register_buffer("templates", torch.zeros(location_count, *size))
        self.register_buffer("snr", torch.zeros(location_count))

    @classmethod
    def fit(cls, statistics: ClassStatistics) -> "HotellingObserver":
        """K is the signal-absent covariance, or in a binary task the mean of the two classes'."""
        signals, covariance = statistics.signals, statistics.absent
        if len(signals) == 1:
            covariance = covariance + 0.5 * statistics.changes[0]
        templates = conjugate_gradients(covariance, signals, statistics.spectrum.solve)
        observer = cls((signals.shape[1], signals.shape[2]), len(signals)).to(signals.device)
        observer.mean.copy_(statistics.mean)
        observer.templates.copy_(templates)
        observer.snr.copy_(_dot(templates, signals).flatten().sqrt())
        return observer

    def score(self, deviations: Tensor) -> Tensor:
        return deviations.flatten(1) @ self.templates.flatten(1).T - self.snr.square() / 2

    def exhibits(self) -> dict[str, Tensor]:
        return {"templates": self.templates}


def conjugate_gradients(
    covariance: Covariance, signals: Tensor, precondition: Callable[[Tensor], Tensor]
) -> Tensor:
    """Solve K·w = s for each signal of a batch, to convergence or not at all."""
    templates, residual = torch.zeros_like(signals), signals
    direction = precondition(residual)
    remaining = _dot(residual, direction)
    for _ in range(MAX_ITERATIONS):
        active = remaining > TOLERANCE * _dot(templates, signals)
        if not active.any():
            return templates
        product = covariance @ direction
        step = torch.where(active, remaining / _dot(direction, product), 0)
        templates, residual = templates + step * direction, residual - step * product
        preconditioned = precondition(residual)
        previous, remaining = remaining, _dot(residual, preconditioned)
        direction = preconditioned + torch.where(active, remaining / previous, 0) * direction
    if (_dot(templates, signals)[active] > PERFECT_SNR**2).all():
        return templates
    raise InputError(
        "noise: the covariance is too near singular for the Hotelling template to converge; "
        "the task needs more noise"
    )


def _dot(a: Tensor, b: Tensor) -> Tensor:
    return (a * b).sum((1, 2), keepdim=True)
