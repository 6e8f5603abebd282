"""What a table of ratings may hold that would give a wrong figure, though every cell is valid.

Each check refuses the table, or else yields notes on how it was read.
"""

import re
from collections.abc import Iterator, Mapping

import numpy as np
import polars as pl

from data_gen.errors import InputError
from data_gen.io.tables import Table

NAMED = r"(.*_)?({})s?_?(id|name|no|nr|num|number|code|type|level|index|#)?"
# Names of columns that say whose ratings these are or of what, and which cases are related.
CONDITION = NAMED.format(
    "treatment|trt|modality|reader|rater|radiologist|observer|system|session|condition|arm|group|"
    "method|algorithm|model|network|protocol|recon|reconstruction|kernel|filter|dose|scanner|"
    "device|study|experiment|round|repeat|repetition|seed"
)
UNIT = NAMED.format("patient|pat|subject|participant|person|animal|mouse|cluster|scan|exam|series")
MISSING = ("", "na", "n/a", "#n/a", "nan", "null", "none", "-", ".", "?")
MOST_MISSING = 0.1  # of an observer's ratings of one class
NINES = (9.0, 99.0, 999.0, 9999.0, 99999.0)
MISSING_CODES = (-1.0, *NINES, *(-code for code in NINES))


def check_other_columns(
    path: str, others: Mapping[str, pl.Series], frame: pl.DataFrame, group: str, key: str
) -> Iterator[str]:
    """Pooling two treatments, or taking one patient's cases as independent, changes the answer.
    `key` is the column that tells conditions apart."""
    varying = {name: cells for name, cells in others.items() if cells.n_unique() > 1}
    unit = group if group in frame.columns else "case"
    for name, cells in varying.items():
        if not re.fullmatch(f"{UNIT}|{CONDITION}", name):
            continue
        rows = frame.with_columns(other=cells.cast(pl.String).str.to_lowercase())
        if re.fullmatch(UNIT, name) and _varies(rows.drop_nulls("other"), unit, "other"):
            raise InputError(
                f"{path}: cases with the same `{name}` are not independent. Name that column "
                f"`{group}`, so that the intervals allow for it; or remove it, if they are"
            )
        # With nearly a value for each case, it describes the cases and does not divide them.
        divides = re.fullmatch(CONDITION, name) and 2 * cells.n_unique() <= frame["case"].n_unique()
        if divides and _varies(rows, "other", "observer", pl.col("truth") > 0):
            raise InputError(
                f"{path}: the ratings differ in `{name}`, and would be pooled. To tell them apart, "
                f"name that column `{key}`, or join it to that one (as in old-low), or give "
                f"each its own table. If it marks related cases, name it `{group}`. To pool them, "
                "remove it"
            )
    if varying:
        yield f"These columns were not used: {', '.join(sorted(varying))}."


def _varies(rows: pl.DataFrame, column: str, *within: str | pl.Expr) -> bool:
    return rows.select((pl.col(column).n_unique().over(within) > 1).any()).item()


def unrated(table: Table) -> pl.Series:
    """Whether each row lacks its rating."""
    cells = table.cells["rating"]
    if cells.dtype.is_numeric():
        return cells.cast(pl.Float64).fill_nan(None).is_null()
    texts = cells.filter(cells.cast(pl.Float64, strict=False).fill_nan(None).is_null())
    spellings = texts.filter(texts.str.to_lowercase().is_in(MISSING)).unique()
    return cells.is_in(spellings.to_list()).fill_null(True)


def check_missing(table: Table, frame: pl.DataFrame, missing: pl.Series) -> Iterator[str]:
    """Many missing ratings are seldom missing by chance: they may be the hard cases."""
    if missing.any():
        share = pl.col("missing").mean().over("observer", pl.col("truth") > 0)
        table.refuse(
            frame.with_columns(missing=missing).select(share > MOST_MISSING).to_series() & missing,
            lambda row: (
                f"`rating` is {repr(row['rating']) if row['rating'] else 'empty'}, and over "
                f"{MOST_MISSING:.0%} of this observer's ratings of the class are missing. Fill "
                "them in (with the lowest rating, if nothing was seen). Leaving them out biases "
                "the figure, unless they were lost by chance: only then remove those cases, for "
                "every observer"
            ),
        )
        yield f"Rows without a rating were left out: {missing.sum():,} of {len(missing):,}."


