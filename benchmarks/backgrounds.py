"""Clustered lumpy backgrounds a second, against the formula written plainly, in the same run.

    python benchmarks/backgrounds.py

The baseline is NumPy on the CPU, and eager torch on a GPU if there is one.
"""

import math
import statistics
import time
from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np
import torch

from data_gen import Stream, load_task
from data_gen.backgrounds.clustered import ClusteredLumpyBackground
from data_gen.task import block_size

ROUNDS = 5


def plain_image(xp: ModuleType, model: ClusteredLumpyBackground, blobs: Any, axis: Any) -> Any:
    """NumPy is fastest a blob at a time, and a GPU with all of an image's blobs at once."""
    total: Any = 0
    for group in blobs[:, None] if xp is np else blobs[None]:
        row, column, cos, sin = (group[:, i, None, None] for i in range(4))
        dy, dx = axis[:, None] - row, axis - column
        u, v = (
            (cos * dx + sin * dy) / model.half_axes[0],
            (cos * dy - sin * dx) / model.half_axes[1],
        )
        power = xp.sqrt(dx * dx + dy * dy + 1e-12) ** (2 - 2 * model.beta)
        total = total + xp.exp(-model.alpha * xp.sqrt((u * u + v * v) / power)).sum(0)
    return model.amplitude * total


def seconds(work: Callable[[], object], synchronise: Callable[[], None]) -> float:
    synchronise()
    started = time.perf_counter()
    work()
    synchronise()
    return time.perf_counter() - started


def compare(device: torch.device) -> None:
    task, on_cpu = load_task("clb", device=device), device.type == "cpu"
    model, block = task.background, block_size(task.size, device)
    assert isinstance(model, ClusteredLumpyBackground)
    blobs, starts = model.draw_blobs(task.grid, 8 if on_cpu else 100, Stream(0, device=device))
    axis = torch.arange(task.size[0], device=device, dtype=torch.float64)
    by_image = blobs.split(starts.diff().tolist())

    def baseline() -> list[Any]:
        if on_cpu:
            return [plain_image(np, model, own.double().numpy(), axis.numpy()) for own in by_image]
        return [plain_image(torch, model, own, axis.float()) for own in by_image]

    def ours() -> None:
        for index in range(16):
            model.sample(task.grid, block, Stream(index, device=device))

    exact = torch.stack([plain_image(torch, model, own.double(), axis) for own in by_image])
    error = (model.render(task.grid, blobs, starts) - exact).abs().max().item()
    synchronise = torch.get_device_module(device).synchronize
    rates = [
        (16 * block / seconds(ours, synchronise), len(by_image) / seconds(baseline, synchronise))
        for _ in range(ROUNDS)
    ]
    fast, slow = map(statistics.median, zip(*rates, strict=True))
    print(
        f"{device.type}: {fast:,.0f} a second; {'NumPy' if on_cpu else 'eager torch'} {slow:,.1f}; "
        f"{math.floor(fast / slow)} times; largest error {error:.4f}"
    )


if __name__ == "__main__":
    compare(torch.device("cpu"))
    if torch.cuda.is_available():
        compare(torch.device("cuda"))
