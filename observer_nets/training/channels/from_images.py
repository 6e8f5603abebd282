"""The J-CQO from labelled images alone.

Channels fitted to a finite sample overfit: J grows on those images and nowhere else. So part of
each class is held out. It chooses how the mean is smoothed, how far the covariances are shrunk
and when to stop, and it gives the moments from which J is reported.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor

from data_gen import Cases, Covariance, InputError
from data_gen.covariance import Diagonal, ImageStack, SampleCovariance
from data_gen.spectrum import CosineSpectrum
from observer_nets.observers import ChannelizedQuadraticObserver, ClassStatistics
from observer_nets.observers.channel_moments import DiagonalMoments
from observer_nets.observers.merits import OBJECTIVES
from observer_nets.observers.statistics import variance_floor
from observer_nets.training.channels.from_statistics import Learned, ascent, objective_title
from observer_nets.training.channels.steps import until_converged
from observer_nets.training.monitor import Monitor
from observer_nets.training.settings import JcqoSettings

SHRINKAGES = (1.0, 0.9, 0.5, 0.1)
PATIENCE = 4  # steps without a better validation figure
SIGNIFICANT_SDS = 4.0
LUCK = 1.5  # standard errors


class _Class:
    """One class's training moments, and its held-out images."""

    def __init__(self, images: Tensor, rows: Tensor, held_out: int, device: torch.device) -> None:
        # Spread evenly, in case the images drift from first to last.
        is_held = torch.zeros_like(rows, dtype=torch.bool)
        is_held[torch.arange(held_out) * len(rows) // held_out] = True
        self.training = ImageStack(images, rows[~is_held], device)
        self.validation = ImageStack(images, rows[is_held], device)
        self.spectrum = CosineSpectrum.estimate(self.training.deviations())
        self._sample = SampleCovariance(self.training)

    def covariance(self, shrinkage: float) -> Covariance:
        return (1 - shrinkage) * self._sample + shrinkage * self.spectrum

    def validation_variances(self, channels: Tensor) -> Tensor:
        outputs = (batch.flatten(1) @ channels.float().T for batch in self.validation.deviations())
        return torch.cat(list(outputs)).double().var(0)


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
    (images, labels), monitor = cases, monitor or Monitor()
    if images.ndim != 3 or labels.shape != images.shape[:1] or labels.min() < 0 or not labels.any():
        raise InputError("expected images [N, H, W], and N labels: 0 for no signal, else 1 to J")
    device, count = device or images.device, int(labels.max())
    observer = ChannelizedQuadraticObserver(
        (images.shape[1], images.shape[2]), count, settings.channels
    ).to(device)
    rows = [(labels == label).nonzero()[:, 0] for label in range(count + 1)]
    absent, *present = (_Class(images, r, settings.held_out(len(r)), device) for r in rows)
    if not all(each.spectrum.power.isfinite().all() for each in (absent, *present)):
        raise InputError("the images hold a value that is not finite")
    # Not the training mean: channels for a signal line up with its noise.
    observer.mean.copy_(absent.validation.mean)

    records = []
    monitor.begin("jcqo", count)
    for location, with_signal in enumerate(present):
        tag = f"jcqo/validation {objective_title(settings)} at location {location + 1}"
        best = None
        for index, candidate in enumerate(_candidates(absent, with_signal, settings, seed), 1):
            monitor.scalar(tag, candidate.figure, index)
            if best is None or candidate.figure > best.figure:
                best = candidate
        assert best
        observer.set_channels(location, best.channels, best.moments)
        records.append(best.record)
        monitor.advance(1)
    return observer, records


def _candidates(
    absent: _Class, present: _Class, settings: JcqoSettings, seed: int
) -> Iterator[_Candidate]:
    """Each step of an ascent at each shrinkage, for as long as the validation figure rises."""
    power = (absent.spectrum.power + present.spectrum.power) / 2
    difference = present.training.mean - absent.training.mean
    floor = variance_floor(power, difference.square())
    spectrum = CosineSpectrum(power + floor)
    signal = _smoothed_signal(absent, present, spectrum)[None]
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


def _smoothed_signal(absent: _Class, present: _Class, spectrum: CosineSpectrum) -> Tensor:
    """The difference of the means: shrunk as by James and Stein, or only its significant pixels
    or cosines. The winner, once scaled, is the one nearest to the validation images' difference."""
    raw = present.training.mean - absent.training.mean
    check = present.validation.mean - absent.validation.mean
    noise = 1 / len(absent.training) + 1 / len(present.training)
    reach = SIGNIFICANT_SDS**2 * noise
    significant = spectrum.coefficients(raw).square() > reach * spectrum.power
    estimates = [
        raw * (1 - noise * raw.numel() / (raw * spectrum.solve(raw)).sum()).clamp(min=0),
        raw * (raw.square() > reach * spectrum.power.mean()),
        CosineSpectrum(significant.double()) @ raw,
    ]
    scaled = []
    for estimate in estimates:
        template = spectrum.solve(estimate)
        agreement, energy = (template * check).sum(), (template * estimate).sum()
        scale = (agreement / energy).nan_to_num().clamp(0, 1)
        scaled.append(((2 * scale * agreement - scale**2 * energy).item(), scale * estimate))
    return max(scaled, key=lambda pair: pair[0])[1]


def _validated(
    channels: Tensor, claimed: DiagonalMoments, absent: _Class, present: _Class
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
