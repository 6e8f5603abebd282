"""From a user's files or arrays to a checked dataset."""

import hashlib
import math
from collections.abc import Mapping, Sequence
from typing import Annotated, Any

import numpy as np
import torch
from pydantic import BeforeValidator, Field, PlainValidator, TypeAdapter

from data_gen.axes import Spacing, axis_names, extents, written
from data_gen.errors import InputError, require
from data_gen.io.calibration import remove_drift
from data_gen.io.confounds import remove_confounds
from data_gen.io.dataset import Dataset
from data_gen.io.free_search import make_search
from data_gen.io.geometry import SPACING_WITHIN, agreed
from data_gen.io.grouping import find_relations
from data_gen.io.image_set import ImageSet, Selection
from data_gen.io.inserts import without_levels
from data_gen.io.layout import Window
from data_gen.io.similarity import marks
from data_gen.io.source import FileAxes, Groups, Source
from data_gen.io.stack import Stack
from data_gen.settings import Length, Number, PixelSize, Settings, Whole

MIN_GROUPS = 5  # in each class
MIN_WORTH = 4  # independent images that a class of correlated slices must be worth
HOLD_OUT_FROM = 1000  # images in the smaller class
_LISTED = BeforeValidator(lambda x: x.tolist() if hasattr(x, "tolist") else x)
Side = Annotated[Whole, Field(ge=2)]
_REGIONS = (
    TypeAdapter(tuple[Number, Number, Side]),
    TypeAdapter(tuple[Number, Number, Number, Side]),
)
# The centre's row and column, after its slice in a volume; and then the size.
Region = Annotated[Any, PlainValidator(lambda x: _REGIONS[np.shape(x) == (4,)].validate_python(x))]


class Disc(Settings):
    """What is known of a round signal, in pixels."""

    diameter: Length
    contrast: Number | None = None
    folds: tuple[tuple[Number, Number, Length], ...] = ()  # row, column and diameter, for each fold


class ImageSettings(FileAxes):
    """The `images` section of a task file. In Python, each file may be an array instead."""

    absent: Source
    present: Source
    roi: Annotated[Region | None, _LISTED] = None
    centre: Annotated[tuple[Number, ...] | None, _LISTED] = None
    locations: Source = None
    groups: Groups = None
    signal: Source = None
    disc: Disc | None = None
    pixel_mm: PixelSize | None = None  # in place of the files' spacing
    folds: Annotated[Whole, Field(ge=1, le=MIN_GROUPS)] | None = None
    whole_image: bool = False  # whether any difference between the classes is signal
    digest: str | None = None  # of what was read, so that other data cannot pass for it

    def stacks(self) -> list[Stack]:
        return [Stack(getattr(self, side), self.axes, side) for side in ("absent", "present")]

    def spacing_mm(self, stacks: Sequence[Stack]) -> Mapping[int, float]:
        """Along each axis for which it is known, counted from the last."""
        if not (given := self.pixel_mm):
            return agreed((stack.source, stack.geometry) for stack in stacks).spacing
        names = axis_names(stacks[0].space)
        sides = given if isinstance(given, tuple) else (given,) * len(names)
        expected = f"one number, or one for each of {', '.join(names)}"
        require(len(sides) == len(names), "pixel_mm", expected, given)
        return dict(enumerate(sides, -len(sides)))

    def checked_stacks(self) -> list[Stack]:
        stacks = absent, present = self.stacks()
        absent.require_alike(present)
        _refuse_overlap(absent, present)
        for stack in stacks:
            _require([len(stack)], MIN_GROUPS, "images", [stack])
        return stacks


class OwnImages(Settings):
    images: ImageSettings


def default_folds(images: int) -> int:
    return 1 if images >= HOLD_OUT_FROM else MIN_GROUPS


