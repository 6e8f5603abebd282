"""Each image format, opened by its usual library, which is imported only when it is needed."""

import functools
import re
import shutil
import tempfile
import zipfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from data_gen.errors import InputError
from data_gen.io.geometry import Geometry
from data_gen.io.lazy_array import Index, LazyArray, grey


def _npy(path: Path, name: str | None) -> LazyArray:
    def mapped() -> np.ndarray:  # afresh each time, so that pages already read are let go
        return np.load(path, mmap_mode="r", allow_pickle=False)

    return LazyArray(mapped().shape, lambda index: mapped()[index], mapped=True)


def _npz(path: Path, name: str | None) -> LazyArray:
    """A member cannot be mapped, so it is unpacked to a file that has no name."""
    unpacked = tempfile.TemporaryFile()  # noqa: SIM115
    with zipfile.ZipFile(path) as archive:
        headers = {}
        for member in (each for each in archive.namelist() if each.endswith(".npy")):
            with archive.open(member) as file:
                old = np.lib.format.read_magic(file) == (1, 0)
                read = (
                    np.lib.format.read_array_header_1_0
                    if old
                    else np.lib.format.read_array_header_2_0
                )
                headers[member.removesuffix(".npy")] = (*read(file), file.tell())
        plain = {key: header[0] for key, header in headers.items() if not header[2].hasobject}
        chosen = _choose(path, name, plain)
        with archive.open(f"{chosen}.npy") as file:
            shutil.copyfileobj(file, unpacked, 2**22)
    unpacked.flush()
    shape, fortran, dtype, offset = headers[chosen]
    order: Any = "F" if fortran else "C"
    return LazyArray(
        shape, lambda index: np.memmap(unpacked, dtype, "r", offset, shape, order)[index]
    )


def _hdf5(path: Path, name: str | None) -> LazyArray:
    import h5py

    shapes: dict[str, tuple[int, ...]] = {}
    lost: dict[str, str] = {}  # for each name, the file that it needs and that is not there
    seen = set()

    def note(key: str, item: Any) -> None:
        if key.startswith("#") or item in seen:  # MATLAB's own begin so
            return
        seen.add(item)
        if isinstance(item, h5py.Dataset):
            shapes[key] = item.shape
            for source in item.virtual_sources() if item.is_virtual else ():
                if not Path(item.file.filename).parent.joinpath(source.file_name).exists():
                    lost[key] = source.file_name  # it would be read as zeros
        for child in item if isinstance(item, h5py.Group) else ():
            if (found := item.get(child)) is not None:
                note(f"{key}/{child}".lstrip("/"), found)
            elif isinstance(link := item.get(child, getlink=True), h5py.ExternalLink):
                lost[f"{key}/{child}".lstrip("/")] = link.filename

    name = name and name.strip("/")
    with h5py.File(path, "r", locking=False) as file:
        if name and isinstance(file.get(name), h5py.Dataset):  # it may be a second name
            note(name, file[name])
        note("", file)
        seen.clear()
    for key, target in lost.items():
        if not name or f"{name}/".startswith(f"{key}/"):
            raise InputError(f"{path}:{key} is kept in {target}, which is missing or lacks it")
    chosen = _choose(path, name, shapes)

    def read(index: Index) -> np.ndarray:
        with h5py.File(path, "r", locking=False) as file:
            return file[chosen][index]

    return LazyArray(shapes[chosen], read)


def _matlab(path: Path, name: str | None) -> LazyArray:
    """Axes are in MATLAB's order, which version 7.3 stores reversed."""
    import h5py
    from scipy import io

    name = name and name.replace(".", "/")
    if h5py.is_hdf5(path):
        stored = _hdf5(path, name)
        return LazyArray(stored.shape[::-1], lambda index: stored.read(index[::-1]).T, None)

    def arrays(variable: str) -> dict[str, np.ndarray]:
        return _matlab_arrays(path, variable, path.stat().st_mtime_ns)

    listed = io.whosmat(path)
    shapes = {key: shape for key, shape, kind in listed if kind not in ("struct", "cell")}
    nested = [key for key, _, _ in listed if key not in shapes]
    if name not in shapes and (name or len(_images(shapes)) != 1):  # these must be read to be seen
        wanted = [key for key in nested if key == (name or "").partition("/")[0]] or nested
        shapes |= {key: array.shape for each in wanted for key, array in arrays(each).items()}
    chosen = _choose(path, name, shapes)
    return LazyArray(
        shapes[chosen], lambda index: arrays(chosen.split("/")[0])[chosen][index], None
    )


@functools.lru_cache(maxsize=1)
def _matlab_arrays(path: Path, variable: str, _modified: int) -> dict[str, np.ndarray]:
    """Before version 7.3 a variable can only be read whole, and is below 2 GB."""
    from scipy import io

    def within(key: str, value: Any) -> Iterator[tuple[str, np.ndarray]]:
        if not isinstance(value, np.ndarray | np.void):
            return
        if not value.dtype.hasobject:
            yield key, np.asarray(value)
        elif isinstance(value, np.void):
            for field in value.dtype.names or ():
                yield from within(f"{key}/{field}", value[field])
        else:  # cells and arrays of structs are numbered as in MATLAB
            for number, item in enumerate(value.ravel("F"), 1):
                yield from within(f"{key}/{number}" if value.size > 1 else key, item)

    return dict(within(variable, io.loadmat(path, variable_names=[variable])[variable]))


