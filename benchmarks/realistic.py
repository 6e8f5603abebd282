"""Confidence intervals and AUCs on images as scanners make them, where the truth is known.

    python benchmarks/realistic.py [null] [systems] [accuracy] [--trials 200]

Each trial draws its conditions at random from the whole cross: white, CT or MRI noise; a slice
correlation of 0, 0.3 or 0.7; and nothing, a drifting gain or a moving structure. A row holds the
trials with one condition. The observers are the default ones for that many images.
"""

import argparse
import collections
import itertools
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import torch
from scans import NOISES, NUISANCES, SIZE, Scanner

import observer_nets as on
from data_gen import InputError
from observer_nets.observers.channel_families import LaguerreGauss

CORRELATIONS = (0.0, 0.3, 0.7)
COUNTS = {(10, 13): 3, (47, 31): 3, (211, 200): 2, (1003, 1000): 1}  # and how often each is drawn
OBSERVERS = ("cho-lg", "cho-dog", "cho-gabor", "npw", "npwe", "ho", "jcqo", "cnn")
SMALL_CNN = {"cnn.images": 4000, "cnn.width": 16, "cnn.max_depth": 3, "jcqo.channels": 4}
Outcome = tuple[list[str], dict[str, float] | None]  # conditions; a value an observer, or refused


def assess(
    scanner: Scanner,
    counts: tuple[int, int],
    generator: np.random.Generator,
    names: list[str] | None = None,
) -> on.Result:
    absent, present = (scanner.scan(n, bool(side), generator) for side, n in enumerate(counts))
    return on.assess(
        None, names, absent=absent, present=present, overrides=SMALL_CNN, progress=False
    )


def trial(part: str, seed: int) -> Outcome:
    torch.set_num_threads(1)
    generator = np.random.default_rng([seed, len(part)])
    cells = list(itertools.product(NOISES, CORRELATIONS, NUISANCES))
    noise, correlation, nuisance = cells[seed % len(cells)]
    sizes = [counts for counts, often in COUNTS.items() for _ in range(often)]
    counts = (201, 200) if part == "accuracy" else sizes[seed // len(cells) % len(sizes)]
    scanner = Scanner(
        noise, correlation, nuisance, {"null": 0, "systems": 1.5, "accuracy": 2}[part]
    )
    conditions = [
        f"{noise} noise",
        f"correlation {correlation}",
        nuisance,
        f"{counts[0]} and {counts[1]} images",
        "all",
    ]
    try:
        return conditions, PARTS[part][0](scanner, counts, generator)
    except InputError:
        return conditions, None


def null(
    scanner: Scanner, counts: tuple[int, int], generator: np.random.Generator
) -> dict[str, float]:
    results = assess(scanner, counts, generator).runs[0].observers
    ends = {name: result.figures()["auc"].ci for name, result in results.items()}
    return {name: 100.0 * (low <= 0.5 <= high) for name, (low, high) in ends.items()}


def systems(
    scanner: Scanner, counts: tuple[int, int], generator: np.random.Generator
) -> dict[str, float]:
    both = on.compare({name: assess(scanner, counts, generator) for name in "ab"})
    across = (gap for gap in both.differences if gap.runs == ("a", "b"))
    return {gap.observers[0]: 100.0 * ((gap.figures()["auc"].p or 0) < 0.05) for gap in across}


def accuracy(
    scanner: Scanner, counts: tuple[int, int], generator: np.random.Generator
) -> dict[str, float]:
    lg, size = LaguerreGauss(), (SIZE, SIZE)
    channels = (lg.images(size, (SIZE // 2,) * 2, a).flatten(1).numpy() for a in lg.widths(size))
    truth = {
        "ho": scanner.auc(),
        "cho-lg": max(map(scanner.auc, channels)),
        "npw": scanner.auc(scanner.signal.reshape(1, -1)),
    }
    result = assess(scanner, counts, generator, list(truth))
    return {name: result[name].figures()["auc"].value - truth[name] for name in truth}


PARTS: dict[str, tuple[Callable[..., dict[str, float]], str, str]] = {
    "null": (null, "No signal: percent of 95% intervals that cover 0.5", ".1f"),
    "systems": (systems, "Two equal systems: percent called different", ".1f"),
    "accuracy": (accuracy, "200 images a class: the mean AUC less the observer's true one", "+.3f"),
}


def table(part: str, outcomes: list[Outcome]) -> None:
    rows: dict[str, list[dict[str, float] | None]] = collections.defaultdict(list)
    for conditions, values in outcomes:
        for condition in conditions:
            rows[condition].append(values)
    names = [name for name in OBSERVERS if any(name in (each or ()) for each in rows["all"])]
    print(f"\n{PARTS[part][1]}\n\n| trials with | count | refused |", " | ".join(names), "|")
    print("|---" * (len(names) + 3) + "|")
    for condition in sorted(
        rows, key=lambda text: (text == "all", text.split()[-1][:3] in "noima", text)
    ):
        columns = ([x[name] for x in rows[condition] if x and name in x] for name in names)
        cells = [format(np.mean(each), PARTS[part][2]) if each else "" for each in columns]
        print(
            f"| {condition} | {len(rows[condition])} | {rows[condition].count(None)} |",
            " | ".join(cells),
            "|",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(PARTS))
    parser.add_argument("--trials", type=int, default=2430, help="a multiple of 243 is balanced")
    options = parser.parse_args()
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        for part in options.parts:
            seeds = range(options.trials // {"null": 1, "systems": 2, "accuracy": 4}[part])
            table(part, list(pool.map(trial, itertools.repeat(part), seeds, chunksize=3)))


if __name__ == "__main__":
    main()
