"""The stage, and the chain of stages."""

from torch import Tensor, nn

from data_gen.covariance import Covariance
from data_gen.settings import Settings
from data_gen.streams import Stream


class Stage(nn.Module):
    """One step of the imaging chain. Subclass it for a step that draws random numbers.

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

    def __init__(self, settings: Settings | None = None) -> None:
        super().__init__()
        for key, value in settings or ():
            if isinstance(value, nn.Parameter):
                self.register_parameter(key, value)

    def forward(self, images: Tensor, stream: Stream) -> Tensor:
        """The output for a batch. Any random numbers must come from the stream."""
        raise NotImplementedError

    def moments(self, mean: Tensor, covariance: Covariance) -> tuple[Tensor, Covariance] | None:
        """The output's exact mean and covariance, or None to have them estimated from images."""
        return None


class Chain(nn.ModuleList):
    """The blur, the noise, then any processing.

    Objects are rendered through the blur in closed form, so the chain is applied from the noise on.
    """

    def forward(self, images: Tensor, stream: Stream) -> Tensor:
        for index, stage in enumerate(list(self)[1:]):
            own = stream.child("processing", index) if index else stream.child("noise")
            images = stage(images, own)
        return images

    def moments(self, mean: Tensor, covariance: Covariance) -> tuple[Tensor, Covariance] | None:
        """The final images' moments from the blurred objects', if every stage knows its own."""
        moments: tuple[Tensor, Covariance] | None = mean, covariance
        for stage in list(self)[1:]:
            moments = moments and stage.moments(*moments)  # type: ignore[operator]
        return moments
