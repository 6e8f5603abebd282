"""A file, a folder, a glob or an array, as one numbered sequence of images."""

import glob
import hashlib
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from data_gen.errors import InputError
from data_gen.io.formats import FORMATS, NAMELESS, Opener, opener_of
from data_gen.io.geometry import agreed
from data_gen.io.lazy_array import Index, LazyArray, grey, reading

Window = tuple[slice, slice]
WHOLE = slice(None)
DATA_SUFFIXES = (".raw", ".zraw")  # of files that a MetaImage header names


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
        with reading(self.path):
            values = self.lazy.read(tuple(parts.get(a, WHOLE) for a in range(len(self.lazy.shape))))
        if values.dtype.kind not in "biuf":
            raise InputError(f"{self.path} holds {values.dtype} values, not real numbers")
        used = [axis for axis in self.axes if axis is not None]
        values = np.moveaxis(values, used, range(-len(used), 0))
        return values.reshape(-1, *values.shape[-2:])


class Stack:
    """Images from files or an array. `notes` say what was read and left out, and name no path."""

    def __init__(self, source: str | np.ndarray, axis: int | None = None, name: str = "") -> None:
        """SOURCE:NAME picks an array or a series where there are several. DICOM files go by their
        headers, and others in the natural order of their names, so that 2 comes before 10.
        Messages call an array by `name`."""
        self.in_memory = not isinstance(source, str)
        self.notes: list[str] = []
        if isinstance(source, str):
            self.source, (place, files, self.array) = source, find_files(source)
            arrays, self.notes = _open(place, files, self.array)
        else:
            self.source = name
            arrays = {Path(name): LazyArray(source.shape, source.__getitem__, mapped=True)}
        self.parts = [_part(path, lazy, axis) for path, lazy in arrays.items()]
        self.size, self._starts = (
            self.parts[0].size,
            np.cumsum([0, *(p.length for p in self.parts)]),
        )
        for part in self.parts:
            self.require_size(part.size, part.path)
        self.geometry = agreed(
            (p.path, p.lazy.geometry.along(p.axes, len(p.lazy.shape))) for p in self.parts
        )
        self.notes += self.geometry.notes()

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

    def require_alike(self, other: "Stack") -> None:
        """Refuse another size, or another spacing, orientation or polarity where both give one."""
        self.require_size(other.size, other.parts[0].path)
        agreed((stack.source, stack.geometry) for stack in (self, other))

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


def splits(source: str) -> list[tuple[str, str | None]]:
    """Each way to read a text as SOURCE:NAME, either of which may have a colon."""
    colons = [at for at in range(len(source) - 1, 0, -1) if source[at] == ":"]
    return [(source, None), *((source[:at], source[at + 1 :]) for at in colons)]


def find_files(source: str) -> tuple[str, dict[Path, Opener | str | None], str | None]:
    """The SOURCE of SOURCE:NAME, its files with their openers, and the NAME."""
    for place, name in splits(source):
        path = Path(place).expanduser()
        if path.is_file():
            return place, {path: opener_of(path)}, name
        inside = (
            each
            for found in ([path] if path.is_dir() else matches(path))
            for each in (found.iterdir() if found.is_dir() else [found])
        )
        files = {each for each in inside if each.is_file() and not each.name.startswith(".")}
        openers = {each: opener_of(each) for each in sorted(files, key=_natural_order)}
        if any(openers.values()):
            return place, openers, name
    raise InputError(f"{source}: there is no such file, and no image file in or matching it")


def matches(pattern: Path) -> list[Path]:
    """As a glob, but brackets stand for themselves wherever a name has them."""
    found = [Path(pattern.anchor)]
    for piece in pattern.parts[bool(pattern.anchor) :]:
        for form in dict.fromkeys([piece.replace("[", "[[]"), piece]):
            inner = [
                folder / name
                for folder in found
                for name in glob.glob(form, root_dir=folder, recursive=True)  # noqa: PTH207
            ]
            if inner:
                break
        found = [*found, *inner] if piece == "**" else inner
    return found


def _natural_order(path: Path) -> tuple[list[int | str], Path]:
    pieces = re.split(r"([0-9]+)", str(path).lower())
    return [int(piece) if at % 2 else piece for at, piece in enumerate(pieces)], path


def _open(
    place: str, files: dict[Path, Opener | str | None], name: str | None
) -> tuple[dict[Path, LazyArray], list[str]]:
    known = {path: opener for path, opener in files.items() if opener}
    examples = {opener: path for path, opener in reversed(known.items())}
    for path in known or files:
        if not path.stat().st_size and path.name.lower() != "dicomdir":
            raise InputError(f"{path} is empty")
    if not examples:
        raise InputError(f"{place} is not in a known format: {' '.join(FORMATS)}")
    if len(examples) > 1:
        listed = " and ".join(each.name for each in examples.values())
        raise InputError(f"{place} holds several formats, as in {listed}: choose one with a glob")
    (opener,) = examples
    if name and opener in NAMELESS:
        raise InputError(f"{place} has no named arrays or series, so leave out :{name}")
    arrays, notes = dict[Path, LazyArray](), list[str]()
    if isinstance(opener, str):
        from data_gen.io.dicom import open_dicom

        arrays, notes = open_dicom(place, list(known), name)
    else:
        for path in known:
            with reading(path):
                arrays[path] = opener(path, name)
    if others := sum(p not in known and p.suffix.lower() not in DATA_SUFFIXES for p in files):
        notes.append(f"Left out: {others:,} × file in no known image format.")
    return arrays, notes


def _part(path: Path, lazy: LazyArray, axis: int | None) -> Part:
    """An array with a fourth axis of 3 or 4 is read if that holds grey as RGB or RGBA."""
    long = [a for a, n in enumerate(lazy.shape) if n > 1]
    short = [a for a in long if lazy.shape[a] in (3, 4)]
    if len(long) == 4 and short:
        at, stored = short[-1], lazy.read

        def read(index: Index) -> np.ndarray:
            return np.expand_dims(grey(np.moveaxis(stored(index), at, -1), path), at)

        shape = (*lazy.shape[:at], 1, *lazy.shape[at + 1 :])
        lazy = lazy._replace(shape=shape, read=read, mapped=False)
    return Part(path, lazy, _axes(path, lazy, axis))


def _axes(path: Path, lazy: LazyArray, axis: int | None) -> tuple[int | None, int, int]:
    shape = lazy.shape
    long, holds = [a for a, n in enumerate(shape) if n > 1], f"{path} holds an array {list(shape)}"
    if 0 in shape or len(long) < 2:
        raise InputError(f"{holds}, which has no two-dimensional image")
    if len(long) == 2:
        return None, long[0], long[1]
    if len(long) > 3:
        raise InputError(f"{holds}, and a stack of images has three axes")
    if axis is None and shape[long[-1]] in (3, 4) and min(shape[a] for a in long[:2]) > 4:
        raise InputError(
            f"{holds}, which looks like colour: convert it to one value a pixel, or give `axis=`"
        )
    first, second, third = (shape[a] for a in long)
    if axis is None and (lazy.axis not in long or first == second != third):
        raise InputError(f"{holds}: say with `axis=` which axis counts the images, from 0")
    counting = lazy.axis if axis is None else axis + len(shape) * (axis < 0)
    if counting not in long:
        raise InputError(f"{holds}, so `axis=` must be one of {', '.join(map(str, long))}")
    rows, columns = (a for a in long if a != counting)
    return counting, rows, columns
