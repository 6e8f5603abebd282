"""The ideal observer for a lumpy background, by Markov chain Monte Carlo."""

import hashlib
import math
import warnings
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
from scipy.special import log_softmax, logsumexp
from torch import Tensor

from data_gen import InputError, SimulatedTask
from data_gen.backgrounds.lumpy import LumpyBackground
from data_gen.imaging.noise import GaussianNoise, PoissonNoise
from data_gen.task import block_size
from observer_nets.observers.base import Observer
from observer_nets.observers.ideal.lumpy_chain import Chain, Ladder, advance
from observer_nets.observers.ideal.lumpy_energy import Likelihood
from observer_nets.observers.ideal.lumpy_model import GaussianModel, Lump, Model, PoissonModel

CHAINS = 4
AGREEMENT = 0.002  # nats: chains agree on an image if its sampling error is no more than this
HOTTEST_COST, HOT_COST = 5.0, 10.0  # of a lump, in nats: at the last level, and where jumps start
WARM_UP, FIRST_ROUND = 8, 12  # sweeps for each level, since a replica has to cross them all
MIN_LEVELS_COUNTED = 10
MIN_DISCOUNTS = (0.15, 1e-3)


class LumpyIdealObserver(Observer):
    """The posterior of each class, averaged over the lumps' posterior (Kupinski and others 2003).

    Each image gets independent chains. While they disagree, they run another round of twice the
    length, and the last two rounds give the answer. Chains are seeded by the image's own pixels,
    so a score does not depend on the batch or on the number of threads.
    """

    rounds = 6

    def __init__(self, task: SimulatedTask) -> None:
        super().__init__(task.size, task.location_count)
        self.max_batch = 64 * torch.get_num_threads()
        task = task.to(torch.device("cpu"))
        assert isinstance(task.background, LumpyBackground)
        if not task.grid.is_square_plane:
            raise InputError(
                "observer 'ideal' needs two axes and square pixels on a lumpy background: use cnn"
            )
        self._models: list[Model]  # the chains follow the first, and are reweighted to the last
        if isinstance(task.noise, GaussianNoise):
            self._lump = lump = Lump(task, task.background, task.noise.sd)
            random_signal = any(signal.factors for signal in task.placed_signals)
            discounts = MIN_DISCOUNTS if random_signal else MIN_DISCOUNTS[1:]
            self._models = [GaussianModel(task, lump, task.noise.sd, least) for least in discounts]
        elif isinstance(task.noise, PoissonNoise):
            self._lump = lump = Lump(task, task.background, None)
            bins = sorted({PoissonModel.best_bin(lump, task.size), 1}, reverse=True)
            self._models = [PoissonModel(task, lump, pixels) for pixels in bins]
        else:
            raise InputError(
                "observer 'ideal' needs Gaussian or Poisson noise on a lumpy background "
                f"(got {task.noise.kind})"
            )
        # U varies by about √lumps/β, so at this spacing half of the swaps are accepted.
        hottest = min(1.0, HOTTEST_COST / lump.cost)
        spread = math.sqrt(max(1.0, min(lump.expected, math.prod(task.size) / lump.width**2)))
        betas = np.geomspace(1, hottest, 1 + math.ceil(-math.log(hottest) * spread))
        self._ladder = Ladder(betas, int((betas * lump.cost > HOT_COST).sum()), lump.expected)

    def score(self, deviations: Tensor) -> Tensor:
        scores, errors = self.estimate(deviations)
        if doubtful := int((errors > AGREEMENT).sum()):
            message = f"the Markov chains still disagree on {doubtful} of {len(errors)} images"
            warnings.warn(message, RuntimeWarning, stacklevel=5)
        return scores.to(deviations)

    def estimate(
        self, images: Tensor, starts: Sequence[np.ndarray] | None = None
    ) -> tuple[Tensor, Tensor]:
        """`starts` gives each image's lump centres. It is for checks only: a chain that starts at
        the true background has seen the answer."""
        pixels = self.checked(images).detach().cpu()
        if not pixels.isfinite().all():
            raise InputError("the images hold a value that is not finite")
        results: list[np.ndarray] = []
        pool = ThreadPoolExecutor(torch.get_num_threads())
        try:
            for block in pixels.split(block_size(self.size, pixels.device)):
                forms = [list(model.likelihoods(block.double())) for model in self._models]
                own = starts[len(results) :] if starts else [None] * len(block)
                results += pool.map(self._run, block.numpy(), forms[0], forms[-1], own)
        finally:
            pool.shutdown(cancel_futures=True)
        table = torch.tensor(np.reshape(results, (len(pixels), self.location_count + 1))).float()
        return table[:, 1:], table[:, 0]

    def _run(
        self, image: np.ndarray, quick: Likelihood, exact: Likelihood, start: np.ndarray | None
    ) -> np.ndarray:
        """One image's error, then its scores."""
        digest = hashlib.blake2b(image.tobytes(), digest_size=16).digest()
        generator = np.random.default_rng([int.from_bytes(digest), start is None])
        chains = [self._new_chain(start, generator) for _ in range(CHAINS)]
        levels = max(MIN_LEVELS_COUNTED, len(self._ladder.betas))

        def advance_all(sweeps: int, first_beta: float, totals: Iterable[np.ndarray]) -> None:
            for chain, own in zip(chains, totals, strict=True):
                advance(chain, self._ladder, quick, exact, sweeps, first_beta, own, generator)

        first_beta = self._ladder.betas[-1] if start is None else 1.0
        advance_all(WARM_UP * levels, first_beta, np.empty((CHAINS, 0)))
        latest = nothing = np.full((CHAINS, self.location_count + 1), -1e300)
        for doublings in range(self.rounds):
            earlier, latest = latest, nothing.copy()
            advance_all(FIRST_ROUND * levels << doublings, 1.0, latest)
            pooled, error = _pool(log_softmax(np.logaddexp(earlier, latest), axis=1))
            if error <= AGREEMENT:
                break
        return np.append(error, pooled[1:] - pooled[0])

    def _new_chain(self, start: np.ndarray | None, generator: np.random.Generator) -> Chain:
        """Every replica starts from the same lumps: a draw from the prior, unless given."""
        lump, levels = self._lump, len(self._ladder.betas)
        if start is None:
            count = min(lump.capacity, generator.poisson(lump.expected))
            start = generator.random((count, 2)) * self.size - 0.5
        centres = np.zeros((levels, lump.capacity, 2), np.float32)
        centres[:, : len(start)] = (start + 0.5) * lump.knots_a_pixel
        step = 0.5 * lump.width * lump.knots_a_pixel.min() / math.sqrt(lump.cost)
        return Chain(
            centres, np.full(levels, len(start)), np.zeros(levels), np.arange(levels),
            np.full(levels, step), centres[0].copy(), centres[0].copy(),
        )  # fmt: skip


def _pool(log_posteriors: np.ndarray) -> tuple[np.ndarray, float]:
    """The chains' mean, and the cross-entropy that their scatter is expected to add to it."""
    pooled = logsumexp(log_posteriors, axis=0) - math.log(CHAINS)
    divergences = (np.exp(log_posteriors) * (log_posteriors - pooled)).sum(1)
    return pooled, max(0.0, divergences.mean() / (CHAINS - 1))
