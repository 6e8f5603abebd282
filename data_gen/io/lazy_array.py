"""What every format is opened as, and what their readers share."""

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from data_gen.errors import InputError
from data_gen.io.geometry import Geometry

Index = tuple[slice, ...]


class LazyArray(NamedTuple):
    """An array in a file. No file stays open between reads."""

    shape: tuple[int, ...]
    read: Callable[[Index], np.ndarray]
    axis: int | None = 0  # the one that counts the images, if the format has a custom
    mapped: bool = False  # whether reading costs no more than keeping a copy
    geometry: Geometry = Geometry()
    x_first: bool = False  # whether its header lists the axes in the reverse order
    real: bool = False  # whether the format has no complex numbers


def grey(
    values: np.ndarray, path: Path, remedy: str = "convert it to one value a pixel"
) -> np.ndarray:
    """Grey pixels without their last axis, which is RGB, RGBA, or grey and opacity."""
    channels = values.shape[-1]
    colours, opacity = np.split(values, [3 if channels > 2 else 1], axis=-1)
    even = not opacity.size or opacity.min() == opacity.max() > 0
    if channels > 4 or not even or (colours[..., 1:] != colours[..., :1]).any():
        raise InputError(f"{path} holds colour, transparency or several channels: {remedy}")
    return values[..., 0]


@contextlib.contextmanager
def reading(path: Path) -> Iterator[None]:
    """The libraries raise errors of every kind for a damaged file."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        reason = str(error).strip().splitlines()[-1:] or [type(error).__name__]
        raise InputError(f"{path} is truncated, damaged or unreadable: {reason[0]}") from None
