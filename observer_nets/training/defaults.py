"""Default settings for a task and a device, the presets, and how they combine with a user's."""

import math
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from data_gen import InputError
from data_gen.backgrounds import Background
from data_gen.files.collection import Collection
from data_gen.files.source import FileSource
from data_gen.settings import (
    S,
    merge,
    override,
    validate,
)
from data_gen.task_file import TRAINING_SECTIONS, read_task_file, task_from
from observer_nets.training.settings import GIBIBYTE_OF_PIXELS, ImageRunSettings, RunSettings

MOST_PASSES = 25  # of a CNN over a user's images


def resolve(
    task_file: Path, preset: str, overrides: Iterable[str], device: torch.device
) -> RunSettings:
    in_file, overrides = read_task_file(task_file), list(overrides)
    task = task_from(override(RunSettings, in_file, overrides), device)
    sources = {key: value for key, value in task.settings if isinstance(value, FileSource)}
    overrides += [f"{key}.digest='{source.open().digest}'" for key, source in sources.items()]
    scale = Scale(math.prod(task.size), task.location_count + 1, device, task.background)
    return _layered(RunSettings, _defaults(scale), in_file, preset, scale, overrides)


def resolve_for_images(
    values: Mapping[str, Any],
    collection: Collection,
    preset: str,
    overrides: Iterable[str],
    device: torch.device,
) -> ImageRunSettings:
    """Few images bear few channels, and few passes of a CNN."""
    scale = Scale(math.prod(collection.images.size), len(collection.locations) + 1, device, None)
    defaults, count = _defaults(scale), len(collection.training_sets()[0])
    cnn, rarest = defaults["cnn"], int(np.bincount(collection.labels).min())
    cnn["images"] = min(cnn["images"], max(1000, MOST_PASSES * count))
    cnn["batch"] = min(cnn["batch"], max(8, count // 20))
    defaults["jcqo"]["channels"] = max(1, min(defaults["jcqo"]["channels"], rarest // 4))
    return _layered(ImageRunSettings, defaults, values, preset, scale, overrides)


class Scale(NamedTuple):
    """What the defaults depend on."""

    pixels: int
    classes: int
    device: torch.device
    background: Background | None  # None for a user's labelled images


def _layered(
    model: type[S],
    defaults: Mapping[str, Any],
    in_file: Mapping[str, Any],
    preset: str,
    scale: Scale,
    overrides: Iterable[str],
) -> S:
    """Later sources win: defaults, the file, the preset, the file's own part of it, overrides."""
    in_file = dict(in_file)
    own_presets = in_file.pop("presets", {})
    if not isinstance(own_presets, dict) or not all(
        name in PRESETS and isinstance(sections, dict) and set(sections) <= set(TRAINING_SECTIONS)
        for name, sections in own_presets.items()
    ):
        raise InputError(f"presets: expected {', '.join(PRESETS)}, each with ho, jcqo or cnn")

    def known(sections: Mapping[str, Any]) -> dict[str, Any]:
        return {key: value for key, value in sections.items() if key in model.model_fields}

    values = known(defaults)
    for layer in (in_file, known(PRESETS[preset](scale)), own_presets.get(preset, {})):
        values = merge(values, layer)
    return validate(model, override(model, values, overrides))


def _defaults(scale: Scale) -> dict[str, Any]:
    """Budgets shrink as images grow, so that a run takes about as long at any size."""
    pixels, classes, device, background = scale
    in_a_gibibyte = max(16, GIBIBYTE_OF_PIXELS // pixels)
    if device.type == "cpu":
        capabilities = torch.cpu._is_avx512_bf16_supported, torch.cpu._is_amx_tile_supported
        bank, validation, small = min(in_a_gibibyte, 20_000), 10_000, pixels <= 96**2
        on_device = {
            "images": round(7.4e9 / (pixels + 4000), -3) or 1000,
            "batch": max(80, min(300, 800_000 // pixels))
            if small
            else max(8, min(80, 2**22 // pixels)),
            "width": 32,
            "depth_step": 2,
            "max_depth": 7 if small else 5,
            "bfloat16": any(supported() for supported in capabilities),
        }
    else:
        properties = torch.cuda.get_device_properties(device)
        bank, validation = min(properties.total_memory // (16 * pixels), 200_000), 20_000
        on_device = {
            "images": round(1.5e11 / (pixels + 8000), -3) or 1000,
            "batch": max(8, min(250, 2**24 // pixels)),
            "width": 64,
            "depth_step": 3,
            "max_depth": 9,
            "bfloat16": properties.major >= 8,
        }
    # A CUDA graph can draw from a bank, but not a random number of lumps.
    banked = background and (background.costly or device.type == "cuda") and background.thinned(4)
    return {
        "ho": {"samples": min(in_a_gibibyte, 50_000)},
        "jcqo": {"channels": min(25, pixels)},
        "cnn": {
            **on_device,
            "validation_images": max(4000, 20 * classes, min(validation, in_a_gibibyte)),
            "bank": bank if banked else 0,
            "bank_parts": 4 if banked else 1,
        },
    }


def _smoke(scale: Scale) -> Mapping[str, Any]:
    images = max(100, min(3000, 2**24 // scale.pixels))
    return {
        "ho": {"samples": images // 2},
        "jcqo": {"max_iterations": 2},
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
