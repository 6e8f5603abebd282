"""The classes' means and covariances, in the form that the Gaussian observers use."""

from dataclasses import dataclass

import torch
from torch import Tensor

from data_gen import Covariance, Stream, Task
from data_gen.covariance import Diagonal
from data_gen.spectrum import CosineSpectrum

SPECTRUM_IMAGES = 512

# Added to every pixel's variance, as a share of the images' power, so that a task with no noise
# has an invertible covariance. It is about the rounding error of a float32 simulation.
VARIANCE_FLOOR = 1e-12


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
        floor = VARIANCE_FLOOR * (power.mean() + footprints.max()).clamp(min=1e-48)
        changes = [task.covariance(j + 1) - absent for j in range(task.location_count)]
        return cls(
            mean, task.signals(), absent + Diagonal(floor), changes, footprints,
            CosineSpectrum(power + floor),
        )  # fmt: skip
