"""The settings of training."""

from typing import Annotated, Any, Literal

from pydantic import Field, model_validator

from data_gen.errors import InputError
from data_gen.settings import Count, Positive, Settings, Whole
from observer_nets.observers.channel_families import ChoSettings, EyeFilter

EVEN = Annotated[Count, Field(multiple_of=2, le=8192)]
SEVERAL = Annotated[Whole, Field(ge=2, le=10**8)]


class HoSettings(Settings):
    statistics: Literal["exact", "samples"] = "exact"
    samples: SEVERAL | None = None


class JcqoSettings(Settings):
    channels: Count = 25
    merit: Literal["j", "kl1", "kl2", "g0", "auc"] = "j"
    optimiser: Literal["rayleigh-ritz", "plain", "invariant"] = "rayleigh-ritz"
    step_size: Positive | None = None
    tolerance: Positive = 5e-5
    max_iterations: Count = 3000
    samples: Count | None = None
    validate_channels: bool = True

    @model_validator(mode="after")
    def _check(self) -> "JcqoSettings":
        if self.step_size and self.optimiser == "rayleigh-ritz":
            raise ValueError("step_size is only for the optimisers plain and invariant")
        if self.samples:
            self.require_samples(self.samples)
        return self

    def require_samples(self, images: int) -> None:
        """A quarter of a class's images are for validation, and the rest outnumber the channels."""
        if (left := images - max(2, images // 4)) <= self.channels:
            raise InputError(
                f"{self.channels} channels need more than {self.channels} training images of each "
                f"class, but {images} samples leave {max(0, left)}"
            )


class CnnSettings(Settings):
    family: str = "fast"  # or paper, or the name of a classifier in torchvision
    images: Count | None
    images_per_depth: Count | None = None
    batch: Annotated[Count, Field(le=10**6)]
    band: tuple[EVEN, ...] | None = None  # the cosines that the fast family reads; None: pixels
    width: Annotated[Count, Field(le=2048)]
    first_depth: Count
    depth_step: Count
    max_depth: Annotated[Count, Field(le=200)]
    learning_rate: Positive
    validation_images: SEVERAL
    bank: Annotated[Whole, Field(ge=0)] | None  # None: as the memory allows when training starts
    bank_parts: Annotated[Count, Field(le=100)]
    bfloat16: bool
    carry_on: Annotated[Positive, Field(le=1)] | None = 0.15  # of the images, in a sweep's point

    @model_validator(mode="before")
    @classmethod
    def _dependent_defaults(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            return values
        deepest = values.get("max_depth")
        return {
            "learning_rate": {"fast": 3e-3, "paper": 1e-4}.get(
                str(values.get("family", "fast")), 1e-3
            ),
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


class ScoreSettings(Settings):
    images: Count | None = None  # by default, about as much work as cnn.images
    band: tuple[EVEN, ...] | None = None
    batch: Annotated[Count, Field(le=10**6)] = 48
    width: Annotated[Count, Field(le=2048)] = 32
    depth: Annotated[Count, Field(le=200)] = 22
    learning_rate: Positive = 3e-3


class TrainingSettings(Settings):
    """The sections of a task file that say how observers are fitted."""

    cho: ChoSettings = ChoSettings()
    npwe: EyeFilter = EyeFilter()
    ho: HoSettings = HoSettings()
    jcqo: JcqoSettings
    cnn: CnnSettings
    score: ScoreSettings = ScoreSettings()
