"""The J-CQO on the texture task: optimality, speed, large images, and learning from samples.

python benchmarks/cqo.py [optimum] [speed] [large] [samples] [--device cuda]
"""

import argparse
import functools
import itertools
import math
import resource
import statistics
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import scipy.linalg
import torch
from matplotlib.figure import Figure
from torch import Tensor

from data_gen import SimulatedTask, Stream
from observer_nets import roc
from observer_nets.devices import choose_device
from observer_nets.evaluation import rate
from observer_nets.observers import ChannelizedQuadraticObserver, ClassStatistics
from observer_nets.observers.channel_moments import DiagonalMoments
from observer_nets.observers.merits import auc
from observer_nets.studies.texture import texture_task
from observer_nets.training.channels import eigen_channels, learn_channels, learn_from_images
from observer_nets.training.channels.from_statistics import ascent
from observer_nets.training.settings import JcqoSettings

DEFAULTS = JcqoSettings()
PICTURE = Path(__file__).parents[1] / "docs/pictures/cqo-samples.png"


def spectrum(correlation: float, size: int = 50) -> np.ndarray:
    wrapped = np.minimum(np.arange(size), size - np.arange(size))
    line = np.fft.fft(np.exp(-(wrapped**2) / (2 * correlation**2))).real
    return 0.25**2 * np.outer(line, line)


def exact(change: float, size: int = 50) -> tuple[float, float]:
    """J and the AUC of the best 25 channels, from the two spectra."""
    ratios = torch.from_numpy(spectrum(0.3 + change, size) / spectrum(0.3, size)).flatten()
    best = ratios[(ratios + 1 / ratios).topk(25).indices]
    return (best + 1 / best - 2).sum().item() / 2, auc(DiagonalMoments(best, 0 * best)).item()


def classes_on(task: SimulatedTask, device: torch.device) -> ClassStatistics:
    return ClassStatistics.of(SimulatedTask(task.settings, device))


def measured(task: SimulatedTask, observer: ChannelizedQuadraticObserver) -> roc.Estimate:
    return roc.auc(rate(task, {"jcqo": observer}, 100_000)["jcqo"])


def timed(work: Callable[[], object], rounds: int = 1) -> float:
    def once() -> float:
        started = time.perf_counter()
        work()
        return time.perf_counter() - started

    return statistics.median(once() for _ in range(rounds))


def optimum(device: torch.device) -> None:
    print("| Δσ | exact J | worst shortfall of 20 starts | exact AUC | measured AUC |")
    for change in (0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 1.0):
        task, (j, area) = texture_task(change), exact(change)
        classes = classes_on(task, device)
        observers = [learn_channels(classes, DEFAULTS, seed)[0] for seed in range(20)]
        worst = min(observers, key=lambda observer: observer.j.item())
        found = measured(task, worst)
        print(
            f"| {change} | {j:.6g} | {1 - worst.j.item() / j:.4%} | {area:.4f} "
            f"| {found.value:.4f} ± {found.se:.4f} |",
            flush=True,
        )
    print(
        "\n| Δσ | contrast | J: default | Eigen-CQO | plain | invariant | AUC: J-CQO | Eigen-CQO |"
    )
    for change, contrast in ((0, 1.01), (0.05, 1.002), (0.15, 1.01), (0.25, 1.01), (0.25, 1.03)):
        task = texture_task(change, contrast)
        classes = classes_on(task, device)
        observers = [learn_channels(classes, DEFAULTS)[0], eigen_channels(classes, DEFAULTS)[0]]
        for optimiser in ("plain", "invariant"):
            observers.append(learn_channels(classes, JcqoSettings(optimiser=optimiser))[0])
        cells = [f"{observer.j.item():.4f}" for observer in observers]
        cells += [f"{measured(task, observer).value:.4f}" for observer in observers[:2]]
        print(f"| {change} | {contrast} |", " | ".join(cells), "|", flush=True)


def printed_ascent(step_size: float) -> Iterator[float]:
    """J at each of the paper's updates, with its printed gradient and covariances by FFT."""
    spectra = [torch.from_numpy(spectrum(correlation)[:, :26]) for correlation in (0.45, 0.3)]
    channels = Stream(0).normal(25, 2500).double() / 50
    while True:
        transform = torch.fft.rfft2(channels.view(25, 50, 50))
        a1, a2 = (torch.fft.irfft2(transform * power).flatten(1) for power in spectra)
        c1, c2 = a1 @ channels.T, a2 @ channels.T
        i1, i2 = c1.inverse(), c2.inverse()
        yield ((i2 @ c1).trace() + (i1 @ c2).trace()).item() / 2 - 25
        channels += step_size * (i1 @ (a2 - c2 @ i1 @ a1) + i2 @ (a1 - c1 @ i2 @ a2))


