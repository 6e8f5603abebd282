"""Evaluate and compare runs, sweeps or tables of ratings, and write a report."""

import argparse
import dataclasses
import json
import math
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from data_gen.errors import InputError
from observer_nets.cli.arguments import (
    add_plugin_argument,
    add_shared_arguments,
    checked,
    load_plugins,
    numbers,
)
from observer_nets.storage import digest, folder_name

if TYPE_CHECKING:
    from observer_nets.analysis.system import System

REPORTS = Path("reports")
ONLY_FOR_RUNS = (
    "cases",
    "test_seed",
    "priors",
    "tolerance",
    "mcmc_rounds",
    "posteriors",
    "confusion",
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "sources",
        nargs="*",
        type=Path,
        metavar="RUN",
        help="folders of runs or sweeps, or tables of ratings (default: the newest in runs/)",
    )
    add_shared_arguments(
        parser,
        "any that the run holds (default: all); for a simulated task also ideal, cho-lg, cho-dog, "
        "cho-gabor, npw and npwe",
    )
    add_plugin_argument(parser)

    add = parser.add_argument_group("the test").add_argument
    add("--cases", type=int, help="simulated test images in all (default 10,000)")
    add("--test-seed", type=int, help="chooses the test images (default 0)")
    add("--priors", type=numbers, metavar="P0,P1,…", help="of no signal, then of each location")
    add(
        "--tolerance",
        type=checked(float, lambda x: 0 <= x < math.inf, "a distance of 0 or more"),
        metavar="PIXELS",
        help="a choice this near the true location counts as correct",
    )
    add(
        "--mcmc-rounds",
        type=checked(int, lambda x: 1 <= x <= 20, "1 to 20"),
        metavar="N",
        help="the most rounds for chains that disagree, each twice as long (default 6)",
    )
    add("--paired", action="store_true", help="the tables or users' images hold the same cases")
    add("--sheet", help="the sheet to read, in a workbook with several tables")

    add = parser.add_argument_group("the statistics").add_argument
    add(
        "--level",
        type=checked(float, lambda x: 0.5 < x < 1, "a level between 0.5 and 1"),
        help="of the intervals (default 0.95)",
    )
    add(
        "--interval",
        dest="method",
        choices=["adjusted", "logit", "wald"],
        help="adjusted (the default) holds for few cases; the others match published tools",
    )
    add("--alternative", choices=["two-sided", "greater", "less"], help="for differences, a − b")
    add(
        "--fpf",
        type=checked(float, lambda x: 0 < x <= 1, "a fraction above 0 and at most 1"),
        help="also give partial areas up to this false-positive fraction, and the heights there",
    )
    add("--fit", choices=["proper-binormal"], help="fit the ROC model of Metz and Pan")
    add(
        "--precision",
        type=checked(float, lambda x: 1e-9 < x < 1, "a half-width between 0 and 1"),
        help="say how many cases would give intervals of plus or minus this",
    )

    add = parser.add_argument_group("the output").add_argument
    add("--json", action="store_true", help="print one JSON object in place of the tables")
    add("--confusion", action="store_true", help="print the confusion matrix of the MAP decision")
    add("--posteriors", action="store_true", help="write each case's posteriors.csv")
    add("--out", type=Path, help="for the report (default: the run's folder, or one in reports/)")
    add("--no-report", action="store_true", help="leave out report.html and the plots")


