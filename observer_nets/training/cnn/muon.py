"""Muon (Jordan and others 2024): momentum, orthogonalised by Newton-Schulz steps.

torch.optim.Muon takes only matrices, one at a time; this one takes convolutions, and does all
those of one shape together.
"""

from collections import defaultdict
from typing import Any

import torch
from torch import Tensor

MOMENTUM = 0.9
WEIGHT_DECAY = 0.05  # updates have a fixed size, so only this stops noise from inflating weights


class Muon(torch.optim.Optimizer):
    def __init__(self, weights: list[Tensor], lr: Tensor, precision: torch.dtype) -> None:
        by_shape = defaultdict(list)
        for weight in weights:
            by_shape[weight.shape].append(weight)
        groups = [{"params": alike} for alike in by_shape.values()]
        super().__init__(groups, {"lr": lr, "precision": precision})
        for first, *others in (group["params"] for group in self.param_groups):
            self.state[first]["momentum"] = torch.zeros_like(_as_matrices([first, *others]))

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            weights = group["params"]
            gradients = _as_matrices([weight.grad for weight in weights])
            momentum = self.state[weights[0]]["momentum"].lerp_(gradients, 1 - MOMENTUM)
            updates = orthogonalise(gradients.lerp_(momentum, MOMENTUM), group["precision"])
            matrices = _as_matrices(weights)
            matrices.addcmul_(updates.add(matrices, alpha=WEIGHT_DECAY), group["lr"], value=-1)
            filters = [weight.movedim(1, -1) for weight in weights]
            torch._foreach_copy_(filters, matrices.view(-1, *filters[0].shape).unbind())


def _as_matrices(weights: list[Tensor]) -> Tensor:
    return torch.stack([weight.detach().movedim(1, -1).flatten(1) for weight in weights])


def orthogonalise(matrices: Tensor, precision: torch.dtype) -> Tensor:
    """Push every singular value of each matrix in a batch toward 1."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalise(matrices.mT, precision).mT
    x = (matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)).to(precision)
    for _ in range(4):
        gram = x @ x.mT
        polynomial = torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315)
        x = torch.baddbmm(x, polynomial, x, beta=3.4445)
    return x
