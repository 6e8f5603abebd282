"""Putting each case's signals into its object."""

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from data_gen.axes import per_image
from data_gen.backgrounds import Background
from data_gen.grid import Grid
from data_gen.signals import Signal, SignalModel
from data_gen.streams import Stream
from data_gen.unknowns import POSITION, Lesions, SearchRegion, add_patches
from data_gen.variants import Variants

Truth = dict[str, Tensor]


@dataclasses.dataclass(frozen=True)
class Placement:
    """Each class's signal where it is listed; or, with a search, moved from there to anywhere."""

    grid: Grid
    signals: Sequence[Signal]
    search: SearchRegion | None = None
    lesions: Lesions | None = None
    stock: Tensor | None = None  # the stored lesions of one split

    def draw(
        self, labels: Tensor, backgrounds: Tensor, stream: Stream, picks: np.ndarray | None
    ) -> tuple[Tensor, Truth]:
        """The signals' images, and their truth, which is NaN where there is none. A signal that is
        another background replaces that. `picks` are each case's row of the stock."""
        truth: Truth = {}
        add = functools.partial(self._add, truth=truth, picks=picks)
        if self.search:
            images = torch.zeros_like(backgrounds)
            truth[POSITION] = self._scatter(images, labels, stream, add)
            return images, truth
        several, means = labels.ndim > 1, self._means
        images = torch.tensordot(labels, means[1:], 1) if several else means.index_select(0, labels)
        for label, signal in enumerate(self.signals, 1):
            if signal.is_known:
                continue
            chosen = labels[:, label - 1] > 0 if several else labels == label
            if signal.background:
                own = functools.partial(signal.background.sample, self.grid)
                backgrounds.masked_fill_(per_image(chosen, images), 0)
                _add_draws(backgrounds, chosen, own, stream.child("background", label))
            if signal.factors:
                _add_draws(images, chosen, signal.fluctuations, stream.child("signal", label))
            if signal.variants:
                add(images, chosen, signal.variants, stream.child("signal", label))
        return images, truth

    @functools.cached_property
    def _means(self) -> Tensor:
        means = [0 * each.mean if each.variants else each.mean for each in self.signals]
        return torch.stack([0 * means[0], *means]).float()

    @functools.cached_property
    def _movable(self) -> list[Variants]:
        return [signal.as_variants() for signal in self.signals]

    def _scatter(self, images: Tensor, labels: Tensor, stream: Stream, add: Callable) -> Tensor:
        """The positions, [N, axes] or [N, lesions, axes]. Lesions may overlap."""
        assert self.search
        luck, positions = stream.child("number").uniform(len(labels)), []
        for number, chance in enumerate(self.lesions.survival() if self.lesions else [2]):
            at = self.search.draw(len(labels), stream.child(POSITION, number))
            for label, variants in enumerate(self._movable, 1):
                chosen = (labels == label) & (luck < chance)
                corners = variants.corners(len(at), self.search.centre) + at
                add(images, chosen, variants, stream.child("signal", label, number), corners)
            positions.append(torch.where(((labels > 0) & (luck < chance))[:, None], at, math.nan))
        return torch.stack(positions, 1) if self.lesions else positions[0]

    def _add(
        self, images: Tensor, chosen: Tensor, variants: Variants, stream: Stream,
        corners: Tensor | None = None, *, truth: Truth, picks: np.ndarray | None,
    ) -> None:  # fmt: skip
        """A graph cannot count the chosen images, so it draws for all."""
        count = len(images)
        rows = (
            torch.arange(count, device=images.device) if stream.recorded else chosen.nonzero()[:, 0]
        )
        for name in () if self.lesions else variants.values.keys() - truth.keys():
            truth[name] = images.new_full((count,), math.nan)
        if not len(rows):
            return
        if self.stock is None or picks is None:
            patches, values = variants.draw(len(rows), stream)
        else:
            patches, values = self.stock[torch.from_numpy(picks).to(rows.device)[rows]], {}
        corners = variants.corners(count) if corners is None else corners
        add_patches(images, patches * per_image(chosen[rows], patches), corners[rows], rows)
        for name in values.keys() & truth.keys():
            truth[name][rows] = torch.where(chosen[rows], values[name].float(), truth[name][rows])


def movable(signal: Signal, model: SignalModel, grid: Grid, background: Background) -> Signal:
    """If the edges cut a signal at the centre, it is made again on a larger grid, since a search
    may move those parts into view."""
    patch = signal.as_variants()
    each = zip(patch.corner, patch.patches.shape[1:], grid.size, strict=True)
    if not patch.complete or all(0 < first < n - side for first, side, n in each):
        return signal
    large = dataclasses.replace(grid, size=tuple(2 * n + 1 for n in grid.size))
    whole = model.place(large, (grid.size,), background)[0].as_variants()
    corner = tuple(x - n + n // 2 for x, n in zip(whole.corner, grid.size, strict=True))
    whole = dataclasses.replace(whole, corner=corner)
    return (
        Signal.of(whole, grid.size) if signal.variants else dataclasses.replace(signal, uncut=whole)
    )


def _add_draws(
    images: Tensor, chosen: Tensor, draw: Callable[[int, Stream], Tensor], stream: Stream
) -> None:
    """Add a draw to each chosen image. A graph cannot count them, so it draws for all."""
    if stream.recorded:
        images.addcmul_(draw(len(images), stream), per_image(chosen.float(), images))
    elif len(rows := chosen.nonzero()[:, 0]):
        images.index_add_(0, rows, draw(len(rows), stream))
