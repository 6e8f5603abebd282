"""Each image format, opened by its usual library, which is imported only when it is needed."""

import functools
import logging
import shutil
import tempfile
import zipfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from data_gen.errors import InputError

Index = tuple[slice, ...]


class LazyArray(NamedTuple):
    """An array in a file. No file stays open between reads."""

    shape: tuple[int, ...]
    read: Callable[[Index], np.ndarray]
    axis: int | None = 0  # the one that counts the images, if the format has a custom
    mapped: bool = False  # whether reading costs no more than keeping a copy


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

    def note(key: str, item: Any) -> None:
        if isinstance(item, h5py.Dataset) and not key.startswith("#"):  # MATLAB's own begin so
            shapes[key] = item.shape

    with h5py.File(path, "r", locking=False) as file:
        file.visititems(note)
    chosen = _choose(path, name and name.strip("/"), shapes)

    def read(index: Index) -> np.ndarray:
        with h5py.File(path, "r", locking=False) as file:
            return file[chosen][index]

    return LazyArray(shapes[chosen], read)


def _matlab(path: Path, name: str | None) -> LazyArray:
    """Axes are in MATLAB's order, which version 7.3 stores reversed."""
    import h5py
    from scipy import io

    if h5py.is_hdf5(path):
        stored = _hdf5(path, name)
        return LazyArray(stored.shape[::-1], lambda index: stored.read(index[::-1]).T, None)
    shapes = {key: shape for key, shape, _ in io.whosmat(path)}
    chosen = _choose(path, name, shapes)
    return LazyArray(
        shapes[chosen],
        lambda index: _matlab_array(path, chosen, path.stat().st_mtime_ns)[index],
        None,
    )


@functools.lru_cache(maxsize=1)
def _matlab_array(path: Path, name: str, _modified: int) -> np.ndarray:
    """Before version 7.3 an array can only be read whole, and is below 2 GB."""
    from scipy import io

    return io.loadmat(path, variable_names=[name])[name]


def _tiff(path: Path, name: str | None) -> LazyArray:
    import tifffile

    def refuse(record: logging.LogRecord) -> bool:
        if record.levelno >= logging.ERROR or "invalid" in record.getMessage():
            raise ValueError(record.getMessage())  # it would go on with the pages that it found
        return False

    tifffile.logger().addFilter(refuse)
    try:
        with tifffile.TiffFile(path) as file:
            series, first = file.series, file.pages.first
            shapes = {each.keyframe.shape for each in series}
            if first.samplesperpixel > 1 or first.photometric == tifffile.PHOTOMETRIC.PALETTE:
                raise _colour(path)
            if len(shapes) > 1:
                raise InputError(f"{path} holds images of different sizes")
            shape = series[0].shape if len(series) == 1 else (len(file.pages), *first.shape)
            contiguous = len(series) == 1 and series[0].dataoffset is not None
    finally:
        tifffile.logger().removeFilter(refuse)
    if contiguous:
        return LazyArray(shape, lambda index: tifffile.memmap(path, mode="r")[index])

    def read(index: Index) -> np.ndarray:
        pages = np.arange(np.prod(shape[:-2], dtype=int)).reshape(shape[:-2])[index[:-2]]
        images = tifffile.imread(path, key=pages.ravel().tolist())
        return images.reshape(*pages.shape, *shape[-2:])[..., index[-2], index[-1]]

    return LazyArray(shape, read)


def _png(path: Path, name: str | None) -> LazyArray:
    from PIL import Image

    with Image.open(path, formats=["PNG"]) as image:
        if image.mode == "P" or len(image.getbands()) > 1:
            raise _colour(path)
        shape = image.size[::-1]

    def read(index: Index) -> np.ndarray:
        with Image.open(path, formats=["PNG"]) as image:
            return np.asarray(image)[index]

    return LazyArray(shape, read)


def _metaimage(path: Path, name: str | None) -> LazyArray:
    import SimpleITK

    reader: Any = SimpleITK.ImageFileReader()
    reader.SetImageIO("MetaImageIO")
    reader.SetFileName(str(path))
    reader.ReadImageInformation()
    if reader.GetNumberOfComponents() > 1:
        raise _colour(path)
    shape = reader.GetSize()[::-1]

    def read(index: Index) -> np.ndarray:
        spans = [range(n)[part] for n, part in zip(shape, index, strict=True)][::-1]
        reader.SetExtractIndex([span.start for span in spans])
        reader.SetExtractSize([len(span) for span in spans])
        return SimpleITK.GetArrayFromImage(reader.Execute())

    return LazyArray(shape, read)


def _nifti(path: Path, name: str | None) -> LazyArray:
    """The first axis varies fastest, so it is an image's columns, as in DICOM and MetaImage."""
    import nibabel

    image: Any = nibabel.load(path, mmap="r")
    if image.get_data_dtype().names:
        raise _colour(path)
    return LazyArray(
        image.shape[::-1], lambda index: image.dataobj[index[::-1]].T, max(0, image.ndim - 3)
    )


def _dicom(path: Path, name: str | None) -> LazyArray:
    from pydicom import dcmread, pixels

    header = dcmread(path, stop_before_pixels=True)
    if not header.PhotometricInterpretation.startswith("MONOCHROME"):
        raise _colour(path)
    count = int(header.get("NumberOfFrames") or 1)

    def rescale(frame: int) -> Any:
        """An enhanced file keeps the slope for each frame, or once for all of them."""
        groups = [
            *header.get("PerFrameFunctionalGroupsSequence", [])[frame : frame + 1],
            *header.get("SharedFunctionalGroupsSequence", []),
        ]
        found = (each for g in groups for each in g.get("PixelValueTransformationSequence", []))
        return next(found, header)

    def read(index: Index) -> np.ndarray:
        frames = range(count)[index[0]]
        stored = zip(frames, pixels.iter_pixels(path, indices=frames), strict=True)
        images = [pixels.apply_modality_lut(image, rescale(frame)) for frame, image in stored]
        return np.stack(images)[:, index[1], index[2]]

    return LazyArray((count, header.Rows, header.Columns), read)


def _choose(path: Path, name: str | None, shapes: Mapping[str, Sequence[int]]) -> str:
    arrays = [key for key, shape in shapes.items() if sum(n > 1 for n in shape or ()) >= 2]
    if name in arrays or (name is None and len(arrays) == 1):
        return name or arrays[0]
    if not arrays:
        raise InputError(f"{path} holds no array of images")
    listed = ", ".join(f"{key} {list(shapes[key])}" for key in arrays[:12])
    raise InputError(f"{path} holds {listed}: name one, as in {path}:{arrays[0]}")


def _colour(path: Path) -> InputError:
    return InputError(f"{path} holds colour images; convert them to one value a pixel")


Opener = Callable[[Path, str | None], LazyArray]
FORMATS: dict[str, Opener] = {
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
    ".dcm": _dicom,
    ".ima": _dicom,
}


def opener_of(path: Path) -> Opener | None:
    """By the file's suffix. DICOM files often have none, and are known by their preamble."""
    for suffix, opener in FORMATS.items():
        if path.name.lower().endswith(suffix):
            return opener
    with path.open("rb") as file:
        start = file.read(132)
    lost = not start and not path.suffix.strip(".0123456789")  # empty, and not to be skipped
    return _dicom if (lost or start[128:] == b"DICM") and path.name != "DICOMDIR" else None
