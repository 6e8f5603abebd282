"""A task whose images are simulated: background + signal, through the imaging chain."""

import copy
import dataclasses
import functools
from collections.abc import Callable
from typing import Annotated, Any, final

import numpy as np
import torch
from pydantic import field_validator, model_validator
from torch import Tensor

from data_gen.backgrounds import Background
from data_gen.backgrounds.function import UserBackground
from data_gen.backgrounds.known import NoBackground
from data_gen.covariance import Covariance, Sum
from data_gen.errors import InputError
from data_gen.grid import Grid
from data_gen.imaging import Blur, Chain, Imaging
from data_gen.imaging.noise import Noise, NoiseStage
from data_gen.imaging.processing import Processing, ProcessingStep
from data_gen.io.source import FileSource
from data_gen.settings import Count, Number, Settings, section
from data_gen.signals import Signal, SignalModel
from data_gen.streams import Stream
from data_gen.task import Cases, CaseSet, Identity, Moments, Split, Task, block_size

SECTIONS = {"background": Background, "signal": SignalModel, "noise": Noise}
MAX_SIGNAL_PIXELS = 2**27  # one float64 image a location then takes a gibibyte
MAX_LOCATIONS, LONGEST_SIDE = 4096, 8192
PIXEL_RANGE = 1e-15, 1e15  # of the largest value, so that sums of squares fit in float32
FINEST_NOISE = 2**-21  # as a share of the largest value: four steps of float32


class TaskSettings(Settings):
    """The part of a task file that describes the images.

    Args:
        size: Rows and columns, or one number for both.
        imaging: The blur's `height` and `width`.
        background, signal, noise: Each a `kind` with its settings, an instance, or a function.
        locations: The [row, column] of each place where the signal may be.
        processing: Functions or modules that follow the noise, in order.

    Example:
        >>> data_gen.load_task("lumpy").settings.noise
        GaussianNoise(kind='gaussian', sd=20.0)
    """

    size: tuple[Count, Count]
    imaging: Imaging = Imaging()
    background: Annotated[Background, *section(Background)] = NoBackground()
    signal: Annotated[SignalModel, *section(SignalModel)]
    locations: tuple[tuple[Number, Number], ...]
    noise: Annotated[Noise, *section(Noise)]
    processing: tuple[Annotated[ProcessingStep, *section(ProcessingStep)], ...] = ()

    @field_validator("size", mode="before")
    @classmethod
    def _one_number_is_square(cls, size: Any) -> Any:
        return size if isinstance(size, list | tuple) else (size, size)

    @field_validator("locations", mode="before")
    @classmethod
    def _array_is_a_list(cls, locations: Any) -> Any:
        return locations.tolist() if hasattr(locations, "tolist") else locations

    @model_validator(mode="after")
    def _check_geometry(self) -> "TaskSettings":
        if self.size[0] * self.size[1] * len(self.locations) > MAX_SIGNAL_PIXELS:
            raise ValueError(f"size: pixels times locations may not exceed {MAX_SIGNAL_PIXELS:,}")
        if max(self.size) > LONGEST_SIDE or len(self.locations) > MAX_LOCATIONS:
            raise ValueError(f"size may not exceed {LONGEST_SIDE}, nor locations {MAX_LOCATIONS}")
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


