"""Signals. Each kind of setting places itself on the grid as one `Signal` a location."""

import math
from abc import abstractmethod
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

from data_gen.axes import offsets
from data_gen.backgrounds.base import NEVER_SEEN_SDS, Background
from data_gen.backgrounds.texture import TextureBackground
from data_gen.covariance import Covariance, Separable, Sum
from data_gen.errors import InputError
from data_gen.grid import Grid
from data_gen.io.source import FileSource
from data_gen.settings import Length, Number, Settings
from data_gen.streams import Stream

Location = tuple[float, float]
MAX_GRAINS = 1000


@dataclass(frozen=True)
class Signal:
    """mean + A·Z·Bᵀ, with Z white Gaussian noise. A known signal has no factors A and B."""

    mean: Tensor
    factors: tuple[Tensor, Tensor] | None = None
    background: Background | None = None  # if this class has another one, with the same mean

    def fluctuations(self, count: int, stream: Stream) -> Tensor:
        """Draws of a random signal, less the mean."""
        assert self.factors
        rows, columns = (factor.float() for factor in self.factors)
        return rows @ (stream.normal(count, rows.shape[1], columns.shape[1]) @ columns.T)

    def covariance(self) -> Covariance:
        return Separable(*(factor @ factor.T for factor in self.factors)) if self.factors else Sum()

    def variance(self) -> Tensor:
        if not self.factors:
            return torch.zeros_like(self.mean)
        return torch.outer(*(factor.square().sum(1) for factor in self.factors))

    def footprint(self) -> Tensor:
        """Another background differs everywhere alike; otherwise, the signal's mean square."""
        return torch.ones_like(self.mean) if self.background else self.mean**2 + self.variance()

    def lowest(self) -> float:
        return (self.mean - NEVER_SEEN_SDS * self.variance().sqrt()).min().item()


class SignalModel(Settings):
    @abstractmethod
    def place(
        self, grid: Grid, locations: tuple[Location, ...], background: Background
    ) -> list[Signal]:
        """The signal's image at each location."""


class GaussianSignal(SignalModel):
    """amplitude·exp(−d²/(2·width²))."""

    kind: Literal["gaussian"] = "gaussian"
    amplitude: Number
    width: Length

    def place(
        self, grid: Grid, locations: tuple[Location, ...], background: Background
    ) -> list[Signal]:
        shape = Ellipse(widths=(self.width, self.width))
        return [Signal(self.amplitude * shape.image(grid, at)) for at in locations]


class Ellipse(Settings):
    widths: tuple[Length, Length]
    degrees: Number = 0.0

    def image(self, grid: Grid, centre: Location) -> Tensor:
        around = offsets(grid.size, centre).to(grid.device)
        return grid.blur.gaussian(around, self.widths, self.degrees)


class EllipticalSignal(SignalModel):
    """A Gaussian with two widths and an angle: one shape for all locations, or one for each."""

    kind: Literal["elliptical"] = "elliptical"
    amplitude: Number
    shapes: tuple[Ellipse, ...]

    def place(
        self, grid: Grid, locations: tuple[Location, ...], background: Background
    ) -> list[Signal]:
        shapes = self.shapes * len(locations) if len(self.shapes) == 1 else self.shapes
        if len(shapes) != len(locations):
            raise InputError(
                f"signal.shapes: give one shape, or one for each of the {len(locations)} "
                f"locations (got {len(shapes)})"
            )
        return [
            Signal(self.amplitude * shape.image(grid, at))
            for at, shape in zip(locations, shapes, strict=True)
        ]


class DiscSignal(SignalModel):
    """A uniform disc. Each pixel holds the mean over its area, so that partial ones are exact."""

    kind: Literal["disc"] = "disc"
    amplitude: Number
    diameter: Length

    def place(
        self, grid: Grid, locations: tuple[Location, ...], background: Background
    ) -> list[Signal]:
        gain = self.amplitude * grid.blur.height
        return [Signal(gain * self._image(grid, at)) for at in locations]

    def _image(self, grid: Grid, centre: Location) -> Tensor:
        """Exact areas in cells, of which a blur needs several to a pixel."""
        radius, width = self.diameter / 2, grid.blur.width
        cells, reach = (8 if radius < 200 else 1) if width else 1, 5 * grid.blur.initial.width + 1
        edges, weights = [], []
        for axis, middle in enumerate(centre):
            low, high = max(middle - radius, -reach), min(middle + radius, grid.size[axis] + reach)
            ends = math.floor(cells * (low + 0.5)), math.ceil(cells * (high + 0.5)) + 1
            own = torch.arange(*ends, dtype=torch.float64, device=grid.device) / cells - 0.5
            gaps = grid.pixels(axis)[:, None] - (own[1:] + own[:-1]) / 2
            above, below = (torch.special.ndtr((gaps + x) / (width + 1e-30)) for x in (0.5, -0.5))
            edges.append(own - middle)
            weights.append(above - below)
        return weights[0] @ disc_areas(edges[0], edges[1], radius) @ weights[1].T


