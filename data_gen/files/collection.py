"""A user's labelled images: what they are, which belong together, and how they are split."""

import hashlib
import math
from pathlib import Path
from typing import Annotated

import numpy as np
import torch
from pydantic import Field

from data_gen.errors import InputError
from data_gen.files import kinship
from data_gen.files.image_set import ImageSet
from data_gen.files.source import GROUPINGS, Groups, Place
from data_gen.files.stack import WHOLE, Stack, Window
from data_gen.settings import Number, Settings, Whole

FEWEST_GROUPS = 5  # in each class
HOLD_OUT_FROM = 1000  # images in the smaller class
Region = tuple[Number, Number, Annotated[Whole, Field(ge=2)]]  # the centre's row and column; size


class ImageSettings(Settings):
    absent: Place
    present: Place
    axis: Whole | None = None
    roi: Region | None = None
    centre: tuple[Number, Number] | None = None
    locations: Place | None = None
    groups: Groups | None = None
    signal: Place | None = None
    folds: Annotated[Whole, Field(ge=1, le=FEWEST_GROUPS)] | None = None
    digest: str | None = None  # of what was read, so that other data cannot pass for it


class Collection:
    """The images without a signal come first. Locations are relative to the region."""

    def __init__(self, settings: ImageSettings) -> None:
        self.settings = settings
        self.notes: list[str] = []
        self.stacks = absent, present = [
            Stack(s, settings.axis) for s in (settings.absent, settings.present)
        ]
        absent.require_size(present.size, present.parts[0].path)
        _refuse_overlap(absent, present)
        self.window = window_of(settings.roi, absent) if settings.roi else (WHOLE, WHOLE)
        self.locations, numbers = self._locations()
        self.labels = np.concatenate([np.zeros(len(absent), np.int64), numbers])
        everyone = np.arange(len(self.labels))
        self._require_enough(everyone, everyone, FEWEST_GROUPS, "images")

        self.images = ImageSet(self.stacks, self.window, levelled=True)
        self._refuse_copies_across_classes()
        self.signals = self._signals(settings.signal) if settings.signal else None
        self.groups = self._groups()
        self._require_enough(self.groups, everyone, FEWEST_GROUPS, "independent groups of images")
        self.independent = self.groups.max() + 1 == len(self.groups)

        self.fewest = min(len(absent), len(present))
        self.fold_count = settings.folds or (1 if self.fewest >= HOLD_OUT_FROM else FEWEST_GROUPS)
        # With one fold, the other two hands are never tested.
        self.folds = kinship.deal(
            self.groups, self.labels, 3 if self.fold_count == 1 else self.fold_count
        )
        self.tested = (self.folds < self.fold_count).nonzero()[0]
        self._require_enough(self.groups, self.tested, 2, "independent images to test on")
        for rows in self.training_sets():
            self._require_enough(self.groups, rows, FEWEST_GROUPS - 1, "left to train on in a fold")
        facts = [self.images.digest, self.labels, self.groups, self.locations, self.signals]
        self.digest = hashlib.sha256(
            b"".join(np.asarray(f).tobytes() for f in facts if f is not None)
        ).hexdigest()[:16]

    @property
    def origin(self) -> str:
        """The same for any region of the same files."""
        files = [
            (s.array, p.path.resolve(), p.path.stat().st_mtime_ns)
            for s in self.stacks
            for p in s.parts
        ]
        return hashlib.sha256(repr((files, self.settings.axis)).encode()).hexdigest()[:16]

    def training_sets(self) -> list[np.ndarray]:
        """For each fold, the images that may be used to score it; last, those for the observer
        that is kept, which with one fold are the same."""
        sets = [(self.folds != fold).nonzero()[0] for fold in range(self.fold_count)]
        return sets if self.fold_count == 1 else [*sets, np.arange(len(self.folds))]

    def _locations(self) -> tuple[np.ndarray, np.ndarray]:
        settings, present = self.settings, self.stacks[1]
        if settings.locations:
            from data_gen.files.annotations import read_locations

            each = read_locations(Path(settings.locations), present)
        else:
            middle = settings.roi[:2] if settings.roi else np.floor_divide(present.size, 2)
            each = np.tile(settings.centre or middle, (len(present), 1)).astype(float)
        distinct, numbers = np.unique(each, axis=0, return_inverse=True)
        spans = [range(n)[part] for n, part in zip(present.size, self.window, strict=True)]
        for at in distinct:
            if not all(s.start - 0.5 <= x < s.stop - 0.5 for x, s in zip(at, spans, strict=True)):
                raise InputError(
                    f"the location [{at[0]:g}, {at[1]:g}] is outside the region scored"
                )
        return distinct - [span.start for span in spans], numbers + 1

    def _signals(self, source: str) -> torch.Tensor:
        stack = Stack(source, self.settings.axis)
        self.stacks[0].require_size(stack.size, source)
        if len(stack) != len(self.locations):
            raise InputError(
                f"{source} holds {len(stack)} images, and --signal needs one for each of the "
                f"{len(self.locations)} locations"
            )
        signals = ImageSet([stack], self.window)[np.arange(len(stack))].double()
        if not signals.flatten(1).any(1).all():
            raise InputError(f"{source} has no signal in the region scored")
        return signals

    def _groups(self) -> np.ndarray:
        given, images, count = self.settings.groups, self.images, len(self.labels)
        links = {"are exact copies": kinship.alike(images.checksums)}
        in_class = np.concatenate([np.arange(len(stack)) for stack in self.stacks])
        if given == "files":
            names = [
                np.array([p.path.name for p in s.parts])[s.part_numbers(np.arange(len(s)))]
                for s in self.stacks
            ]
            links["come from files of one name"] = kinship.alike(np.concatenate(names))
        elif given and given not in GROUPINGS:
            from data_gen.files.annotations import read_groups

            links["are grouped by the table"] = kinship.alike(read_groups(Path(given), self.stacks))
        if given != "none":
            links["share their noise or texture"] = kinship.sharing_detail(
                images.sketches, self.labels
            )
        if given == "pairs" or (
            given != "none" and kinship.are_in_step(images.sketches, self.labels)
        ):
            links["are matched absent/present pairs"] = kinship.alike(in_class)

        groups = np.arange(count)
        for used, reason in enumerate(links, 1):
            earlier, groups = groups, kinship.groups_of(count, list(links.values())[:used])
            if groups.max() < earlier.max():
                self.notes.append(
                    f"Images {reason}, which leaves {groups.max() + 1:,} independent groups."
                )
        return groups

    def _require_enough(self, groups: np.ndarray, rows: np.ndarray, need: int, what: str) -> None:
        for label in range(len(self.locations) + 1):
            if (count := len(np.unique(groups[rows][self.labels[rows] == label]))) >= need:
                continue
            source = self.stacks[min(label, 1)].source
            if label and len(self.locations) > 1:
                what += f" at location {label} of {len(self.locations)}"
            message = f"{source} has too few {what}: {count}, where {need} are needed."
            raise InputError(" ".join([message, *self.notes]))

    def _refuse_copies_across_classes(self) -> None:
        absent, present = np.split(self.images.checksums, [len(self.stacks[0])])
        if np.isin(present, absent).mean() > 0.5:
            raise InputError(
                f"{self.settings.absent} and {self.settings.present} hold the same images"
                + (" within the region" if self.settings.roi else "")
            )


def window_of(region: tuple[float, float, int], stack: Stack) -> Window:
    """The square of pixels nearest to being centred on the region's centre."""
    *centre, size = region
    top, left = (math.ceil(x - size / 2) for x in centre)
    if min(top, left) < 0 or top + size > stack.size[0] or left + size > stack.size[1]:
        raise InputError(
            f"--roi {centre[0]:g},{centre[1]:g},{size} reaches outside {stack.source}, whose "
            f"images have rows 0 to {stack.size[0] - 1} and columns 0 to {stack.size[1] - 1}"
        )
    return slice(top, top + size), slice(left, left + size)


def _refuse_overlap(absent: Stack, present: Stack) -> None:
    taken = {part.path.resolve() for part in absent.parts} if absent.array == present.array else ()
    for part in present.parts:
        if part.path.resolve() in taken:
            raise InputError(f"{part.path} is given for both classes")
