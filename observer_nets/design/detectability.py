"""Detectability as a differentiable function of a chain's parameters."""

import copy
from typing import Any

import numpy as np
import torch
from torch import Tensor

from data_gen import ClassStatistics, InputError, Stream, Task, load_task
from data_gen.errors import require
from data_gen.moments import MomentEstimator, variance_floor
from observer_nets.training.channels.from_statistics import learn_channels
from observer_nets.training.defaults import prepare
from observer_nets.training.linear import LinearMethod, Site
from observer_nets.training.registry import method_of
from observer_nets.training.settings import JcqoSettings


def detectability(task: Any, observer: str = "ho", cases: int = 256, seed: int = 0) -> Tensor:
    """An observer's d′, averaged over the locations, with gradients in the chain's parameters.

    Args:
        task: Anything that `data_gen.load_task` takes. Its steps' weights, and settings that are
            tensors, get gradients.
        observer: "ho", or "jcqo" for the square root of its J: both need exact moments. Or a CHO,
            "npw" or "npwe", whose d′ comes from images and so passes through any chain.
        cases: For those, the images of each class. All classes have the same backgrounds and noise.
        seed: Chooses these images, from the training split. Give each step of a training another.

    Example:
        >>> sd = torch.tensor(10.0, requires_grad=True)
        >>> task = data_gen.load_task("lumpy", {"noise.sd": sd})
        >>> on.detectability(task).backward()
        >>> bool(sd.grad < 0)
        True
    """
    task = (task if isinstance(task, Task) else load_task(task)).centred()
    if isinstance(method := method_of(observer), LinearMethod):
        require(cases >= 32, "cases", "32 or more", cases)
        return _of_channels(task.back_projected() if method.spatial else task, method, cases, seed)
    require(observer in ("ho", "jcqo"), "observer", "ho, jcqo or a linear observer", observer)
    if not (statistics := exact_statistics(task)):
        raise InputError(
            f"{observer} has no exact moments in this chain, so no gradient. Use cho-dog, cho-lg, "
            "npw or npwe"
        )
    if observer == "ho":
        return statistics.hotelling()[1].mean()
    with torch.no_grad():  # at the best channels, J does not change with them
        fixed = ClassStatistics.of(load_task(task))
    settings = JcqoSettings(channels=min(25, statistics.mean.numel()))
    channels = learn_channels(fixed, settings, seed)[0].requires_grad_(False)
    return channels.merit(statistics).sqrt().mean()


def exact_statistics(task: Task) -> ClassStatistics | None:
    """Also where they are right to first order, and validation images bear that out."""
    moments = MomentEstimator(task)
    return moments.statistics if moments.source in ("exact", "linearised") else None


def _of_channels(task: Any, method: LinearMethod, cases: int, seed: int) -> Tensor:
    def drawn(label: int) -> Tensor:
        labels = torch.full((cases,), label, device=task.device)
        return task.draw(labels, Stream(seed, "train", "detectability", device=task.device))

    absent, snrs = drawn(0), []
    settings = prepare(task, "smoke", (), task.device)[1]
    for location in range(task.location_count):
        present = drawn(location + 1)
        shift = (present - absent).mean(0).double()
        site = Site(MomentEstimator(_placed(task, shift)), location, settings)
        vars(site)["signal"] = shift.cpu()  # the NPW's template follows it
        candidates = (each.basis.to(shift) for each in method.candidates(site))
        snrs.append(max(_snr(basis, shift, absent, present) for basis in candidates))
    return torch.stack(snrs).mean()


def _placed(task: Any, shift: Tensor) -> Any:
    """An untrained step may move the signal. The channels then go where it changes most."""
    if task.locations is None:
        peak = np.unravel_index(int(shift.abs().argmax()), shift.shape)[-len(task.spacing) :]
        task = copy.copy(task)
        task.locations = np.array([peak] * task.location_count, float)
    return task


def _snr(channels: Tensor, shift: Tensor, *classes: Tensor) -> Tensor:
    outputs = (each.flatten(1).double() @ channels.T for each in classes)
    covariance = torch.stack([torch.atleast_2d(each.T.cov()) for each in outputs]).mean(0)
    seen, count = channels @ shift.flatten(), len(classes[0])
    floor = torch.eye(len(seen), device=seen.device) * variance_floor(covariance, seen.square())
    unbiased = max(0.1, 1 - (len(seen) + 1) / (count - 1))  # an inverse Wishart's mean
    return (unbiased * seen @ torch.linalg.solve(covariance + floor, seen)).clamp(min=1e-30).sqrt()
