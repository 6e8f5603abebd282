"""DICOM as scanners and archives write it: which images are read, in what order, and the notes."""

import shutil

import imagecodecs
import numpy as np
import pytest
from pydicom import Dataset, encaps, uid

from data_gen import InputError
from data_gen.io.stack import Stack

IMAGES = np.random.default_rng(0).integers(-1000, 1000, (6, 32, 40)).astype(np.int16)
AXIAL = [1, 0, 0, 0, 1, 0]


def item(**tags):
    data = Dataset()
    data.update({tag: value for tag, value in tags.items() if value is not None})
    return data


def dataset(image, at=0, **tags):
    usual = {
        "SOPClassUID": uid.CTImageStorage,
        "SOPInstanceUID": uid.generate_uid(),
        "PatientName": "Doe^Jane",
        "SeriesInstanceUID": "1.2.3",
        "SeriesNumber": 3,
        "SeriesDescription": "full dose",
        "InstanceNumber": at + 1,
        "ImagePositionPatient": [0, 0, 2.5 * at],
        "ImageOrientationPatient": AXIAL,
        "PixelSpacing": [0.5, 0.5],
    }
    data, kind = item(**usual | tags), tags.get("PhotometricInterpretation", "MONOCHROME2")
    data.set_pixel_data(image, kind, min(12, 8 * image.itemsize), generate_instance_uid=False)
    return data


def write(folder, images=IMAGES, name="{}.dcm", each=lambda at: {}, **tags):
    folder.mkdir(exist_ok=True)
    for at, image in enumerate(images):
        data = dataset(image, at, **tags | each(at))
        data.save_as(folder / name.format(at), enforce_file_format=True)
    return str(folder)


def holds(source, images):
    """Asserts the pixels, and gives the notes."""
    stack = Stack(str(source))
    np.testing.assert_array_equal(stack.read(0, len(stack)), images)
    return " ".join(stack.notes)


def test_several_series_are_listed_and_one_can_be_named(tmp_path):
    low = {"SeriesInstanceUID": "1.2.4", "SeriesNumber": 10, "SeriesDescription": "T1+C: 5,0/2"}
    write(tmp_path, -IMAGES, "a{}", **low)
    write(tmp_path, IMAGES, "b{}")
    with pytest.raises(InputError, match=r'(?s)2 series.*:3 .*"full dose", 6 images.*:10 '):
        Stack(str(tmp_path))
    for name in ("10", "1.2.4", "t1+c: 5,0/2"):
        notes = holds(f"{tmp_path}:{name}", -IMAGES)
    assert "6 images of DICOM series 10" in notes and "6 × image of another series" in notes
    assert "0.5 × 0.5 mm" in notes
    assert not any(secret in notes for secret in (tmp_path.name, "Doe", "1.2.4"))
    for name in ("all", "full dose+10"):
        holds(f"{tmp_path}/*:{name}", np.concatenate([IMAGES, -IMAGES]))
    with pytest.raises(InputError, match="no series called '4'"):
        Stack(f"{tmp_path}:4")


@pytest.mark.parametrize(
    ("first", "second", "name"),
    [
        ({}, {"SeriesInstanceUID": "1.2.4"}, "1.2.4"),
        ({"EchoTime": 10}, {"EchoTime": 80}, "TE 80"),
        ({"ConvolutionKernel": "B30f"}, {"ConvolutionKernel": "B70f"}, "kernel B70f"),
        ({"ImageType": ["ORIGINAL", "M"]}, {"ImageType": ["ORIGINAL", "P"]}, "type ORIGINAL_P"),
    ],
)
def test_images_of_two_kinds_under_one_number_are_not_pooled(tmp_path, first, second, name):
    write(tmp_path, IMAGES, "a{}", **first)
    write(tmp_path, -IMAGES, "b{}", **second)
    with pytest.raises(InputError, match=f"\n  :{name} "):
        Stack(f"{tmp_path}:3")
    holds(f"{tmp_path}:3,{name}", -IMAGES)


def test_images_that_are_a_series_each_keep_the_order_of_their_names(tmp_path):
    write(tmp_path, each=lambda at: {"SeriesInstanceUID": f"1.{9 - at}", "SeriesNumber": 9 - at})
    assert "6 DICOM series" in holds(tmp_path, IMAGES)


