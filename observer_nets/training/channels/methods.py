"""The J-CQO and the Eigen-CQO as entries of the registry."""

import math
from typing import Any

from data_gen import InputError, Task
from data_gen.pictures import grey
from observer_nets.devices import require_memory
from observer_nets.observers import Observer
from observer_nets.training.channels.from_images import learn_from_images, learn_with_validation
from observer_nets.training.channels.from_statistics import Learned, eigen_channels, learn_channels
from observer_nets.training.channels.selection import validated
from observer_nets.training.context import Context, Method
from observer_nets.training.logger import span
from observer_nets.training.settings import TrainingSettings

VALUES_A_PIXEL = 50  # that the ascent holds for each channel


class EigenCqo(Method):
    name, title, uses_memory = "eigen-cqo", "Eigen-CQO", "jcqo.channels or jcqo.samples"
    sees_noise = True

    def check(self, task: Task, settings: TrainingSettings) -> None:
        pixels, jcqo, count = math.prod(task.size), settings.jcqo, task.location_count
        if jcqo.channels > pixels:
            raise InputError(f"jcqo.channels: there are only {pixels} pixels")
        if jcqo.samples and task.finite:
            raise InputError("jcqo.samples is for simulated tasks")
        require_memory(
            "jcqo.channels", jcqo.channels * (count + VALUES_A_PIXEL) * pixels, task.device
        )
        require_memory("jcqo.samples", (jcqo.samples or 0) * (count + 1) * pixels, task.device)

    def fit(self, context: Context) -> Observer:
        logger = context.logger
        observer, ascents = self._learn(context, context.seed, logger, context.checkpointer)
        for location, channels in enumerate(observer.channels[:16], 1):
            shown = grey(channels, spacing=context.task.spacing)
            logger.picture(f"{self.name} channels/location {location}", shown)
        converged = all(ascent.get("converged", True) for ascent in ascents)
        warning = "" if converged else " (still rising at jcqo.max_iterations)"
        logger.note(f"{self.name}: J {span(observer.j)}{warning}")
        observer.record["ascents"] = ascents
        if context.moments.source == "exact" and not context.settings.jcqo.samples:
            observer.record["j"] = observer.j.tolist()
            if context.task.gaussian:
                observer.record["predicted_auc"] = observer.predicted_auc.tolist()
        return observer

    def _learn(self, context: Context, *arguments: Any) -> Learned:
        return eigen_channels(context.moments.statistics, context.settings.jcqo, *arguments)


class Jcqo(EigenCqo):
    name, title, default, min_images = "jcqo", "J-CQO", True, 1000

    def _learn(self, context: Context, *arguments: Any) -> Learned:
        task, settings, moments = context.task, context.settings.jcqo, context.moments
        if settings.samples:
            cases = task.sample(settings.samples * (task.location_count + 1), context.seed, "train")
            return learn_from_images(cases, settings, *arguments)
        if moments.source == "images":
            observer, ascents = learn_with_validation(moments, settings, *arguments)
        else:
            observer, ascents = learn_channels(moments.statistics, settings, *arguments)
        # If only the mean shifts it is the HO already, and in Gaussian classes J can be trusted.
        only_shifts = not any(change.terms() for change in moments.statistics.changes)
        if settings.validate_channels and not (
            only_shifts or (task.gaussian and moments.source == "exact")
        ):
            observer = validated(observer, context)
        return observer, ascents
