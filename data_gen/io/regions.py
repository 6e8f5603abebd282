"""The regions of a study in pixels, however they were asked for, and their picture."""

import functools
import io
import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from data_gen.errors import InputError, require
from data_gen.io import inserts
from data_gen.io.inserts import Insert, Pooled
from data_gen.io.reading import ImageSettings, default_folds, window_of
from data_gen.io.stack import Stack

AUTO, DISC = "auto", "disc:"
LENGTH = re.compile(r"\s*([0-9.]+)\s*(mm)?\s*")
SIMILAR = 1.5  # the ratio of diameters within which an insert is the disc that was asked for
SMALLEST_SIDE = 12
FAINT = (
    "The insert at {} was only just found, which happens when the noise favours it. Its figures "
    "may be too high, and fainter inserts may have been missed."
)
PICTURE_SIDE, PICTURE_BLUR, OUTLINE = 512, 2.5, (230, 159, 0)


class Regions:
    """`settings` has each region's `roi`, `centre` and `disc`, as far as they apply."""

    def __init__(self, scans: Sequence[ImageSettings], asked: Mapping[str, Any]) -> None:
        """`asked` has the user's `roi`, `centre` and any `signal` that is a disc."""
        self._scans, self.notes = scans, list[str]()
        roi: Any = asked.get("roi")
        disc = asked.get("signal")
        self._diameter = disc and self._pixels("signal", disc.removeprefix(DISC), text=True)
        self.automatic = isinstance(roi, str)
        if self.automatic:
            require(roi == AUTO, "roi", "auto, or a row, a column and a size", roi)
            for key in ("centre", "locations", "whole_image"):
                require(not asked.get(key), key, "left out with `roi=` auto", asked.get(key))
            self.settings = self._found()
            return
        roi = roi.tolist() if hasattr(roi, "tolist") else roi
        several = isinstance(roi, Sequence) and roi and np.ndim(roi[0]) > 0
        shared = {
            "centre": self._in_pixels("centre", asked.get("centre")),
            "disc": {"diameter": self._diameter} if disc else scans[0].disc,
        }
        self.settings = [
            shared | {"roi": self._in_pixels("roi", each)} for each in (roi if several else [roi])
        ]

    @property
    def has_picture(self) -> bool:
        return bool(self.settings[0]["roi"]) and len(self._stacks[0][0].size) == 2

    def picture(self) -> bytes:
        """The classes' mean difference, smoothed, with each region outlined and numbered: a PNG."""
        return self._picture

    @functools.cached_property
    def _picture(self) -> bytes:
        from PIL import Image, ImageDraw

        pooled = self._pooled
        shown = inserts.smoothed(pooled.levelled()[0].mean(0), PICTURE_BLUR)
        windows = [window_of(x["roi"], self._stacks[0][0]) for x in self.settings]
        reach = max(1e-30, 4 * shown.std(), np.median([np.abs(shown[x]).max() for x in windows]))
        zoom = max(1, PICTURE_SIDE // max(shown.shape))
        levels = (127.5 + 127.5 * shown / reach).clip(0, 255).astype(np.uint8)
        picture = Image.fromarray(levels.repeat(zoom, 0).repeat(zoom, 1)).convert("RGB")
        pen = ImageDraw.Draw(picture)
        for number, (rows, columns) in enumerate(windows, 1):
            box = [zoom * x for x in (columns.start, rows.start, columns.stop, rows.stop)]
            pen.rectangle(box, outline=OUTLINE, width=2)
            corner = box[0] + 5, box[1] + 2
            pen.text(corner, str(number), OUTLINE, font_size=18, stroke_width=2, stroke_fill=0)
        picture.save(file := io.BytesIO(), "png", compress_level=1)
        return file.getvalue()

    def _found(self) -> list[dict[str, Any]]:
        first, size = self._scans[0], self._stacks[0][0].size
        if len(size) > 2:
            raise InputError("`roi=` auto is for two axes and one channel: give the region's place")
        if first.signal is not None:
            signal = Stack(first.signal, first.axes, "signal")
            self._stacks[0][0].require_alike(signal)
            found = inserts.inserts_in_signal(signal.read(0, 1)[0])
            if len(signal) > 1 or not 0 < len(found) <= inserts.MAX_INSERTS:
                raise InputError(
                    f"no insert was found in {signal.source}: for `roi=` auto it must be one image "
                    f"without noise, with 1 to {inserts.MAX_INSERTS} spots"
                )
        else:
            found = inserts.inserts_in_scans(self._pooled, self._folds)
            if move := found and inserts.largest_move(self._pooled, found):
                a, b = (self._stacks[number][1].source for number in move[1:])
                raise InputError(
                    f"the phantom moved by about {move[0]:.0f} pixels between {a} and {b}, and "
                    "`roi=` auto needs it in one place. Align the scans, or give each `roi=`"
                )
        if not found:
            raise InputError(
                "no insert was found: the images with a signal and those without show no round "
                "difference that chance could not give. If the inserts are too faint, give their "
                "places with `roi=`, or a noise-free image of them with `signal=`"
            )
        settings = []
        for insert in found:
            place, side = f"[{insert.row:.0f}, {insert.column:.0f}]", _side(insert, found, size)
            disc = {"diameter": insert.diameter, "contrast": insert.contrast, "folds": insert.folds}
            if given := self._diameter:
                disc |= {"diameter": given, "folds": [(*x[:2], given) for x in insert.folds]}
                disc["contrast"] = insert.contrast * min(1, insert.diameter / given) ** 2
            if given and not 1 / SIMILAR < (insert.diameter + 1) / (given + 1) < SIMILAR:
                why = f"it is {insert.diameter:.1f} pixels wide, and the signal is {given:.1f}"
            elif side < max(SMALLEST_SIDE, 1.3 * insert.diameter):
                why = "it is too near to another, or to the edge of the image"
            else:
                found_one = _rounded({"roi": (*insert[:2], side), "disc": disc})
                settings.append(found_one | {"folds": self._fold_count})
                self.notes += [FAINT.format(place)] * insert.faint
                continue
            self.notes.append(f"The insert at {place} is left out, since {why}.")
        if not settings:
            raise InputError(f"no insert was found that can be used. {' '.join(self.notes)}")
        return settings

    @functools.cached_property
    def _stacks(self) -> list[list[Stack]]:
        stacks = [scan.checked_stacks() for scan in self._scans]
        for stack in (each for pair in stacks for each in pair) if self.automatic else ():
            stacks[0][0].require_alike(stack)
        return [pair for pair in stacks if pair[0].size == pair[1].size == stacks[0][0].size]

    @functools.cached_property
    def _fold_count(self) -> int:
        return self._scans[0].folds or default_folds(self._fewest)

    @property
    def _folds(self) -> int:
        return 3 if self._fold_count == 1 else self._fold_count

    @functools.cached_property
    def _fewest(self) -> int:
        return min(len(stack) for pair in self._stacks for stack in pair)

    @functools.cached_property
    def _pooled(self) -> Pooled:
        return Pooled.of(self._stacks, self._folds * min(2, self._fewest // self._folds))

    def _in_pixels(self, key: str, numbers: Any) -> Any:
        if not (isinstance(numbers, list | tuple) and any(isinstance(x, str) for x in numbers)):
            return numbers
        count = len(numbers) - (key == "roi")  # of its coordinates
        centre = [self._pixels(key, x, axis) for axis, x in enumerate(numbers[:count], -count)]
        return [*centre, *(round(self._pixels(key, x)) for x in numbers[count:])]

    def _pixels(self, key: str, length: Any, axis: int = -1, text: bool = False) -> Any:
        if not isinstance(length, str):
            return length
        found = LENGTH.fullmatch(length)
        valid = found and re.fullmatch(r"\d+\.?\d*|\.\d+", found[1]) and (found[2] or text)
        require(valid, key, "in pixels, or in mm as in 4mm", length)
        assert found
        if found[2] and axis not in self._pixel_mm:
            raise InputError(
                "a length is in mm, but the files do not give their spacing: give `pixel_mm=`, or "
                "the length in pixels"
            )
        return round(float(found[1]) / (self._pixel_mm[axis] if found[2] else 1), 4)

    @functools.cached_property
    def _pixel_mm(self) -> Mapping[int, float]:
        return self._scans[0].spacing_mm([x for scan in self._scans for x in scan.stacks()])


def _side(insert: Insert, others: Sequence[Insert], size: tuple[int, ...]) -> int:
    """Room for the channels and for some background, as far as the neighbours and edges allow."""
    rooms = [min(x + 0.5, n - 0.5 - x) - 0.5 for x, n in zip(insert[:2], size, strict=True)]
    for other in (each for each in others if each is not insert):
        down, across = sorted((abs(other.row - insert.row), abs(other.column - insert.column)))
        clear = other.diameter / 2 + 3
        rooms.append(max(across - clear, down - clear / math.sqrt(2)))
    return int(min(max(32, 8 * math.ceil(3 * insert.diameter / 8)), 2 * min(rooms)))


def _rounded(value: Any) -> Any:
    """So that rounding on another machine does not make it another run."""
    if isinstance(value, dict):
        return {key: _rounded(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_rounded, value))
    return value if isinstance(value, int) else float(f"{value:.5g}")
