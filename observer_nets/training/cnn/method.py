"""The CNN as an entry of the registry."""

import dataclasses
import math

import torch

from data_gen import InputError, SimulatedTask, Stream, Task
from data_gen.backgrounds.bank import Bank
from observer_nets.devices import require_memory, room
from observer_nets.observers import Observer, SearchNetwork, TorchvisionNetwork
from observer_nets.observers.grid_network import GridNetwork
from observer_nets.training.cnn.band import check_band
from observer_nets.training.cnn.depth_search import DepthSearch
from observer_nets.training.cnn.families import FAMILIES, TorchvisionFamily
from observer_nets.training.cnn.loop import Trainer
from observer_nets.training.context import Context, Method
from observer_nets.training.settings import TrainingSettings

MAX_BANK = 200_000
BANDS_ALIKE = 0.5, 1.3  # a task's own band over a donor's


class Cnn(Method):
    title, default, min_images, distributed = "CNN-IO", True, 1000, True
    sees_noise, uses_memory = True, "cnn.batch, cnn.bank or cnn.width"
    spatial = True

    def check(self, task: Task, settings: TrainingSettings) -> None:
        cnn, pixels = settings.cnn, math.prod(task.size)
        if cnn.bank != 0 and not isinstance(task, SimulatedTask):
            raise InputError("cnn.bank is for simulated tasks")
        if cnn.bank != 0 and cnn.bank_parts > 1 and not task.background.thinned(2):  # type: ignore[attr-defined]
            raise InputError("cnn.bank_parts: this background cannot be split into parts")
        if cnn.validation_images < 2 * (task.location_count + 1):
            raise InputError("cnn.validation_images: needs at least two images of each class")
        check_band("cnn.band", cnn.band, task)
        require_memory("cnn.batch", 4 * cnn.batch * pixels, task.device)
        require_memory("cnn.bank", (cnn.bank or 0) * pixels, task.device)
        if task.search and (cnn.family != "fast" or cnn.band):
            raise InputError("cnn.family: a free search needs fast, with no cnn.band")
        if cnn.family not in FAMILIES:
            _check_classifier(cnn.family, task)

    def fit(self, context: Context) -> Observer:
        family = FAMILIES.get(context.settings.cnn.family, TorchvisionFamily)
        if donor := _fitting_donor(context):
            cnn = context.settings.cnn.model_copy(update={"band": donor.architecture().get("band")})
            context = dataclasses.replace(
                context, settings=context.settings.model_copy(update={"cnn": cnn})
            )
        return DepthSearch(family(Trainer(context, training_task(context)))).run(donor)

    searching = fit


def _fitting_donor(context: Context) -> GridNetwork | None:
    """The network to carry on from, if its layers and its band suit this task."""
    donor, cnn, task = context.donors.get("cnn"), context.settings.cnn, context.task
    if not isinstance(donor, GridNetwork) or not (cnn.carry_on and cnn.images):
        return None
    band = donor.architecture().get("band")
    layers = (
        donor.size,
        donor.location_count,
        donor.width,
        not band,
        isinstance(donor, SearchNetwork),
    )
    if layers != (task.size, task.location_count, cnn.width, not cnn.band, bool(task.search)):
        return None
    ratios = [own / theirs for own, theirs in zip(cnn.band or (), band or (), strict=True)]
    return donor if all(BANDS_ALIKE[0] <= ratio <= BANDS_ALIKE[1] for ratio in ratios) else None


def training_task(context: Context) -> Task:
    """The task, on a bank of its backgrounds if the settings ask for one."""
    cnn, task, logger = context.settings.cnn, context.task, context.logger
    if cnn.bank == 0 or not isinstance(task, SimulatedTask):
        return task
    # Up to a quarter of the memory, in powers of two, so that a few bytes do not change the run.
    fitting = 2 ** room(task.device).bit_length() // (32 * math.prod(task.size))
    count = cnn.bank or max(1, min(fitting, MAX_BANK))
    logger.begin("Bank of backgrounds", count)
    stream = Stream(context.seed, "bank", device=task.device)
    with torch.no_grad():
        bank = Bank(task.background, task.grid, count, cnn.bank_parts, stream, logger.advance)
    return task.with_background(bank)


def _check_classifier(name: str, task: Task) -> None:
    from torchvision import models

    if name not in models.list_models(models):
        raise InputError(
            f"cnn.family: must be fast, paper or a torchvision classifier such as resnet18 "
            f"(got {name!r})"
        )
    try:
        with torch.random.fork_rng([]), torch.no_grad():
            TorchvisionNetwork(task.size, task.location_count, name).eval()(
                torch.zeros(2, *task.size)
            )
    except (RuntimeError, AssertionError, ValueError) as error:
        raise InputError(f"cnn.family: {name} cannot take the size {task.size}: {error}") from None
