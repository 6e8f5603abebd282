"""Images with channels, such as two energies, which show one object with different contrasts."""

import functools
from typing import Annotated, Any

import numpy as np
import torch
from pydantic import Field, model_validator
from torch import Tensor

from data_gen.backgrounds.base import Background
from data_gen.covariance import Covariance, LinearMap
from data_gen.grid import Grid
from data_gen.settings import NonNegative, Number, Settings
from data_gen.signals import Signal
from data_gen.streams import Stream
from data_gen.task import Split


class ChannelGains(Settings):
    """The section `channels`: what the signal and the background are multiplied by in each."""

    signal: Annotated[tuple[Number, ...], Field(max_length=64)]
    background: tuple[NonNegative, ...]

    @model_validator(mode="after")
    def _check(self) -> "ChannelGains":
        if not 1 < len(self.signal) == len(self.background):
            raise ValueError("give `signal` and `background` a gain for each of two or more")
        return self

    def of_signal(self, signal: Signal) -> Signal:
        """A signal of one channel, as all of them show it."""
        gains = torch.tensor(self.signal, dtype=torch.float64, device=signal.mean.device)
        return Signal(
            torch.tensordot(gains, signal.mean, 0),
            signal.factors and (gains[:, None], *signal.factors),
            signal.background and InChannels(signal.background, self.background, gains.device),
            signal.variants and signal.variants.in_channels(gains),
        )


class InChannels(Background):
    """One background, which each channel shows with its own gain."""

    def __init__(self, source: Background, gains: tuple[float, ...], device: torch.device) -> None:
        self.source, self._numbers = source, gains
        self._gains = torch.tensor(gains, dtype=torch.float64, device=device)
        self._like = functools.partial(InChannels, gains=gains, device=device)
        for trait in ("random", "gaussian", "costly", "static_shapes"):
            setattr(self, trait, getattr(source, trait))

    def sample(self, grid: Grid, count: int, stream: Stream) -> Tensor:
        return self._spread(self.source.sample(grid.space, count, stream))

    def for_split(self, split: Split) -> Background:
        own = self.source.for_split(split)
        return self if own is self.source else self._like(own)

    def groups_drawn(self, count: int, stream: Stream) -> np.ndarray | None:
        return self.source.groups_drawn(count, stream)

    def examples(self, grid: Grid, *arguments: Any, **options: Any) -> Tensor:
        return self._spread(self.source.examples(grid.space, *arguments, **options))

    def moments(self, grid: Grid) -> tuple[Tensor, Covariance] | None:
        if not (own := self.source.moments(grid.space)):
            return None
        return self._spread(own[0][None])[0], own[1].through(LinearMap(self._spread, self._gather))

    def lowest(self, grid: Grid) -> float:
        lowest = self.source.lowest(grid.space)
        return min(gain and gain * lowest for gain in self._numbers)

    def thinned(self, parts: int) -> Background | None:
        part = self.source.thinned(parts)
        return part and self._like(part)

    def _spread(self, images: Tensor) -> Tensor:
        return images[:, None] * self._gains.to(images).view(-1, *[1] * (images.ndim - 1))

    def _gather(self, images: Tensor) -> Tensor:
        return images.movedim(1, -1) @ self._gains.to(images)
