"""Evaluating runs, sweeps and tables of ratings, given by their paths."""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from data_gen.errors import InputError
from data_gen.io.table_sources import is_frame
from observer_nets.analysis.settings import FOR_READER_STUDIES, READER_STUDIES, EvaluationSettings
from observer_nets.analysis.table_files import read_tables
from observer_nets.report.result import Result
from observer_nets.runs.reproduce import recipe

ONLY_FOR_RUNS = ("cases", "test_seed", "priors", "tolerance", "mcmc_rounds", "overrides")


def named(paths: Sequence[Path]) -> dict[str, Path]:
    """Each path by as few of its last parts as tell it from the others."""
    for path in paths:
        if not path.exists():
            raise InputError(f"there is no run or table of ratings at {path}")
    whole = [path.resolve() for path in paths]
    if len(set(whole)) < len(whole):
        raise InputError(f"{max(whole, key=whole.count)} is given twice")
    names, depth = [path.stem if path.is_file() else path.name for path in whole], 0
    while len(set(names)) < len(names):
        depth += 1
        names = ["/".join(path.parts[-depth:]) for path in whole]
    return dict(zip(names, paths, strict=True))


def evaluate_sources(
    sources: dict[str, Any],
    observers: Sequence[str] | None,
    settings: EvaluationSettings,
    progress: bool = False,
    scratch: Path | None = None,
) -> Result:
    """Paths or DataFrames. With a scratch folder, the same call after an interruption resumes."""
    tables = {name: x for name, x in sources.items() if is_frame(x) or x.is_file()}
    if len(tables) == len(sources):
        settings.refuse(ONLY_FOR_RUNS, "runs, not for tables of ratings")
    found = {name: [x] for name, x in read_tables(tables, observers, settings).items()}
    if folders := {name: path for name, path in sources.items() if name not in tables}:
        from observer_nets.runs.testing import measure_folders  # tables need no torch

        if any(system.readings for (system,) in found.values()):
            raise InputError(
                f"to join {min(folders)} to readers, evaluate it alone, then give its ratings.csv"
            )
        settings.refuse(FOR_READER_STUDIES, READER_STUDIES)
        found |= measure_folders(folders, observers, settings, len(tables), progress, scratch)
    result = Result([system for name in sources for system in found.get(name, ())], settings)
    if not any(map(is_frame, sources.values())):
        paths = {name: path.absolute() for name, path in sources.items()}
        result.recipe = functools.partial(recipe, paths, observers, settings)
    return result
