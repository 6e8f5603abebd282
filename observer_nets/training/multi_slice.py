"""The multi-slice CHO: Laguerre-Gauss channels in each slice, and then a Hotelling observer."""

import math
from typing import Any

import torch
from torch import Tensor

from data_gen.io.dataset import Dataset
from observer_nets.observers.linear import Channels, Solution, add_floor, inverse
from observer_nets.training.linear import LaguerreGaussCho, Site, laguerre_gauss
from observer_nets.training.settings import TrainingSettings


class MultiSliceCho(LaguerreGaussCho):
    """Design a trains a CHO for each slice, and b applies the central slice's to all; a Hotelling
    observer then joins the slices' scores. Design c is one CHO on all the slices' channels."""

    title, min_images = "CHO, multi-slice", None

    def solutions(self, sites: list[Site]) -> list[Solution]:
        return [self._solution(site) for site in sites]

    def summarise(self, dataset: Dataset, settings: TrainingSettings) -> dict[str, Any]:
        return {"no_exact_interval": "it is a multi-slice CHO"}

    def _solution(self, site: Site) -> Solution:
        """The channels' width is the best for the central slice."""
        cho, plane = site.settings.cho, site.size[-2:]
        depth = site.space[0] if len(site.space) == 3 else 1
        middle = math.floor(site.centre[0] + 0.5) if depth > 1 else 0
        count = min(depth, cho.ms.slices or depth)
        first = max(0, min(middle - count // 2, depth - count))
        planes = torch.arange(math.prod(site.size[:-2])).view(-1, depth).T  # [slice, channel]
        candidates = [
            laguerre_gauss(cho.lg, plane, site.centre[-2:], site.spacing[-2:], 1, width)
            for width in self.widths(site)
        ]

        def solved(sets: list[Channels], slices: slice) -> list[Solution]:
            chosen = planes[slices].flatten().tolist()
            bases = [(site.location, each.basis) for each in sets]
            outputs, found = site.moments.channel_outputs(bases, chosen), []
            for channels, (mean, shift, covariance) in zip(sets, outputs, strict=True):
                add_floor(covariance, shift, len(chosen))
                noise = _internal_noise(channels, covariance, cho.internal_noise)
                central = middle - slices.start if cho.ms.design == "b" else None
                weights = (
                    inverse(covariance + noise) @ shift
                    if cho.ms.design == "c"
                    else _two_stages(shift, covariance + noise, len(planes[slices]), central)
                )
                squared_snr = float(weights @ shift)
                offset, sd = -weights @ mean - squared_snr / 2, (weights @ noise @ weights).sqrt()
                found.append(Solution(channels, weights, float(offset), float(sd), squared_snr))
            return found

        best = max(solved(candidates, slice(middle, middle + 1)), key=lambda x: x.squared_snr)
        (solution,) = solved([best.channels], used := slice(first, first + count))
        basis = solution.channels.basis
        template = basis.new_zeros(planes.numel(), basis.shape[1])
        template[planes[used].flatten()] = solution.weights.view(-1, len(basis)) @ basis
        whole = solution.channels._replace(basis=template.view(1, -1))
        return solution._replace(channels=whole, weights=basis.new_ones(1))

    def record(self, solutions: list[Solution], settings: TrainingSettings) -> dict[str, Any]:
        channels = {"channels": len(solutions[0].channels.mixing)}
        return super().record(solutions, settings) | channels | {"design": settings.cho.ms.design}


def _two_stages(shift: Tensor, covariance: Tensor, slices: int, central: int | None) -> Tensor:
    """The weights of all outputs. Each slice has its own template, or else the central one's."""
    shifts = shift.view(slices, -1)
    own = covariance.view(*shifts.shape, *shifts.shape).diagonal(0, 0, 2).movedim(-1, 0)
    templates = (inverse(own) @ shifts[..., None])[..., 0]
    templates = templates if central is None else templates[[central] * slices]
    first = torch.block_diag(*torch.nn.functional.normalize(templates, dim=1, eps=1e-300))
    return inverse(first @ covariance @ first.T) @ (first @ shift) @ first


def _internal_noise(channels: Channels, covariance: Tensor, ratio: float) -> Tensor:
    """Its covariance in the basis, where each channel gets this multiple of its own variance."""
    mixing, rank = channels.mixing, len(channels.basis)
    own = covariance.view(-1, rank, len(covariance) // rank, rank).diagonal(0, 0, 2).movedim(-1, 0)
    variances = ((mixing @ own) * mixing).sum(2, keepdim=True).clamp(min=1e-300)
    return ratio * torch.block_diag(*inverse(mixing.T @ (mixing / variances)))