def run(options: argparse.Namespace) -> None:
    from observer_nets.analysis.summary import summarise
    from observer_nets.analysis.system import Questions
    from observer_nets.report.folder import EVALUATION, PAGE, check_free, write_evaluation

    sources = _named(options.sources or [_newest()])
    tables = {name: path for name, path in sources.items() if path.is_file()}
    folders = {name: path for name, path in sources.items() if name not in tables}
    if not folders and (given := [o for o in ONLY_FOR_RUNS if _is_given(getattr(options, o))]):
        raise InputError(f"--{given[0].replace('_', '-')} is for runs, not for tables of ratings")
    out = options.out or _default_folder(sources)
    check_free(out, with_tables=bool(folders))

    found = {name: [_read(path, name, options)] for name, path in tables.items()}
    if folders:
        found |= _score(folders, options, out)
    systems = [system for name in sources for system in found[name]]
    if options.paired:
        _check_pairing(systems)
    summary = summarise(systems, _from_options(Questions, options))
    if options.json:
        print(json.dumps(summary, indent=2), flush=True)
    else:
        from observer_nets.report.terminal import show

        show(summary, options.confusion)
    write_evaluation(
        out, systems, summary, options.command_line, options.posteriors, not options.no_report,
        list(tables.values()),
    )  # fmt: skip
    print(f"Wrote {out / (EVALUATION if options.no_report else PAGE)}", file=sys.stderr)


def _is_given(value: object) -> bool:
    return value is not None and value is not False


T = TypeVar("T")


def _from_options(kind: type[T], options: argparse.Namespace) -> T:
    values = {field.name: getattr(options, field.name) for field in dataclasses.fields(kind)}  # type: ignore[arg-type]
    return kind(**{name: value for name, value in values.items() if value is not None})


def _newest() -> Path:
    from observer_nets.series import newest

    return newest()


def _named(paths: Sequence[Path]) -> dict[str, Path]:
    """By as few of the last parts of their paths as tell them apart."""
    for path in paths:
        if not path.exists():
            raise InputError(f"there is no run or table of ratings at {path}")
    whole = [path.resolve() for path in paths]
    if len(set(whole)) < len(whole):
        raise InputError(f"{max(whole, key=whole.count)} is given twice")
    names = [path.stem if path.is_file() else path.name for path in whole]
    depth = 0
    while len(set(names)) < len(names):
        depth += 1
        names = ["/".join(path.parts[-depth:]) for path in whole]
    return dict(zip(names, paths, strict=True))


def _default_folder(sources: dict[str, Path]) -> Path:
    first, *others = paths = list(sources.values())
    if first.is_dir() and not others:
        return first
    unique = digest(repr([path.resolve() for path in paths]))
    return REPORTS / f"{folder_name('-vs-'.join(sources))}-{unique}"


def _read(path: Path, name: str, options: argparse.Namespace) -> "System":
    from observer_nets.analysis.ratings_file import read_ratings

    system = read_ratings(path, name, options.sheet, options.paired)
    held = {observer.lower(): observer for observer in system.readings}
    if unknown := [wanted for wanted in options.observers or () if wanted not in held]:
        raise InputError(
            f"{path} has no observer {unknown[0]!r}; it has {', '.join(held.values())}"
        )
    chosen = [held[wanted] for wanted in options.observers or held]
    return dataclasses.replace(system, readings={each: system.readings[each] for each in chosen})


def _score(
    folders: dict[str, Path], options: argparse.Namespace, out: Path
) -> dict[str, list["System"]]:
    from observer_nets.cli.progress import terminal_progress
    from observer_nets.devices import fast_cpu
    from observer_nets.trials import Protocol, forget_scores, open_trials

    load_plugins(options)
    protocol, alone = _from_options(Protocol, options), len(options.sources) < 2
    trials = {name: open_trials(path, name, protocol, alone) for name, path in folders.items()}
    with terminal_progress() as progress, fast_cpu():
        found = {name: [t.carry_out(progress, out) for t in own] for name, own in trials.items()}
    forget_scores(out)
    return found


def _check_pairing(systems: Sequence["System"]) -> None:
    seen: dict[str, tuple[str, object]] = {}
    for system in systems:
        for observer, reading in system.readings.items():
            first, cases = seen.setdefault(observer, (system.name, reading.cases))
            if cases != reading.cases:
                raise InputError(
                    f"--paired: {first} and {system.name} do not hold the same cases for {observer}"
                )
