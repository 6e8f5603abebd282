"""Finding the band of cosines in which a task's background lies, and the covariances within it."""

import math

import torch
from torch import Tensor

from data_gen import ClassStatistics, InputError, SimulatedTask, Stream, Task
from data_gen.axes import Size
from data_gen.spectrum import transform
from data_gen.task import block_size
from observer_nets.observers.band import CELL, CosineBases
from observer_nets.observers.score import known_signals

LEFT_OUT = 0.002  # the share of the background's information that may lie beyond an axis's band
MAX_GAIN = 4.0  # of a cosine's power in the chain, over the mean gain
MAX_POINTS = 2304
MAX_SHARE = 0.25  # of the pixels; in a wider band the CNN reads the pixels themselves


def allows_band(task: Task) -> bool:
    """Whether the signals are known, in noise that does not depend on the image."""
    if not (isinstance(task, SimulatedTask) and known_signals(task) and task.locations is not None):
        return False
    if task.has_channels:
        return False
    return task.nearly_gaussian_noise or (
        task.noise.kind != "none" and not task.noise.counts_photons
    )


def image_cost(pixels: int, band: Size | None) -> float:
    """A default network's work on one image, in units of the strided network's on one pixel."""
    if not band:
        return pixels + 4000
    taps = (3 ** len(band) + 2) / 11  # of a block's convolutions, over those in a plane
    return 420 * taps * math.prod(band) / CELL ** len(band) + pixels / 5 + 500


def check_band(key: str, band: Size | None, task: Task) -> None:
    if band and not allows_band(task):
        raise InputError(
            f"{key} needs a simulated task with known, added signals, noise that does not depend "
            "on the image, one channel, and only linear processing or FBP"
        )
    if band and len(band) != len(task.size):
        raise InputError(f"{key}: needs a number for each axis of the size {list(task.size)}")
    if band and (math.prod(band) > MAX_POINTS or any(map(int.__gt__, band, task.size))):
        raise InputError(
            f"{key}: may not exceed the size {list(task.size)}, nor {MAX_POINTS:,} cosines in all"
        )


def narrow_band(task: Task) -> Size | None:
    """The band, if there is a background to learn and the band is a small part of the image."""
    if not (isinstance(task, SimulatedTask) and allows_band(task)):
        return None
    if not task.background.random or task.background.gaussian or min(task.size) < CELL:
        return None
    band = find_band(task, math.inf)
    return band if math.prod(band) <= min(MAX_POINTS, MAX_SHARE * math.prod(task.size)) else None


@torch.no_grad()
def find_band(task: SimulatedTask, max_points: float = MAX_POINTS) -> Size:
    """The fewest cosines that hold nearly all that the noise lets be known of the background."""
    count = max(32, min(256, 2**21 // math.prod(task.size)))
    cases = task.cases(0 * task.labels(0, count), Stream("band", device=task.device))
    assert cases.backgrounds is not None
    imaged = task.chain.noiseless(cases.backgrounds)
    parts = cases.backgrounds, imaged, cases.images - imaged
    objects, background, noise = (transform(x.double(), periodic=False).var(0) for x in parts)
    # A chain's streaks and ghosts repeat what the objects' own band already holds.
    background = background.minimum(MAX_GAIN * objects * background.sum() / objects.sum())
    information, band = (background / noise).nan_to_num().log1p().cpu() + 1e-30, []
    for axis in range(information.ndim):
        along = information.movedim(axis, 0).flatten(1).sum(1).cumsum(0)
        band.append(int((along < (1 - LEFT_OUT) * along[-1]).sum()) + 1)
    scale = min(1, max_points / math.prod(band)) ** (1 / len(band))
    cells = (math.ceil(scale * kept / CELL) for kept in band)
    return tuple(CELL * max(1, min(x, n // CELL)) for x, n in zip(cells, task.size, strict=True))


def covariances(task: Task, statistics: ClassStatistics, band: Size) -> tuple[Tensor, Tensor]:
    """The covariance of the band's cosines without a signal, and its noise's part."""
    assert isinstance(task, SimulatedTask)
    noise = task.noise_covariance()
    assert noise
    identity = torch.eye(math.prod(band), dtype=torch.float64, device=task.device).view(-1, *band)
    bases = CosineBases(task.size, band).to(task.device).double()
    parts = identity.split(block_size(task.size, task.device))
    total, own = (
        torch.cat([bases(each @ bases(x, inverse=True)).flatten(1) for x in parts])
        for each in (statistics.absent, noise)
    )
    return total, own
