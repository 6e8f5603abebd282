"""The proper binormal ROC model of Metz and Pan (1999), fitted by maximum likelihood.

Two normal densities are ordered by their likelihood ratio, so the curve never hooks. Along it the
fit uses m = (FPF + TPF)/2 and the lift (TPF − FPF)/2. The data all but fix each threshold's m
whatever the curve, which leaves a two-parameter surface whose local maxima a grid can find.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr, owens_t, softmax

from data_gen.errors import InputError
from observer_nets.roc.curves import Curve, roc_curve
from observer_nets.roc.ratings import Ratings

MAX_CATEGORIES = 100
MAX_C, MAX_D = 0.9999, 12.0
STARTS = 3
STEP = 1e-6  # of the central differences


class DegenerateData(InputError):
    """The error for ratings that do not determine a proper binormal curve.

    Example:
        >>> try:
        ...     roc.fit_proper_binormal(roc.Ratings.of([0, 0, 1, 1], [1, 2, 3, 4]))
        ... except roc.DegenerateData as error:
        ...     print(error)
        the data are degenerate: ...
    """


@dataclass(frozen=True)
class ProperBinormal:
    """A proper binormal ROC curve, with its `auc`.

    Args:
        c: (b − 1)/(b + 1), where b is the ratio of the two standard deviations.
        d_a: The separation of the two normal densities.
        log_likelihood: Of a fit: multinomial, over the merged categories, less the constant.

    Example:
        >>> round(roc.ProperBinormal(c=0, d_a=1).auc, 2)
        0.76
    """

    c: float
    d_a: float
    log_likelihood: float = math.nan

    @property
    def auc(self) -> float:
        """Φ(h) + 2·Φ₂(−h, 0; −(1 − c²)/(1 + c²)), with h = d_a/√2, through Owen's T."""
        h, c = self.d_a / math.sqrt(2), abs(self.c)
        return float(1 - 2 * owens_t(h, (1 - c * c) / (2 * c) if c else math.inf))

    def curve(self, points: int = 400) -> Curve:
        middle = np.sin(np.linspace(0, math.pi / 2, points)) ** 2
        lift = _lift(middle, self.c, self.d_a)
        return Curve((middle - lift).clip(0, 1), (middle + lift).clip(0, 1))


def fit_proper_binormal(ratings: Ratings) -> ProperBinormal:
    """Fit the proper binormal ROC model of Metz and Pan, by maximum likelihood.

    Args:
        ratings: An observer's answers. Its detection ratings may be ordinal or continuous.

    Example:
        >>> truth = np.arange(2000) % 2
        >>> ratings = roc.Ratings.of(truth, truth + np.random.default_rng(0).normal(size=2000))
        >>> round(roc.fit_proper_binormal(ratings).auc, 1)
        0.8
    """
    points = _corners(roc_curve(ratings))
    if points.shape[1] < 4 or not ((points > 0) & (points < 1)).all(axis=0).any():
        raise DegenerateData(
            "the data are degenerate: a proper binormal fit needs two operating points, one of "
            "them inside the unit square"
        )
    present = np.count_nonzero(ratings.present)
    counts = np.diff(points) * [[len(ratings.truth) - present], [present]]
    middles = points.mean(axis=0)

    c, d = np.linspace(-0.96, 0.96, 25), np.geomspace(0.05, 8, 24)
    grid = _log_likelihood(counts, middles, _lift(middles, c[:, None, None], d[:, None]))
    ridge = np.pad(grid.max(axis=1), 1, constant_values=-np.inf)
    is_peak = (ridge[1:-1] >= ridge[:-2]) & (ridge[1:-1] >= ridge[2:])
    rows = np.lexsort((-ridge[1:-1], ~is_peak))[:STARTS]
    fits = (_climb(counts, middles, c[row], d[grid[row].argmax()]) for row in rows)
    best = max(fits, key=lambda fit: fit.log_likelihood)
    if best.auc < 0.5 + 1e-4:
        raise DegenerateData(
            "the data are degenerate: no proper curve fits better than chance. Higher ratings must "
            "mean that a signal is more likely"
        )
    return best


