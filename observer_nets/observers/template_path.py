"""The default network's skip path: the Hotelling templates, behind a learned per-pixel stage."""

import math

import torch
from torch import Tensor, nn

from data_gen.axes import Size
from data_gen.spectrum import transform
from observer_nets.observers.band import CosineBases
from observer_nets.observers.hotelling import HotellingObserver

REFERENCE_PIXELS = 4096
POWERS = 3  # of the template, since the best response to a pixel depends on the signal there
ABOVE_NOISE, MAX_COSINES = 3.0, 96


class TemplatePath(nn.Module):
    """Starts as the Hotelling observer. Strided convolutions cannot learn what to do with noise
    that is not Gaussian, so the templates also see each pixel through a few sigmoid units, after
    the Wiener estimate of any smooth background is taken away."""

    templates: Tensor
    offsets: Tensor
    reference: Tensor  # quantiles of the pixels that the units see
    wiener: Tensor
    noise_sd: Tensor

    def __init__(
        self, size: Size, location_count: int, units: int, smooth: Size, components: int = 1
    ) -> None:
        """A random signal has several `components`, whose likelihood ratios add up."""
        super().__init__()
        self._components, location_count = components, location_count * components
        self.bases = CosineBases(size, smooth)
        self.register_buffer("templates", torch.zeros(location_count, math.prod(size)))
        self.register_buffer("offsets", torch.zeros(location_count))
        self.register_buffer("reference", torch.zeros(REFERENCE_PIXELS))
        self.register_buffer("wiener", torch.zeros(smooth))
        self.register_buffer("noise_sd", torch.ones(()))
        self.gain = nn.Parameter(torch.ones(()))
        self.confidence = nn.Parameter(torch.ones(()))
        self.log_slopes = nn.Parameter(torch.linspace(0, 2.5, units))
        self.thresholds = nn.Parameter(torch.zeros(units))
        self.weights = nn.Parameter(torch.zeros(units, POWERS))

    @torch.no_grad()
    def adopt(
        self, hotelling: HotellingObserver, standardised: Tensor, sd: Tensor, trusted: bool = False
    ) -> None:
        """Take the templates, for images less their mean and divided by sd, like those given. Those
        of known signals are `trusted` as they are."""
        templates = hotelling.templates.flatten(1) * sd
        power = hotelling.snr.square()
        # Where a signal adds much variance of its own, the Hotelling scores are far too sure.
        spread = (standardised.flatten(1) @ templates.T).double().var(0)
        trust = ((power + power.square()) / spread).nan_to_num(1).clamp(float(trusted), 1).float()
        self.templates.copy_(templates * trust[:, None])
        self.offsets.copy_(-power * trust / 2)
        if self.wiener.ndim:
            self.wiener.copy_(wiener_gains(standardised))
            self.noise_sd.copy_(self._residuals(standardised).std().clamp(min=1e-6))
        pixels = self._residuals(standardised).flatten()[: 2**21].sort().values
        levels = (torch.arange(REFERENCE_PIXELS, device=pixels.device) + 0.5) / REFERENCE_PIXELS
        self.reference.copy_(pixels[(levels * len(pixels)).long()])

    def forward(self, standardised: Tensor) -> Tensor:
        scores = self.gain * (standardised.flatten(1) @ self.templates.T)
        if len(self.weights):
            scores = scores + self._units(self._residuals(standardised).flatten(1))
        scores = scores + self.confidence * self.offsets
        return scores.unflatten(1, (-1, self._components)).logsumexp(2)

    def _residuals(self, images: Tensor) -> Tensor:
        if not self.wiener.ndim:
            return images
        return (images - self.bases(self.wiener * self.bases(images), inverse=True)) / self.noise_sd

    def _units(self, pixels: Tensor) -> Tensor:
        # Polynomials in the template's strength, orthogonal over a Gaussian signal's energy.
        x = nn.functional.normalize(self.templates, math.inf, eps=1e-30).abs()
        polynomials = torch.stack([x**0, 3 * x - 2, (10 * x - 12) * x + 3], -1)
        powers = self.templates[..., None] * polynomials
        total = pixels.new_zeros(())
        for slope, threshold, weights in zip(
            2 * self.log_slopes.exp(), 2 * self.thresholds, self.weights, strict=True
        ):
            templates = powers @ (2 * self.noise_sd * weights)
            responses = (pixels * slope).sub_(threshold).sigmoid_() @ templates.T
            # Less its typical response, a unit cannot shift the scores and so fight the offsets.
            typical = (self.reference * slope - threshold).sigmoid().mean()
            total = total + responses - typical * templates.sum(1)
        return total


def wiener_gains(images: Tensor) -> Tensor:
    """For the lowest cosines, as far as they stand above the noise. Without any, it has no axes."""
    power = transform(images, periodic=False).square().mean(0)
    floor = power.median()
    gains = torch.where(power > ABOVE_NOISE * floor, 1 - floor / power, 0)
    if not gains.any():
        return gains.sum()
    return gains[tuple(slice(min(MAX_COSINES, 1 + n)) for n in gains.nonzero().amax(0).tolist())]
