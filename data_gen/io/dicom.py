"""DICOM files as a stack: which of them are read, and in what order, by their headers."""

import functools
import hashlib
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np

from data_gen.errors import InputError
from data_gen.io.dicom_file import DicomFile, Frame, Kind
from data_gen.io.geometry import agreed
from data_gen.io.lazy_array import Index, LazyArray, reading
from data_gen.io.series import ALL, Series, choose_series, handle

SAME_PLACE = 1e-3  # mm
UNEVEN = 0.1  # of the step between slices
Key = TypeVar("Key", bound=Hashable)


class Listed(NamedTuple):
    """A series of a folder."""

    name: str  # for SOURCE:NAME
    description: str
    traits: tuple[str, ...]
    doses: dict[str, float]  # means over its images


def list_series(paths: list[Path]) -> list[Listed]:
    """Those that are scans, with more than one image."""
    series = _grouped(_frames(paths)[0], lambda frame: frame.kind)
    kinds, named = _named(series) if series else ([], [])
    listed = []
    for at, kind in enumerate(kinds):
        if not kind.aside and len(frames := series[kind]) > 1:
            each = [frame.file.doses(frame.number) for frame in frames]
            given = [key for key in each[0] if all(key in x for x in each)]
            doses = {key: float(np.mean([x[key] for x in each])) for key in given}
            volts = [f"voltage {x}kV" for x in [frames[0].file.header.get("KVP")] if x]
            listed.append(
                Listed(handle(at, named), kind.description, (*kind.traits, *volts), doses)
            )
    return listed


def open_dicom(
    source: str, paths: list[Path], name: str | None
) -> tuple[dict[Path, LazyArray], list[str]]:
    """The files to be read, in order, and notes on what they hold and what is left out."""
    found, left_out = _frames(paths)
    if not found:
        raise InputError(
            f"{source} holds no DICOM image, only: {_listed(left_out)}. Give the images' own "
            "folder, or FOLDER/** to look in all folders below"
        )
    series = _grouped(found, lambda frame: frame.kind)
    chosen, frames, orders = _chosen(source, name, series), list[Frame](), dict[str, None]()
    for kind, own in series.items():
        if kind not in chosen:
            left_out[kind.aside or "image of another series"] += len(own)
    for kind in chosen:
        distinct = _distinct(series[kind], pooled=(name or "").lower() == ALL)
        left_out["duplicate"] += len(series[kind]) - len(distinct)
        ordered, order = _ordered(distinct)
        frames += ordered
        orders[order] = None

    files = _grouped(frames, lambda frame: frame.file)
    titles = "; ".join(map(_title, chosen[:3])) + "; …" * (len(chosen) > 3)
    what = f"DICOM {titles}" if len(chosen) == 1 else f"{len(chosen)} DICOM series ({titles})"
    order = " or ".join(orders) if len(frames) > len(chosen) else "file name"
    notes = [f"Read {len(frames):,} image{'s' * (len(frames) > 1)} of {what}, in order of {order}."]
    places = {path: at for at, path in enumerate(paths)}
    by_name = [(places[frame.file.path], frame.number) for frame in frames]
    if by_name != sorted(by_name):
        notes.append("Images are numbered in that order, which is not that of the files or frames.")
    if any(file.lossy for file in files):
        notes.append("The headers say that compression has changed the pixels.")
    if left_out.total():
        notes.append(f"Left out: {_listed(left_out)}.")
    return {file.path: _lazy(file, own) for file, own in files.items()}, notes


def open_dicom_volumes(source: str, paths: list[Path], name: str | None) -> dict[Path, LazyArray]:
    """Each series of each folder as one volume, and so each file that holds several frames."""
    volumes = {}
    for folder, found in _grouped(_frames(paths)[0], lambda x: x.file.path.parent).items():
        series = _grouped(found, lambda frame: frame.kind)
        whole_files = all(len(frame.file.frames) > 1 for frame in found)
        kinds = series if whole_files and not name else _chosen(str(folder), name, series)
        chosen = [x for kind in kinds for x in _distinct(series[kind], pooled=False)]
        for own in _grouped(chosen, attrgetter("file" if whole_files else "kind")).values():
            alone = not whole_files and len(kinds) == 1
            volumes[folder if alone else own[0].file.path] = _volume(_ordered(own)[0])
    if not volumes:
        raise InputError(f"{source} holds no DICOM image: give each case's folder, as in FOLDER/*")
    return volumes


def _volume(frames: list[Frame]) -> LazyArray:
    geometry, first = agreed((f.file.path, f.geometry) for f in frames), frames[0].file
    if len(frames) > 1 and all(frame.position for frame in frames):
        steps = np.diff([frame.position for frame in frames], axis=0)
        step = float(np.linalg.norm(mean := steps.mean(0)))
        if step < SAME_PLACE or np.linalg.norm(steps - mean, axis=1).max() > UNEVEN * step:
            raise InputError(
                f"the slices of the volume with {first.path} are not evenly spaced: some are "
                "missing, or repeat a position"
            )
        geometry = geometry._replace(
            spacing={**geometry.spacing, -3: step} if geometry.spacing else {},
            directions={**geometry.directions, -3: list(mean / step)},
        )

    def read(index: Index) -> np.ndarray:
        files = _grouped(frames[index[0]], lambda frame: frame.file).items()
        return np.concatenate([_lazy(*each).read((slice(None), *index[1:])) for each in files])

    return LazyArray((len(frames), *first.size), read, geometry=geometry, real=True)


