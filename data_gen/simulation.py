"""A task whose images are simulated: background + signal, through the imaging chain."""

import copy
import dataclasses
import json
from collections.abc import Callable
from typing import Any, cast, final

import numpy as np
import torch
from torch import Tensor

from data_gen.backgrounds import Background
from data_gen.backgrounds.function import UserBackground
from data_gen.channels import InChannels
from data_gen.covariance import Covariance, LinearMap, Moments, Sum
from data_gen.errors import InputError
from data_gen.grid import Grid
from data_gen.imaging import Blur, Chain
from data_gen.imaging.back_projection import BackProjection
from data_gen.imaging.mri import Mri
from data_gen.imaging.noise import NoiseStage
from data_gen.imaging.stage import Feed
from data_gen.io.source import FileSource
from data_gen.placement import Placement, movable
from data_gen.plugins import UserFunction
from data_gen.random_signals import StoredLesions
from data_gen.settings import Settings
from data_gen.signals import Signal
from data_gen.simulation_checks import (
    check_counts,
    check_range,
    check_seeds,
    keeps_locations,
    paired_changes,
)
from data_gen.streams import Stream
from data_gen.task import Cases, CaseSet, Identity, Split, Task, block_size
from data_gen.task_settings import SECTIONS, TaskSettings
from data_gen.variants import Variants

MIN_NORMAL_COUNT, MAX_COUNT_SPREAD = 100, 0.1  # for Poisson noise to pass as Gaussian and fixed
BINS, SEARCHED_BINS = 32, 8  # of a value to estimate; half as many with several locations
ALIKE = 0.75  # the cosine between a signal and what a step makes of it
LASTING = {"signals", "moments", "noise"}  # what a changed copy of a task keeps


