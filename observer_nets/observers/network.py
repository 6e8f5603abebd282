"""What the two families of CNN have in common."""

from contextlib import AbstractContextManager, nullcontext

import torch
from torch import Tensor, nn

from observer_nets.observers.base import Observer


class Network(Observer):
    """A classifier of J + 1 classes. Score j is logit j less logit 0: with the equal priors of
    training, the log-likelihood ratio (Zhou, Li and Anastasio 2020, arXiv:2006.00112)."""

    depth: int
    low_precision = False  # bfloat16 for the convolutions only, and only while training

    def convolution_precision(self) -> AbstractContextManager[object]:
        if not self.low_precision:
            return nullcontext()
        return torch.autocast(self.mean.device.type, torch.bfloat16, cache_enabled=False)


def cross_entropy(scores: Tensor, labels: Tensor) -> Tensor:
    """Each case's cross-entropy over the J + 1 classes, with equal priors."""
    return nn.functional.cross_entropy(nn.functional.pad(scores, (1, 0)), labels, reduction="none")
