"""Users' tables, as text or a workbook, with every mistake traced to its row."""

import csv
import io
import json
import re
import unicodedata
from collections.abc import Callable, Collection
from pathlib import Path

import polars as pl

from data_gen.errors import InputError

WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
SEPARATORS = ",;\t|"
HEADER_WITHIN = 50  # rows
INVISIBLE = re.compile("[\u00ad\u200b-\u200f\u2060\ufeff]")
ROW, SURPLUS = "row number", "surplus cells"


class Table:
    """The named columns of a file, as trimmed text. Rows that are wholly blank are left out.

    `names` lists all of the header, in lower case with _ for spaces, and `unused` gives the cells
    of each column that has a name and a value but was not asked for.
    """

    def __init__(
        self,
        path: Path,
        required: Collection[str],
        optional: Collection[str] = (),
        sheet: str | None = None,
    ) -> None:
        self.path, self._known = path, {*required, *optional}
        text = self._sheet(sheet) if path.suffix.lower() in WORKBOOKS else self._text()
        found = self._header(text)
        if not found:
            raise InputError(f"{path}: no header row names the columns {', '.join(required)}")
        row, separator, names, start = found
        for name in self._known:
            if names.count(name) > 1:
                raise InputError(f"{path}, row {row}: two columns are named `{name}`")
        if missing := [name for name in required if name not in names]:
            raise InputError(f"{path}, row {row}: the header has no `{missing[0]}` column")

        while not names[-1]:
            names.pop()
        self.names, self._separator = [name for name in names if name], separator
        columns = [name if name in self._known else f"#{at}" for at, name in enumerate(names)]
        try:
            cells = pl.read_csv(
                (separator.join([*columns, SURPLUS]) + "\n" + text[start:]).encode(),
                separator=separator,
                infer_schema=False,
                truncate_ragged_lines=True,
            )
        except pl.exceptions.PolarsError:
            raise InputError(f"{path}: a quotation mark in it is never closed") from None
        cells = cells.select(pl.all().str.strip_chars(' \t\u00a0"').replace("", None))
        filled = pl.any_horizontal(pl.exclude(ROW).is_not_null())
        self.cells = cells.with_row_index(ROW, row + 1).filter(filled)
        self.refuse(
            self.cells[SURPLUS].is_not_null(), lambda _: "it has more cells than the header names"
        )
        if self.cells.is_empty():
            raise InputError(f"{path}: there are no rows below the header, in row {row}")
        others = ((name, self.cells[columns[at]]) for at, name in enumerate(names) if name)
        self.unused = {n: c for n, c in others if n not in self._known and c.null_count() < len(c)}

    def __contains__(self, name: str) -> bool:
        return name in self.cells.columns

    def refuse(self, wrong: pl.Series, explain: Callable[[dict[str, str]], str]) -> None:
        """Raise for the first row that is wrong, if any is."""
        if wrong.any():
            row = self.cells.filter(wrong).row(0, named=True)
            raise InputError(f"{self.path}, row {row[ROW]}: {explain(row)}")

    def texts(self, name: str, needed: pl.Series | bool = True) -> pl.Series:
        """Names that look the same are the same."""
        return self._filled(name, plain(self.cells[name]), needed)

    def numbers(self, name: str, needed: pl.Series | bool = True) -> pl.Series:
        """With a decimal point or a decimal comma. Cells that are not needed may be empty."""
        texts = self._filled(name, self.cells[name], needed)
        values = texts.cast(pl.Float64, strict=False)
        if self._separator != ",":  # as in countries whose points mark thousands
            self._refuse_ambiguous_points(name, values)
        if values.null_count() > texts.null_count():
            self._refuse_ambiguous_commas(name)
            cleaned = texts.str.to_lowercase().replace({"true": "1", "false": "0"})
            values = cleaned.str.replace_many([",", "−"], [".", "-"]).cast(pl.Float64, strict=False)
        wrong = texts.is_not_null() & (values.is_null() | values.is_nan())
        self.refuse(wrong, lambda row: f"`{name}` is {row[name]!r}, which is not a number")
        return values

    def counts(self, name: str, needed: pl.Series | bool = True) -> pl.Series:
        values = self.numbers(name, needed)
        wrong = (values != values.round()) | ~values.is_between(0, 2**31 - 1)
        self.refuse(wrong, lambda row: f"`{name}` is {row[name]!r}, and must be 0, 1, 2, …")
        return values.cast(pl.Int64)

    def _filled(self, name: str, cells: pl.Series, needed: pl.Series | bool) -> pl.Series:
        self.refuse(cells.is_null() & needed, lambda _: f"`{name}` is empty")
        return cells

    def _refuse_ambiguous_points(self, name: str, values: pl.Series) -> None:
        texts = self.cells[name]
        points = texts.str.contains(".", literal=True)
        small = values.filter(~points).abs()  # a number over 999 would show that none is grouped
        if (
            small.sum()
            and (small < 1000).all()
            and texts.filter(points).str.contains(r"^[-+−]?[1-9]\d{0,2}\.\d{3}$").all()
        ):
            self.refuse(
                points,
                lambda row: (
                    f"the point in {row[name]!r} may mark decimals or thousands. Write all of "
                    f"`{name}` with the same number of decimals, and without separators for "
                    "thousands"
                ),
            )

    def _refuse_ambiguous_commas(self, name: str) -> None:
        texts = self.cells[name].filter(self.cells[name].str.contains(r"^[-+−\d.,eE]+$"))
        commas = texts.filter(texts.str.contains(",", literal=True))
        like_thousands = commas.str.contains(r"^[-+−]?[1-9]\d{0,2},\d{3}$").all()
        if texts.str.contains(".", literal=True).any() or (
            like_thousands and len(commas) < len(texts)
        ):
            self.refuse(
                self.cells[name].is_in(commas.head(1).to_list()),
                lambda row: (
                    f"the comma in {row[name]!r} may mark decimals or thousands. Write all "
                    f"of `{name}` with decimal points, and without separators for thousands"
                ),
            )

    def _header(self, text: str) -> tuple[int, str, list[str], int] | None:
        """The row that names the most columns: its number, separator and names, and its end."""
        candidates = [
            (row, separator, _names(line[0], separator), line.end())
            for row, line in zip(
                range(1, HEADER_WITHIN + 1), re.finditer(".*\n", text), strict=False
            )
            for separator in SEPARATORS
        ]
        best = max(candidates, key=lambda each: len(self._known & set(each[2])), default=None)
        return best if best and self._known & set(best[2]) else None

    def _text(self) -> str:
        """Only names can be affected by an 8-bit encoding, and escaping keeps them distinct."""
        data = self.path.read_bytes()
        text = data.decode(json.detect_encoding(data), "backslashreplace")  # UTF-8, 16 or 32
        text = text.replace("\\xa0", " ")  # the non-breaking space of 8-bit encodings
        return text.replace("\r\n", "\n").replace("\r", "\n") + "\n"

    def _sheet(self, wanted: str | None) -> str:
        """The one sheet that has the header, as text."""
        from python_calamine import CalamineError, CalamineWorkbook

        sheets = {}
        try:
            book = CalamineWorkbook.from_path(self.path)
            for name in [wanted] if wanted else book.sheet_names:
                sheet = book.get_sheet_by_name(name, load_merged_cells=False)
                rows = sheet.to_python(skip_empty_area=False)
                csv.writer(text := io.StringIO(), lineterminator="\n").writerows(
                    [repr(c).removesuffix(".0") if isinstance(c, float) else c for c in row]
                    for row in rows
                )
                if self._header(text.getvalue()):
                    sheets[name] = text.getvalue()
        except CalamineError as error:
            raise InputError(f"cannot read {self.path}: {error}") from None
        if len(sheets) > 1:
            raise InputError(
                f"{self.path} has a table in each of {', '.join(sheets)}: add `sheet=`"
            )
        return next(iter(sheets.values()), "")


def plain(texts: pl.Series) -> pl.Series:
    """In one Unicode form, with single ordinary spaces and nothing invisible."""
    if not texts.str.contains("[^!-~]").any():
        return texts
    visible = texts.str.replace_all(r"\p{Cf}", "").str.normalize("NFKC")
    spaced = visible.str.replace_all("\u2010", "-").str.replace_all(r"[\s\p{Cc}]+", " ")
    return spaced.str.strip_chars().replace("", None)


def _names(line: str, separator: str) -> list[str]:
    cells = next(csv.reader([line[:100_000]], delimiter=separator, skipinitialspace=True), [])
    cells = [INVISIBLE.sub("", unicodedata.normalize("NFKC", cell)) for cell in cells]
    return [re.sub(r"[\s-]+", "_", cell.strip().lstrip("# ").lower()) for cell in cells]
