"""Choosing among the series of a DICOM folder or a TIFF file, by the NAME of SOURCE:NAME."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

from data_gen.errors import InputError

ALL = "all"
LISTED = 30


class Series(NamedTuple):
    names: tuple[str, ...]  # by which it can be asked for, the handiest first
    title: str
    images: int
    aside: bool = False  # whether it gives way to any other, as a localizer does


def choose_series(source: object, name: str | None, found: Sequence[Series]) -> list[int]:
    """The places in `found` of the series asked for. In a name, + joins and a comma narrows."""
    chosen = _matching(name, found)
    if len(chosen) == 1 or (name or "").lower() == ALL:
        return chosen
    pieces = [_matching(piece, found) for piece in (name or "").split("+")]
    if all(len(piece) == 1 for piece in pieces):
        return sorted({at for (at,) in pieces})
    shown = (chosen or range(len(found)))[:LISTED]
    holds = f"{len(chosen) or 'no'} series" + (f" called {name!r}" if name else "")
    lines = (f"\n  :{handle(n, found)}  {found[n].title}, {found[n].images} images" for n in shown)
    raise InputError(
        f'{source} holds {holds}. Name one, as in "{source}:{handle(shown[0], found)}". To pool '
        f"repeats of one condition, join their names with +, or give :{ALL}.{''.join(lines)}"
    )


def handle(at: int, found: Sequence[Series]) -> str:
    """The handiest name that picks one series alone."""
    names = [each for each in found[at].names if each]
    sets = (",".join(c) for n in (1, 2, 3) for c in itertools.combinations(names, n))
    return next((each for each in sets if _matching(each, found) == [at]), ",".join(names))


def _matching(wanted: str | None, found: Sequence[Series]) -> list[int]:
    whole = (wanted or "").strip().lower()
    terms = {term.strip() for term in whole.split(",")}
    known = ({"", ALL, *map(str.lower, each.names)} for each in found)
    places = [at for at, names in enumerate(known) if whole in names or terms <= names]
    return [at for at in places if not found[at].aside] or places
