"""The task: all that observers and evaluation know about where images come from."""

import dataclasses
import functools
import math
import numbers
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Iterator, Mapping
from typing import Any, Literal, NamedTuple, get_args

import numpy as np
import torch
from torch import Tensor

from data_gen.axes import Size, Spacing, without_channel
from data_gen.covariance import Moments
from data_gen.errors import InputError, require
from data_gen.pictures import MAX_TILES, grey
from data_gen.samples import Sample
from data_gen.streams import Stream
from data_gen.unknowns import Estimation, Lesions, SearchRegion

Split = Literal["train", "validation", "test"]


@dataclasses.dataclass(frozen=True)
class Cases:
    """A batch of images with their truth. It unpacks as `images, labels`.

    Args:
        images: float32, [N, *size].
        labels: Each case's class: 0 for no signal, else its location's number.
        truth: Whatever else is known of each case, by name, such as its signal's amplitude.
        backgrounds: The noiseless backgrounds, where a simulator knows them.

    Example:
        >>> images, labels = data_gen.load_task("lumpy").sample(3)
        >>> labels
        tensor([0, 1, 2])
    """

    images: Tensor
    labels: Tensor
    truth: Mapping[str, Tensor] = dataclasses.field(default_factory=dict)
    backgrounds: Tensor | None = None

    def __iter__(self) -> Iterator[Tensor]:
        return iter((self.images, self.labels))

    def part(self, rows: slice) -> "Cases":
        """Some of the cases, without their backgrounds."""
        truth = {name: values[rows] for name, values in self.truth.items()}
        return Cases(self.images[rows], self.labels[rows], truth)


@dataclasses.dataclass(frozen=True)
class CaseSet:
    """The cases of a test, without their images. Two tests are paired if `layout` and `origin` are
    both equal, and a user may declare them paired if `layout` is."""

    labels: np.ndarray
    locations: np.ndarray | None
    layout: Hashable
    origin: Hashable = None
    noise: Hashable = None  # equal for simulations that draw the same random numbers
    group: np.ndarray | None = None  # shared by related cases
    rows: np.ndarray | None = None  # in a dataset
    notes: tuple[str, ...] = ()

    @property
    def positions(self) -> np.ndarray | None:
        """In a search of a dataset, `locations` has a row for each case: NaN without a signal."""
        searched = self.locations is not None and np.isnan(self.locations).any()
        return self.locations if searched else None


class Identity(NamedTuple):
    """A task's settings, as text."""

    scene: str  # all but the signals
    signals: str


