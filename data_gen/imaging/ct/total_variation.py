"""An iterative reconstruction: weighted least squares, penalised by the total variation."""

from typing import Annotated, Literal

import torch
from pydantic import Field
from torch import Tensor

from data_gen.imaging.ct.fbp import Fbp, FilteredBackProjection
from data_gen.imaging.ct.scanner import MIN_COUNT, Scanner, scanner_of
from data_gen.imaging.stage import Feed, Stage
from data_gen.imaging.steps import ProcessingStep
from data_gen.settings import Count, Learnable, NonNegative
from data_gen.streams import Stream

SMOOTHING = 0.3  # of the variation's corner, in units of σ


class Tv(ProcessingStep):
    """Minimises ½·Σ counts·(ray's error)² + (strength/σ)·Σ √(|∇x|² + (0.3·σ)²). σ is the noise of
    one pixel of water if all others were known, so a strength suits any dose."""

    kind: Literal["tv"] = "tv"
    strength: Learnable[NonNegative] = 1.0
    iterations: Annotated[Count, Field(le=10_000)] = 20

    def stage(self, feed: Feed) -> Stage:
        return TotalVariation(self, scanner_of(feed, self.kind))


class TotalVariation(Stage):
    """Nesterov's method with separable surrogates (Kim and others 2015), started from FBP."""

    static_shapes = True

    def __init__(self, settings: Tv, scanner: Scanner) -> None:
        super().__init__(settings)
        self.scanner, self.start = scanner, FilteredBackProjection(Fbp(filter="hann"), scanner)
        self.strength, self._iterations = settings.strength, settings.iterations
        self.cost = (settings.iterations + 2) * scanner.cost
        ones = scanner.transmitted.new_ones(1, *scanner.projector.size)
        centre = torch.zeros_like(ones)
        centre[0, ones.shape[1] // 2, ones.shape[2] // 2] = 1
        self._chords, self._centre = scanner.projector(ones), scanner.projector(centre).square()

    def forward(self, images: Tensor, stream: Stream) -> Tensor:
        scanner, projector = self.scanner, self.scanner.projector
        integrals = scanner.line_integrals(images)
        weights = images.clamp(min=MIN_COUNT) * scanner.attenuation**2
        sd = (self._centre * scanner.water_counts()).sum().rsqrt().to(images) / scanner.attenuation
        penalty, corner = self.strength / sd, SMOOTHING * sd
        steps = 1 / (projector.adjoint(weights * self._chords.to(images)) + 8 * penalty / corner)
        estimate = ahead = self.start.invert(integrals)
        for done in range(self._iterations):
            misfit = projector.adjoint(weights * (projector(ahead) - integrals))
            better = ahead - steps * (misfit + penalty * variation_gradient(ahead, corner))
            ahead, estimate = better.lerp(estimate, -done / (done + 3)), better
        return estimate


def variation_gradient(images: Tensor, corner: Tensor) -> Tensor:
    down, right = images.diff(dim=1, append=images[:, -1:]), images.diff(append=images[..., -1:])
    scales = (corner**2).addcmul(down, down).addcmul_(right, right).rsqrt()
    down, right = down * scales, right * scales
    return down.roll(1, 1) + right.roll(1, 2) - down - right
