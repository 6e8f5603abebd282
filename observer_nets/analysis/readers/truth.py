"""The truth of a free-response study: its cases, their lesions, and who was to read them."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from data_gen.errors import InputError
from data_gen.io.tables import ROW, Table
from observer_nets.analysis.ratings_file import EXTRA
from observer_nets.analysis.table_checks import check_other_columns
from observer_nets.analysis.table_names import case_ids, places_in, same_form

AXES, GROUP = ("x", "y", "z"), EXTRA["group"]
LISTS = ("modality", "reader")
COLUMNS = ("lesion", "weight", "truth", "radius", "diameter", GROUP, *AXES, *LISTS)
WEIGHTS_WITHIN = 0.0101  # of 1, so that three of 0.33 will do
UNKNOWN_DIAMETER = 10  # what LUNA16 means by −1


def has_lesions(table: Table) -> bool:
    return "lesion" in table or "x" in table


class Truth:
    """From one table of lesions, and any tables that list more cases. Cases are in the order of
    their ids, and `rows` has the case of each row of lesions."""

    def __init__(self, tables: Sequence[Table]) -> None:
        self.table = table = _one_of_lesions(tables)
        self.notes: list[str] = []
        self._cleared: dict[tuple[str, ...], list[int]] = {}
        self.ids = pl.concat([case_ids(each)[0] for each in tables]).unique().sort()
        self.axes = [axis for axis in AXES if axis in table]
        if "lesion" in table:
            lesion = same_form(table.texts("lesion")).replace("0", None)
        else:  # a lesion is then known by its place
            place = pl.concat_str(self.axes, separator=",", ignore_nulls=True).replace("", None)
            lesion = table.cells.select(place).to_series()
        weight = table.numbers("weight", False) if "weight" in table else None
        self.rows = table.cells.select(ROW).with_columns(
            case=self.cases(table), lesion=lesion, weight=weight
        )
        self.is_lesion = lesion.is_not_null() & self._firsts()
        self.lesions = self.rows.filter(self.is_lesion)
        self.lesion_case = self.lesions["case"].to_numpy().astype(np.intp)
        self.present = np.bincount(self.lesion_case, minlength=len(self.ids)) > 0
        self.weight = self._weights()
        self.group: np.ndarray | None = None
        for each in tables:
            _refuse_remarks(each)
            self.take_facts(each, each.cells.select(ROW).with_columns(observer=0))
        self.lists = {key: self._listed(key) for key in LISTS if key in table}

    def cases(self, table: Table) -> pl.Series:
        """Each row's place among the cases."""
        ids, case = case_ids(table)
        places = places_in(self.ids, ids)[case]
        table.refuse(
            places.is_null(),
            lambda row: (
                f"case {row['case']!r} is not in the truth, {self.table.path}. A case without "
                "lesions needs a row too, there or in a table of all cases"
            ),
        )
        return places

    def take_facts(self, table: Table, frame: pl.DataFrame) -> None:
        """Whatever else a table says of the cases: it is used, or else must not matter."""
        case = self.cases(table)
        frame = frame.with_columns(case=case, truth=self.present[case.to_numpy()].astype(int))
        if "truth" in table:
            table.refuse(
                (table.counts("truth") > 0) != (frame["truth"] > 0),
                lambda row: f"case {row['case']!r} has truth {row['truth']}, unlike its lesions",
            )
        if GROUP in table:
            group = same_form(table.texts(GROUP)).hash().to_numpy()
            earlier, at = np.arange(len(self.ids), dtype=np.uint64), case.to_numpy()
            self.group = earlier if self.group is None else self.group
            self.group[at] = np.where(self.group[at] == earlier[at], group, self.group[at])
            table.refuse(
                pl.Series(self.group[at] != group),
                lambda row: f"case {row['case']!r} is in two groups",
            )
        if self.group is not None:
            frame = frame.with_columns(**{GROUP: self.group[case.to_numpy()]})
        self.notes += check_other_columns(table.path, table.unused, frame, GROUP, "modality")

    def read_by(self, modality: str, reader: str) -> np.ndarray:
        """Which cases the truth lists for them. What is not named, or has no list, is no limit."""
        rows = np.ones(len(self.rows), bool)
        for key, name in zip(LISTS, same_form(pl.Series([modality, reader])), strict=True):
            if name and key in self.lists:
                rows &= self.lists[key].list.contains(name).to_numpy()
        read = np.full(len(self.ids), bool(rows.all()))
        read[self.rows["case"].to_numpy()[rows]] = True
        return read

    def cleared_by(self, modality: str, reader: str) -> list[int]:
        """The cases for which they have a row that is no mark. Tables of marks add to it."""
        return self._cleared.setdefault(tuple(same_form(pl.Series([modality, reader]))), [])

    def _listed(self, key: str) -> pl.Series:
        names = self.table.texts(key).str.strip_chars("()[] ").str.replace_all(";", ",")
        each = pl.element().str.strip_chars(" '\"")
        return names.str.split(",").list.eval(same_form(each).filter(each != ""))

    def _firsts(self) -> pl.Series:
        """A lesion may be listed again, but only for other readers or another modality."""
        table, lesion = self.table, pl.col("lesion")
        lists = {key: table.cells[key] for key in LISTS if key in table}
        checks = self.rows.with_columns(**lists).select(
            mixed=(lesion.is_null() != lesion.first().is_null()).over("case"),
            again=~pl.struct("case", "lesion", *lists).is_first_distinct() & lesion.is_not_null(),
            first=pl.struct("case", "lesion").is_first_distinct(),
        )
        table.refuse(
            checks["mixed"],
            lambda row: f"case {row['case']!r} has two truths: a row with a lesion and one without",
        )
        table.refuse(
            checks["again"], lambda row: f"this lesion of case {row['case']!r} is repeated"
        )
        return checks["first"]

    def _weights(self) -> np.ndarray:
        """Those of a case are equal if they are all 0 or empty."""
        weight = self.rows["weight"].cast(pl.Float64).fill_null(0) * self.is_lesion
        self.table.refuse(weight < 0, lambda row: f"`weight` is {row['weight']}, below 0")
        total = self.rows.select(pl.lit(weight).alias("weight"), "case").select(
            pl.col("weight").sum().over("case")
        )["weight"]
        self.table.refuse(
            wrong := (total != 0) & ((total - 1).abs() > WEIGHTS_WITHIN),
            lambda row: (
                f"the weights of case {row['case']!r} sum to {total.filter(wrong)[0]:g}. They must "
                "sum to 1, or all be 0 for equal weights"
            ),
        )
        return np.where(total == 0, 1.0, weight)[self.is_lesion.to_numpy()]


