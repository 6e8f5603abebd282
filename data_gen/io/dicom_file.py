"""One DICOM file: what its header says of each frame, and the frames' pixels."""

import functools
import math
import re
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from pydicom import Dataset, dcmread, pixels, uid
from pydicom.datadict import keyword_for_tag
from pydicom.filereader import data_element_generator
from pydicom.multival import MultiValue

from data_gen.io.dicom_codecs import decoder_of
from data_gen.io.geometry import Geometry
from data_gen.io.lazy_array import grey

# Images of one series that differ in these are not of one kind. For each: its tag, its tag in
# an enhanced file, and the sequences that may hold it there.
TRAITS = {
    "type": ("ImageType", "FrameType", "CTImageFrameTypeSequence", "MRImageFrameTypeSequence"),
    "kernel": ("ConvolutionKernel", "ConvolutionKernel", "CTReconstructionSequence"),
    "thickness": ("SliceThickness", "SliceThickness", "PixelMeasuresSequence"),
    "echo": ("EchoNumbers", "EchoNumbers"),
    "TE": ("EchoTime", "EffectiveEchoTime", "MREchoSequence"),
    "b": ("DiffusionBValue", "DiffusionBValue", "MRDiffusionSequence"),
}
# Sought in the image type and the description, since many scanners mark them in only one.
ASIDE = {
    "localizer": re.compile("locali[sz]er|scout|topogram|surview|scanogram|^survey", re.I),
    "dose report or screen capture": re.compile(
        "dose.?(report|record|info|summary)|patient protocol|screen.?(save|shot)", re.I
    ),
}
# Measures of the dose, the best first: the tag, and its tag in an enhanced file.
DOSES = {
    "CTDIvol (mGy)": ("CTDIvol", "CTDIvol"),
    "exposure (mAs)": ("Exposure", "ExposureInmAs"),
    "tube current (mA)": ("XRayTubeCurrent", "XRayTubeCurrentInmA"),
}
NOT_SCANS = ("RTDOSE", "SEG")  # modalities whose objects have pixels


class Kind(NamedTuple):
    """What the frames of a series share."""

    number: str
    description: str
    uid: str
    traits: tuple[str, ...]
    aside: str  # what they are, if they are no images to score


class Frame(NamedTuple):
    file: "DicomFile"
    number: int  # in the file, from 0
    kind: Kind
    position: tuple[float, ...]
    geometry: Geometry


