"""The base class of the CNNs, and their loss."""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import Tensor, nn

from data_gen.axes import Size
from data_gen.errors import InputError
from observer_nets.observers.base import Observer


class Network(Observer):
    """A classifier of J + 1 classes. Score j is logit j less logit 0: with the equal priors of
    training, the log-likelihood ratio (Zhou, Li and Anastasio 2020, arXiv:2006.00112)."""

    sd: Tensor  # of the pixels, by which they are divided
    depth: int
    low_precision = False  # bfloat16 for the convolutions only, and only while training

    def __init__(
        self, size: Size, location_count: int, channels: bool = False, **architecture: Any
    ) -> None:
        """With `channels`, the first axis holds them, and convolutions run along the others."""
        architecture |= {"channels": True} if channels else {}
        super().__init__(size, location_count, **architecture)
        self.channels, self.space = channels, self.size[channels:]
        if not 1 <= len(self.space) <= 3:
            raise InputError(f"a CNN takes images of one to three axes, not of the size {size}")
        self.register_buffer("sd", torch.ones(()))
        self.convolution = getattr(nn, f"Conv{len(self.space)}d")

    @property
    def channel_count(self) -> int:
        return self.size[0] if self.channels else 1

    def convolution_precision(self) -> AbstractContextManager[object]:
        # A CPU's bfloat16 convolution in three axes gives wrong gradients on a thin grid.
        if not self.low_precision or (len(self.space) == 3 and self.mean.is_cpu):
            return nullcontext()
        return torch.autocast(self.mean.device.type, torch.bfloat16, cache_enabled=False)


def cross_entropy(scores: Tensor, labels: Tensor) -> Tensor:
    """Each case's cross-entropy over the J + 1 classes, with equal priors."""
    return nn.functional.cross_entropy(nn.functional.pad(scores, (1, 0)), labels, reduction="none")


def most_likely(
    factors: Iterable[float], scores: Callable[[float], Tensor], labels: Tensor
) -> float:
    """The factor whose scores fit the labels best, if it is three standard errors from 1."""
    losses = {
        x: cross_entropy(scores(x), labels).sum().item() - 3**2 / 2 * (x == 1) for x in factors
    }
    return min(losses, key=losses.__getitem__)
