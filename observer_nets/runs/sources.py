"""Evaluating runs, sweeps and tables of ratings, given by their paths."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

from data_gen.errors import InputError
from observer_nets.analysis.ratings_file import read_ratings
from observer_nets.analysis.settings import EvaluationSettings
from observer_nets.analysis.system import System
from observer_nets.report.result import Result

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
    sources: dict[str, Path],
    observers: Sequence[str] | None,
    settings: EvaluationSettings,
    progress: bool = False,
    scratch: Path | None = None,
) -> Result:
    """With a scratch folder, the same call after an interruption resumes."""
    tables = {name: path for name, path in sources.items() if path.is_file()}
    given = [key for key in ONLY_FOR_RUNS if getattr(settings, key) is not None]
    if given and len(tables) == len(sources):
        raise InputError(f"`{given[0]}=` is for runs, not for tables of ratings")
    found = {name: [_table(path, name, observers, settings)] for name, path in tables.items()}
    if folders := {name: path for name, path in sources.items() if name not in tables}:
        from observer_nets.runs.testing import measure_folders  # tables need no torch

        found |= measure_folders(folders, observers, settings, len(tables), progress, scratch)
    return Result([system for name in sources for system in found[name]], settings)


def _table(
    path: Path, name: str, observers: Sequence[str] | None, settings: EvaluationSettings
) -> System:
    system = read_ratings(path, name, settings.sheet)
    held = {observer.lower(): observer for observer in system.observers}
    if unknown := [wanted for wanted in observers or () if wanted.lower() not in held]:
        raise InputError(
            f"{path} has no observer {unknown[0]!r}; it has {', '.join(held.values())}"
        )
    chosen = [held[wanted.lower()] for wanted in observers or held]
    return dataclasses.replace(system, observers={each: system.observers[each] for each in chosen})
