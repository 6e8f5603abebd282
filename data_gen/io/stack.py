"""A file, a folder, a glob or an array, as one numbered sequence of images."""

import contextlib
import glob
import hashlib
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from data_gen.errors import InputError
from data_gen.io.formats import FORMATS, LazyArray, opener_of

Window = tuple[slice, slice]
WHOLE = slice(None)


class Part(NamedTuple):
    """One file of a stack."""

    path: Path
    lazy: LazyArray
    axes: tuple[int | None, int, int]  # those that count images, rows and columns

    @property
    def length(self) -> int:
        return 1 if self.axes[0] is None else self.lazy.shape[self.axes[0]]

    @property
    def size(self) -> tuple[int, int]:
        return self.lazy.shape[self.axes[1]], self.lazy.shape[self.axes[2]]

    def read(self, images: slice, window: Window) -> np.ndarray:
        parts = dict(zip(self.axes, (images, *window), strict=True))
        with _reading(self.path):
            values = self.lazy.read(tuple(parts.get(a, WHOLE) for a in range(len(self.lazy.shape))))
        if values.dtype.kind not in "biuf":
            raise InputError(f"{self.path} holds {values.dtype} values, not real numbers")
        used = [axis for axis in self.axes if axis is not None]
        values = np.moveaxis(values, used, range(-len(used), 0))
        return values.reshape(-1, *values.shape[-2:])


class Stack:
    def __init__(self, source: str | np.ndarray, axis: int | None = None, name: str = "") -> None:
        """SOURCE:NAME picks an array in files that hold several. Files go in the natural order of
        their names, so that 2 comes before 10. Messages call an array by `name`."""
        self.in_memory = not isinstance(source, str)
        if isinstance(source, str):
            self.source, (paths, self.array) = source, _find(source)
            self.parts = [_open(path, self.array, axis) for path in paths]
        else:
            path, lazy = Path(name), LazyArray(source.shape, source.__getitem__, mapped=True)
            self.source, self.parts = name, [Part(path, lazy, _axes(path, lazy, axis))]
        self.size, self._starts = (
            self.parts[0].size,
            np.cumsum([0, *(p.length for p in self.parts)]),
        )
        for part in self.parts:
            self.require_size(part.size, part.path)

    def __len__(self) -> int:
        return int(self._starts[-1])

    def identities(self) -> list[object]:
        """For each part, what tells it from any other, whichever region is read."""
        if self.in_memory:
            ends = (self.read(n, n + 1).tobytes() for n in (0, len(self) - 1))
            return [hashlib.sha256(b"".join(ends)).hexdigest()]
        return [(self.array, p.path.resolve(), p.path.stat().st_mtime_ns) for p in self.parts]

    def require_size(self, size: tuple[int, int], other: object) -> None:
        if size != self.size:
            raise InputError(
                f"{other} has images of {size[0]}×{size[1]} pixels, but {self.parts[0].path} has "
                f"{self.size[0]}×{self.size[1]}"
            )

    def read(self, start: int, stop: int, window: Window = (WHOLE, WHOLE)) -> np.ndarray:
        """In the files' own type. It may be a read-only view of the file."""
        first, last = self.part_numbers(np.array([start, stop - 1]))
        pieces = [
            self.parts[at].read(
                slice(max(0, start - self._starts[at]), stop - self._starts[at]), window
            )
            for at in range(first, last + 1)
        ]
        return pieces[0] if len(pieces) == 1 else np.concatenate(pieces)

    def part_numbers(self, images: np.ndarray) -> np.ndarray:
        return self._starts.searchsorted(images, "right") - 1

    def describe(self, image: int) -> str:
        at = int(self.part_numbers(np.array(image)))
        number = f", image {image - self._starts[at] + 1}" if self.parts[at].length > 1 else ""
        return f"{self.parts[at].path}{number}"


def _find(source: str) -> tuple[list[Path], str | None]:
    place, colon, name = source.rpartition(":")
    for pattern, array in [(source, None), *([(place, name)] if colon and place else [])]:
        path = Path(pattern).expanduser()
        if path.is_file():
            return [path], array
        matches = [path] if path.is_dir() else map(Path, glob.glob(str(path), recursive=True))  # noqa: PTH207
        inside = (
            each for found in matches for each in (found.iterdir() if found.is_dir() else [found])
        )
        files = {each for each in inside if each.is_file() and not each.name.startswith(".")}
        if openers := {each: opener for each in files if (opener := opener_of(each))}:
            examples = {opener: each for each, opener in sorted(openers.items(), reverse=True)}
            if len(examples) > 1:
                listed = " and ".join(each.name for each in examples.values())
                raise InputError(
                    f"{pattern} holds several formats, as in {listed}: choose one with a glob"
                )
            return sorted(openers, key=_natural_order), array
    raise InputError(f"{source}: there is no such file, and no image file in or matching it")


def _natural_order(path: Path) -> tuple[list[int | str], Path]:
    pieces = re.split(r"([0-9]+)", str(path).lower())
    return [int(piece) if at % 2 else piece for at, piece in enumerate(pieces)], path


def _open(path: Path, array: str | None, axis: int | None) -> Part:
    if not path.stat().st_size:
        raise InputError(f"{path} is empty")
    opener = opener_of(path)
    if not opener:
        raise InputError(f"{path} is not in a known format: {' '.join(FORMATS)}")
    with _reading(path):
        lazy = opener(path, array)
    return Part(path, lazy, _axes(path, lazy, axis))


def _axes(path: Path, lazy: LazyArray, axis: int | None) -> tuple[int | None, int, int]:
    shape = lazy.shape
    long, holds = [a for a, n in enumerate(shape) if n > 1], f"{path} holds an array {list(shape)}"
    if 0 in shape or len(long) < 2:
        raise InputError(f"{holds}, which has no two-dimensional image")
    if len(long) == 2:
        return None, long[0], long[1]
    colour = len(long) == 4 and {3, 4} & set(shape)
    if colour or (
        axis is None and shape[long[-1]] in (3, 4) and min(shape[a] for a in long[:2]) > 4
    ):
        hint = "" if colour else ", or give `axis=`"
        raise InputError(f"{holds}, which looks like colour: convert it to one value a pixel{hint}")
    if len(long) > 3:
        raise InputError(f"{holds}, and a stack of images has three axes")
    first, second, third = (shape[a] for a in long)
    if axis is None and (lazy.axis not in long or first == second != third):
        raise InputError(f"{holds}: say with `axis=` which axis counts the images, from 0")
    counting = lazy.axis if axis is None else axis + len(shape) * (axis < 0)
    if counting not in long:
        raise InputError(f"{holds}, so `axis=` must be one of {', '.join(map(str, long))}")
    rows, columns = (a for a in long if a != counting)
    return counting, rows, columns


@contextlib.contextmanager
def _reading(path: Path) -> Iterator[None]:
    """The libraries raise errors of every kind for a damaged file."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        reason = str(error).strip().splitlines()[-1:] or [type(error).__name__]
        raise InputError(f"{path} is truncated, damaged or unreadable: {reason[0]}") from None
