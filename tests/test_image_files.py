"""Reading stacks of images, in every format and with every fault."""

import json
from pathlib import Path

import h5py
import nibabel
import numpy as np
import pydicom
import pytest
import scipy.io
import SimpleITK
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from workspace import contents, reference

from data_gen import InputError
from data_gen.io import image_set
from data_gen.io.image_set import ImageSet
from data_gen.io.stack import Stack


def stack_of(seed, signal=0):
    images = 40_000 + 300 * np.random.default_rng(seed).normal(size=(12, 10, 14))
    images[:, 4:7, 6:9] += signal
    return 2 * (images / 2).astype(np.uint16)


def dicom(path, images, enhanced=False):
    data = pydicom.Dataset()
    data.SOPClassUID, data.SOPInstanceUID = pydicom.uid.CTImageStorage, pydicom.uid.generate_uid()
    data.set_pixel_data((images // 2 + 500).astype(np.uint16), "MONOCHROME2", 16)
    holder = pydicom.Dataset() if enhanced else data
    holder.RescaleSlope, holder.RescaleIntercept = 2, -1000
    if enhanced:
        data.SharedFunctionalGroupsSequence = [pydicom.Dataset()]
        data.SharedFunctionalGroupsSequence[0].PixelValueTransformationSequence = [holder]
    data.save_as(path, enforce_file_format=True)


def hdf5(path, images, **options):
    with h5py.File(path, "w", **options) as file:
        file.create_dataset("scan/images", data=images, compression="gzip")
        file["dose"] = np.arange(3.0)


def scaled_nifti(path, images):
    image = nibabel.Nifti1Image((images.T // 2 - 10_000).astype(np.int16), np.eye(4))
    image.header.set_slope_inter(2, 20_000)
    nibabel.save(image, path)


def folder(write, suffix):
    def write_all(path, images):
        path.mkdir()
        (path / "README.txt").write_text("notes")
        for number, image in enumerate(images, 1):
            write(path / f"slice{number}{suffix}", image)

    return write_all


def page_by_page(path, images):
    for image in images:
        tifffile.imwrite(path, image, append=True)


def itk(path, images, compress=False):
    SimpleITK.WriteImage(SimpleITK.GetImageFromArray(images), path, compress)


# Each writer, and the axis that it needs.
WRITERS = {
    "a.npy": (np.save, None),
    "big-endian.npy": (lambda p, x: np.save(p, np.asfortranarray(x.astype(">f8"))), None),
    "last.npy": (lambda p, x: np.save(p, x.transpose(1, 2, 0)[:, :, None]), 3),
    "a.npz": (lambda p, x: np.savez_compressed(p, images=x, dose=[1, 2]), None),
    "a.h5": (hdf5, None),
    "v5.mat": (lambda p, x: scipy.io.savemat(p, {"x": x.transpose(1, 2, 0), "n": 3}), 2),
    "v73.mat": (lambda p, x: hdf5(p, x.transpose(0, 2, 1), userblock_size=512), 2),
    "a.tif": (lambda p, x: tifffile.imwrite(p, x, byteorder=">"), None),
    "lzw.TIFF": (lambda p, x: tifffile.imwrite(p, x, compression="lzw"), None),
    "pages.tif": (page_by_page, None),
    "a.mhd": (itk, None),
    "a.mha": (lambda p, x: itk(p, x, True), None),
    "itk.nii.gz": (itk, None),
    "scaled.nii": (scaled_nifti, None),
    "frames.dcm": (lambda p, x: dicom(p, x, enhanced=True), None),
    "dicoms": (folder(dicom, ""), None),
    "pngs": (folder(lambda p, x: Image.fromarray(x).save(p), ".png"), None),
    "tiffs": (folder(lambda p, x: tifffile.imwrite(p, x, compression="zlib"), ".tif"), None),
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_same_pixels(tmp_path, name):
    (write, axis), images = WRITERS[name], stack_of(0)
    write(tmp_path / name, images)
    stack = Stack(str(tmp_path / name), axis)
    np.testing.assert_array_equal(stack.read(0, len(stack)), images)
    np.testing.assert_array_equal(
        stack.read(3, 5, (slice(2, 9), slice(1, 4))), images[3:5, 2:9, 1:4]
    )


def test_every_format_gives_the_same_figures_and_is_left_as_it_was(command, figures):
    results = []
    for name, (write, axis) in WRITERS.items():
        for side, images in (("absent", stack_of(0)), ("present", stack_of(1, 150))):
            Path(side).mkdir(exist_ok=True)
            write(Path(side, name), images)
        before = contents("absent")
        sides = ["--absent", f"absent/{name}", "--present", f"present/{name}"]
        status, _, message = command("train", *sides, *(["--axis", axis] if axis else []))
        assert status == 0, message
        assert contents("absent") == before
        results.append(json.dumps(figures()["runs"][0]["observers"]))
    assert len(set(results)) == 1


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("kept", [0, 0.5, 0.9])
def test_a_truncated_file_is_named(tmp_path, name, kept):
    write, axis = WRITERS[name]
    write(tmp_path / name, stack_of(0))
    victim = max((p for p in tmp_path.rglob("*") if p.is_file()), key=lambda p: p.stat().st_size)
    victim.write_bytes(victim.read_bytes()[: int(kept * victim.stat().st_size)])
    with pytest.raises(InputError, match=Path(victim.stem).stem):
        ImageSet([Stack(str(tmp_path / name), axis)])


def test_the_lcd_stacks_are_read_as_their_headers_say():
    place, expected = reference("lcd_ct")
    for name, entry in expected.items():
        if name.startswith("small_dataset") and len(entry["value"]["shape"]) == 3:
            images = Stack(str((place / name).parent)).read(0, 10).astype(np.int64)
            found = [images.sum(), images[0, 94, 160], images[9, 160, 94]]
            assert found == [
                entry["value"][k] for k in ("sum", "slice0_row94_col160", "slice9_row160_col94")
            ]


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.lists(st.integers(0, 23), max_size=30))
def test_images_too_many_to_keep_are_read_again_from_disk(tmp_path_factory, rows):
    place, images = tmp_path_factory.mktemp("stacks"), np.concatenate([stack_of(0), stack_of(1)])
    for number, part in enumerate(np.split(images, [5, 12])):
        hdf5(place / f"{number}.h5", part)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(image_set, "PIXELS_KEPT", 0)
        patch.setattr(image_set, "PIXELS_AT_ONCE", 1000)
        streamed = ImageSet([Stack(f"{place}/[01].h5"), Stack(f"{place}/2.h5:scan/images")])
    np.testing.assert_array_equal(streamed[np.array(rows, int)], images[rows])


def with_nan(images):
    images = images.astype(np.float32)
    images[6, 2, 2] = np.nan
    return images


@pytest.mark.parametrize(
    ("name", "write", "options", "named"),
    [
        ("b.npy", lambda p, x: np.save(p, x[:, :9]), [], "9×14"),
        ("b.npy", lambda p, x: np.save(p, with_nan(x)), [], "b.npy, image 7 has a pixel"),
        ("b.nii", lambda p, x: itk(p, with_nan(x)), [], "NaN"),
        ("b.npy", lambda p, x: np.save(p, x * 1e300), [], "infinite"),
        ("b.npy", lambda p, x: np.save(p, x[:4]), [], "b.npy has too few images: 4"),
        ("b.npy", lambda p, x: np.save(p, x[:3].repeat(4, 0)), [], "too few independent"),
        ("b.npy", lambda p, x: np.save(p, x[:5]), ["--folds", 1], "too few"),
        ("b.npy", lambda p, x: np.save(p, x + 0j), [], "complex"),
        ("b.npy", lambda p, x: np.save(p, x.astype(object)), [], "b.npy"),
        ("b.npy", lambda p, x: np.save(p, np.stack([x] * 3, -1)), [], "colour"),
        ("b.npy", lambda p, x: np.save(p, x[:10]), [], "--axis"),
        ("b.npy", np.save, ["--axis", 3], "--axis"),
        ("b.npy", lambda p, x: np.save(p, stack_of(0)), [], "hold the same images"),
        ("a.npy", lambda p, x: None, [], "a.npy is given for both classes"),
        ("b.npy", np.save, ["--roi", "5,12,6"], "reaches outside"),
        ("b.npy", np.save, ["--roi", "5,5"], "--roi"),
        ("b.npy", np.save, ["--observers", "ideal"], "'ideal'"),
        ("b.npy", np.save, ["--signal", "a.npy"], "--signal"),
        ("b.npz", lambda p, x: np.savez(p, one=x, two=x), [], "b.npz:one"),
        ("b.mat", lambda p, x: scipy.io.savemat(p, {"x": x}), [], "--axis"),
        ("b.png", lambda p, x: Image.new("RGB", (14, 10)).save(p), [], "b.png holds colour"),
        ("b.tif", lambda p, x: tifffile.imwrite(p, np.stack([x] * 3, -1)), [], "colour"),
        ("b.raw", lambda p, x: x.tofile(p), [], "known format"),
        ("nothing*", lambda p, x: None, [], "no such file"),
    ],
)  # fmt: skip
def test_bad_images_get_a_message_and_nothing_is_written(command, name, write, options, named):
    np.save("a.npy", stack_of(0))
    write(name, stack_of(1))
    before = contents(".")
    status, _, message = command("train", "--absent", "a.npy", "--present", name, *options)
    assert status == 2 and named in message and contents(".") == before