@final
class SimulatedTask(Task):
    """The task that a task file describes. `load_task` makes one.

    Args:
        settings: Where the blur's or the noise's are tensors, images and moments have gradients.
        device: Where images are drawn.

    Example:
        >>> task = data_gen.SimulatedTask(data_gen.load_task("lumpy").settings)
        >>> [type(stage).__name__ for stage in task.chain]
        ['Blur', 'NoiseStage']
    """

    def __init_subclass__(cls) -> None:
        raise InputError("subclass Task, not SimulatedTask, or add a step under `processing`")

    def __init__(self, settings: TaskSettings, device: torch.device | str = "cpu") -> None:
        self.settings, self.device, self.noise = settings, torch.device(device), settings.noise
        self.location_count = len(settings.locations)
        self.grid = Grid(settings.size, Blur(settings.imaging), self.device)
        steps = (Processing(step, self.device) for step in settings.processing)
        self.chain = Chain([self.grid.blur, NoiseStage(self.noise), *steps])
        ours = type(settings.background).__module__.startswith("data_gen.")
        self.background = (
            settings.background.on(self.grid) if ours else UserBackground(settings.background)
        )
        kinds = getattr(settings.background, "kind", ""), self.noise.kind
        self._kept: dict[str, Any] = {}
        self.gaussian = self.background.gaussian and self.noise.gaussian and not settings.processing
        with torch.no_grad():
            self._check_counts()
            self._check_range()
            if not (ours and "function" not in kinds) or settings.processing:
                self._check_seeds()
            self.keeps_moments = bool(self.chain.moments(self.grid.constant(0), Sum()))
            self.size = super().size if settings.processing else settings.size
        self.locations = np.array(settings.locations) if self.size == settings.size else None

    @property
    def placed_signals(self) -> list[Signal]:
        """Each location's signal after the blur."""
        place = self.settings.signal.place
        return self._keep(
            "signals", lambda: place(self.grid, self.settings.locations, self.background)
        )

    @property
    def background_moments(self) -> tuple[Tensor, Covariance] | None:
        return self._keep("moments", lambda: self.background.moments(self.grid))

    @property
    def static_shapes(self) -> bool:  # type: ignore[override]
        return self.background.static_shapes and all(stage.static_shapes for stage in self.chain)

    def draw(self, labels: Tensor, stream: Stream) -> Tensor:
        return self.cases(labels, stream).images

    def cases(self, labels: Tensor, stream: Stream) -> Cases:
        """Labels [N, J] put a signal wherever they are 1, so an image may have several.

        Objects and noise have separate streams, so systems with one object model see the same ones.
        """
        backgrounds = self.background.sample(self.grid, len(labels), stream.child("background"))
        shifts, several = self._keep("shifts", lambda: self._shifts().float()), labels.ndim > 1
        images = (
            torch.tensordot(labels, shifts[1:], 1) if several else shifts.index_select(0, labels)
        )
        for label, signal in enumerate(self.placed_signals, 1):
            if signal.background or signal.factors:
                chosen = labels[:, label - 1] > 0 if several else labels == label
            if signal.background:
                own = functools.partial(signal.background.sample, self.grid)
                backgrounds.masked_fill_(chosen[:, None, None], 0)
                _add_draws(backgrounds, chosen, own, stream.child("background", label))
            if signal.factors:
                _add_draws(images, chosen, signal.fluctuations, stream.child("signal", label))
        images = self.chain(images.add_(backgrounds), stream)
        return Cases(images, labels, {}, None if self.settings.processing else backgrounds)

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

    def case_set(self, count: int, seed: int) -> CaseSet:
        """Systems with one object model are paired, whatever their chains."""
        cases = super().case_set(count, seed)
        objects = self._described(include={"size", "background", "signal", "locations"})
        layout = repr(objects), len(cases.labels), seed
        return dataclasses.replace(cases, layout=layout, origin=None)

    def moments(self, background: tuple[Tensor, Covariance] | None = None) -> Moments | None:
        """With `background`, those estimates stand in for the background's own moments."""
        if not self.keeps_moments or not (background := background or self.background_moments):
            return None
        (mean, covariance), objects = background, [background]
        for signal in self.placed_signals:
            own = signal.background and signal.background.moments(self.grid)
            objects.append(
                (mean + signal.mean, (own[1] if own else covariance) + signal.covariance())
            )
        means, covariances = zip(*(self.chain.moments(*each) for each in objects), strict=True)
        return torch.stack(means), list(covariances)

    def signals(self) -> Tensor | None:
        return self._shifts()[1:] if self.keeps_moments else None

    def footprints(self) -> Tensor | None:
        if self.locations is None:
            return None
        return torch.stack([signal.footprint() for signal in self.placed_signals])

    def with_background(self, background: Background) -> "SimulatedTask":
        """This task on other backgrounds, such as a bank."""
        task = copy.copy(self)
        task.background = background
        task._kept = {key: value for key, value in self._kept.items() if key != "moments"}
        return task

    def to(self, device: torch.device) -> "SimulatedTask":
        """This task on a device, with any learnable settings fixed at their present values."""
        sections = {"imaging": self.settings.imaging, "noise": self.noise}
        if device == self.device and not any(map(_is_learnable, sections.values())):
            return self
        fixed = {key: type(value)(**value.model_dump()) for key, value in sections.items()}
        task = SimulatedTask(self.settings.model_copy(update=fixed), device)
        task.name, task.training = self.name, self.training
        return task

    def identity(self) -> Identity:
        values = self._described()
        signals = values.pop("signal"), values.pop("locations")
        return Identity(repr(values), repr(signals))

    def task_file(self) -> dict[str, Any]:
        sections = [*(getattr(self.settings, key) for key in SECTIONS), *self.settings.processing]
        if any(not isinstance(x, Settings) or callable(getattr(x, "name", 0)) for x in sections):
            return super().task_file()
        return self._described()

    def _described(self, include: set[str] | None = None) -> dict[str, Any]:
        """The settings, with the digest of each file that they name."""
        values = self.settings.model_dump(include=include)
        for key, source in self.settings:
            if key in values and isinstance(source, FileSource):
                values[key]["digest"] = source.open().digest
        return values

    def _shifts(self) -> Tensor:
        return torch.stack([self.grid.constant(0), *(s.mean for s in self.placed_signals)])

    def _keep(self, key: str, compute: Callable[[], Any]) -> Any:
        """Computed once, unless an optimiser may be changing the blur."""
        if key not in self._kept or _is_learnable(self.settings.imaging):
            self._kept[key] = compute()
        return self._kept[key]

    def _check_counts(self) -> None:
        signals = self.placed_signals  # which refuses one that cannot be placed
        if not self.noise.counts_photons:
            return
        lowest = min(
            self.background.lowest(self.grid),
            *((s.background or self.background).lowest(self.grid) + s.lowest() for s in signals),
        )
        if lowest < 0:
            raise InputError(
                f"noise.kind: {self.noise.kind} noise needs a mean that is never negative, but "
                f"background plus signal can fall to {lowest:.4g}"
            )

    def _check_seeds(self) -> None:
        """A user's function that sets its own seed gives training and test the same numbers."""
        count = min(16, 2 * block_size(self.grid.size, torch.device("cpu")))

        def checked(name: str, draw: Callable[[Stream], Tensor]) -> Tensor:
            a, b = (draw(Stream("probe", n, device=self.device)) for n in range(2))
            if a.equal(b) and (a - a[0]).std() > 1e-3 * a.std():
                raise InputError(
                    f"{name}: it repeats its random numbers, so training and test would overlap. "
                    "Draw from the generator or stream that it is given, and set no seed"
                )
            return a[[0] * count]

        alike = checked("background", functools.partial(self.background.sample, self.grid, count))
        for stage in self.chain[1:]:
            name = "noise" if isinstance(stage, NoiseStage) else "processing"
            alike = checked(name, lambda stream: stage(alike.clone(), stream))  # noqa: B023

    def _check_range(self) -> None:
        """Refuse what float32 would get wrong. Drawing once also finds any fault in a user's file
        or function before the work starts."""
        probe = Stream("probe", device=self.device)
        clean = self.background.sample(self.grid, 2, probe) + self._shifts().abs().amax(0).float()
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


def _is_learnable(settings: Settings) -> bool:
    return any(isinstance(value, Tensor) for _, value in settings)


def _add_draws(
    images: Tensor, chosen: Tensor, draw: Callable[[int, Stream], Tensor], stream: Stream
) -> None:
    """Add a draw to each chosen image. A graph cannot count them, so it draws for all."""
    if stream.recorded:
        images.addcmul_(draw(len(images), stream), chosen.float()[:, None, None])
    elif len(rows := chosen.nonzero()[:, 0]):
        images.index_add_(0, rows, draw(len(rows), stream))
