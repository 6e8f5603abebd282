"""Training on a user's images, such that no observer scores an image that it has seen."""

import functools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from data_gen.covariance import Diagonal
from data_gen.files.collection import Collection
from data_gen.files.finite_task import FiniteTask
from data_gen.spectrum import CosineSpectrum
from data_gen.task import block_size
from observer_nets.observers import ClassStatistics, HotellingObserver, Observer
from observer_nets.observers.channel_families import Centre, LaguerreGauss
from observer_nets.observers.linear_recipes import LINEAR
from observer_nets.observers.statistics import variance_floor
from observer_nets.training.channels.from_images import learn_from_classes
from observer_nets.training.image_classes import SHRINKAGES, ImageClass, smoothed_signal
from observer_nets.training.linear_from_images import fit_linear
from observer_nets.training.monitor import Monitor
from observer_nets.training.settings import GIBIBYTE_OF_PIXELS, ImageRunSettings
from observer_nets.training.validation import ValidationSet
from observer_nets.training.workshop import Trained, Workshop


def cross_validate(
    name: str,
    collection: Collection,
    settings: ImageRunSettings,
    seed: int,
    device: torch.device,
    monitor: Monitor,
) -> tuple[Observer, dict[str, Any], np.ndarray]:
    """The observer to keep, a record of its training, and the scores of the tested images."""
    observer: Observer
    if name in LINEAR:
        observer, record, scores = fit_linear(name, collection, settings)
    else:
        images, sets = collection.images, collection.training_sets()
        images.keep_in_memory()
        scores = np.zeros((len(images), len(collection.locations)), np.float32)
        for fold, rows in enumerate(sets):
            own = monitor if fold == len(sets) - 1 else monitor.quietly(f"{name}-fold-{fold + 1}")
            tested = torch.from_numpy(collection.folds == fold).nonzero()[:, 0]
            earlier = own.journal.load("scores") if monitor.team.size == 1 else None
            if earlier:
                scores[tested.numpy()] = earlier["scores"]
                continue
            task = FiniteTask(collection, rows, device)
            workshop = ImageWorkshop(task, collection.signals, settings, seed, own)
            observer, record = workshop.train(name)
            with torch.no_grad():
                for part in tested.split(block_size(images.size, device)) if len(tested) else ():
                    scores[part.numpy()] = observer(images[part]).cpu().numpy()
            if own is not monitor:
                own.journal.save("scores", {"scores": torch.from_numpy(scores[tested.numpy()])})
        scores = scores[collection.tested]
    if np.isnan(scores).any():
        raise FloatingPointError(f"{name} gave a score that is not a number")
    observer.mean += collection.images.level
    return observer, record, scores


class ImageWorkshop(Workshop):
    task: FiniteTask

    def __init__(
        self,
        task: FiniteTask,
        signals: Tensor | None,
        settings: ImageRunSettings,
        seed: int,
        monitor: Monitor,
    ) -> None:
        super().__init__(task, settings, seed, monitor)
        self._known_signals = signals

    def jcqo(self) -> Trained:
        learned = learn_from_classes(self._classes, self.settings.jcqo, self.seed, self.monitor)
        return self._quadratic("jcqo", *learned)

    @functools.cached_property
    def _classes(self) -> list[ImageClass]:
        """A covariance is applied many times, so it takes no more images than memory holds."""
        task = self.task
        most = max(64, GIBIBYTE_OF_PIXELS // (math.prod(task.size) * (task.location_count + 1)))

        def thinned(rows: Tensor) -> Tensor:
            return rows[:: math.ceil(len(rows) / most)]

        return [
            ImageClass(task.images, thinned(training), thinned(validation), task.device)
            for training, validation in zip(task.training, task.validation, strict=True)
        ]

    @functools.cached_property
    def _validation(self) -> ValidationSet:
        count = min(self.task.validation_count, self.settings.cnn.validation_images)
        return ValidationSet(self.task, count, self.seed)

    @functools.cached_property
    def _statistics(self) -> ClassStatistics:
        """With the shrinkage whose templates do best on the validation images."""
        absent, *present = self._classes
        floor = variance_floor(
            absent.spectrum.power, (present[0].training.mean - absent.training.mean) ** 2
        )
        spectrum = CosineSpectrum(absent.spectrum.power + floor)
        signals = self._known_signals
        if signals is None:
            estimates = [
                smoothed_signal(absent, each, spectrum, self._round_shapes(tuple(at)), trace=1e-3)
                for each, at in zip(present, self.task.locations, strict=True)
            ]
            signals = torch.stack(estimates)
        signals = signals.to(self.task.device)
        seen = torch.stack([each.validation.mean - absent.validation.mean for each in present])
        candidates = []
        for shrinkage in SHRINKAGES:
            without = absent.covariance(shrinkage)
            changes = [each.covariance(shrinkage) - without for each in present]
            statistics = ClassStatistics(
                absent.training.mean, signals, without + Diagonal(floor), changes,
                self.task.footprints(), spectrum,
            )  # fmt: skip
            templates = HotellingObserver.fit(statistics).templates.flatten(1)
            shifts = (
                templates * (seen if self._known_signals is None else signals).flatten(1)
            ).sum(1)
            snr = (shifts / absent.validation_variances(templates).sqrt()).nan_to_num().mean()
            candidates.append((snr.item(), shrinkage, statistics))
        _, shrinkage, statistics = max(candidates, key=lambda candidate: candidate[0])
        self._statistics_record = {"statistics": "images", "shrinkage": shrinkage}
        return statistics

    def _round_shapes(self, centre: Centre) -> Iterator[Tensor]:
        family, size = LaguerreGauss(channels=3), self.task.size
        return (family.images(size, centre, a).to(self.task.device) for a in family.widths(size))
