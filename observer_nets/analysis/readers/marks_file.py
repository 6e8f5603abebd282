"""Tables of free-response marks, already scored or with coordinates."""

import itertools
from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl
from scipy.special import gammaln

from data_gen.errors import InputError
from data_gen.io.tables import ROW, Table
from observer_nets import roc
from observer_nets.analysis import table_checks
from observer_nets.analysis.readers.truth import AXES, GROUP, Truth, positions, radii
from observer_nets.analysis.settings import EvaluationSettings
from observer_nets.analysis.table_names import Who, case_ids, places_in, rated_by, same_form
from observer_nets.roc.marks import FALSE_MARK

COLUMNS = ("reader", "modality", "observer", "lesion", "truth", GROUP, *AXES)
IGNORED = -2
STRAY_BELOW = 10  # times fewer marks than is usual
EXPECTED_IN_COMMON = 5  # marked cases. If two readings have none, they hardly read the same ones
LEAST_HIT = 0.25  # of the marked cases with lesions, in a poor reading
SHORTEST_STRETCH = 5
BY_CHANCE = 1e-5  # below which a stretch of cases without a row was not just unmarked


def scored_marks(
    table: Table, truth: Truth, settings: EvaluationSettings, ignored: Table | None = None
) -> dict[Who, pl.DataFrame]:
    """Each reading's marks: their row, `case`, `rating` and `lesion`, which is −1 if false."""
    everyone, observer = rated_by(table)
    frame = table.cells.select(ROW).with_columns(observer=observer, case=truth.cases(table))
    truth.take_facts(table, frame)
    for number, who in enumerate(everyone):
        listed = truth.read_by(*_names(who))[frame["case"].to_numpy()]
        table.refuse(
            (observer == number) & pl.Series(~listed),
            lambda row, who=who: f"{truth.table.path} does not list case {row['case']!r} for {who}",  # type: ignore[misc]
        )
    every_row = frame
    if (unrated := table_checks.unrated(table)).any():
        place = "x" if "x" in table else "lesion" if "lesion" in table else "case"
        empty = same_form(table.texts(place, False)).fill_null("")
        table.refuse(
            unrated & ~empty.is_in(["", "0"] if place == "lesion" else [""]),
            lambda _: "this mark has no rating. If nothing was marked or read, remove the row",
        )
        truth.notes.append(f"Rows without a rating are taken as no mark: {unrated.sum():,}.")
        table.cells, frame = table.cells.filter(~unrated), frame.filter(~unrated)
    frame = frame.with_columns(rating=table.numbers("rating"))
    table_checks.refuse_rating_codes(table, frame["rating"])
    if "x" in table and not ("lesion" in table and settings.radius is None):
        lesion = _matched(table, frame["case"], truth, settings.radius, ignored)
        _refuse_other_units(table.path, everyone, frame.with_columns(lesion=lesion), truth)
    elif settings.radius is not None or ignored:
        raise InputError(
            f"`radius=` and `ignore=` need coordinates, which {table.path} does not use"
        )
    else:
        lesion = _named(table, frame["case"], truth)
    frame = frame.with_columns(lesion=lesion).filter(pl.col("rating") > -np.inf)
    blank = every_row.join(frame, on=ROW, how="anti")
    for at, cases in blank.group_by("observer").agg("case").rows():
        truth.cleared_by(*everyone[at][:2]).extend(cases)
    if most := settings.max_marks:  # of marks that tie across the limit, none is kept
        rank = pl.col("rating").rank("max", descending=True).over("observer", "case")
        frame = frame.filter(rank <= most)
    hits = frame.filter(pl.col("lesion") >= 0)
    again = hits.filter(~pl.struct("observer", "lesion").is_first_distinct())
    if "reader" in table and "x" not in table and len(again) > max(10, len(hits) / 4):
        raise InputError(
            f"{table.path}, row {again[ROW][0]}: this reader marks this lesion again, as in "
            f"{len(again) - 1:,} more rows. Tell readings apart by `modality`, or keep the highest"
        )
    for count, what in (
        (len(again), "lesions that have a higher one"),
        ((frame["lesion"] == IGNORED).sum(), "ignored findings"),
    ):
        truth.notes += [f"Marks on {what} count neither way: {count:,}."] * (count > 0)
    kept = frame.filter(pl.col("lesion") != IGNORED)
    return {who: kept.filter(pl.col("observer") == at) for at, who in enumerate(everyone)}