def speed(_: torch.device) -> None:
    """On the CPU, at Δσ = 0.15. The paper's ascent gets the best of four step sizes."""
    task, best = texture_task(0.15), exact(0.15)[0]
    classes = ClassStatistics.of(task)

    def reach(steps: Iterator[float], level: float) -> None:
        next(value for value in steps if value >= level)

    def ours(level: float) -> None:
        reach((step.objective for step in ascent(classes, 0, DEFAULTS, 0)), level)

    ends = {size: max(itertools.islice(printed_ascent(size), 3000)) for size in (0.3, 1, 3, 6)}
    size = max(ends, key=lambda size: ends[size])
    stall = 0.999 * ends[size]
    theirs = timed(lambda: reach(printed_ascent(size), stall), 3)
    to_stall = timed(lambda: ours(stall), 9)
    print(
        f"The paper's ascent (step {size}) stalls at {ends[size] / best:.1%} of the best J: "
        f"{theirs:.2f} s, against {to_stall:.3f} s: {theirs / to_stall:.0f} times"
    )

    identity: Tensor = torch.eye(2500, dtype=torch.float64).view(-1, 50, 50)
    dense = [
        (ClassStatistics.of(task).covariance(label) @ identity).flatten(1).numpy()
        for label in (1, 0)
    ]
    eigh = timed(functools.partial(scipy.linalg.eigh, *dense), 3)
    whole = timed(lambda: learn_channels(classes, DEFAULTS), 9)
    print(f"scipy.linalg.eigh: {eigh:.2f} s, against {whole:.3f} s: {eigh / whole:.1f} times")


def large(device: torch.device) -> None:
    """An iteration's time is the median over an ascent, which leaves out the setting up."""
    print("| size | iterations | s | ns an iteration / (M log₂ M) | shortfall | peak host GB |")
    for size in (64, 128, 256, 512, *([1024] if device.type == "cuda" else [])):
        classes = classes_on(texture_task(0.15, size=size), device)
        started = time.perf_counter()
        observer, (record,) = learn_channels(classes, DEFAULTS)
        shortfall = 1 - observer.j.item() / exact(0.15, size)[0]
        seconds, steps = time.perf_counter() - started, ascent(classes, 0, DEFAULTS, 0)
        iteration = timed(steps.__next__, record["iterations"]) / (size**2 * math.log2(size**2))
        del steps
        print(
            f"| {size} | {record['iterations']} | {seconds:.1f} "
            f"| {1e9 * iteration:.0f} | {shortfall:.3%} "
            f"| {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.1f} |",
            flush=True,
        )


def samples(device: torch.device) -> None:
    """Test AUC against the number of images a class, of which a quarter are held out."""
    task, counts, found = texture_task(0.15), (100, 300, 1000, 3000, 10_000, 30_000, 100_000), []
    print("| images a class | test AUC | predicted AUC | s |")
    for count in counts:
        started = time.perf_counter()
        observer, _ = learn_from_images(task.sample(2 * count, 0, "train"), DEFAULTS, device=device)
        seconds = time.perf_counter() - started
        found.append(measured(task, observer))
        print(
            f"| {count:,} | {found[-1].value:.4f} ± {found[-1].se:.4f} "
            f"| {observer.predicted_auc.item():.4f} | {seconds:.0f} |",
            flush=True,
        )
    figure = Figure(figsize=(5, 3.6), dpi=120, layout="constrained")
    axes = figure.subplots()
    values, errors = [e.value for e in found], [1.96 * e.se for e in found]
    axes.errorbar(counts, values, errors, marker="o", capsize=2, label="from images")
    axes.axhline(exact(0.15)[1], color="black", linestyle=":", label="exact, L = 25")
    axes.set(xscale="log", xlabel="Images a class", ylabel="AUC on 100,000 test images")
    axes.legend(loc="lower right")
    figure.savefig(PICTURE)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (large, optimum, speed, samples)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--device", default="auto")
    options = parser.parse_args()
    for name in options.parts:
        parts[name](choose_device(options.device))