def block_size(size: Size, device: torch.device) -> int:
    """How many images are drawn together. Changing this changes every seed's images."""
    pixels = 2**20 if device.type == "cpu" else 2**25
    return max(1, pixels // max(math.prod(size), 1024))


class Task(ABC):
    """A source of images of J + 1 classes. A subclass needs only `draw`.

    Attributes:
        location_count: J, which is 1 for detection alone.
        locations: Each signal's centre in pixels, [J, axes]. If None, they are found in training.
        size: The shape of one image: any channels, and then slices, rows and columns.
        spacing: The step along each axis of space, in widths of a pixel. An image with one axis
            more than this, or by default than its locations, has channels on its first.
        device: Where images are drawn.

    Example:
        >>> class Spot(data_gen.Task):
        ...     def draw(self, labels, stream):
        ...         images = stream.normal(len(labels), 16, 16)
        ...         images[:, 7:10, 7:10] += 0.5 * labels[:, None, None]
        ...         return images
        >>> Spot().sample(6).images.shape
        torch.Size([6, 16, 16])
    """

    name = "task"
    locations: Any = None
    device = torch.device("cpu")
    training: Mapping[str, Any] = {}  # the sections of its task file that say how to train
    search: SearchRegion | None = None  # if its one kind of signal may be anywhere
    lesions: Lesions | None = None
    estimate: Estimation | None = None
    test_split: Split = "test"  # on which observers are scored; an optimiser uses another
    finite = False  # whether it is a fixed set of images
    gaussian = False  # whether the means and covariances say all there is to say
    static_shapes = False  # whether drawing never waits for the device to learn a shape or a value

    @abstractmethod
    def draw(self, labels: Tensor, stream: Stream) -> Any:
        """One new image for each label, or `Cases` that also hold more of their truth."""

    @functools.cached_property
    def location_count(self) -> int:
        return 1 if self.locations is None else len(self.locations)

    @functools.cached_property
    def size(self) -> Size:
        probe = self.cases(self.labels(0, 3), Stream("probe", device=self.device))
        return tuple(probe.images.shape[1:])

    @functools.cached_property
    def spacing(self) -> Spacing:
        return (1.0,) * (len(self.size) if self.locations is None else len(self.locations[0]))

    @property
    def has_channels(self) -> bool:
        return len(self.size) > len(self.spacing)

    @property
    def block(self) -> int:
        return block_size(self.size, self.device)

    def cases(self, labels: Tensor, stream: Stream) -> Cases:
        """The images of `draw`, with all that is known about them."""
        drawn = self.draw(labels, stream)
        if isinstance(drawn, Cases):
            return drawn
        return Cases(without_channel(torch.as_tensor(drawn)), labels)

    def labels(self, start: int, count: int) -> Tensor:
        """Classes take turns, so every run of cases is as balanced as it can be."""
        return torch.arange(start, start + count, device=self.device) % (self.location_count + 1)

    @torch.no_grad()
    def batches(
        self, count: int, seed: int = 0, split: Split = "test", start: int = 0
    ) -> Iterator[Cases]:
        """Cases start … count − 1 of the endless sequence named by a seed and a split.

        A case does not depend on how many are asked for, and no two sequences share one.
        """
        for first, labels, stream in self._blocks(count, seed, split, start):
            wanted = slice(max(0, start - first), count - first)
            yield self.for_split(split).cases(labels, stream).part(wanted)

    def sample(self, count: int, seed: int = 0, split: Split = "test") -> Cases:
        """The first `count` cases of `batches`, as one batch."""
        require(isinstance(count, numbers.Integral) and count > 0, "count", "1 or more", count)
        images, filled, rest = torch.empty(count, *self.size, device=self.device), 0, []
        for batch in self.batches(count, seed, split):
            images[filled : filled + len(batch.images)] = batch.images
            filled += len(batch.images)
            rest.append((batch.labels, batch.truth))
        labels, truths = zip(*rest, strict=True)
        truth = {name: torch.cat([each[name] for each in truths]) for name in truths[0]}
        return Cases(images[:filled], torch.cat(labels), truth)

    def for_split(self, split: Split) -> "Task":
        """A task with a finite stock of images keeps a part for each split, and draws from the
        training part unless asked."""
        return self

    def groups(self, count: int, seed: int = 0, split: Split = "test") -> np.ndarray | None:
        """For the cases of `batches`, a number that related ones share; None if none are."""
        return None

    def case_set(self, count: int, seed: int) -> CaseSet:
        """The first `count` test cases, rounded down to the same number for each class."""
        classes = self.location_count + 1
        require(count >= 2 * classes, "cases", f"at least {2 * classes}, two for each class", count)
        count -= count % classes
        layout, group = (self.size, classes, count, seed), self.groups(count, seed, self.test_split)
        shared = 0 if group is None else len(np.unique(group))
        notes = (f"They share {shared:,} independent backgrounds, kept for the test.",)
        return CaseSet(
            np.arange(count) % classes, self.locations, layout, id(self),
            None if shared else layout, group, None, notes if shared else (),
        )  # fmt: skip

    def moments(self) -> Moments | None:
        """The classes' exact means and covariances, or None to have them estimated."""
        return None

    def with_imaged_backgrounds(self, cases: Cases) -> Cases:
        """Cases of this task, with their backgrounds as the final images show them."""
        return cases

    def back_projected(self) -> "Task":
        """The task for an observer that looks for a shape at a place: this one, unless its images
        are a scanner's raw data."""
        return self

    def bins(self) -> Tensor | None:
        """If a value of the signal is to be estimated, all that it may be, in equally likely groups
        from low to high: [bins, values]."""
        return None

    def hypotheses(self) -> "Task":
        """The task on which observers learn: with one lesion at most, and with a class for each
        location and bin."""
        return self

    def centred(self) -> "Task":
        """If it is a search, the task with the signal at the image's centre."""
        return self

    def signals(self) -> Tensor | None:
        """What each location's signal adds to the mean image, [J, *size], if that is known."""
        return None

    def footprints(self) -> Tensor | None:
        """How much each location's signal changes each pixel, on any scale, if that is known."""
        return None

    @torch.no_grad()
    def class_sample(self, label: int, split: Split | None, count: int, seed: int) -> Sample:
        """Up to `count` images of a class. A split of None stands for any that may be learned from.

        Every class gets the same random numbers, so that what they share cancels in a difference.
        """
        task, images = (
            self.for_split(split or "train"),
            torch.empty(count, *self.size, device=self.device),
        )
        for index, block in enumerate(images.split(self.block)):
            labels = torch.full((len(block),), label, device=self.device)
            stream = Stream(seed, split or "train", "moments", index, device=self.device)
            block.copy_(task.cases(labels, stream).images)
        return Sample(images, channels=self.has_channels)

    def pictures(self, seed: int = 0) -> dict[str, Tensor]:
        """Stacks of grey images that show the task, by title."""
        images, _ = self.sample(min(16, self.location_count + 1), seed, "train")
        pictures = {"sample images": self.shown(images, range(len(images)), signed=False)}
        if (footprints := self.footprints()) is not None:
            pictures["signals"] = self.shown(footprints[:MAX_TILES].sqrt())
        return pictures

    def shown(self, images: Tensor, labels: Iterable[int] = (), signed: bool = True) -> Tensor:
        """Images of these classes, by default one a location, as grey planes through the signal."""
        centres = None
        if self.locations is not None and len(self.size) > 2:
            each = [*labels] or range(1, len(images) + 1)
            centres = [self.locations[max(0, j - 1) % len(self.locations)] for j in each]
        return grey(images, signed, centres, self.spacing)

    def to(self, device: torch.device) -> "Task":
        """This task with its images on a device."""
        return self

    def identity(self) -> Identity | None:
        """The same for two tasks with the same settings, if the task has settings."""
        return None

    def task_file(self) -> dict[str, Any]:
        """The values from which `load_task` makes this task again."""
        raise InputError(
            f"a run's folder cannot hold {self.name}, which is no task file or set of files: use "
            "fit or assess, which work in memory"
        )

    def _blocks(
        self, count: int, seed: int, split: Split, start: int = 0
    ) -> Iterator[tuple[int, Tensor, Stream]]:
        require(split in get_args(Split), "split", "train, validation or test", split)
        block = self.block
        for first in range(start - start % block, count, block):
            yield first, self.labels(first, block), Stream(seed, split, first, device=self.device)
