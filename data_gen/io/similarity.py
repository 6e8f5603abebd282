"""How alike images are beyond chance: as neighbours along a scan, or as pairs in any order.

Images are compared by features, in bands: shared anatomy shows in the few lowest cosines, and
shared noise in all of them and in single pixels.
"""

import itertools
import math
from collections.abc import Iterator

import numpy as np
from scipy.special import ndtr, ndtri

BANDS = (4, 8, 16)  # cosines along each axis
MAX_COMPARED = 512  # images of a class, to look for a pattern
MAX_LAG = 64
CLEAR = 4.5  # standard deviations, for a mean over many pairs
FALSE_ALARM, FALSE_SHARE = 1e-4, 0.02  # the chance of any link, and then the share of wrong ones
DRIFT_VARIANCE = 3.0  # times that of one feature
NEAR_BITS = 10  # of 64, which unrelated images come within once in 10⁸ times
NO_LINKS = np.empty((2, 0), int)


def bands(cosines: np.ndarray, pixels: np.ndarray, labels: np.ndarray) -> Iterator[np.ndarray]:
    """Each band's standardised features: cosines as [N, rows, columns], and pixels as [N, 1, n]."""
    for side in sorted({min(side, max(cosines.shape[1:])) for side in BANDS}):
        band = cosines[:, :side, :side]
        yield _without_drift(band.reshape(len(band), -1), labels).reshape(band.shape)
    yield _without_drift(pixels, labels)[:, None]


