"""Which images are not independent: as a user declares, and as the images themselves show."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from data_gen.io import similarity
from data_gen.io.image_set import ImageSet
from data_gen.split import Relations

GROUPINGS = ("pairs", "files", "none")  # what `groups` can be besides a table
MIN_BLOCKS = 5  # of a class
NEGLIGIBLE = 0.1  # a correlation, or an addition to the variance of a mean
BLOCK_BIAS = 0.1  # the share of a mean's variance that blocks may miss, at their edges
DRIFT_SDS = 3.3
OTHER_SCAN = 2**40  # as a distance in slices


def declared_links(images: ImageSet, given: Any) -> dict[str, np.ndarray]:
    """A key for each image, for each reason to hold those of one key related."""
    stacks, keys = images.stacks, {"are exact copies": images.checksums}
    if isinstance(given, str) and given == "files":
        names = [
            np.array([p.path.name for p in s.parts])[s.part_numbers(np.arange(len(s)))]
            for s in stacks
        ]
        keys["come from files of one name"] = np.concatenate(names)
    elif given is not None and not (isinstance(given, str) and given in GROUPINGS):
        from data_gen.io.annotations import read_groups  # polars is slow to import

        keys["are grouped by the table"] = read_groups(given, stacks)
    return keys


def find_relations(
    images: ImageSet, rows: np.ndarray, labels: np.ndarray, given: Any
) -> tuple[Relations, list[str]]:
    """The relations among some of the images, and a note on each kind."""
    keyword, count = given if isinstance(given, str) else None, len(rows)
    links = {why: alike(keys[rows]) for why, keys in declared_links(images, given).items()}
    features = (
        []
        if keyword == "none"
        else [*similarity.bands(images.cosines[rows], images.sketches[rows, 0], labels)]
    )
    steps = (similarity.step_between(band, labels) for band in features if labels.any())
    step = 0 if keyword == "pairs" else next((s for s in steps if s is not None), None)
    declared = groups_of(count, links.values())
    shifted = rows - (labels > 0) * len(images.stacks[0])
    if step is not None and np.isin(declared[labels > 0], declared[labels == 0]).mean() > 0.5:
        # Declared patients make the classes alike at any small step. Their groups have that.
        first, second = declared[alike(shifted + (labels > 0) * step)]
        step = step if (first == second).all() else None
    position = shifted + (labels > 0) * (OTHER_SCAN if step is None else step)
    if step is not None:
        links["are matched absent/present pairs"] = alike(position)

    known, notes = groups_of(count, links.values()), []
    profiles = [similarity.serial_correlations(band, labels, known) for band in features]
    # The band that most surely shows the most, since the highest is often just the noisiest.
    profile = max(
        profiles, key=lambda x: (x[0] - 2 * x[1]).clip(0).sum(), default=np.zeros((1, 1))
    )[0]
    profile = profile * (2 * profile.sum() > NEGLIGIBLE)
    gap, reach = (np.flatnonzero(np.append(1, profile) > least)[-1] for least in (NEGLIGIBLE, 0.02))
    if reach:
        notes.append(
            f"Neighbouring images correlate by {profile.max():.2f}, as slices of one scan do."
            + f" The {gap} on either side of those held out are not learned from." * bool(gap)
        )
    found = [similarity.matches(band, position, reach) for band in features]
    links["share their noise or background"] = np.concatenate([similarity.NO_LINKS, *found], axis=1)
    before_blocks = groups_of(count, links.values())
    if reach:
        sequences = labels if step is None else 0 * labels
        links["are counted in runs of neighbours"] = alike(
            blocks(position, sequences, profile, before_blocks)
        )

    groups = np.arange(count)
    for used, reason in enumerate(links, 1):
        earlier, groups = groups, groups_of(count, list(links.values())[:used])
        if groups.max() < earlier.max():
            notes.append(f"Images {reason}, which leaves {groups.max() + 1:,} independent groups.")
    effect = (1 + 2 * profile.sum()) * _design_effect(features, before_blocks, labels)
    return Relations(groups, position, int(gap), effect), notes


def blocks(
    position: np.ndarray, labels: np.ndarray, correlations: np.ndarray, groups: np.ndarray
) -> np.ndarray:
    """A number for each run of neighbours in a class, long enough to be nearly independent."""
    lags = np.arange(1, len(correlations) + 1)
    length = math.ceil(2 * (lags @ correlations) / (1 + 2 * correlations.sum()) / BLOCK_BIAS)
    numbers, starts = np.zeros(len(labels), int), _run_starts(position, groups, labels)
    for label in np.unique(labels):
        ranks = np.unique(starts[labels == label], return_inverse=True)[1]
        count = max(MIN_BLOCKS, len(np.unique(position[labels == label])) // max(1, length))
        numbers[labels == label] = label * len(labels) + ranks * count // (ranks.max() + 1)
    return numbers


def _run_starts(position: np.ndarray, groups: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Each image's position, or its group's first if that is one unbroken run. A block that cut
    such a group would be joined to the next, and so on until one was left."""
    cells = np.unique(2 * groups + (labels > 0), return_inverse=True)[1]
    first, last = np.full(cells.max() + 1, position.max()), np.full(cells.max() + 1, position.min())
    np.minimum.at(first, cells, position)
    np.maximum.at(last, cells, position)
    return np.where((last - first < np.bincount(cells))[cells], first[cells], position)


