"""iMRMC's layout, in which the truth of a case is a row like those of its ratings."""

import re

import polars as pl

from data_gen.errors import InputError
from data_gen.io.table_sources import SEPARATORS, Header, Source
from data_gen.io.tables import ROW, Table
from observer_nets.analysis.table_names import case_ids

COLUMNS = ("reader", "case", "modality", "rating")
BEGINNING = re.compile(rb"^\W*BEGIN\W+DATA\W*?\n", re.IGNORECASE | re.MULTILINE)
FRONT_WITHIN = 100_000  # bytes


def open_imrmc(source: Source) -> Table | None:
    """The rows below the line `BEGIN DATA:`, if there is such a line."""
    data = source.content
    if not (isinstance(data, bytes) and (begin := BEGINNING.search(data, 0, FRONT_WITHIN))):
        return None
    end = begin.end()
    separator = max(SEPARATORS, key=lambda each: data.count(each.encode(), end, end + 1000))
    header = Header(data.count(b"\n", 0, end), separator, [*COLUMNS], end)
    return Table(source, COLUMNS, header=header, repeating=COLUMNS[:3])


def is_truth(table: Table) -> pl.Series:
    return table.texts("reader").str.to_lowercase().is_in(["-1", "-1.0", "truth"])


def join_truth(table: Table) -> None:
    """Turn the rows of truth into a column."""
    stated, (_, case) = is_truth(table), case_ids(table)
    if not stated.any():
        raise InputError(
            f"{table.path} has no `truth` column, and no row whose reader is `truth` or -1"
        )
    texts = table.cells["rating"].cast(pl.String).str.replace(",", ".", literal=True)
    truth = texts.cast(pl.Float64, strict=False)
    table.refuse(
        stated & ~truth.is_in([0.0, 1.0]).fill_null(False),
        lambda row: f"the truth of case {row['case']!r} is {row['rating']!r}, and must be 0 or 1",
    )
    rows = table.cells.select(ROW).with_columns(case=case, truth=pl.when(stated).then(truth))
    given = pl.col("truth").is_not_null()
    rows = rows.with_columns(
        truth=pl.col("truth").max().over("case"), first=pl.col(ROW).filter(given).min().over("case")
    )
    table.refuse(
        again := stated & (rows["first"] != rows[ROW]),
        lambda row: (
            f"case {row['case']!r} has its truth in row {rows['first'].filter(again)[0]} too"
        ),
    )
    table.refuse(rows["truth"].is_null(), lambda row: f"case {row['case']!r} has no row of truth")
    if stated.all():
        raise InputError(f"{table.path} has rows of truth, but no ratings")
    table.cells = table.cells.with_columns(truth=rows["truth"].cast(pl.Int8)).filter(~stated)
    table.unused = {name: cells.filter(~stated) for name, cells in table.unused.items()}
