"""Which kind each table is, and how those given together make systems or one reader study."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import polars as pl

from data_gen.errors import InputError
from data_gen.io import table_sources
from data_gen.io.table_sources import Source
from data_gen.io.tables import Table
from observer_nets.analysis import ratings_file
from observer_nets.analysis.ratings_file import OPTIONAL, REQUIRED, read_ratings
from observer_nets.analysis.readers import imrmc, marks_file, truth
from observer_nets.analysis.readers.jafroc import Workbook, is_jafroc
from observer_nets.analysis.readers.joining import Part, joined
from observer_nets.analysis.settings import EvaluationSettings
from observer_nets.analysis.system import System
from observer_nets.analysis.table_names import ALIASES, same_form

WHOSE = ("reader", "modality")
KNOWN = (*REQUIRED, *OPTIONAL, *WHOSE, "lesion", "x", "y")
REPEATING = ("case", "truth", "observer", *WHOSE)
AXIS_NAMES = {other for other, name in ALIASES.items() if name in truth.AXES}
OF_RATINGS = {other: name for other, name in ALIASES.items() if other not in AXIS_NAMES}


def read_tables(
    given: Mapping[str, Any], observers: Sequence[str] | None, settings: EvaluationSettings
) -> dict[str, System]:
    """From paths or DataFrames, by name: a system for each, or else one with all the readings."""
    opened = {name: _open(name, each, settings) for name, each in given.items()}
    tables = {name: each for name, each in opened.items() if isinstance(each, Table)}
    for name, table in [*tables.items()]:
        if "truth" in table and "reader" in table and "observer" in table:
            # An algorithm's rows were pasted in: they have other columns than the readers'.
            pasted = table.cells["reader"].is_null() & table.cells["observer"].is_not_null()
            if pasted.any() and not pasted.all():
                tables[name] = table.part(~pasted, (*REQUIRED, "reader"))
                tables[f"{name} observers"] = table.part(pasted, REQUIRED)
    books = {name: each for name, each in opened.items() if isinstance(each, Workbook)}
    truths = [each for each in tables.values() if "rating" not in each]
    marked = {name: x for name, x in tables.items() if "rating" in x and _has_marks(x)}
    studies = [name for name, x in tables.items() if "rating" in x and _has_readers(x)]
    if truths and not marked:
        raise InputError(f"{truths[0].path}: the header has no `rating` column")
    if not (books or marked or studies or settings.algorithm or len(tables) > len(given)):
        return {name: _system(name, x, given[name], observers) for name, x in tables.items()}

    if observers:
        raise InputError("`observers=` is not for a reader study: remove the others' rows")
    if len(mains := [*books, *studies]) > 1:
        raise InputError(
            f"{mains[0]} and {mains[1]} both hold readers: evaluate each alone, or make them one "
            "table. To join an algorithm, name it in `observer`, with no `reader` or `modality`"
        )
    rated = {name: x for name, x in tables.items() if "rating" in x and name not in marked}
    free = bool(marked) or any(book.paradigm == "FROC" for book in books.values())
    if free and (rated or any(book.paradigm != "FROC" for book in books.values())):
        raise InputError("marks cannot be joined to ratings of whole cases")
    if books and truths:
        raise InputError(f"{truths[0].path} is not needed, since the workbook has the truth")
    if not marked:
        settings.refuse(("radius", "ignore", "max_marks"), "tables of marks")
    parts = {
        name: Part(name, x.path, x.readings(), x.paradigm == "LROC", x.truth.notes)
        for name, x in books.items()
    }
    parts |= {name: Part(name, x.path, *read_ratings(x)) for name, x in rated.items()}
    if marked:
        known = next((book.truth for book in books.values()), None) or truth.Truth(truths)
        ignored = None
        if settings.ignore is not None:
            source = _sheets("ignore", settings.ignore, None)[""]
            ignored = Table(source, ("case", "x", "y"), truth.COLUMNS, ALIASES)
        scored = {
            k: marks_file.scored_marks(x, known, settings, ignored) for k, x in marked.items()
        }
        for name, table in marked.items():
            readings = marks_file.as_marks(table.path, scored[name], known)
            parts[name] = Part(name, table.path, readings, False, known.notes)
    main = parts.pop(mains[0] if mains else next(iter(parts)))
    study = joined(main, [*parts.values()], settings.algorithm or ())
    return {main.name: System(main.name, {}, study.localizes, readings=study)}


def _sheets(name: str, given: Any, sheet: str | None) -> dict[str, Source]:
    """The sheets of a JAFROC workbook; or else the one table, without a name."""
    if table_sources.is_frame(given):
        return {"": table_sources.of_frame(name, given)}
    found = table_sources.sheets(path := Path(given))
    if is_jafroc(found) and not sheet:
        return found
    if len(found) == 1 and not sheet:
        return {"": next(iter(found.values()))._replace(name=str(path))}
    return {"": table_sources.one_sheet(path, found, KNOWN[:-2], sheet, OF_RATINGS)}


def _open(name: str, given: Any, settings: EvaluationSettings) -> Table | Workbook:
    sheets = _sheets(name, given, settings.sheet)
    if not (source := sheets.get("")):
        return Workbook(str(given), sheets, settings)
    header = source.header(KNOWN, ALIASES)
    names = {*header.names} if header else set()
    if not (table := imrmc.open_imrmc(source)):
        if names and "rating" not in names and (names & {"lesion", "x"} or not names & {*WHOSE}):
            return Table(source, ("case",), truth.COLUMNS, ALIASES)
        if names & {"lesion", "x"} and "truth" not in names:
            return Table(source, ("case", "rating"), marks_file.COLUMNS, ALIASES)
        in_rows = "truth" not in names and "reader" in names
        required = ("case", "rating") if in_rows else REQUIRED
        table = Table(source, required, (*OPTIONAL, *WHOSE), OF_RATINGS, repeating=REPEATING)
    if "truth" not in table:
        imrmc.join_truth(table)
    if not _has_readers(table):
        table.set_aside(WHOSE)
    return table


def _has_marks(table: Table) -> bool:
    return "lesion" in table or "x" in table


def _has_readers(table: Table) -> bool:
    """Otherwise a `reader` or `modality` column only describes the observers."""
    whose = [key for key in WHOSE if key in table]
    if len(whose) != 1 or _has_marks(table):
        return bool(whose)
    cells = table.cells.select(key=whose[0], observer="observer" if "observer" in table else 0)
    pairs = pl.DataFrame([same_form(x.cast(pl.String)) for x in cells.unique()]).unique()
    return pairs["observer"].is_duplicated().any() or pairs["observer"].has_nulls()


def _system(name: str, table: Table, given: Any, observers: Sequence[str] | None) -> System:
    origin = id(given) if table_sources.is_frame(given) else Path(given).resolve()
    system = ratings_file.as_system(read_ratings(table), name, origin)
    held = {observer.lower(): observer for observer in system.observers}
    if unknown := [wanted for wanted in observers or () if wanted.lower() not in held]:
        raise InputError(
            f"{table.path} has no observer {unknown[0]!r}; it has {', '.join(held.values())}"
        )
    chosen = [held[wanted.lower()] for wanted in observers or held]
    return dataclasses.replace(system, observers={each: system.observers[each] for each in chosen})
