"""The terminal's tables, and the file of per-image ratings."""

import csv
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rich import box
from rich.console import Group
from rich.table import Table
from rich.text import Text

from observer_nets.report.summary import FIGURES
from observer_nets.roc import Ratings


def results_tables(summary: Mapping[str, Any]) -> Group:
    (run,) = summary["runs"]
    observers, cases = run["observers"], run["cases"]
    figures = [figure for figure in FIGURES if figure in next(iter(observers.values()))]
    heading = Text(
        f"{run['name']}: {cases['absent']:,} test images without a signal and "
        f"{cases['present']:,} with one.\nThe 95% intervals cover the choice of test images, "
        "not the spread between trainings."
    )
    # With several locations the prediction is for each alone, and not for the AUC shown here.
    predicted = figures == ["auc"] and any("predicted_auc" in r for r in observers.values())
    titles = [*map(str.upper, figures), *(["predicted AUC", "J"] if predicted else [])]
    values = Table("observer", *titles, box=box.SIMPLE_HEAD)
    for name, results in observers.items():
        cells = [_interval(results[figure], ".3f") for figure in figures]
        if predicted and "predicted_auc" in results:
            cells += [Text(f"{results['predicted_auc'][0]:.3f}"), Text(f"{results['j'][0]:.5g}")]
        values.add_row(Text(name), *cells)
    if not summary["differences"]:
        return Group(heading, values)

    gaps = Table("paired difference", "figure", "value", "p", box=box.SIMPLE_HEAD)
    for difference in summary["differences"]:
        pair = " - ".join(difference[side].rpartition("/")[2] for side in "ab")
        for figure in figures:
            gap = difference[figure]
            p = "<0.0001" if gap["p"] < 1e-4 else f"{gap['p']:.2g}"
            label = pair if figure == figures[0] else ""
            gaps.add_row(Text(label), figure.upper(), _interval(gap, "+z.4f"), p)
    return Group(heading, values, gaps)


def _interval(result: Mapping[str, Any], style: str) -> Text:
    low, high = result["ci"]
    return Text(f"{result['value']:{style}} [{low:{style}}, {high:{style}}]")


def write_ratings(ratings: Mapping[str, Ratings], path: Path) -> None:
    """One row for each observer and case, with every digit that a rating has."""
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(["case", "truth", "rating", "location", "detection_rating", "observer"])
        for name, rated in ratings.items():
            columns = (rated.truth, rated.rating, rated.location, rated.detection_rating)
            rows = zip(*(column.tolist() for column in columns), strict=True)
            writer.writerows((case, *row, name) for case, row in enumerate(rows, 1))
