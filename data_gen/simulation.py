"""A task whose images are simulated: noise(background + signal)."""

import copy
import functools
import math
from collections.abc import Callable
from typing import Annotated, Any

import numpy as np
import torch
from pydantic import Field, field_validator, model_validator
from torch import Tensor

from data_gen.backgrounds import AnyBackground, Background
from data_gen.backgrounds.bank import SampledMoments
from data_gen.backgrounds.known import NoBackground
from data_gen.covariance import Covariance
from data_gen.errors import InputError
from data_gen.imaging import Grid, Imaging
from data_gen.noise import AnyNoise
from data_gen.settings import Count, Number, Settings
from data_gen.signals import AnySignal
from data_gen.streams import Stream
from data_gen.task import Split, Task

MOST_SIGNAL_PIXELS = 2**27  # one float64 image a location then takes a gibibyte
MOST_LOCATIONS, LONGEST_SIDE = 4096, 8192
PIXEL_RANGE = 1e-15, 1e15  # of the largest value, so that sums of squares fit in float32
FINEST_NOISE = 2**-21  # as a share of the largest value: four steps of float32


class TaskSettings(Settings):
    size: tuple[Count, Count]
    imaging: Imaging = Imaging()
    background: Annotated[AnyBackground, Field(discriminator="kind")] = NoBackground()
    signal: Annotated[AnySignal, Field(discriminator="kind")]
    locations: tuple[tuple[Number, Number], ...]
    noise: Annotated[AnyNoise, Field(discriminator="kind")]

    @field_validator("size", mode="before")
    @classmethod
    def _one_number_is_square(cls, size: Any) -> Any:
        return size if isinstance(size, list | tuple) else (size, size)

    @field_validator("background", "noise", mode="before")
    @classmethod
    def _bare_kind(cls, section: Any) -> Any:
        return {"kind": section} if isinstance(section, str) else section

    @model_validator(mode="after")
    def _check_geometry(self) -> "TaskSettings":
        if self.size[0] * self.size[1] * len(self.locations) > MOST_SIGNAL_PIXELS:
            raise ValueError(f"size: pixels times locations may not exceed {MOST_SIGNAL_PIXELS:,}")
        if max(self.size) > LONGEST_SIDE or len(self.locations) > MOST_LOCATIONS:
            raise ValueError(f"size may not exceed {LONGEST_SIDE}, nor locations {MOST_LOCATIONS}")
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


