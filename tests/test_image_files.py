"""Reading stacks of images, in every format and with every fault."""

import json
from pathlib import Path

import h5py
import imagecodecs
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


def read(source, axis=None):
    stack = Stack(str(source), axis)
    return stack.read(0, len(stack))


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


def rgb(images, opaque=False):
    return np.stack([images] * 3 + [~np.zeros_like(images)] * opaque, -1)


def linked(path, images):
    hdf5(path.with_suffix(".data"), images)
    with h5py.File(path, "w") as file:
        file["scan"] = h5py.ExternalLink(path.with_suffix(".data").name, "/scan")
        file["scan again"], file["loop"] = h5py.SoftLink("/scan"), h5py.SoftLink("/")


def imagej_signed(path, images):
    calibration = {"cf": 0, "c0": -2000.0, "c1": 1.0, "vunit": "Gray Value"}
    tifffile.imwrite(path, images + 2000, imagej=True, metadata=calibration)


def tiff(convert=np.asarray, **options):
    return lambda path, images: tifffile.imwrite(path, convert(images), **options)


def itk(path, images, compress=False):
    SimpleITK.WriteImage(SimpleITK.GetImageFromArray(images, images.ndim > 3), path, compress)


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
# Other ways to keep the same pixels.
RARER = {
    "struct.mat": (lambda p, x: scipy.io.savemat(p, {"s": {"t": {"x": x}, "dose": "low"}}), 0),
    "cell.mat": (lambda p, x: scipy.io.savemat(p, {"c": np.array(["a", {"x": x}])}), 0),
    "rgb.mat": (lambda p, x: scipy.io.savemat(p, {"x": rgb(x).transpose(1, 2, 3, 0)}), 3),
    "rgba.npy": (lambda p, x: np.save(p, rgb(x, opaque=True)), None),
    "linked.h5": (linked, None),
    "rgb.tif": (tiff(rgb), None),
    "rgba.tif": (tiff(lambda x: rgb(x, opaque=True), compression="zlib", metadata=None), None),
    "planes.tif": (
        tiff(lambda x: np.moveaxis(rgb(x), 3, 1), photometric="rgb", planarconfig="separate"),
        None,
    ),
    "volume.tif": (tiff(volumetric=True), None),
    "tiled-volume.tif": (tiff(volumetric=True, tile=(4, 16, 16), compression="zlib"), None),
    "ones.tif": (tiff(lambda x: x[None, :, :, :, None], compression="zlib"), 1),
    "one-page.tif": (tiff(imagej=True, truncate=True), None),
    "a.ome.tif": (tiff(compression="zlib"), None),
    "signed.tif": (imagej_signed, None),
    "rgb.mha": (lambda p, x: itk(p, rgb(x)), None),
    "rgb-pngs": (folder(lambda p, x: p.write_bytes(imagecodecs.png_encode(rgb(x))), ".png"), None),
}


@pytest.mark.parametrize("name", WRITERS | RARER)
def test_every_format_gives_the_same_pixels(tmp_path, name):
    (write, axis), images = (WRITERS | RARER)[name], stack_of(0)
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


def coloured(images):
    return np.stack([images, images, images + 1], -1)


def red(path, image):
    Image.new("RGB", image.shape[::-1], "red").save(path)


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
        ("b.npy", lambda p, x: np.save(p, x + 0j), [], "2×10×14"),
        ("b.npy", lambda p, x: np.save(p, x.astype(object)), [], "b.npy"),
        ("b.npy", lambda p, x: np.save(p, coloured(x)), [], "colour"),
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
        ("b", lambda p, x: folder(red, ".png")(Path(p), x), [], "slice1.png holds colour"),
        ("b.tif", lambda p, x: tifffile.imwrite(p, coloured(x)), [], "colour"),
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


@pytest.mark.parametrize("name", ["a.png", "a.tif", "a.nii"])
def test_a_palette_or_rgb_is_read_only_if_it_is_grey(tmp_path, name):
    def write(colours):
        image = Image.fromarray(numbers)
        image.putpalette(colours.tobytes())
        if name == "a.nii":
            voxels = colours[numbers.T].view([(each, "u1") for each in "RGB"])
            nibabel.save(nibabel.Nifti1Image(voxels, None), tmp_path / name)
        else:
            image.save(tmp_path / name)

    numbers, greys = stack_of(0)[0].astype(np.uint8), np.arange(256, dtype=np.uint8)[::-1]
    write(rgb(greys))
    np.testing.assert_array_equal(read(tmp_path / name)[0], 255 - numbers)
    write(coloured(greys))
    with pytest.raises(InputError, match="colour"):
        read(tmp_path / name)


def test_uneven_transparency_is_refused(tmp_path):
    pixels = stack_of(0)[:2].astype(np.uint8)
    Image.fromarray(np.moveaxis(pixels, 0, -1)).save(tmp_path / "a.png")
    with pytest.raises(InputError, match="transparency"):
        read(tmp_path / "a.png")


@pytest.mark.parametrize("options", [{}, {"compression": "zlib"}])
@pytest.mark.parametrize("ome", [False, True])
def test_two_series_in_a_tiff_must_be_chosen_or_pooled(tmp_path, ome, options):
    path, both = tmp_path / "a.tif", [stack_of(0), stack_of(1)]
    with tifffile.TiffWriter(path, ome=ome) as file:
        for images in both:
            file.write(images, **options)
    with pytest.raises(InputError, match=r"2 series.*a\.tif:1"):
        read(path)
    np.testing.assert_array_equal(read(f"{path}:2"), both[1])
    np.testing.assert_array_equal(read(f"{path}:all"), np.concatenate(both))


