"""Linear observers: the Hotelling observer of a few channels at each location."""

import functools
import math
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from data_gen import SimulatedTask, Task
from data_gen.axes import Size, Spacing
from data_gen.errors import InputError
from data_gen.io.dataset import Dataset
from data_gen.moments import MomentEstimator
from data_gen.plugins import call_user
from observer_nets.observers import Observer
from observer_nets.observers.channel_families import WIDTHS_TRIED, Centre, LaguerreGauss
from observer_nets.observers.linear import Channels, LinearObserver, Solution, add_floor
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
    def spacing(self) -> Spacing:
        return self.moments.task.spacing

    @property
    def space(self) -> Size:
        """The size without any axis of channels."""
        return self.size[-len(self.spacing) :]

    @property
    def copies(self) -> int:
        """The number of the image's own channels."""
        return math.prod(self.size[: -len(self.spacing)])

    @property
    def centre(self) -> Centre:
        return tuple(self.moments.locations[self.location])

    @functools.cached_property
    def signal(self) -> Tensor:
        """The signal's image: exact where it is known, and else from the training images."""
        return self.moments.signals(None)[self.location].to("cpu", copy=True)


class LinearMethod(Method):
    """A linear observer. A subclass needs only `channels`; with one channel, that is the template.

    The site has the image's `size` and `spacing`, the signal's `centre` and its image `signal`.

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
        moments, settings = context.moments, context.settings
        sites = [Site(moments, j, settings) for j in range(context.task.location_count)]
        solutions = self.solutions(sites)
        observer = LinearObserver.of(moments.typical_image().cpu(), solutions)
        observer.record = self.record(solutions, settings)
        return observer

    def solutions(self, sites: list[Site]) -> list[Solution]:
        internal = self.internal_noise(sites[0].settings)
        sets = [(site.location, each) for site in sites for each in self.candidates(site)]
        outputs = sites[0].moments.channel_outputs([(at, each.basis) for at, each in sets])
        best: dict[int, Solution] = {}
        for (location, channels), (mean, shift, covariance) in zip(sets, outputs, strict=True):
            add_floor(covariance, shift, channels.copies)
            solution = channels.solve(mean, shift, covariance, internal)
            if location not in best or solution.squared_snr > best[location].squared_snr:
                best[location] = solution
        return [*best.values()]

    def record(self, solutions: list[Solution], settings: TrainingSettings) -> dict[str, Any]:
        widths = [each.channels.width for each in solutions]
        return {"channels": len(solutions[0].weights)} | ({"widths": widths} if widths[0] else {})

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
        return site.settings.npwe.twice(site.signal[None], site.spacing)


class Cho(LinearMethod):
    """A CHO whose channels are fixed by a section under `cho`."""

    family: str
    min_images: int | None = 0

    def candidates(self, site: Site) -> list[Channels]:
        family = getattr(site.settings.cho, self.family)
        images = family.images(site.space, site.centre, site.spacing)
        return [Channels.of(images).in_each(site.copies)]

    def internal_noise(self, settings: TrainingSettings) -> float:
        return settings.cho.internal_noise

    def lacks(self, dataset: Dataset, settings: TrainingSettings) -> str | None:
        count = 2 * dataset.worth(dataset.folds()[0].pool)
        need = IMAGES_A_CHANNEL * getattr(settings.cho, self.family).channels
        need *= dataset.size[0] if dataset.has_channels else 1
        return f"needs {need} training images and has {count}" if count < need else None

    def summarise(self, dataset: Dataset, settings: TrainingSettings) -> dict[str, Any]:
        candidates = self.candidates(Site(MomentEstimator(dataset), 0, settings))
        return exact_statistics(dataset, candidates, settings.cho.internal_noise)


class LaguerreGaussCho(Cho):
    title, family = "CHO, Laguerre-Gauss", "lg"

    def candidates(self, site: Site) -> list[Channels]:
        place = site.space, site.centre, site.spacing, site.copies
        return [laguerre_gauss(site.settings.cho.lg, *place, x) for x in self.widths(site)]

    def widths(self, site: Site) -> list[float]:
        lg = site.settings.cho.lg
        if (diameter := getattr(site.moments.task, "diameter", None)) and not lg.width:
            return [math.hypot(DISC_WIDTH * diameter, BLUR_WIDTH)]
        return lg.widths(site.space)


@functools.lru_cache(maxsize=WIDTHS_TRIED)  # every fold asks for the same
def laguerre_gauss(
    lg: LaguerreGauss, space: Size, centre: Centre, spacing: Spacing, copies: int, width: float
) -> Channels:
    return Channels.of(lg.images(space, centre, width, spacing), width).in_each(copies)


class DogCho(Cho):
    title, family = "CHO, DoG", "dog"


class GaborCho(Cho):
    title, family = "CHO, Gabor", "gabor"
