"""The ideal observer for Gaussian classes: the quadratic observer with every pixel as a channel."""

import torch
from torch import Tensor

from data_gen import InputError, Task
from data_gen.covariance import cache_sized
from data_gen.moments import ClassStatistics
from data_gen.solvers import solvable
from observer_nets.observers.base import Observer
from observer_nets.observers.hotelling import HotellingObserver


class GaussianIdealObserver(Observer):
    """λ_j = ½[Q_0 − Q_j − ln det K_j + ln det K_0], with Q_j = (g − ḡ_j)ᵀK_j⁻¹(g − ḡ_j).

    Where the classes share a covariance this is the Hotelling observer, which needs no direct
    solve. It is built from the task, has no weights to store, and works on the task's device.
    """

    def __init__(self, task: Task) -> None:
        super().__init__(task.size, task.location_count)
        statistics = ClassStatistics.of(task)
        differ = any(change.terms() for change in statistics.changes)
        classes = range(task.location_count + 1) if differ else ()
        forms = [solvable(statistics.covariance(label)) for label in classes]
        self._covariances = [form for form in forms if form]
        if len(self._covariances) < len(forms):
            raise InputError(
                "observer 'ideal' has no direct solve for this signal on this background and "
                "in this noise, and the signal changes the covariance: use jcqo or cnn"
            )
        self._linear = None if differ else HotellingObserver.fit(statistics)
        self._shifts = torch.cat([0 * statistics.signals[:1], statistics.signals])
        self._log_dets = [form.eigenvalues(task.size).log().sum() for form in self._covariances]
        self.mean = statistics.mean.float()

    def score(self, deviations: Tensor) -> Tensor:
        if self._linear:
            return self._linear.score(deviations)
        parts = deviations.split(cache_sized(self.mean.numel(), deviations.device))
        energies = torch.cat([self._energies(part.to(self._shifts)) for part in parts])
        return ((energies[:, :1] - energies[:, 1:]) / 2).to(deviations)

    def _energies(self, images: Tensor) -> Tensor:
        classes = zip(self._covariances, self._shifts, self._log_dets, strict=True)
        return torch.stack(
            [k.inverse_form(images - shift) + log_det for k, shift, log_det in classes], 1
        )