def _tiff(path: Path, name: str | None) -> LazyArray:
    from data_gen.io.tiff import open_tiff

    return open_tiff(path, name)


def _png(path: Path, name: str | None) -> LazyArray:
    from PIL import Image

    with Image.open(path, formats=["PNG"]) as image:
        shape, plain = image.size[::-1], image.mode != "P" and len(image.getbands()) == 1
        if getattr(image, "is_animated", False):
            raise InputError(f"{path} is an animation: save its frames as files, or as a TIFF")

    def read(index: Index) -> np.ndarray:
        if plain:
            with Image.open(path, formats=["PNG"]) as image:
                return np.asarray(image)[index]
        import imagecodecs  # Pillow would keep only 8 of 16 bits

        return grey(imagecodecs.png_decode(path.read_bytes()), path)[index]

    return LazyArray(shape, read, real=True)


def _metaimage(path: Path, name: str | None) -> LazyArray:
    import SimpleITK

    reader: Any = SimpleITK.ImageFileReader()
    reader.SetImageIO("MetaImageIO")
    reader.SetFileName(str(path))
    reader.ReadImageInformation()
    shape = reader.GetSize()[::-1]
    with path.open("rb") as file:  # the library makes up what the header does not say
        header = file.read(2**16).partition(b"ElementDataFile")[0]
    matrix = np.eye(max(3, len(shape)))
    matrix[: len(shape), : len(shape)] = np.reshape(reader.GetDirection(), (len(shape), -1))
    geometry = _geometry(
        reader.GetSpacing() if re.search(rb"Element(Spacing|Size)\b", header) else (),
        matrix if re.search(rb"\b(TransformMatrix|Orientation|Rotation)\b", header) else None,
    )

    def read(index: Index) -> np.ndarray:
        spans = [range(n)[part] for n, part in zip(shape, index, strict=True)][::-1]
        reader.SetExtractIndex([span.start for span in spans])
        reader.SetExtractSize([len(span) for span in spans])
        values = SimpleITK.GetArrayFromImage(reader.Execute())
        return grey(values, path) if reader.GetNumberOfComponents() > 1 else values

    return LazyArray(shape, read, geometry=geometry, x_first=True)


def _nifti(path: Path, name: str | None) -> LazyArray:
    """The first axis varies fastest, so it is an image's columns, as in DICOM and MetaImage."""
    import nibabel

    image: Any = nibabel.load(path, mmap="r")
    header = image.header
    placed = header["sform_code"] or header["qform_code"]
    unit = {1: 1e3, 3: 1e-3}.get(header["xyzt_units"] % 8, 1)  # metres and microns, in mm
    spacing = [unit * float(each) for each in header.get_zooms()[:3]]
    geometry = _geometry(
        spacing if placed or set(spacing) != {1} else (),
        image.affine * [[-1], [-1], [1], [1]] if placed else None,  # from RAS
    )

    def read(index: Index) -> np.ndarray:
        values = image.dataobj[index[::-1]].T
        if channels := values.dtype.names:
            return grey(np.stack([values[each] for each in channels], -1), path)
        return values

    axis = max(0, image.ndim - 3)
    return LazyArray(image.shape[::-1], read, axis, geometry=geometry, x_first=True)


def _geometry(spacing: Sequence[float], matrix: np.ndarray | None) -> Geometry:
    """From a header that lists the fastest axis first, with a column of the matrix for each."""
    steps = () if matrix is None else matrix[:3, :3].T
    return Geometry(
        {-at: mm for at, mm in enumerate(spacing[:3], 1)},
        {-at: list(way / np.linalg.norm(way)) for at, way in enumerate(steps, 1) if way.any()},
    )


def _images(shapes: Mapping[str, Sequence[int]]) -> list[str]:
    return [key for key, shape in shapes.items() if sum(n > 1 for n in shape or ()) >= 2]


def _choose(path: Path, name: str | None, shapes: Mapping[str, Sequence[int]]) -> str:
    arrays = _images(shapes)
    if name in arrays or (name is None and len(arrays) == 1):
        return name or arrays[0]
    if not arrays:
        raise InputError(f"{path} holds no array of images")
    listed = ", ".join(f"{key} {list(shapes[key])}" for key in arrays[:12])
    raise InputError(f"{path} holds {listed}: name one, as in {path}:{arrays[0]}")


Opener = Callable[[Path, str | None], LazyArray]
DICOM = "DICOM"  # which has no opener, since its files are opened together
FORMATS: dict[str, Opener | str] = {
    ".npy": _npy,
    ".npz": _npz,
    ".h5": _hdf5,
    ".hdf5": _hdf5,
    ".hdf": _hdf5,
    ".mat": _matlab,
    ".tif": _tiff,
    ".tiff": _tiff,
    ".png": _png,
    ".mhd": _metaimage,
    ".mha": _metaimage,
    ".nii": _nifti,
    ".nii.gz": _nifti,
    ".dcm": DICOM,
    ".ima": DICOM,
}
NAMELESS = (_npy, _png, _metaimage, _nifti)  # whose files hold one array


def opener_of(path: Path) -> Opener | str | None:
    """By the file's suffix. DICOM files often have none, and are known by their preamble."""
    for suffix, opener in FORMATS.items():
        if path.name.lower().endswith(suffix):
            return opener
    with path.open("rb") as file:
        start = file.read(132)
    lost = not start and not path.suffix.strip(".0123456789")  # empty, and not to be skipped
    return DICOM if lost or start[128:] == b"DICM" else None