@pytest.mark.parametrize(
    ("tags", "said"),
    [
        ({"ImageType": ["ORIGINAL", "PRIMARY", "LOCALIZER"]}, "localizer"),
        ({"SeriesInstanceUID": "1.9", "SeriesDescription": "3-plane Scout"}, "localizer"),
        ({"SeriesNumber": 999, "ImageType": ["DERIVED", "SECONDARY", "SCREEN SAVE"]}, "dose rep"),
        ({"SeriesNumber": 501, "SeriesDescription": "Patient Protocol"}, "dose report"),
        ({"SOPClassUID": uid.RTDoseStorage, "Modality": "RTDOSE"}, "RT Dose"),
    ],
)
def test_pictures_that_are_not_of_the_scan_are_left_out(tmp_path, tags, said):
    write(tmp_path)
    write(tmp_path, IMAGES[:1, :20], "0-other", **tags)
    assert f"Left out: 1 × {said}" in holds(tmp_path, IMAGES)
    holds(f"{tmp_path}:3", IMAGES)


def test_localizers_alone_are_read(tmp_path):
    holds(write(tmp_path, SeriesDescription="Topogram"), IMAGES)


def test_other_objects_and_second_copies_are_left_out(tmp_path):
    write(tmp_path)
    report = item(SOPClassUID=uid.XRayRadiationDoseSRStorage, SOPInstanceUID="1.5")
    for name in ("report.dcm", "DicomDir"):
        report.save_as(tmp_path / name, implicit_vr=True, enforce_file_format=True)
    shutil.copy(tmp_path / "2.dcm", tmp_path / "2 (copy).dcm")
    write(tmp_path, IMAGES[:1], "anonymised again.dcm")
    (tmp_path / "Doe.txt").write_text("notes")
    notes = holds(tmp_path, IMAGES)
    for said in ("1 × DICOMDIR", "1 × X-Ray Radiation Dose SR", "2 × duplicate", "1 × file in no"):
        assert said in notes
    with pytest.raises(InputError, match="no DICOM image"):
        Stack(str(tmp_path / "report.dcm"))


