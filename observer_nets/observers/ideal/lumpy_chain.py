"""One Markov chain over the lumps of an image: parallel tempering with Hamiltonian moves.

A replica is a set of lumps, with a class drawn afresh at each visit. The replica at level l follows
prior(lumps)·exp(−β_l·U), where U is the negative log-likelihood and β_0 = 1. Lumps are born and
die at the hot levels, where that is cheap, and swaps between neighbours carry the result down
(the even-odd scheme of Okabe and others 2001). Hamiltonian moves let overlapping lumps slide
together, which moves of one lump cannot do.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from data_gen.kernels.fast_math import f32
from observer_nets.observers.ideal.lumpy_energy import (
    Likelihood,
    compiled,
    energy_of,
    inlined,
    kick,
    render,
    weigh_classes,
)

LEAPFROGS = 8
COLD_VISITS = 4  # to level 0 in each sweep, since it alone gives samples
JUMPS = 6  # tried at each visit to a hot level
TARGET_ACCEPTANCE = 0.72
ANNEALING_SHARE = 0.6  # of the warm-up


class Ladder(NamedTuple):
    betas: np.ndarray
    first_hot: int  # the coldest level at which lumps are born and die
    expected_lumps: float


class Chain(NamedTuple):
    centres: np.ndarray  # [replica, lump, axis], in units of the tables' spacing
    lumps: np.ndarray  # how many each replica has
    energies: np.ndarray
    replicas: np.ndarray  # the replica at each level
    steps: np.ndarray  # each level's leapfrog step, times √β
    trial: np.ndarray  # scratch: proposed centres
    momenta: np.ndarray  # scratch


@compiled
def advance(
    chain: Chain,
    ladder: Ladder,
    quick: Likelihood,
    exact: Likelihood,
    sweeps: int,
    first_beta: float,
    log_totals: np.ndarray,
    generator: Generator,
) -> None:
    """Sample under `quick`, and add to each class's total its importance weight under `exact`.

    With no totals this is the warm-up, which cools from `first_beta` and tunes the steps.
    """
    warming = len(log_totals) == 0
    for sweep in range(sweeps):
        coldest = first_beta ** max(0.0, 1 - sweep / (ANNEALING_SHARE * sweeps))
        for visit in range(1 - COLD_VISITS, len(ladder.betas)):
            level = max(visit, 0)
            replica, beta = chain.replicas[level], min(ladder.betas[level], coldest)
            centres, lumps = chain.centres[replica], chain.lumps[replica]
            weigh_classes(quick, centres, lumps)
            label, log_weight = _draw_class(quick.energies, beta, generator)
            chain.energies[replica] = quick.energies[label]
            if level == 0 and not warming:
                weigh_classes(exact, centres, lumps)
                for each in range(len(log_totals)):
                    weight = -exact.energies[each] - log_weight
                    log_totals[each] = np.logaddexp(log_totals[each], weight)

            step = min(chain.steps[level] / math.sqrt(beta), len(quick.rows))
            accepted = _glide(chain, replica, quick, label, beta, step, generator)
            if warming and lumps:
                chain.steps[level] *= math.exp(0.08 * (accepted - TARGET_ACCEPTANCE))
            if beta <= ladder.betas[ladder.first_hot]:
                for _ in range(JUMPS):
                    _jump(chain, replica, quick, label, beta, ladder.expected_lumps, generator)

        for level in range(sweep % 2, len(ladder.betas) - 1, 2):
            cold, hot = chain.replicas[level], chain.replicas[level + 1]
            gap = min(ladder.betas[level], coldest) - min(ladder.betas[level + 1], coldest)
            if _accepts(gap * (chain.energies[cold] - chain.energies[hot]), generator):
                chain.replicas[level], chain.replicas[level + 1] = hot, cold


@compiled
def _glide(
    chain: Chain,
    replica: int,
    likelihood: Likelihood,
    label: int,
    beta: float,
    step: float,
    generator: Generator,
) -> bool:
    """One Hamiltonian trajectory of all lumps, which bounce off the edges of the field."""
    lumps, momenta = _begin(chain, replica), chain.momenta
    stride, log_odds = f32(step * (0.5 + generator.random())), 0.0
    for lump in range(lumps):
        for axis in range(2):
            momenta[lump, axis] = generator.standard_normal()
            log_odds += momenta[lump, axis] ** 2 / 2
    for leap in range(LEAPFROGS):
        _drift(chain, lumps, likelihood, stride if leap else stride / f32(2))
        render(likelihood, chain.trial, lumps)
        kick(likelihood, label, momenta, lumps, f32(stride * beta))
    _drift(chain, lumps, likelihood, stride / f32(2))
    for lump in range(lumps):
        log_odds -= (momenta[lump, 0] ** 2 + momenta[lump, 1] ** 2) / 2
    return _conclude(chain, replica, lumps, likelihood, label, beta, log_odds, generator)


@inlined
def _jump(
    chain: Chain,
    replica: int,
    likelihood: Likelihood,
    label: int,
    beta: float,
    expected: float,
    generator: Generator,
) -> None:
    """A death, a birth anywhere, or both, with equal chances."""
    lumps, trial, kind, log_odds = _begin(chain, replica), chain.trial, generator.random(), 0.0
    if kind < 2 / 3:
        if lumps == 0:
            return
        dying, log_odds = int(generator.random() * lumps), math.log(lumps / expected)
        lumps -= 1
        trial[dying, 0], trial[dying, 1] = trial[lumps, 0], trial[lumps, 1]
    if kind >= 1 / 3:
        if lumps == len(trial):
            return
        trial[lumps, 0] = generator.random() * (len(likelihood.rows) - 1)
        trial[lumps, 1] = generator.random() * (len(likelihood.columns) - 1)
        lumps += 1
        log_odds += math.log(expected / lumps)
    _conclude(chain, replica, lumps, likelihood, label, beta, log_odds, generator)


@inlined
def _begin(chain: Chain, replica: int) -> int:
    _copy(chain.centres[replica], chain.trial, chain.lumps[replica])
    return chain.lumps[replica]


@compiled
def _conclude(
    chain: Chain,
    replica: int,
    lumps: int,
    likelihood: Likelihood,
    label: int,
    beta: float,
    log_odds: float,
    generator: Generator,
) -> bool:
    """Accept the trial or not. `log_odds` is the Metropolis ratio, but for the likelihood."""
    render(likelihood, chain.trial, lumps)
    energy = energy_of(likelihood, label)
    if not _accepts(log_odds - beta * (energy - chain.energies[replica]), generator):
        return False
    _copy(chain.trial, chain.centres[replica], lumps)
    chain.lumps[replica], chain.energies[replica] = lumps, energy
    return True


@inlined
def _accepts(log_odds: float, generator: Generator) -> bool:
    return log_odds > -generator.standard_exponential()


@inlined
def _copy(source: np.ndarray, target: np.ndarray, lumps: int) -> None:
    for lump in range(lumps):
        target[lump, 0], target[lump, 1] = source[lump, 0], source[lump, 1]


@inlined
def _draw_class(energies: np.ndarray, beta: float, generator: Generator) -> tuple[int, float]:
    """A class with the weight exp(−β·U), and the log of the sum of those weights."""
    lowest, total = energies[0], 0.0
    for energy in energies:
        lowest = min(lowest, energy)
    for energy in energies:
        total += math.exp(beta * (lowest - energy))
    label, left = -1, generator.random() * total
    while left >= 0 and label < len(energies) - 1:
        label += 1
        left -= math.exp(beta * (lowest - energies[label]))
    return label, math.log(total) - beta * lowest


@inlined
def _drift(chain: Chain, lumps: int, likelihood: Likelihood, time: f32) -> None:
    for lump in range(lumps):
        for axis in range(2):
            end = f32((len(likelihood.columns) if axis else len(likelihood.rows)) - 1)
            at = chain.trial[lump, axis] + time * chain.momenta[lump, axis]
            if not 0 <= at <= end:
                bounces = np.floor(at / end)
                at = min(max(at - bounces * end, f32(0)), end)  # rounding must not leave the table
                if int(bounces) % 2:
                    at, chain.momenta[lump, axis] = end - at, -chain.momenta[lump, axis]
            chain.trial[lump, axis] = at
