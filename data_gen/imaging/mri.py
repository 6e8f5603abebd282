"""Cartesian MRI: some lines of k-space through some coils, and the plain reconstructions."""

import hashlib
import math
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
import torch
from pydantic import Field, model_validator
from torch import Tensor

from data_gen.axes import Size, as_complex, as_real, offsets
from data_gen.covariance import LinearMap
from data_gen.errors import InputError
from data_gen.imaging.stage import Feed, Stage
from data_gen.imaging.steps import Acquisition, ProcessingStep
from data_gen.settings import Count, NonNegative, Positive, Whole
from data_gen.streams import Stream


class Mri(Acquisition):
    """Rows of the unitary DFT, in NumPy's order: `lines`, or 1/`acceleration` of them all."""

    kind: Literal["mri"] = "mri"
    lines: tuple[Whole, ...] | None = None
    acceleration: Annotated[Positive, Field(ge=1)] | None = None
    centre_fraction: Annotated[NonNegative, Field(le=1)] | None = None
    coils: Annotated[Count, Field(le=128)] = 1
    sensitivities: str | None = None  # a .npy file
    digest: str | None = None  # of that file, set by training

    @model_validator(mode="after")
    def _check(self) -> "Mri":
        if self.lines is not None and (self.acceleration or self.centre_fraction is not None):
            raise ValueError("give `lines`, or `acceleration` and `centre_fraction`, but not both")
        if self.sensitivities and self.coils > 1:
            raise ValueError("give `coils` or `sensitivities`, but not both")
        return self

    def stage(self, feed: Feed) -> Stage:
        size = tuple(feed.examples.shape[1:])
        maps = self._read(size) if self.sensitivities else ring_of_coils(size, self.coils)
        return Fourier(self.kept(size[0]), maps).to(feed.examples.device)

    def file_digest(self) -> str:
        return hashlib.sha256(Path(self.sensitivities or "").read_bytes()).hexdigest()[:16]

    def _read(self, size: Size) -> Tensor:
        try:
            maps = torch.from_numpy(np.load(self.sensitivities or "").astype(complex))
        except (OSError, ValueError, EOFError, AttributeError) as error:
            raise InputError(f"cannot read {self.sensitivities} as a .npy file: {error}") from None
        if maps.shape[1:] != size or not maps.isfinite().all():
            raise InputError(
                f"{self.sensitivities} must hold finite values [coils, {size[0]}, {size[1]}] "
                f"(got {list(maps.shape)})"
            )
        if self.digest not in (None, self.file_digest()):
            raise InputError(f"{self.sensitivities} has changed since the run was trained")
        return maps

    def kept(self, rows: int) -> list[int]:
        """The lowest frequencies, and the rest evenly spaced among the others."""
        if self.lines is not None:
            lines = [line % rows for line in self.lines if -rows <= line < rows]
            if not lines or len(set(lines)) < len(self.lines):
                raise InputError(f"acquisition.lines: give different rows, from 0 to {rows - 1}")
            return lines
        count = max(1, round(rows / (self.acceleration or 1)))
        fraction = 0.32 / (self.acceleration or 1)
        central = round(rows * (fraction if self.centre_fraction is None else self.centre_fraction))
        if central > count:
            raise InputError(
                f"acquisition.centre_fraction: its {central} lines are more than the {count} that "
                "the acceleration leaves"
            )
        first, outer = (central + 1) // 2, count - central
        spaced = (
            first + int((n + bool(central) / 2) * (rows - central) / outer) for n in range(outer)
        )
        return sorted({line % rows for line in (*range(first - central, first), *spaced)})


def ring_of_coils(size: Size, coils: int) -> Tensor:
    """Coils on a ring about the image, [coils, *size]. Their squares sum to 1 at every pixel."""
    if coils == 1:
        return torch.ones(1, *size, dtype=torch.complex128)
    rows, columns = offsets(size, [(n - 1) / 2 for n in size]) / (max(size) / 2)
    ring = 1.5 * torch.exp(2j * math.pi * torch.arange(coils, dtype=torch.float64) / coils)
    fields = 1 / (torch.complex(columns, rows) - ring[:, None, None])  # of long straight wires
    return fields / torch.linalg.vector_norm(fields, dim=0)


class Fourier(Stage):
    """Real objects to complex data, [lines, columns] or [coils, lines, columns]."""

    static_shapes = linear = complex = True
    lines: Tensor
    maps: Tensor

    def __init__(self, lines: list[int], maps: Tensor) -> None:
        super().__init__()
        self.register_buffer("lines", torch.tensor(lines))
        self.register_buffer("maps", as_real(maps))
        self.cost = maps.numel() / 10

    def forward(self, images: Tensor, stream: Stream | None = None) -> Tensor:
        images = (images[:, None] * as_complex(self.maps.to(images))).squeeze(1)
        rows = torch.fft.fft(images, dim=-2, norm="ortho").index_select(-2, self.lines)
        return as_real(torch.fft.fft(rows, norm="ortho"))

    def tangent(self, at: Tensor) -> LinearMap:
        return LinearMap(self.forward, self._adjoint)

    def zero_filled(self, data: Tensor) -> Tensor:
        rows = torch.fft.ifft(as_complex(data), norm="ortho")
        whole = rows.new_zeros(*rows.shape[:-2], *self.maps.shape[2:])
        return torch.fft.ifft(whole.index_copy(-2, self.lines, rows), dim=-2, norm="ortho")

    def _adjoint(self, data: Tensor) -> Tensor:
        images = self.zero_filled(data).view(len(data), -1, *self.maps.shape[2:])
        return (images * as_complex(self.maps.to(data)).conj()).real.sum(1)


class Ifft(ProcessingStep):
    kind: Literal["ifft"] = "ifft"

    def stage(self, feed: Feed) -> Stage:
        fourier, shape = feed.earlier[1], feed.examples.shape
        if not isinstance(fourier, Fourier):
            raise InputError("processing: ifft needs `acquisition: {kind: mri}`")
        data = fourier(fourier.maps[:1, 0]).shape[1:]
        if shape[1:] != data or not feed.complex or ZeroFilling in map(type, feed.earlier):
            raise InputError(
                f"processing: ifft needs complex k-space of the size {list(data[1:])}, which the "
                "step before it does not give"
            )
        return ZeroFilling(fourier)


class ZeroFilling(Stage):
    static_shapes = linear = complex = True

    def __init__(self, fourier: Fourier) -> None:
        super().__init__()
        self.fourier, self.cost = fourier, fourier.cost

    def forward(self, images: Tensor, stream: Stream | None = None) -> Tensor:
        return as_real(self.fourier.zero_filled(images))

    def tangent(self, at: Tensor) -> LinearMap:
        return LinearMap(self.forward, self.adjoint)

    def adjoint(self, images: Tensor) -> Tensor:
        spectra = torch.fft.fft2(as_complex(images), norm="ortho")
        return as_real(spectra.index_select(-2, self.fourier.lines))


class Magnitude(ProcessingStep):
    """The root of the sum of squares, over the two parts and over any coils."""

    kind: Literal["magnitude"] = "magnitude"

    def stage(self, feed: Feed) -> Stage:
        return RootSumOfSquares()


class Rss(Magnitude):
    kind: Literal["rss"] = "rss"  # type: ignore[assignment]


class RootSumOfSquares(Stage):
    static_shapes = True

    def forward(self, images: Tensor, stream: Stream) -> Tensor:
        squares = images.square().reshape(len(images), -1, *images.shape[1:][-2:]).sum(1)
        return squares.clamp(min=1e-36).sqrt()  # whose gradient at 0 would be NaN
