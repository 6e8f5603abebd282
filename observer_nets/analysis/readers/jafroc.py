"""JAFROC workbooks, old and new: a sheet of truth, one of false marks and one of lesions' marks."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from data_gen.errors import InputError
from data_gen.io.table_sources import Source
from data_gen.io.tables import ROW, Table
from observer_nets import roc
from observer_nets.analysis.readers.marks_file import as_marks, scored_marks
from observer_nets.analysis.readers.truth import GROUP, Truth
from observer_nets.analysis.settings import EvaluationSettings
from observer_nets.analysis.table_names import ALIASES, Who, same_form
from observer_nets.roc.readers.figures import needs_marks

SHEETS = {"truth": "Truth", "fp": "FP", "nl": "FP", "tp": "TP", "ll": "TP"}
COLUMNS = {
    "Truth": ("case", "lesion", "weight"),
    "FP": ("reader", "modality", "case", "rating"),
    "TP": ("reader", "modality", "case", "lesion", "rating"),
}
NEWER = ("reader", "modality", "paradigm")  # in Truth
PARADIGMS = ("ROC", "LROC", "FROC")
DESIGNS = ("FCTRL", "CROSSED", "SPLIT-PLOT", "SPLIT-PLOT-A", "SPLIT-PLOT-C")
SLIPS = 0.1  # the share of lesions or marks that may be a case's second by mistake
IF_FROC = "If the study is FROC, state that; or, with no paradigm, give `figure=` wafroc or hr_auc"


def is_jafroc(sheets: Mapping[str, Source]) -> bool:
    return len({SHEETS.get(name.strip().lower()) for name in sheets} - {None}) > 1


class Workbook:
    """`paradigm` says whether its readings are ratings (ROC, LROC) or marks (FROC)."""

    def __init__(
        self, path: str, sheets: Mapping[str, Source], settings: EvaluationSettings
    ) -> None:
        self.path, tables = path, {}
        for kind in COLUMNS:
            own = [x for name, x in sheets.items() if SHEETS.get(name.strip().lower()) == kind]
            if len(own) != 1:
                raise InputError(f"{path} needs one sheet each of Truth, FP (or NL) and TP (or LL)")
            tables[kind] = _table(own[0], kind)
        self.truth = truth = Truth([tables.pop("Truth")])
        self.tables = tables
        tables["TP"].refuse(
            same_form(tables["TP"].texts("lesion")) == "0",
            lambda _: "the lesion is 0, but a false mark belongs in the sheet FP",
        )
        titles: dict[tuple[str, ...], Who] = {}  # the two sheets may spell a name differently
        parts: dict[Who, list[pl.DataFrame]] = {}
        for kind, table in tables.items():
            for who, rows in scored_marks(table, truth, settings).items():
                who = titles.setdefault(tuple(same_form(pl.Series(who[:2]))), who)
                parts.setdefault(who, []).append(rows.with_columns(sheet=pl.lit(kind)))
        self.marked = {who: pl.concat(rows) for who, rows in parts.items()}
        lists = zip(*(truth.lists.get(key, ()) for key in ("modality", "reader")), strict=False)
        listed = {each for both in lists for each in itertools.product(*map(list, both))}
        for modality, reader in sorted(listed - titles.keys()):
            raise InputError(
                f"{truth.table.path} lists reader {reader!r} in {modality!r}, who has no row "
                "in the other sheets"
            )
        self.paradigm = self._stated() or self._inferred(settings.figure)

    def readings(self) -> dict[Who, list[Any]]:
        if self.paradigm == "FROC":
            return as_marks(self.path, self.marked, self.truth)
        return {who: [self._ratings(who, rows)] for who, rows in self.marked.items()}

    def _stated(self) -> str | None:
        if "paradigm" not in (table := self.truth.table):
            return None
        words = table.texts("paradigm", False).str.to_uppercase().str.replace_all("[ _]", "-")
        table.refuse(
            ~words.is_in([*PARADIGMS, *DESIGNS]),
            lambda row: (
                f"the paradigm {row['paradigm']!r} is none of {', '.join(PARADIGMS + DESIGNS)}"
            ),
        )
        stated = words.filter(words.is_in(PARADIGMS)).unique()
        if len(stated) > 1:
            raise InputError(f"{table.path} states two paradigms: {' and '.join(stated.sort())}")
        return stated.first()  # type: ignore[return-value]

    def _inferred(self, figure: str | None) -> str:
        """A few more rows may be slips, so only many show a free-response study. With one row for
        every case, it would give the same figures."""
        present, marked = self.truth.present, self.marked.values()
        lesions, rows = len(self.truth.lesions), sum(map(len, marked))
        answered = sum(x["case"].n_unique() for x in marked)
        distinct = sum(x.n_unique(["case", "lesion", "rating"]) for x in marked)
        several = max(1 - present.sum() / max(lesions, 1), 1 - answered / max(distinct, 1))
        if several > SLIPS or (figure and needs_marks(figure)):
            return "FROC"
        if lesions > present.sum():
            again = self.truth.lesions.filter(~pl.col("case").is_first_distinct())[ROW][0]
            raise InputError(
                f"{self.truth.table.path}, row {again}: this case has a second lesion, but no "
                f"paradigm is stated. {IF_FROC}"
            )
        wrong = any(
            present[x.filter(pl.col("lesion") < 0)["case"].to_numpy()].any() for x in marked
        )
        rated = "LROC" if wrong else "ROC"
        due = sum(self.truth.read_by(*who[:2]).sum() for who in self.marked)
        unmarked = due - answered
        if figure or not unmarked or rows > answered:  # a second row is refused, by its number
            return rated
        raise InputError(
            f"{self.path} states no paradigm, and {unmarked:,} readings of a case have no row. If "
            f"they are missing, give `figure=` {'alroc' if wrong else 'auc'}; if they were read "
            "and not marked, give `figure=` wafroc"
        )

    def _ratings(self, who: Who, rows: pl.DataFrame) -> roc.Ratings:
        truth, rows = self.truth, rows.sort("case", maintain_order=True)
        case, hit = rows["case"].to_numpy(), rows["lesion"].to_numpy() >= 0
        present = truth.present[case]
        for wrong, reason in (
            (~rows["case"].is_first_distinct(), f"has a second rating by {who}. {IF_FROC}"),
            (
                pl.Series(present & ~hit) & (self.paradigm == "ROC"),
                "has a lesion, so belongs in TP",
            ),
        ):
            for row in rows.filter(wrong).iter_rows(named=True):
                raise InputError(
                    f"{self.tables[row['sheet']].path}, row {row[ROW]}: in this {self.paradigm} "
                    f"study, case {truth.ids[row['case']]!r} {reason}"
                )
        lacking = truth.read_by(*who[:2]) & ~np.isin(np.arange(len(truth.ids)), case)
        # With no lists, the rows are all that says who was to read what.
        if truth.lists and self.paradigm == "LROC" and lacking.any():
            raise InputError(
                f"{self.path}: {who} has no row for case {truth.ids[int(lacking.argmax())]!r}. If "
                "nothing was seen, give it the lowest rating in FP; if it was not read, take the "
                "reader off its list in Truth"
            )
        rating, label = rows["rating"].to_numpy(), present.astype(int)
        try:
            return roc.Ratings(
                label,
                rating,
                hit.astype(int),
                rating,
                group=None if truth.group is None else truth.group[case],
                case=truth.ids.hash().to_numpy()[case],
            )
        except InputError as error:
            counts = f"{present.sum()} in TP and {(~present).sum()} in FP"
            raise InputError(f"{self.path}: {error} ({who} has {counts})") from None


def _table(source: Source, kind: str) -> Table:
    """Headings vary, so columns that they do not all name are read by position."""
    required: Sequence[str] = COLUMNS[kind]
    newer = NEWER * (kind == "Truth")
    header = source.header(required, ALIASES)
    wide = (row for row in source.rows() if sum(map(bool, row.names)) >= len(required))
    if not (header and {*required} <= {*header.names}) and (header := next(wide, None)):
        if header.names[len(required) - 1].replace(".", "").lstrip("_").isdigit():
            raise InputError(f"{source.name}, row {header.row}: the headings are missing")
        usual = (ALIASES.get(name.replace("_", ""), name) for name in header.names)
        for found, due in zip(usual, required, strict=False):
            if found in required and found != due:
                raise InputError(f"{source.name}: the columns must be {', '.join(required)}")
        filled = sum(map(bool, header.names))
        names = [*required, *newer][: filled if filled >= len(required) + 2 else len(required)]
        header = header._replace(names=names + header.names[len(names) :])
    return Table(source, required, (*newer, GROUP), header=header)
