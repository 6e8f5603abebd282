"""The stage of an imaging chain, and what it is told when it is made."""

from collections.abc import Sequence
from typing import NamedTuple

from torch import Tensor, nn

from data_gen.covariance import Covariance, LinearMap, Moments
from data_gen.settings import Settings
from data_gen.streams import Stream


class Stage(nn.Module):
    """One step of the imaging chain. Subclass it for a step that draws random numbers.

    Between stages, complex values are real ones with a first axis of two: [N, 2, …].

    Args:
        settings: Those of a built-in stage. Any nn.Parameter in them is the module's own.

    Example:
        >>> class RandomGain(data_gen.Stage):
        ...     def forward(self, images, stream):
        ...         return images * (1 + 0.05 * stream.normal(len(images), 1, 1))
        >>> task = data_gen.load_task("ct", {"processing": [RandomGain()]})
        >>> len(task.chain)
        3
    """

    static_shapes = False  # whether it never waits for the device to learn a shape or a value
    linear = False  # but for a constant
    nearly_linear = False  # over the range that backgrounds and noise usually span
    random = False
    complex = False  # whether its output is
    cost = 0.0  # its work on one image, in units of the default CNN's on one pixel

    def __init__(self, settings: Settings | None = None) -> None:
        super().__init__()
        for key, value in settings or ():
            if isinstance(value, nn.Parameter):
                self.register_parameter(key, value)

    def forward(self, images: Tensor, stream: Stream) -> Tensor:
        """The output for a batch. Any random numbers must come from the stream."""
        raise NotImplementedError

    def tangent(self, at: Tensor) -> LinearMap | None:
        """The derivative at one float64 image, if it is known."""
        return None

    def moments(self, means: Tensor, covariances: list[Covariance]) -> Moments | None:
        """The classes' exact moments after this stage, or None to have them estimated."""
        if self.linear:
            return self.linearised(means, covariances)
        if self.random or any(each.terms() for each in covariances):
            return None
        return self(means, Stream("mean", device=means.device)), covariances

    def linearised(self, means: Tensor, covariances: list[Covariance]) -> Moments | None:
        """The moments if the stage were its tangent at the first class's mean."""
        if not (tangent := self.tangent(means[0])):
            return None
        level = self(means[:1], Stream("mean", device=means.device))
        shifts = tangent.forward(means - means[0])  # which rounding would spoil as differences
        return level + shifts, [each.through(tangent) for each in covariances]


class Feed(NamedTuple):
    """What a new stage will be given."""

    examples: Tensor  # a few images of all classes
    earlier: Sequence[Stage]
    pixel_mm: float | None
    data: Tensor  # those images as the acquisition gives them, or else the objects

    @property
    def complex(self) -> bool:
        return self.earlier[-1].complex
