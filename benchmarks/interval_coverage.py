"""How often 95% intervals cover the truth, and how often equal systems are called different.

    python benchmarks/interval_coverage.py [--trials 10000] [--method adjusted]

Ratings are binormal, with the signal cases' spread 1 or 1.5 times that of the others. Two systems'
ratings have the correlation 0.3 or 0.8, and a signal is localized if its latent rating, plus noise,
passes a threshold. Each row gives the worst of those four models.
"""

import argparse
import itertools
import math
from concurrent.futures import ProcessPoolExecutor

import numpy as np
from scipy import stats

from observer_nets import roc

CASES, AREAS = (25, 50, 200, 2000), (0.6, 0.8, 0.95)
MODELS = ((1.0, 0.3), (1.5, 0.8), (1.0, 0.8), (1.5, 0.3))  # spread, correlation
WORSE_BY = 0.08  # the third system's AUC
LOCALIZING = 0.6  # the correlation between a rating and being localized
COLUMNS = ("AUC", "ALROC", "ΔAUC", "ΔALROC", "unpaired ΔAUC", "AUC called", "ALROC called")


def truth(area: float, spread: float) -> tuple[float, float]:
    """AUC and ALROC. The probability of correct localization is set equal to the AUC."""
    z, correlation = stats.norm.ppf(area), LOCALIZING * spread / math.hypot(1, spread)
    return area, stats.multivariate_normal.cdf([z, z], cov=[[1, correlation], [correlation, 1]])


def cell(cases: int, area: float, model: int, trials: int, method: roc.Method) -> np.ndarray:
    spread, correlation = MODELS[model]
    generator = np.random.default_rng([cases, round(100 * area), model])
    areas, labels = (area, area, area - WORSE_BY, area - WORSE_BY), np.repeat([0, 1], cases)
    best, worse = truth(area, spread), truth(area - WORSE_BY, spread)
    quantiles, hits = stats.norm.ppf(areas), np.zeros(len(COLUMNS))
    for _ in range(trials):
        shared, *own = generator.normal(size=(5, 3, cases))
        latents = [correlation**0.5 * shared + (1 - correlation) ** 0.5 * x for x in own[:3]]
        rated = []
        for z, (absent, present, search) in zip(quantiles, [*latents, own[3]], strict=True):
            found = LOCALIZING * present + math.sqrt(1 - LOCALIZING**2) * search > -z
            rating = np.concatenate([absent, spread * present + z * math.hypot(1, spread)])
            rated.append(roc.Ratings.of(labels, rating, np.concatenate([found, found])))
        aucs, alrocs = [roc.auc(r) for r in rated], [roc.alroc(r) for r in rated[:3]]
        checks = [
            (aucs[0], best[0]),
            (alrocs[0], best[1]),
            (roc.paired_difference(aucs[0], aucs[2]), best[0] - worse[0]),
            (roc.paired_difference(alrocs[0], alrocs[2]), best[1] - worse[1]),
            (roc.unpaired_difference(aucs[0], aucs[3]), best[0] - worse[0]),
            (roc.paired_difference(aucs[0], aucs[1]), 0),
            (roc.paired_difference(alrocs[0], alrocs[1]), 0),
        ]
        for column, (statistic, value) in enumerate(checks):
            low, high = statistic.interval(method=method)
            hits[column] += low <= value <= high
    return 100 * hits / trials


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=10_000)
    parser.add_argument("--method", default="adjusted")
    parser.add_argument("--cases", type=int, nargs="+", default=CASES)
    options = parser.parse_args()
    print("| cases a class | true AUC |", " | ".join(COLUMNS), "|")
    print("|---" * (2 + len(COLUMNS)) + "|")
    with ProcessPoolExecutor() as pool:
        for cases, area in itertools.product(options.cases, AREAS):
            jobs = [
                pool.submit(cell, cases, area, model, options.trials, options.method)
                for model in range(len(MODELS))
            ]
            worst = np.min([job.result() for job in jobs], axis=0)
            worst[-2:] = 100 - worst[-2:]
            print(f"| {cases} | {area} |", " | ".join(f"{x:.1f}" for x in worst), "|", flush=True)


if __name__ == "__main__":
    main()
