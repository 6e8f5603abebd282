"""A stack written in each format, and read back by one call of that format's library."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import h5py
import nibabel
import numpy as np
import pydicom
import scipy.io
import SimpleITK
import tifffile
from PIL import Image


def write(path: Path, images: np.ndarray) -> None:
    """The suffix chooses the format. Images are 16-bit."""
    if path.suffix == ".png":
        path.mkdir()
        for number, image in enumerate(images):
            Image.fromarray(image).save(path / f"{number}.png", compress_level=1)
    elif path.suffix == ".h5":
        with h5py.File(path, "w") as file:
            file["x"] = images
    elif path.suffix == ".dcm":
        data = pydicom.Dataset()
        data.SOPClassUID = pydicom.uid.CTImageStorage
        data.set_pixel_data(images, "MONOCHROME2", 16)
        data.save_as(path, enforce_file_format=True)
    elif path.suffix in (".mha", ".nii"):
        SimpleITK.WriteImage(SimpleITK.GetImageFromArray(images), path)
    else:
        writers: dict[str, Callable[..., object]] = {
            ".npy": np.save,
            ".npz": lambda path, x: np.savez(path, x=x),
            ".mat": lambda path, x: scipy.io.savemat(path, {"x": x}),
            ".tif": tifffile.imwrite,
        }
        writers[path.suffix](path, images)


LOADERS: dict[str, Callable[[Any], Any]] = {
    ".npy": np.load,
    ".npz": lambda path: np.load(path)["x"],
    ".h5": lambda path: h5py.File(path)["x"][:],
    ".mat": lambda path: np.ascontiguousarray(scipy.io.loadmat(path)["x"]),
    ".tif": tifffile.imread,
    ".png": lambda path: np.stack([np.asarray(Image.open(each)) for each in path.iterdir()]),
    ".mha": lambda path: SimpleITK.GetArrayFromImage(SimpleITK.ReadImage(path)),
    ".nii": lambda path: np.asarray(nibabel.Nifti1Image.from_filename(path).dataobj),
    ".dcm": lambda path: pydicom.dcmread(path).pixel_array,
}


def load(path: Path) -> np.ndarray:
    return LOADERS[path.suffix](path)
