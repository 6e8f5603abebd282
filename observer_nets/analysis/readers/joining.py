"""Readers and algorithms, from one table or several, as the readings of one study."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from data_gen.errors import InputError
from observer_nets import roc
from observer_nets.analysis.system import Readings
from observer_nets.analysis.table_names import Who, same_form

PANEL = "readers"  # the modality of a table that names none


class Part(NamedTuple):
    """What one file gives."""

    name: str
    path: str
    readings: Mapping[Who, Sequence[Any]]  # ratings or marks, for each training
    localizes: bool
    notes: Sequence[str]
    cases: pl.DataFrame | None = None  # as in Rated


def joined(main: Part, others: Sequence[Part], algorithms: Sequence[str]) -> Readings:
    """Each algorithm is a modality of its own. Any several trainings are its readers."""
    names = {_form(who.name): who.name for part in (main, *others) for who in part.readings}
    for name in algorithms:
        if not name or _form(name) not in names:
            known = ", ".join(sorted(filter(None, names.values())))
            raise InputError(f"`algorithm=`: there is no {name!r} among the readers: {known}")
    named, any_reader = {*map(_form, algorithms)}, any(who.is_reader for who in main.readings)
    # Marks that name no reader and no modality are detectors'.
    people = any_reader or bool(algorithms) or any(who.modality for who in main.readings)
    readings: dict[tuple[str, str], Any] = {}
    machines: list[tuple[Part, Who, Sequence[Any]]] = []
    for part in (main, *others):
        for who, repeats in part.readings.items():
            person = people and part is main and who.is_reader == any_reader
            if not person or _form(who.name) in named:
                machines.append((part, who, repeats))
            elif len(repeats) > 1:
                raise InputError(
                    f"{part.path}: {who} has several trainings: name it in `algorithm=`"
                )
            else:
                readings[who.modality or PANEL, who.name or main.name] = repeats[0]
    if people and not readings:
        raise InputError(f"`algorithm=` leaves no reader in {main.path}")
    notes = [note for part in (main, *others) for note in part.notes]
    if not any_reader and len({reader for _, reader in readings}) > 1:
        notes.append("With no `reader` column, the observers are taken as a sample of readers.")
    for part in others:
        _refuse_other_truths(main, part)
    read = (
        np.unique(np.hstack([x.case for x in readings.values()])) if people and machines else None
    )
    automatic = []
    for part, who, repeats in machines:
        title = who.name or part.name
        if who.modality and sum(other.name == who.name for other in part.readings) > 1:
            title += f" ({who.modality})"
        if part is not main and sum(x.name == who.name for _, x, _ in machines) > len(
            [x for x in part.readings if x.name == who.name]
        ):
            title = f"{part.name}/{title}"
        if any(_form(title) == _form(modality) for modality, _ in readings):
            raise InputError(f"{part.path}: {title!r} is also the name of a modality")
        automatic.append(title)
        for number, reading in enumerate(repeats, 1):
            reader = title if len(repeats) == 1 else f"{title}, training {number}"
            readings[title, reader] = _on_cases(reading, read, f"{part.path}: {title}", notes)
    localizes = all(part.localizes for part in (main, *others))
    return Readings(readings, automatic, localizes, list(dict.fromkeys(notes)))


def _form(name: str) -> str:
    return same_form(pl.Series([name]))[0]


def _refuse_other_truths(main: Part, other: Part) -> None:
    """One table may number the locations where the other only says that there is a signal."""
    if other.cases is not None:
        cases, present = other.cases["case"].to_numpy(), other.cases["truth"].to_numpy() > 0
        for reading, *_ in main.readings.values():
            _, ours, theirs = np.intersect1d(reading.case, cases, True, return_indices=True)
            for at in np.sort(theirs[reading.present[ours] != present[theirs]]):
                _, truth, row, name = other.cases.row(at)
                raise InputError(
                    f"{other.path}, row {row}: case {name!r} has truth {truth} here, and another "
                    f"truth in {main.path}. An id must mean the same case in both"
                )


def _on_cases(reading: Any, read: Any, whose: str, notes: list[str]) -> Any:
    """The readers' cases may have been chosen to be hard, so others would not compare."""
    if isinstance(reading, roc.Marks) or (kept := np.isin(reading.case, read)).all():
        return reading
    if 2 * kept.sum() < min(len(kept), len(read)):
        raise InputError(f"{whose} shares only {kept.sum()} case ids with the readers")
    notes.append(
        f"Cases that no reader read are left out of an algorithm's figure: {(~kept).sum():,}."
    )
    fields = ((each.name, getattr(reading, each.name)) for each in dataclasses.fields(reading))
    return roc.Ratings(**{name: values[kept] for name, values in fields if values is not None})
