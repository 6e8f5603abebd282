"""Volumes and channels from files."""

import json

import nibabel
import numpy as np
import pytest
import tifffile
import torch
from scipy import io, ndimage
from scipy.special import ndtr
from test_dicom import write

import data_gen
import observer_nets as on
from data_gen import InputError
from data_gen.io.stack import Stack
from data_gen.pictures import grey
from observer_nets.cli import main

CASES = np.random.default_rng(0).normal(size=(7, 2, 6, 10, 9)).astype(np.float32)


def spot(size, centre, steps, width=2.0):
    squares = sum(
        ((i - x) * s) ** 2 for i, x, s in zip(np.indices(size), centre, steps, strict=True)
    )
    return np.exp(-squares / (2 * width**2))


def save_each(folder, cases, save=np.save, suffix="npy"):
    folder.mkdir()
    for number, case in enumerate(cases):
        save(folder / f"{number}.{suffix}", case)
    return str(folder)


def save_nifti(path, case):
    nibabel.save(nibabel.Nifti1Image(case.T, np.diag([0.5, 0.5, 1, 1])), path)


def all_of(stack):
    return stack.read(0, len(stack))


@pytest.mark.parametrize("seed", range(6))
def test_any_order_of_the_axes_gives_the_same_cases(seed):
    rng = np.random.default_rng(seed)
    order, unused = rng.permutation(5), ["", "C", "Z"][seed % 3]
    cases = CASES[:, : 1 if unused == "C" else 2, : 1 if unused == "Z" else 6]
    layout = "".join("NCZYX"[axis] for axis in order)
    for name in (layout, layout.replace(unused, "")):
        stack = Stack(cases.transpose(order), name)
        np.testing.assert_array_equal(all_of(stack), cases.squeeze())
        part = stack.read(2, 4, (slice(1, 7), slice(3, 5)))
        np.testing.assert_array_equal(part, cases.squeeze()[2:4, ..., 1:7, 3:5])


def test_each_format_gives_the_volumes_and_their_spacing(tmp_path):
    volumes = (100 * CASES[:, 0]).astype(np.int16)

    def imagej(path, case):
        header = {"axes": "ZYX", "unit": "mm", "spacing": 1}
        tifffile.imwrite(path, case.astype("f4"), imagej=True, resolution=(2, 2), metadata=header)

    for number, volume in enumerate(volumes):
        place = lambda at: {"ImagePositionPatient": [0, 0, at]}  # noqa: E731
        write(tmp_path / f"case{number}", volume, each=place)
    nifti = save_each(tmp_path / "nifti", volumes, save_nifti, "nii")
    tiff = save_each(tmp_path / "tiff", volumes, imagej, "tif")
    for source, layout in [
        (nifti, "ZYX"),
        (nifti, "XYZ"),
        (tiff, "ZYX"),
        (f"{tmp_path}/case*", "ZYX"),
    ]:
        np.testing.assert_array_equal(all_of(stack := Stack(source, layout)), volumes)
        assert stack.geometry.spacing == {-3: 1, -2: 0.5, -1: 0.5}
    (tmp_path / "case3/2.dcm").unlink()
    with pytest.raises(InputError, match="not evenly spaced"):
        Stack(f"{tmp_path}/case*", "ZYX")


def test_complex_values_are_two_channels():
    rng = np.random.default_rng(1)
    signal = (0.2 - 0.25j) * spot((12, 12), (6, 6), (1, 1))
    absent, noise = rng.normal(size=(2, 400, 12, 12, 2)) @ [1, 1j]
    given = {"absent": absent, "present": noise + signal}
    scores = on.fit("cho-lg", **given)(torch.from_numpy(np.stack([0 * signal, signal])))
    squared_snr = np.sum(abs(signal) ** 2)
    assert scores.diff(dim=0).item() == pytest.approx(
        squared_snr, abs=4 * (0.02 * squared_snr) ** 0.5
    )


def test_a_folder_of_volumes_is_scored_as_volumes_or_refused(tmp_path, capsys):
    rng, size = np.random.default_rng(2), (11, 16, 18)
    signal = 0.42 * spot(size, (4, 8, 11), (2, 1, 1))
    noise = rng.normal(size=(131, *size))
    absent = save_each(tmp_path / "a", noise[:70] + 40, save_nifti, "nii")
    present = save_each(tmp_path / "p", noise[70:] + 40.3 + signal, save_nifti, "nii")
    command = ["assess", "--absent", absent, "--present", present, "--observers", "cho-lg,cho-ms"]
    command += ["--out", str(tmp_path / "run"), "--json"]
    assert main([*command, "--centre", "8,11", "--axis", "0"]) == 2
    assert "[11, 16, 18]" in (message := capsys.readouterr().err) and "--layout ZYX" in message
    assert main([*command, "--layout", "ZYX", "--roi", "4mm,4mm,11,7mm"]) == 0
    (run,) = json.loads(capsys.readouterr().out)["runs"]
    assert (run["region"]["slice"], run["region"]["size"]) == (4, 14)
    ideal = ndtr(np.linalg.norm(signal) / 2**0.5)
    for result in run["observers"].values():
        assert abs(result["auc"]["value"] - ideal) < 3 * result["auc"]["se"]


