"""TIFF files: plain, ImageJ's, OME's, volumetric, or written a page at a time."""

import logging
import math
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from data_gen.errors import InputError
from data_gen.io.geometry import Geometry
from data_gen.io.lazy_array import Index, LazyArray, grey
from data_gen.io.series import ALL, Series, choose_series

MILLIMETRES = {"mm": 1, "cm": 10, "micron": 1e-3, "um": 1e-3}  # in ImageJ's units


def open_tiff(path: Path, name: str | None) -> LazyArray:
    def refuse(record: logging.LogRecord) -> bool:
        if record.levelno >= logging.ERROR or "invalid" in record.getMessage():
            raise ValueError(record.getMessage())  # it would go on with the pages that it found
        return False

    tifffile.logger().addFilter(refuse)
    try:
        with tifffile.TiffFile(path) as file:
            series = _chosen(path, name, file)
            first, imagej = series[0].keyframe, file.imagej_metadata or {}
            if len({(each.keyframe.shape, each.keyframe.photometric) for each in series}) > 1:
                raise InputError(f"{path} holds images of different sizes or kinds")
            if len(series) > 1 and any(each.is_truncated for each in series):
                raise InputError(f"{path} has one page for a whole series: name one, as in :1")
            palette, geometry = _palette(first), _geometry(series[0], imagej)
            page = _grey_shape(first)
            shape = series[0].shape if first.samplesperpixel == 1 else _grey_shape(series[0])
            offset = series[0].dataoffset if len(series) == first.samplesperpixel == 1 else None
            if offset is None:
                whole = len(file.series) == 1  # which saves reading every page's header
                pages = (each.index for one in series for each in one)
                numbers = np.arange(len(series[0])) if whole else np.sort(list(pages))
                shape = shape if len(series) == 1 else (len(numbers), *page)
            dtype = np.dtype(file.byteorder + series[0].dtype.char)
    finally:
        tifffile.logger().removeFilter(refuse)

    def stored(index: Index) -> np.ndarray:
        if offset is not None:
            return np.memmap(path, dtype, "r", offset, shape)[index]
        # A page may be a volume, and the series may have axes of length 1 among a page's.
        outer = next(a for a in range(len(shape)) if math.prod(shape[a:]) == math.prod(page))
        pages = numbers.reshape(shape[:outer])[index[:outer]]
        images = tifffile.imread(path, key=pages.ravel().tolist()).reshape(-1, *first.shape)
        if "S" in first.axes:
            images = grey(np.moveaxis(images, 1 + first.axes.index("S"), -1), path)
        return images.reshape(*pages.shape, *shape[outer:])[(slice(None),) * outer + index[outer:]]

    def read(index: Index) -> np.ndarray:
        values = stored(index)
        if palette is not None:
            values = grey(palette[values.astype(np.intp)], path)
        if imagej.get("cf") == 0:  # a straight line, which is how ImageJ saves signed pixels
            values = imagej["c0"] + imagej["c1"] * values.astype(float)
        return values

    return LazyArray(shape, read, geometry=geometry)


def _chosen(path: Path, name: str | None, file: tifffile.TiffFile) -> list[Any]:
    series = file.series
    if sum(len(level) for each in series for level in each.levels) < len(file.pages):
        raise InputError(
            f"{path} has more pages than its header describes, as when one stack is appended to "
            "another: save each stack in a file of its own"
        )
    found = []
    for number, each in enumerate(series, 1):
        images = each.size // math.prod(each.keyframe.shaped) * each.keyframe.imagedepth
        title = f"{each.name or 'series'} {list(each.shape)}"
        found.append(Series((str(number), each.name), title, images, each.keyframe.is_reduced))
    if not name and all(each.images == 1 for each in found):  # written a page at a time
        name = ALL
    return [series[at] for at in choose_series(path, name, found)]


def _grey_shape(item: Any) -> tuple[int, ...]:
    return tuple(n for n, axis in zip(item.shape, item.axes, strict=True) if axis != "S")


def _palette(page: Any) -> np.ndarray | None:
    """A palette has 16 bits, to which 8-bit greys are widened."""
    if page.photometric != tifffile.PHOTOMETRIC.PALETTE:
        return None
    high, low = np.divmod(page.colormap.T, 256)
    return high if not low.any() or (low == high).all() else page.colormap.T


def _geometry(series: Any, imagej: dict[str, Any]) -> Geometry:
    """Other programs' resolutions are for printing."""
    page, unit = series.keyframe, MILLIMETRES.get(imagej.get("unit", ""))
    spacing = {-1 - at: unit / each for at, each in enumerate(page.resolution)} if unit else {}
    if unit and "spacing" in imagej and "Z" in (letters := series.axes.replace("S", "")):
        spacing[letters.index("Z") - len(letters)] = unit * imagej["spacing"]
    return Geometry(spacing, inverted=page.photometric == tifffile.PHOTOMETRIC.MINISWHITE)
