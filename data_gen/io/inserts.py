"""Finding a phantom's round inserts: in a noise-free image, or in all scans at once."""

import functools
import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from scipy import fft
from scipy.special import j1, ndtri

from data_gen.io.calibration import edges_of, shadings
from data_gen.io.stack import Stack
from data_gen.split import group_kfold

FALSE_ALARM = 0.015  # for the whole search
SMALLEST, STEP = 2.5, 1.3  # diameters that are tried, in pixels
BLURS = np.array([0.3, 0.5, 0.7, 0.95, 1.25, 1.6, 2.1])  # the edge's standard deviation, in pixels
USUAL_BLUR, BLUR_SPREAD = 0.7, 0.5  # the latter of its logarithm; a faint edge cannot show it
MAX_INSERTS, MAX_READ = 40, 200  # the latter in images of a class
FLOOR = 0.1  # of the largest noise power. Whitening trusts no frequency more than that
MAD = 0.6745  # of a standard normal variable
LUCK = 1.5  # standard errors
ROUND = 0.5  # the share of a difference's energy that a disc must explain
REACH, PEAK, DROP = 12, 6, 4.5  # a move in pixels, and the standard errors that show it


class Insert(NamedTuple):
    """In pixels. `folds` has its row, column and diameter as found without each fold's images."""

    row: float
    column: float
    diameter: float
    contrast: float
    folds: tuple[tuple[float, float, float], ...] = ()
    faint: bool = False  # whether it may have been found only because the noise favoured it


