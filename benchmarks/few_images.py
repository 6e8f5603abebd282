"""Honesty with few images: coverage with no signal, and the approach to the closed form with one.

    python benchmarks/few_images.py [null] [signal] [--trials 1000]

Images are 24×24, with a smooth random background in white noise. Observers that take longer get
fewer trials.
"""

import argparse
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import torch
from scipy.special import ndtr

import observer_nets as on
from data_gen import SimulatedTask, load_task
from observer_nets.observers import ClassStatistics, HotellingObserver

LINEAR = ("cho-lg", "cho-dog", "cho-gabor", "npw", "npwe")
EVERY_NTH_TRIAL = dict.fromkeys(LINEAR, 1) | {"ho": 4, "eigen-cqo": 20, "jcqo": 20, "cnn": 40}
SMALL_CNN = ["cnn.width=16", "cnn.max_depth=2", "cnn.images=1500", "jcqo.channels=2"]


def task_with(amplitude: float) -> SimulatedTask:
    return load_task(
        {
            "size": 24,
            "background": {"kind": "texture", "mean": 100, "sd": 0.7, "correlation": 2},
            "signal": {"kind": "gaussian", "amplitude": amplitude, "width": 1.5},
            "locations": [[12, 12]],
            "noise": {"kind": "gaussian", "sd": 1},
        }
    )


def trial(amplitude: float, count: int, seed: int) -> dict[str, tuple[float, float, float]]:
    """Each observer's AUC and the ends of its interval."""
    torch.set_num_threads(1)
    results = {}
    images, labels = task_with(amplitude).sample(2 * count, seed)
    names = [name for name, nth in EVERY_NTH_TRIAL.items() if seed % nth == 0]
    sides = {"absent": images[labels == 0], "present": images[labels == 1]}
    found = on.assess(sides, names, overrides=SMALL_CNN, seed=seed, progress=False)
    for name, result in found.runs[0].observers.items():
        results[name] = (result.figures()["auc"].value, *result.figures()["auc"].ci)
        if exact := result.bias_corrected:
            results[f"{name}, exact"] = (exact.auc.value, *exact.auc.ci)
    return results


def table(amplitude: float, counts: list[int], trials: int, pool: ProcessPoolExecutor) -> None:
    cells: dict[str, dict[int, str]] = {}
    for count in counts:
        jobs = [pool.submit(trial, amplitude, count, seed) for seed in range(trials)]
        outcomes = [job.result() for job in jobs]
        for name in outcomes[0]:
            value, low, high = np.array([each[name] for each in outcomes if name in each]).T
            covered = f"{100 * ((low <= 0.5) & (high >= 0.5)).mean():.1f}% of {len(value)}"
            cells.setdefault(name, {})[count] = f"{value.mean():.3f}" if amplitude else covered
    print(
        "| images a class |", " | ".join(map(str, counts)), "|\n" + "|---" * (len(counts) + 1) + "|"
    )
    for name, row in cells.items():
        print(f"| {name} |", " | ".join(row.get(count, "") for count in counts), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["null", "signal"])
    parser.add_argument("--trials", type=int, default=1000)
    options = parser.parse_args()
    with ProcessPoolExecutor(mp_context=torch.multiprocessing.get_context("spawn")) as pool:
        if "null" in options.parts:
            table(0, [10, 50, 500], options.trials, pool)
        if "signal" in options.parts:
            snr = HotellingObserver.fit(ClassStatistics.of(task_with(1.2))).snr.item()
            print(f"\nMean AUC. The closed form is {ndtr(snr / 2**0.5):.3f}.\n")
            table(1.2, [10, 50, 500, 5000], options.trials // 10, pool)


if __name__ == "__main__":
    main()
