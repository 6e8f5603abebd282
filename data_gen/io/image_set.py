"""Stacks of images, checked once and then served as float32, from memory or from disk."""

import hashlib
import math
import warnings
from collections import deque
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from data_gen.axes import along_axes, projected
from data_gen.errors import InputError
from data_gen.io.layout import Window
from data_gen.io.stack import Stack
from data_gen.kernels.fingerprints import fingerprints
from data_gen.spectrum import cosine_basis

PIXELS_KEPT = 2**28  # a gibibyte; beyond it, images are read again at each use
PIXELS_AT_ONCE = 2**23
SKETCH_PIXELS, COSINES = 192, 16  # the latter along each axis
WIDEST_GAP = 4  # unwanted images that are cheaper to read than to skip
HIGH_LEVEL = 100  # standard deviations, beyond which float32 sums would lose the detail


class ImageSet:
    """The stacks' images in turn, cut to a window and less `level`.

    `sketches` holds a few pixels of each and their neighbours, [N, 2, pixels], and `cosines` its
    lowest frequencies in the plane, summed over any slices and channels.
    """

    def __init__(
        self, stacks: Sequence[Stack], window: Window = (), levelled: bool = False
    ) -> None:
        for stack in stacks[1:]:
            stacks[0].require_size(stack.size, stack.parts[0].path)
        self.stacks, self._window = stacks, window
        self._starts = np.cumsum([0, *map(len, stacks)])
        first = stacks[0].read(0, 1, window).astype(np.float64)
        self.size, self.level = first.shape[1:], 0.0
        self.space = self.size[-len(stacks[0].space) :]
        if levelled and np.isfinite(first).all() and abs(first.mean()) > HIGH_LEVEL * first.std():
            self.level = float(np.float32(first.mean()))
        pixels = math.prod(self.size)
        self._at_once = max(1, PIXELS_AT_ONCE // math.prod(stacks[0].size))
        self._kept: np.ndarray | None = None
        self._projected = deque[tuple[Tensor, Tensor]](maxlen=4)
        self._amounts, self._patterns = torch.zeros(len(self), 0), torch.zeros(0, pixels)
        mapped = all(len(stack.parts) == 1 and stack.parts[0].lazy.mapped for stack in stacks)
        keep = not mapped and len(self) * pixels <= PIXELS_KEPT
        kept = np.empty((len(self) * keep, *self.size), np.float32)

        spots = np.random.default_rng(0).permutation(pixels - 1)[:SKETCH_PIXELS]
        self._spots = spots = np.sort(spots) + np.array([[0], [1]])
        self.checksums = np.empty(len(self), np.uint64)
        self.sketches = np.empty((len(self), *spots.shape), np.float32)
        lowest = (min(n, COSINES) for n in self.size[-2:])
        self.cosines = np.empty((len(self), *lowest), np.float32)
        for rows, chunk in self.chunks():
            images = chunk.numpy()
            self.checksums[rows], finite = fingerprints(images)
            if not finite.all():
                where = self.describe(rows.start + int(finite.argmin()))
                raise InputError(f"{where} has a pixel that is NaN or infinite")
            self.sketches[rows] = images.reshape(len(images), -1).take(spots, axis=1)
            self.cosines[rows] = self.cosines_of(chunk)
            if keep:
                kept[rows] = images
        self._kept = kept if keep else None
        self.digest = hashlib.sha256(self.checksums.astype("<u8").data).hexdigest()[:16]

    def __len__(self) -> int:
        return int(self._starts[-1])

    def __getitem__(self, rows: Tensor | np.ndarray) -> Tensor:
        """A copy of any images, in any order."""
        wanted = np.asarray(rows.cpu() if isinstance(rows, Tensor) else rows)
        images = self._as_read(wanted)
        if len(self._patterns):
            images.flatten(1).addmm_(self._amounts[wanted], self._patterns, alpha=-1)
        return images

    def cosines_of(self, images: Tensor) -> Tensor:
        planes = images.flatten(1, -3).sum(1) if images.ndim > 3 else images
        return along_axes(planes, [cosine_basis(n, images)[:COSINES] for n in self.size[-2:]])

    def subtract(self, amounts: Tensor, patterns: Tensor) -> None:
        """From now on, each image is less its own amounts [N, D] of some patterns [D, *size]."""
        self._amounts, self._patterns = amounts.float(), patterns.float().flatten(1)
        self.cosines -= torch.tensordot(amounts, self.cosines_of(patterns), 1).numpy()
        self.sketches -= torch.tensordot(amounts, patterns.flatten(1)[:, self._spots], 1).numpy()

    def _as_read(self, wanted: np.ndarray) -> Tensor:
        if self._kept is not None:
            return torch.from_numpy(self._kept).index_select(0, torch.from_numpy(wanted))
        images, order = np.empty((len(wanted), *self.size), np.float32), wanted.argsort()
        ordered = wanted[order]
        breaks = (np.diff(ordered) > WIDEST_GAP) | (np.diff(ordered // self._at_once) > 0)
        for run in np.split(order, breaks.nonzero()[0] + 1) if len(wanted) else ():
            start = wanted[run[0]]
            read = self._read(start, wanted[run[-1]] + 1)
            picks = wanted[run] - start
            images[run] = read if np.array_equal(picks, range(len(read))) else read[picks]
        return torch.from_numpy(images)

    def project(self, templates: Tensor) -> Tensor:
        """Every image's inner product with flat templates. The last results are kept, since each
        class and fold asks for the same."""
        templates = templates.float().cpu()
        outputs = next((found for own, found in self._projected if own.equal(templates)), None)
        if outputs is None:
            outputs = torch.cat([projected(chunk, templates) for _, chunk in self.chunks()])
            self._projected.append((templates, outputs))
        return outputs - self._amounts @ projected(self._patterns, templates)

    def total(self, rows: Tensor) -> Tensor:
        """The float64 sum of some images, of which none is copied."""
        weights = torch.bincount(rows, minlength=len(self)).float()
        total = -(weights @ self._amounts).double() @ self._patterns.double()
        for part, chunk in self.chunks(weights):
            for own, images in zip(weights[part].split(256), chunk.split(256), strict=True):
                total += own @ images.flatten(1)  # few at a time, to round little
        return total.view(self.size)

    def blank(self) -> np.ndarray:
        """A mask of the images with one value throughout, where the others show noise."""
        detail = (self.sketches[:, 0] != self.sketches[:, 1]).mean(axis=1)
        rows = (np.ptp(self.sketches, axis=(1, 2)) == 0).nonzero()[0]
        mask = np.zeros(len(self), bool)
        if all(np.median(each) > 0.2 for each in np.split(detail, self._starts[1:-1])):
            mask[rows] = [not self[row[None]].diff(dim=-2).any() for row in map(np.asarray, rows)]
        return mask

    def keep_in_memory(self) -> None:
        """Worth it before many reads of scattered images, if they fit."""
        if self._kept is None and len(self) * math.prod(self.size) <= PIXELS_KEPT:
            self._kept = self._as_read(np.arange(len(self))).numpy()

    def chunks(self, wanted: Tensor | None = None) -> Iterator[tuple[slice, Tensor]]:
        """All images as read, in order, or the chunks with any that are `wanted`. These may be
        views of a file, so must not be changed."""
        for begin, end in zip(self._starts[:-1], self._starts[1:], strict=True):
            for start in range(begin, end, self._at_once):
                rows = slice(start, min(start + self._at_once, end))
                if wanted is not None and not wanted[rows].any():
                    continue
                images = self._read(start, rows.stop) if self._kept is None else self._kept[rows]
                with warnings.catch_warnings(action="ignore"):  # that it is read-only
                    chunk = torch.from_numpy(images)
                yield rows, chunk

    def describe(self, image: int) -> str:
        at = int(self._starts.searchsorted(image, "right")) - 1
        return self.stacks[at].describe(image - self._starts[at])

    def _read(self, start: int, stop: int) -> np.ndarray:
        pieces = [
            stack.read(max(0, start - first), min(len(stack), stop - first), self._window)
            for stack, first in zip(self.stacks, self._starts, strict=False)
            if start < first + len(stack) and first < stop
        ]
        values = pieces[0] if len(pieces) == 1 else np.concatenate(pieces)
        if self.level:
            values = values - np.float32(self.level)
        with np.errstate(over="ignore"):
            return np.ascontiguousarray(values, np.float32)


class Selection:
    """Some of a set's images, each less a correction that depends on its class."""

    def __init__(self, images: ImageSet, rows: np.ndarray, labels: np.ndarray) -> None:
        self._images, self._rows, self._labels = images, torch.tensor(rows), torch.tensor(labels)
        self.corrections = torch.zeros(labels.max() + 1, *images.size)
        self.keep_in_memory = images.keep_in_memory

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, rows: Tensor) -> Tensor:
        images = self._images[self._rows[rows]]
        corrected = self.corrections.count_nonzero()
        return images.sub_(self.corrections[self._labels[rows]]) if corrected else images

    def total(self, rows: Tensor) -> Tensor:
        counts = torch.bincount(self._labels[rows], minlength=len(self.corrections)).double()
        corrections = torch.tensordot(counts, self.corrections.double(), 1)
        return self._images.total(self._rows[rows]) - corrections

    def project(self, templates: Tensor) -> Tensor:
        outputs = self._images.project(templates)[self._rows]
        if self.corrections.count_nonzero():
            outputs -= projected(self.corrections, templates.float().cpu())[self._labels]
        return outputs
