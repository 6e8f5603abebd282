"""Each feature's work through Python, and the plain way to do the same. speed.py times them.

Every function prepares its inputs and returns the work. Those for a GPU wait for it to finish.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import scipy.linalg
import torch
from backgrounds import plain_image
from mcmc import cases_with_lumps, paper_method
from measuring import Work

import observer_nets as on
from data_gen import SimulatedTask, Stream, load_task
from data_gen.io.image_set import ImageSet
from data_gen.io.stack import Stack
from observer_nets import roc
from observer_nets.devices import choose_device
from observer_nets.evaluation import rate
from observer_nets.observers import PaperNetwork, ideal_observer
from observer_nets.observers.network import cross_entropy

Setting = tuple[str, list[str]]  # a task and its overrides


def _task(setting: Setting) -> SimulatedTask:
    torch.set_flush_denormal(True)
    return load_task(*setting, choose_device())


def _finished(work: Work) -> Work:
    return lambda: (work(), torch.get_device_module(choose_device()).synchronize())


def simulate(setting: Setting, count: int) -> Work:
    task = _task(setting)
    return _finished(lambda: sum(len(cases.labels) for cases in task.batches(count)))


def simulate_plainly(setting: Setting, count: int) -> Work:
    """An image at a time in NumPy, with an FFT for whatever is correlated."""
    task, generator = load_task(*setting), np.random.default_rng(0)
    model: Any = task.background
    (rows, columns), noise = np.indices(task.size), task.noise.kind
    gain = np.ones((task.size[0], task.size[1] // 2 + 1))

    def field() -> np.ndarray:
        return np.fft.irfft2(gain * np.fft.rfft2(generator.normal(size=task.size)), task.size)

    def lumps() -> Any:
        centres = generator.random((generator.poisson(model.lumps), 2)) * task.size
        return sum(np.exp(-((rows - r) ** 2 + (columns - c) ** 2) / 100) for r, c in centres)

    def blobs() -> Any:
        drawn = model.draw_blobs(task.grid, 1, Stream(0))[0].double().numpy()
        return plain_image(np, model, drawn, np.arange(task.size[0]))

    backgrounds: dict[str, Callable[[], Any]] = {"lumpy": lumps, "clb": blobs, "texture": field}
    noises: dict[str, Callable[[Any], Any]] = {
        "gaussian": generator.normal,
        "laplacian": generator.laplace,
        "poisson": generator.poisson,
        "poisson-gaussian": lambda mean: generator.normal(generator.poisson(mean)),
        "spectrum": lambda mean: mean + field(),
    }
    draw = (
        field if task.settings.signal.kind == "speckle" else backgrounds.get(model.kind, lambda: 0)
    )
    level, measure = task.moments()[0][0].numpy(), noises.get(noise, lambda mean: mean)
    return lambda: [measure(level + draw()).sum() for _ in range(count)]


def fit(setting: Setting, name: str, *more: str) -> Work:
    return _finished(
        lambda: on.fit(name, setting[0], overrides=[*setting[1], *more], progress=False)
    )


def fit_densely(setting: Setting, name: str) -> Work:
    """With the covariance matrices given: a Cholesky solve, or one location's eigenvectors."""
    task = load_task(*setting)
    units = torch.eye(task.size[0] * task.size[1], dtype=torch.float64).view(-1, *task.size)
    absent, present = ((task.moments()[1][label] @ units).flatten(1).numpy() for label in (0, 1))
    if name == "ho":
        return lambda: scipy.linalg.solve(absent, task.signals().flatten(1).T, assume_a="pos")
    return lambda: scipy.linalg.eigh(present, absent)


def paper_network(setting: Setting, count: int, learn: bool) -> Work:
    """Seven layers in plain PyTorch, on images that are already drawn."""
    task = _task(setting)
    network = PaperNetwork(task.size, task.location_count, 7, 32).to(task.device)
    (images, labels), optimiser = task.sample(count), torch.optim.Adam(network.parameters())

    def step() -> None:
        with torch.set_grad_enabled(learn):
            logits = network.dense(network.convolutions(images[:, None]).flatten(1))
        if learn:
            optimiser.zero_grad()
            cross_entropy(logits[:, 1:], labels).mean().backward()
            optimiser.step()

    return _finished(step)


def score(setting: Setting, count: int) -> Work:
    short = [*setting[1], "cnn.images=400", "cnn.validation_images=600", "cnn.bank=0"]
    network: Any = on.fit("cnn", setting[0], overrides=short, progress=False)
    network.grow_to(max(4, network.depth))
    return lambda: rate(load_task(*setting), {"cnn": network}, count)


def ideal(setting: Setting, count: int) -> Work:
    task = load_task(*setting)
    observer, images = ideal_observer(task), task.sample(count).images
    observer(images[:1])
    return lambda: observer.estimate(images)


def chain_plainly(setting: Setting, steps: int) -> Work:
    task = load_task(*setting)
    images, _, starts = cases_with_lumps(task, 1)
    return lambda: paper_method(task, images[0].double().numpy(), starts[0], steps)


def ratings(count: int) -> tuple[np.ndarray, np.ndarray]:
    truth = np.arange(count) % 2
    return truth, truth + np.random.default_rng(0).normal(size=count)


def area(count: int) -> Work:
    truth, rating = ratings(count)
    return lambda: roc.auc(roc.Ratings.of(truth, rating)).ci


def area_by_scikit_learn(count: int) -> Work:
    from sklearn.metrics import roc_auc_score

    truth, rating = ratings(count)
    return lambda: roc_auc_score(truth, rating)


def read(path: Path) -> Work:
    return lambda: ImageSet([Stack(str(path), 0)])


def read_plainly(load: Callable[[Path], np.ndarray], path: Path) -> Work:
    return lambda: load(path).astype(np.float32, copy=False)


def cho(folder: Path) -> Work:
    files = {side: folder / f"{side}.npy" for side in ("absent", "present")}
    return lambda: on.assess(files, ["cho-dog"], progress=False)


def cho_plainly(folder: Path) -> Work:
    """Only reading the images once, and multiplying by ten channels."""

    def project(side: str) -> np.ndarray:
        images = np.load(folder / f"{side}.npy")
        return images.reshape(len(images), -1) @ np.ones((images[0].size, 10), np.float32)

    return lambda: [project(side) for side in ("absent", "present")]
