"""A user's function or module as a stage after the noise: a reconstruction or a denoiser."""

import copy
from typing import Literal

import torch
from torch import Tensor, nn

from data_gen.imaging.stage import Stage
from data_gen.plugins import UserFunction
from data_gen.streams import Stream


class ProcessingStep(UserFunction):
    """The settings of a step under `processing`."""


class ProcessingFunction(ProcessingStep):
    kind: Literal["function"] = "function"


class Processing(Stage):
    """A user's stage. Its function gets float32 images [N, *size], and may change their size."""

    def __init__(self, settings: ProcessingStep, device: torch.device) -> None:
        super().__init__()
        self._settings, function = settings, settings.function()
        if isinstance(function, nn.Module):
            # A copy, so that the user's module stays where it is.
            elsewhere = any(each.device != device for each in function.state_dict().values())
            function = copy.deepcopy(function).to(device) if elsewhere else function
        self.function = function

    def forward(self, images: Tensor, stream: Stream) -> Tensor:
        weights = self.function.parameters() if isinstance(self.function, nn.Module) else iter(())
        images = images.to(next(weights, images).dtype)
        arguments = (images, stream) if isinstance(self.function, Stage) else (images,)
        return self._settings.call(arguments, stream, len(images), function=self.function)