def _corners(curve: Curve) -> np.ndarray:
    """The operating points [2, K + 1]. Merging a run of ratings of one class loses nothing
    (Metz, Herman and Shen 1998); beyond that, corners are kept at even steps along the curve."""
    points = np.array(curve)
    still = np.diff(points) == 0
    points = points[:, np.r_[True, ~(still[:, 1:] & still[:, :-1]).any(axis=0), True]]
    if points.shape[1] > MAX_CATEGORIES + 1:
        along = points.mean(axis=0)
        wanted = along[-1] * np.sin(np.linspace(0, math.pi / 2, MAX_CATEGORIES + 1)) ** 2
        points = points[:, np.unique(along.searchsorted(wanted))]
    points[:, -1] = 1
    return points


def _climb(counts: np.ndarray, middles: np.ndarray, c: float, d: float) -> ProperBinormal:
    from scipy.optimize import minimize  # slow to import, and only a fit needs it

    total, scales = counts.sum(), np.sqrt(np.diff(middles))  # which equalise the curvatures
    nudges = STEP * np.vstack([np.zeros(3), np.eye(3), -np.eye(3)]).T[..., None]

    def loss(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        widths = softmax(parameters[2:] / scales)
        m = np.r_[0, widths.cumsum()[:-1], 1]
        reach = np.minimum(m, 1 - m)
        lifts = _lift(m + nudges[0] * reach, parameters[0] + nudges[1], parameters[1] + nudges[2])
        slopes = (lifts[1:4] - lifts[4:])[:, 1:-1] / (2 * STEP)
        absent, present = -np.diff(counts / _probabilities(m, lifts[0]))
        by_m = absent + present + (present - absent) * slopes[0] / reach[1:-1]
        by_width = np.r_[by_m[::-1].cumsum()[::-1], 0]
        gradient = np.r_[
            slopes[1:] @ (present - absent), widths * (by_width - widths @ by_width) / scales
        ]
        return -float(_log_likelihood(counts, m, lifts[0])) / total, -gradient / total

    logs = np.log(np.diff(middles))
    near = np.stack([logs - 5, logs + 5], axis=1) * scales[:, None]
    result = minimize(
        loss,
        np.r_[c, d, logs * scales],
        jac=True,
        method="L-BFGS-B",
        bounds=[(-MAX_C, MAX_C), (0, MAX_D), *near],
        options={"ftol": 1e-14, "gtol": 1e-8, "maxcor": 30},
    )
    return ProperBinormal(float(result.x[0]), float(result.x[1]), float(-result.fun * total))


def _log_likelihood(counts: np.ndarray, middles: np.ndarray, lifts: np.ndarray) -> np.ndarray:
    return (counts * np.log(_probabilities(middles, lifts))).sum(axis=(-2, -1))


def _probabilities(middles: np.ndarray, lifts: np.ndarray) -> np.ndarray:
    """Of each category without and with a signal: [..., 2, K]."""
    return np.diff(np.stack([middles - lifts, middles + lifts], axis=-2)).clip(1e-15)


def _lift(middles: np.ndarray, c: ArrayLike, d: ArrayLike) -> np.ndarray:
    """By bisection on the threshold. Changing the sign of c mirrors the curve."""
    middles, c, d = np.broadcast_arrays(middles, c, d)
    middles, c = np.where(c > 0, 1 - middles, middles), np.minimum(-np.abs(c), -1e-12)
    half = np.abs(d) / 2 * np.sqrt(1 + c * c)
    low, high = np.maximum(half / (2 * c), -(half + 9) / (1 + c)), (half + 9) / (1 + c)
    for _ in range(64):
        v = (low + high) / 2
        fpf = ndtr(-(1 - c) * v - half) + ndtr(-(1 - c) * v + half / c)
        tpf = ndtr(-(1 + c) * v + half) + ndtr(-(1 + c) * v + half / c)
        too_low = fpf + tpf > 2 * middles
        low, high = np.where(too_low, v, low), np.where(too_low, high, v)
    return (tpf - fpf) / 2