def test_a_thumbnail_is_no_series_and_an_appended_stack_is_not_lost(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.tif") as file:
        file.write(stack_of(0))
        file.write(stack_of(0)[0, :7, :6], subfiletype=1)
    np.testing.assert_array_equal(read(tmp_path / "a.tif"), stack_of(0))
    tifffile.imwrite(tmp_path / "b.tif", stack_of(0), imagej=True)
    tifffile.imwrite(tmp_path / "b.tif", stack_of(1), append="force", metadata=None)
    with pytest.raises(InputError, match="more pages"):
        read(tmp_path / "b.tif")


def placed(path, turn="LPS", spacing=0.5):
    image = SimpleITK.GetImageFromArray(stack_of(0))
    image.SetSpacing([spacing, spacing, 2])
    SimpleITK.WriteImage(SimpleITK.DICOMOrient(image, turn), path)
    return Stack(str(path), 0)


@pytest.mark.parametrize("suffix", [".nii", ".mha"])
@pytest.mark.parametrize(
    ("other", "named"),
    [({"turn": "RAS"}, "orientation"), ({"turn": "LPI"}, "feet"), ({"spacing": 0.6}, "0.6 × 0.6")],
)
def test_files_that_lie_differently_are_refused(tmp_path, suffix, other, named):
    first, second = placed(tmp_path / f"a{suffix}"), placed(tmp_path / f"b{suffix}", **other)
    with pytest.raises(InputError, match=named):
        first.require_alike(second)
    with pytest.raises(InputError, match=named):
        Stack(str(tmp_path))


def test_files_that_agree_or_do_not_say_are_read_as_stored(tmp_path):
    nifti, metaimage = placed(tmp_path / "a.nii", "RAS"), placed(tmp_path / "a.mhd", "RAS", 0.5001)
    nifti.require_alike(metaimage)
    np.testing.assert_array_equal(nifti.read(0, 12), stack_of(0)[:, ::-1, ::-1])
    assert "0.5 × 0.5 mm; row numbers rise toward the front" in nifti.notes[0]

    lines = (tmp_path / "a.mhd").read_text().splitlines(keepends=True)
    bare = [x for x in lines if not x.startswith(("Transform", "ElementSpacing"))]
    (tmp_path / "a.mhd").write_text("".join(bare))
    nibabel.save(nibabel.Nifti1Image(stack_of(0).T, None), tmp_path / "bare.nii")
    for source in (str(tmp_path / "a.mhd"), str(tmp_path / "bare.nii"), stack_of(0)):
        nifti.require_alike(silent := Stack(source))
        assert silent.notes == []


def test_tiffs_of_another_spacing_or_polarity_are_refused(tmp_path):
    def stack(name, **options):
        tifffile.imwrite(tmp_path / name, stack_of(0), **options)
        return Stack(str(tmp_path / name))

    first = stack("a.tif", imagej=True, resolution=(2, 2), metadata={"unit": "mm"})
    first.require_alike(stack("b.tif", resolution=(72, 72)))
    with pytest.raises(InputError, match="spacing is 5 × 5 mm"):
        first.require_alike(stack("c.tif", imagej=True, resolution=(2, 2), metadata={"unit": "cm"}))
    with pytest.raises(InputError, match="dark"):
        first.require_alike(stack("d.tif", photometric="miniswhite"))


def test_a_struct_is_searched_by_name(tmp_path):
    path = tmp_path / "a.mat"
    scans = np.array([(stack_of(0),), (stack_of(1),)], [("images", object)])
    scipy.io.savemat(path, {"study": {"scan": scans}, "dose": 3})
    with pytest.raises(InputError, match="study/scan/1/images"):
        read(path, 0)
    np.testing.assert_array_equal(read(f"{path}:study.scan.2.images", 0), stack_of(1))


def test_hdf5_pixels_in_a_missing_file_are_not_taken_for_zeros(tmp_path):
    linked(tmp_path / "a.h5", stack_of(0))
    layout = h5py.VirtualLayout(stack_of(0).shape, np.uint16)
    layout[:] = h5py.VirtualSource("a.data", "scan/images", layout.shape)
    with h5py.File(tmp_path / "b.h5", "w") as file:
        file.create_virtual_dataset("x", layout)
    for name in ("a.h5:scan again/images", "b.h5"):
        np.testing.assert_array_equal(read(tmp_path / name), stack_of(0))
    (tmp_path / "a.data").unlink()
    for name in ("a.h5", "a.h5:scan/images", "b.h5"):
        with pytest.raises(InputError, match=r"a\.data, which is missing"):
            read(tmp_path / name)


@pytest.mark.parametrize(
    "pattern",
    ["a [1]/[low]", "a [1]/[low]/*.npy", "*/[low]/x[1]-*", "a [1]/**/*-[12].npy", "a [1]/[low]/**"],
)
def test_brackets_in_a_path_stand_for_themselves(tmp_path, pattern):
    (place := tmp_path / "a [1]" / "[low]").mkdir(parents=True)
    for number, part in enumerate(np.split(stack_of(0), 2), 1):
        np.save(place / f"x[1]-{number}.npy", part)
    np.testing.assert_array_equal(read(tmp_path / pattern), stack_of(0))


def test_a_name_is_not_ignored(tmp_path):
    np.save(tmp_path / "a.npy", stack_of(0))
    with pytest.raises(InputError, match="leave out :2"):
        read(tmp_path / "a.npy:2")
