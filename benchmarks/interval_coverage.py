"""How often 95% intervals cover the truth, and how often paired systems are told apart.

    python benchmarks/interval_coverage.py [--trials 4000] [--method adjusted] [--workers 2]

Ratings are binormal, and a signal is localized if its latent rating, plus noise, passes a
threshold. Each trial has a system, an equal and a worse one on the same cases, and a worse one on
other cases. Each row gives the worst of its models.
"""

import argparse
import itertools
import math
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import astuple, dataclass, replace

import numpy as np
from scipy.special import ndtr, ndtri

from observer_nets import roc

LOCALIZING = 0.6  # the correlation between a rating and being localized
COLUMNS = (
    "figure",
    "paired difference",
    "unpaired difference",
    "equal called different",
    "power",
    "DeLong's power",
)


@dataclass(frozen=True)
class Model:
    absent: int
    present: int
    area: float  # the AUC, and also the probability of correct localization
    spread: float = 1.0  # of the signal cases' ratings
    correlation: float = 0.8  # between systems
    worse_by: float = 0.3  # in Φ⁻¹(AUC)
    categories: int = 0  # of an ordinal scale; 0 for a continuous one
    fpf: float = 1.0
    blocks: int = 0  # in each class, the largest eight times the smallest
    within: float = 0.0  # the correlation in a block
    regrouped: bool = False  # whether the paired systems' blocks end at other cases
    missing: float = 0.0  # the share of the paired systems' reads

    def rounded(self, rating: np.ndarray) -> np.ndarray:
        top = ndtri(self.area) * math.hypot(1, self.spread)
        edges = np.linspace(-0.5, top + 0.5, max(0, self.categories - 1))
        return edges.searchsorted(rating) if self.categories else rating

    def figures(self, ratings: roc.Ratings) -> list[roc.Estimate]:
        if self.fpf < 1:
            return [roc.auc(ratings, self.fpf), roc.sensitivity(ratings, self.fpf)]
        return [roc.auc(ratings), roc.alroc(ratings)]

    def truths(self, z: float) -> list[float]:
        """The figures of endless cases, by summing over the latent rating's quantiles."""
        latent = ndtri((np.arange(10**6) + 0.5) / 10**6)
        absent = self.rounded(latent)
        present = self.rounded(self.spread * latent + z * math.hypot(1, self.spread))
        below = (absent.searchsorted(present) + absent.searchsorted(present, "right")) / 2e6
        if self.fpf < 1:
            return [(below - 1 + self.fpf).clip(0).mean(), (below > 1 - self.fpf).mean()]
        found = ndtr((z + LOCALIZING * latent) / math.sqrt(1 - LOCALIZING**2))
        return [below.mean(), (below * found).mean()]

    def groups(self, generator: np.random.Generator) -> np.ndarray:
        parts = []
        for label, count in enumerate((self.absent, self.present)):
            ends = generator.permutation(np.geomspace(1, 8, self.blocks)).cumsum()
            parts.append(label * self.blocks + (ends / ends[-1] * count).searchsorted(range(count)))
        return np.concatenate(parts)

    def draw(self, generator: np.random.Generator) -> Iterator[roc.Ratings]:
        truth, best = np.repeat([0, 1], [self.absent, self.present]), ndtri(self.area)
        first = self.groups(generator) if self.blocks else None

        def noise(group: np.ndarray | None) -> np.ndarray:
            own = generator.normal(size=(2, len(truth)))
            if group is None:
                return own
            common = generator.normal(size=(2, 2 * self.blocks))[:, group]
            return math.sqrt(self.within) * common + math.sqrt(1 - self.within) * own

        shared = noise(first)
        for index, z in enumerate([best, best, best - self.worse_by, best - self.worse_by]):
            paired, weight = index in (1, 2), self.correlation * (index < 3)
            group = self.groups(generator) if paired and self.regrouped else first
            latent, search = math.sqrt(weight) * shared + math.sqrt(1 - weight) * noise(group)
            found = LOCALIZING * latent + math.sqrt(1 - LOCALIZING**2) * search > -z
            signal = self.spread * latent + z * math.hypot(1, self.spread)
            rating = self.rounded(np.where(truth, signal, latent))
            at = np.flatnonzero(generator.random(len(truth)) >= self.missing * paired)
            ratings = roc.Ratings.of(truth[at], rating[at], found[at])
            yield replace(ratings, case=at, group=None if group is None else group[at])


