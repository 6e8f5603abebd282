"""A lumpy task and its images, in the few coefficients on which the Markov chains work."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from data_gen import SimulatedTask
from data_gen.axes import Size
from data_gen.backgrounds.lumpy import LumpyBackground
from data_gen.covariance import Diagonal, Solvable
from data_gen.imaging.noise.white import MIN_RATE
from data_gen.kernels.simd import WIDTH
from data_gen.solvers import solvable
from observer_nets.observers.ideal.lumpy_energy import ROWS_AT_ONCE, Likelihood

LUMP_ERROR = 0.01  # what interpolation or truncation may do to a lump, in units of the noise
WEIGHT_VARIANCE = 0.5  # of the log importance weights, which binning may add


class Lump:
    """One lump's image along each axis, for evenly spaced centres from edge to edge."""

    def __init__(self, task: SimulatedTask, background: LumpyBackground, sd: float | None) -> None:
        """`sd` is that of Gaussian noise, and None for Poisson noise."""
        grid, self.expected = task.grid, background.lumps
        self.capacity = math.ceil(self.expected + 10 * math.sqrt(self.expected)) + 20
        self.width = grid.blur.widened(background.width)

        def profiles(centres: list[Tensor]) -> list[Tensor]:
            rows, columns = (
                grid.blur.profile(grid.pixels(a), centres[a], background.width) for a in (0, 1)
            )
            return [rows * background.amplitude * grid.blur.height / (sd or 1), columns]

        middle = torch.outer(*profiles([torch.tensor(n // 2).double() for n in grid.size]))
        # What a lump adds to U where there is none, in nats.
        self.cost = max(1.0, (middle.square() / 2 if sd else middle).sum().item())
        snr = math.sqrt(2 * self.cost)
        spacing = self.width * min(1 / 8, math.sqrt(8 * LUMP_ERROR / snr))
        gaps = [math.ceil(n / spacing) for n in grid.size]
        self.knots_a_pixel = np.divide(gaps, grid.size)
        self.profiles = profiles(
            [
                torch.linspace(-0.5, n - 0.5, count + 1, dtype=torch.float64)
                for n, count in zip(grid.size, gaps, strict=True)
            ]
        )


class Model(ABC):
    """The images' likelihoods, given one matrix [pixels, coefficients] for each axis."""

    def __init__(self, lump: Lump, rows: Tensor, columns: Tensor) -> None:
        self._bases = _padded(rows, ROWS_AT_ONCE), _padded(columns, WIDTH)
        self._shape = tuple(basis.shape[1] for basis in self._bases)
        self._capacity = lump.capacity
        self._tables = [
            _aligned(_padded(profile @ basis, WIDTH))
            for profile, basis in zip(lump.profiles, self._bases, strict=True)
        ]

    @abstractmethod
    def likelihoods(self, images: Tensor) -> Iterator[Likelihood]:
        """One for each float64 image."""

    def _project(self, images: Tensor) -> Tensor:
        return (self._bases[0].T @ images @ self._bases[1]).flatten(-2)

    def _likelihood(
        self, discounts: np.ndarray, counts: Tensor, additions: np.ndarray, offsets: Tensor
    ) -> Likelihood:
        widest = max(table.shape[1] for table in self._tables)
        return Likelihood(
            self._tables[0], self._tables[1], discounts, _aligned(counts), additions,
            offsets.contiguous().numpy(), _aligned(torch.zeros(self._shape)),
            _aligned(torch.zeros(4, self._capacity, widest)), np.zeros(len(offsets)),
        )  # fmt: skip


class GaussianModel(Model):
    """Lumps are smooth, so a few orthonormal vectors an axis span them all. The rest of the image
    bears only on the class, through the offsets. A random signal lowers the precision along a
    few directions, which are the discounts."""

    def __init__(self, task: SimulatedTask, lump: Lump, sd: float, least_discount: float) -> None:
        super().__init__(lump, *(_span(profile, lump.cost) for profile in lump.profiles))
        self._size, self._sd, self._signals = task.size, sd, _signals(task) / sd
        white = Diagonal(torch.ones((), dtype=torch.float64))
        forms = [solvable(white + sd**-2 * signal.covariance()) for signal in task.placed_signals]
        self._covariances = [white, *(form for form in forms if form)]
        self._directions = [self._discounted(each, least_discount) for each in self._covariances]
        stacked = torch.nn.utils.rnn.pad_sequence(self._directions, batch_first=True)
        self._discounts = _aligned(stacked)

    def likelihoods(self, images: Tensor) -> Iterator[Likelihood]:
        """Completes the square in ½(r − b)ᵀK⁻¹(r − b) + ½ ln det K, with r = g − s. It is
        expanded about the b nearest to r, so that a small discount can be left out."""
        additions, offsets = [], []
        rows, columns = self._bases
        for signal, covariance, directions in zip(
            self._signals, self._covariances, self._directions, strict=True
        ):
            residuals = images / self._sd - signal
            nearest = self._project(residuals)
            residuals -= rows @ nearest.view(-1, *self._shape) @ columns.T
            solved = covariance.solve(residuals)
            pull = self._project(solved)
            step = pull + (pull @ directions.T / (1 - directions.square().sum(1))) @ directions
            log_det = covariance.eigenvalues(self._size).log().sum()
            additions.append(-nearest - step)
            offsets.append(((residuals * solved).sum((1, 2)) - (step * pull).sum(1) + log_det) / 2)
        for added, offset in zip(torch.stack(additions, 1), torch.stack(offsets, 1), strict=True):
            yield self._likelihood(self._discounts, torch.zeros(0), _aligned(added), offset)

    def _discounted(self, covariance: Solvable, least: float) -> Tensor:
        """Orthogonal rows D such that K⁻¹, within the lumps' span, is I − DᵀD."""
        count = math.prod(self._shape)
        if isinstance(covariance, Diagonal):
            return torch.zeros(0, count, dtype=torch.float64)
        rows, columns = self._bases
        units = (row[:, None] * columns.T[:, None] for row in rows.T)
        lost = torch.cat([self._project(unit - covariance.solve(unit)) for unit in units])
        shares, directions = torch.linalg.eigh(lost)
        kept = shares > least
        return (directions[:, kept] * shares[kept].sqrt()).T


class PoissonModel(Model):
    """Counts summed over square bins, which are Poisson too."""

    def __init__(self, task: SimulatedTask, lump: Lump, pixels_a_bin: int) -> None:
        bins = (torch.arange(n) // pixels_a_bin for n in task.size)
        super().__init__(lump, *(torch.nn.functional.one_hot(axis).double() for axis in bins))
        self._additions = _aligned(self._project(_signals(task)) + MIN_RATE)

    @staticmethod
    def best_bin(lump: Lump, size: Size) -> int:
        """Bins lose the share bin²/(12·width²) of what the image says of each coordinate. Nothing
        is gained once a row of them fits in one register."""
        coordinates = 2 * max(4.0, lump.expected)
        widest = int(lump.width * math.sqrt(12 * WEIGHT_VARIANCE / coordinates))
        return max(1, min(widest, math.ceil(max(size) / WIDTH)))

    def likelihoods(self, images: Tensor) -> Iterator[Likelihood]:
        classes, count = self._additions.shape
        discounts, offsets = np.zeros((classes, 0, count), np.float32), images.new_zeros(classes)
        for counts in self._project(images):
            yield self._likelihood(discounts, counts, self._additions, offsets)


def _signals(task: SimulatedTask) -> Tensor:
    return torch.stack([task.grid.constant(0), *(s.mean for s in task.placed_signals)])


def _span(profiles: Tensor, cost: float) -> Tensor:
    energies, vectors = torch.linalg.eigh(profiles.T @ profiles)
    dropped = int((2 * cost * energies.cumsum(0) < LUMP_ERROR**2 * energies.sum()).sum())
    return vectors[:, dropped:]


def _padded(matrix: Tensor, multiple: int) -> Tensor:
    return torch.nn.functional.pad(matrix, (0, -matrix.shape[1] % multiple))


def _aligned(values: Tensor) -> np.ndarray:
    """As float32. torch starts its arrays on a cache line, and NumPy does not."""
    return values.to(torch.float32, copy=True, memory_format=torch.contiguous_format).numpy()