@dataclass
class Pooled:
    """Scans averaged with weights for their noise, in unbroken runs of images."""

    differences: np.ndarray  # present less absent, [runs, rows, columns]
    phantom: np.ndarray  # the mean image without a signal
    scans: np.ndarray  # each one's mean difference

    @classmethod
    def of(cls, scans: Iterable[Sequence[Stack]], runs: int) -> "Pooled":
        """The n-th runs of all scans go together, so that noise that they share shows as noise."""
        differences, phantom, total = np.zeros(1, np.float32), np.zeros(1, np.float32), 0.0
        means = []
        for stacks in scans:
            absent, present = (_run_means(stack, runs) for stack in stacks)
            present -= absent
            means.append(present.mean(0))
            blocks = _binned(present, max(1, min(4, min(present.shape[1:]) // 8))).var(0)
            weight = 1 / float(np.quantile(blocks, 0.7) + 1e-6 * blocks.max() + 1e-30)
            share = weight / (total := total + weight)
            differences = (1 - share) * differences + share * present
            phantom = (1 - share) * phantom + share * absent.mean(0)
        return cls(differences, phantom, np.array(means))

    def levelled(self) -> tuple[np.ndarray, np.ndarray]:
        """The differences without calibration, and a mask of the pixels that can show an insert:
        those with noise, and away from the phantom's own edges, which a slight shift would mark."""
        spread = self.differences.std(0)
        valid = ~self._edges & ((spread > 0) | ~spread.any())
        return self.without_calibration(self.differences, valid), valid

    def without_calibration(self, images: np.ndarray, valid: np.ndarray) -> np.ndarray:
        """As fitted to the valid pixels. The others are zero."""
        used = (self._calibrations * valid).reshape(len(self._calibrations), -1)
        solve = np.linalg.pinv(used.astype(float) @ used.T, hermitian=True).astype(images.dtype)
        flat = (images * valid).reshape(len(images), -1)
        return (flat - flat @ used.T @ solve @ used).reshape(images.shape)

    @functools.cached_property
    def _edges(self) -> np.ndarray:
        return edges_of(torch.from_numpy(smoothed(self.phantom, 1.5)), 2).numpy()

    @functools.cached_property
    def _calibrations(self) -> np.ndarray:
        patterns = [*torch.cat([*shadings(self.phantom.shape, 2).values()]).numpy()]
        if self._edges.mean() > 0.01:  # two scans of a phantom may differ in gain
            smooth = smoothed(self.phantom, 1.5)
            patterns.append((smooth - smooth.mean()) / smooth.std())
        return np.array(patterns, np.float32)


def inserts_in_scans(pooled: Pooled, folds: int) -> list[Insert]:
    """Discs that stand out from the noise, taken away one by one from the clearest."""
    differences, valid = pooled.levelled()
    size, rest = valid.shape, differences.mean(0).astype(float)
    deviations = differences - differences.mean(0)
    variance = smoothed(deviations.var(0), 4) / smoothed(1.0 * valid, 4).clip(0.1)
    if not (valid.any() and variance.max() > 0):
        return []
    # Noise is seldom the same throughout a scan, and is never taken for less than in most of it.
    relative = variance / np.quantile(variance[valid], 0.7).clip(1e-30)
    scale, noisy = np.sqrt(np.maximum(relative, 1)), valid & (relative > 0.6)
    noise = _Noise(deviations / scale.astype(np.float32), (valid * relative.clip(0, 1)).mean())
    diameters = SMALLEST * STEP ** np.arange(math.log(max(1.1, min(size) / 3 / SMALLEST), STEP))
    threshold = -ndtri(FALSE_ALARM / 2 / (4 * valid.sum()))
    (search, spreads), found, open_to = noise.searcher(diameters), list[Insert](), valid.copy()
    left = valid.copy()
    fold_of = np.arange(len(differences)) * folds // len(differences)
    z: np.ndarray | None = None
    for _ in range(4 * MAX_INSERTS):
        if z is None:
            fits = np.abs(search(rest / scale))
            # Slices that are alike leave more noise in their mean than their scatter shows.
            # Few large discs fit in an image, so their median is believed only beyond its error.
            seen = np.median(fits[:, noisy][:, ::3], axis=1) / MAD / spreads
            excess = np.maximum(seen / (1 + diameters / noisy.sum() ** 0.5), max(1, seen[0]))
            z = (fits / (spreads * excess)[:, None, None]).max(0)
        if not (open_to & (z > threshold)).any() or len(found) == MAX_INSERTS:
            break
        at = np.unravel_index((fits.max(0) * open_to * (z > threshold)).argmax(), size)
        start = float(at[0]), float(at[1]), diameters[fits[:, at[0], at[1]].argmax()]
        patch = _Patch(noise, start, scale[at])
        insert, image, explained = patch.fit(rest, start)
        distances = _distances(size, insert[:2])
        open_to &= (distances > insert.diameter / 2 + 3) & (_distances(size, at) > start[2] / 2)
        if explained > ROUND and valid[distances < insert.diameter / 2 + 1].all():
            others = (rest + deviations[fold_of != n].mean(0) for n in range(folds))
            places = tuple(patch.fit(x, insert[:3])[0][:3] for x in others)
            found.append(insert._replace(folds=places, faint=bool(z[at] < threshold + LUCK)))
            rest[patch.window] -= image
            # A strong insert leaves a rim, and was partly taken for shading. Both hide others.
            left &= distances > insert.diameter / 2 + 3
            rest, z = pooled.without_calibration(rest[None], left)[0], None
    return in_reading_order(found)


def largest_move(pooled: Pooled, found: Sequence[Insert]) -> tuple[float, int, int] | None:
    """How far the clearest insert lies apart in two scans, beyond doubt, and which they are."""
    insert, valid = max(found, key=lambda x: abs(x.contrast) * x.diameter), pooled.levelled()[1]
    distances, peaks = _distances(valid.shape, insert[:2]), []
    for number, scan in enumerate(pooled.without_calibration(pooled.scans, valid)):
        z = smoothed(scan, insert.diameter / 5) * np.sign(insert.contrast)
        at = np.unravel_index(np.where(distances <= REACH, z, -np.inf).argmax(), z.shape)
        beyond = _distances(z.shape, [*map(float, at)]) - insert.diameter
        around = z[valid & (beyond > 0) & (beyond < REACH)]
        if around.any() and (z := (z - around.mean()) / around.std())[at] > PEAK:
            peaks.append((number, at, z))
    moves = (
        (math.dist(here, there), a, b)
        for (a, here, own), (b, there, other) in itertools.combinations(peaks, 2)
        if own[there] < min(own[here] - DROP, 0.8 * own[here])
        and other[here] < min(other[there] - DROP, 0.8 * other[there])
    )
    return max((move for move in moves if move[0] >= 2), default=None)


def inserts_in_signal(image: np.ndarray) -> list[Insert]:
    """The spots of a noise-free image, each measured at half of its height."""
    from scipy.ndimage import label  # slow to import

    rest, found = without_levels(image), list[Insert]()
    least = 0.02 * np.abs(rest).max()
    while np.abs(rest).max() > least and len(found) <= MAX_INSERTS:
        at = np.unravel_index(np.abs(rest).argmax(), rest.shape)
        parts = label(rest / rest[at] >= 0.5)[0]
        spot = np.argwhere(parts == parts[at])
        diameter = 2 * math.sqrt(len(spot) / math.pi)
        near = _distances(rest.shape, spot.mean(0)) < 0.6 * diameter + 1.5
        weights = (rest[near] / rest[at]).clip(0)
        row, column = weights @ np.argwhere(near) / weights.sum()
        diameter = 2 * math.sqrt((2 * weights - 0.5).clip(0, 1).sum() / math.pi)  # between pixels
        found.append(Insert(float(row), float(column), diameter, float(rest[at])))
        # Its tails fall steadily, and end where a neighbour's begin.
        rings = _distances(rest.shape, (row, column)).astype(int)
        profile = np.abs(np.bincount(rings.ravel(), rest.ravel())) / np.bincount(
            rings.ravel()
        ).clip(1)
        ended = (np.diff(profile, append=np.inf) >= 0) & (np.arange(len(profile)) > diameter / 2)
        rest[(rings <= ended.argmax()) | (parts == parts[at])] = 0
    return in_reading_order(found)


def without_levels(image: np.ndarray) -> np.ndarray:
    """A noise-free image of a whole phantom as a signal: less its water and its air, and with
    nothing at the edge between them."""
    values, counts = np.unique(image, return_counts=True)
    levels = values[counts > 0.1 * image.size].astype(float)
    rim = np.concatenate([image[0], image[-1], image[:, 0], image[:, -1]])
    if not np.isin(rim, levels).mean() > 0.9:
        return image.astype(float)
    if len(levels) == 1:
        return image - levels[0]
    from scipy.ndimage import binary_erosion, binary_fill_holes  # slow to import

    inner = max(levels, key=lambda level: np.mean(image == level) - np.mean(rim == level))
    return (image - inner) * binary_erosion(binary_fill_holes(image == inner), iterations=2)


def in_reading_order(inserts: Sequence[Insert]) -> list[Insert]:
    """Row by row, with those of one row from the left."""
    rows: list[list[Insert]] = []
    for insert in sorted(inserts):
        if not rows or insert.row - rows[-1][0].row > max(4, insert.diameter):
            rows.append([])
        rows[-1].append(insert)
    return [insert for row in rows for insert in sorted(row, key=lambda x: x.column)]


def smoothed(image: np.ndarray, width: float) -> np.ndarray:
    """By a Gaussian, with the edges mirrored."""
    rows, columns = (np.exp(-0.5 * (math.pi * width * np.arange(n) / n) ** 2) for n in image.shape)
    return fft.idctn(fft.dctn(image.astype(float)) * rows[:, None] * columns)


class _Noise:
    """The radial power spectrum of the noise in the mean of some images."""

    def __init__(self, deviations: np.ndarray, coverage: float) -> None:
        count, self.size = len(deviations), deviations.shape[1:]
        power = np.square(fft.dctn(deviations, axes=(1, 2), norm="ortho")).sum(0)
        radii = np.hypot(*np.ix_(*(np.arange(n) / (2 * n) for n in self.size))).ravel()
        rings = np.unique((radii * min(64, *self.size)).astype(int), return_inverse=True)[1]
        self._radii, self._power = (
            np.bincount(rings, x) / np.bincount(rings) for x in (radii, power.ravel())
        )
        self._power /= count * (count - 1) * coverage

    def power(self, frequencies: np.ndarray) -> np.ndarray:
        return np.interp(frequencies, self._radii, self._power)

    def weights(self, frequencies: np.ndarray) -> np.ndarray:
        return (frequencies > 0) / (self.power(frequencies) + FLOOR * self._power.max())

    def searcher(self, diameters: np.ndarray) -> tuple[Callable[..., np.ndarray], np.ndarray]:
        """A function from an image to how well a disc of each diameter fits at each pixel, and the
        standard deviation of that in noise."""
        padded = [fft.next_fast_len(n + min(n // 4, 24), True) for n in self.size]
        f, twice = _frequencies(padded)
        discs = _disc(f, diameters[:, None, None], USUAL_BLUR)
        filters = discs * self.weights(f)
        filters /= np.sqrt((twice * filters * discs).sum((1, 2), keepdims=True))
        variances = (twice * filters**2 * self.power(f)).sum((1, 2)) / math.prod(padded)
        units = np.sqrt(variances[0])  # so that images on any scale keep within float32
        filters = (filters / units).astype(np.float32)

        def search(image: np.ndarray) -> np.ndarray:
            spectra = filters * fft.rfft2(image.astype(np.float32), padded)
            return fft.irfft2(spectra, padded)[:, : self.size[0], : self.size[1]]

        return search, np.sqrt(variances) / units


class _Patch:
    """The pixels about a candidate, to which a blurred disc is fitted by weighted least squares."""

    def __init__(self, noise: _Noise, start: Sequence[float], scale: float) -> None:
        reach = round(start[2] + 7)
        self.window = tuple(
            slice(max(0, round(x) - reach), min(n, round(x) + reach + 1))
            for x, n in zip(start, noise.size, strict=False)
        )
        self._shape = [part.stop - part.start for part in self.window]
        self._f, twice = _frequencies(self._shape)
        self._weights = twice * noise.weights(self._f) / math.prod(self._shape) / scale**2
        self._chance = (self._weights * noise.power(self._f)).sum() * math.prod(self._shape)
        self._chance *= scale**2

    def fit(self, image: np.ndarray, start: Sequence[float]) -> tuple[Insert, np.ndarray, float]:
        """The insert, its image, and the share of the energy beyond the noise's that it has."""
        data, corner = fft.rfft2(image[self.window]), [part.start for part in self.window]
        axes = fft.fftfreq(self._shape[0]), fft.rfftfreq(self._shape[1])
        row, column, diameter = np.subtract(start, [*corner, 0])
        steps, doubt = np.linspace(-1, 1, 9), (np.log(BLURS / USUAL_BLUR) / BLUR_SPREAD) ** 2
        shape = _disc(self._f, diameter, USUAL_BLUR)
        for span in (1, 0.5, 0.12):
            places = row + 2 * span * steps, column + 2 * span * steps
            down, across = (
                np.exp(2j * math.pi * np.outer(*x)) for x in zip(places, axes, strict=True)
            )
            heights = np.abs((down @ (data * shape * self._weights) @ across.T).real)
            i, j = np.unravel_index(heights.argmax(), heights.shape)
            row, column, phase = places[0][i], places[1][j], np.outer(down[i], across[j])
            diameters = (diameter * 1.4 ** (span * steps)).clip(1.5, min(self._shape) - 4)
            discs = _disc(self._f, diameters[:, None, None], 0).reshape(len(steps), -1)
            blurs = np.exp(-2 * (math.pi * BLURS[:, None] * self._f.ravel()) ** 2)
            products = (discs * ((data * phase).real * self._weights).ravel()) @ blurs.T
            energies = (discs**2 * self._weights.ravel()) @ blurs.T**2
            i, j = np.unravel_index((products**2 / energies - doubt).argmax(), products.shape)
            diameter, shape = float(diameters[i]), (discs[i] * blurs[j]).reshape(data.shape)
        contrast, energy = products[i, j] / energies[i, j], products[i, j] ** 2 / energies[i, j]
        beyond = (np.abs(data) ** 2 * self._weights).sum() - 1.5 * self._chance
        insert = Insert(
            float(row + corner[0]), float(column + corner[1]), diameter, float(contrast)
        )
        model = fft.irfft2(contrast * shape / phase, self._shape)
        return insert, model, energy / max(energy, beyond)


def _disc(frequencies: np.ndarray, diameter: np.ndarray | float, blur: float) -> np.ndarray:
    """The Fourier transform of a disc of unit height, blurred by a Gaussian."""
    x = (math.pi * diameter * frequencies).clip(1e-9)
    return math.pi * diameter**2 / 2 * j1(x) / x * np.exp(-2 * (math.pi * blur * frequencies) ** 2)


def _frequencies(size: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
    """Those of a real FFT, and how many of the full transform's each column stands for."""
    across = fft.rfftfreq(size[1])
    return np.hypot(fft.fftfreq(size[0])[:, None], across), 2 - np.isin(across, (0, 0.5))


def _distances(size: Sequence[int], centre: Sequence[float]) -> np.ndarray:
    rows, columns = np.ix_(*(np.arange(n) - x for n, x in zip(size, centre, strict=True)))
    return np.sqrt(rows**2 + columns**2)


def _binned(images: np.ndarray, side: int) -> np.ndarray:
    return torch.nn.functional.avg_pool2d(torch.from_numpy(images), side).numpy()


def _run_means(stack: Stack, runs: int) -> np.ndarray:
    """The mean of each run, which lies within one fold of independent images."""
    run = group_kfold(np.arange(len(stack)), np.zeros(len(stack), int), runs)
    starts, counts = run.searchsorted(np.arange(runs)), np.bincount(run).clip(max=MAX_READ // runs)
    if len(stack) * math.prod(stack.size) < 2**23:  # then one read is quicker
        images = stack.read(0, len(stack))
        parts = (images[start : start + n] for start, n in zip(starts, counts, strict=True))
    else:
        parts = (stack.read(start, start + n) for start, n in zip(starts, counts, strict=True))
    return np.nan_to_num(
        np.stack([part.mean(0, dtype=np.float32) for part in parts]), False, 0, 0, 0
    )
