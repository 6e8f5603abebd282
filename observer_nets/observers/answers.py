"""From scores to what an observer says of a case: where to mark, what to estimate, and how sure."""

import math
from typing import Any

import torch
from torch import Tensor

from data_gen import InputError, Task
from data_gen.axes import unravelled
from data_gen.unknowns import POSITION
from observer_nets.observers.search.correlation import correlate

ESTIMATES = 256  # the values that are tried
TIE_BREAK = 1e-4
MARKS, MARKS_A_LESION = 12, 3


def answers(task: Task, scores: Tensor, by_maximum: bool = False) -> dict[str, Tensor]:
    """What an observer says of each case, from its log-likelihood ratios.

    The mark and the estimate have the highest expected utility, and the rating is that utility
    times the likelihood ratio (Khurd and Gindi 2005; Clarkson 2007).

    Args:
        task: One with a free search or an estimate.
        scores: An observer's output for a batch.
        by_maximum: Whether to take the likeliest place and value instead, as scanning observers do.

    Returns:
        `scores` [N, J] of each listed location, or of a signal anywhere; `rating`; and `mark`
        [N, axes] and `estimate`, if they apply. With several lesions, `rating` and `mark` have a
        further axis, from the highest rating down.

    Example:
        >>> task = data_gen.load_task("search")
        >>> on.answers(task, on.fit("ho", task)(task.sample(2).images))["mark"].shape
        torch.Size([2, 2])
    """
    bins = task.bins()
    scores = _by_bin(task, scores.float(), 1 if bins is None else len(bins))
    flat, found = scores.flatten(2), dict[str, Tensor]()
    whole = flat.flatten(1)[..., None] if task.search else flat
    found["scores"] = whole.logsumexp(1) - math.log(whole.shape[1])
    if by_maximum and bins is not None:  # bins are equally likely, so a narrow one is dense
        widths = (bins[:, -1] - bins[:, 0]).clamp(min=1e-30).log().to(flat)
        flat = flat - (widths - widths.mean())[:, None]
    merits = flat if by_maximum or not task.search else _near(task, scores).flatten(2)
    if bins is not None:
        merits, values = (merits, bins.mean(1)) if by_maximum else _by_estimate(task, merits, bins)
    if task.lesions:
        ratings, places = _peaks(task, merits.view_as(scores))
    else:
        ratings, best = merits.flatten(1).max(1)
        places = best % flat.shape[2]
        found |= {} if bins is None else {"estimate": values.to(flat.device)[best // flat.shape[2]]}
    if task.search:
        first = torch.tensor([start for start, _ in task.search.ends], device=places.device)
        found["mark"] = unravelled(places, scores.shape[2:]) + first
    else:
        found["location"] = places + 1
    return found | {"rating": ratings}


def _by_bin(task: Task, scores: Tensor, bins: int) -> Tensor:
    """[N, bins, *places]."""
    shape: Any = (bins, *task.search.size) if task.search else (task.location_count, bins)
    if scores[0].numel() != math.prod(shape):
        wanted = ", ".join(map(str, shape[bins == 1 :] if task.search else [math.prod(shape)]))
        raise InputError(f"this task needs scores [N, {wanted}] (got {list(scores.shape)})")
    scores = scores.reshape(len(scores), *shape)
    return scores[:, :, *task.search.box] if task.search else scores.mT


def _near(task: Task, scores: Tensor) -> Tensor:
    """ln Σ utility·Λ over the places about each."""
    assert task.search
    extent, estimate = scores.shape[2:], task.estimate
    graded = estimate and estimate.parameter == POSITION
    radius = 4 * estimate.width if estimate and graded else task.search.tolerance
    distances = task.search.ball(radius).norm(dim=0)
    kernel = estimate.utility(distances) if estimate and graded else distances <= radius + 1e-9
    # Further marks need the sums far below the highest, which only float64 keeps.
    values = (scores.double() if task.lesions else scores).flatten(0, 1)
    top = values.flatten(1).amax(1).view(-1, *[1] * len(extent))
    ends = tuple((0, n) for n in extent)
    sums = correlate((values - top).clamp_(min=-60).exp_(), kernel[None].to(values), ends)[:, 0]
    resolved = sums > 300 * torch.finfo(values.dtype).eps
    # The likeliest of the places that hold equally much, and no FFT's rounding, decides a tie.
    merits = torch.where(resolved, sums.log() + top + TIE_BREAK * (values - top), values)
    return merits.view_as(scores).float()


def _by_estimate(task: Task, merits: Tensor, bins: Tensor) -> tuple[Tensor, Tensor]:
    """ln Σ utility·Λ over the bins, for each value that might be given; and those values."""
    assert task.estimate
    count = ESTIMATES if merits.shape[2] < 100 else 3 * len(bins)
    values = torch.linspace(bins.min().item(), bins.max().item(), count, dtype=torch.float64)
    utilities = task.estimate.utility(values[:, None, None] - bins.cpu()).mean(2).to(merits)
    top = merits.amax((1, 2), keepdim=True)
    return (utilities @ (merits - top).exp() / len(bins)).log() + top, values


def _peaks(task: Task, merits: Tensor) -> tuple[Tensor, Tensor]:
    """The highest places, each farther than twice the tolerance from any that is higher."""
    assert task.search and task.lesions
    extent, remaining = merits.shape[2:], merits.flatten(1).clone()
    about = task.search.ball(radius := max(1.5, 2 * task.search.tolerance))
    steps = about[:, about.norm(dim=0) <= radius] / about.new_tensor(task.search.spacing)[:, None]
    steps, ratings, places = steps.round().long().to(merits.device), [], []
    for _ in range(MARKS + math.ceil(MARKS_A_LESION * task.lesions.poisson)):
        rating, place = remaining.max(1)
        index = torch.zeros_like(place)[:, None]
        for at, step, length in zip(unravelled(place, extent).T, steps, extent, strict=True):
            index = index * length + (at[:, None] + step).clamp(0, length - 1)
        remaining.scatter_(1, index, -math.inf)
        ratings.append(rating)
        places.append(place)
    return torch.stack(ratings, 1), torch.stack(places, 1)
