"""The settings of a simulated task."""

import math
from collections.abc import Mapping
from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator, Field, field_serializer, field_validator, model_validator

from data_gen.axes import Size, Spacing, axis_names, extents, written
from data_gen.backgrounds import Background
from data_gen.backgrounds.known import NoBackground
from data_gen.channels import ChannelGains
from data_gen.imaging import Imaging
from data_gen.imaging.noise import Noise
from data_gen.imaging.steps import Acquisition, ProcessingStep
from data_gen.random_signals import RandomSettings
from data_gen.settings import PIXEL_MM, Count, Number, PixelSize, Settings, along_each_axis, section
from data_gen.signals import SignalModel
from data_gen.ties import tied
from data_gen.unknowns import POSITION, Estimation, Lesions, Search, SearchRegion

SECTIONS = {
    "background": Background, "signal": SignalModel, "acquisition": Acquisition, "noise": Noise,
}  # fmt: skip
MAX_SIGNAL_PIXELS = 2**27  # one float64 image a location then takes a gibibyte
MAX_LOCATIONS, LONGEST_SIDE = 4096, 8192
SYNONYMS = {"width": "size", "diameter": "size", "degrees": "angle"}
Listed = tuple[Annotated[tuple[Number, ...], BeforeValidator(along_each_axis)], ...]


