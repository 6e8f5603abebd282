"""Paths with a {name} for each setting, and DICOM folders whose series differ in theirs."""

import itertools
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from data_gen.errors import InputError
from data_gen.io.formats import DICOM
from data_gen.io.stack import find_files, matches, splits

if TYPE_CHECKING:
    from data_gen.io.dicom import Listed

SYSTEM, DOSE = "system", "dose"
FIELD = re.compile(r"\{([A-Za-z]\w*)\}")
NUMBER = r"\d+(?:\.\d+)?(?:[eE][-+]?\d+)?"
WILDCARDS = {"**/": "(?:.*/)?", "**": ".*?", "*": "[^/]*?", "?": "[^/]"}
SAME_DOSE = 0.05  # within which a scanner reports two scans of one protocol
PROPORTION = 1.3  # within which named doses must follow those of the headers
UNIT = re.compile(r"\d[ _-]?(mas?|mgy|msv)(?![a-z])", re.I)
DOSE_WORDS = re.compile(
    rf"{NUMBER}[ _]?(mas?|mgy)(?![a-z])|({NUMBER}%?|full|half|quarter|low|high)[ _-]?dose"
    rf"|(dose|ctdi(vol)?)[ _=]?{NUMBER}%?",
    re.I,
)


class Match(NamedTuple):
    settings: dict[str, Any]
    source: str


def is_pattern(source: Any) -> bool:
    """Braces stand for themselves in a path that exists."""
    if not (isinstance(source, str) and FIELD.search(source)):
        return False
    return not any(matches(Path(at)) for at, name in splits(source) if not FIELD.search(name or ""))


def label(settings: Mapping[str, Any]) -> str:
    """Such as "fbp/dose=55"."""
    return "/".join(str(x) if key == SYSTEM else f"{key}={x}" for key, x in settings.items())


class Matcher:
    """Finds the sources that patterns stand for. `notes` say what it made of them."""

    def __init__(self, by_headers: bool) -> None:
        """`by_headers` lets the series of a plain DICOM folder be systems and doses."""
        self._by_headers, self._doses, self.notes = by_headers, list[float](), list[str]()

    def find(self, source: str) -> list[Match]:
        found = self._paths(source) if is_pattern(source) else [Match({}, source)]
        found = [each for match in found for each in self._series(match)]
        if not found:
            hint = " {system} stands for any text, and any other name for a number."
            raise InputError(f"{source} matches nothing.{hint}")
        for a, b in itertools.combinations(found, 2):
            if a.settings == b.settings:
                raise InputError(
                    f"{a.source} and {b.source} are both {label(a.settings)}: give a pattern that "
                    "tells them apart, or leaves one out"
                )
        if DOSE in FIELD.findall(source) and DOSE in found[0].settings:
            _check_doses(found)
        return found

    def _paths(self, source: str) -> list[Match]:
        for place, name in splits(source):
            pattern, found = Path(place).expanduser(), dict[str, Match]()
            form, unnumbered = _expression(pattern.as_posix()), set[str]()
            anything = Path(re.sub(rf"\*?({FIELD.pattern}\*?)+", "*", str(pattern)))
            for path in sorted(matches(anything)):
                if hit := form.fullmatch(path.as_posix()):
                    filled = _filled(place, hit)
                    found[filled] = Match(_settings(hit), filled + f":{name}" * (name is not None))
                else:
                    parts = zip(pattern.parts, path.parts, strict=False)
                    unnumbered |= {x for own, x in parts if not _expression(own).fullmatch(x)}
            if found and unnumbered:
                listed = ", ".join(sorted(unnumbered)[:5])
                self.notes.append(f"Left out, since the pattern needs a number there: {listed}.")
            if found:
                return list(found.values())
        return []

    def _series(self, match: Match) -> Iterator[Match]:
        """The series of a DICOM folder that a match stands for, or else the match itself."""
        described = is_pattern(match.source)
        if not (described or self._by_headers):
            yield match
            return
        try:
            place, files, name = find_files(match.source)
        except InputError:  # reading it will say so
            yield match
            return
        paths = [path for path, opener in files.items() if opener == DICOM]
        if described and not paths:
            raise InputError(f"{match.source}: a {{name}} after the colon is for DICOM series")
        if not paths or (name and not described):
            yield match
            return
        from data_gen.io.dicom import list_series  # pydicom is slow to import

        series = list_series(paths)
        if name:
            form = re.compile(_expression(name).pattern, re.I)
            hits = [(form.fullmatch(each.description), each) for each in series]
            found = [(_settings(hit), each) for hit, each in hits if hit]
        else:
            found = list(zip(self._from_headers(series), series, strict=True))
            if not found or not found[0][0] or found[0][0].keys() & match.settings.keys():
                yield match
                return
        for settings, each in found:
            yield Match(match.settings | settings, f"{place}:{each.name}")

    def _from_headers(self, series: Sequence["Listed"]) -> list[dict[str, Any]]:
        """The system and the dose of each, where those differ among them."""
        columns: dict[str, list[Any]] = {}
        given = (
            m for m in (series[0].doses if series else ()) if all(m in x.doses for x in series)
        )
        if measure := next(given, None):
            columns[DOSE] = [self._dose(each.doses[measure]) for each in series]
        doses = columns.get(DOSE, [None] * len(series))
        traits = _distinctive([each.traits for each in series])
        systems = [" ".join(trait.partition(" ")[2] for trait in own) for own in traits]
        if len(set(systems)) == 1 or len(set(zip(systems, doses, strict=True))) < len(series):
            words = _distinctive([_words(each) for each in series])
            pairs = zip(words, systems, strict=True)
            systems = [" ".join(dict.fromkeys([*own, *known.split()])) for own, known in pairs]
        columns = {SYSTEM: [name or "plain" for name in systems], **columns}
        columns = {key: values for key, values in columns.items() if len(set(values)) > 1}
        if DOSE in columns:
            self.notes.append(f"The dose is the {measure} in the DICOM headers.")
        return [{key: values[n] for key, values in columns.items()} for n in range(len(series))]

    def _dose(self, value: float) -> float:
        self._doses.append(_number(f"{value:.3g}"))
        return next(x for x in self._doses if math.isclose(x, value, rel_tol=SAME_DOSE))


