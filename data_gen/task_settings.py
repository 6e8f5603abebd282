"""The settings of a simulated task."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import field_validator, model_validator

from data_gen.backgrounds import Background
from data_gen.backgrounds.known import NoBackground
from data_gen.imaging import Imaging
from data_gen.imaging.noise import Noise
from data_gen.imaging.steps import Acquisition, ProcessingStep
from data_gen.settings import PIXEL_MM, Count, Position, Positive, Settings, section
from data_gen.signals import SignalModel

SECTIONS = {
    "background": Background, "signal": SignalModel, "acquisition": Acquisition, "noise": Noise,
}  # fmt: skip
MAX_SIGNAL_PIXELS = 2**27  # one float64 image a location then takes a gibibyte
MAX_LOCATIONS, LONGEST_SIDE = 4096, 8192


class TaskSettings(Settings):
    """The part of a task file that describes the images.

    Args:
        size: Rows and columns, or one number for both.
        pixel_mm: A pixel's side. With it, any length may be written "4 mm".
        imaging: The blur's `height` and `width`.
        background, signal, acquisition, noise: Each a `kind` with its settings, an instance, or a
            function.
        locations: The [row, column] of each place where the signal may be.
        processing: The steps that follow the noise, in order, each given in the same ways.
        stage: Where to stop: at "data", or after the step of that name. By default, at the end.

    Example:
        >>> data_gen.load_task("lumpy").settings.noise
        GaussianNoise(kind='gaussian', sd=20.0)
    """

    size: tuple[Count, Count]
    pixel_mm: Positive | None = None
    imaging: Imaging = Imaging()
    background: Annotated[Background, *section(Background)] = NoBackground()
    signal: Annotated[SignalModel, *section(SignalModel)]
    locations: tuple[tuple[Position, Position], ...]
    acquisition: Annotated[Acquisition, *section(Acquisition)] | None = None
    noise: Annotated[Noise, *section(Noise)]
    processing: tuple[Annotated[ProcessingStep, *section(ProcessingStep)], ...] = ()
    stage: str | None = None

    @model_validator(mode="wrap")
    @classmethod
    def _with_units(cls, values: Any, validate: Any) -> Any:
        pixel = values.get("pixel_mm") if isinstance(values, Mapping) else None
        token = PIXEL_MM.set(pixel if isinstance(pixel, int | float) else None)
        try:
            return validate(values)
        finally:
            PIXEL_MM.reset(token)

    @field_validator("size", mode="before")
    @classmethod
    def _one_number_is_square(cls, size: Any) -> Any:
        return size if isinstance(size, list | tuple) else (size, size)

    @field_validator("locations", mode="before")
    @classmethod
    def _array_is_a_list(cls, locations: Any) -> Any:
        return locations.tolist() if hasattr(locations, "tolist") else locations

    def stage_names(self) -> list[str]:
        """Of the data and of each processing step. One that comes again is numbered."""
        titles = ["data", *(step.title for step in self.processing)]
        earlier = [titles[:n].count(title) for n, title in enumerate(titles)]
        return [f"{x} {n + 1}" if n else x for x, n in zip(titles, earlier, strict=True)]

    def steps(self) -> tuple[ProcessingStep, ...]:
        """The processing, as far as the stage."""
        return self.processing[: self.stage_names().index(self.stage) if self.stage else None]

    @model_validator(mode="after")
    def _check_geometry(self) -> "TaskSettings":
        if self.size[0] * self.size[1] * len(self.locations) > MAX_SIGNAL_PIXELS:
            raise ValueError(f"size: pixels times locations may not exceed {MAX_SIGNAL_PIXELS:,}")
        if max(self.size) > LONGEST_SIDE or len(self.locations) > MAX_LOCATIONS:
            raise ValueError(f"size may not exceed {LONGEST_SIDE}, nor locations {MAX_LOCATIONS}")
        if self.stage not in (None, *self.stage_names()):
            raise ValueError(f"stage: must be one of {', '.join(self.stage_names())}")
        if not self.locations:
            raise ValueError("locations: give at least one [row, column]")
        for number, at in enumerate(self.locations, 1):
            if not all(-0.5 <= x < n - 0.5 for x, n in zip(at, self.size, strict=True)):
                raise ValueError(
                    f"locations: number {number}, [{at[0]:g}, {at[1]:g}], is outside the image, "
                    f"which has rows 0 to {self.size[0] - 1} and columns 0 to {self.size[1] - 1}"
                )
            if at in self.locations[: number - 1]:
                raise ValueError(f"locations: [{at[0]:g}, {at[1]:g}] is listed twice")
        return self
