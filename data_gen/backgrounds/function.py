"""A background that a user's function draws."""

from typing import Literal

from torch import Tensor

from data_gen.backgrounds.base import Background
from data_gen.imaging import Grid
from data_gen.plugins import UserFunction
from data_gen.streams import Stream

PROBE_IMAGES = 16


class FunctionBackground(UserFunction, Background):
    """The function returns images, so imaging acts on the signal alone."""

    kind: Literal["function"] = "function"

    def sample(self, grid: Grid, count: int, stream: Stream) -> Tensor:
        return self.call((count, *grid.size), stream, count, grid.size)

    def lowest(self, grid: Grid) -> float:
        """As far as a few draws show."""
        return self.sample(grid, PROBE_IMAGES, Stream("probe", device=grid.device)).min().item()
