"""Filtered back-projection, from counts to Hounsfield units (Kak and Slaney 1988, chapter 3)."""

import dataclasses
import math
from collections.abc import Callable
from typing import Annotated, Literal

import torch
from pydantic import Field
from torch import Tensor

from data_gen.covariance import Covariance, Diagonal, LinearMap, Moments
from data_gen.imaging.ct.scanner import Scanner, scanner_of
from data_gen.imaging.stage import Feed, Stage
from data_gen.imaging.steps import ProcessingStep
from data_gen.settings import Positive
from data_gen.solvers import solvable
from data_gen.streams import Stream

# What multiplies the ramp, by the frequency as a share of the cut-off.
WINDOWS: dict[str, Callable[[Tensor], Tensor]] = {
    "ramp": torch.ones_like,
    "ram-lak": torch.ones_like,
    "shepp-logan": lambda f: torch.sinc(f / 2),
    "cosine": lambda f: torch.cos(math.pi * f / 2),
    "hamming": lambda f: 0.54 + 0.46 * torch.cos(math.pi * f),
    "hann": lambda f: 0.5 + 0.5 * torch.cos(math.pi * f),
}
SERIES_REACH = 1 / 500  # a count's variance over its squared mean, for moments good to 1e-4
LINEAR_FROM = 20.0  # counts


class Fbp(ProcessingStep):
    kind: Literal["fbp"] = "fbp"
    filter: Literal["ramp", "ram-lak", "shepp-logan", "cosine", "hamming", "hann"] = "ramp"
    cutoff: Annotated[Positive, Field(le=1)] = 1.0  # as a share of the Nyquist frequency

    def stage(self, feed: Feed) -> "FilteredBackProjection":
        noise = getattr(feed.earlier[-1], "noise", None)
        scanner = scanner_of(feed, self.kind)
        return FilteredBackProjection(self, scanner, bool(noise and noise.counts_photons))


class FilteredBackProjection(Stage):
    static_shapes = nearly_linear = True
    ramp: Tensor  # [bins, bins]
    weights: Tensor  # of each view

    def __init__(self, settings: Fbp, scanner: Scanner, poisson: bool = False) -> None:
        super().__init__()
        self.scanner, self._poisson, self.cost = scanner, poisson, scanner.cost
        fan = scanner.projector.source < math.inf  # in parallel beam the weights are the adjoint's
        self._projector = projector = dataclasses.replace(scanner.projector, for_fbp=fan)
        bins = len(projector.positions)
        # The ramp's kernel is sampled in space, since samples of |f| would shift every HU.
        lags = torch.fft.fftfreq(4 * bins, 1 / (4 * bins), dtype=torch.float64).round()
        kernel = torch.where(lags == 0, 0.25, -(lags % 2) / (math.pi * lags) ** 2)
        shares = 2 * torch.fft.rfftfreq(4 * bins, dtype=torch.float64) / settings.cutoff
        window = WINDOWS[settings.filter](shares) * (shares <= 1)
        kernel = torch.fft.irfft(torch.fft.rfft(kernel) * window)
        toeplitz = kernel[torch.arange(bins)[:, None] - torch.arange(bins)]
        ramp = projector.cosines[:, None] * toeplitz
        self.register_buffer("weights", math.pi * projector.shares[:, None].to(scanner.transmitted))
        self.register_buffer("ramp", ramp.to(scanner.transmitted.device))

    def forward(self, images: Tensor, stream: Stream | None = None) -> Tensor:
        return self.invert(self.scanner.line_integrals(images))

    def invert(self, integrals: Tensor) -> Tensor:
        return self._projector.adjoint(
            (integrals @ self.ramp.to(integrals)).mul_(self.weights.to(integrals))
        )

    def tangent(self, at: Tensor) -> LinearMap | None:
        if at.min() < LINEAR_FROM:
            return None
        slopes = -1 / (self.scanner.attenuation * at)
        return LinearMap(lambda y: self.invert(y * slopes), lambda x: self._adjoint(x) * slopes)

    def moments(self, means: Tensor, covariances: list[Covariance]) -> Moments | None:
        """Where only the noise is random, rays are independent, and the logarithm of each has a
        series in its count's cumulants."""
        forms = [solvable(each) for each in covariances]
        if not all(isinstance(form, Diagonal) for form in forms) or means.min() < LINEAR_FROM:
            return None
        second = torch.stack([x.eigenvalues(means.shape[1:]) for x in forms if x]) / means**2
        if second.max() > SERIES_REACH:
            return None
        third, unit = self._poisson / means**2, self.scanner.attenuation
        bias = (second / 2 - third / 3 + 0.75 * second**2) / unit
        variances = (second - third + 2.5 * second**2) / unit**2
        linear = LinearMap(self.invert, self._adjoint)
        final = self.invert(self.scanner.line_integrals(means) + bias)
        return final, [Diagonal(each).through(linear) for each in variances]

    def _adjoint(self, images: Tensor) -> Tensor:
        return (self._projector(images) * self.weights.to(images)) @ self.ramp.to(images).T
