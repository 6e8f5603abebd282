"""Evaluate and compare runs, sweeps or tables of ratings, and write a report."""

import argparse
import functools
import json
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from data_gen.errors import InputError
from observer_nets.cli.arguments import (
    add_plugin_argument,
    add_shared_arguments,
    load_plugins,
    numbers,
)
from observer_nets.cli.reader_arguments import add_reader_arguments
from observer_nets.storage.files import digest, folder_name

if TYPE_CHECKING:
    from observer_nets.analysis.settings import EvaluationSettings
    from observer_nets.report.result import Result

REPORTS = Path("reports")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "sources",
        nargs="*",
        type=Path,
        metavar="RUN",
        help="runs, sweeps, tables of ratings or a reader study (default: the newest in runs/)",
    )
    add_shared_arguments(
        parser,
        "any that the run holds (default: all); for a simulated task also ideal, cho-lg, cho-dog, "
        "cho-gabor, npw and npwe",
    )
    add_plugin_argument(parser)
    add(
        "--set",
        action="append",
        dest="overrides",
        metavar="KEY=VALUE",
        help="test on another signal or other locations, with no new training; repeatable",
    )
    add("--out", type=Path, help="for the report (default: the run's folder, or one in reports/)")
    add_evaluation_arguments(parser)
    add_reader_arguments(parser)


def add_evaluation_arguments(parser: argparse.ArgumentParser) -> None:
    """Those that `assess` has too."""
    add = parser.add_argument_group("the test").add_argument
    add("--cases", type=int, help="simulated test images in all (default 10,000)")
    add("--test-seed", type=int, help="chooses the test images (default 0)")
    add("--priors", type=numbers, metavar="P0,P1,…", help="of no signal, then of each location")
    add(
        "--tolerance",
        type=float,
        metavar="PIXELS",
        help="a choice this near the true location counts as correct",
    )
    add(
        "--mcmc-rounds",
        type=int,
        metavar="N",
        help="the most rounds for chains that disagree, each twice as long (default 6)",
    )
    add("--paired", action="store_true", help="the tables or users' images hold the same cases")
    add("--sheet", help="the sheet to read, in a workbook with several tables")

    add = parser.add_argument_group("the statistics").add_argument
    add("--level", type=float, help="of the confidence intervals (default 0.95)")
    add(
        "--interval",
        choices=["adjusted", "logit", "wald"],
        help="adjusted (the default) holds for few cases; the others match published tools",
    )
    add("--alternative", choices=["two-sided", "greater", "less"], help="for differences, a − b")
    add(
        "--fpf",
        type=float,
        help="also give partial areas up to this false-positive fraction, and the heights there",
    )
    add("--fit", choices=["proper-binormal"], help="fit the ROC model of Metz and Pan")
    add(
        "--precision",
        type=float,
        help="say how many cases would give intervals of plus or minus this",
    )

    add = parser.add_argument_group("the output").add_argument
    add("--json", action="store_true", help="print one JSON object in place of the tables")
    add("--confusion", action="store_true", help="print the confusion matrix of the MAP decision")
    add("--posteriors", action="store_true", help="write each case's posteriors.csv")
    add("--no-report", action="store_true", help="leave out report.html and the plots")


def settings_of(options: argparse.Namespace) -> "EvaluationSettings":
    from observer_nets.analysis.settings import EvaluationSettings

    settings = EvaluationSettings()
    return settings.updated({key: getattr(options, key, None) for key in vars(settings)})


def run(options: argparse.Namespace) -> None:
    load_plugins(options)
    evaluate(options)


def evaluate(options: argparse.Namespace) -> None:
    from observer_nets.report.folder import check_free
    from observer_nets.runs.sources import evaluate_sources, named

    settings = settings_of(options)
    sources = named(options.sources or [_newest()])
    tables = [path for path in sources.values() if path.is_file()]
    if len(tables) == len(sources) and (options.posteriors or options.confusion):
        raise InputError("--posteriors and --confusion are for runs, not for tables of ratings")
    out = options.out or _default_folder(sources, options.overrides or [])
    check_free(out, with_tables=len(tables) < len(sources))
    result = evaluate_sources(sources, options.observers, settings, progress=True, scratch=out)
    present(result, options, out, tables)


def present(
    result: "Result", options: argparse.Namespace, out: Path, read: Sequence[Path] = ()
) -> None:
    """Print a result, and write its files."""
    if options.json:
        print(json.dumps(result.to_dict(), indent=2), flush=True)
    else:
        from observer_nets.report.terminal import show

        show(result, options.confusion)
    result.recipe = result.recipe and functools.partial(result.recipe, options.plugin)
    page = result.save(out, not options.no_report, options.posteriors, options.command_line, read)
    print(f"Wrote {page}", file=sys.stderr)


def _newest() -> Path:
    from observer_nets.runs.sweep import newest

    return newest()


def _default_folder(sources: dict[str, Path], changes: list[str]) -> Path:
    first, *others = paths = list(sources.values())
    if first.is_dir() and not (others or changes):
        return first
    unique = digest(repr([*(path.resolve() for path in paths), *changes]))
    return REPORTS / f"{folder_name('-vs-'.join(sources))}-{unique}"
