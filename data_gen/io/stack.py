"""A file, a folder, a glob or an array, as one numbered sequence of images."""

import glob
import hashlib
import re
from pathlib import Path

import numpy as np

from data_gen.axes import Size
from data_gen.errors import InputError
from data_gen.io.formats import FORMATS, NAMELESS, Opener, opener_of
from data_gen.io.geometry import agreed
from data_gen.io.layout import Part, Window
from data_gen.io.lazy_array import LazyArray, reading

DATA_SUFFIXES = (".raw", ".zraw")  # of files that a MetaImage header names


class Stack:
    """Images from files or an array. `notes` say what was read and left out, and name no path."""

    def __init__(
        self, source: str | np.ndarray, axes: int | str | None = None, name: str = ""
    ) -> None:
        """SOURCE:NAME picks an array or a series where there are several. DICOM files go by their
        headers, and others in the natural order of their names, so that 2 comes before 10.
        `axes` is a layout, or the axis that counts the images. Messages call an array by `name`."""
        self.in_memory = not isinstance(source, str)
        self.notes: list[str] = []
        if isinstance(source, str):
            self.source, (place, files, self.array) = source, find_files(source)
            arrays, self.notes = _open(place, files, self.array, axes)
        else:
            self.source = name
            arrays = {Path(name): LazyArray(source.shape, source.__getitem__, mapped=True)}
        parts = [Part.of(path, lazy, axes, len(arrays)) for path, lazy in arrays.items()]
        is_complex = parts[0].holds_complex()
        self.parts = [part._replace(complex=is_complex) for part in parts]
        self.size, self.space = self.parts[0].size, self.parts[0].space
        self._starts = np.cumsum([0, *(part.length for part in parts)])
        for part in self.parts:
            self.require_size(part.size, part.path)
        self.geometry = agreed((part.path, part.geometry) for part in parts)
        self.notes += self.geometry.notes()

    def __len__(self) -> int:
        return int(self._starts[-1])

    def identities(self) -> list[object]:
        """For each part, what tells it from any other, whichever region is read."""
        if self.in_memory:
            ends = (self.read(n, n + 1).tobytes() for n in (0, len(self) - 1))
            return [hashlib.sha256(b"".join(ends)).hexdigest()]
        return [(self.array, p.path.resolve(), p.path.stat().st_mtime_ns) for p in self.parts]

    def require_size(self, size: Size, other: object) -> None:
        if size != self.size:
            own, first = ("×".join(map(str, each)) for each in (size, self.size))
            advice = (
                ". Volumes need one size: crop them about the signal, or see that `layout=` has N "
                "on the axis that counts the cases, as in NYX or YXZN"
            )
            raise InputError(
                f"{other} has images of {own} pixels, but {self.parts[0].path} has {first}"
                + advice * (len(self.size) > 2)
            )

    def require_alike(self, other: "Stack") -> None:
        """Refuse another size, or another spacing, orientation or polarity where both give one."""
        self.require_size(other.size, other.parts[0].path)
        agreed((stack.source, stack.geometry) for stack in (self, other))

    def read(self, start: int, stop: int, window: Window = ()) -> np.ndarray:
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
    place: str, files: dict[Path, Opener | str | None], name: str | None, axes: int | str | None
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
        from data_gen.io.dicom import open_dicom, open_dicom_volumes

        if axes == "ZYX":
            arrays = open_dicom_volumes(place, list(known), name)
        else:
            arrays, notes = open_dicom(place, list(known), name)
    else:
        for path in known:
            with reading(path):
                arrays[path] = opener(path, name)
    if others := sum(p not in known and p.suffix.lower() not in DATA_SUFFIXES for p in files):
        notes.append(f"Left out: {others:,} × file in no known image format.")
    return arrays, notes
