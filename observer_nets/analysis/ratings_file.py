"""Tables of ratings: read from anywhere, and written so that they read back to the same figures."""

import dataclasses
from collections.abc import Hashable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from data_gen.errors import InputError
from data_gen.io.tables import ROW, Table
from observer_nets import roc
from observer_nets.analysis import table_checks
from observer_nets.analysis.system import ObserverRatings, System
from observer_nets.analysis.table_names import Who, case_ids, rated_by

REQUIRED = ("case", "truth", "rating")
# The optional fields of Ratings. Plainer names could be a user's own: a patient's weight or group.
EXTRA = {
    "correct": "within_tolerance",
    "weight": "case_weight",
    "group": "case_group",
    "fold": "cv_fold",
}
REPEAT = "training_repeat"
OPTIONAL = ("location", "observer", "detection_rating", REPEAT, *EXTRA.values())


class Rated(NamedTuple):
    ratings: dict[Who, list[roc.Ratings]]  # one for each training
    localizes: bool
    notes: list[str]
    cases: pl.DataFrame  # each one's `id`, its hash as `case`, its `truth`, and its first row


def as_system(rated: Rated, name: str, origin: Hashable) -> System:
    observers = {
        (title := who.name or "observer"): ObserverRatings(title, ratings, "a table", origin)
        for who, ratings in rated.ratings.items()
    }
    return System(name, observers, rated.localizes, facts={"notes": rated.notes or None})


def read_ratings(table: Table) -> Rated:
    """A table with a row for each case that an observer, or a reader in a modality, rated."""
    truth, (ids, case), (everyone, observer) = (
        table.counts("truth"),
        case_ids(table),
        rated_by(table),
    )
    frame = table.cells.select(ROW).with_columns(case=case, truth=truth, observer=observer)
    frame = frame.with_columns(**{REPEAT: table.counts(REPEAT) if REPEAT in table else 1})
    if (group := EXTRA["group"]) in table:
        frame = frame.with_columns(**{group: table.texts(group).str.to_lowercase().rank("dense")})
    key = "modality" if "reader" in table or "modality" in table else "observer"
    notes = [*table_checks.check_other_columns(table.path, table.unused, frame, group, key)]
    cases = _checked_cases(table, frame)
    cases = cases.with_columns(id=ids[cases["case"]], case=ids.hash()[cases["case"]])
    if (missing := table_checks.unrated(table)).any():
        notes += table_checks.check_missing(table, frame, missing)
        table.cells, frame = table.cells.filter(~missing), frame.filter(~missing)
    frame = frame.with_columns(**_answers(table, frame["truth"] > 0))
    notes += table_checks.check_codes(table, frame)
    # A detection study is exported with the one location there is, on every row.
    localizes = "location" in table and not (
        frame["truth"].max() == 1
        and (frame["location"] == 1).all()
        and EXTRA["correct"] not in table
    )
    ratings, hashes = {}, ids.hash().to_numpy()  # as text they match another table's, but slowly
    for rows in frame.partition_by("observer"):
        who = everyone[rows["observer"][0]]
        repeats = [each.sort("case") for each in rows.partition_by(REPEAT)]
        if any(not each["case"].equals(repeats[0]["case"]) for each in repeats[1:]):
            raise InputError(f"{table.path}: the repeats of {who} do not all hold the same cases")
        try:
            ratings[who] = [_ratings(each, hashes) for each in repeats]
        except ValueError as error:
            span = f"rows {rows[ROW][0]} to {rows[ROW][-1]}"
            present = int((repeats[0]["truth"] > 0).sum())
            raise InputError(
                f"{table.path}, {span}: {error} ({who} has {present} with and "
                f"{len(repeats[0]) - present} without)"
            ) from None
    return Rated(ratings, localizes, notes, cases)


