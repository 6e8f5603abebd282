"""Noise that a user's function adds."""

from typing import Literal

from torch import Tensor

from data_gen.imaging.noise.base import Noise
from data_gen.plugins import UserFunction
from data_gen.streams import Stream


class FunctionNoise(UserFunction, Noise):
    kind: Literal["function"] = "function"

    def measure(self, images: Tensor, stream: Stream) -> Tensor:
        arguments = images.detach().cpu().numpy().copy(), stream.numpy()
        return self.call(arguments, stream, len(images), images.shape[1:])
