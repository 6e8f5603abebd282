"""What headers say of how pixels lie in space, and the refusal of files that disagree on it."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from data_gen.errors import InputError

SPACING_WITHIN = 0.005  # of itself, since headers round it
TILT_WITHIN = 20  # degrees, since slices are angled to each patient
SIDES = ("right", "left"), ("front", "back"), ("feet", "head")  # against and along x, y and z
AXES = {-2: "row", -1: "column", -3: "image"}


class Geometry(NamedTuple):
    """Axes are counted from the last, which is -1. What a header does not say is absent."""

    spacing: Mapping[int, float] = {}  # in mm
    directions: Mapping[int, Sequence[float]] = {}  # unit vectors, in DICOM's coordinates (LPS)
    inverted: bool | None = None  # whether high values are dark

    def along(self, axes: Sequence[int | None], ndim: int, volume: bool) -> "Geometry":
        """That of the array once these axes count its images or slices, rows and columns."""
        new = {old - ndim: at for at, old in enumerate(axes, -3) if old is not None}
        spacing = {new[a]: mm for a, mm in self.spacing.items() if new.get(a, -4) >= -2 - volume}
        directions = {new[a]: way for a, way in self.directions.items() if a in new}
        return Geometry(spacing, directions, self.inverted)

    def pixel(self) -> str:
        return " × ".join(f"{mm:.4g}" for _, mm in sorted(self.spacing.items())) + " mm"

    def way(self, axis: int) -> str:
        direction = self.directions[axis]
        most = max(range(3), key=lambda at: abs(direction[at]))
        return f"{AXES[axis]} numbers rise toward the {SIDES[most][int(direction[most] > 0)]}"

    def notes(self) -> list[str]:
        facts = [f"pixels are {self.pixel()}"] if self.spacing else []
        facts += [self.way(axis) for axis in (-2, -1) if axis in self.directions]
        facts += ["high values are dark"] if self.inverted else []
        return [f"By the headers, {'; '.join(facts)}."] if facts else []


def agreed(files: Iterable[tuple[object, Geometry]]) -> Geometry:
    """All that any of the named files says, unless two of them disagree."""
    first: dict[int, tuple[object, Geometry]] = {}  # the first file to give each field
    for name, own in files:
        for field, difference in enumerate((_spacing, _directions, _polarity)):
            if own[field] not in ({}, None):
                earlier, known = first.setdefault(field, (name, own))
                if found := difference(own, known):
                    raise InputError(
                        f"{name} does not match {earlier}: {found}. If it is only the headers "
                        "that are wrong, save the pixels as .npy"
                    )
    spaced, turned, lit = (first.get(field, ("", Geometry()))[1] for field in range(3))
    return Geometry(spaced.spacing, turned.directions, lit.inverted)


def _spacing(own: Geometry, known: Geometry) -> str:
    for axis in own.spacing.keys() & known.spacing.keys():
        if not math.isclose(own.spacing[axis], known.spacing[axis], rel_tol=SPACING_WITHIN):
            return (
                f"its pixel spacing is {own.pixel()}, against {known.pixel()}. Use images of "
                "one spacing"
            )
    return ""


def _directions(own: Geometry, known: Geometry) -> str:
    """Turning one file to match would leave it unknown which one a user's coordinates are for."""
    for axis in (a for a in AXES if a in own.directions and a in known.directions):
        cosine = sum(
            a * b for a, b in zip(own.directions[axis], known.directions[axis], strict=True)
        )
        if (angle := math.degrees(math.acos(min(1, max(-1, cosine))))) > TILT_WITHIN:
            return (
                f"its orientation is {angle:.0f}° away, and its {own.way(axis)}. Save all the "
                "images in one orientation"
            )
    return ""


def _polarity(own: Geometry, known: Geometry) -> str:
    if own.inverted == known.inverted:
        return ""
    return (
        "high values are dark in one (MONOCHROME1) and bright in the other (MONOCHROME2). "
        "Convert them all to one of these"
    )
