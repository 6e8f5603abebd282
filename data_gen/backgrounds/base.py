"""What every background offers."""

from abc import ABC, abstractmethod
from typing import ClassVar

from torch import Tensor

from data_gen.covariance import Covariance
from data_gen.imaging import Grid
from data_gen.streams import Stream

# A normal variable falls this many standard deviations below its mean once in 1e12 draws.
NEVER_SEEN_SDS = 7


class Background(ABC):
    random: ClassVar[bool] = True
    gaussian: ClassVar[bool] = False
    costly: ClassVar[bool] = False
    """Whether drawing an image takes longer than learning from it, so that a bank pays."""

    @abstractmethod
    def sample(self, grid: Grid, count: int, stream: Stream) -> Tensor:
        """Noiseless float32 images [count, H, W], which the caller may change in place."""

    def moments(self, grid: Grid) -> tuple[Tensor, Covariance] | None:
        """The exact float64 mean and covariance, or None to have them estimated from samples."""
        return None

    def lowest(self, grid: Grid) -> float:
        """A value that no pixel falls below."""
        return float("-inf")

    def thinned(self, parts: int) -> "Background | None":
        """A background of which `parts` independent draws add up to one of these, and whose law
        has the symmetries of the field of view. None if there is no such thing."""
        return None
