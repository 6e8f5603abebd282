"""What a simulated task is checked for, on a few images, before any long work."""

import functools
from collections.abc import Callable
from typing import Protocol

import torch
from torch import Tensor

from data_gen.backgrounds import Background
from data_gen.errors import InputError
from data_gen.grid import Grid
from data_gen.imaging import Chain
from data_gen.imaging.noise import Noise, NoiseStage
from data_gen.signals import Signal
from data_gen.streams import Stream


class Simulator(Protocol):
    """The parts of a simulated task that are checked."""

    grid: Grid
    chain: Chain
    noise: Noise
    background: Background
    device: torch.device

    @property
    def placed_signals(self) -> list[Signal]: ...

    def draw(self, labels: Tensor, stream: Stream) -> Tensor: ...


PIXEL_RANGE = 1e-15, 1e15  # of the largest value, so that sums of squares fit in float32
FINEST_NOISE = 2**-21  # as a share of the largest value: four steps of float32
IN_PLACE = 0.7  # a signal's overlap with its footprint, over that at the best shift


def check_counts(task: Simulator, data: Tensor) -> None:
    """`data` are a few noiseless ones."""
    if not task.noise.counts_photons:
        return
    grid, background = task.grid, task.background
    if task.chain.acquisition:
        what, lowest = "the acquisition's data", (data.min() + 1e-6 * data.max()).item()
    else:
        present = (
            (s.background or background).lowest(grid) + s.lowest() for s in task.placed_signals
        )
        what, lowest = "background plus signal", min(background.lowest(grid), *present)
    if task.chain.stages[0].complex:
        raise InputError(f"noise.kind: {task.noise.kind} noise cannot be added to complex data")
    if lowest < 0:
        raise InputError(
            f"noise.kind: {task.noise.kind} noise needs a mean that is never negative, but "
            f"{what} can fall to {lowest:.4g}"
        )


def check_range(task: Simulator, data: Tensor) -> None:
    """Refuse what float32 would get wrong."""
    spread = max(signal.variance().max().item() for signal in task.placed_signals) ** 0.5
    largest = data.abs().max().item() + spread
    if largest < PIXEL_RANGE[1]:
        noisy = task.noise.measure(data, Stream("probe", device=task.device))
        noise = (noisy - data).abs().max().item()
        if task.noise.kind != "none" and noise < FINEST_NOISE * largest:
            raise InputError(
                f"noise: it is lost in the rounding of pixels as large as {largest:.3g}; "
                "lower the level or the amplitudes, or raise the noise"
            )
        largest = max(largest, noise)
    if largest and not PIXEL_RANGE[0] < largest < PIXEL_RANGE[1]:
        raise InputError(
            f"pixels reach {largest:.3g}, and must be within {PIXEL_RANGE[0]:g} to "
            f"{PIXEL_RANGE[1]:g}: change imaging.height or the amplitudes"
        )


def check_seeds(task: Simulator, count: int) -> None:
    """A user's function that sets its own seed gives training and test the same numbers."""

    def checked(name: str, draw: Callable[[Stream], Tensor]) -> Tensor:
        a, b = (draw(Stream("probe", n, device=task.device)) for n in range(2))
        if a.equal(b) and (a - a[0]).std() > 1e-3 * a.std():
            raise InputError(
                f"{name}: it repeats its random numbers, so training and test would overlap. "
                "Draw from the generator or stream that it is given, and set no seed"
            )
        return a[[0] * count]

    alike = checked("background", functools.partial(task.background.sample, task.grid, count))
    for stage in task.chain.stages:
        name = "acquisition" if stage is task.chain.acquisition else "processing"
        name = "noise" if isinstance(stage, NoiseStage) else name
        alike = checked(name, lambda stream: stage(alike.clone(), stream))  # noqa: B023


def keeps_locations(task: Simulator, count: int) -> bool:
    """Whether the first and last signals change the final images where they are in the object.
    A user's step may flip or shift them."""
    for label in {1, len(task.placed_signals)}:
        changes = paired_changes(task, label, count).square().mean(0)
        footprint = task.placed_signals[label - 1].footprint()
        spectra = torch.fft.fftn(changes) * torch.fft.fftn(footprint).conj()
        overlaps = torch.fft.ifftn(spectra).real.flatten()
        if overlaps[0] < IN_PLACE * overlaps.max():
            return False
    return True


def paired_changes(task: Simulator, label: int, count: int) -> Tensor:
    """What a signal changes in a few final images, with all else alike."""
    each = (torch.full((count,), x, device=task.device) for x in (label, 0))
    present, absent = (task.draw(labels, Stream("probe", device=task.device)) for labels in each)
    return present.double() - absent.double()
