"""Which axes of a file's array hold its cases, channels, slices, rows and columns."""

import itertools
from pathlib import Path
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import AfterValidator

from data_gen.axes import Size
from data_gen.errors import InputError
from data_gen.io.geometry import Geometry
from data_gen.io.lazy_array import Index, LazyArray, grey, reading

LETTERS = "NCZYX"
MAX_CHANNELS, FEW_CHANNELS = 64, 4
MIN_SQUARE, STRIP = 10, 3
Window = tuple[slice, ...]  # along the last axes


def _checked(layout: str) -> str:
    letters = set(layout := layout.upper())
    if len(letters) < len(layout) or not set("YX") <= letters <= set(LETTERS):
        raise ValueError(
            "must name each axis once, as in NZYX: Y and X, and any of N (cases), C (channels) "
            "and Z (slices)"
        )
    return layout


Layout = Annotated[str, AfterValidator(_checked)]


class Part(NamedTuple):
    """One file of a stack. Complex values are two channels, with the real part first."""

    path: Path
    lazy: LazyArray
    axes: dict[str, int]  # by letter, in the order of LETTERS, and none of length 1
    complex: bool = False

    @classmethod
    def of(cls, path: Path, lazy: LazyArray, axes: int | str | None, files: int) -> "Part":
        """`axes` is a layout, or else the axis that counts the images of a stack."""
        if isinstance(axes, str):
            return cls(path, lazy, _named_axes(path, lazy, axes, files))
        advice = _advice(lazy, files)
        lazy = _without_colour(path, lazy, advice)
        return cls(path, lazy, _stack_axes(path, lazy, axes, advice))

    @property
    def length(self) -> int:
        return self._extent("N")

    @property
    def space(self) -> Size:
        return tuple(self._extent(letter) for letter in "ZYX" if letter in self.axes)

    @property
    def size(self) -> Size:
        channels = self._extent("C") * (1 + self.complex)
        return (channels, *self.space) if channels > 1 else self.space

    @property
    def geometry(self) -> Geometry:
        first = self.axes.get("Z", self.axes.get("N"))
        axes = first, self.axes["Y"], self.axes["X"]
        return self.lazy.geometry.along(axes, len(self.lazy.shape), "Z" in self.axes)

    def holds_complex(self) -> bool:
        if self.lazy.real:
            return False
        with reading(self.path):
            return self.lazy.read((slice(1),) * len(self.lazy.shape)).dtype.kind == "c"

    def read(self, images: slice, window: Window) -> np.ndarray:
        chosen = dict(zip("XYZ", window[::-1], strict=False), N=images)
        index = [slice(None)] * len(self.lazy.shape)
        for letter, axis in self.axes.items():
            index[axis] = chosen.get(letter, slice(None))
        with reading(self.path):
            values = self.lazy.read(tuple(index))
        if values.dtype.kind not in ("c" if self.complex else "biuf"):
            numbers = "complex" if self.complex else "real"
            raise InputError(f"{self.path} holds {values.dtype} values, not {numbers} numbers")
        values = np.moveaxis(values, [*self.axes.values()], range(-len(self.axes), 0))
        space = values.shape[-len(self.space) :]
        if self.complex:
            values = values.reshape(-1, self._extent("C"), *space)
            values = np.concatenate([values.real, values.imag], 1)
        return values.reshape(-1, *self.size[: -len(space)], *space)

    def _extent(self, letter: str) -> int:
        return self.lazy.shape[self.axes[letter]] if letter in self.axes else 1


def _advice(lazy: LazyArray, files: int) -> str:
    """The likeliest layout. Few of something are channels, and images are mostly square."""
    long = [n for n in lazy.shape if n > 1]
    if not 2 <= len(long) <= 5:
        return "A case has two or three axes, and may have channels"
    if len(long) > 2 and long[-1] <= FEW_CHANNELS < long[-3]:
        before, after = long[:-3], "YXC"
    elif len(long) > 2 and (lazy.axis is None or long[0] == long[1] != long[-1] != long[-2]):
        return _likely("YX" + _others(long[:1:-1], files)[::-1])
    else:
        before, after = long[:-2], "YX"
    return _likely(_others(before, files, "C" not in after) + after)


