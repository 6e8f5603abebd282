"""What a table's columns are called, and whose ratings of which case each row holds."""

from typing import NamedTuple, TypeVar

import numpy as np
import polars as pl

from data_gen.io.tables import Table

# As iMRMC, RJafroc, MRMCaov and LUNA16 name them, without _ and spaces.
OTHER_NAMES = {
    "reader": "readerid",
    "modality": "modalityid treatment treatmentid",
    "case": "caseid seriesuid",
    "lesion": "lesionid",
    "rating": "score probability fprating nlrating tprating llrating",
    "diameter": "diametermm",
    "x": "coordx column",
    "y": "coordy row",
    "z": "coordz slice",
}
ALIASES = {other: name for name, others in OTHER_NAMES.items() for other in others.split()}
Texts = TypeVar("Texts", pl.Series, pl.Expr)


class Who(NamedTuple):
    """Each is empty if the table does not say."""

    modality: str
    name: str
    is_reader: bool  # named in `reader`, and not in `observer`

    def __str__(self) -> str:
        return repr(self.name or "observer") + f" in {self.modality!r}" * bool(self.modality)


def same_form(texts: Texts) -> Texts:
    """Ids and names are the same if they differ only in letter case, or as 7, 007 and 7.0 do."""
    return texts.str.to_lowercase().str.replace(r"^0*(\d+?)(\.0+)?$", "${1}")


def case_ids(table: Table) -> tuple[pl.Series, pl.Series]:
    """The distinct ids, numbers first and in their order, and each row's place among them."""
    texts, places = table.coded("case")
    forms = same_form(texts)
    ids = forms.unique().to_frame("id").sort(pl.col("id").cast(pl.Int64, strict=False), "id")["id"]
    return ids, places_in(ids, forms)[places]


def places_in(known: pl.Series, ids: pl.Series) -> pl.Series:
    """Null for an id that is not known."""
    numbers = pl.int_range(len(known), dtype=pl.UInt32, eager=True)
    return ids.replace_strict(known, numbers, default=None, return_dtype=pl.UInt32)


def rated_by(table: Table) -> tuple[list[Who], pl.Series]:
    """Everyone in the table, and each row's place among them. A row without a `reader` may name an
    `observer`, and then needs no modality."""
    unnamed = table.cells["reader"].is_null() if "reader" in table else True
    named = table.cells["observer"].is_null() if "observer" in table else True
    readers, reader = _titles(table, "reader", named)
    observers, observer = _titles(table, "observer", unnamed)
    modalities, modality = _titles(table, "modality", ~unnamed if "reader" in table else True)  # type: ignore[arg-type]
    names = readers + observers[1:]
    name = np.where((reader > 0) | (observer == 0), reader, observer + len(readers) - 1)
    codes = pl.Series(modality.astype(np.int64) * len(names) + name)
    distinct = codes.unique().sort()
    pairs = (divmod(code, len(names)) for code in distinct)
    everyone = [Who(modalities[m], names[n], 0 < n < len(readers)) for m, n in pairs]
    return everyone, distinct.search_sorted(codes)


def _titles(table: Table, column: str, needed: pl.Series | bool) -> tuple[list[str], np.ndarray]:
    """A column's names, each in its commonest spelling, after an empty one; and each row's."""
    if column not in table:
        return [""], np.zeros(len(table.cells), np.int32)
    texts, places = table.coded(column, needed)
    rows = places.fill_null(len(texts)).to_numpy()
    counts, forms = np.bincount(rows, minlength=len(texts)), same_form(texts).to_list()
    spellings = sorted(zip(counts, texts, forms, strict=False))
    titles = {form: text for _, text, form in spellings}
    numbers = {form: number for number, form in enumerate(titles, 1)}
    return ["", *titles.values()], np.array([*map(numbers.get, forms), 0], np.int32)[rows]
