"""The Hotelling SNR in noise estimated from images, against that of the true covariance.

    python benchmarks/noise_from_files.py [--trials 40] [--noises ramp,white]

Images are 32×37, and either wrap around or are crops of a field four times as large. They have a
fixed structure, and in every other trial offsets, which count as noise. Each entry has one figure
for each signal width: 1, 2 and 4 pixels.
"""

import argparse
import itertools
import tempfile
from pathlib import Path

import numpy as np
import torch
from scipy import linalg

from data_gen.imaging.noise.estimated import EstimatedNoise
from data_gen.solvers import conjugate_gradients

SIZE, FIELD, WIDTHS = (32, 37), (131, 153), (1, 2, 4)
STACKS = (5, 0.0), (5, 0.7), (20, 0.0), (100, 0.7), (1000, 0.0)  # images, and their correlation
NOISES = "white", "ramp", "hann", "power-law", "anisotropic", "fan", "streaks", "mri"


def spectrum(name: str, grid: tuple[int, int]) -> np.ndarray:
    y, x = np.meshgrid(*map(np.fft.fftfreq, grid), indexing="ij")
    radius = np.hypot(y, x).clip(0.38 / np.sqrt(y.size))
    hann = np.cos(np.pi * radius.clip(0, 0.5)) ** 2
    lines = np.random.default_rng(1).random(grid[0]) < 0.3
    power = {
        "white": 1 + 0 * radius,
        "ramp": radius,
        "hann": radius * hann**2 + 1e-4,
        "power-law": (radius + 0.01) ** -3,
        "anisotropic": np.exp(-((y / 0.08) ** 2) - (x / 0.3) ** 2) + 0.01,
        "fan": (radius * hann + 1e-3) * (1 + 8 * np.cos(np.arctan2(y, x) - 0.7) ** 8),
        "streaks": 1 + 30 * np.exp(-(((x + y) / 0.04) ** 2)),
        "mri": (lines[np.rint(abs(y) * grid[0]).astype(int)] | (abs(y) < 0.04)) + 0.01,
    }[name]
    return power / power.mean()


def trials(name: str, wraps: bool, count: int, path: Path) -> np.ndarray:
    """The error of ln SNR and its claimed standard error, [stacks, trials, 2, widths]."""
    y, x = np.indices(SIZE).reshape(2, -1)
    signals = np.stack([np.exp(-((y - 16) ** 2 + (x - 18) ** 2) / (2 * w**2)) for w in WIDTHS])
    lags = np.fft.ifft2(spectrum(name, SIZE if wraps else FIELD)).real
    roots = [np.linalg.cholesky(lags[y[:, None] - y, x[:, None] - x] + sd**2) for sd in (0, 1)]
    truths = [linalg.norm(linalg.solve_triangular(r, signals.T, lower=True), axis=0) for r in roots]
    results = []
    for (images, correlation), trial in itertools.product(STACKS, range(count)):
        seed = [NOISES.index(name), wraps, images, round(10 * correlation), trial]
        draws = np.random.default_rng(seed).normal(size=(images, len(y)))
        for at in range(1, images):
            draws[at] = correlation * draws[at - 1] + np.sqrt(1 - correlation**2) * draws[at]
        np.save(path, (draws @ roots[trial % 2].T + 50 * (x > y)).reshape(-1, *SIZE))
        snrs, errors = estimated(
            EstimatedNoise(path=str(path)), torch.tensor(signals).view(-1, *SIZE)
        )
        results.append([np.log(snrs / truths[trial % 2]), errors])
    return np.reshape(results, (len(STACKS), count, 2, -1))


def estimated(noise: EstimatedNoise, signals: torch.Tensor) -> tuple[np.ndarray, list[float]]:
    covariance = noise.covariance(signals[0])
    templates = conjugate_gradients(covariance, signals, lambda residuals: residuals)
    variances = (templates * signals).sum((1, 2)).numpy()
    errors = [noise.scale_error(*each) for each in zip(templates, variances, strict=True)]
    return np.sqrt(variances), [each[1] for each in errors if each]


def row(title: str, results: np.ndarray) -> str:
    """Of results [cells, trials, 2, widths]."""
    errors, claimed = results[:, :, 0], results[:, :, 1]
    bias = 100 * (np.exp(errors).mean((0, 1)) - 1)
    covered = 100 * (abs(errors) < 1.96 * claimed).mean((0, 1))
    sizes = (100 * np.sqrt(np.mean(each**2, (0, 1))) for each in (errors, claimed))
    columns = [("+.1f", bias), *((".1f", each) for each in sizes), (".0f", covered)]
    cells = (", ".join(format(x, style) for x in values) for style, values in columns)
    return f"| {title} | {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=40)
    parser.add_argument("--noises", default=",".join(NOISES))
    options = parser.parse_args()
    names, edges = options.noises.split(","), {"wrapping": True, "crops": False}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "noise.npy"
        found = np.array(
            [[trials(n, w, options.trials, path) for n in names] for w in edges.values()]
        )
    print("| case | mean error, % | rms error, % | claimed error, % | coverage, % |")
    for edge, results in zip(edges, found, strict=True):
        for at, (images, correlation) in enumerate(STACKS):
            print(row(f"{edge}: {images} images, correlation {correlation}", results[:, at]))
        for name, own in zip(names, results, strict=True):
            print(row(f"{edge}: {name}", own))
    print(row("all", found.reshape(-1, *found.shape[-3:])))
    errors = found[..., 0, :]
    bias, covered = np.exp(errors).mean(-2) - 1, (abs(errors) < 1.96 * found[..., 1, :]).mean(-2)
    print(f"{np.sum(abs(bias) > 0.03)} of {bias.size} cells have a mean error beyond 3%")
    for title, values, worst in (("mean error", bias, -abs(bias)), ("coverage", covered, covered)):
        for edge, name, stack, width in np.transpose(
            np.unravel_index(worst.argsort(None)[:5], bias.shape)
        ):
            cell = [*edges][edge], names[name], STACKS[stack], WIDTHS[width]
            print(f"worst {title}: {100 * values[edge, name, stack, width]:.1f}% at {cell}")


if __name__ == "__main__":
    main()