def disc_areas(rows: Tensor, columns: Tensor, radius: float) -> Tensor:
    """How much of a disc about the origin lies in each cell between these edges."""
    y, x = rows.abs().clamp(max=radius)[:, None], columns.abs().clamp(max=radius)

    def under_arc(x: Tensor) -> Tensor:
        return (x * (radius**2 - x * x).clamp(min=0).sqrt() + radius**2 * (x / radius).asin()) / 2

    straight = x.minimum((radius**2 - y * y).clamp(min=0).sqrt())
    corners = (straight * y + under_arc(x) - under_arc(straight)) * rows.sign()[:, None]
    return (corners * columns.sign()).diff(dim=0).diff(dim=1).clamp(min=0)


class SpeckleSignal(SignalModel):
    """amplitude·exp(−d²/(2·width²))·z, where z is a unit Gaussian field with the correlation
    exp(−d²/(2·correlation²))."""

    kind: Literal["speckle"] = "speckle"
    amplitude: Number
    width: Length
    correlation: Length

    def place(
        self, grid: Grid, locations: tuple[Location, ...], background: Background
    ) -> list[Signal]:
        if self.width > MAX_GRAINS * self.correlation:
            raise InputError(f"signal: width may not exceed {MAX_GRAINS:,} times correlation")
        gain = self.amplitude * grid.blur.height
        return [
            Signal(grid.constant(0), (gain * self._factor(grid, 0, r), self._factor(grid, 1, c)))
            for r, c in locations
        ]

    def _factor(self, grid: Grid, axis: int, centre: float) -> Tensor:
        """Along one axis z is a row of Gaussian bumps with white weights, exact to 2e-6 at this
        spacing. A bump times the envelope is again a Gaussian, whose image has a closed form."""
        bump, spacing = self.correlation / math.sqrt(2), 0.6 * self.correlation
        joint = math.hypot(self.width, bump)
        reach = math.ceil(4 * joint / spacing)
        steps = spacing * torch.arange(-reach, reach + 1, dtype=torch.float64, device=grid.device)
        peaks = torch.exp(-0.5 * (steps / joint) ** 2) * (spacing / bump / math.pi**0.5) ** 0.5
        centres = centre + steps * (self.width / joint) ** 2
        factor = grid.blur.profile(grid.pixels(axis), centres, self.width * bump / joint).T * peaks
        if factor.shape[1] > 2 * len(factor):
            # Fine speckle has far more bumps than pixels; the square root has the same law.
            left, singular, _ = torch.linalg.svd(factor, full_matrices=False)
            return (left * singular) @ left.T
        return factor


class TextureSignal(SignalModel):
    """A texture with another correlation length, and one pixel's mean scaled by a contrast."""

    kind: Literal["texture"] = "texture"
    correlation: Length
    contrast: Number = 1.0

    def place(
        self, grid: Grid, locations: tuple[Location, ...], background: Background
    ) -> list[Signal]:
        if not isinstance(background, TextureBackground):
            raise InputError("signal.kind: a texture signal needs a texture background")
        if any(x != round(x) for at in locations for x in at):
            raise InputError("locations: a texture signal needs whole pixels")
        changed = background.model_copy(update={"correlation": self.correlation})
        changed.lowest(grid)  # which refuses a correlation that cannot wrap around
        rows, columns = (grid.blur.periodic_kernel(grid.pixels(axis)) for axis in (0, 1))
        rise = (self.contrast - 1) * background.mean * grid.blur.height
        pixel = rise * torch.outer(rows, columns)
        return [
            Signal(
                pixel.roll((int(r), int(c)), (0, 1)),
                None,
                None if changed == background else changed,
            )
            for r, c in locations
        ]


class FileSignal(FileSource, SignalModel):
    """Images of the signal, after imaging: one for each location, or one for all.

    As large as the task's images, they are used as they are. A smaller one is a patch, whose pixel
    [rows // 2, columns // 2] goes on the location.
    """

    kind: Literal["files"] = "files"
    amplitude: Number = 1.0

    def place(
        self, grid: Grid, locations: tuple[Location, ...], background: Background
    ) -> list[Signal]:
        stored = self.open()
        is_patch = stored.size != grid.size
        if len(stored) != len(locations) and not (is_patch and len(stored) == 1):
            raise InputError(
                f"{self.path} holds {len(stored)} images: give one for each of the "
                f"{len(locations)} locations, or one patch smaller than the task's images"
            )
        images = self.amplitude * stored[torch.arange(len(locations)) % len(stored)].double()
        if not is_patch:
            return [Signal(image.to(grid.device)) for image in images]
        signals = []
        for patch, at in zip(images, locations, strict=True):
            top, left = (int(x) - n // 2 for x, n in zip(at, stored.size, strict=True))
            below, right = (
                n - m - x for n, m, x in zip(grid.size, stored.size, (top, left), strict=True)
            )
            if any(x != int(x) for x in at) or min(top, left, below, right) < 0:
                raise InputError(
                    f"locations: the patch in {self.path} needs whole pixels and room, which "
                    f"[{at[0]:g}, {at[1]:g}] does not give it"
                )
            padded = torch.nn.functional.pad(patch, (left, right, top, below))
            signals.append(Signal(padded.to(grid.device)))
        return signals