@final
class SimulatedTask(Task):
    """The task that a task file describes. `load_task` makes one.

    Args:
        settings: Where the chain's are tensors, images and moments have gradients.
        device: Where images are drawn.

    Example:
        >>> task = data_gen.SimulatedTask(data_gen.load_task("lumpy").settings)
        >>> [type(stage).__name__ for stage in task.chain]
        ['Blur', 'NoiseStage']
    """

    def __init_subclass__(cls) -> None:
        raise InputError("subclass Task, not SimulatedTask, or add a step under `processing`")

    def __init__(self, settings: TaskSettings, device: torch.device | str = "cpu") -> None:
        self.settings, self.device = settings, torch.device(device)
        self.location_count = len(settings.places)
        self.grid = Grid(settings.shape, Blur(settings.imaging), self.device, settings.spacing)
        self.noise = settings.noise.on(self.grid.size, self.grid.spacing)
        ours = type(settings.background).__module__.startswith("data_gen.")
        self.background = self._object = (
            settings.background.on(self.grid.space) if ours else UserBackground(settings.background)
        )
        if settings.channels:
            self.background = InChannels(self._object, settings.channels.background, self.device)
        self._kept: dict[str, Any] = {}
        self._own_signals: list[Signal] | None = None
        self._places = np.array(settings.places, float)
        self._split: Split = "train"
        self._probes = min(16, 2 * block_size(self.grid.size, torch.device("cpu")))
        with torch.no_grad():
            self._build_chain()
            if not ours or self._functions():
                check_seeds(self, self._probes)
            self._survey()
        self.search, self.lesions, self.estimate = (
            settings.search,
            settings.lesions,
            settings.estimate,
        )
        if self.search and self.back_projected().locations is None:
            raise InputError(
                "locations: a free search needs images that keep the object's size and places"
            )

    def _build_chain(self) -> None:
        """Each stage is made from a few of the images that it will be given, which finds any fault
        in a user's file or function before the work starts."""
        settings, probe = self.settings, Stream("probe", device=self.device)
        count = self._probes if settings.acquisition or settings.steps() else 2
        images = self.background.sample(self.grid, count, probe)
        images[1::2] += self._shifts().sum(0).float()
        stages: list[Any] = [self.grid.blur]

        def add(step: Any, images: Tensor) -> Tensor:
            stages.append(step.stage(Feed(images, stages, settings.pixel_width_mm, data)))
            return stages[-1](images, probe)

        data = images
        if settings.acquisition:
            data = add(settings.acquisition, images)
        stages.append(NoiseStage(self.noise, stages[-1].complex))
        self.chain = Chain(stages)
        check_counts(self, data)
        check_range(self, data)
        steady = (
            data.std(0) < MAX_COUNT_SPREAD * data.mean(0)
        ).all() and data.min() > MIN_NORMAL_COUNT
        self.nearly_gaussian_noise = self.noise.kind != "none" and bool(
            self.noise.gaussian or (self.noise.counts_photons and settings.acquisition and steady)
        )
        images = self.noise.measure(data, probe) if settings.steps() else data
        for step in settings.steps():
            images = add(step, images)
        self.chain, self.size = Chain(stages), tuple(images.shape[1:])

    def _survey(self) -> None:
        """Find what the chain keeps of the objects' moments and of the signals' places."""
        stages = self.chain.stages
        self.is_direct = len(stages) == 1  # whether the images are just the objects with noise
        known = all(stage.linear or isinstance(stage, NoiseStage) for stage in stages)
        self.is_linear = known and bool(self._through(self.grid.constant(0)[None]))
        self.gaussian = self._is_gaussian()
        on_grid = self.size == self.grid.size and not stages[-1].complex
        if on_grid and not self.is_direct:
            on_grid = keeps_locations(self.centred(), self._probes)
        self.locations = self._places if on_grid else None
        self.spacing = self.grid.spacing if on_grid else (1.0,) * len(self.size)

    def _is_gaussian(self) -> bool:
        """In a search, of the signal at the centre."""
        linear = all(stage.linear for stage in self.chain.processing)
        fixed = not any(signal.variants for signal in self.placed_signals)
        parts = self.background.gaussian and self.noise.gaussian and linear and fixed
        return parts and (self.is_linear or bool(self.moments()))

    @property
    def placed_signals(self) -> list[Signal]:
        """Each location's signal after the blur, in every channel."""

        def place() -> list[Signal]:
            settings = self.settings
            signals = settings.signal.on(self.grid.space, settings.places, self._object)
            if settings.search:
                signals = [movable(signals[0], settings.signal, self.grid, self._object)]
            return [*map(settings.channels.of_signal, signals)] if settings.channels else signals

        return self._own_signals or self._keep("signals", place)

    @property
    def background_moments(self) -> tuple[Tensor, Covariance] | None:
        return self._keep("moments", lambda: self.background.moments(self.grid))

    @property
    def static_shapes(self) -> bool:  # type: ignore[override]
        listed = all(x.variants.complete for x in self.placed_signals if x.variants)
        return (
            listed
            and self.background.static_shapes
            and all(stage.static_shapes for stage in self.chain)
        )

    @property
    def block(self) -> int:
        """By the objects' size, so that every chain sees the same ones."""
        return block_size(self.grid.size, self.device)

    def draw(self, labels: Tensor, stream: Stream) -> Tensor:
        return self.cases(labels, stream).images

    def cases(self, labels: Tensor, stream: Stream) -> Cases:
        """Labels [N, J] put a signal wherever they are 1, so an image may have several.

        Objects and noise have separate streams, so systems with one object model see the same ones.
        """
        backgrounds = self.background.sample(self.grid, len(labels), stream.child("background"))
        placement, picks = (
            self._keep("placement", self._placement),
            self._picks(len(labels), stream),
        )
        images, truth = placement.draw(labels, backgrounds, stream, picks)
        return Cases(self.chain(images.add_(backgrounds), stream), labels, truth, backgrounds)

    def with_imaged_backgrounds(self, cases: Cases) -> Cases:
        """A step that is far from linear was not made for images without noise, so after one the
        objects stand in."""
        backgrounds = None if self.locations is None else cases.backgrounds
        if backgrounds is not None and self.noise_covariance():
            backgrounds = self.chain.noiseless(backgrounds)
        return dataclasses.replace(cases, backgrounds=backgrounds)

    def for_split(self, split: Split) -> "SimulatedTask":
        own = self.background.for_split(split)
        if own is self.background and not isinstance(self.settings.signal, StoredLesions):
            return self
        return self._keep(f"split {split}", lambda: self._changed(background=own, _split=split))

    def groups(self, count: int, seed: int = 0, split: Split = "test") -> np.ndarray | None:
        task, drawn = self.for_split(split), []
        for first, labels, stream in self._blocks(count, seed, split):
            groups = task.background.groups_drawn(len(labels), stream.child("background"))
            if (picks := task._picks(len(labels), stream)) is not None:
                alone = (labels.cpu().numpy() == 0) & (groups is None)
                groups = np.where(alone, -1 - first - np.arange(len(picks)), picks)
            if groups is None:
                return None
            drawn.append(groups)
        return np.concatenate(drawn)[:count]

    def case_set(self, count: int, seed: int) -> CaseSet:
        """Systems with one object model are paired, whatever their chains."""
        cases = super().case_set(count, seed)
        objects = self._described(include={"size", "background", "signal", "locations", "lesions"})
        if isinstance(signal := self.settings.signal, StoredLesions):
            note = f"They share {len(signal.rows('test')):,} lesions, kept for the test."
            cases = dataclasses.replace(cases, notes=(note,))
        layout = _told_apart(objects), len(cases.labels), seed
        return dataclasses.replace(cases, layout=layout, origin=None)

    def bins(self) -> Tensor | None:
        if not (self.estimate and (name := self.settings.estimated)):
            return None
        values = cast(Variants, self.placed_signals[0].variants).values[name]
        count = SEARCHED_BINS if self.search else BINS // min(2, self.location_count)
        return values.sort().values.view(count, -1).cpu()

    def hypotheses(self) -> "SimulatedTask":
        if (bins := self.bins()) is None:
            return self._changed(lesions=None) if self.lesions else self
        name, variants = self.settings.estimated, (x.variants for x in self.placed_signals)
        groups = [
            group for each in variants if each and name for group in each.binned(name, len(bins))
        ]
        return self.with_signals([Signal.of(group, self.grid.size) for group in groups])

    def centred(self) -> "SimulatedTask":
        return self._changed(search=None, lesions=None) if self.search else self

    def with_signals(self, signals: list[Signal]) -> "SimulatedTask":
        """This task with a class for each signal. As many, in turn, belong to each location."""
        places = self._places.repeat(len(signals) // len(self._places), 0)
        changes = {"_own_signals": signals, "_places": places, "location_count": len(signals)}
        task = self._changed(estimate=None, **changes)
        task.locations = None if self.locations is None else places
        task.gaussian = task._is_gaussian()
        return task

    def moments(
        self, background: tuple[Tensor, Covariance] | None = None, exact: bool = True
    ) -> Moments | None:
        """With `background`, those estimates stand in for the background's own moments. Unless
        they must be `exact`, stages that are nearly linear are taken to be linear."""
        hopeless = self.background.random and not self._may_be_linear
        if hopeless or not (background := background or self.background_moments):
            return None
        mean, covariances = background[0], [background[1]]
        for signal in self.placed_signals:
            own = signal.background and signal.background.moments(self.grid)
            covariances.append((own or background)[1] + signal.covariance())
        return self.chain.moments((mean + self._shifts(), covariances), exact)

    def signals(self) -> Tensor | None:
        """After a stage that is only nearly linear, they are right to first order."""
        if self.is_direct:
            return self._shifts()[1:] if self.is_linear else None
        known = self._may_be_linear and self._through(self._mean_object() + self._shifts())
        return known[0][1:] - known[0][0] if known else None

    def noise_covariance(self) -> Covariance | None:
        """In the final images, on the mean background, to first order."""

        def compute() -> Covariance | None:
            known = self._may_be_linear and self._through(self._mean_object()[None])
            return known[1][0] if known else None

        return self._keep("noise", compute)

    def footprints(self) -> Tensor | None:
        if self.locations is not None:
            return torch.stack([signal.footprint() for signal in self.placed_signals])
        signals = self.signals()
        return signals.square() if signals is not None and signals.any() else None

    def stages(self) -> dict[str, "SimulatedTask"]:
        """The task as far as its data, and then as far as each processing step, by name.

        Example:
            >>> {name: x.size for name, x in data_gen.load_task("ct-fbp").stages().items()}
            {'data': (90, 92), 'fbp': (64, 64)}
        """
        return {name: self.until(name) for name in self.settings.stage_names()}

    def until(self, stage: str) -> "SimulatedTask":
        return self._with(self.settings.model_copy(update={"stage": stage}))

    def lineage(self) -> tuple[tuple[str, str], ...]:
        """Each stage's name and settings. They are the first of any task that goes further."""
        data = self._described()
        del data["processing"], data["stage"]
        steps = [data, *(step.model_dump() for step in self.settings.steps())]
        return tuple(zip(self.settings.stage_names(), map(_told_apart, steps), strict=False))

    def back_projected(self) -> "SimulatedTask":
        """If its images are raw data, this task with a back-projection as its last stage."""
        return self._keep("back-projected", self._back_projected) or self

    def with_background(self, background: Background) -> "SimulatedTask":
        """This task on other backgrounds, such as a bank."""
        task = self._changed(background=background)
        task._kept.pop("moments", None)
        return task

    def to(self, device: torch.device) -> "SimulatedTask":
        """This task on a device, with any learnable settings fixed at their present values."""
        if device == self.device and not _is_learnable(self.settings):
            return self
        return self._with(_fixed(self.settings), device)

    def identity(self) -> Identity:
        values = self._described()
        signals = [values.pop(key) for key in ("signal", "locations", "lesions", "estimate")]
        return Identity(_told_apart(values), repr(signals))

    def task_file(self) -> dict[str, Any]:
        unnamed = any(not isinstance(function, str) for function in self._functions())
        if unnamed or not all(isinstance(each, Settings) for each in self._sections()):
            return super().task_file()
        return self._described()

    @torch.no_grad()
    def _back_projected(self) -> "SimulatedTask | None":
        if self.locations is not None or not (acquisition := self.chain.acquisition):
            return None
        mean = self.background_moments[0] if self.background_moments else self.grid.constant(0)
        tangent = acquisition.tangent(mean)
        if not (tangent and self._are_data(tangent, mean)):
            return None
        stage = BackProjection(self.chain, self.noise, tangent, mean)
        task = self._changed(chain=Chain([*self.chain, stage]), size=self.grid.size)
        task._kept.pop("noise", None)
        task._survey()
        return None if task.locations is None else task

    def _are_data(self, tangent: LinearMap, mean: Tensor) -> bool:
        """Whether the images are still the data, but for linear steps and for others that leave
        the signal as it was. A reconstruction on a grid of its own is not."""
        size, steps = tangent.forward(mean[None]).shape[1:], self.chain.processing
        if len(self.size) == 2 and self.size != size:
            return False
        if all(step.linear for step in steps):
            return True
        try:
            expected = BackProjection(self.chain, self.noise, tangent, mean).processed(
                tangent.forward(self._shifts()[1:2])
            )
        except (RuntimeError, InputError):  # a step that is not linear has changed the size
            return False
        seen = paired_changes(self.centred(), 1, self._probes).mean(0, keepdim=True)
        return seen.shape == expected.shape and bool(
            not expected.any()
            or torch.cosine_similarity(seen.flatten(), expected.flatten(), 0) > ALIKE
        )

    def _changed(self, **attributes: Any) -> "SimulatedTask":
        task = copy.copy(self)
        vars(task).update(attributes)
        task._kept = {key: self._kept[key] for key in self._kept.keys() & LASTING}
        return task

    def _placement(self) -> Placement:
        signal, stock = self.settings.signal, None
        if isinstance(signal, StoredLesions) and not self._own_signals:
            variants = Variants(signal.patches(signal.rows(self._split)).to(self.device), ())
            gains = torch.tensor(self.settings.channels.signal) if self.settings.channels else None
            stock = (variants if gains is None else variants.in_channels(gains)).patches
        return Placement(self.grid, self.placed_signals, self.search, self.lesions, stock)

    def _picks(self, count: int, stream: Stream) -> np.ndarray | None:
        """Each case's stored lesion. In the test, related backgrounds get the same one, so that
        the cases fall into independent groups."""
        if (stock := self._keep("placement", self._placement).stock) is None:
            return None
        groups = self.background.groups_drawn(count, stream.child("background"))
        if groups is None or self._split == "train":
            return stream.child("lesion").host_indices(len(stock), count)
        return groups % len(stock)

    def _with(self, settings: TaskSettings, device: torch.device | None = None) -> "SimulatedTask":
        task = SimulatedTask(settings, device or self.device)
        task.name, task.training, task.test_split = self.name, self.training, self.test_split
        return task

    def _sections(self) -> list[Any]:
        sections = [*(getattr(self.settings, key) for key in SECTIONS), *self.settings.processing]
        return [each for each in sections if each is not None]

    def _functions(self) -> list[Any]:
        """The user's, or their names."""
        return [each.name for each in self._sections() if isinstance(each, UserFunction)]

    @property
    def _may_be_linear(self) -> bool:
        others = [stage for stage in self.chain.stages if not isinstance(stage, NoiseStage)]
        return all(stage.linear or stage.nearly_linear for stage in others)

    def _through(self, objects: Tensor) -> Moments | None:
        return self.chain.moments((objects, [Sum()] * len(objects)), exact=False)

    def _mean_object(self) -> Tensor:
        if self.is_linear and not self.noise.counts_photons:
            return self.grid.constant(0)  # on which nothing but the mean image depends
        if self.background_moments:
            return self.background_moments[0]
        probe = Stream("probe", device=self.device)
        return self.background.sample(self.grid, self._probes, probe).double().mean(0)

    def _described(self, include: set[str] | None = None) -> dict[str, Any]:
        """The settings, with the digest of each file that they name."""
        values = self.settings.model_dump(include=include)
        for key, source in self.settings:
            if key in values and isinstance(source, FileSource):
                values[key]["digest"] = source.open().digest
            elif key in values and isinstance(source, Mri) and source.sensitivities:
                values[key]["digest"] = source.file_digest()
        return values

    def _shifts(self) -> Tensor:
        return torch.stack([self.grid.constant(0), *(s.mean for s in self.placed_signals)])

    def _keep(self, key: str, compute: Callable[[], Any]) -> Any:
        """Computed once, unless an optimiser may be changing the blur."""
        if key not in self._kept or _is_learnable(self.settings.imaging):
            self._kept[key] = compute()
        return self._kept[key]


def _told_apart(values: Any) -> str:
    """Settings as text, in which two modules differ even if they print alike."""
    return json.dumps(values, default=lambda thing: f"{thing!r} at {id(thing)}")


def _is_learnable(value: Any) -> bool:
    parts = dict(value).values() if isinstance(value, Settings) else value
    nested = isinstance(value, Settings | tuple) and not isinstance(value, UserFunction)
    return any(map(_is_learnable, parts)) if nested else isinstance(value, Tensor)


def _fixed(value: Any) -> Any:
    """Settings with each tensor as a plain number."""
    if not _is_learnable(value):
        return value
    if isinstance(value, Settings):
        return value.model_copy(update={key: _fixed(each) for key, each in value})
    return tuple(map(_fixed, value)) if isinstance(value, tuple) else value.item()
