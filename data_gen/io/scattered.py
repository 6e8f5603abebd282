"""The split of stored backgrounds in runs of format versions 2 and 3, which must keep it: their
test images are the ones that they did not train on. It scatters neighbouring images."""

import numpy as np

PROBES = 256
BEYOND_CHANCE = 8.0  # standard deviations, for the best of billions of pairs
MIN_DETAILS = 24


def scattered_folds(groups: np.ndarray, count: int) -> np.ndarray:
    sizes = np.bincount(groups)
    return (np.lexsort((np.random.PCG64(0).random_raw(len(sizes)), -sizes)).argsort() % count)[
        groups
    ]


def sharing_detail(sketches: np.ndarray) -> np.ndarray:
    """Links between images with the same noise or fine texture, in whatever order they come."""
    details = sketches[:, 0] - sketches[:, 1]
    details -= details.mean(axis=0)
    details /= np.abs(details).max().clip(1e-37)
    details /= np.linalg.norm(details, axis=1, keepdims=True).clip(1e-15)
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
