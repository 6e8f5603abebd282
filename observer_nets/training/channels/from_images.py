"""The J-CQO from labelled images alone.

Channels fitted to a finite sample overfit: J grows on those images and nowhere else. So part of
each class is held out. It chooses how the mean is smoothed, how far the covariances are shrunk
and when to stop, and it gives the moments from which J is reported.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from data_gen import Cases, InputError
from data_gen.covariance import Diagonal
from data_gen.spectrum import CosineSpectrum
from observer_nets.observers import ChannelizedQuadraticObserver, ClassStatistics
from observer_nets.observers.channel_moments import DiagonalMoments
from observer_nets.observers.merits import OBJECTIVES
from observer_nets.observers.statistics import variance_floor
from observer_nets.training.channels.from_statistics import Learned, ascent, objective_title
from observer_nets.training.channels.steps import until_converged
from observer_nets.training.image_classes import SHRINKAGES, ImageClass, smoothed_signal
from observer_nets.training.monitor import Monitor
from observer_nets.training.settings import JcqoSettings

PATIENCE = 4  # steps without a better validation figure
LUCK = 1.5  # standard errors


class _Candidate(NamedTuple):
    figure: float
    channels: Tensor
    moments: DiagonalMoments
    record: dict[str, Any]


def learn_from_images(
    cases: Cases,
    settings: JcqoSettings,
    seed: int = 0,
    monitor: Monitor | None = None,
    device: torch.device | None = None,
) -> Learned:
    """Images may stay on the CPU: they go to the device a minibatch at a time."""
    images, labels = cases
    if images.ndim != 3 or labels.shape != images.shape[:1] or labels.min() < 0 or not labels.any():
        raise InputError("expected images [N, H, W], and N labels: 0 for no signal, else 1 to J")
    classes = []
    for label in range(int(labels.max()) + 1):
        rows = (labels == label).nonzero()[:, 0]
        held_out, is_held = settings.held_out(len(rows)), torch.zeros_like(rows, dtype=torch.bool)
        # Spread evenly, in case the images drift from first to last.
        is_held[torch.arange(held_out) * len(rows) // held_out] = True
        classes.append(ImageClass(images, rows[~is_held], rows[is_held], device or images.device))
    return learn_from_classes(classes, settings, seed, monitor or Monitor())


def learn_from_classes(
    classes: Sequence[ImageClass], settings: JcqoSettings, seed: int, monitor: Monitor
) -> Learned:
    absent, *present = classes
    count, (rows, columns) = len(present), absent.training.mean.shape
    observer = ChannelizedQuadraticObserver((rows, columns), count, settings.channels)
    observer.to(absent.training.mean.device)
    if not all(each.spectrum.power.isfinite().all() for each in (absent, *present)):
        raise InputError("the images hold a value that is not finite")
    # Not the training mean: channels for a signal line up with its noise.
    observer.mean.copy_(absent.validation.mean)

    records = monitor.journal.resume("jcqo", observer)
    monitor.begin("jcqo", count - len(records))
    for location in range(len(records), count):
        with_signal = present[location]
        tag = f"jcqo/validation {objective_title(settings)} at location {location + 1}"
        best = None
        for index, candidate in enumerate(_candidates(absent, with_signal, settings, seed), 1):
            monitor.scalar(tag, candidate.figure, index)
            if best is None or candidate.figure > best.figure:
                best = candidate
        assert best
        observer.set_channels(location, best.channels, best.moments)
        records.append(best.record)
        monitor.journal.note("jcqo", observer, records)
        monitor.advance(1)
    return observer, records


def _candidates(
    absent: ImageClass, present: ImageClass, settings: JcqoSettings, seed: int
) -> Iterator[_Candidate]:
    """Each step of an ascent at each shrinkage, for as long as the validation figure rises."""
    power = (absent.spectrum.power + present.spectrum.power) / 2
    difference = present.training.mean - absent.training.mean
    floor = variance_floor(power, difference.square())
    spectrum = CosineSpectrum(power + floor)
    signal = smoothed_signal(absent, present, spectrum)[None]
    for shrinkage in SHRINKAGES:
        without, with_signal = absent.covariance(shrinkage), present.covariance(shrinkage)
        statistics = ClassStatistics(
            absent.training.mean, signal, without + Diagonal(floor), [with_signal - without],
            torch.ones_like(signal), spectrum,
        )  # fmt: skip
        figures: list[float] = []
        steps = until_converged(ascent(statistics, 0, settings, seed), settings)
        for iteration, (step, _) in enumerate(steps, 1):
            mixture, claimed = step.projection.moments(signal[0]).diagonalised()
            channels, moments = _validated(
                mixture @ step.projection.channels, claimed, absent, present
            )
            figures.append(OBJECTIVES[settings.merit](moments).item())
            record = {"shrinkage": shrinkage, "iterations": iteration}
            yield _Candidate(figures[-1], channels, moments, record)
            if max(figures[:-PATIENCE], default=-1) >= max(figures):
                break


def _validated(
    channels: Tensor, claimed: DiagonalMoments, absent: ImageClass, present: ImageClass
) -> tuple[Tensor, DiagonalMoments]:
    """Keep as much of the claimed moments as the validation images bear out.

    One factor for all channels is far less noisy than measuring each channel afresh.
    """
    log_ratios = claimed.ratios.log()
    without, with_signal = (
        each.validation_variances(channels).clamp(min=1e-14).log() for each in (absent, present)
    )
    noise = 1 / len(absent.validation) + 1 / len(present.validation)
    ratios = _borne_out(log_ratios, with_signal - without, 2 * noise).exp()
    # Each channel's variance without the signal: a common level and a trend with its ratio,
    # unless it clearly stands apart from those.
    centred = log_ratios - log_ratios.mean()
    trend = without.mean() + _slope(centred, without).clamp(-1, 1) * centred
    apart = (without - trend).hardshrink(3 * (2 / len(absent.validation)) ** 0.5)
    scales = (-(trend + apart) / 2).exp()
    shifts = channels @ (present.validation.mean - absent.validation.mean).flatten()
    shifts = _borne_out(claimed.shifts * scales, shifts * scales, noise)
    return channels * scales[:, None], DiagonalMoments(ratios, shifts)


def _borne_out(claimed: Tensor, seen: Tensor, variance: float) -> Tensor:
    """The share of a claim that is seen again, less a margin for luck: without it, the best of
    many candidates would be the luckiest. A trace always stays, to keep the scores in order."""
    error = (variance / (claimed @ claimed + 1e-12)).sqrt()
    significance = torch.nn.functional.softplus(_slope(claimed, seen) / error - LUCK, beta=3)
    return claimed * (significance * error).clamp(max=1)


def _slope(x: Tensor, y: Tensor) -> Tensor:
    return (x @ y) / (x @ x + 1e-12)