class SimulatedTask(Task):
    def __init__(self, settings: TaskSettings, device: torch.device | str = "cpu") -> None:
        self.settings = settings
        self.size, self.location_count = settings.size, len(settings.locations)
        self.device = torch.device(device)
        self.grid = Grid(settings.size, settings.imaging, self.device)
        self.background: Background = settings.background.on(self.grid)
        self.noise = settings.noise
        self.placed_signals = settings.signal.place(self.grid, settings.locations, self.background)
        self.gaussian = self.background.gaussian and self.noise.gaussian
        self._shifts = torch.stack([self.grid.constant(0), *(s.mean for s in self.placed_signals)])
        self._float_shifts = self._shifts.float()
        lowest = min(
            self.background.lowest(self.grid),
            *(
                (s.background or self.background).lowest(self.grid) + s.lowest()
                for s in self.placed_signals
            ),
        )
        if self.noise.counts_photons and lowest < 0:
            raise InputError(
                f"noise.kind: {self.noise.kind} noise needs a mean that is never negative, but "
                f"background plus signal can fall to {lowest:.4g}"
            )
        self._check_range()

    def _check_range(self) -> None:
        """Refuse what float32 would get wrong. Drawing once also finds any fault in a user's file
        or function before the work starts."""
        probe = Stream("probe", device=self.device)
        clean = self.background.sample(self.grid, 2, probe) + self._float_shifts.abs().amax(0)
        spread = max(signal.variance().max().item() for signal in self.placed_signals) ** 0.5
        largest = clean.abs().max().item() + spread
        if largest < PIXEL_RANGE[1]:
            noise = (self.noise.measure(clean, probe) - clean).abs().max().item()
            if self.noise.kind != "none" and noise < FINEST_NOISE * largest:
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

    @property
    def recordable(self) -> bool:  # type: ignore[override]
        return self.background.recordable and self.noise.recordable

    def draw(self, labels: Tensor, stream: Stream) -> Tensor:
        return self.draw_with_backgrounds(labels, stream)[0]

    def draw_with_backgrounds(self, labels: Tensor, stream: Stream) -> tuple[Tensor, Tensor]:
        """Objects and noise have separate streams, so systems that share an object model see
        the same objects."""
        backgrounds = self.background.sample(self.grid, len(labels), stream.child("background"))
        images = self._float_shifts.index_select(0, labels)
        for label, signal in enumerate(self.placed_signals, 1):
            if signal.background:
                own = functools.partial(signal.background.sample, self.grid)
                backgrounds.masked_fill_((labels == label)[:, None, None], 0)
                _add_draws(backgrounds, labels == label, own, stream.child("background", label))
            if signal.factors:
                _add_draws(
                    images, labels == label, signal.fluctuations, stream.child("signal", label)
                )
        images += backgrounds
        return self.noise.measure(images, stream.child("noise")), backgrounds

    def draw_crowded(self, present: Tensor, stream: Stream) -> tuple[Tensor, Tensor]:
        """Images with a signal wherever `present` [N, J] is 1, and their backgrounds. They are
        not of this task's classes, and serve only to train on."""
        backgrounds = self.background.sample(self.grid, len(present), stream.child("background"))
        shifts = self._float_shifts[1:].flatten(1)
        images = torch.addmm(backgrounds.flatten(1), present, shifts).view_as(backgrounds)
        for label, signal in enumerate(self.placed_signals, 1):
            if signal.factors:
                own = stream.child("signal", label)
                _add_draws(images, present[:, label - 1], signal.fluctuations, own)
        return self.noise.measure(images, stream.child("noise")), backgrounds

    def for_split(self, split: Split) -> "SimulatedTask":
        own = self.background.for_split(split)
        return self if own is self.background else self.with_background(own)

    def groups(self, count: int, seed: int = 0, split: Split = "test") -> np.ndarray | None:
        background, drawn = self.background.for_split(split), []
        for _, labels, stream in self._blocks(count, seed, split):
            groups = background.groups_drawn(len(labels), stream.child("background"))
            if groups is None:
                return None
            drawn.append(groups)
        return np.concatenate(drawn)[:count]

    def mean(self, label: int) -> Tensor:
        return self._moments()[0] + self._shifts[label]

    def covariance(self, label: int) -> Covariance:
        noise = self.noise.covariance(self.mean(label))
        if not label:
            return self._moments()[1] + noise
        signal = self.placed_signals[label - 1]
        own = signal.background.moments(self.grid) if signal.background else None
        return (own or self._moments())[1] + noise + signal.covariance()

    def footprints(self) -> Tensor:
        return torch.stack([signal.footprint() for signal in self.placed_signals])

    @functools.cached_property
    def background_moments(self) -> tuple[Tensor, Covariance] | None:
        return self.background.moments(self.grid)

    def with_background(self, background: Background) -> "SimulatedTask":
        """This task on other backgrounds, such as a bank."""
        task = copy.copy(self)
        task.background = background
        for cached in ("background_moments", "_estimated_moments"):
            task.__dict__.pop(cached, None)
        return task

    def with_background_moments(self, moments: tuple[Tensor, Covariance]) -> "SimulatedTask":
        """This task with estimates in place of the background's mean and covariance."""
        task = copy.copy(self)
        task.background_moments = moments
        return task

    def _moments(self) -> tuple[Tensor, Covariance]:
        return self.background_moments or self._estimated_moments

    @functools.cached_property
    def _estimated_moments(self) -> tuple[Tensor, Covariance]:
        """Good for a few channels. The Hotelling observer needs them shrunk."""
        count = max(16, min(20_000, 2**27 // math.prod(self.size)))
        examples = self.background.examples(self.grid, count, Stream("moments", device=self.device))
        return SampledMoments(examples).shrunk(0)


def _add_draws(
    images: Tensor, chosen: Tensor, draw: Callable[[int, Stream], Tensor], stream: Stream
) -> None:
    """Add a draw to each chosen image. A graph cannot count them, so it draws for all."""
    if stream.recorded:
        images.addcmul_(draw(len(images), stream), chosen.float()[:, None, None])
    elif len(rows := chosen.nonzero()[:, 0]):
        images.index_add_(0, rows, draw(len(rows), stream))