def test_two_energies_cancel_a_background_that_hides_the_signal_in_each():
    rng, signal = np.random.default_rng(3), 0.6 * spot((16, 16), (8, 8), (1, 1))
    anatomy = 60 * ndimage.gaussian_filter(rng.normal(size=(160, 1, 16, 16)), (0, 0, 2, 2))
    images = anatomy + rng.normal(size=(160, 2, 16, 16)) + [[[3]], [[-7]]]
    images[80:] += [signal, -0.2 * signal]
    images[:, 1] *= 1e-7
    for name in ("cho-lg", "cho-ms", "ho"):
        observer = on.fit(name, absent=images[:80], present=images[80:], layout="NCYX")
        first, second = observer.templates[0].double().numpy() * [[[1]], [[1e-7]]]
        seen = 60 * ndimage.gaussian_filter(first + second, 2)
        variance = np.sum(first**2 + second**2 + seen**2)
        squared_snr = np.sum((first - 0.2 * second) * signal) ** 2 / variance
        assert squared_snr > 0.6 * np.sum((1.2 * signal) ** 2) / 2, name


@pytest.mark.parametrize(
    ("shape", "options", "message"),
    [
        ((8, 6, 10, 9), {}, r"\[8, 6, 10, 9\].*likely `layout=` NZYX"),
        ((8, 2, 10, 9), {}, r"\[8, 2, 10, 9\].*likely `layout=` NCYX"),
        ((8, 10, 9, 3), {}, r"\[8, 10, 9, 3\].*likely `layout=` NYXC"),
        ((10, 10, 6, 8), {"layout": "NYX"}, r"\[10, 10, 6, 8\].* 4 axes.*likely `layout=` YXZN"),
        ((8, 10, 9, 2), {"layout": "NCYX"}, "would be 9×2 pixels.*NYXC"),
        ((10, 10, 6, 20), {"layout": "NZYX"}, "would be 6×20 pixels.*YXZN"),
        ((8, 6, 10, 9), {"layout": "NZZX"}, "layout: must name each axis once"),
        ((8, 6, 10, 9), {"layout": "NZYX", "axis": 0}, "not both"),
        ((8, 6, 10, 9), {"layout": "NZYX", "centre": [5, 4]}, "slice, row, column"),
        ((8, 6, 10, 9), {"layout": "NZYX", "roi": [5, 4, 6]}, "slice, row, column and size"),
        ((8, 6, 10, 9), {"layout": "NZYX", "roi": "auto"}, "auto is for two axes"),
        ((8, 6, 10, 9), {"layout": "NZYX", "pixel_mm": [1, 1]}, "one for each of slice"),
    ],
)
def test_a_bad_layout_is_refused_with_the_likely_one(shape, options, message):
    absent, present = np.random.default_rng(0).normal(size=(2, *shape))
    with pytest.raises(InputError, match=message):
        data_gen.load_task({"absent": absent, "present": present, **options})


def test_volumes_of_different_sizes_are_refused(tmp_path):
    with pytest.raises(InputError, match=r"5×10×9 pixels, but .* has 6×10×9.*`layout=`"):
        Stack(save_each(tmp_path / "a", [CASES[0, 0], CASES[1, 0, :5]]), "ZYX")
    io.savemat(tmp_path / "m.mat", {"volumes": CASES[:, 0].transpose(2, 3, 1, 0)})
    with pytest.raises(InputError, match="likely `layout=` YXZN"):
        Stack(str(tmp_path / "m.mat"))


def test_a_picture_has_three_planes_through_the_signal():
    volume = torch.from_numpy(CASES[:1, 0])
    shown = grey(volume, False, [(1, 7, 2)], (2, 1, 1))[0]
    planes = (
        volume[0, 1],
        volume[0, :, 7].repeat_interleave(2, 0),
        volume[0, ..., 2].repeat_interleave(2, 0),
    )
    parts = shown[:10, :9], shown[:, 10:19], shown[:, 20:]
    low, high = min(x.min() for x in planes), max(x.max() for x in planes)
    for part, plane in zip(parts, planes, strict=True):
        assert torch.allclose(low + (high - low) * part, plane, atol=1e-5)
