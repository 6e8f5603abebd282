"""An evaluation's figures as plain data: the JSON output, and the source of the tables."""

import itertools
from collections.abc import Mapping
from typing import Any

from observer_nets import roc

FIGURES = {"alroc": roc.alroc, "auc": roc.auc, "pcl": roc.pcl}
TITLES = {
    "cnn": "CNN-IO",
    "jcqo": "J-CQO",
    "eigen-cqo": "Eigen-CQO",
    "ho": "Scanning HO",
    "ideal": "Ideal",
}
FROM_TRAINING = ("j", "predicted_auc", "snr")


def summarise(
    run: str,
    ratings: Mapping[str, roc.Ratings],
    training: Mapping[str, Mapping[str, Any]],
    test_seed: int,
) -> dict[str, Any]:
    """All observers have rated the same cases. With one location there is only the AUC."""
    any_ratings = next(iter(ratings.values()))
    figures = list(FIGURES) if any_ratings.truth.max() > 1 else ["auc"]
    estimates = {name: {f: FIGURES[f](rated) for f in figures} for name, rated in ratings.items()}

    observers: dict[str, dict[str, Any]] = {}
    for name, estimated in estimates.items():
        observers[name] = {figure: _plain(estimate) for figure, estimate in estimated.items()}
        record = training.get(name, {})
        observers[name] |= {key: record[key] for key in FROM_TRAINING if key in record}

    differences = []
    for a, b in itertools.combinations(ratings, 2):
        gaps = {f: roc.paired_difference(estimates[a][f], estimates[b][f]) for f in figures}
        plain = {figure: {**_plain(gap), "p": gap.p} for figure, gap in gaps.items()}
        differences.append({"a": f"{run}/{a}", "b": f"{run}/{b}", "paired": True, **plain})

    present = int(any_ratings.present.sum())
    cases = {"absent": len(any_ratings.truth) - present, "present": present}
    return {
        "format_version": 1,
        "runs": [{"name": run, "cases": cases, "test_seed": test_seed, "observers": observers}],
        "differences": differences,
    }


def _plain(statistic: roc.Estimate | roc.Difference) -> dict[str, Any]:
    return {"value": statistic.value, "se": statistic.se, "ci": list(statistic.ci)}
