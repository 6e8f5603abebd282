"""Tables of ratings: read from anywhere, and written so that they read back to the same figures."""

import dataclasses
from pathlib import Path

import numpy as np
import polars as pl

from data_gen.errors import InputError
from data_gen.io.tables import ROW, Table
from observer_nets import roc
from observer_nets.analysis import table_checks
from observer_nets.analysis.system import ObserverRatings, System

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


def read_ratings(path: Path, name: str, sheet: str | None = None) -> System:
    """A table of ratings as a system."""
    try:
        table = Table(path, REQUIRED, OPTIONAL, sheet)
    except InputError:
        table_checks.refuse_reader_study(path)
        raise
    frame, missing = _cases(table), table_checks.unrated(table)
    notes = [*table_checks.check_other_columns(path, table.unused, frame, EXTRA["group"])]
    _refuse_repeats(table, frame)
    notes += table_checks.check_missing(table, frame, missing)
    table.cells, frame = table.cells.filter(~missing), frame.filter(~missing)
    frame = frame.with_columns(**_answers(table, frame["truth"] > 0))
    notes += table_checks.check_codes(table, frame)
    # A detection study is exported with the one location there is, on every row.
    localizes = "location" in table and not (
        frame["truth"].max() == 1 and (frame["location"] == 1).all()
    )
    observers = {}
    for rows in frame.partition_by("observer"):
        title = rows["name"][0]
        repeats = [each.sort("case") for each in rows.partition_by(REPEAT)]
        if any(not each["case"].equals(repeats[0]["case"]) for each in repeats[1:]):
            raise InputError(f"{path}: the repeats of {title!r} do not all hold the same cases")
        try:
            ratings = [_ratings(each) for each in repeats]
        except ValueError as error:
            span = f"rows {rows[ROW][0]} to {rows[ROW][-1]}"
            present = int((repeats[0]["truth"] > 0).sum())
            raise InputError(
                f"{path}, {span}: {error} ({title!r} has {present} with and "
                f"{len(repeats[0]) - present} without)"
            ) from None
        observers[title] = ObserverRatings(title, ratings, "a table", path.resolve())
    return System(name, observers, localizes, facts={"notes": notes or None})


def _cases(table: Table) -> pl.DataFrame:
    """What was rated, and by whom. Ids and names that differ only in letter case are the same."""
    truth, ids = table.counts("truth"), table.texts("case")
    numbered = ids.cast(pl.Int64, strict=False)
    names = pl.lit("observer")
    if "observer" in table:
        names = pl.lit(
            table.texts("observer").str.normalize("NFKC").str.replace_all(r"[\p{C}\s]+", " ")
        )
    columns: dict[str, pl.Series | pl.Expr] = {
        "case": ids.str.to_lowercase() if numbered.has_nulls() else numbered,
        "truth": truth,
        "name": names,
        "observer": names.str.to_lowercase(),
        REPEAT: table.counts(REPEAT) if REPEAT in table else pl.lit(1),
    }
    if EXTRA["group"] in table:
        columns[EXTRA["group"]] = table.texts(EXTRA["group"]).str.to_lowercase().rank("dense")
    return table.cells.select(ROW).with_columns(**columns)


def _answers(table: Table, present: pl.Series) -> dict[str, pl.Series]:
    columns = {}
    for name in ("rating", "detection_rating", EXTRA["weight"]):
        if name in table:
            columns[name] = table.numbers(name)
    for name in ("location", EXTRA["correct"], EXTRA["fold"]):
        if name in table:
            columns[name] = table.counts(name, needed=present).fill_null(0)
    return columns


def _refuse_repeats(table: Table, frame: pl.DataFrame) -> None:
    if frame["case"].n_unique() == len(frame):
        return
    same_reading = ("case", "observer", REPEAT)
    checks = frame.select(
        ROW,
        first_of_case=pl.col(ROW).first().over("case"),
        other_truth=pl.col("truth") != pl.col("truth").first().over("case"),
        first_of_reading=pl.col(ROW).first().over(same_reading),
    )

    def earlier(row: dict[str, str], column: str) -> int:
        return checks.filter(pl.col(ROW) == row[ROW])[column][0]

    table.refuse(
        checks["other_truth"],
        lambda row: (
            f"case {row['case']!r} has truth {row['truth']} here, and another truth in "
            f"row {earlier(row, 'first_of_case')}. Each case needs its own id"
        ),
    )
    table.refuse(
        checks["first_of_reading"] != checks[ROW],
        lambda row: (
            f"case {row['case']!r} is repeated from row {earlier(row, 'first_of_reading')}"
            + ("" if "observer" in table else ". Several readers need a column named `observer`")
        ),
    )


def _ratings(rows: pl.DataFrame) -> roc.Ratings:
    def column(name: str, otherwise: str) -> np.ndarray:
        return rows[name if name in rows.columns else otherwise].to_numpy()

    return roc.Ratings(
        rows["truth"].to_numpy(),
        rows["rating"].to_numpy(),
        column("location", "truth"),
        column("detection_rating", "rating"),
        # As text, since another table's ids may not all be numbers. Hashes are quick to match.
        case=rows["case"].cast(pl.String).hash().to_numpy(),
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
