"""The settings of training."""

import math
from typing import Annotated, Any, Literal

from pydantic import Field, model_validator

from data_gen import InputError, TaskSettings
from data_gen.files.collection import ImageSettings
from data_gen.settings import (
    Count,
    Positive,
    Settings,
    Whole,
)
from observer_nets.observers.linear_recipes import LinearSettings

GIBIBYTE_OF_PIXELS = 2**28
SEVERAL = Annotated[Whole, Field(ge=2, le=10**8)]


class HoSettings(Settings):
    statistics: Literal["exact", "samples"] = "exact"
    samples: SEVERAL


class JcqoSettings(Settings):
    channels: Count = 25
    merit: Literal["j", "kl1", "kl2", "g0", "auc"] = "j"
    optimiser: Literal["rayleigh-ritz", "plain", "invariant"] = "rayleigh-ritz"
    step_size: Positive | None = None
    tolerance: Positive = 5e-5
    max_iterations: Count = 3000
    samples: Count | None = None

    @model_validator(mode="after")
    def _check(self) -> "JcqoSettings":
        if self.step_size and self.optimiser == "rayleigh-ritz":
            raise ValueError("step_size is only for the optimisers plain and invariant")
        if self.samples:
            self.held_out(self.samples)
        return self

    def held_out(self, images: int) -> int:
        """How many of a class's images are for validation, when learning from images."""
        count = max(2, images // 4)
        if images - count <= self.channels:
            raise InputError(
                f"{self.channels} channels need more than {self.channels} training images of each "
                f"class, but {images} samples leave {max(0, images - count)}"
            )
        return count


class CnnSettings(Settings):
    family: Literal["fast", "paper"] = "fast"
    images: Count | None
    images_per_depth: Count | None = None
    batch: Annotated[Count, Field(le=10**6)]
    width: Annotated[Count, Field(le=2048)]
    first_depth: Count
    depth_step: Count
    max_depth: Annotated[Count, Field(le=200)]
    learning_rate: Positive
    validation_images: SEVERAL
    bank: Annotated[Whole, Field(ge=0)]
    bank_parts: Annotated[Count, Field(le=100)]
    bfloat16: bool

    @model_validator(mode="before")
    @classmethod
    def _dependent_defaults(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            return values
        deepest = values.get("max_depth")
        return {
            "learning_rate": 1e-4 if values.get("family") == "paper" else 3e-3,
            "first_depth": deepest if deepest in (1, 2) else 3,
        } | values

    @model_validator(mode="after")
    def _check(self) -> "CnnSettings":
        if self.images is None and self.images_per_depth is None:
            raise ValueError("set images, images_per_depth or both")
        if self.images and self.images_per_depth and self.images_per_depth > self.images:
            raise ValueError("images_per_depth exceeds the whole budget, images")
        if self.max_depth < self.first_depth:
            raise ValueError("max_depth is below first_depth")
        return self


class TrainingSettings(LinearSettings):
    jcqo: JcqoSettings
    cnn: CnnSettings


class ImageRunSettings(TrainingSettings):
    images: ImageSettings

    @model_validator(mode="after")
    def _check(self) -> "ImageRunSettings":
        if self.cnn.bank or self.jcqo.samples:
            raise ValueError("cnn.bank and jcqo.samples are for simulated tasks")
        return self


class RunSettings(TrainingSettings, TaskSettings):
    """A task file with every default filled in."""

    ho: HoSettings

    @model_validator(mode="after")
    def _check_counts(self) -> "RunSettings":
        if self.jcqo.channels > math.prod(self.size):
            raise ValueError(f"jcqo.channels: there are only {math.prod(self.size)} pixels")
        if self.cnn.bank and self.cnn.bank_parts > 1 and not self.background.thinned(2):
            raise ValueError("cnn.bank_parts: this background cannot be split into parts")
        if self.cnn.validation_images < 2 * (len(self.locations) + 1):
            raise ValueError("cnn.validation_images: needs at least two images of each class")
        return self
