"""The default optimiser: block Rayleigh-Ritz steps, which need no step size.

The gradient of any figure of merit lies in the span of the channels' eigenvalue residuals and the
signal's residual. Each step adds those, preconditioned, and the previous step to the channels, and
solves the problem within that small span.

With equal means the best channels come from the two ends of the spectrum of K₂⁻¹K₁, and each
split between the ends is a local maximum. So spare channels keep converging at both ends, and
take over from any channel that they overtake.
"""

import itertools
from collections.abc import Iterator

import torch
from torch import Tensor

from data_gen.covariance import cache_sized
from observer_nets.observers import ClassStatistics
from observer_nets.observers.channel_moments import ChannelMoments, DiagonalMoments, Projection
from observer_nets.observers.merits import Merit
from observer_nets.training.channels.preconditioners import Preconditioner, for_both_ends
from observer_nets.training.channels.steps import Step

SPARES_AN_END = 2


def ascend(
    start: Tensor, statistics: ClassStatistics, location: int, count: int, objective: Merit
) -> Iterator[Step]:
    """`start` may hold any number of images; those beyond `count` seed the spare channels.
    A step's channels are overwritten by later steps."""
    signal, device = statistics.signals[location], start.device
    span, old = Projection.of(start, statistics, location), len(start)
    preconditioners = for_both_ends(statistics, location, count)
    # Fresh memory for a large span costs more than the arithmetic, so two buffers take turns.
    buffers = start.new_empty(2, 3, 3 * (count + 2 * SPARES_AN_END) + 2, signal.numel())
    for buffer in itertools.cycle(buffers):
        # The small problem gains nothing from a GPU.
        moments = ChannelMoments(*(part.cpu() for part in span.moments(signal)))
        basis, diagonal = moments.diagonalised()
        chosen = _best_subspace(diagonal, moments.absent[:count] @ basis.T, objective)
        spares = _spares(chosen, diagonal)
        rows = torch.cat([chosen, spares])
        kept = DiagonalMoments(rows.square() @ diagonal.ratios, rows @ diagonal.shifts)
        last_step = _beyond(moments.absent[:old] @ basis.T, rows)
        mixture, old = (torch.cat([rows, last_step]) @ basis).to(device), len(rows)
        known = Projection(*buffer).first(len(mixture))
        for part, result in zip(span, known, strict=True):
            torch.mm(mixture, part, out=result)

        value = objective(DiagonalMoments(*(part[: len(chosen)] for part in kept))).item()
        rivals = _alone(kept.ratios[len(chosen) :], 0 * kept.shifts[len(chosen) :], objective)
        yield Step(value, known.first(len(chosen)), rivals.sum().item())

        end = len(mixture)
        for directions in _directions(known, kept, signal, preconditioners):
            buffer[0, end : end + len(directions)] = directions.flatten(1)
            end += len(directions)
        fresh = buffer[:, len(mixture) : end]
        # Products are carried from step to step, and only a well-conditioned span keeps their
        # rounding errors from growing.
        fresh[0].addmm_(fresh[0] @ known.absent.T, known.channels, alpha=-1)
        _, fresh[1], fresh[2] = Projection.of(fresh[0], statistics, location)
        span = Projection(*buffer).first(end)


def _directions(
    block: Projection,
    kept: DiagonalMoments,
    signal: Tensor,
    preconditioners: tuple[Preconditioner, Preconditioner],
) -> Iterator[Tensor]:
    """Each channel's residual by the preconditioner of its end, and the signal's by both."""
    ratios, shifts = (part.to(signal.device) for part in kept)
    for solve, at_end in zip(preconditioners, (ratios >= 1, ratios < 1), strict=True):
        for rows in at_end.nonzero()[:, 0].split(cache_sized(signal.numel(), signal.device)):
            if len(rows):
                residuals = block.change[rows].addcmul_(1 - ratios[rows, None], block.absent[rows])
                yield solve(residuals.view(-1, *signal.shape))
        if signal.any():
            yield solve(signal[None] - (shifts @ block.absent[: len(shifts)]).view_as(signal))


def _best_subspace(moments: DiagonalMoments, current: Tensor, objective: Merit) -> Tensor:
    """Orthonormal rows, as many as `current` has, that diagonalise the classes and are best.

    With equal means they are the leading eigenvectors. Otherwise the best of several starts is
    refined: the current channels, and leading eigenvectors with or without the Hotelling channels.
    """
    count, identity = len(current), torch.eye(len(moments.ratios), dtype=current.dtype)
    leading = identity[_alone(*moments, objective).argsort(descending=True, stable=True)]
    if not moments.shifts.any() or len(identity) <= count:
        return leading[:count]

    by_variance = _alone(moments.ratios, 0 * moments.shifts, objective).argsort(descending=True)
    hotelling = [moments.shifts / (w + (1 - w) * moments.ratios) for w in (1, 0.5, 0)]
    starts = [current, leading[:count]]
    starts += [torch.cat([h[None], identity[by_variance[: count - 1]]]) for h in hotelling]
    matrices = moments.as_matrices()
    start = max(map(_orthonormal, starts), key=lambda rows: objective(matrices.mixed(rows)).item())
    return _diagonalising(_orthonormal(_refine(start, matrices, objective)), moments)


def _spares(chosen: Tensor, moments: DiagonalMoments) -> Tensor:
    """The most extreme variance ratios, at either end, among what the chosen rows leave out."""
    rest = torch.linalg.qr(chosen.T, mode="complete")[0].T[len(chosen) :]
    rest = _diagonalising(rest, moments)
    if len(rest) <= 2 * SPARES_AN_END:
        return rest
    return torch.cat([rest[:SPARES_AN_END], rest[-SPARES_AN_END:]])


def _beyond(previous: Tensor, rows: Tensor) -> Tensor:
    """Orthonormal rows for what the previous block adds to the new one."""
    _, sizes, directions = torch.linalg.svd(previous - previous @ rows.T @ rows, False)
    return directions[sizes > 1e-8 * previous.norm()][: len(rows)]


def _refine(start: Tensor, moments: ChannelMoments, objective: Merit) -> Tensor:
    rows = start.clone().requires_grad_()
    before = objective(moments.mixed(start)).item()
    optimiser = torch.optim.LBFGS([rows], max_iter=10, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        optimiser.zero_grad()
        value = -objective(moments.mixed(rows)) / max(before, 1e-12)
        value.backward()
        return value

    optimiser.step(loss)
    return rows.detach() if objective(moments.mixed(rows.detach())) > before else start


def _alone(ratios: Tensor, shifts: Tensor, objective: Merit) -> Tensor:
    """The objective of each channel by itself: with equal means, the paper's selection rules."""
    return objective(DiagonalMoments(ratios[:, None], shifts[:, None]))


def _diagonalising(rows: Tensor, moments: DiagonalMoments) -> Tensor:
    return torch.linalg.eigh((rows * moments.ratios) @ rows.T)[1].T @ rows


def _orthonormal(rows: Tensor) -> Tensor:
    return torch.linalg.qr(rows.T)[0].T.contiguous()
