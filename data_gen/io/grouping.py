"""Finding images that are not independent, so that no split comes between them."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from data_gen.io.image_set import ImageSet

GROUPINGS = ("pairs", "files", "none")  # what `groups` can be besides a table
PROBES = 256
BEYOND_CHANCE = 8.0  # standard deviations, for the best of billions of pairs
IN_STEP = 4.5  # and for one test of the mean over pairs
MIN_DETAILS = 24


def find_groups(images: ImageSet, labels: np.ndarray, given: Any) -> tuple[np.ndarray, list[str]]:
    """The group of each image, as declared and as noticed, and a note on each kind of link."""
    stacks, keyword = images.stacks, given if isinstance(given, str) else None
    links = {"are exact copies": alike(images.checksums)}
    if keyword == "files":
        names = [
            np.array([p.path.name for p in s.parts])[s.part_numbers(np.arange(len(s)))]
            for s in stacks
        ]
        links["come from files of one name"] = alike(np.concatenate(names))
    elif given is not None and keyword not in GROUPINGS:
        from data_gen.io.annotations import read_groups  # polars is slow to import

        links["are grouped by the table"] = alike(read_groups(given, stacks))
    if keyword != "none":
        links["share their noise or texture"] = sharing_detail(images.sketches, labels)
    if keyword == "pairs" or (
        keyword != "none" and labels.any() and are_in_step(images.sketches, labels)
    ):
        in_class = np.concatenate([np.arange(len(stack)) for stack in stacks])
        links["are matched absent/present pairs"] = alike(in_class)
    groups, notes = np.arange(len(labels)), []
    for used, reason in enumerate(links, 1):
        earlier, groups = groups, groups_of(len(labels), list(links.values())[:used])
        if groups.max() < earlier.max():
            notes.append(f"Images {reason}, which leaves {groups.max() + 1:,} independent groups.")
    return groups, notes


def alike(keys: np.ndarray) -> np.ndarray:
    """Links [2, n] from each image to the first one with the same key."""
    _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
    return np.stack([np.arange(len(keys)), first[inverse]])


def groups_of(count: int, links: Iterable[np.ndarray]) -> np.ndarray:
    """A number for each image, shared by all that any chain of links joins."""
    ends = np.concatenate(list(links), axis=1)
    graph = coo_array((np.ones(ends.shape[1], bool), tuple(ends)), (count, count))
    return connected_components(graph, directed=False)[1]


def sharing_detail(sketches: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Links between images with the same noise or fine texture, in whatever order they come."""
    details = _standardised(sketches[:, 0] - sketches[:, 1], labels)
    spread_over = 1 / np.square(np.square(details)).sum(axis=1).clip(1e-9)  # about n/3, if normal
    details[spread_over < MIN_DETAILS] = 0
    everyone = np.arange(len(details))
    probes = everyone[:: max(1, len(details) // PROBES)]
    # Smooth images have few degrees of freedom, and so can be much alike by chance.
    usable = details[probes][details[probes].any(axis=1)]
    if len(usable) < len(probes) / 2:
        return np.empty((2, 0), int)
    by_chance = np.quantile(np.abs(usable @ usable.T)[np.triu_indices(len(usable), 1)], 0.85) / 1.44
    least = np.clip(BEYOND_CHANCE * max(by_chance, details.shape[1] ** -0.5), 0.5, 0.9999)

    def links(rows: np.ndarray) -> np.ndarray:
        similar = details[rows] @ details.T > least
        similar[np.arange(len(rows)), rows] = False
        found, others = np.divmod(np.flatnonzero(similar), len(details))
        # Among many that are all alike, a link from each to one other is enough.
        kept = np.unique(others, return_index=True)[1]
        return np.stack([rows[found[kept]], others[kept]])

    if not links(probes).size:
        return np.empty((2, 0), int)
    blocks = np.array_split(everyone, 1 + len(details) ** 2 // 2**24)
    return np.concatenate([links(rows) for rows in blocks if len(rows)], axis=1)


def are_in_step(sketches: np.ndarray, labels: np.ndarray) -> bool:
    """Whether the n-th image with a signal resembles the n-th without, more than others do."""
    values = _standardised(sketches[:, 0], labels)
    absent, present = values[labels == 0], values[labels > 0]
    count = min(len(absent), len(present), 2 * PROBES)
    similarity = absent[:count] @ present[:count].T
    others = similarity[~np.eye(count, dtype=bool)]
    excess = similarity.diagonal().mean() - others.mean()
    return bool(excess > IN_STEP * others.std() / np.sqrt(count))


def _standardised(values: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Less what each class has in common, and of unit length."""
    values = values.copy()
    for label in np.unique(labels):
        values[labels == label] -= values[labels == label].mean(axis=0)
    values /= np.abs(values).max().clip(1e-37)
    return values / np.linalg.norm(values, axis=1, keepdims=True).clip(1e-15)