def _others(lengths: list[int], files: int, channels: bool = True) -> str:
    """The letters of the axes before the rows, from the slowest."""
    few = channels and any(n <= FEW_CHANNELS for n in lengths[files == 1 :])
    if files == 1:
        return ["", "N", "NC" if few else "NZ", "NCZ"][len(lengths)]
    return ["", "C" if few else "Z", "CZ" if few else "NZ", "NCZ"][len(lengths)]


def _likely(layout: str) -> str:
    return (
        "Name its axes with `layout=`, from N (cases), C (channels), Z, Y and X: most likely "
        f"`layout=` {layout}"
    )


def _named_axes(path: Path, lazy: LazyArray, layout: str, files: int) -> dict[str, int]:
    """Axes of length 1 need no letter."""
    shape = lazy.shape
    every, holds = range(len(shape)), f"{path} holds an array {list(shape)}"
    axes = [*every] if len(layout) == len(shape) else [a for a in every if shape[a] > 1]
    # Such a header lists X first, and the array is read the other way round.
    letters = layout[::-1] if lazy.x_first and layout.startswith("XY") else layout
    found = dict(zip(letters, axes, strict=False))
    if len(axes) != len(layout) or 0 in shape:
        why = f"it has {len(shape)} axes"
    elif _unlike_images(shape, shape[found["Y"]], shape[found["X"]]):
        why = f"its images would be {shape[found['Y']]}×{shape[found['X']]} pixels"
    elif "C" in found and shape[found["C"]] > MAX_CHANNELS:
        why = f"it would have {shape[found['C']]} channels"
    else:
        return {x: found[x] for x in LETTERS if x in found and shape[found[x]] > 1}
    raise InputError(f"{holds}, which does not fit {layout}: {why}. {_advice(lazy, files)}")


def _unlike_images(shape: Size, rows: int, columns: int) -> bool:
    """Whether they would be a few pixels wide, or long strips where other axes make a square."""
    square = len(shape) > 3 and any(a == b >= MIN_SQUARE for a, b in itertools.pairwise(shape))
    narrow, wide = sorted((rows, columns))
    return narrow <= FEW_CHANNELS or (square and wide > STRIP * narrow)


def _without_colour(path: Path, lazy: LazyArray, advice: str) -> LazyArray:
    """An array with a fourth axis of 3 or 4 is read if that holds grey as RGB or RGBA."""
    long = [a for a, n in enumerate(lazy.shape) if n > 1]
    short = [a for a in long if lazy.shape[a] in (3, 4)]
    if len(long) != 4 or not short:
        return lazy
    at = short[-1]

    def read(index: Index) -> np.ndarray:
        values = np.moveaxis(lazy.read((*index[:at], slice(None), *index[at + 1 :])), at, -1)
        remedy = f"its array is {list(lazy.shape)}. {advice}"
        return np.expand_dims(grey(values, path, remedy), at)

    shape = (*lazy.shape[:at], 1, *lazy.shape[at + 1 :])
    return lazy._replace(shape=shape, read=read, mapped=False)


def _stack_axes(path: Path, lazy: LazyArray, axis: int | None, advice: str) -> dict[str, int]:
    shape = lazy.shape
    long, holds = [a for a, n in enumerate(shape) if n > 1], f"{path} holds an array {list(shape)}"
    if 0 in shape or len(long) < 2:
        raise InputError(f"{holds}, which has no two-dimensional image")
    if len(long) == 2:
        return dict(zip("YX", long, strict=True))
    if len(long) > 3:
        raise InputError(f"{holds}, and a stack of images has three axes. {advice}")
    if axis is None and shape[long[-1]] in (3, 4) and min(shape[a] for a in long[:2]) > 4:
        raise InputError(
            f"{holds}, which looks like colour: convert it to one value a pixel, or give `axis=`, "
            "or `layout=` YXC"
        )
    first, second, third = (shape[a] for a in long)
    if axis is None and (lazy.axis not in long or first == second != third):
        raise InputError(
            f"{holds}: say with `axis=` which axis counts the images, from 0, if any does. {advice}"
        )
    counting = lazy.axis if axis is None else axis + len(shape) * (axis < 0)
    if counting not in long:
        raise InputError(f"{holds}, so `axis=` must be one of {', '.join(map(str, long))}")
    rows, columns = (a for a in long if a != counting)
    return {"N": counting, "Y": rows, "X": columns}