def _frames(paths: list[Path]) -> tuple[list[Frame], Counter[str]]:
    """All of them, and a count of the files that hold none."""
    found, left_out = list[Frame](), Counter[str]()
    for path in paths:
        if path.name.lower() == "dicomdir":
            left_out["DICOMDIR"] += 1
            continue
        with reading(path):
            status = path.stat()
            file = _opened(path, (status.st_ino, status.st_size, status.st_ctime_ns))
        found += file.frames
        if not file.frames:
            left_out[f"{file.title} object"] += 1
    return found, left_out


@functools.lru_cache(maxsize=2**13)
def _opened(path: Path, _version: tuple[int, ...]) -> DicomFile:
    """A study opens one folder for each of its series and inserts."""
    return DicomFile(path)


def _chosen(source: str, name: str | None, series: dict[Kind, list[Frame]]) -> list[Kind]:
    scans = [kind for kind in series if not kind.aside] or list(series)
    # Radiographs, and images that a script wrote, are often a series each.
    singles = all(len(series[kind]) == 1 for kind in scans)
    if singles and not name and len({(k.description, k.traits) for k in scans}) == 1:
        return scans
    kinds, listed = _named(series)
    return [kinds[at] for at in choose_series(source, name, listed)]


def _named(series: dict[Kind, list[Frame]]) -> tuple[list[Kind], list[Series]]:
    scans = [kind for kind in series if not kind.aside] or list(series)
    kinds = sorted(series, key=lambda kind: (len(kind.number), kind.number))
    shared = set.intersection(*(set(kind.traits) for kind in scans))
    listed = []
    for kind in kinds:
        own = tuple(trait for trait in kind.traits if trait not in shared)
        names = (kind.number, kind.description, *own, kind.uid)
        listed.append(Series(names, _title(kind, own), len(series[kind]), bool(kind.aside)))
    return kinds, listed


def _distinct(frames: list[Frame], pooled: bool) -> list[Frame]:
    """Without second copies. The pixels decide, since scripts give many images one header."""

    def place(file: DicomFile) -> Hashable:
        known = file.instance, file.frames[0].position
        return known if all(known) else (known, file.uid)

    files = list(_grouped(frames, lambda frame: frame.file))
    shared, several = Counter(map(place, files)), len({file.uid for file in files}) > 1
    kept: dict[Hashable, DicomFile] = {}
    versions: dict[Hashable, DicomFile] = {}
    for file in files:
        digest = hashlib.sha256()
        if shared[place(file)] > 1:
            with reading(file.path):
                for image in file.read(range(len(file.frames))):
                    digest.update(image.astype(float).tobytes())
        if kept.setdefault((place(file), digest.digest()), file) is file:
            earlier = versions.setdefault((place(file), file.uid), file)
            if earlier is not file and several and not pooled:
                raise InputError(
                    f"{earlier.path} and {file.path} are one DICOM instance with different pixels: "
                    f"choose one version with a glob, or add :{ALL} to pool them"
                )
    wanted = set(kept.values())
    return [frame for frame in frames if frame.file in wanted]


def _ordered(frames: list[Frame]) -> tuple[list[Frame], str]:
    """The frames of a series, by whichever tags all of them have, and words for that order."""
    keys: dict[str, np.ndarray] = {}
    if all(frame.position for frame in frames):
        positions, ways = np.array([f.position for f in frames]), frames[0].geometry.directions
        normal = np.cross(ways[-1], ways[-2]) if ways else np.eye(3)[np.ptp(positions, 0).argmax()]
        depths, places = np.unique(positions @ normal, return_inverse=True)
        places = np.cumsum(np.diff(depths, prepend=depths[0]) > SAME_PLACE, dtype=int)[places]
        count = places.max() + 1
        repeats = f" ({count:,} distinct)" * int(count < len(frames))
        # A scan that is named and numbered from head to feet is in order already.
        numbers = np.array([frame.file.instance or (0,) for frame in frames])[:, 0]
        head_first = (np.diff(places) <= 0).all() and (np.diff(numbers) > 0).all()
        keys[f"position{repeats}"] = -places if head_first else places
    if all(frame.file.instance for frame in frames):
        keys["instance number"] = np.array([frame.file.instance[0] for frame in frames])
    order = np.lexsort([np.arange(len(frames)), *reversed(keys.values())])
    return [frames[at] for at in order], ", then ".join(keys) or "file name"


def _lazy(file: DicomFile, frames: list[Frame]) -> LazyArray:
    numbers = [frame.number for frame in frames]

    def read(index: Index) -> np.ndarray:
        return np.stack([image[index[1:]] for image in file.read(numbers[index[0]])])

    geometry = agreed((f"{file.path}, frame {f.number + 1}", f.geometry) for f in frames)
    return LazyArray((len(frames), *file.size), read, geometry=geometry, real=True)


def _title(kind: Kind, traits: Iterable[str] | None = None) -> str:
    """A UID is not in it, since it would identify the scan."""
    told = [t for t in kind.traits if not t.startswith("type")] if traits is None else traits
    words = ["series", kind.number, kind.description and f'"{kind.description}"']
    return " ".join(filter(None, [*words, f"({', '.join(told)})" if told else ""]))


def _listed(counts: Counter[str]) -> str:
    return ", ".join(f"{count:,} × {what}" for what, count in counts.items() if count)


def _grouped(frames: list[Frame], key: Callable[[Frame], Key]) -> dict[Key, list[Frame]]:
    groups = defaultdict(list)
    for frame in frames:
        groups[key(frame)].append(frame)
    return dict(groups)