def cell(model: Model, trials: int, method: roc.Method) -> np.ndarray:
    """In percent, for each column and each of the two figures."""
    generator = np.random.default_rng([round(1000 * x) for x in astuple(model)])
    truths = [model.truths(ndtri(model.area) - x) for x in (0, model.worse_by)]

    def covers(statistic: roc.Statistic, value: float) -> bool:
        low, high = statistic.interval(method=method)
        return low <= value <= high

    hits = np.zeros((2, len(COLUMNS)))
    for _ in range(trials):
        figures = map(model.figures, model.draw(generator))
        for row, best, less, a, equal, worse, other in zip(hits, *truths, *figures, strict=True):
            gap = roc.paired_difference(a, worse)
            row += [
                covers(a, best),
                covers(gap, best - less),
                covers(roc.unpaired_difference(a, other), best - less),
                roc.paired_difference(a, equal).p_value(method) < 0.05,
                gap.p_value(method) < 0.05,
                gap.p_value("wald") < 0.05,
            ]
    return 100 * hits.T / trials


def tables() -> Iterator[tuple[str, str, dict[str, list[Model]]]]:
    """Each one's figures, the header of its first columns, and the models of each row."""
    rows = {
        f"{n} | {area}": [
            Model(n, n, area, spread, correlation, ndtri(area) - ndtri(area - 0.08))
            for spread, correlation in itertools.product((1.0, 1.5), (0.3, 0.8))
        ]
        for n, area in itertools.product((25, 50, 200, 2000), (0.6, 0.8, 0.95))
    }
    yield "AUC / ALROC", "cases a class | true AUC", rows
    rows = {
        f"{n} | {r} | {categories or 'continuous'}": [
            Model(n, n, area, 1, r, 4.5 * math.sqrt(2 * (1 - r) / n), categories)
            for area in (0.75, 0.9)
        ]
        for n, (r, categories) in itertools.product(
            (25, 50, 200), ((0.95, 0), (0.99, 0), (0.995, 0), (0.999, 0), (0.995, 5), (0.995, 2))
        )
    }
    yield "AUC / ALROC", "cases a class | correlation | scale", rows
    rows = {
        f"{absent} | {fpf}": [
            Model(absent, present, area, fpf=fpf)
            for present, area in ((100, 0.85), (1000, 0.6), (1000, 0.85), (1000, 0.99))
        ]
        for absent, fpf in ((100, 0.05), (510, 0.01), (200, 0.05), (200, 0.1))
    }
    yield "partial AUC / sensitivity", "cases without a signal | FPF", rows
    rows = {
        f"{blocks} blocks a class{', others in each system' * regrouped}": [
            Model(200, 200, area, blocks=blocks, within=within, regrouped=regrouped)
            for area, within in ((0.5, 0.7), (0.8, 0), (0.8, 0.3), (0.95, 0.3))
        ]
        for blocks, regrouped in ((5, False), (10, False), (20, False), (10, True))
    }
    rows["5% of reads missing"] = [Model(50, 50, 0.8, 1, r, missing=0.05) for r in (0.8, 0.995)]
    yield "AUC / ALROC", "cases", rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=4000)
    parser.add_argument("--method", default="adjusted")
    parser.add_argument("--workers", type=int)
    parser.add_argument("--tables", type=int, nargs="+", default=range(1, 5))
    options = parser.parse_args()
    with ProcessPoolExecutor(options.workers) as pool:
        for figures, header, rows in ([*tables()][number - 1] for number in options.tables):
            print(f"\n{figures}\n\n| {header} | {' | '.join(COLUMNS)} |")
            print("|---" * (header.count("|") + 1 + len(COLUMNS)) + "|")
            for title, models in rows.items():
                jobs = [pool.submit(cell, x, options.trials, options.method) for x in models]
                found = np.array([job.result() for job in jobs])
                weakest = (found[:, 4] / found[:, 5].clip(1e-9)).argmin(axis=0)
                worst = [*found[:, :3].min(0), found[:, 3].max(0), *found[weakest, 4:, [0, 1]].T]
                cells = " | ".join(f"{a:.1f} / {b:.1f}" for a, b in worst)
                print(f"| {title} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