def test_one_header_on_many_images_loses_none_but_two_versions_are_refused(tmp_path):
    same = {"SOPInstanceUID": "1.5", "InstanceNumber": 1, "ImagePositionPatient": [0, 0, 0]}
    holds(write(tmp_path / "script", **same), IMAGES)
    for name, images in (("{}", IMAGES), ("denoised{}", IMAGES // 2)):
        write(tmp_path, images, name, lambda at: {"SOPInstanceUID": f"1.{at}"})
    with pytest.raises(InputError, match="different pixels"):
        Stack(str(tmp_path))


SHUFFLED = [3, 0, 5, 1, 4, 2]
NOWHERE = {"ImagePositionPatient": None}


@pytest.mark.parametrize(
    ("each", "order"),
    [
        (lambda at: {"ImagePositionPatient": [0, 0, SHUFFLED[at] - 2]}, np.argsort(SHUFFLED)),
        (
            lambda at: {
                "ImageOrientationPatient": [0, 1, 0, 0, 0, -1],  # its normal is toward -x
                "ImagePositionPatient": [-SHUFFLED[at], at, at],
            },
            np.argsort(SHUFFLED),
        ),
        (  # repeats, whose positions differ by rounding
            lambda at: {
                "ImagePositionPatient": [0, 0, round(at % 2 + at * 1e-5, 5)],
                "InstanceNumber": 20 - 3 * at,
            },
            [4, 2, 0, 5, 3, 1],
        ),
        (lambda at: NOWHERE | {"InstanceNumber": SHUFFLED[at]}, np.argsort(SHUFFLED)),
        (lambda at: NOWHERE | {"InstanceNumber": 9 - at if at else None}, np.arange(6)),
    ],
)
def test_slices_go_by_position_then_instance_then_name(tmp_path, each, order):
    notes = holds(write(tmp_path, each=each), IMAGES[order])
    assert ("not that of the files" in notes) == (list(order) != sorted(order))


def enhanced(path, each):
    data = dataset(IMAGES, ImagePositionPatient=None, PixelSpacing=None)
    measures = item(PixelMeasuresSequence=[item(PixelSpacing=[0.7, 0.8])])
    data.SharedFunctionalGroupsSequence = [measures]
    data.PerFrameFunctionalGroupsSequence = [
        item(
            PlanePositionSequence=[item(ImagePositionPatient=[0, 0, -at])],
            PixelValueTransformationSequence=[item(RescaleSlope=1, RescaleIntercept=at)],
            **each(at),
        )
        for at in range(6)
    ]
    data.save_as(path, enforce_file_format=True)
    return str(path)


def test_the_frames_of_an_enhanced_file_go_by_their_own_headers(tmp_path):
    path, values = tmp_path / "a.dcm", (IMAGES + np.arange(6)[:, None, None])[::-1]
    assert "0.7 × 0.8 mm" in holds(enhanced(path, lambda at: {}), values)
    enhanced(path, lambda at: {"MREchoSequence": [item(EffectiveEchoTime=10.0 + at % 2)]})
    holds(f"{path}:TE 11", values[::2])
    enhanced(path, lambda at: {"PixelMeasuresSequence": [item(PixelSpacing=[1, 1 + at])]})
    with pytest.raises(InputError, match=r"frame 5 .* spacing"):
        Stack(str(path))


def twelve_bits(image):
    return image.view(np.uint16) & 0xFFF


ENCODERS = {
    uid.JPEGLossless: lambda x: imagecodecs.jpeg8_encode(
        twelve_bits(x), lossless=True, predictor=6, bitspersample=12
    ),
    uid.JPEGLosslessSV1: lambda x: imagecodecs.jpeg8_encode(
        x.view(np.uint16), lossless=True, predictor=1, bitspersample=16
    ),
    uid.JPEGLSLossless: lambda x: imagecodecs.jpegls_encode(x.view(np.uint16)),
    uid.JPEG2000Lossless: lambda x: imagecodecs.jpeg2k_encode(x, codecformat="j2k"),
    uid.RLELossless: None,
    uid.DeflatedExplicitVRLittleEndian: None,
    uid.ImplicitVRLittleEndian: None,
}


@pytest.mark.filterwarnings("ignore:End of file")
@pytest.mark.parametrize("syntax", ENCODERS, ids=lambda syntax: syntax.keyword)
@pytest.mark.parametrize("images", [IMAGES, (IMAGES + 1000).view(np.uint16)], ids=["int", "uint"])
def test_compressed_files_give_the_same_pixels_unless_cut_short(tmp_path, syntax, images):
    path, data = tmp_path / "a.dcm", dataset(images, RescaleSlope=2, RescaleIntercept=-7)
    if syntax == uid.RLELossless:
        data.compress(syntax)
    elif encode := ENCODERS[syntax]:
        data.PixelData = encaps.encapsulate([bytes(encode(image)) for image in images])
        data["PixelData"].VR = "OB"
    data.file_meta.TransferSyntaxUID = syntax
    data.save_as(path, enforce_file_format=True)
    holds(path, 2.0 * images - 7)
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(InputError, match="truncated"):
        holds(path, images)


def test_a_slice_cut_short_anywhere_is_not_taken_for_another_object(tmp_path):
    write(tmp_path, IMAGES[:, :5, :6])
    whole = (path := tmp_path / "5.dcm").read_bytes()
    for size in range(0, len(whole), 11):
        path.write_bytes(whole[:size])
        with pytest.raises(InputError, match=r"5\.dcm"):
            holds(tmp_path, IMAGES)


def test_grey_saved_as_rgb_is_read(tmp_path):
    images = np.stack([IMAGES.astype(np.uint8)] * 3, -1)
    holds(write(tmp_path, images, PhotometricInterpretation="RGB"), images[..., 0])
    images[3, 0, 0, 1] += 1
    with pytest.raises(InputError, match=r"3\.dcm holds colour"):
        holds(write(tmp_path, images, PhotometricInterpretation="RGB"), images)


@pytest.mark.parametrize(
    ("tags", "named"),
    [
        ({"PixelSpacing": [0.5, 0.52]}, "0.5 × 0.52 mm"),
        ({"PixelSpacing": None, "ImagerPixelSpacing": [1, 1]}, "1 × 1 mm"),
        ({"PhotometricInterpretation": "MONOCHROME1"}, "MONOCHROME1"),
        ({"ImageOrientationPatient": [-1, 0, 0, 0, 1, 0]}, "orientation"),
        ({"ImageOrientationPatient": [0, 1, 0, 1, 0, 0]}, "orientation"),
    ],
)
def test_slices_that_disagree_are_refused_within_and_between_stacks(tmp_path, tags, named):
    usual, other = Stack(write(tmp_path / "a")), write(tmp_path / "b", **tags)
    holds(other, IMAGES)
    with pytest.raises(InputError, match=named):
        usual.require_alike(Stack(other))
    with pytest.raises(InputError, match=named):
        Stack(write(tmp_path / "c", each=lambda at: tags if at == 4 else {}))


def test_rounding_a_slight_tilt_and_missing_tags_are_no_disagreement(tmp_path):
    tilted = {"PixelSpacing": [0.501, 0.501], "ImageOrientationPatient": [1, 0, 0, 0, 0.99, 0.14]}
    usual = Stack(write(tmp_path / "a"))
    usual.require_alike(Stack(write(tmp_path / "b", **tilted)))
    usual.require_alike(Stack(write(tmp_path / "c", **dict.fromkeys(tilted))))