def with_drift(groups: np.ndarray, labels: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """The groups, joined in runs of neighbours if an observer's scores drift along the images.

    A drift in one direction barely shows in the images, but an observer may look just that way.
    """
    ranks = [scores[labels == j].argsort().argsort() for j in np.unique(labels)]
    ranks = [(each - each.mean()) / (each.std() + 1e-9) for each in ranks]
    tied = len(np.unique(scores)) < len(scores) / 2
    if tied or len(np.unique(2 * groups + (labels > 0))) < len(groups):
        return groups
    lags = range(1, min(similarity.MAX_LAG, min(map(len, ranks))))
    correlations = np.array([sum(x[lag:] @ x[:-lag] for x in ranks) for lag in lags]) / len(labels)
    if correlations[:5].mean() * math.sqrt(min(5, len(lags)) * len(labels)) < DRIFT_SDS:
        return groups
    runs = blocks(
        np.arange(len(labels)), labels, np.minimum.accumulate(correlations.clip(0)), groups
    )
    joined = groups_of(len(groups), [alike(groups), alike(runs)])
    return joined if joined.max() + 1 >= MIN_BLOCKS else groups


def alike(keys: np.ndarray) -> np.ndarray:
    """Links [2, n] from each image to the first one with the same key."""
    _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
    return np.stack([np.arange(len(keys)), first[inverse]])


def groups_of(count: int, links: Iterable[np.ndarray]) -> np.ndarray:
    """A number for each image, shared by all that any chain of links joins."""
    ends = np.concatenate(list(links), axis=1)
    graph = coo_array((np.ones(ends.shape[1], bool), tuple(ends)), (count, count))
    return connected_components(graph, directed=False)[1]


def _design_effect(features: list[np.ndarray], groups: np.ndarray, labels: np.ndarray) -> float:
    """How much the groups add to the variance of a class's mean, in the band where that is most."""
    cells = np.unique(2 * groups + (labels > 0), return_inverse=True)[1]
    if not features or cells.max() + 1 == len(cells):
        return float(np.bincount(cells)[cells].mean())
    adder = coo_array((np.ones(len(cells)), (cells, np.arange(len(cells)))))
    flat = (band.reshape(len(cells), -1) for band in features)
    ratio = max(np.square(adder @ x).sum() / (np.square(x).sum() + 1e-30) for x in flat)
    return max(1.0, float(ratio) / max(0.5, 1 - 2 / (cells.max() + 1)))