def check_codes(table: Table, frame: pl.DataFrame) -> Iterator[str]:
    """Numbers that are codes for something other than what their column means."""
    truth, rating, present = frame["truth"], frame["rating"], frame["truth"] > 0
    location = frame.get_column("location", default=truth)
    # Locations are numbered without gaps, so one or two numbers beyond a gap are not locations.
    numbers = np.union1d(truth.filter(present).unique(), location.filter(location > 0).unique())
    beyond = numbers[numbers - numbers[:1] > np.arange(len(numbers))]
    if len(beyond) < min(3, len(numbers)):
        table.refuse(
            truth.is_in(beyond.tolist()),
            lambda row: (
                f"`truth` is {row['truth']}, and some lower numbers never occur. If it means "
                "unknown, remove the row. Otherwise number the locations 1, 2, 3, … without gaps"
            ),
        )
    refuse_rating_codes(table, rating)
    if "location" not in table:
        if truth.filter(present).n_unique() > 1:
            yield "There is no `location` column, so every `truth` above 0 only means a signal."
    elif truth.max() == 1:
        table.refuse(
            present & (location > 2),
            lambda row: (
                f"`location` is {row['location']}, but `truth` is only 0 or 1, and does not say "
                "where the signal is. Put the true location's number in `truth`; or put 1 in "
                "`location` for a correct choice, and 0 for a wrong one"
            ),
        )
        if (location.filter(present) != 1).any():
            yield "Since `truth` is 0 or 1, a `location` of 1 is correct, and 0 or 2 is wrong."
    else:
        table.refuse(
            frame.select(_counted_from_zero()).to_series(),
            lambda row: (
                f"`location` is {row['location']} where `truth` is {row['truth']}, and it seems to "
                "be counted from 0. Count both from 1"
            ),
        )


def refuse_rating_codes(table: Table, rating: pl.Series) -> None:
    """A usual code for no rating, if it is off the scale of the other ratings."""
    values = rating.to_numpy()
    coded = np.isin(values, MISSING_CODES)
    if not coded.any() or coded.all():
        return
    scale = values[~coded]
    low, high = scale.min(), scale.max()
    reach = max(high, -low)
    for code in np.unique(values[coded]) if low < high else ():
        if code == -1:  # but −1, 0, 1 is a scale
            stray = low >= 0 and not np.isin(scale, (0, 1)).all()
        elif abs(code) == 9:  # which a few ratings of a longer scale may reach
            stray = code < 0 <= low or (
                reach <= 5 and len(scale) >= 50 and (scale == scale.round()).all()
            )
        else:
            stray = code < 0 <= low or abs(code) > 5 * reach
        if stray:
            table.refuse(
                rating == code,
                lambda row: (
                    f"`rating` is {row['rating']}, off the scale of the others, {low:g} to "
                    f"{high:g}. If it means not rated, leave it empty. If it is a rating, add 10 "
                    "to them all"
                ),
            )


def _counted_from_zero() -> pl.Expr:
    """A 0 may also mean that nothing was chosen, but then the other choices match the truth."""
    truth, location = pl.col("truth"), pl.col("location")
    present, one_less = truth > 0, (truth > 0) & (location == truth - 1)
    shifted, right = (one_less & (truth > 1)).sum(), (present & (location == truth)).sum()
    never_last = (location.max() < truth.max()) & (present & (location == 0)).any()
    clearly = (location == 0).any() & (shifted > right + 3 * (shifted + right).sqrt())
    return one_less & ((never_last & (shifted >= right)) | clearly).over("observer")
