"""The lumpy ideal observer against chains that start at the truth, a CNN and the paper's method.

    python benchmarks/mcmc.py [VARIANT ...] [--cases 2000] [--runs FOLDER]

Each variant's CNN is trained with default settings, unless FOLDER already holds it.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from data_gen import ClassStatistics, SimulatedTask, Stream, load_task
from data_gen.backgrounds.lumpy import LumpyBackground
from data_gen.imaging.noise import GaussianNoise
from observer_nets import load, roc
from observer_nets.devices import fast_cpu
from observer_nets.observers.ideal import LumpyIdealObserver
from observer_nets.observers.ideal.lumpy import AGREEMENT
from observer_nets.runs.plan import Plan

VARIANTS = {"default": [], "20-lumps": ["background.lumps=20"], "half-noise": ["noise.sd=10"]}
PAPER_STEPS, PAPER_IMAGES = 200_000, 3


def cases_with_lumps(task: SimulatedTask, count: int) -> tuple[Tensor, Tensor, list[np.ndarray]]:
    assert isinstance(task.background, LumpyBackground)
    stream, labels = Stream(0, "test", "with lumps"), task.labels(0, count)
    centres, used = task.background.draw_lumps(task.grid, count, stream)
    signals = torch.nn.functional.pad(ClassStatistics.of(task).signals, (0, 0, 0, 0, 1, 0)).float()
    noiseless = task.background.render(task.grid, centres, used) + signals[labels]
    starts = [own[: int(n)].numpy() for own, n in zip(centres, used, strict=True)]
    return task.noise.measure(noiseless, stream), labels, starts


def paper_method(
    task: SimulatedTask, image: np.ndarray, centres: np.ndarray, steps: int = PAPER_STEPS
) -> np.ndarray:
    """Kupinski and others (2003): move one lump a step, and average the known-background ratio."""
    model, imaging = task.background, task.settings.imaging
    assert isinstance(model, LumpyBackground) and isinstance(task.noise, GaussianNoise)
    squared_width, noise = model.width**2 + imaging.width**2, task.noise.sd**2
    peak = model.amplitude * imaging.height * model.width**2 / squared_width
    signals = ClassStatistics.of(task).signals.flatten(1).numpy()
    rows, columns = np.indices(task.size).reshape(2, -1)
    generator, energies = np.random.default_rng(0), (signals**2).sum(1) / 2

    def lump(at: np.ndarray) -> np.ndarray:
        return peak * np.exp(-((rows - at[0]) ** 2 + (columns - at[1]) ** 2) / (2 * squared_width))

    centres, lumps = centres.astype(float), [lump(at) for at in centres]
    residual, total = image.ravel() - np.sum(lumps, axis=0), np.zeros(len(signals))
    for _ in range(steps):
        moved = generator.integers(len(lumps))
        at = centres[moved] + generator.normal(0, 0.5, 2)
        if (at >= -0.5).all() and (at + 0.5 < task.size).all():
            new = lump(at)
            trial = residual + lumps[moved] - new
            if np.log(generator.random()) < (residual @ residual - trial @ trial) / (2 * noise):
                centres[moved], lumps[moved], residual = at, new, trial
        total += np.exp((signals @ residual - energies) / noise)
    return np.log(total / steps)


def report(variant: str, count: int, runs: Path) -> None:
    Plan("lumpy", ["cnn"], overrides=VARIANTS[variant]).run(runs / variant)
    task = load_task("lumpy", VARIANTS[variant])
    images, labels, starts = cases_with_lumps(task, count)
    observer = LumpyIdealObserver(task)
    observer.estimate(images[:1])  # compiles, on the first use after installing
    started = time.perf_counter()
    cold, errors = observer.estimate(images)
    ours = time.perf_counter() - started
    for image, start in zip(images[:PAPER_IMAGES], starts, strict=False):
        paper_method(task, image.double().numpy(), start)
    plain = (time.perf_counter() - started - ours) / PAPER_IMAGES

    scores = cold, observer.estimate(images, starts)[0], load(runs / variant, "cnn")(images)
    rule, truth = roc.DecisionRule(), labels.numpy()
    areas = [roc.alroc(rule.ratings(each, truth)) for each in scores]
    losses = [roc.cross_entropy(rule.log_posteriors(each), truth) for each in scores]
    calibration = roc.calibration(rule.log_posteriors(cold), truth)
    statistics = (
        areas[0],
        roc.paired_difference(areas[0], areas[1]),
        roc.paired_difference(areas[0], areas[2]),
        roc.paired_difference(losses[0], losses[2]),
        calibration.overconfidence,
    )
    cells = [f"{each.value:.4f} ± {each.se:.4f}" for each in statistics]
    cells += [str(int((errors > AGREEMENT).sum())), f"{ours:.0f}", f"{plain * count / ours:.0f}"]
    print(f"| {variant} |", " | ".join(cells), "|", flush=True)


@fast_cpu()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("variants", nargs="*", default=list(VARIANTS))
    parser.add_argument("--cases", type=int, default=2000)
    parser.add_argument("--runs", type=Path, default=Path("runs/mcmc-benchmark"))
    options = parser.parse_args()
    print(
        "| variant | ALROC | − true start | − CNN | cross-entropy − CNN's | overconfidence "
        "| disagree | s | times faster |\n" + "|---" * 9 + "|"
    )
    for variant in options.variants:
        report(variant, options.cases, options.runs)


if __name__ == "__main__":
    main()