class DicomFile:
    """An object that is no image has no frames, and `title` says what it is."""

    def __init__(self, path: Path) -> None:
        self.path, self.frames = path, list[Frame]()
        with path.open("rb") as file, warnings.catch_warnings(action="ignore"):  # of odd values
            self.header = header = dcmread(file, stop_before_pixels=True)
            self.syntax = header.file_meta.TransferSyntaxUID
            header.buffer = None  # a deflated file would stay in memory
            if "PhotometricInterpretation" not in header or header.get("Modality") in NOT_SCANS:
                name = uid.UID(header.file_meta.MediaStorageSOPClassUID).name
                if "Image Storage" in name:
                    raise ValueError("it has no pixels")
                self.title = name.partition(" Storage")[0] if " " in name else "private"
                return
            self._options = pixels.as_pixel_options(header)
            self.size = header.Rows, header.Columns
            if not self.syntax.is_deflated:  # noting where the pixels are saves parsing again
                encoding = self.syntax.is_implicit_VR, self.syntax.is_little_endian
                data: Any = next(data_element_generator(file, *encoding, defer_size=0), None)
                if data is None:
                    raise ValueError("it has no pixels")
                self._options |= {"pixel_keyword": keyword_for_tag(data.tag), "pixel_vr": data.VR}
                self._start = data.value_tell
            self._tag = functools.cache(header.get)  # every frame asks for the same
            self.instance = _numbers(header.get("InstanceNumber"), 1)
            self.uid = header.get("SOPInstanceUID")
            self.lossy = header.get("LossyImageCompression") == "01"
            count = self._options["number_of_frames"]
            if count == 1 or "PerFrameFunctionalGroupsSequence" in header:
                self.frames = [self._frame(number) for number in range(count)]
            else:  # a position would be only the first frame's
                first = self._frame(0)
                self.frames = [first._replace(number=n, position=()) for n in range(count)]

    def read(self, numbers: Sequence[int]) -> Iterator[np.ndarray]:
        """The frames' values, by the rescale slope or the modality table."""
        with self.path.open("rb") as file:
            if not self.syntax.is_deflated:
                file.seek(self._start)
            source = dcmread(file) if self.syntax.is_deflated else file
            stored = decoder_of(self.syntax).iter_array(source, indices=numbers, **self._options)
            for number, (image, _) in zip(numbers, stored, strict=True):
                if self._options["photometric_interpretation"] == "PALETTE COLOR":
                    image = pixels.apply_color_lut(image, self.header)
                image = grey(image, self.path) if image.ndim > 2 else image
                holder = _holder(self._groups(number), "PixelValueTransformationSequence")
                yield pixels.apply_modality_lut(image, holder or self.header)

    def doses(self, number: int) -> dict[str, float]:
        """Those measures of a frame's dose that the header gives."""
        holder = _holder(self._groups(number), "CTExposureSequence") or Dataset()
        with warnings.catch_warnings(action="ignore"):
            given = {
                name: _numbers(holder.get(enhanced) or self._tag(tag), 1)
                for name, (tag, enhanced) in DOSES.items()
            }
        return {name: value[0] for name, value in given.items() if value and value[0] > 0}

    def _groups(self, number: int) -> list[Dataset]:
        """An enhanced file keeps a value for each frame, or once for all of them."""
        return [
            *(self._tag("PerFrameFunctionalGroupsSequence") or ())[number : number + 1],
            *(self._tag("SharedFunctionalGroupsSequence") or ()),
        ]

    def _frame(self, number: int) -> Frame:
        groups = self._groups(number)

        def value(tag: str, enhanced: str, *sequences: str) -> Any:
            holder = _holder(groups, *sequences)
            return holder.get(enhanced) if holder and enhanced in holder else self._tag(tag)

        def numbers(tag: str, sequence: str, count: int) -> tuple[float, ...]:
            return _numbers(value(tag, tag, sequence), count)

        traits = {name: _text(value(*tags)) for name, tags in TRAITS.items()}
        description = _text(self._tag("SeriesDescription"))
        marks = f"{description} {traits['type']}"
        kind = Kind(
            _text(self._tag("SeriesNumber")),
            description,
            _text(self._tag("SeriesInstanceUID")),
            tuple(f"{name} {text}" for name, text in traits.items() if text),
            next((what for what, pattern in ASIDE.items() if pattern.search(marks)), ""),
        )
        spacing = numbers("PixelSpacing", "PixelMeasuresSequence", 2)
        spacing = spacing or numbers("ImagerPixelSpacing", "FramePixelDataPropertiesSequence", 2)
        cosines = numbers("ImageOrientationPatient", "PlaneOrientationSequence", 6)
        geometry = Geometry(
            {-2: spacing[0], -1: spacing[1]} if any(spacing) else {},
            {-2: cosines[3:], -1: cosines[:3]} if any(cosines) else {},
            self._tag("PhotometricInterpretation") == "MONOCHROME1",
        )
        position = numbers("ImagePositionPatient", "PlanePositionSequence", 3)
        return Frame(self, number, kind, position, geometry)


def _holder(groups: list[Dataset], *sequences: str) -> Dataset | None:
    return next((item for g in groups for name in sequences for item in g.get(name, [])), None)


def _text(value: Any) -> str:
    if isinstance(value, MultiValue):
        return "_".join(map(_text, value))
    text = f"{value:.4g}" if isinstance(value, float) else "" if value is None else str(value)
    return " ".join(re.sub(r"[\x00-\x1f]", " ", text).split())


def _numbers(value: Any, count: int) -> tuple[float, ...]:
    """Nothing, unless the tag is there and well formed."""
    try:
        numbers = tuple(map(float, value if count > 1 else [value]))
    except (TypeError, ValueError):
        return ()
    return numbers if len(numbers) == count and math.isfinite(sum(numbers)) else ()
