"""The score-based ideal observer, which learns the background alone (Zhou, arXiv:2608.24768)."""

import copy
import math

import torch
from torch import Tensor, nn

from data_gen import ClassStatistics, InputError, SimulatedTask, Task
from data_gen.axes import Size
from observer_nets.observers.band import Band
from observer_nets.observers.grid_network import GatedBlock
from observer_nets.observers.hotelling import HotellingObserver
from observer_nets.observers.network import Network, most_likely

LONGEST_STEP = 2.5  # along a signal, as an SNR in the noise, where the background varies
MAX_STEPS = 4
TRUSTS, TRUST_IMAGES = [n / 20 for n in range(21)], 1500
VALUES_AT_ONCE = {"cpu": 2**20, "cuda": 2**26}  # of one layer's features


class ScoreObserver(Network, kind="score"):
    """λ_j = the Hotelling observer's score − s_jᵀ·r(z − s_j/2), for a signal in Gaussian noise.

    z is the image's lowest cosines in units of their noise, and r(z) is what the best estimate of
    their background adds to the best linear one. r does not depend on the signal.

    Args:
        size, location_count: The shape of one image, and J.
        band: The number of cosines along each axis, which is even.
        depth, width: The number of residual blocks, and of channels in each.

    Example:
        >>> ScoreObserver((32, 32), 4, (8, 8), depth=2, width=8)(torch.randn(2, 32, 32)).shape
        torch.Size([2, 4])
    """

    shifts: Tensor  # each signal's points
    trust: Tensor  # the share of the correction that is applied

    def __init__(self, size: Size, location_count: int, band: Size, depth: int, width: int) -> None:
        super().__init__(size, location_count, band=tuple(band), depth=depth, width=width)
        self.band, self.depth = Band(size, band, width), depth
        self.linear = HotellingObserver(size, location_count)
        self.register_buffer("shifts", torch.zeros(location_count, math.prod(band)))
        self.register_buffer("trust", torch.ones(()))
        self.stem = self.convolution(self.band.channels, width, 3, padding=1)
        self.position = nn.Parameter(torch.zeros(1, width, *self.band.grid))
        self.blocks = nn.Sequential(*(GatedBlock(width, self.convolution) for _ in range(depth)))

    @torch.no_grad()
    def aim(self, statistics: ClassStatistics) -> None:
        """Look for these signals from now on."""
        self.linear = HotellingObserver.fit(statistics).to(self.mean.device)
        self.mean.copy_(statistics.mean)
        self.shifts = self.band.points(statistics.signals.to(self.mean))
        self.location_count = len(self.shifts)

    @torch.no_grad()
    def calibrate(self, task: Task, count: int = TRUST_IMAGES) -> None:
        """Keep as much of the correction as validation images bear out. A signal that would be
        plain on a known background magnifies the network's error, so each signal needs its own."""
        self.trust.fill_(1)
        if self.band.decoder.weight.any():
            batches = task.batches(max(count, 4 * (self.location_count + 1)), 0, "validation")
            parts = [(self.linear(x.images), self(x.images), x.labels) for x in batches]
            linear, whole, labels = (torch.cat(each).cpu() for each in zip(*parts, strict=True))
            self.trust.fill_(most_likely(TRUSTS, lambda x: linear.lerp(whole, x), labels))
        self.record = self.record | {"trust": round(self.trust.item(), 2)}

    def for_task(self, task: Task) -> "ScoreObserver":
        own, other = self.fitted_on, task.identity()
        if not (own and other) or own.signals == other.signals:
            return self
        if own.scene != other.scene:
            raise InputError(
                "score-io can be given another signal, but then the size, imaging, background and "
                "noise must be those that it learned"
            )
        require_additive(task := task.back_projected())
        if task.search:
            raise InputError("score-io was trained for listed locations: train it for the search")
        aimed = copy.deepcopy(self)
        aimed.back_projection = None
        aimed.aim(ClassStatistics.of(task))
        aimed.calibrate(task)
        aimed.fitted_on, aimed.back_projection = other, self.back_projection
        return aimed

    def score(self, deviations: Tensor) -> Tensor:
        """By the midpoint rule along the path from the image to the image less the signal."""
        points, scores = self.band.points(deviations), self.linear.score(deviations)
        lengths = (self.shifts * (self.shifts @ self.band.filters[0])).sum(1).sqrt()
        at_once = max(1, VALUES_AT_ONCE[points.device.type] // self.position.numel())
        corrections = []
        for shift, length in zip(self.shifts, lengths.nan_to_num().tolist(), strict=True):
            steps = min(MAX_STEPS, 1 + int(length / LONGEST_STEP))
            path = torch.cat([points - (k + 0.5) / steps * shift for k in range(steps)])
            missed = torch.cat([self.missed(part) @ shift for part in path.split(at_once)])
            corrections.append(missed.view(steps, -1).mean(0))
        return scores - self.trust * torch.stack(corrections, 1)

    def missed(self, points: Tensor) -> Tensor:
        """The estimate of what the Wiener filter misses of the background's points."""
        tiles = self.band.tiles(points).movedim(-1, 1)
        with self.convolution_precision():
            features = self.stem(tiles)
            features = self.blocks(features + self.position.to(features.dtype))
        return self.band.missed(features.movedim(1, -1).to(points.dtype))

    def exhibits(self) -> dict[str, Tensor]:
        return self.linear.exhibits()


def known_signals(task: Task) -> bool:
    """Whether each location's signal is one fixed image, added to whatever else there is."""
    return (
        isinstance(task, SimulatedTask)
        and task.noise_covariance() is not None
        and all(signal.is_known for signal in task.placed_signals)
    )


def is_additive(task: Task) -> bool:
    return known_signals(task) and not task.has_channels and task.nearly_gaussian_noise  # type: ignore[attr-defined]


def require_additive(task: Task) -> None:
    if not is_additive(task):
        raise InputError(
            "observer 'score-io' needs a simulated task with a known, added signal, Gaussian noise "
            "or CT's, one channel, and only linear processing or FBP. Use cnn for any other"
        )
