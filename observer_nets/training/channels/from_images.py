"""The J-CQO from labelled images alone.

Channels fitted to a finite sample overfit: J grows on those images and nowhere else. So part of
each class is held out. It chooses how far the covariances are shrunk and when to stop, and it
gives the moments from which J is reported.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from data_gen import Cases, InputError
from data_gen.axes import without_channel
from data_gen.io.dataset import Dataset
from data_gen.moments import SHRINKAGES, MomentEstimator
from data_gen.samples import Sample
from observer_nets.observers.channel_moments import DiagonalMoments
from observer_nets.observers.merits import OBJECTIVES
from observer_nets.training.channels.from_statistics import (
    AtLocation,
    Learned,
    ascent,
    each_location,
    objective_title,
)
from observer_nets.training.channels.steps import until_converged
from observer_nets.training.settings import JcqoSettings

PATIENCE = 4  # steps without a better validation figure
LUCK = 1.5  # standard errors


def learn_from_images(
    cases: Cases,
    settings: JcqoSettings,
    seed: int = 0,
    *reporting: Any,
    device: torch.device | None = None,
) -> Learned:
    """The J-CQO of a batch of images. They go to the device a minibatch at a time."""
    images, labels = map(torch.as_tensor, cases)
    if images.ndim < 2 or labels.shape != images.shape[:1] or labels.min() < 0 or not labels.any():
        raise InputError("expected images [N, H, W], and N labels: 0 for no signal, else 1 to J")
    if not all(part.isfinite().all() for part in images.split(256)):
        raise InputError("the images hold a value that is not finite")
    truth = labels.cpu().numpy()
    settings.require_samples(np.bincount(truth).min())
    dataset = Dataset(without_channel(images), truth).to(torch.device(device or images.device))
    moments = MomentEstimator(dataset.part(truth >= 0, truth < 0), seed, 2**62)
    return learn_with_validation(moments, settings, seed, *reporting)


def learn_with_validation(
    moments: MomentEstimator, settings: JcqoSettings, seed: int, *reporting: Any
) -> Learned:
    """Each step of an ascent at each shrinkage is tried, while the validation figure rises."""
    absent = moments.sample(0, "validation")

    def at(location: int, log: Callable[[float, int], None]) -> AtLocation:
        present, best, tried = moments.sample(location + 1, "validation"), None, 0
        for shrinkage in SHRINKAGES[:4]:
            statistics, figures = moments.shrunk(shrinkage), list[float]()
            statistics = replace(statistics, footprints=torch.ones_like(statistics.footprints))
            for step, _ in until_converged(ascent(statistics, location, settings, seed), settings):
                mixture, claimed = step.projection.moments(
                    statistics.signals[location]
                ).diagonalised()
                channels, kept = _validated(
                    mixture @ step.projection.channels, claimed, absent, present
                )
                figures.append(OBJECTIVES[settings.merit](kept).item())
                log(figures[-1], tried := tried + 1)
                if best is None or figures[-1] > best[0]:
                    record = {"shrinkage": shrinkage, "iterations": len(figures)}
                    best = figures[-1], channels, kept, record
                if max(figures[:-PATIENCE], default=-1) >= max(figures):
                    break
        assert best
        return best[1:]

    # Not the training mean: channels for a signal line up with its noise.
    tag, count = f"jcqo/validation {objective_title(settings)}", moments.task.location_count
    return each_location(tag, at, absent.mean, count, settings, *reporting)


def _validated(
    channels: Tensor, claimed: DiagonalMoments, absent: Sample, present: Sample
) -> tuple[Tensor, DiagonalMoments]:
    """Keep as much of the claimed moments as the validation images bear out.

    One factor for all channels is far less noisy than measuring each channel afresh.
    """
    log_ratios = claimed.ratios.log()
    without, with_signal = (
        each.variances(channels).clamp(min=1e-14).log() for each in (absent, present)
    )
    noise = 1 / len(absent) + 1 / len(present)
    ratios = _borne_out(log_ratios, with_signal - without, 2 * noise).exp()
    # Each channel's variance without the signal: a common level and a trend with its ratio,
    # unless it clearly stands apart from those.
    centred = log_ratios - log_ratios.mean()
    trend = without.mean() + _slope(centred, without).clamp(-1, 1) * centred
    apart = (without - trend).hardshrink(3 * (2 / len(absent)) ** 0.5)
    scales = (-(trend + apart) / 2).exp()
    shifts = channels @ (present.mean - absent.mean).flatten()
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
