"""Preconditioners that lead toward either end of the spectrum of K₂⁻¹K₁."""

from collections.abc import Callable

from torch import Tensor

from data_gen.covariance import Circulant
from data_gen.solvers import solvable
from observer_nets.observers import ClassStatistics

Preconditioner = Callable[[Tensor], Tensor]


def for_both_ends(
    statistics: ClassStatistics, location: int, count: int
) -> tuple[Preconditioner, Preconditioner]:
    """For high variance ratios, then for low: the inverse of the class whose variance is to fall,
    exactly where that is cheap and roughly elsewhere."""
    absent, present = (solvable(statistics.covariance(label)) for label in (0, location + 1))
    equal_means = not statistics.signals[location].any()
    if equal_means and isinstance(absent, Circulant) and isinstance(present, Circulant):
        return _shifted(absent, present, count).solve, _shifted(present, absent, count).solve
    return (absent or statistics.spectrum).solve, (present or statistics.spectrum).solve


def _shifted(falling: Circulant, other: Circulant, count: int) -> Circulant:
    """falling − θ·other, with θ just below the lowest ratio of the two. This pulls apart the
    crowded ratios at that end, but would hide a channel for the mean, which lies in between."""
    ratios = (falling.spectrum / other.spectrum).flatten()
    lowest = ratios.topk(min(count, len(ratios)), largest=False).values
    shift = lowest[0] - (0.1 * (lowest[-1] - lowest[0])).clamp(min=1e-6 * lowest[0])
    return Circulant(falling.spectrum - shift * other.spectrum)
