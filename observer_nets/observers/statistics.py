"""The classes' means and covariances, in the form that the Gaussian observers use."""

from dataclasses import dataclass

import torch
from torch import Tensor

from data_gen import Covariance, Stream, Task
from data_gen.covariance import Circulant, Diagonal
from data_gen.direct_solves import solvable
from data_gen.spectrum import CosineSpectrum

SPECTRUM_IMAGES = 512


def variance_floor(power: Tensor, signal_power: Tensor) -> Tensor:
    """What is added to every pixel's variance, so that images with no noise have an invertible
    covariance. It keeps the condition number within reach of float64."""
    return 1e-12 * (power if power.any() else signal_power).max().clamp(min=1e-48)


@dataclass(frozen=True)
class ClassStatistics:
    """Class j has the mean `mean + signals[j − 1]` and the covariance `absent + changes[j − 1]`."""

    mean: Tensor
    signals: Tensor
    absent: Covariance
    changes: list[Covariance]
    footprints: Tensor
    spectrum: CosineSpectrum  # close to `absent`, and cheap to invert

    @classmethod
    def of(cls, task: Task, seed: int = 0) -> "ClassStatistics":
        mean, absent, footprints = task.mean(0), task.covariance(0), task.footprints()
        no_signal = torch.zeros(SPECTRUM_IMAGES // 8, dtype=torch.long, device=task.device)
        power = CosineSpectrum.estimate(
            task.draw(no_signal, Stream(seed, "spectrum", part, device=task.device)) - mean
            for part in range(8)
        ).power
        floor = variance_floor(power, footprints)
        changes = [_fused(task.covariance(j + 1) - absent) for j in range(task.location_count)]
        return cls(
            mean, task.signals(), _fused(absent + Diagonal(floor)), changes, footprints,
            CosineSpectrum(power + floor),
        )  # fmt: skip

    def covariance(self, label: int) -> Covariance:
        return self.absent + self.changes[label - 1] if label else self.absent


def _fused(covariance: Covariance) -> Covariance:
    """Circulant terms add up to one, which takes one pair of FFTs."""
    circulant = any(isinstance(term, Circulant) for term in covariance.terms())
    return (solvable(covariance) if circulant else None) or covariance
