"""Signals. Each kind of setting places itself on the grid as one `Signal` a location."""

import math
from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import ClassVar, Literal

import torch
from torch import Tensor

from data_gen.axes import Size, along_axes, offsets, outer, padded_to, written
from data_gen.backgrounds.base import NEVER_SEEN_SDS, Background
from data_gen.backgrounds.texture import TextureBackground
from data_gen.covariance import Covariance, Separable, Sum
from data_gen.errors import InputError
from data_gen.grid import Grid
from data_gen.io.source import FileSource
from data_gen.samples import Sample
from data_gen.settings import Length, Number, Settings
from data_gen.streams import Stream
from data_gen.variants import Variants

Location = tuple[float, ...]
MAX_GRAINS = 1000
LAYERS = 24  # of a ball, along its radius
SEAM = 1e-4  # of a signal's peak, below which its edge may be cut


@dataclass(frozen=True)
class Signal:
    """mean + A·Z·Bᵀ, with Z white Gaussian noise and one factor A, B, … along each axis. A known
    signal has no factors."""

    mean: Tensor
    factors: tuple[Tensor, ...] | None = None
    background: Background | None = None  # if this class has another one, with the same mean
    variants: Variants | None = None  # in place of factors, the forms that it may take
    uncut: Variants | None = None  # for a search, with the parts that lie beyond the image

    @classmethod
    def of(cls, variants: Variants, size: Size) -> "Signal":
        mean = variants.images(size, variants.patches.double().mean(0, keepdim=True))[0]
        return cls(mean, variants=variants)

    @property
    def is_known(self) -> bool:
        return not (self.factors or self.background or self.variants)

    def as_variants(self) -> Variants:
        """As patches, which can be moved."""
        if self.uncut or self.variants or not self.factors:
            return self.uncut or self.variants or Variants.of(self.mean[None])
        outline = Variants.of(self.variance().sqrt()[None])
        box = [
            slice(x, x + n) for x, n in zip(outline.corner, outline.patches.shape[1:], strict=True)
        ]
        return replace(outline, source=lambda *draw: self.fluctuations(*draw)[:, *box])

    def fluctuations(self, count: int, stream: Stream) -> Tensor:
        """Draws of a random signal, less the mean."""
        assert self.factors
        white = stream.normal(count, *(factor.shape[1] for factor in self.factors))
        return along_axes(white, [factor.float() for factor in self.factors])

    def covariance(self) -> Covariance:
        if self.variants:
            count = len(self.variants.patches)
            return (1 - 1 / count) * Sample(self.variants.images(self.mean.shape))
        return Separable(*(factor @ factor.T for factor in self.factors)) if self.factors else Sum()

    def variance(self) -> Tensor:
        if self.variants:
            variances = self.variants.patches.double().var(0, correction=0, keepdim=True)
            return self.variants.images(self.mean.shape, variances)[0]
        if not self.factors:
            return torch.zeros_like(self.mean)
        return outer(factor.square().sum(1) for factor in self.factors)

    def footprint(self) -> Tensor:
        """Another background differs everywhere alike; otherwise, the signal's mean square."""
        return torch.ones_like(self.mean) if self.background else self.mean**2 + self.variance()

    def lowest(self) -> float:
        if self.variants:
            return min(0.0, self.variants.patches.min().item())
        return (self.mean - NEVER_SEEN_SDS * self.variance().sqrt()).min().item()


class SignalModel(Settings):
    has_tails: ClassVar[bool] = False  # whether it can be drawn beyond the image

    def on(
        self, grid: Grid, locations: tuple[Location, ...], background: Background
    ) -> list[Signal]:
        """As `place`, but wrapped where the background is. An observer would see a cut's seam."""
        signals = self.place(grid, locations, background)
        if not (self.has_tails and isinstance(background, TextureBackground)):
            return signals
        if not any(_reaches_an_edge(each.footprint()) for each in signals):
            return signals
        large = replace(grid, size=tuple(3 * n for n in grid.size))
        moved = tuple(tuple(x + n for x, n in zip(at, grid.size, strict=True)) for at in locations)
        return [_folded(each, grid.size) for each in self.place(large, moved, background)]

    @abstractmethod
    def place(
        self, grid: Grid, locations: tuple[Location, ...], background: Background
    ) -> list[Signal]:
        """The signal's image at each location."""


def _reaches_an_edge(squares: Tensor) -> bool:
    edges = (squares.select(axis, end).max() for axis in range(squares.ndim) for end in (0, -1))
    return bool(max(edges) > SEAM**2 * squares.max())


def _folded(signal: Signal, size: Size) -> Signal:
    """The sum of its three tiles along each axis."""
    mean = signal.mean.reshape([x for n in size for x in (3, n)]).sum([*range(0, 2 * len(size), 2)])
    factors = signal.factors and tuple(x.unflatten(0, (3, -1)).sum(0) for x in signal.factors)
    return Signal(mean, factors)


class GaussianSignal(SignalModel):
    """amplitude·exp(−d²/(2·width²))."""

    has_tails: ClassVar[bool] = True
    kind: Literal["gaussian"] = "gaussian"
    amplitude: Number
    width: Length

    def place(
        self, grid: Grid, locations: tuple[Location, ...], background: Background
    ) -> list[Signal]:
        shape = Ellipse(widths=(self.width,) * len(grid.size))
        return [Signal(self.amplitude * shape.image(grid, at)) for at in locations]