class TaskSettings(Settings):
    """The part of a task file that describes the images.

    Args:
        size: Rows and columns, or one number for both; or slices, rows and columns.
        pixel_mm: A pixel's side, or one along each axis. With it, any length may be written "4 mm".
        channels: The gains of the `signal` and the `background` in each channel, if there are any.
        imaging: The blur's `height` and `width`.
        background, signal, acquisition, noise: Each a `kind` with its settings, an instance, or a
            function.
        locations: The [row, column] or [slice, row, column] of each place where the signal may be.
            Or the `margin` and `tolerance` of a free search.
        lesions, estimate: The law of the number of signals, and what is to be estimated.
        processing: The steps that follow the noise, in order, each given in the same ways.
        stage: Where to stop: at "data", or after the step of that name. By default, at the end.
        ties: Settings that follow from others, as {"imaging.height": "12 * imaging.width"}.

    Example:
        >>> data_gen.load_task("lumpy").settings.noise
        GaussianNoise(kind='gaussian', sd=20.0)
    """

    size: tuple[Count, ...]
    pixel_mm: PixelSize | None = None
    channels: ChannelGains | None = None
    imaging: Imaging = Imaging()
    background: Annotated[Background, *section(Background)] = NoBackground()
    signal: Annotated[SignalModel, *section(SignalModel)]
    locations: Listed
    lesions: Lesions | None = None
    estimate: Estimation | None = None
    acquisition: Annotated[Acquisition, *section(Acquisition)] | None = None
    noise: Annotated[Noise, *section(Noise)]
    processing: tuple[Annotated[ProcessingStep, *section(ProcessingStep)], ...] = ()
    stage: str | None = None
    ties: dict[str, str | float] = Field(default_factory=dict)

    @model_validator(mode="wrap")
    @classmethod
    def _with_units(cls, values: Any, validate: Any) -> Any:
        values = _one_slice_is_an_image(values) if isinstance(values, Mapping) else values
        token = PIXEL_MM.set(values.get("pixel_mm") if isinstance(values, Mapping) else None)
        try:
            if isinstance(given := values, Mapping) and given.get("ties"):
                values = tied(given, lambda: validate({**given, "ties": {}}).model_dump())
            return validate(values)
        finally:
            PIXEL_MM.reset(token)

    @field_validator("size", mode="before")
    @classmethod
    def _one_number_is_square(cls, size: Any) -> Any:
        if not isinstance(size, list | tuple):
            return size, size
        if len(size) not in (2, 3):
            raise ValueError("must be [rows, columns] or [slices, rows, columns]")
        return size

    @field_validator("signal", mode="before")
    @classmethod
    def _numbers_may_be_random(cls, signal: Any) -> Any:
        return RandomSettings.found_in(signal) or signal

    @field_validator("locations", mode="wrap")
    @classmethod
    def _listed_or_searched(cls, locations: Any, validate: Any) -> Any:
        if isinstance(locations, Mapping | Search):
            return Search.model_validate(locations)
        return validate(locations.tolist() if hasattr(locations, "tolist") else locations)

    @field_serializer("locations")
    def _as_written(self, locations: Any) -> Any:
        return locations.model_dump() if isinstance(locations, Search) else locations

    @property
    def search(self) -> SearchRegion | None:
        given: Any = self.locations
        return given.region(self.size, self.spacing) if isinstance(given, Search) else None

    @property
    def places(self) -> Listed:
        """Where signals are made. A search moves its signal from the centre."""
        return (self.search.centre,) if self.search else self.locations

    @property
    def estimated(self) -> str | None:
        """The name of the signal's random number that is to be estimated."""
        if not self.estimate or self.estimate.parameter == POSITION:
            return None
        names, asked = getattr(self.signal, "names", []), self.estimate.parameter
        found = [x for x in names if asked in (x, SYNONYMS.get(x.rpartition(".")[2]))]
        if len(found) != 1:
            raise ValueError(
                f"estimate.parameter: must be position, or one of the signal's random numbers "
                f"({', '.join(names) or 'it has none'})"
            )
        return found[0]

    @property
    def spacing(self) -> Spacing:
        """The step along each axis, in widths of a pixel."""
        sides = self.pixel_mm if isinstance(self.pixel_mm, tuple) else (1.0,) * len(self.size)
        return tuple(side / sides[-1] for side in sides)

    @property
    def pixel_width_mm(self) -> float | None:
        """The unit of every length."""
        return self.pixel_mm[-1] if isinstance(self.pixel_mm, tuple) else self.pixel_mm

    @property
    def shape(self) -> Size:
        """The size, after the number of channels if there are any."""
        return (len(self.channels.signal), *self.size) if self.channels else self.size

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
        if math.prod(self.shape) * len(self.places) > MAX_SIGNAL_PIXELS:
            raise ValueError(f"size: pixels times locations may not exceed {MAX_SIGNAL_PIXELS:,}")
        if max(self.size) > LONGEST_SIDE or len(self.places) > MAX_LOCATIONS:
            raise ValueError(f"size may not exceed {LONGEST_SIDE}, nor locations {MAX_LOCATIONS}")
        if self.stage not in (None, *self.stage_names()):
            raise ValueError(f"stage: must be one of {', '.join(self.stage_names())}")
        axes = f"[{', '.join(axis_names(self.size))}]"
        if len(self.spacing) != len(self.size):
            raise ValueError(f"pixel_mm: give one number, or one for each of {axes}")
        scanner = getattr(self.acquisition, "kind", None)
        if scanner in ("ct", "mri") and (len(self.shape) > 2 or self.spacing != (1, 1)):
            raise ValueError(
                f"acquisition.kind: {scanner} is for one channel, two axes and square pixels"
            )
        if not self.places:
            raise ValueError(f"locations: give at least one {axes}")
        for number, at in enumerate(self.places, 1):
            if len(at) != len(self.size):
                raise ValueError(f"locations: number {number}, {written(at)}, must be {axes}")
            if not all(-0.5 <= x < n - 0.5 for x, n in zip(at, self.size, strict=True)):
                raise ValueError(
                    f"locations: number {number}, {written(at)}, is outside the image, "
                    f"which has {extents(self.size)}"
                )
            if at in self.places[: number - 1]:
                raise ValueError(f"locations: {written(at)} is listed twice")
        return self

    @model_validator(mode="after")
    def _check_unknowns(self) -> "TaskSettings":
        if not self.search and (self.lesions or (self.estimate and not self.estimated)):
            key = "lesions" if self.lesions else "estimate.parameter"
            raise ValueError(
                f"{key}: needs a free search, `locations: {{margin: …, tolerance: …}}`"
            )
        if self.lesions and self.estimate:
            raise ValueError("estimate: is for a task with one lesion at most")
        if self.search and (self.channels or getattr(self.signal, "kind", "") == "texture"):
            raise ValueError("locations: a free search is for one channel, and no texture signal")
        self.estimated  # noqa: B018  (which refuses a name that the signal lacks)
        return self


def _one_slice_is_an_image(values: Mapping[str, Any]) -> Mapping[str, Any]:
    """So a volume of one slice has no depth to blur, and gives the figures of the image."""

    def in_plane(each: Any, first: int | None = None) -> Any:
        each = each.tolist() if hasattr(each, "tolist") else each
        volume = isinstance(each, list | tuple) and len(each) == 3
        return each[1:] if volume and first in (None, each[0]) else each

    if (size := in_plane(values.get("size"), 1)) == values.get("size"):
        return values
    values = {**values, "size": size, "pixel_mm": in_plane(values.get("pixel_mm"))}
    if isinstance(locations := values.get("locations"), list | tuple | np.ndarray):
        values["locations"] = [in_plane(at, 0) for at in locations]
    return values