def read_dataset(settings: ImageSettings) -> Dataset:
    """The images without a signal come first. Locations are relative to the region."""
    stacks = absent, present = settings.checked_stacks()
    if "Z" in (settings.layout or "") and len(absent.space) == 2:  # one slice is an image
        kept_last = {"centre": 2, "pixel_mm": 2, "roi": 3}
        settings = settings.model_copy(
            update={k: x[-kept_last[k] :] for k, x in settings if k in kept_last and np.ndim(x)}
        )
    mm = settings.spacing_mm(stacks)
    spacing = _relative(mm, len(absent.space))
    window = window_of(settings.roi, absent, spacing) if settings.roi else ()
    locations, numbers = _locations(settings, present, window)
    positions = None
    if len(locations) > 1 and (np.bincount(numbers)[numbers] < MIN_GROUPS).mean() > 0.5:
        positions = np.concatenate(
            [np.full((len(absent), len(spacing)), np.nan), locations[numbers - 1]]
        )
        locations, numbers = locations[:1], np.ones_like(numbers)
        require(settings.signal is None, "signal", "left out in a free search", "a signal")
    truth = np.concatenate([np.zeros(len(absent), np.int64), numbers])
    _require(np.bincount(truth).tolist(), MIN_GROUPS, "images", stacks)
    images = ImageSet(stacks, window, levelled=True)
    if np.isin(images.checksums[len(absent) :], images.checksums[: len(absent)]).mean() > 0.5:
        within = " within the region" if settings.roi else ""
        raise InputError(f"{absent.source} and {present.source} hold the same images{within}")
    signals = (
        None if settings.signal is None else _signals(settings, absent, window, len(locations))
    )
    kept = (~images.blank()).nonzero()[0]
    notes = [f"{blank} blank images were left out."] if (blank := len(truth) - len(kept)) else []
    truth = truth[kept]
    # Declared groups differ from one another, and that is no drift of one scan.
    if not settings.whole_image and str(settings.groups) in ("None", "none", "pairs"):
        notes += remove_drift(images, kept, truth)
    relations, related = find_relations(images, kept, truth, settings.groups)
    folds = settings.folds or default_folds(min(map(len, stacks)))
    dataset = Dataset(Selection(images, kept, truth), truth, relations, folds, locations, signals)
    sides = zip(("Without a signal", "With a signal"), stacks, strict=True)
    dataset.notes = [f"{side}: {' '.join(stack.notes)}" for side, stack in sides if stack.notes]
    dataset.notes += (notes := notes + related)
    worth = (np.bincount(truth) / relations.design_effect).round(1).tolist()
    _require(
        worth if relations.gap else [], MIN_WORTH, "images, for how alike they are", stacks, notes
    )
    _require(dataset.independent(), MIN_GROUPS, "independent groups of images", stacks, notes)
    _require(
        dataset.independent(dataset.fold < folds), 2, "independent images to test on", stacks, notes
    )
    for part in dataset.folds():
        left = np.bincount(truth[part.pool], minlength=truth.max() + 1).tolist()
        _require(
            left if relations.gap else dataset.independent(part.pool),
            MIN_GROUPS - 1,
            "left to train on in a fold",
            stacks,
            notes,
        )

    facts = [images.digest, truth, relations.group, locations, signals, positions]
    dataset.digest = _digest(b"".join(np.asarray(f).tobytes() for f in facts if f is not None))
    if settings.digest not in (None, dataset.digest):
        raise InputError("images.digest: the files no longer hold the images of that run")
    identities = [identity for stack in stacks for identity in stack.identities()]
    dataset.origin = _digest(repr((identities, settings.axes)).encode())
    dataset.level = images.level
    dataset.marks = marks(images.checksums[kept], images.cosines[kept])
    dataset.local = not settings.whole_image
    dataset.spacing = spacing
    _describe_region(dataset, settings, mm)
    slices = np.concatenate([np.arange(part.length) for stack in stacks for part in stack.parts])
    several_stacks = len(spacing) == 2 and len(present.parts) > 1 and present.parts[0].length > 1
    corner = [part.start for part in window] or [0] * len(spacing)
    if positions is None:
        remove_confounds(dataset, corner, slices[kept] if several_stacks else None)
    else:
        make_search(dataset, positions[kept])
    if not any(isinstance(value, np.ndarray) for _, value in settings):
        dataset.values = settings.model_dump() | {"digest": dataset.digest}
    return dataset


def _relative(mm: Mapping[int, float], axes: int) -> Spacing:
    """In pixel widths. Steps that are not known, or differ by rounding alone, are equal."""
    steps = (mm[axis] / mm[-1] if {axis, -1} <= mm.keys() else 1 for axis in range(-axes, 0))
    return tuple(1.0 if abs(step - 1) < SPACING_WITHIN else step for step in steps)


