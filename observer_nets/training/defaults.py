"""Default settings for a task and a device, the presets, and how they combine with a user's."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import torch

from data_gen import Background, Task, load_task
from data_gen.errors import InputError, require
from data_gen.io.dataset import Dataset
from data_gen.moments import GIBIBYTE_OF_PIXELS, default_samples
from data_gen.settings import Overrides, assignments, merge, override, validate
from data_gen.task_file import TRAINING_SECTIONS
from observer_nets.observers.score import known_signals
from observer_nets.training.cnn.band import image_cost, narrow_band
from observer_nets.training.settings import CnnSettings, TrainingSettings

MAX_PASSES = 25  # of a CNN over a dataset
IMAGES_A_SLICE = 12  # of a class, for each slice that a multi-slice CHO must learn to weigh
MAX_SLOWDOWN = 1.2  # of a CNN's training by a costly chain, beyond which the budget shrinks
TORCHVISION_SHARE = 0.03  # of the budget, since those classifiers take far longer an image


def prepare(
    task: Any, preset: str, overrides: Overrides, device: torch.device
) -> tuple[Task, TrainingSettings]:
    """The task on a device, and its settings of training with every default filled in.

    Later sources win: the defaults, the task file, the preset, the file's own part of the preset,
    then the overrides.
    """
    require(str(preset) in PRESETS, "preset", f"one of {', '.join(PRESETS)}", preset)
    pairs = assignments(overrides)
    training = [pair for pair in pairs if pair[0].partition(".")[0] in TRAINING_SECTIONS]
    others = [pair for pair in pairs if pair[0].partition(".")[0] not in TRAINING_SECTIONS]
    task = load_task(task, others, device)
    in_file = dict(task.training)
    own_presets = in_file.pop("presets", {})
    if not isinstance(own_presets, dict) or not all(
        name in PRESETS and isinstance(sections, dict) for name, sections in own_presets.items()
    ):
        raise InputError(f"presets: expected {', '.join(PRESETS)}, each with ho, jcqo or cnn")
    background = getattr(task, "background", None)
    viewed = task.back_projected().hypotheses()  # as the CNN sees it
    scale = Scale(math.prod(viewed.size), viewed.location_count + 1, device, background)

    def layered(values: Mapping[str, Any]) -> TrainingSettings:
        for layer in (in_file, PRESETS[preset](scale), own_presets.get(preset, {})):
            values = merge(values, layer)
        return validate(TrainingSettings, override(values, training, {}))

    defaults = _defaults(scale)
    cnn, jcqo = defaults["cnn"], defaults["jcqo"]
    chosen = layered(
        merge(defaults, {"cnn": {"band": None if task.search else narrow_band(viewed)}})
    ).cnn
    if chosen.family == "fast":
        cnn |= _fast_defaults(scale, cnn, chosen, known_signals(viewed))
        work = image_cost(scale.pixels, chosen.band)
        simulation = sum(stage.cost for stage in getattr(viewed, "chain", ()))
        if (share := MAX_SLOWDOWN * work / (work + 2 * simulation)) < 1:
            cnn["images"] = round(share * cnn["images"], -3) or 1000
    if chosen.family not in ("fast", "paper"):
        cnn["images"] = max(1000, round(TORCHVISION_SHARE * cnn["images"]))
        cnn["batch"] = min(cnn["batch"], 64)
    if isinstance(task, Dataset):  # few images bear few channels, and few passes of a CNN
        count, rarest = len(task.folds()[0].pool), int(np.bincount(task.truth).min())
        cnn["images"] = min(cnn["images"], max(1000, MAX_PASSES * count))
        cnn["batch"] = min(cnn["batch"], max(8, count // 20))
        jcqo["channels"] = max(1, min(jcqo["channels"], rarest // 4))
        defaults["cho"] = {"ms": {"slices": max(5, rarest // IMAGES_A_SLICE)}}
        if task.diameter:  # two channels of the right width have nine tenths of a disc's SNR²
            defaults["cho"]["lg"] = {"channels": max(2, min(5, rarest // 16))}
    else:
        jcqo["channels"] = min(jcqo["channels"], math.prod(task.size))
        defaults["ho"] = {"samples": default_samples(task)}
    return task, layered(defaults)


class Scale(NamedTuple):
    """What the defaults depend on."""

    pixels: int
    classes: int
    device: torch.device
    background: Background | None  # of a simulated task


def _defaults(scale: Scale) -> dict[str, Any]:
    """Budgets shrink as images grow, so that a run takes about as long at any size."""
    pixels, classes, device, background = scale
    in_a_gibibyte = max(16, GIBIBYTE_OF_PIXELS // pixels)
    small, images = pixels <= 96**2, 7.4e9 / (pixels + 4000)
    bank: int | None
    if device.type == "cpu":
        capabilities = torch.cpu._is_avx512_bf16_supported, torch.cpu._is_amx_tile_supported
        bank, validation, speed = min(in_a_gibibyte, 20_000), 10_000, 0.0
        batch = max(80, min(300, 800_000 // pixels)) if small else max(8, min(80, 2**22 // pixels))
        bfloat16 = any(supported() for supported in capabilities)
    else:
        card = torch.cuda.get_device_properties(device)
        bank, validation, speed = None, 20_000, _speed(card)
        batch, bfloat16 = max(8, min(250, 2**24 // pixels)), card.major >= 8
    wide = speed >= 0.25
    images = max(images, speed * (1 if wide else 2) * 1.5e11 / (pixels + 8000))
    on_device = {
        "images": round(images, -3) or 1000,
        "batch": batch,
        "width": 64 if wide else 32,
        "depth_step": 3 if wide else 2,
        "max_depth": 40,
        "bfloat16": bfloat16,
    }
    # A CUDA graph can draw from a bank, but not a random number of lumps.
    banked = background and (background.costly or device.type == "cuda") and background.thinned(4)
    return {
        "jcqo": {"channels": min(25, pixels)},
        "cnn": {
            **on_device,
            "validation_images": max(4000, 20 * classes, min(validation, in_a_gibibyte)),
            "bank": bank if banked else 0,
            "bank_parts": 4 if banked else 1,
        },
    }


def _fast_defaults(
    scale: Scale, cnn: dict[str, Any], chosen: CnnSettings, known: bool
) -> dict[str, Any]:
    """The search starts at a depth that suits the whole budget, which short fits cannot show."""
    wide = cnn["width"] > 32
    if not chosen.band:
        # The templates find a known signal, and leave the blocks less to learn.
        saving = 1.2 if scale.background and scale.background.random else 2
        images = round(cnn["images"] / (saving if known and not wide else 1), -3) or 1000
        return {"images": images, "first_depth": min(9 if wide else 5, chosen.max_depth)}
    share = image_cost(scale.pixels, None) / image_cost(scale.pixels, chosen.band)
    return {
        "band": chosen.band,
        "images": round(share * cnn["images"], -3) or 1000,
        "batch": min(cnn["batch"], 48) if scale.device.type == "cpu" else cnn["batch"],
        "first_depth": min(20, chosen.max_depth),
        "depth_step": 4,
    }


def _speed(card: Any) -> float:
    """A guess at a GPU's share of an H100's speed, from its generation and multiprocessors."""
    each = 1.0 if card.major in (9, 10) else 0.5 if card.major >= 8 else 0.15
    return min(1.0, each * card.multi_processor_count / 132)


def _smoke(scale: Scale) -> Mapping[str, Any]:
    images = max(100, min(3000, 2**24 // scale.pixels))
    return {
        "ho": {"samples": images // 2} if scale.background else {},
        "jcqo": {"max_iterations": 2},
        "score": {"batch": 20, "width": 16, "depth": 2},
        "cnn": {
            "images": images,
            "images_per_depth": None,
            "batch": 20,
            "width": 16,
            "first_depth": 1,
            "depth_step": 1,
            "max_depth": 2,
            "validation_images": max(images // 6, 2 * scale.classes),
            "bank": images // 6 if scale.background and scale.background.costly else 0,
        },
    }


def _paper(scale: Scale) -> Mapping[str, Any]:
    batch = 80 * scale.classes
    return {
        "cnn": {
            "family": "paper",
            "images": None,
            "images_per_depth": 500_000 * batch,
            "batch": batch,
            "width": 32,
            "first_depth": 1,
            "depth_step": 2,
            "max_depth": 21,
            "bank": 100_000 if scale.background and scale.background.random else 0,
            "bank_parts": 1,
        }
    }


PRESETS = {"default": lambda scale: {}, "smoke": _smoke, "paper": _paper}
