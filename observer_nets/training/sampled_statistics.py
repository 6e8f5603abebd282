"""Class statistics from sampled backgrounds, for a model whose moments are not known exactly."""

import torch
from torch import Tensor

from data_gen import SimulatedTask, Stream
from data_gen.backgrounds.bank import SampledMoments
from observer_nets.observers import ClassStatistics, HotellingObserver
from observer_nets.training.monitor import Monitor
from observer_nets.training.validation import ValidationSet

SHRINKAGES = (1.0, 0.9, 0.7, 0.5, 0.3, 0.1, 0.01, 0.001)


def sampled_statistics(
    task: SimulatedTask, count: int, validation: ValidationSet, seed: int, monitor: Monitor
) -> tuple[ClassStatistics, float]:
    """The statistics, and the shrinkage that gives the best Hotelling SNR on validation images."""
    monitor.begin("Sampled covariance", len(SHRINKAGES))
    stream = Stream(seed, "covariance", device=task.device)
    moments = SampledMoments(task.background.examples(task.grid, count, stream))
    candidates = []
    for shrinkage in SHRINKAGES:
        estimated = task.with_background_moments(moments.shrunk(shrinkage))
        statistics = ClassStatistics.of(estimated, seed)
        merit = _squared_snr(HotellingObserver.fit(statistics), statistics.signals, validation)
        candidates.append((merit, shrinkage, statistics))
        monitor.advance(1)
    _, shrinkage, statistics = max(candidates, key=lambda candidate: candidate[0])
    return statistics, shrinkage


def _squared_snr(observer: HotellingObserver, signals: Tensor, validation: ValidationSet) -> float:
    """The signals are known, so the images are needed only for the scores' variance."""
    shifts = signals.flatten(1) @ observer.templates.flatten(1).double().T
    by_class = torch.nn.functional.pad(shifts, (0, 0, 1, 0))
    scatter = torch.cat([observer(images) - by_class[labels] for images, labels in validation])
    return (shifts.diagonal().square() / scatter.var(0)).nan_to_num().mean().item()