def _check_doses(found: Sequence[Match]) -> None:
    """Doses in names must be in one unit, and in proportion to any that DICOM headers give."""
    units, headers = dict[frozenset[str], Path](), list[tuple[Match, Mapping[str, float]]]()
    for match in found:
        try:
            _, files, name = find_files(match.source)
        except InputError:  # reading it will say so
            continue
        if own := frozenset(UNIT.findall((first := next(iter(files))).as_posix().lower())):
            units[own] = first
        if not name and (paths := [path for path, opener in files.items() if opener == DICOM]):
            from data_gen.io.dicom import list_series  # pydicom is slow to import

            headers += [(match, x.doses) for x in list_series(paths[:: 1 + len(paths) // 8])]
    if len(units) > 1:
        a, b, *_ = units.values()
        raise InputError(f"{a} and {b} give their doses in different units: name all in one")
    for measure in [
        m for m in (headers[0][1] if headers else ()) if all(x.get(m) for _, x in headers)
    ][:1]:
        doses = [
            (match.settings[DOSE] / x[measure], x[measure], match.source) for match, x in headers
        ]
        low, high, given = min(doses), max(doses), [each[1] for each in doses]
        # Scans with noise added afterwards all keep one header.
        if max(given) > (1 + SAME_DOSE) * min(given) and high[0] > PROPORTION * low[0]:
            raise InputError(
                f"the doses in the names are not in proportion to the headers' {measure}, which is "
                f"{low[1]:g} in {low[2]} and {high[1]:g} in {high[2]}. Use one measure"
            )


def _distinctive(lists: Sequence[Sequence[str]]) -> list[list[str]]:
    """Each list without what they all have."""
    return [[x for x in own if not all(x in other for other in lists)] for own in lists]


def _words(series: "Listed") -> list[str]:
    """Those of its description that are not about the dose."""
    doses = {f"{value:g}" for value in series.doses.values()}
    words = re.split(r"[ _,]+", DOSE_WORDS.sub(" ", series.description))
    return [word for word in words if word and word not in doses]


def _expression(pattern: str) -> re.Pattern[str]:
    pieces, seen = [], set()
    for piece in re.split(r"(\{[A-Za-z]\w*\}|\*\*/|\*\*|\*|\?)", pattern):
        if field := FIELD.fullmatch(piece):
            name, form = field[1], "[^/]+?" if field[1] == SYSTEM else NUMBER
            pieces.append(f"(?P={name})" if name in seen else f"(?P<{name}>{form})")
            seen.add(name)
        else:
            pieces.append(WILDCARDS.get(piece) or re.escape(piece))
    return re.compile("".join(pieces))


def _filled(pattern: str, hit: re.Match[str]) -> str:
    return FIELD.sub(lambda field: hit[field[1]], pattern)


def _settings(hit: re.Match[str]) -> dict[str, Any]:
    return {key: text if key == SYSTEM else _number(text) for key, text in hit.groupdict().items()}


def _number(text: str) -> float:
    return int(value) if (value := float(text)).is_integer() else value
