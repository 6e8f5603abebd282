"""Where a table comes from: a text file, a sheet of a workbook, or a DataFrame."""

import csv
import gzip
import io
import json
import re
import unicodedata
import zlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from data_gen.errors import InputError

WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
SEPARATORS = ",;\t|"
HEADER_WITHIN = 50  # rows
INVISIBLE = re.compile("[\u00ad\u200b-\u200f\u2060\ufeff]")
Aliases = Mapping[str, str]  # other names of columns, used where the usual name is not there


class Header(NamedTuple):
    row: int
    separator: str
    names: list[str]  # in lower case, with _ for spaces
    end: int  # in the text


class Source(NamedTuple):
    name: str  # as messages give it
    content: bytes | pl.DataFrame  # as UTF-8, in lines that end with \n
    first_row: int = 1

    def rows(self) -> Iterator[Header]:
        """Each way in which one of the first rows could be the header."""
        if isinstance(self.content, pl.DataFrame):
            yield Header(-1, ",", _names(self.content.columns), 0)  # so that rows count from 0
            return
        lines = re.finditer(b".*\n", self.content)
        for row, line in zip(range(HEADER_WITHIN), lines, strict=False):
            text = line[0][:100_000].decode(errors="ignore")
            for separator in SEPARATORS:
                cells = csv.reader([text], delimiter=separator, skipinitialspace=True)
                yield Header(self.first_row + row, separator, _names(next(cells, [])), line.end())

    def header(self, known: Collection[str], aliases: Aliases | None = None) -> Header | None:
        """The row that names the most of these columns."""
        rows = (row._replace(names=_usual(row.names, aliases or {})) for row in self.rows())
        best = max(rows, key=lambda row: len({*known} & {*row.names}), default=None)
        return best if best and {*known} & {*best.names} else None


def is_frame(thing: object) -> bool:
    return isinstance(thing, pl.DataFrame) or hasattr(thing, "to_csv")


def of_frame(name: str, frame: Any) -> Source:
    """Of polars, or of pandas, whose columns polars could not take without another library."""
    if isinstance(frame, pl.DataFrame):
        return Source(name, frame)
    return Source(
        name, frame.to_csv(index=any(frame.index.names), lineterminator="\n").encode(), -1
    )


def sheets(path: Path) -> dict[str, Source]:
    """Those of a workbook, by name. Any other file is one sheet without a name."""
    if path.suffix.lower() not in WORKBOOKS:
        return {"": Source(str(path), _text(path))}
    from python_calamine import CalamineError, CalamineWorkbook

    found = {}
    try:
        book = CalamineWorkbook.from_path(path)
        for name in book.sheet_names:
            sheet = book.get_sheet_by_name(name, load_merged_cells=False)
            csv.writer(text := io.StringIO(), lineterminator="\n").writerows(
                [repr(c).removesuffix(".0") if isinstance(c, float) else c for c in row]
                for row in sheet.to_python(skip_empty_area=False)
            )
            found[name] = Source(f"{path}, sheet {name}", text.getvalue().encode())
    except CalamineError as error:
        raise InputError(f"cannot read {path}: {error}") from None
    return found


def one_sheet(
    path: Path,
    found: Mapping[str, Source],
    known: Collection[str],
    wanted: str | None = None,
    aliases: Aliases | None = None,
) -> Source:
    """The one that is wanted, or else the one that has a header with any of these columns."""
    if wanted and "" not in found:
        if wanted not in found:
            raise InputError(f"{path} has no sheet {wanted!r}; it has {', '.join(found)}")
        return found[wanted]
    tables = {name: source for name, source in found.items() if source.header(known, aliases)}
    if len(tables) > 1:
        raise InputError(f"{path} has a table in each of {', '.join(tables)}: add `sheet=`")
    return next(iter(tables.values()), Source("", b""))._replace(name=str(path))


def _text(path: Path) -> bytes:
    """Only names can be affected by an 8-bit encoding, and escaping keeps them distinct."""
    try:
        data = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"cannot read {path}: {error}") from None
    encoding = json.detect_encoding(data)  # UTF-8, 16 or 32
    if encoding != "utf-8" or not data.isascii():
        data = data.decode(encoding, "backslashreplace").encode()
    if b"\\" in data:  # one byte is found far sooner than several
        data = data.replace(b"\\xa0", b" ")  # the non-breaking space of 8-bit encodings
    if b"\r" in data:
        data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return data if data.endswith(b"\n") else data + b"\n"


def _names(cells: Sequence[str]) -> list[str]:
    cells = [INVISIBLE.sub("", unicodedata.normalize("NFKC", cell)) for cell in cells]
    return [re.sub(r"[\s-]+", "_", cell.strip().lstrip("# ").lower()) for cell in cells]


def _usual(names: list[str], aliases: Aliases) -> list[str]:
    meant = (aliases.get(name.replace("_", ""), name) for name in names)
    return [own if usual in names else usual for own, usual in zip(names, meant, strict=True)]