def _refuse_remarks(table: Table) -> None:
    """A row of units or of totals would pass for one more case."""
    ids = table.texts("case")
    numbered = ids.str.contains(r"^[\d.]+$")
    table.refuse(
        ~ids.str.contains(r"\w") | (~numbered & (9 <= numbered.sum() == len(ids) - 1)),
        lambda row: f"{row['case']!r} is not like the other cases' ids. If it is none, remove it",
    )


def _one_of_lesions(tables: Sequence[Table]) -> Table:
    if len(found := [table for table in tables if has_lesions(table)]) > 1:
        raise InputError(
            f"both {found[0].path} and {found[1].path} list lesions. Findings that count neither "
            "way go in `ignore=`"
        )
    if not found:
        raise InputError(
            "marks need their truth: give a second table, of `case` and `lesion` (0 for none), or "
            "of `case` and the lesions' coordinates"
        )
    return found[0]


def positions(table: Table, axes: Sequence[str], rows: pl.Series) -> np.ndarray:
    if (own := [axis for axis in AXES if axis in table]) != list(axes) or len(own) < 2:
        raise InputError(
            f"{table.path} has the coordinates [{', '.join(own)}], and the lesions have "
            f"[{', '.join(axes)}]. Both need `x` and `y`, and both or neither `z`"
        )
    values = pl.DataFrame([table.numbers(axis, rows) for axis in axes])
    endless = values.select(pl.any_horizontal(pl.all().is_infinite())).to_series()
    table.refuse(endless & rows, lambda _: "a coordinate is infinite")
    return values.filter(rows).to_numpy()


def radii(table: Table, rows: pl.Series, radius: float | None) -> np.ndarray | float:
    """The one that is given, or else each finding's own."""
    if radius is not None:
        return radius
    if not (column := next((x for x in ("radius", "diameter") if x in table), None)):
        raise InputError(f"{table.path} has no `radius` or `diameter` column: give `radius=`")
    size = table.numbers(column, rows)
    size = size if column == "radius" else size.replace(-1, UNKNOWN_DIAMETER) / 2
    table.refuse(
        (size <= 0) & rows, lambda row: f"`{column}` is {row[column]}, and must be above 0"
    )
    return size.filter(rows).to_numpy()
