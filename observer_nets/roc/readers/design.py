"""Who read which cases in which modality."""

import functools
import re
from collections.abc import Collection, Iterable, Mapping

import numpy as np

from data_gen.errors import InputError
from observer_nets.roc.readers.figures import Reading
from observer_nets.roc.sampling import joined_groups

MOSTLY = 0.8  # of the possible reads. With fewer, the gaps are the design and not accidents
MANY_READERS, READERS_VARY, CASES_VARY = 20, 0.07, 0.2  # how far from even a large design may be


def in_order(names: Iterable[str]) -> list[str]:
    """Sorted as people would: reader 2 comes before reader 10."""
    padded = functools.partial(re.sub, r"\d+", lambda digits: digits[0].zfill(20))
    return sorted(set(names), key=lambda name: (padded(name.lower()), name))


class Design:
    """Readings are numbered by modality and then reader. A modality with one reader stands for
    itself, and comes after the others; algorithms come last."""

    def __init__(
        self, readings: Mapping[tuple[str, str], Reading], algorithms: Collection[str] = ()
    ) -> None:
        names = in_order(modality for modality, _ in readings)
        self.readers = {m: in_order(r for own, r in readings if own == m) for m in names}
        kind = {m: 2 if m in algorithms else int(len(self.readers[m]) == 1) for m in names}
        self.modalities = sorted(names, key=kind.__getitem__)
        self.keys = [(m, reader) for m in self.modalities for reader in self.readers[m]]
        self.modality = np.array([self.modalities.index(m) for m, _ in self.keys])
        self.counts = np.bincount(self.modality)  # of readers, in each modality
        # The readings that are a sample of readers; or failing that, those of single readers.
        self.panel = np.array([kind[m] == min(kind.values()) for m, _ in self.keys])
        self.alone = self.counts[self.modality] == 1
        who = np.array([reader for _, reader in self.keys])
        self.reader = np.unique(who, return_inverse=True)[1]
        if not self.alone.all():
            self.reader[self.alone] = len(who) + np.arange(self.alone.sum())
        self.same_reader = self.reader[:, None] == self.reader

        ordered = [readings[key] for key in self.keys]
        ids = [reading.case for reading in ordered]
        if any(each is None for each in ids):
            if len({len(reading.present) for reading in ordered}) > 1:
                raise InputError("readings of different cases must all name them, by `case`")
            ids = [np.arange(len(ordered[0].present))] * len(ordered)
        self.places = _places(ids)  # of each reading's cases, among all
        size = max(places.max() for places in self.places) + 1
        self.read, self.present = np.zeros((len(ids), size), bool), np.zeros(size, bool)
        for read, places, reading in zip(self.read, self.places, ordered, strict=True):
            read[places] = True
            self.present[places[reading.present]] = True
        groupings = []
        for key, read, places, reading in zip(
            self.keys, self.read, self.places, ordered, strict=True
        ):
            if np.count_nonzero(read) < len(places):
                raise InputError(f"reader {key[1]!r} has a case twice in {key[0]!r}")
            if (self.present[places] != reading.present).any():
                raise InputError(f"reader {key[1]!r} in {key[0]!r} gives a case another truth")
            if reading.group is not None:
                groupings.append(group := np.arange(size))
                group[places] = size + np.unique(reading.group, return_inverse=True)[1]
        self.group = (
            functools.reduce(lambda *two: joined_groups(two), groupings) if groupings else None
        )

    @functools.cached_property
    def same_readers(self) -> bool:
        """Whether each reader of the panel read in each of its modalities."""
        reader, modality = self.reader[self.panel], self.modality[self.panel]
        return len(set(reader)) * len(set(modality)) == len(reader)

    @functools.cached_property
    def crossed(self) -> bool:
        return self.same_readers and bool(self.read.all())

    @property
    def nearly_crossed(self) -> bool:
        return self.same_readers and bool(self.read.mean(axis=1).min() >= MOSTLY)

    @functools.cached_property
    def even(self) -> bool:
        """Whether the readers, and the cases of a class, have like shares of the pairs of cases.
        A U-statistic's variance is a small difference of two means that weight them differently.
        With unlike shares that difference is mostly noise, and more so with few readers."""
        absent, present = (self.read[:, side] for side in (~self.present, self.present))
        own = self.modality == np.arange(len(self.counts))[:, None]
        absents, presents = own * absent.sum(axis=1), own * present.sum(axis=1)
        readers = (absents * presents) @ (self.reader[:, None] == np.unique(self.reader))
        room = min(1, self.counts[self.modality[self.panel]].min() / MANY_READERS) ** 2
        return all(
            _variation(pairs) <= most * room + 1e-6
            for pairs, most in (
                (readers, READERS_VARY),
                (presents @ absent, CASES_VARY),
                (absents @ present, CASES_VARY),
            )
        )

    @functools.cached_property
    def description(self) -> str:
        if self.crossed:
            return "fully crossed"
        read = self.read[self.panel].astype(np.float32)
        same_reader = self.same_reader[np.ix_(self.panel, self.panel)]
        modality = self.modality[self.panel]
        same_modality, common = modality[:, None] == modality, read @ read.T
        shared = common > 0
        words = []
        if not self.same_readers:
            nested = same_reader.sum() == len(read)
            words.append("readers nested in modalities" if nested else "readers partly shared")
        if not same_modality.all() and not shared[~same_modality].any():
            words.append("cases nested in modalities")
        # Readings that are linked by most of their cases form a block, full but for missing reads.
        linked = 2 * common > np.minimum.outer(common.diagonal(), common.diagonal())
        while (linked != (wider := linked @ linked)).any():
            linked = wider
        blocks = np.unique(linked, axis=0)
        groups = max(blocks[:, modality == each].any(axis=1).sum() for each in set(modality))
        if groups > 1 and not shared[same_modality & ~same_reader].any():
            words.append("cases nested in readers")
        elif groups > 1:
            words.append(f"split-plot, with {groups} groups of readers")
        possible = sum(block.sum() * read[block].any(axis=0).sum() for block in blocks)
        possible += (~self.panel).sum() * read.shape[1]
        missing = int(possible - np.count_nonzero(self.read))
        if missing > (1 - MOSTLY) * possible or common[~linked].sum() > 0.1 * common[linked].sum():
            return ", ".join([*words, "cases partly shared"])
        gaps = [f"with {missing:,} of {possible:,} reads missing"] if missing else []
        return ", ".join([*(words or ["crossed"]), *gaps])


def _variation(pairs: np.ndarray) -> float:
    """Of [modality, reader or case]: the greatest coefficient of variation of one modality's
    shares, over the pairs of the same modality or of another."""
    shares = pairs / pairs.sum(axis=1, keepdims=True)
    variance = shares @ np.square(shares).T - np.square(shares @ shares.T)
    return float((np.sqrt(variance.clip(0)) / np.square(shares).sum(axis=1)).max())


def _places(ids: list) -> list[np.ndarray]:
    if all(np.array_equal(each, ids[0]) for each in ids):
        return [np.unique(ids[0], return_inverse=True)[1]] * len(ids)
    cases = np.unique(np.concatenate(ids))
    return [cases.searchsorted(each) for each in ids]
