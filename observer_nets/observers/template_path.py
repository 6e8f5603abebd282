"""The default network's skip path: the Hotelling templates, behind a learned per-pixel stage."""

import math

import torch
from torch import Tensor, nn

from data_gen.axes import Size
from observer_nets.observers.hotelling import HotellingObserver

REFERENCE_PIXELS = 4096


class TemplatePath(nn.Module):
    """Starts as the Hotelling observer. Strided convolutions cannot learn what to do with noise
    that is not Gaussian, so the templates also see each pixel through a few sigmoid units."""

    templates: Tensor
    offsets: Tensor
    reference: Tensor

    def __init__(self, size: Size, location_count: int, units: int) -> None:
        super().__init__()
        self.register_buffer("templates", torch.zeros(location_count, math.prod(size)))
        self.register_buffer("offsets", torch.zeros(location_count))
        self.register_buffer("reference", torch.zeros(REFERENCE_PIXELS))
        self.gain = nn.Parameter(torch.ones(()))
        self.confidence = nn.Parameter(torch.ones(()))
        self.log_slopes = nn.Parameter(torch.linspace(0, 2.5, units))
        self.thresholds = nn.Parameter(torch.zeros(units))
        self.weights = nn.Parameter(torch.zeros(units))

    @torch.no_grad()
    def adopt(self, hotelling: HotellingObserver, standardised: Tensor, sd: Tensor) -> None:
        """Take the templates, for images less their mean and divided by sd, like those given."""
        templates = hotelling.templates.flatten(1) * sd
        power = hotelling.snr.square()
        # Where a signal adds much variance of its own, the Hotelling scores are far too sure.
        spread = (standardised.flatten(1) @ templates.T).double().var(0)
        trust = ((power + power.square()) / spread).nan_to_num(1).clamp(max=1).float()
        self.templates.copy_(templates * trust[:, None])
        self.offsets.copy_(-power * trust / 2)
        pixels = standardised.flatten()[: 2**21].sort().values
        levels = (torch.arange(REFERENCE_PIXELS, device=pixels.device) + 0.5) / REFERENCE_PIXELS
        self.reference.copy_(pixels[(levels * len(pixels)).long()])

    def forward(self, standardised: Tensor) -> Tensor:
        # Less its typical response, the stage cannot shift the scores and so fight the offsets.
        typical = self._units(self.reference).mean() - self.gain * self.reference.mean()
        responses = self._units(standardised.flatten(1)) @ self.templates.T
        centred = responses - typical * self.templates.sum(1)
        return centred + self.confidence * self.offsets

    def _units(self, pixels: Tensor) -> Tensor:
        total = self.gain * pixels
        units = zip(self.log_slopes.exp(), self.thresholds, self.weights, strict=True)
        for slope, threshold, weight in units:
            response = (pixels * (2 * slope)).sub_(2 * threshold).sigmoid_()
            total = torch.addcmul(total, response, 2 * weight)
        return total
