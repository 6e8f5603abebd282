"""Users' tables, with every mistake traced to its row."""

import copy
from collections.abc import Callable, Collection
from pathlib import Path

import polars as pl

from data_gen.errors import InputError
from data_gen.io.table_sources import Aliases, Header, Source, one_sheet, sheets

ROW, SURPLUS = "row number", "surplus cells"


class Table:
    """The named columns of a table, as trimmed text; a DataFrame's numbers stay numbers. Rows that
    are wholly blank are left out.

    `names` lists all of the header, in lower case with _ for spaces, and `unused` gives the cells
    of each column that has a name and a value but was not asked for. A `header` that is given
    names the columns in place of the table's own. `repeating` columns are kept as categories,
    which in a long table saves most of the memory.
    """

    def __init__(
        self,
        source: Path | Source,
        required: Collection[str],
        optional: Collection[str] = (),
        aliases: Aliases | None = None,
        header: Header | None = None,
        repeating: Collection[str] = (),
    ) -> None:
        known = {*required, *optional}
        if isinstance(source, Path):
            source = one_sheet(source, sheets(source), known)
        self.path = path = source.name
        if not (header := header or source.header(known, aliases)):
            raise InputError(f"{path}: no header row names the columns {', '.join(required)}")
        row, self._separator, names, _ = header
        place = f"{path}, row {row}" if row > 0 else path
        for name in known:
            if names.count(name) > 1:
                raise InputError(f"{place}: two columns are named `{name}`")
        if missing := [name for name in required if name not in names]:
            raise InputError(f"{place}: the header has no `{missing[0]}` column")

        while not names[-1]:
            names.pop()
        self.names = [name for name in names if name]
        columns = [name if name in known else f"#{at}" for at, name in enumerate(names)]
        trimmed = pl.col(pl.String).str.strip_chars(' \t\u00a0"').replace("", None)
        cells = _cells(source, header, columns).with_columns(trimmed).with_row_index(ROW, row + 1)
        try:
            filled = cells.filter(pl.any_horizontal(pl.exclude(ROW).is_not_null()))
            labels = pl.selectors.by_name(*repeating, require_all=False) & pl.selectors.string()
            filled = filled.with_columns(labels.cast(pl.Categorical))
            self.cells = filled.with_columns(pl.col(SURPLUS).is_not_null()).collect(
                engine="streaming"
            )
        except pl.exceptions.PolarsError:
            raise InputError(f"{path}: a quotation mark in it is never closed") from None
        self.refuse(self.cells[SURPLUS], lambda _: "it has more cells than the header names")
        if self.cells.is_empty():
            raise InputError(f"{place}: there are no rows below the header")
        others = ((name, self.cells[columns[at]]) for at, name in enumerate(names) if name)
        self.unused = {n: c for n, c in others if n not in known and c.null_count() < len(c)}

    def __contains__(self, name: str) -> bool:
        return name in self.cells.columns

    def part(self, rows: pl.Series, keep: Collection[str] = ()) -> "Table":
        """Some of the rows, without the columns that they leave empty, but for those in `keep`."""
        part, cells = copy.copy(self), self.cells.filter(rows)
        part.cells = cells.select(x for x in cells if x.name in keep or x.null_count() < len(x))
        part.unused = {name: each.filter(rows) for name, each in self.unused.items()}
        return part

    def set_aside(self, names: Collection[str]) -> None:
        """Count these columns as unused after all."""
        self.unused |= {name: self.cells[name] for name in names if name in self}
        self.cells = self.cells.drop(names, strict=False)

    def refuse(self, wrong: pl.Series, explain: Callable[[dict[str, str]], str]) -> None:
        """Raise for the first row that is wrong, if any is."""
        if wrong.any():
            row = self.cells.filter(wrong).row(0, named=True)
            raise InputError(f"{self.path}, row {row[ROW]}: {explain(row)}")

    def texts(self, name: str, needed: pl.Series | bool = True) -> pl.Series:
        """Names that look the same are the same."""
        return self._filled(name, plain(self.cells[name].cast(pl.String)), needed)

    def coded(self, name: str, needed: pl.Series | bool = True) -> tuple[pl.Series, pl.Series]:
        """The distinct texts of a column, and each row's place among them. It suits long tables."""
        cells = self.cells[name]
        distinct = cells.drop_nulls().unique()
        texts = plain(
            distinct.fill_nan(None).cast(pl.String)
            if cells.dtype.is_float()
            else distinct.cast(pl.String)
        )
        distinct, texts = distinct.filter(texts.is_not_null()), texts.drop_nulls()
        numbers = pl.int_range(len(texts), dtype=pl.UInt32, eager=True)
        places = cells.replace_strict(distinct, numbers, default=None, return_dtype=pl.UInt32)
        return texts, self._filled(name, places, needed)

    def numbers(self, name: str, needed: pl.Series | bool = True) -> pl.Series:
        """With a decimal point or a decimal comma. Cells that are not needed may be empty."""
        texts = self._filled(name, self.cells[name], needed)
        texts = texts if texts.dtype.is_numeric() else texts.cast(pl.String)
        values = texts.cast(pl.Float64, strict=False)
        if self._separator != "," and texts.dtype == pl.String:  # where points mark thousands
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
        texts = self.cells[name].cast(pl.String)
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
        cells = self.cells[name].cast(pl.String)
        texts = cells.filter(cells.str.contains(r"^[-+−\d.,eE]+$"))
        commas = texts.filter(texts.str.contains(",", literal=True))
        like_thousands = commas.str.contains(r"^[-+−]?[1-9]\d{0,2},\d{3}$").all()
        if texts.str.contains(".", literal=True).any() or (
            like_thousands and len(commas) < len(texts)
        ):
            self.refuse(
                cells.is_in(commas.head(1).to_list()),
                lambda row: (
                    f"the comma in {row[name]!r} may mark decimals or thousands. Write all "
                    f"of `{name}` with decimal points, and without separators for thousands"
                ),
            )


def _cells(source: Source, header: Header, columns: list[str]) -> pl.LazyFrame:
    if isinstance(frame := source.content, pl.DataFrame):
        kept = (x if x.dtype.is_numeric() else _as_text(x) for x in frame.iter_columns())
        return pl.LazyFrame(dict(zip(columns, kept, strict=False))).with_columns(**{SURPLUS: None})
    return pl.scan_csv(
        frame,
        has_header=False,
        skip_lines=frame.count(b"\n", 0, header.end),
        separator=header.separator,
        schema=dict.fromkeys([*columns, SURPLUS], pl.String),
        missing_columns="insert",
        truncate_ragged_lines=True,
        raise_if_empty=False,
    )


def _as_text(cells: pl.Series) -> pl.Series:
    if cells.dtype.is_nested() or cells.dtype.is_object():
        return pl.Series(map(str, cells.to_list()))
    return cells.cast(pl.String)


def plain(texts: pl.Series) -> pl.Series:
    """In one Unicode form, with single ordinary spaces and nothing invisible."""
    if not texts.str.contains("[^!-~]").any():
        return texts
    visible = texts.str.replace_all(r"\p{Cf}", "").str.normalize("NFKC")
    spaced = visible.str.replace_all("\u2010", "-").str.replace_all(r"[\s\p{Cc}]+", " ")
    return spaced.str.strip_chars().replace("", None)
