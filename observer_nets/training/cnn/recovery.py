"""Undoing a divergence. It is rare, but would waste the rest of a fit."""

import math
from dataclasses import dataclass, field

import torch
from torch import Tensor

# Added to ln(J + 1), this is far above the loss of guessing, on multi-signal or ordinary images.
MARGIN = 6.0
SLOWING = 0.5


@dataclass
class Recovery:
    """Copies of what the optimisers held at the last two sound reports. It goes back to the older,
    since the newer may already be on its way."""

    copies: list[list[Tensor]] = field(default_factory=list)
    pace: float = 1.0  # the share of the planned learning rate

    @torch.no_grad()
    def undoes(self, loss: float, classes: int, optimisers: list[torch.optim.Optimizer]) -> bool:
        """Take a copy if the mean loss since the last report is sound, and go back if not."""
        tensors = _tensors(optimisers)
        if loss < math.log(classes) + MARGIN:
            self.copies = [*self.copies[-1:], [tensor.clone() for tensor in tensors]]
        elif self.copies:
            self.copies, self.pace = self.copies[:1], self.pace * SLOWING
            for tensor, copy in zip(tensors, self.copies[0], strict=True):
                tensor.copy_(copy)  # in place, as a CUDA graph needs
            return True
        return False


def _tensors(optimisers: list[torch.optim.Optimizer]) -> list[Tensor]:
    return [
        tensor
        for optimiser in optimisers
        for group in optimiser.param_groups
        for weight in group["params"]
        for tensor in (weight, *optimiser.state.get(weight, {}).values())
    ]