def _names(who: Who) -> tuple[str, str]:
    """As the truth's lists are asked: they say nothing of an algorithm that is joined."""
    return (who.modality, who.name) if who.is_reader else ("", "")


def _named(table: Table, case: pl.Series, truth: Truth) -> pl.Series:
    if "lesion" not in table:  # a sheet of false marks
        return pl.repeat(FALSE_MARK, len(case), dtype=pl.Int64, eager=True)
    if "lesion" not in truth.table:
        raise InputError(
            f"{table.path} names lesions, but {truth.table.path} has no `lesion` column"
        )
    lesion = same_form(table.texts("lesion"))
    known = truth.lesions["case"].cast(pl.String) + " " + truth.lesions["lesion"]
    places = places_in(known, case.cast(pl.String) + " " + lesion)
    table.refuse(
        places.is_null() & (lesion != "0"),
        lambda row: f"case {row['case']!r} has no lesion {row['lesion']!r} in {truth.table.path}",
    )
    return places.cast(pl.Int64).fill_null(FALSE_MARK)


def _matched(
    table: Table, case: pl.Series, truth: Truth, radius: float | None, ignored: Table | None
) -> pl.Series:
    marks = case.to_numpy(), positions(table, truth.axes, case.is_not_null())

    def hits(findings: Table, cases: np.ndarray, rows: pl.Series) -> np.ndarray:
        places = positions(findings, truth.axes, rows)
        return roc.match_marks(*marks, cases, places, radii(findings, rows, radius))

    lesion = hits(truth.table, truth.lesion_case, truth.is_lesion)
    if ignored:
        ids, places = case_ids(ignored)
        cases = places_in(truth.ids, ids)[places]  # it may cover more cases than were read
        near = hits(ignored, cases.drop_nulls().to_numpy(), cases.is_not_null())
        lesion[(lesion == FALSE_MARK) & (near != FALSE_MARK)] = IGNORED
    if len(lesion) and lesion.max() < 0:
        raise InputError(
            f"no mark of {table.path} is on a lesion: check the units, the axes and the radius"
        )
    return pl.Series(lesion, dtype=pl.Int64)


def _refuse_other_units(
    path: str, everyone: Sequence[Who], marks: pl.DataFrame, truth: Truth
) -> None:
    """Marks in other units hit a lesion only by luck, and would pass for a poor reading."""
    counts = (
        marks.filter(truth.present[marks["case"].to_numpy()])
        .group_by("observer", "case")
        .agg(hit=(pl.col("lesion") >= 0).any())
        .group_by("observer")
        .agg(pl.len(), pl.col("hit").sum())
        .sort("observer")
        .rows()
    )
    best = max([LEAST_HIT, *(hits / (cases + 1) for _, cases, hits in counts)])
    for at, cases, hits in counts:
        if best * cases >= EXPECTED_IN_COMMON and 5 * hits < best * cases:
            raise InputError(
                f"{path}: {everyone[at]} marks {cases:,} cases with lesions, and hits one in only "
                f"{hits:,}: check the units, the axes and the radius. If they are right, give the "
                "`lesion` of each mark"
            )


def as_marks(
    path: str, marked: Mapping[Who, pl.DataFrame], truth: Truth
) -> dict[Who, list[roc.Marks]]:
    """A case that a reader has not marked was read, and found clear."""
    if not truth.lists:
        _refuse_strays(path, marked)
        _refuse_split(path, [*marked], [rows["case"].unique() for rows in marked.values()], truth)
    _refuse_stretches(path, marked, truth)
    readings, hashes = {}, truth.ids.hash().to_numpy()
    for who, rows in marked.items():
        read = truth.read_by(*_names(who))
        kept = read[truth.lesion_case]
        case, lesion = read.cumsum() - 1, np.append(kept.cumsum() - 1, FALSE_MARK)
        try:
            marks = roc.Marks(
                int(read.sum()),
                case[truth.lesion_case[kept]],
                case[rows["case"].to_numpy()],
                lesion[rows["lesion"].to_numpy()],
                rows["rating"].to_numpy(),
                truth.weight[kept],
                None if truth.group is None else truth.group[read],
                hashes[read],
            )
        except InputError as error:
            raise InputError(f"{truth.table.path}, the cases of {who}: {error}") from None
        readings[who] = [marks]
    return readings


