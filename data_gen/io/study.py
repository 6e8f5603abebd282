"""From what a user gives to the sets of images that it stands for: each scan with each region."""

import json
import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from data_gen.errors import InputError
from data_gen.io.patterns import SYSTEM, Matcher, is_pattern, label
from data_gen.io.reading import ImageSettings, OwnImages
from data_gen.io.regions import DISC, Regions
from data_gen.io.stack import Stack
from data_gen.settings import validate
from data_gen.task_settings import TaskSettings

CLASSES = {"absent": "without a signal", "present": "with a signal"}
SOURCES = (*CLASSES, "signal", "locations", "groups")
T = TypeVar("T")


class Condition(NamedTuple):
    """One run of several: its name, the settings that tell it apart, and how its task differs."""

    name: str = ""
    settings: Mapping[str, Any] = {}
    overrides: tuple[tuple[str, Any], ...] = ()

    def joined(self, other: "Condition") -> "Condition":
        return Condition(
            "/".join(filter(None, (self.name, other.name))),
            {**self.settings, **other.settings},
            self.overrides + other.overrides,
        )


class Study:
    """The `conditions` of a task file's values, and `notes` on what was left out.

    A simulated task is one condition. Where the program `found` them, by patterns or by looking
    for inserts, one that cannot be used does not stop the others.
    """

    def __init__(self, values: Mapping[str, Any], by_headers: bool = False) -> None:
        """`by_headers` lets the series of a plain DICOM folder be systems and doses."""
        self.conditions, self.notes, self.found = [Condition()], list[str](), False
        self.regions: Regions | None = None
        if not isinstance(images := values.get("images"), Mapping):
            return
        signal = images.get("signal")
        disc = signal if isinstance(signal, str) and signal.startswith(DISC) else None
        plain = {**images, "roi": None, "centre": None, "signal": None if disc else signal}
        given = validate(OwnImages, {"images": plain}).images
        self._paths = {key: x for key in SOURCES if isinstance(x := getattr(given, key), str)}
        self._axes = given.axes
        scans = self._scans(Matcher(by_headers))

        def opened(scan: Condition) -> ImageSettings:
            read = given.model_copy(update={key[7:]: path for key, path in scan.overrides})
            if self.found:
                read.checked_stacks()
            return read

        read = self.each(opened, scans)
        self.regions = regions = Regions([*read.values()], {**images, "signal": disc})
        self.notes = [*dict.fromkeys(self.notes), *regions.notes]
        self.found |= regions.automatic
        no_disc = Condition(overrides=_overrides({"signal": None} if disc else {}))
        self.conditions = [
            scan.joined(no_disc).joined(Condition(self._name(n, region), {}, _overrides(region)))
            for scan in scans
            if scan.name in read
            for n, region in enumerate(regions.settings, 1)
        ]

    def by_stage(self, settings: object) -> None:
        """Make a condition of each stage of the simulated task with these settings."""
        if not isinstance(settings, TaskSettings):
            raise InputError("`stages=` is for a simulated task: images hold only their last stage")
        names = settings.stage_names()[: len(settings.steps()) + 1]
        self.conditions = [Condition(f"stage={x}", {"stage": x}, (("stage", x),)) for x in names]

    @property
    def picture(self) -> Callable[[], bytes] | None:
        """What draws the regions, if there are any."""
        return self.regions.picture if self.regions and self.regions.has_picture else None

    def each(self, make: Callable[[Condition], T], conditions: list[Condition]) -> dict[str, T]:
        """Something for each of some conditions that can be used, by name."""
        made, errors = {}, []
        for condition in conditions:
            try:
                made[condition.name] = make(condition)
            except InputError as error:
                if not self.found:
                    raise
                errors.append(error)
                self._leave_out(condition.name, error)
        if not made:
            raise errors[0]
        return made

    def _leave_out(self, name: str, error: InputError) -> None:
        """Note why. A report is sent on, so the note does not show where the files are kept."""
        folders = [Path(path.partition("{")[0] + "x").parent for path in self._paths.values()]
        reason = re.sub(r"`(\w+)=`", lambda name: "--" + name[1].replace("_", "-"), str(error))
        for folder in sorted((x for x in folders if x.name), key=lambda x: -len(x.parts)):
            reason = reason.replace(f"{folder}{os.sep}", "")
        self.notes.append(f"{name} is left out: {reason.rstrip('.')}.")

    def _scans(self, matcher: Matcher) -> list[Condition]:
        """In order of their settings. A table without some {name} serves all its values."""
        scans: list[tuple[dict[str, Any], dict[str, str]]] = [({}, {})]
        for key, path in self._paths.items():
            if not (key in CLASSES or is_pattern(path)):
                continue
            found = matcher.find(path)
            if key == "present" and scans[0][0].keys() != found[0].settings.keys():
                for plain in (x for x in map(self._paths.get, CLASSES) if x and not is_pattern(x)):
                    Stack(plain, self._axes)  # it refuses several series, with a list of them
                raise InputError(
                    "`absent=` and `present=` must vary in the same settings, or one scan would "
                    "be set against another of a different noise"
                )
            joined = [
                (settings | match.settings, sources | {key: match.source})
                for settings, sources in scans
                for match in found
                if _agree(settings, match.settings)
            ]
            lacking = [(x, CLASSES.get(key, f"for `{key}=`")) for x, _ in scans]
            lacking += [(x.settings, CLASSES["absent"]) for x in found if key in CLASSES]
            self.notes += [
                f"{label(settings)} is left out: it has no files {what}."
                for settings, what in lacking
                if not any(_agree(settings, kept) for kept, _ in joined)
            ]
            if not (scans := joined):
                raise InputError(f"no scan has all of its files. {' '.join(self.notes)}")
        self.notes += matcher.notes
        self.found = bool(scans[0][0])
        keys = sorted(scans[0][0], key=SYSTEM.__ne__)
        ordered = sorted(scans, key=lambda scan: [scan[0].get(key, 0) for key in keys])
        arranged = (({key: own[key] for key in keys if key in own}, rest) for own, rest in ordered)
        return [Condition(label(own), own, _overrides(rest)) for own, rest in arranged]

    def _name(self, number: int, region: Mapping[str, Any]) -> str:
        assert self.regions
        if len(self.regions.settings) == 1:
            return ""
        text = json.dumps(region["roi"], separators=(",", ":"), default=float)
        return f"insert={number}" if self.found else f"roi={text}"


def _agree(a: Mapping[str, Any], b: Mapping[str, Any]) -> bool:
    return all(a[key] == b[key] for key in a.keys() & b.keys())


def _overrides(images: Mapping[str, Any]) -> tuple[tuple[str, Any], ...]:
    return tuple((f"images.{key}", value) for key, value in images.items())
