"""Learning J-optimal channels by block Rayleigh-Ritz steps, which need no step size."""

import itertools
from collections.abc import Iterator

import torch
from torch import Tensor

from data_gen import Stream
from observer_nets.observers import ChannelizedQuadraticObserver, ClassStatistics
from observer_nets.observers.cqo import ChannelMoments, Projection
from observer_nets.training.monitor import Monitor
from observer_nets.training.settings import JcqoSettings


def learn_channels(
    statistics: ClassStatistics,
    templates: Tensor,
    settings: JcqoSettings,
    seed: int,
    monitor: Monitor,
) -> tuple[ChannelizedQuadraticObserver, list[dict[str, int | bool]]]:
    """The J-CQO, and how each location's ascent ended.

    Each ascent starts from the Hotelling template, so J is never below that template's, and from
    noise under the signal's footprint.
    """
    device, (count, rows, columns) = templates.device, templates.shape
    observer = ChannelizedQuadraticObserver((rows, columns), count, settings.channels).to(device)
    endings: list[dict[str, int | bool]] = []
    monitor.begin("J-CQO", count)
    for location, footprint in enumerate(statistics.footprints):
        noise = Stream(seed, "channels", location, device=device).normal(
            settings.channels, rows, columns
        )
        window = (footprint / footprint.max()).nan_to_num() + 1e-3
        start = torch.cat([templates[location, None], noise * window])
        steps = ascend(start, statistics, location, settings.channels)
        previous = -torch.inf
        for iteration, step in enumerate(itertools.islice(steps, settings.max_iterations), 1):
            divergence, channels = step
            monitor.scalar(f"jcqo/J at location {location + 1}", divergence, iteration)
            converged = divergence - previous <= settings.tolerance * divergence + 1e-12
            previous = divergence
            if converged:
                break
        observer.set_channels(location, channels, statistics)
        endings.append({"iterations": iteration, "converged": converged})
        monitor.advance(1)
    return observer, endings


def ascend(
    start: Tensor, statistics: ClassStatistics, location: int, count: int
) -> Iterator[tuple[float, Projection]]:
    """Yield J and the channels, step after step. Each step takes the best `count` channels in
    the span of the current ones, their preconditioned gradient and the previous step."""
    signal = statistics.signals[location]
    span = Projection.of(start, statistics, location)
    while True:
        mixture = _best_mixture(span.moments(signal), count)
        best = Projection(*(mixture @ part for part in span))
        channels = best.channels.detach().requires_grad_()
        divergence = best._replace(channels=channels).moments(signal).divergence()
        yield divergence.item(), best

        (gradient,) = torch.autograd.grad(divergence, channels)
        direction = statistics.spectrum.solve(gradient.view(-1, *signal.shape))
        fresh = Projection.of(direction, statistics, location)
        last_step = (mixture[:, count:] @ part[count:] for part in span)
        span = Projection(*map(torch.cat, zip(best, fresh, last_step, strict=True)))


def _best_mixture(moments: ChannelMoments, count: int) -> Tensor:
    """Maximise J within a small span whose first `count` channels are the current ones.

    With equal means the leading generalised eigenvectors are the answer. Otherwise there are
    local maxima, so the best of three starts is refined.
    """
    device = moments.shift.device
    moments = ChannelMoments(*(part.cpu() for part in moments))  # too small to gain from a GPU
    basis = moments.diagonaliser()
    diagonal = moments.mixed(basis)
    identity = torch.eye(len(basis), dtype=basis.dtype)
    if not diagonal.shift.any() or len(basis) <= count:
        return basis[:count].to(device)

    by_variance = diagonal._replace(shift=0 * diagonal.shift).shares().argsort(descending=True)
    starts = [
        identity[:count],
        torch.cat([diagonal.shift[None], identity[by_variance[: count - 1]]]),
        moments.absent[:count] @ basis.T,
    ]
    starts = [torch.linalg.qr(start.T)[0].T.contiguous() for start in starts]
    start = max(starts, key=lambda start: diagonal.mixed(start).divergence().item())
    return (torch.linalg.qr(_refine(start, diagonal).T)[0].T @ basis).to(device)


def _refine(start: Tensor, moments: ChannelMoments) -> Tensor:
    mixture = start.clone().requires_grad_()
    scale = max(moments.mixed(start).divergence().item(), 1e-12)
    optimiser = torch.optim.LBFGS([mixture], max_iter=20, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        optimiser.zero_grad()
        value = -moments.mixed(mixture).divergence() / scale
        value.backward()
        return value

    optimiser.step(loss)
    return mixture.detach()