def _refuse_strays(path: str, marked: Mapping[Who, pl.DataFrame]) -> None:
    """A misspelt name would be a reading in which nearly every lesion was missed."""
    usual = np.median([len(rows) for rows in marked.values()])
    for who, rows in marked.items():
        if 0 < len(rows) * STRAY_BELOW <= usual and len(rows) < 3:
            raise InputError(
                f"{path}, row {rows[ROW][0]}: {who} has hardly any marks, so a name may be "
                "misspelt. If not, list who read each case, in the truth's `reader` and `modality`"
            )


def _refuse_split(path: str, who: Sequence[Who], cases: Sequence[pl.Series], truth: Truth) -> None:
    """Cases that a reader never saw would count as misses."""
    marked = [{case for case in each if truth.present[case]} for each in cases]
    for (a, first), (b, second) in itertools.combinations(zip(who, marked, strict=True), 2):
        expected = len(first) * len(second) / truth.present.sum()
        if expected >= EXPECTED_IN_COMMON and first.isdisjoint(second):
            raise InputError(
                f"{path}: {a} and {b} mark no case with lesions in common, so seem to have read "
                "different cases. List who read each case, in `reader` and `modality` columns of "
                f"{truth.table.path}"
            )


def _refuse_stretches(path: str, marked: Mapping[Who, pl.DataFrame], truth: Truth) -> None:
    """The cases after a table was cut short would count as misses. All of a modality's readers
    together show a shorter stretch than each alone."""
    groups = {
        f"modality {name!r}": [who for who in marked if who.modality == name]
        for name in sorted({who.modality for who in marked} - {""})
    } | {str(who): [who] for who in marked}
    as_numbers = np.argsort(truth.ids.str.len_chars().to_numpy(), kind="stable")
    for title, group in groups.items():
        listed, answered = np.zeros((2, len(truth.ids)), bool)
        for who in group:
            listed |= truth.read_by(*_names(who))
            answered[marked[who]["case"].to_numpy()] = answered[truth.cleared_by(*who[:2])] = True
        for order in (as_numbers, np.arange(len(listed))):  # or as text
            due = order[listed[order]]
            if len(lost := due[_unlikely_stretch(answered[due], truth.present[due])]):
                first, last = truth.ids[lost[[0, -1]]]
                raise InputError(
                    f"{path}: {title} has no row for the {len(lost):,} cases from {first!r} to "
                    f"{last!r}, so rows seem to be lost. If they were read and not marked, give "
                    "each a row with no rating (in a workbook, with -inf). If not, list who read "
                    f"each case, in `reader` and `modality` columns of {truth.table.path}"
                )


def _unlikely_stretch(answered: np.ndarray, present: np.ndarray) -> slice:
    """By the chance that, in each class, all the answered cases would fall elsewhere."""
    edges = np.r_[-1, np.flatnonzero(answered), len(answered)]
    starts, ends = edges[:-1] + 1, edges[1:]
    log = np.log(len(starts)) * ((starts > 0) & (ends < len(answered)))  # one of many, if within
    for side in (present, ~present):
        before = np.r_[0, side.cumsum()]
        inside, cases, bare = before[ends] - before[starts], side.sum(), (side & ~answered).sum()
        log += gammaln(bare + 1) - gammaln(bare + 1 - inside)
        log -= gammaln(cases + 1) - gammaln(cases + 1 - inside)
    log[ends - starts < SHORTEST_STRETCH] = 0
    at = log.argmin()
    return slice(starts[at], ends[at]) if log[at] < np.log(BY_CHANCE) else slice(0)