class Ellipse(Settings):
    widths: tuple[Length, ...]  # two in the plane, and then one through the slices
    degrees: Number = 0.0

    def image(self, grid: Grid, centre: Location) -> Tensor:
        if len(self.widths) != len(grid.size):
            raise InputError(f"signal.shapes: each needs {len(grid.size)} widths, one an axis")
        around = offsets(grid.size, centre, grid.spacing).to(grid.device)
        return grid.blur.gaussian(around, self.widths, self.degrees)


class EllipticalSignal(SignalModel):
    """A Gaussian with two widths and an angle: one shape for all locations, or one for each."""

    has_tails: ClassVar[bool] = True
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
    """A uniform disc, or in a volume a ball. Each pixel holds the mean over its own extent."""

    has_tails: ClassVar[bool] = True
    kind: Literal["disc"] = "disc"
    amplitude: Number
    diameter: Length

    def place(
        self, grid: Grid, locations: tuple[Location, ...], background: Background
    ) -> list[Signal]:
        gain = self.amplitude * grid.blur.height
        return [Signal(gain * self._image(grid, at)) for at in locations]

    def _image(self, grid: Grid, centre: Location) -> Tensor:
        """Exact areas in cells, of which a blur needs several to a pixel. A ball is a pile of thin
        discs, each with the volume of its layer."""
        radius = self.diameter / 2
        cells = (8 if radius < 200 else 1) if grid.blur.width else 1
        (rows, down), (columns, across) = (self._cells(grid, a, centre[a], cells) for a in (-2, -1))
        if len(centre) == 2:
            return down @ disc_areas(rows, columns, radius) @ across.T
        cells *= math.ceil(LAYERS * grid.spacing[0] / radius / cells)
        edges, through = self._cells(grid, 0, centre[0], cells)
        low, high = (each.clamp(-radius, radius) for each in (edges[:-1], edges[1:]))
        radii = (radius**2 - (low**2 + low * high + high**2) / 3).clamp(min=1e-12).sqrt()
        layers = [down @ disc_areas(rows, columns, r) @ across.T for r in radii.tolist()]
        return torch.tensordot(through * (high - low), torch.stack(layers), 1)

    def _cells(self, grid: Grid, axis: int, middle: float, cells: int) -> tuple[Tensor, Tensor]:
        """Along one axis: the cells' edges about the centre, and each pixel's share of each."""
        step, width = grid.spacing[axis], grid.blur.width
        radius, reach = self.diameter / 2 / step, 5 * grid.blur.initial.width / step + 1
        low, high = max(middle - radius, -reach), min(middle + radius, grid.size[axis] + reach)
        ends = math.floor(cells * (low + 0.5)), math.ceil(cells * (high + 0.5)) + 1
        own = step * (torch.arange(*ends, dtype=torch.float64, device=grid.device) / cells - 0.5)
        gaps = grid.pixels(axis)[:, None] - (own[1:] + own[:-1]) / 2
        above, below = (
            torch.special.ndtr((gaps + side * step) / (width + 1e-30)) for side in (0.5, -0.5)
        )
        return own - step * middle, (above - below) / step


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

    has_tails: ClassVar[bool] = True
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
        each = ([self._factor(grid, *axis) for axis in enumerate(at)] for at in locations)
        return [Signal(grid.constant(0), (gain * first, *others)) for first, *others in each]

    def _factor(self, grid: Grid, axis: int, centre: float) -> Tensor:
        """Along one axis z is a row of Gaussian bumps with white weights, exact to 2e-6 at this
        spacing. A bump times the envelope is again a Gaussian, whose image has a closed form."""
        bump, spacing = self.correlation / math.sqrt(2), 0.6 * self.correlation
        joint = math.hypot(self.width, bump)
        reach = math.ceil(4 * joint / spacing)
        steps = spacing * torch.arange(-reach, reach + 1, dtype=torch.float64, device=grid.device)
        peaks = torch.exp(-0.5 * (steps / joint) ** 2) * (spacing / bump / math.pi**0.5) ** 0.5
        centres = centre * grid.spacing[axis] + steps * (self.width / joint) ** 2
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
        axes = tuple(range(len(grid.size)))
        rise = (self.contrast - 1) * background.mean * grid.blur.height
        pixel = rise * outer(grid.blur.periodic_kernel(grid.pixels(axis)) for axis in axes)
        own = None if changed == background else changed
        return [Signal(pixel.roll([*map(int, at)], axes), None, own) for at in locations]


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
        if len(stored.size) != len(grid.size):
            raise InputError(
                f"{self.path} has images of size {list(stored.size)}, but `size` is "
                f"{list(grid.size)}: name its axes with `layout`"
            )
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
            corner = [int(x) - n // 2 for x, n in zip(at, stored.size, strict=True)]
            beyond = (n - m - x for n, m, x in zip(grid.size, stored.size, corner, strict=True))
            if any(x != int(x) for x in at) or min(*corner, *beyond) < 0:
                raise InputError(
                    f"locations: the patch in {self.path} needs whole pixels and room, which "
                    f"{written(at)} does not give it"
                )
            signals.append(Signal(padded_to(patch, grid.size, corner).to(grid.device)))
        return signals
