"""Semi-online learning: a finite set of noiseless backgrounds, used again and again."""

from collections.abc import Callable
from typing import ClassVar

from torch import Tensor

from data_gen.backgrounds.base import Background
from data_gen.grid import Grid
from data_gen.streams import Stream


class Bank(Background):
    """A bank of stored backgrounds. Each draw is the sum of `parts` of them.

    With one part these are plain backgrounds. With more, each is a thinned background, mirrored
    its own way: the sums follow the model's law exactly, and a small bank almost never repeats one.
    """

    static_shapes: ClassVar[bool] = True

    def __init__(
        self,
        model: Background,
        grid: Grid,
        count: int,
        parts: int,
        stream: Stream,
        advance: Callable[[int], None] | None = None,
    ) -> None:
        source = model if parts == 1 else model.thinned(parts)
        if source is None:
            raise ValueError("this background cannot be split into parts")
        self.parts = parts
        self.images = source.examples(grid, count, stream, advance)

    def sample(self, grid: Grid, count: int, stream: Stream) -> Tensor:
        picks = stream.indices(len(self.images), self.parts * count).view(-1, count)
        total = self.images.index_select(0, picks[0])
        for part in range(1, self.parts):
            total = total.flip(part % 2 - 2).add_(self.images.index_select(0, picks[part]))
        return total