def _answers(table: Table, present: pl.Series) -> dict[str, pl.Series]:
    columns = {}
    for name in ("rating", "detection_rating", EXTRA["weight"]):
        if name in table:
            columns[name] = table.numbers(name)
    for name in ("location", EXTRA["correct"], EXTRA["fold"]):
        if name in table:
            columns[name] = table.counts(name, needed=present).fill_null(0)
    return columns


def _checked_cases(table: Table, frame: pl.DataFrame) -> pl.DataFrame:
    """The first row of each case, once it is known to have one truth and one rating a reading."""
    cases = frame.select("case", "truth", ROW).unique("case", keep="first").sort("case")
    table.refuse(
        cases["truth"][frame["case"]] != frame["truth"],
        lambda row: (
            f"case {row['case']!r} has truth {row['truth']} here, and another truth in row "
            f"{cases[ROW][frame.filter(pl.col(ROW) == row[ROW])['case'][0]]}. Each case needs its "
            "own id"
        ),
    )
    repeat = frame[REPEAT].cast(pl.Int64)
    reading = (repeat * len(frame) + frame["observer"]).to_numpy() * len(cases) + frame[
        "case"
    ].to_numpy()
    if not np.diff(np.sort(reading)).all():
        first = frame.select(pl.col(ROW).first().over("case", "observer", REPEAT))[ROW]
        advice = ". Several readers need a column named `reader`, and several observers `observer`"
        if "observer" in table or "reader" in table:
            advice = ". Several readings of it need a column named `modality`" * (
                "modality" not in table
            )
        table.refuse(
            repeated := first != frame[ROW],
            lambda row: (
                f"case {row['case']!r} is repeated from row {first.filter(repeated)[0]}{advice}"
            ),
        )
    return cases


def _ratings(rows: pl.DataFrame, hashes: np.ndarray) -> roc.Ratings:
    def column(name: str, otherwise: str) -> np.ndarray:
        return rows[name if name in rows.columns else otherwise].to_numpy()

    return roc.Ratings(
        rows["truth"].to_numpy(),
        rows["rating"].to_numpy(),
        column("location", "truth"),
        column("detection_rating", "rating"),
        case=hashes[rows["case"].to_numpy()],
        **{field: rows[name].to_numpy() for field, name in EXTRA.items() if name in rows.columns},
    )


def write_ratings(system: System, path: Path) -> None:
    """One row for each observer and case, with every digit that a rating has."""
    repeated = any(len(observer.ratings) > 1 for observer in system.observers.values())
    grouped = any(observer.ratings[0].group is not None for observer in system.observers.values())
    frames = []
    for name, observer in system.observers.items():
        for repeat, rated in enumerate(observer.ratings, 1):
            if grouped and rated.group is None:
                rated = dataclasses.replace(rated, group=np.arange(len(rated.truth)))
            usual = ("truth", "rating", "location", "detection_rating")
            frame = pl.DataFrame({column: getattr(rated, column) for column in usual})
            extra = {EXTRA[f]: getattr(rated, f) for f in EXTRA if getattr(rated, f) is not None}
            extra |= {REPEAT: repeat} if repeated else {}
            frames.append(
                frame.with_row_index("case", 1).with_columns(observer=pl.lit(name), **extra)
            )
    pl.concat(frames, how="vertical_relaxed").cast({pl.Boolean: pl.Int8}).write_csv(path)


def write_posteriors(system: System, path: Path) -> None:
    """p0 is the probability of no signal. `decision` is the maximum a posteriori class."""
    frames = []
    for name, observer in system.observers.items():
        for repeat, (scores, rated) in enumerate(
            zip(observer.scores, observer.ratings, strict=True), 1
        ):
            columns = {"truth": rated.truth, "observer": name, REPEAT: repeat}
            columns["decision"] = system.rule.decisions(scores)
            probabilities = np.exp(system.rule.log_posteriors(scores)).T
            columns |= {f"p{label}": values for label, values in enumerate(probabilities)}
            frames.append(pl.DataFrame(columns).with_row_index("case", 1))
    pl.concat(frames).write_csv(path)
