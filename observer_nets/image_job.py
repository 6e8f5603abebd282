"""Training on a user's own images."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from data_gen import InputError
from data_gen.files.collection import Collection, ImageSettings
from data_gen.settings import Settings, override, validate
from observer_nets.job import Job, Outcome
from observer_nets.observers.linear_recipes import FIXED, LINEAR
from observer_nets.pictures import collection_pictures, regions_picture
from observer_nets.runs import Run, TestedImages
from observer_nets.storage import digest
from observer_nets.team import Team
from observer_nets.training.defaults import resolve_for_images
from observer_nets.training.image_workshop import cross_validate
from observer_nets.training.monitor import Monitor
from observer_nets.training.settings import ImageRunSettings

# Independent images of the rarest class, for an observer to be trained without being asked for.
NEEDED = {"ho": 100, "jcqo": 1000, "cnn": 1000}
IMAGES_A_CHANNEL = 2  # in a training set, for a CHO


class _Images(Settings):
    images: ImageSettings


class ImageJob(Job):
    settings: ImageRunSettings

    def __init__(
        self,
        values: Mapping[str, Any],
        observers: Iterable[str] | None = None,
        preset: str = "default",
        overrides: Sequence[str] = (),
        seed: int = 0,
        device: str = "auto",
        regions: Sequence[tuple[float, float, int]] = (),
        keep_images: bool = True,
    ) -> None:
        """`values` is a task file with an `images` section, and `regions` are all those to draw.
        One of many jobs should not keep its images while it waits."""
        super().__init__(observers, (*LINEAR, "ho", "eigen-cqo", "jcqo", "cnn"), seed, device)
        section = override(ImageRunSettings, values, overrides).get("images")
        self._given = validate(_Images, {"images": section}).images
        collection, self._regions = Collection(self._given), regions
        if self._given.digest not in (None, collection.digest):
            raise InputError("images.digest: the files no longer hold the images of that run")
        pinned = [*overrides, f"images.digest='{collection.digest}'"]
        self.settings = resolve_for_images(values, collection, preset, pinned, self.device)
        self._notes = [*collection.notes, _how_tested(collection)]
        asked = "+".join(self.observers)
        self.observers = self.observers or self._supported(collection)
        self._collection = collection if keep_images else None

        places = [Path(source) for source in (self._given.absent, self._given.present)]
        self.source = digest(
            repr((places, {**values, "images": values["images"] | {"absent": 0, "present": 0}}))
        )
        name = places[1].name.partition(".")[0].replace("*", "") or places[1].parent.name
        self.name_parts = (name, self.source, *self._changes(preset, overrides, asked))

    def _supported(self, collection: Collection) -> list[str]:
        classes = range(len(collection.locations) + 1)
        groups = [
            len(np.unique(collection.groups[collection.labels == label])) for label in classes
        ]
        rows = collection.training_sets()[0]
        pairs = (rows[np.isin(collection.labels[rows], (0, label))] for label in classes[1:])
        training = min(len(np.unique(collection.groups[pair])) for pair in pairs)
        left_out = {}
        for name in FIXED:
            if training < (need := IMAGES_A_CHANNEL * self.settings.channel_count(name)):
                left_out[name] = f"{name} needs {need} training images and has {training}"
        for name, need in NEEDED.items():
            if min(groups) < need:
                left_out[name] = f"{name} needs {need:,} images a class and has {min(groups):,}"
        if left_out:
            self._notes.append(
                f"Left out unless named in --observers: {'; '.join(left_out.values())}."
            )
        return [name for name in (*LINEAR, *NEEDED) if name not in left_out]

    def _train(self, run: Run, monitor: Monitor) -> None:
        collection = self._collection or Collection(self.settings.images)
        if collection.digest != self.settings.images.digest:
            raise InputError(
                f"{self._given.absent} or {self._given.present} changed during training"
            )
        self._collection, size = None, collection.stacks[0].size
        counts = " and ".join(f"{len(stack):,}" for stack in collection.stacks)
        monitor.note(
            f"Read {counts} images of {size[0]}×{size[1]} pixels, without and with a signal."
        )
        for note in self._notes:
            monitor.note(note)

        pictures = {
            title: picture.numpy() for title, picture in collection_pictures(collection).items()
        }
        if roi := self.settings.images.roi:
            pictures["regions"] = regions_picture(collection.stacks[1], self._regions or [roi], roi)
        rows = collection.tested
        tested = TestedImages(
            collection.labels[rows], collection.groups[rows], collection.folds[rows], rows,
            collection.locations, np.array(collection.origin), pictures,
        )  # fmt: skip
        run.add_tested(tested, self._notes)

        def train(name: str) -> Outcome:
            return cross_validate(name, collection, self.settings, self.seed, self.device, monitor)

        self._train_each(run, monitor, train, _help_with_cnn)


def _help_with_cnn(settings: ImageRunSettings, seed: int, device: torch.device, team: Team) -> None:
    cross_validate("cnn", Collection(settings.images), settings, seed, device, Monitor(team=team))


def _how_tested(collection: Collection) -> str:
    if collection.fold_count == 1:
        return "A third of the images were held out for the test, and took no part in training."
    return (
        f"Each image was scored by {collection.fold_count}-fold cross-validation, and the "
        "intervals allow for that. Observers trained on few images fall short of their best."
    )