def serial_correlations(features: np.ndarray, labels: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """The correlation at lags 1, 2, … between images of different groups, and its standard error.

    It comes from the variogram, which unlike a covariance needs no mean: that of a short scan is
    itself correlated with every image.
    """
    lags, distances = [], []
    for side in np.unique(labels > 0):
        rows = ((labels > 0) == side).nonzero()[0][:MAX_COMPARED]
        similar = _unit(features[rows]) @ _unit(features[rows]).T
        first, second = np.triu(groups[rows, None] != groups[rows], 1).nonzero()
        lags.append(second - first)
        distances.append(1 - similar[first, second])
    lag, distance = np.concatenate(lags), np.concatenate(distances)
    counts = np.bincount(lag, minlength=3)[1 : MAX_LAG + 1]
    if len(lag) < 10 or not distance.std():
        return np.zeros((2, len(counts)))
    means = np.bincount(lag, distance, 3)[1 : MAX_LAG + 1] / counts.clip(1)
    far = lag >= np.quantile(lag, 0.6)
    sill = level = distance[far].mean()
    errors = distance[far].std() * np.sqrt(1 / counts.clip(1) + 1 / far.sum())
    clear = (counts > 0) & (sill - means > CLEAR * errors)
    clear[max(3, lag.max() // 3) :] = False  # the few pairs that far apart are not independent
    for _ in range(8 * int(clear[0])):  # in a short scan even the farthest images are alike
        sill = level / (1 - np.mean(min(0.9, 1 - means[0] / sill) ** lag[far]))
    correlations = (1 - means / sill) * (counts > 0) * (sill - means > errors)
    # Scans that take turns, as repeats at each position do, are alike at longer lags only.
    fading = np.minimum.accumulate(correlations) * clear[0]
    return np.stack([np.maximum(correlations * clear, fading), errors / sill])


def step_between(features: np.ndarray, labels: np.ndarray) -> int | None:
    """The shift s for which image n with a signal is like image n + s without one, if any."""
    absent, present = (_unit(features[side][:MAX_COMPARED]) for side in (labels == 0, labels > 0))
    similar = present @ absent.T
    reach = min(MAX_LAG, min(similar.shape) // 2)
    lines = {s: similar.diagonal(s) for s in range(-reach, reach + 1)}
    # Neighbours along a line are correlated if slices are, which widens the spread of its mean.
    memory = (similar[1:, 1:] * similar[:-1, :-1]).mean() / (np.square(similar).mean() + 1e-30)
    spread = (similar.std() + 1e-30) * math.sqrt(
        (1 + max(0, memory)) / max(0.02, 1 - max(0, memory))
    )
    z = {s: line.mean() * math.sqrt(len(line)) / spread for s, line in lines.items()}
    best = max(z, key=lambda s: z[s])
    scatter = np.median(np.abs([*z.values()])) / 0.6745 if len(z) > 20 else 1  # as copies add
    if z[best] <= CLEAR * max(1, scatter):
        return None
    return 0 if z[0] > z[best] - 3 else best  # what neighbours share is seen at any small shift


def matches(features: np.ndarray, positions: np.ndarray, gap: int) -> np.ndarray:
    """Links [2, n] between images that are too alike for chance, also if mirrored or turned.
    Neighbours within the gap are known to be alike, and are passed over."""
    unit, count = _unit(features), len(features)
    turned = [_unit(each) for each in _symmetries(features)]
    probes = np.arange(count)[:: max(1, count // MAX_COMPARED)]

    def best(rows: np.ndarray) -> np.ndarray:
        similar = unit[rows] @ unit.T
        for each in turned[1:]:
            np.maximum(similar, each[rows] @ unit.T, out=similar)
        near = positions[rows, None]
        similar[(near - gap <= positions) & (positions <= near + gap)] = 0
        return similar

    # Smooth images have few degrees of freedom, so chance is measured, and not assumed.
    typical = np.abs(unit[probes] @ unit[probes].T)[np.triu_indices(len(probes), 1)]
    spread = max(
        np.arctanh(min(0.999, np.quantile(typical, 0.85))) / 1.44, (unit.shape[1] + 1) ** -0.5
    )
    tests = len(turned) * count
    sure = np.tanh(-ndtri(FALSE_ALARM / (tests * count)) * 1.1 * spread)
    if not any(best(rows).max() > sure for rows in _in_blocks(probes, count)):
        return NO_LINKS
    found = []
    for rows in _in_blocks(np.arange(count), count):
        others = (similar := best(rows)).argmax(1)
        many = np.stack((similar > sure).nonzero())
        many = many[:, np.unique(many[1], return_index=True)[1]]  # one link to each is enough
        found.append((rows, others, similar[np.arange(len(rows)), others], rows[many[0]], many[1]))
    rows, others, heights, *certain = map(np.concatenate, zip(*found, strict=True))
    # Once there are matches, weaker best matches are likely real too (Benjamini and Hochberg).
    chances = tests * ndtr(-np.arctanh(heights.clip(0, 1 - 1e-6)) / spread)
    ordered = np.sort(chances)
    likely = chances <= ordered[ordered <= FALSE_SHARE * np.arange(1, count + 1) / count].max(
        initial=0
    )
    return np.concatenate([np.stack([rows[likely], others[likely]]), np.stack(certain)], axis=1)


def marks(checksums: np.ndarray, cosines: np.ndarray) -> np.ndarray:
    """Two words an image, by which it is known again: its checksum, and the signs of its lowest
    cosines, which survive rounding, scaling and mild filters."""
    low = cosines[:, :8, :8].reshape(len(cosines), -1)
    bits = (low > np.median(low, axis=0)).astype(np.uint64)
    return np.stack([checksums, bits @ (1 << np.arange(low.shape[1], dtype=np.uint64))], axis=1)


def overlap(known: np.ndarray, new: np.ndarray) -> bool:
    """Whether any new image is a known one, or many are like a known one and no other."""
    if not len(known) or np.isin(new[:, 0], known[:, 0]).any():
        return bool(len(known))
    probes = new[:: max(1, len(new) // MAX_COMPARED), 1]
    near = [
        np.array([np.count_nonzero(np.bitwise_count(x ^ each[:, 1]) <= NEAR_BITS) for x in probes])
        for each in (known, new)
    ]
    return bool(np.mean((near[0] > 0) & (near[1] == 1)) > 0.05 + 2 * np.mean(near[1] > 1))


def _in_blocks(rows: np.ndarray, count: int) -> list[np.ndarray]:
    return np.array_split(rows, min(len(rows), 1 + len(rows) * count // 2**20))


def _symmetries(features: np.ndarray) -> Iterator[np.ndarray]:
    """Mirroring an image changes the sign of its odd cosines, and turning it also swaps axes."""
    _, rows, columns = features.shape
    if rows == 1:
        yield features
        return
    for down, across in itertools.product((1, -1), repeat=2):
        signs = np.outer(down ** np.arange(rows), across ** np.arange(columns)).astype(np.float32)
        yield from [features * signs, (features * signs).swapaxes(1, 2)][: 1 + (rows == columns)]


def _without_drift(values: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Standardised within each class, less the few directions in which gain, offset or motion
    vary. Unlike a scan's slowly varying noise, those recur in the other class, or far along."""
    values, thirds = values.astype(np.float64), np.zeros(len(labels), int)
    for label in np.unique(labels):
        rows = (labels == label).nonzero()[0]
        values[rows] -= values[rows].mean(axis=0)
        thirds[rows] = 3 * np.arange(len(rows)) // len(rows)
    some = slice(None, None, max(1, len(values) // MAX_COMPARED))
    sides = [(labels == 0, labels > 0)] * int(labels.any())
    sides += [(thirds == 0, thirds == 2)] * (len(labels) >= 2 * MAX_LAG)
    for _ in range(min(6, 1 + len(values) // 5)):
        spreads = values.std(axis=0)
        values /= np.maximum(spreads, 1e-3 * np.quantile(spreads, 0.9) + 1e-300)
        pairs = ([values[some][side[some]] for side in each] for each in sides)
        if all((b @ _leading(a)).var() < DRIFT_VARIANCE for x in pairs for a, b in (x, x[::-1])):
            break
        direction = _leading(values[some])
        values -= np.outer(values @ direction, direction)
    return values.astype(np.float32)


def _leading(rows: np.ndarray) -> np.ndarray:
    """Nearly the first principal direction, where one stands out."""
    rows = rows - rows.mean(axis=0)
    direction = rows[np.square(rows).sum(axis=1).argmax()]
    for _ in range(6):
        direction = rows.T @ (rows @ direction)
        direction /= np.linalg.norm(direction) + 1e-300
    return direction


def _unit(features: np.ndarray) -> np.ndarray:
    flat = features.reshape(len(features), -1)
    return flat / np.linalg.norm(flat, axis=1, keepdims=True).clip(1e-15)
