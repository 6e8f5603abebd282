"""The CT acquisition: objects in Hounsfield units, in water, to the counts expected on each ray."""

import math
from typing import Annotated, Literal

import torch
from pydantic import Field
from torch import Tensor

from data_gen.covariance import LinearMap
from data_gen.errors import InputError
from data_gen.imaging.ct.projector import Projector
from data_gen.imaging.stage import Feed, Stage
from data_gen.imaging.steps import Acquisition
from data_gen.settings import Count, Learnable, Length, Positive, Whole
from data_gen.streams import Stream

MIN_COUNT = 0.5  # which stands for a count of none, since that has no logarithm
NEAREST_SOURCE = 2.0  # in half diagonals of the image
USUAL_SOURCE = 4.0
MAX_RAYS = 2**24


class Ct(Acquisition):
    """counts = photons·exp(−∫μ), with μ = mu_water·(1 + HU/1000), in a cylinder of water."""

    kind: Literal["ct"] = "ct"
    geometry: Literal["parallel", "fan"] = "parallel"
    views: Count
    subset: tuple[Whole, ...] | None = None  # which of them are taken, from 0
    photons: Learnable[Positive]  # on each ray, before the object
    water: Length | None = None  # the cylinder's diameter; by default, the image's diagonal
    source_distance: Length | None = None  # from the image's centre
    mu_water: Annotated[Positive, Field(le=10)] = 0.02  # a millimetre

    def stage(self, feed: Feed) -> Stage:
        size = tuple(feed.examples.shape[1:])
        diagonal, mm = math.hypot(*size), feed.pixel_mm or 1.0
        if (diameter := self.water or diagonal) < diagonal:
            raise InputError(
                f"acquisition.water: must hold the image, whose diagonal is {diagonal:.1f} pixels "
                f"or {diagonal * mm:.1f} mm"
            )
        source = self.source_distance or max(USUAL_SOURCE * diagonal / 2, diameter)
        if self.source_distance and self.geometry != "fan":
            raise InputError("acquisition.source_distance: is only for `geometry: fan`")
        if source < (least := max(NEAREST_SOURCE * diagonal, diameter) / 2):
            raise InputError(
                f"acquisition.source_distance: must be at least {least:.1f} pixels or "
                f"{least * mm:.1f} mm"
            )
        if self.views * diagonal > MAX_RAYS:
            raise InputError(f"acquisition.views: would give more than {MAX_RAYS:,} rays")
        subset = (
            None if self.subset is None else tuple(sorted({*self.subset} & {*range(self.views)}))
        )
        if subset is not None and not 0 < len(subset) == len(self.subset or ()):
            raise InputError(
                f"acquisition.subset: give different views, from 0 to {self.views - 1}"
            )
        distance = source if self.geometry == "fan" else math.inf
        projector = Projector(size, self.views, distance, subset=subset)
        scanner = Scanner(self, projector, diameter, self.mu_water * mm)
        if not scanner.water_counts().min() >= 1e-3:
            raise InputError(
                f"acquisition: {diameter * mm:.4g} mm of water lets almost no photon through. "
                "Check `photons`, `water` and `pixel_mm`"
            )
        return scanner.to(feed.examples.device)


class Scanner(Stage):
    static_shapes = nearly_linear = True
    transmitted: Tensor  # the share of each bin's photons that water alone lets through

    def __init__(self, settings: Ct, projector: Projector, diameter: float, mu: float) -> None:
        """`mu` is water's attenuation over one pixel."""
        super().__init__(settings)
        self.projector, self.photons, self.cost = projector, settings.photons, 2 * projector.cost
        self.attenuation = mu / 1000  # of one HU over one pixel
        distances = projector.positions * projector.cosines
        chords = 2 * (diameter**2 / 4 - distances**2).clamp(min=0).sqrt()
        self.register_buffer("transmitted", torch.exp(-mu * chords))

    def water_counts(self) -> Tensor:
        return self.photons * self.transmitted

    def forward(self, images: Tensor, stream: Stream | None = None) -> Tensor:
        return self.projector(-self.attenuation * images).exp() * self.water_counts().to(images)

    def tangent(self, at: Tensor) -> LinearMap:
        slopes = -self.attenuation * self(at[None])
        return LinearMap(
            lambda x: self.projector(x) * slopes.to(x),
            lambda y: self.projector.adjoint(y * slopes.to(y)),
        )

    def line_integrals(self, counts: Tensor) -> Tensor:
        """Of the object in HU, along lengths in pixels."""
        return (
            counts.clamp(min=MIN_COUNT) / self.water_counts().to(counts)
        ).log() / -self.attenuation


def scanner_of(feed: Feed, step: str) -> Scanner:
    """The scanner whose counts a reconstruction is given."""
    scanner = feed.earlier[1]
    if not isinstance(scanner, Scanner):
        raise InputError(f"processing: {step} needs `acquisition: {{kind: ct}}`")
    shape = [len(scanner.projector.angles), len(scanner.transmitted)]
    again = any(hasattr(each, "scanner") for each in feed.earlier)
    if list(feed.examples.shape[1:]) != shape or again:
        raise InputError(
            f"processing: {step} needs the scanner's counts, of the size {shape}, which the step "
            "before it does not give"
        )
    if not 0.1 < feed.examples.mean() / feed.data.mean() < 10 and feed.data.mean() > 1:
        raise InputError(
            f"processing: {step} takes the logarithm itself, and needs counts of about "
            f"{feed.data.mean():.3g}. The step before it gives {feed.examples.mean():.3g}"
        )
    return scanner
