"""Linear observers from a user's images. The images are projected once, for all folds together."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy.special import fdtrc
from torch import Tensor

from data_gen.files.collection import Collection
from data_gen.files.image_set import ImageSet
from observer_nets.observers.linear import Channels, LinearObserver, Solution, internal_noise
from observer_nets.observers.linear_recipes import FIXED, MATCHED, LinearSettings, Site
from observer_nets.observers.statistics import variance_floor

MISMATCH = 1e-3  # the p-value below which a supplied signal is not the images' mean difference


class Projected(NamedTuple):
    channels: Channels
    outputs: Tensor  # of every image
    known_shift: Tensor | None


def fit_linear(
    name: str, collection: Collection, settings: LinearSettings
) -> tuple[LinearObserver, dict[str, Any], np.ndarray]:
    """The observer to keep, a record, and the scores of the tested images."""
    images, sets = collection.images, collection.training_sets()
    options = _options(name, collection, settings)
    scores = torch.zeros(len(images), len(collection.locations), dtype=torch.float64)
    noise = internal_noise(images.checksums, scores.shape[1])
    for fold, rows in enumerate(sets):
        solutions, tested = [], torch.from_numpy(collection.folds == fold)
        for location, candidates in enumerate(options[fold % len(options)]):
            classes = [rows[collection.labels[rows] == label] for label in (0, location + 1)]
            tried = [
                (_solve(each, classes, settings.internal_noise(name)), each) for each in candidates
            ]
            best, projected = max(tried, key=lambda pair: pair[0].squared_snr)
            own = (
                projected.outputs @ best.weights + best.offset + best.noise_sd * noise[:, location]
            )
            scores[tested, location] = own[tested]
            solutions.append(best)

    record: dict[str, Any] = {"channels": len(solutions[0].weights)}
    if solutions[0].channels.width:
        record["widths"] = [solution.channels.width for solution in solutions]
    if name in FIXED:
        record |= _for_exact_intervals(options[0], collection, settings)
    observer = LinearObserver.of(images[sets[-1][:1]][0], solutions)
    return observer, record, scores[collection.tested].float().numpy()


def _options(
    name: str, collection: Collection, settings: LinearSettings
) -> list[list[list[Projected]]]:
    """Candidates by training set (one entry if they serve all) and by location."""
    images, known = collection.images, collection.signals
    if name in FIXED:
        sites = (Site(images.size, tuple(at)) for at in collection.locations)
        options = [[FIXED[name](settings.cho, site) for site in sites]]
    else:
        signal_sets = _mean_differences(collection) if known is None else [known]
        options = [[[MATCHED[name](settings.npwe, s)] for s in signals] for signals in signal_sets]
    flat = [channels for by_location in options for own in by_location for channels in own]
    outputs = iter(_project(images, flat))

    def projected(channels: Channels, location: int) -> Projected:
        shift = None if known is None else channels.basis @ known[location].flatten()
        return Projected(channels, next(outputs), shift)

    return [[[projected(c, j) for c in own] for j, own in enumerate(each)] for each in options]


def _project(images: ImageSet, sets: Sequence[Channels]) -> tuple[Tensor, ...]:
    basis = torch.cat([channels.basis.float() for channels in sets])
    outputs = torch.empty(len(images), len(basis))
    for rows, chunk in images.chunks():
        torch.mm(chunk.flatten(1), basis.T, out=outputs[rows])
    return outputs.double().split([len(channels.basis) for channels in sets], dim=1)


def _mean_differences(collection: Collection) -> list[Tensor]:
    """For each training set, each location's mean image less that without a signal."""
    images, classes = collection.images, len(collection.locations) + 1
    cells = torch.from_numpy(collection.folds * classes + collection.labels)
    sums = torch.zeros(int(collection.folds.max() + 1) * classes, *images.size, dtype=torch.float64)
    for rows, chunk in images.chunks():
        present, members = cells[rows].unique(return_inverse=True)
        selector = torch.nn.functional.one_hot(members).T.float()
        sums[present] += (selector @ chunk.flatten(1)).view(-1, *images.size)
    differences = []
    for training in collection.training_sets():
        total = sums.unflatten(0, (-1, classes))[np.unique(collection.folds[training])].sum(0)
        means = total / torch.from_numpy(np.bincount(collection.labels[training]))[:, None, None]
        differences.append(means[1:] - means[0])
    return differences


def _solve(projected: Projected, classes: Sequence[np.ndarray], internal: float = 0.0) -> Solution:
    absent, present = (projected.outputs[rows] for rows in classes)
    shift = projected.known_shift
    freedom = len(absent) + len(present) - (2 if shift is None else 1)
    if shift is None:
        mean, shift = absent.mean(0), present.mean(0) - absent.mean(0)
    else:
        mean = torch.cat([absent, present - shift]).mean(0)
    deviations = torch.cat([absent, present - shift]) - mean
    covariance = deviations.T @ deviations / freedom
    if freedom < 2 * len(covariance):  # nearly singular, and its inverse would be mostly noise
        covariance = covariance.lerp(
            covariance.diagonal().diag(), 1 - freedom / (2 * len(covariance))
        )
    covariance.diagonal().add_(variance_floor(covariance, shift.square()))
    return projected.channels.solve(mean, shift, covariance, internal)


def _for_exact_intervals(
    options: list[list[Projected]], collection: Collection, settings: LinearSettings
) -> dict[str, Any]:
    """The plug-in statistics of all images, or else why the exact intervals would not hold."""
    (projected, *other_widths), *other_locations = options
    absent, present = (projected.outputs[collection.labels == label] for label in (0, 1))
    m, n, p = len(absent), len(present), absent.shape[1]
    reasons = {
        "the task has several locations": other_locations,
        "the images are not independent": not collection.independent,
        "it has internal noise": settings.cho.internal_noise,
        "its width is chosen on the images (set cho.lg.width)": other_widths,
        f"its {p} channels need {p + 4} images": m + n < p + 4,
    }
    if reason := next((text for text, applies in reasons.items() if applies), None):
        return {"no_exact_interval": reason}

    def squared_snr(shift: Tensor, deviations: Tensor, freedom: int) -> float:
        return float(
            shift @ torch.linalg.pinv(deviations.T @ deviations / freedom, hermitian=True) @ shift
        )

    observed, within = (
        present.mean(0) - absent.mean(0),
        torch.cat([x - x.mean(0) for x in (absent, present)]),
    )
    counts = {"absent": m, "present": n, "channels": p}
    record: dict[str, Any] = {
        "bias_corrected": {"squared_snr": squared_snr(observed, within, m + n - 2), **counts}
    }
    if (known := projected.known_shift) is not None:
        t_squared = squared_snr(observed - known, within, m + n - 2) * m * n / (m + n)
        if fdtrc(p, m + n - p - 1, t_squared * (m + n - p - 1) / (p * (m + n - 2))) < MISMATCH:
            return record | {"signal_mismatch": True}
        joined = torch.cat([absent, present - known])
        value = squared_snr(known, joined - joined.mean(0), m + n - 1)
        record["known_signal"] = {"squared_snr": value, **counts, "known_signal": True}
    return record
