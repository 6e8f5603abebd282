"""Backgrounds that a user's function or class draws."""

from typing import Literal

from torch import Tensor

from data_gen.backgrounds.base import Background
from data_gen.covariance import Covariance
from data_gen.grid import Grid
from data_gen.plugins import UserFunction
from data_gen.streams import Stream


class FunctionBackground(UserFunction, Background):
    """A background from a function. It returns images, so imaging acts on the signal alone."""

    kind: Literal["function"] = "function"

    def sample(self, grid: Grid, count: int, stream: Stream) -> Tensor:
        return self.call((count, grid.size, stream.numpy()), stream, count, grid.size)


class UserBackground(Background):
    """A user's subclass, made repeatable and checked at every draw."""

    def __init__(self, source: Background) -> None:
        self._source, self._function = source, UserFunction(name=source.sample)

    def sample(self, grid: Grid, count: int, stream: Stream) -> Tensor:
        return self._function.call((grid, count, stream), stream, count, grid.size)

    def moments(self, grid: Grid) -> tuple[Tensor, Covariance] | None:
        return self._source.moments(grid)
