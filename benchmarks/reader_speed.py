"""A study of 20 readers, two modalities and 100,000 cases, against scikit-learn's 40 plain AUCs.

python benchmarks/reader_speed.py
"""

import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import polars as pl
from measuring import command_cost, program
from roe_metz import Model
from sklearn.metrics import roc_auc_score

import observer_nets as on
from observer_nets import roc


def seconds(work: Callable[[], object]) -> tuple[float, float]:
    """On the clock, and of all cores."""
    wall, cpu = time.perf_counter(), time.process_time()
    work()
    return time.perf_counter() - wall, time.process_time() - cpu


def main() -> None:
    readings = Model(20, 50_000).readings(np.random.default_rng(0))
    table = pl.concat(
        pl.DataFrame({"case": x.case, "truth": x.truth, "rating": x.rating.round(6)}).with_columns(
            modality=pl.lit(modality), reader=pl.lit(reader)
        )
        for (modality, reader), x in readings.items()
    )
    on.evaluate(table.filter(pl.col("case") < 20), method="unbiased")  # imports and compiles
    plain = seconds(lambda: [roc_auc_score(x.truth, x.rating) for x in readings.values()])
    print(f"scikit-learn: {plain[0]:.2f} s, {plain[1]:.2f} CPU-s")
    works: dict[str, Callable[[], object]] = {
        "arrays, jackknife": lambda: roc.ReaderStudy(readings).test(),
        "arrays, u-statistic": lambda: roc.ReaderStudy(readings, method="u-statistic").test(),
        "DataFrame, jackknife": lambda: on.evaluate(table),
    }
    for name, work in works.items():
        wall, cpu = seconds(work)
        print(f"{name}: {wall / plain[0]:.1f} times as long, {cpu / plain[1]:.1f} in CPU time")
    with tempfile.TemporaryDirectory() as folder:
        table.write_csv(path := Path(folder, "study.csv"))
        cost = command_cost(program("evaluate", path, "--no-report", "--out", Path(folder, "out")))
    print(f"command on a CSV: {cost.seconds / plain[0]:.1f} times as long, {cost.gigabytes:.2f} GB")


if __name__ == "__main__":
    main()
