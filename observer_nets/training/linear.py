"""Linear observers: the Hotelling observer of a few channels at each location."""

import functools
import math
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from data_gen import SimulatedTask, Task
from data_gen.axes import Size
from data_gen.errors import InputError
from data_gen.io.dataset import Dataset
from data_gen.moments import MomentEstimator, variance_floor
from data_gen.plugins import call_user
from observer_nets.observers import Observer
from observer_nets.observers.channel_families import Centre
from observer_nets.observers.linear import Channels, LinearObserver
from observer_nets.training.context import Context, Method
from observer_nets.training.exact_intervals import exact_statistics
from observer_nets.training.search import scanned
from observer_nets.training.settings import TrainingSettings

IMAGES_A_CHANNEL = 2  # in a training set, for a CHO to be fitted by default
# The width of Laguerre-Gauss channels for a disc: so many diameters, and pixels for its blur.
DISC_WIDTH, BLUR_WIDTH = 0.9, 4.0


@dataclass(frozen=True)
class Site:
    """One location, for which channels are wanted."""

    moments: MomentEstimator
    location: int  # from 0
    settings: TrainingSettings

    @property
    def size(self) -> Size:
        return self.moments.task.size

    @property
    def centre(self) -> Centre:
        return tuple(self.moments.locations[self.location])

    @functools.cached_property
    def signal(self) -> Tensor:
        """The signal's image: exact where it is known, and else from the training images."""
        return self.moments.signals(None)[self.location].to("cpu", copy=True)


class LinearMethod(Method):
    """A linear observer. A subclass needs only `channels`; with one channel, that is the template.

    The site has the image's `size`, the signal's `centre` and its image `signal`.

    Example:
        >>> class CentrePixel(on.LinearMethod):
        ...     def channels(self, site):
        ...         return site.signal[None] == site.signal.max()
        >>> on.fit(CentrePixel(), "ct").templates.count_nonzero()
        tensor(1)
    """

    needs_training = False
    spatial: bool | None = True

    def channels(self, site: Site) -> Any:
        """The channels as images, [L, *size]."""
        raise NotImplementedError

    def candidates(self, site: Site) -> list[Channels]:
        """Sets of channels, of which the one with the best training SNR is used."""
        title = f"{type(self).__name__}.channels"
        given = call_user(title, self.channels, [site])
        listed = isinstance(given, list | tuple)
        images = call_user(title, _stacked if listed else torch.as_tensor, [given])
        if images.shape[1:] != site.size or not images.isfinite().all():
            raise InputError(
                f"{title} must return finite images [L, {', '.join(map(str, site.size))}] "
                f"(got {list(images.shape)})"
            )
        if not images.any() and site.moments.signals(None)[site.location].any():
            raise InputError(f"{title} returned only zeros, so the observer would see nothing")
        return [Channels.of(images)]

    def internal_noise(self, settings: TrainingSettings) -> float:
        return 0.0

    def check(self, task: Task, settings: TrainingSettings) -> None:
        if self.spatial and isinstance(task, SimulatedTask) and task.chain.stages[-1].complex:
            raise InputError(
                f"{self.title or 'this observer'} needs real images, and these complex ones cannot "
                "be traced back to the object. End the processing with a step that gives real ones"
            )

    @torch.no_grad()
    def fit(self, context: Context) -> LinearObserver:
        moments, internal = context.moments, self.internal_noise(context.settings)
        sites = (Site(moments, j, context.settings) for j in range(context.task.location_count))
        sets = [(site.location, each) for site in sites for each in self.candidates(site)]
        outputs = moments.channel_outputs([(location, each.basis) for location, each in sets])
        best: dict[int, Any] = {}
        for (location, channels), (mean, shift, covariance) in zip(sets, outputs, strict=True):
            covariance.diagonal().add_(variance_floor(covariance, shift.square()))
            solution = channels.solve(mean, shift, covariance, internal)
            if location not in best or solution.squared_snr > best[location].squared_snr:
                best[location] = solution
        observer = LinearObserver.of(moments.typical_image().cpu(), [*best.values()])
        observer.record = {"channels": len(best[0].weights)}
        if best[0].channels.width:
            observer.record["widths"] = [each.channels.width for each in best.values()]
        return observer

    def searching(self, context: Context) -> Observer:
        if self.internal_noise(context.settings):
            raise InputError("cho.internal_noise is not for a free search")
        return scanned(self.fit(context.centred), context)


def _stacked(images: Any) -> Tensor:
    return torch.stack([torch.as_tensor(image) for image in images])


class Npw(LinearMethod):
    title, min_images = "NPW", 0
    spatial: bool | None = None

    def channels(self, site: Site) -> Tensor:
        return site.signal[None]


class Npwe(Npw):
    title, spatial = "NPWE", True

    def channels(self, site: Site) -> Tensor:
        return site.settings.npwe.twice(site.signal[None])


class Cho(LinearMethod):
    """A CHO whose channels are fixed by a section under `cho`."""

    family: str
    min_images = 0

    def channels(self, site: Site) -> Tensor:
        return getattr(site.settings.cho, self.family).images(site.size, site.centre)

    def internal_noise(self, settings: TrainingSettings) -> float:
        return settings.cho.internal_noise

    def lacks(self, dataset: Dataset, settings: TrainingSettings) -> str | None:
        count = 2 * dataset.worth(dataset.folds()[0].pool)
        need = IMAGES_A_CHANNEL * getattr(settings.cho, self.family).channels
        return f"needs {need} training images and has {count}" if count < need else None

    def summarise(self, dataset: Dataset, settings: TrainingSettings) -> dict[str, Any]:
        candidates = self.candidates(Site(MomentEstimator(dataset), 0, settings))
        return exact_statistics(dataset, candidates, settings.cho.internal_noise)


class LaguerreGaussCho(Cho):
    title, family = "CHO, Laguerre-Gauss", "lg"

    def candidates(self, site: Site) -> list[Channels]:
        lg, size = site.settings.cho.lg, site.size
        widths = lg.widths(size)
        if (diameter := getattr(site.moments.task, "diameter", None)) and not lg.width:
            widths = [math.hypot(DISC_WIDTH * diameter, BLUR_WIDTH)]
        return [Channels.of(lg.images(size, site.centre, a), a) for a in widths]


class DogCho(Cho):
    title, family = "CHO, DoG", "dog"


class GaborCho(Cho):
    title, family = "CHO, Gabor", "gabor"
