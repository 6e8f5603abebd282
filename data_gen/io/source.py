"""The settings of a task file's section that reads images."""

import functools
import os
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
import torch
from pydantic import AfterValidator, BeforeValidator, model_validator

from data_gen.axes import Size
from data_gen.errors import InputError
from data_gen.io.grouping import GROUPINGS
from data_gen.io.image_set import ImageSet
from data_gen.io.layout import Layout
from data_gen.io.stack import Stack
from data_gen.settings import Settings, Whole


def _path(value: Any) -> str:
    if not isinstance(value, str | os.PathLike):
        raise ValueError("must be a path")
    return str(Path(value).expanduser().absolute())


def _path_or_array(value: Any) -> str | np.ndarray | None:
    if value is None or isinstance(value, str | os.PathLike):
        return None if value is None else _path(value)
    try:
        if isinstance(value, list | tuple) and value and isinstance(value[0], torch.Tensor):
            value = torch.stack(value)
        if isinstance(value, torch.Tensor):
            value = value.detach().cpu()
            value = value.float() if value.dtype == torch.bfloat16 else value
        if np.ma.is_masked(value) or not np.ndim(array := np.asarray(value)):
            raise TypeError
    except (TypeError, ValueError, RuntimeError):
        raise ValueError("must be a path, or an array with no ragged or masked part") from None
    return array


def _groups(value: Any) -> Any:
    return value if isinstance(value, str) and value in GROUPINGS else _path_or_array(value)


Source = Annotated[Any, AfterValidator(_path_or_array)]
Groups = Annotated[Any, AfterValidator(_groups)]


class FileAxes(Settings):
    """What the axes of some files mean."""

    axis: Whole | None = None
    layout: Layout | None = None

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if self.layout and self.axis is not None:
            raise ValueError("give `layout=` or `axis=`, and not both")
        return self

    @property
    def axes(self) -> int | str | None:
        return self.layout or self.axis


class FileSource(FileAxes):
    path: Annotated[str, BeforeValidator(_path)]
    digest: str | None = None  # set by training, so that other images cannot pass for these

    def open(self, size: Size | None = None) -> ImageSet:
        """The images, which must have this size if one is given."""
        stack = Stack(self.path, self.axes)
        if size and stack.size != size:
            raise InputError(
                f"{self.path} has images of size {list(stack.size)}, but `size` is {list(size)}"
            )
        changed = tuple(part.path.stat().st_mtime_ns for part in stack.parts)
        images = _read(self.path, self.axes, changed)
        if self.digest not in (None, images.digest):
            raise InputError(f"{self.path} no longer holds the images that the run was trained on")
        return images


@functools.lru_cache(maxsize=4)
def _read(path: str, axes: int | str | None, _changed: tuple[int, ...]) -> ImageSet:
    images = ImageSet([Stack(path, axes)])
    images.keep_in_memory()
    return images
