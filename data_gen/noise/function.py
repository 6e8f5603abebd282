"""Noise that a user's function adds."""

from typing import Literal

from torch import Tensor

from data_gen.covariance import Covariance
from data_gen.noise.base import Noise
from data_gen.plugins import UserFunction
from data_gen.spectrum import CosineSpectrum
from data_gen.streams import Stream

BATCHES, BATCH = 16, 64


class FunctionNoise(UserFunction, Noise):
    kind: Literal["function"] = "function"

    def measure(self, images: Tensor, stream: Stream) -> Tensor:
        return self.call(images.shape, stream, images.cpu().numpy().copy())

    def covariance(self, mean: Tensor) -> Covariance:
        """Estimated as if stationary. Every mean gets the same random numbers, so that two classes
        differ only where their noise does."""
        images = mean.float().expand(BATCH, *mean.shape)
        draws = (
            self.measure(images, Stream("moments", n, device=mean.device)) for n in range(BATCHES)
        )
        return CosineSpectrum.estimate(draw - draw.mean(0) for draw in draws)
