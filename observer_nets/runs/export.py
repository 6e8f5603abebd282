"""A simulated task's images as the files that a user would bring."""

from pathlib import Path

import numpy as np
import polars as pl
import torch

from data_gen import InputError, SimulatedTask, Stream
from data_gen.axes import axis_names
from data_gen.moments import MomentEstimator
from data_gen.task import block_size
from observer_nets.storage.files import is_vacant, replacing


@torch.no_grad()
def write_images(task: SimulatedTask, count: int, seed: int, folder: Path) -> None:
    """absent.npy and present.npy, with signal.npy and locations.csv. No image is one that a run on
    this task trains or is tested on."""
    if not isinstance(task, SimulatedTask) or task.locations is None:
        raise InputError(
            "only a simulated task that keeps its images' size can be written to files"
        )
    if not is_vacant(folder):
        raise InputError(f"`out=`: {folder} is not empty; choose another folder")
    folder.mkdir(parents=True, exist_ok=True)
    labels = torch.arange(count) % task.location_count + 1
    for name, own in (("absent", 0 * labels), ("present", labels)):
        with replacing(folder / f"{name}.npy") as partial, partial.open("wb") as file:
            header = {"descr": "<f4", "fortran_order": False, "shape": (count, *task.size)}
            np.lib.format.write_array_header_1_0(file, header)
            for index, block in enumerate(own.split(block_size(task.size, task.device))):
                task.draw(block, Stream(seed, "export", name, index)).numpy().tofile(file)
    # In the order in which a table of locations numbers them: row by row.
    locations = np.array(task.locations)
    np.save(
        folder / "signal.npy",
        MomentEstimator(task).signals(None).float().numpy()[np.lexsort(locations.T[::-1])],
    )
    table = pl.DataFrame(locations[labels.numpy() - 1], axis_names(task.spacing), orient="row")
    table.with_row_index("image", 1).write_csv(folder / "locations.csv")
