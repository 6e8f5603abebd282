"""Backgrounds that are known exactly."""

from typing import ClassVar, Literal

from torch import Tensor

from data_gen.backgrounds.base import Background
from data_gen.covariance import Covariance, Sum
from data_gen.grid import Grid
from data_gen.settings import Number, Settings
from data_gen.streams import Stream


class Uniform(Background):
    """An object with the same level everywhere, which imaging multiplies by its height."""

    level: float
    random: ClassVar[bool] = False
    gaussian: ClassVar[bool] = True
    static_shapes: ClassVar[bool] = True

    def sample(self, grid: Grid, count: int, stream: Stream) -> Tensor:
        return grid.constant(self.lowest(grid)).float().repeat(count, *[1] * len(grid.size))

    def moments(self, grid: Grid) -> tuple[Tensor, Covariance]:
        return grid.constant(self.lowest(grid)), Sum()

    def lowest(self, grid: Grid) -> float:
        return self.level * grid.blur.height


class NoBackground(Settings, Uniform):
    kind: Literal["none"] = "none"
    level: ClassVar[float] = 0.0  # type: ignore[misc]


class KnownBackground(Settings, Uniform):
    kind: Literal["known"] = "known"
    level: Number
