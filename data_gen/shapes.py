"""The shapes by which a local signal is described, about a centre."""

import functools
import itertools
import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from data_gen.axes import Size, Spacing, offsets
from data_gen.spectrum import transform

MAX_DEGREE = 4
EDGE_BLURS = (0.35, 0.6, 0.9, 1.3, 1.9, 2.7)  # in pixels


class Family(NamedTuple):
    """Series of shapes at several widths. The first few terms of a series make a model."""

    coefficients: Tensor  # [series, terms, pixels]
    widths: list[float]  # as a Gaussian's standard deviation
    sizes: list[int]  # the numbers of terms to try
    is_round: bool


@functools.lru_cache(maxsize=4)
def shapes(
    size: Size, centre: tuple[float, ...], periodic: bool, diameter: float | None, spacing: Spacing
) -> list[Family]:
    """Gaussians and blurred discs; Laguerre-Gauss series; and polynomials under a Gaussian. With a
    diameter, only that disc, at several blurs. Each channel has its own amount of each term."""
    around, channels = offsets(size, centre, spacing), math.prod(size[: -len(centre)])
    side = max(n * step for n, step in zip(around.shape[1:], spacing, strict=True))
    radii = around.norm(dim=0)

    def gaussian(width: float) -> Tensor:
        return (-0.5 * (radii / width) ** 2).clamp(min=-200).exp()

    def family(series: list[tuple[float, Tensor]], sizes: list[int], is_round: bool) -> Family:
        stacked = torch.stack([transform(terms, periodic).flatten(1) for _, terms in series])
        if channels > 1:
            stacked = torch.kron(stacked, torch.eye(channels).to(stacked)[None])
            stacked = stacked.unflatten(2, (-1, channels)).mT.flatten(2)
        return Family(stacked, [x for x, _ in series], [channels * n for n in sizes], is_round)

    if diameter:
        blurred = (torch.special.ndtr((diameter / 2 - radii) / blur)[None] for blur in EDGE_BLURS)
        return [family([(0.3 * diameter, disc) for disc in blurred], [1], True)]
    discs = itertools.product(_steps(1.2, 0.42 * side, 1.2), (0.4, 1.1))
    single = [(0.6 * r, torch.special.ndtr((r - radii) / blur)[None]) for r, blur in discs]
    single += [(width, gaussian(width)[None]) for width in _steps(0.4, side / 4, 1.22)]
    radial, general = [], []
    for width in _steps(0.6, side / 7, 1.45):
        radial.append(
            (width, monomials((radii[None] / width) ** 2, MAX_DEGREE)[0] * gaussian(width))
        )
    for width in _steps(1.0, side / 7, 1.7):
        terms, counts = monomials(around / width, MAX_DEGREE)
        general.append((width, terms * gaussian(width)))
    return [
        family(single, [1], True),
        family(radial, [*range(2, MAX_DEGREE + 2)], True),
        family(general, counts[1:], False),
    ]


def monomials(coordinates: Tensor, degree: int) -> tuple[Tensor, list[int]]:
    """All products of coordinates by rising degree, and how many there are up to each degree."""
    by_degree = [
        list(itertools.combinations_with_replacement(range(len(coordinates)), n))
        for n in range(degree + 1)
    ]
    products = [coordinates[list(axes)].prod(0) for each in by_degree for axes in each]
    return torch.stack(products), np.cumsum([len(each) for each in by_degree]).tolist()


def _steps(first: float, last: float, ratio: float) -> list[float]:
    return [first * ratio**n for n in range(1 + int(np.log(max(1, last / first)) / np.log(ratio)))]
