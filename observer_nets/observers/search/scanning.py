"""A linear observer at every pixel."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from data_gen import ClassStatistics
from data_gen.axes import Size, along_axes
from data_gen.covariance import Circulant, Diagonal
from data_gen.solvers import SeparablePlusWhite, solvable
from data_gen.unknowns import Ends, add_patches
from observer_nets.observers.base import Observer
from observer_nets.observers.search.correlation import correlate, kernels_about, whole_maps

LEFT_OUT = 1e-7  # of a kernel's energy, beyond each side
NODES = {2: 24, 3: 7}  # along each axis, at which a signal's energy is worked out


class ScanningObserver(Observer, kind="scanning"):
    """λ(x) = (kernel at x)ᵀ·W·(g − mean) + offset(x), for each of some kernels.

    W is K⁻¹ where a few vectors an axis give that exactly, and the kernel is then the signal.
    Otherwise the kernel is the template for the image's centre. With several `components` to a
    class, their likelihood ratios are averaged.

    Args:
        size, location_count: The shape of one image, and the number of maps.
        ends: The start and stop, along each axis, of the pixels that are searched.
        sides: The shape of a kernel.
        ranks: The number of vectors along each axis by which W differs from the identity.
        edges: How an image goes on beyond its edges: constant, reflect or circular.
        components: The number of kernels for each map.

    Example:
        >>> task = data_gen.load_task("search")
        >>> on.fit("ho", task)(task.sample(2).images).shape
        torch.Size([2, 64, 64])
    """

    kernels: Tensor
    offsets: Tensor
    discounts: Tensor
    is_linear = True

    def __init__(
        self, size: Size, location_count: int, ends: Ends, sides: Size, ranks: Size = (),
        edges: str = "reflect", components: int = 1,
    ) -> None:  # fmt: skip
        self.ends, self.edges = tuple((start, stop) for start, stop in ends), edges
        super().__init__(
            size, location_count, ends=self.ends, sides=tuple(sides), ranks=tuple(ranks),
            edges=edges, components=components,
        )  # fmt: skip
        count, extent = location_count * components, [stop - start for start, stop in ends]
        self.register_buffer("kernels", torch.zeros(count, *sides))
        self.register_buffer("offsets", torch.zeros(count, *extent))
        self.register_buffer("discounts", torch.zeros(ranks))
        self.bases = nn.Module()
        for axis, rank in enumerate(ranks):
            self.bases.register_buffer(f"axis{axis}", torch.zeros(rank, size[axis]))

    @classmethod
    @torch.no_grad()
    def of(
        cls, observer: Any, centre: Sequence[int], mean: Tensor, ends: Ends
    ) -> "ScanningObserver":
        """From an observer with `templates` for a signal at a centre. `mean` is the mean image."""
        kernels = kernels_about(observer.templates, centre, LEFT_OUT)
        scanning = cls(mean.shape, len(kernels), ends, kernels.shape[1:]).to(kernels.device)
        typical = mean if mean.shape == observer.size else mean.mean().expand(observer.size)
        levels = observer.score((typical.to(observer.mean) - observer.mean)[None])[0]
        scanning.mean.copy_(mean)
        scanning.kernels.copy_(kernels)
        scanning.offsets.copy_(levels.view(-1, *[1] * mean.ndim))
        return scanning

    @classmethod
    @torch.no_grad()
    def exact(
        cls, statistics: ClassStatistics, centre: Sequence[int], ends: Ends
    ) -> "ScanningObserver | None":
        """The Hotelling observer of each pixel, if the covariance has a form that allows it."""
        form, size = solvable(statistics.absent), statistics.mean.shape
        bases, discounts, edges = list[Tensor](), statistics.mean.new_zeros(()), "constant"
        if isinstance(form, SeparablePlusWhite):
            bases, discounts, variance = form.low_rank()
            kernels = statistics.signals / variance
        elif isinstance(form, Diagonal) and form.variances.std() <= 1e-9 * form.variances.mean():
            kernels = form.solve(statistics.signals)
        elif isinstance(form, Circulant):
            kernels, edges = form.solve(statistics.signals), "circular"
        else:
            return None
        kernels = kernels_about(kernels, centre, 0 if edges == "circular" else LEFT_OUT)
        scanning = cls(size, len(kernels), ends, kernels.shape[1:], discounts.shape, edges)
        scanning.to(kernels.device).mean.copy_(statistics.mean)
        own = [scanning.kernels, scanning.discounts, *scanning.bases.buffers()]
        for buffer, values in zip(own, [kernels, discounts, *bases], strict=True):
            buffer.copy_(values)
        signals = kernels_about(statistics.signals, centre, LEFT_OUT)
        for offsets, signal in zip(scanning.offsets, signals, strict=True):
            offsets.copy_(-0.5 * _energies(signal, form, size, ends))
        return scanning

    def mixed(self, shares: Tensor) -> "ScanningObserver":
        """With its maps as the components of fewer, given each one's share [maps, components]."""
        changes: dict[str, Any] = {"location_count": len(shares), "components": shares.shape[1]}
        mixed = ScanningObserver(**self.architecture() | changes).to(self.mean.device)
        mixed.is_linear = False
        mixed.load_state_dict(self.state_dict())
        mixed.offsets += shares.log().view(-1, *[1] * len(self.size)).to(self.mean)
        return mixed

    def score(self, deviations: Tensor) -> Tensor:
        return whole_maps(self.maps(deviations), self.ends, self.size)

    def maps(self, deviations: Tensor, confidence: Tensor | float = 1.0) -> Tensor:
        """[N, maps, *box]."""
        if bases := [*self.bases.buffers()]:
            explained = along_axes(deviations, bases) * self.discounts
            deviations = deviations - along_axes(explained, [basis.T for basis in bases])
        at_once = max(1, 2**22 // self.offsets.numel()) if deviations.is_cpu else len(deviations)
        parts, offsets = [], confidence * self.offsets
        for part in deviations.split(at_once):
            maps = correlate(part, self.kernels, self.ends, self.edges) + offsets
            mixed = len(self.kernels) > self.location_count
            parts.append(
                maps.unflatten(1, (self.location_count, -1)).logsumexp(2) if mixed else maps
            )
        return torch.cat(parts)

    def exhibits(self) -> dict[str, Tensor]:
        return {"kernels": self.kernels}


def _energies(signal: Tensor, covariance: Any, size: Size, ends: Ends) -> Tensor:
    """sᵀK⁻¹s at each pixel of a box. It changes only near the edges, so the nodes crowd there."""
    nodes, weights = [], []
    for start, stop in ends:
        turns = np.linspace(0, math.pi, min(stop - start, NODES[len(size)]))
        own = np.unique(np.round(start + (stop - 1 - start) * (1 - np.cos(turns)) / 2))
        rows = [np.interp(np.arange(start, stop), own, unit) for unit in np.eye(len(own))]
        nodes.append(own.astype(int).tolist())
        weights.append(torch.tensor(np.array(rows).T).to(signal))
    corners = torch.tensor([*itertools.product(*nodes)]) - torch.tensor(signal.shape) // 2
    energies = []
    for part in corners.to(signal.device).split(max(1, 2**20 // math.prod(size))):
        images = signal.new_zeros(len(part), *size)
        add_patches(images, signal.expand(len(part), *signal.shape), part)
        energies.append(covariance.inverse_form(images))
    return along_axes(torch.cat(energies).view(1, *map(len, nodes)), weights)[0]