def _describe_region(dataset: Dataset, settings: ImageSettings, mm: Mapping[int, float]) -> None:
    plain = dataset.spacing == (1, 1) and not dataset.has_channels
    spacing = None if plain else dataset.spacing
    region = {"roi": settings.roi, "pixel_mm": mm.get(-1), "spacing": spacing}
    if len(dataset.spacing) == 3 and -3 not in mm:
        dataset.notes.append(
            "The spacing of the slices is not known, so voxels are taken to be cubes."
        )
    if disc := settings.disc:
        if disc.diameter + 2 > min(dataset.size[-2:]):
            raise InputError(
                f"a disc of {disc.diameter:g} pixels does not fit in the region scored"
            )
        if disc.folds and not (settings.roi and len(disc.folds) >= dataset.fold_count):
            raise InputError("images.disc.folds: needs a `roi`, and an entry for each fold")
        region |= {"diameter": disc.diameter, "contrast": disc.contrast}
        dataset.diameter = disc.diameter
        dataset.fold_discs = [(np.subtract(x[:2], settings.roi[:2]), x[2]) for x in disc.folds]  # type: ignore[index]
    dataset.region = {key: value for key, value in region.items() if value is not None}


def window_of(region: tuple[Any, ...], stack: Stack, spacing: Spacing = (1, 1)) -> Window:
    """The square or cube nearest to being centred on the region's centre. A cube has only as many
    of its slices as the volume does."""
    *centre, size = region
    text, names = ",".join(f"{x:g}" for x in region), axis_names(stack.space)
    require(len(centre) == len(names), "roi", f"{', '.join(names)} and size", text)
    sides = [max(1, round(size / step)) for step in spacing]
    starts = [math.ceil(x - side / 2) for x, side in zip(centre, sides, strict=True)]
    spans = [(start, start + side) for start, side in zip(starts, sides, strict=True)]
    if len(spans) == 3 and -0.5 <= centre[0] < stack.space[0] - 0.5:
        spans[0] = max(0, spans[0][0]), min(stack.space[0], spans[0][1])
    if any(a < 0 or b > n for (a, b), n in zip(spans, stack.space, strict=True)):
        raise InputError(
            f"`roi=` {text} reaches outside {stack.source}, whose images have "
            f"{extents(stack.space)}"
        )
    return tuple(slice(*span) for span in spans)


def _locations(settings: ImageSettings, present: Stack, window: Window) -> tuple[Any, Any]:
    """The distinct locations within the window, and the number of each image's."""
    if settings.locations is not None:
        from data_gen.io.annotations import read_locations  # polars is slow to import

        each = read_locations(settings.locations, present)
    else:
        middle = settings.roi[:-1] if settings.roi else np.floor_divide(present.space, 2)
        names, centre = axis_names(present.space), settings.centre
        require(not centre or len(centre) == len(names), "centre", ", ".join(names), centre)
        each = np.tile(settings.centre or middle, (len(present), 1)).astype(float)
    distinct, numbers = np.unique(each, axis=0, return_inverse=True)
    spans = window or [slice(0, n) for n in present.space]
    for at in distinct:
        if not all(s.start - 0.5 <= x < s.stop - 0.5 for x, s in zip(at, spans, strict=True)):
            raise InputError(f"the location {written(at)} is outside the region scored")
    return distinct - [span.start for span in spans], numbers.ravel() + 1


def _signals(settings: ImageSettings, like: Stack, window: Window, count: int) -> torch.Tensor:
    layout = settings.layout or ""  # a lone signal needs no axis of cases
    axes = layout.replace("N", "") if layout and count == 1 else settings.axes
    stack = Stack(settings.signal, axes, "signal")
    like.require_alike(stack)
    if len(stack) != count:
        raise InputError(
            f"{stack.source} holds {len(stack)} images, and `signal=` needs one for each of the "
            f"{count} locations"
        )
    signals = ImageSet([stack], window)[np.arange(count)].double()
    if window:  # it may show the whole phantom, about whose inserts all is flat
        planes = [without_levels(x) for x in signals.flatten(0, -3).numpy()]
        signals = torch.from_numpy(np.stack(planes)).view_as(signals)
    if not signals.flatten(1).any(1).all():
        raise InputError(f"{stack.source} has no signal in the region scored")
    return signals


def _require(counts: list[Any], need: int, what: str, stacks: list[Stack], notes: Any = ()) -> None:
    for label, count in enumerate(counts):
        if count < need:
            where = f" at location {label} of {len(counts) - 1}" * (label > 0 and len(counts) > 2)
            source = stacks[min(label, 1)].source
            message = f"{source} has too few {what}{where}: {count}, where {need} are needed."
            raise InputError(" ".join([message, *notes]))


def _refuse_overlap(absent: Stack, present: Stack) -> None:
    taken = set(absent.identities())
    for part, identity in zip(present.parts, present.identities(), strict=True):
        if identity in taken and isinstance(identity, tuple):
            raise InputError(f"{part.path} is given for both classes")


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]
