"""Train observers on a task, or on each setting of a sweep."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from data_gen.errors import InputError
from observer_nets.cli.arguments import add_shared_arguments


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--task", required=True, help="a task file, or a built-in task such as clb or lumpy")
    add(
        "--set",
        action="append",
        default=[],
        dest="overrides",
        metavar="KEY=VALUE",
        help="change a setting, such as noise.sd=30; repeatable",
    )
    add(
        "--preset",
        choices=["default", "smoke", "paper"],
        default="default",
        help="smoke: a few seconds, for tests; paper: the published recipe, which needs a GPU",
    )
    add("--seed", type=int, default=0, help="of the training images and weights (default 0)")
    add("--out", type=Path, help="the run's folder (default: runs/, named after the command)")
    add("--overwrite", action="store_true", help="replace a run that is already in the folder")
    add_shared_arguments(parser, "of ho, jcqo, cnn, eigen-cqo and ideal (default: the first three)")

    add = parser.add_argument_group("several runs").add_argument
    add("--sweep", action="append", metavar="KEY=A,B,…", help="train at each value of a setting")
    add("--repeats", type=int, default=1, metavar="N", help="train N times, from --seed upward")
    add("--part", type=part, metavar="I/N", help="train only the I-th of N shares of those runs")


def part(text: str) -> tuple[int, int]:
    index, count = map(int, text.split("/"))
    if not 1 <= index <= count:
        raise ValueError
    return index, count


def run(options: argparse.Namespace) -> None:
    from observer_nets.cli.progress import terminal_progress
    from observer_nets.devices import flushing_denormals
    from observer_nets.job import TrainingJob
    from observer_nets.series_job import SeriesJob

    def make_job(overrides: Sequence[str] = (), repeat: int = 0) -> TrainingJob:
        return TrainingJob(
            options.task, options.observers, options.preset, [*options.overrides, *overrides],
            options.seed + repeat, options.device,
        )  # fmt: skip

    sweep, *more = options.sweep or [None]
    if more:
        raise InputError("--sweep: one setting can be swept at a time")
    job: TrainingJob | SeriesJob
    if sweep is not None or options.repeats != 1:
        job = SeriesJob(make_job, sweep, options.repeats, options.part or (1, 1))
    elif options.part:
        raise InputError("--part needs --sweep or --repeats")
    else:
        job = make_job()
    folder = options.out or job.default_folder()
    with terminal_progress() as progress, flushing_denormals():
        trained = job.run(folder, options.overwrite, progress)
    if not trained:
        print("This run is already finished; --overwrite trains it again.", file=sys.stderr)
    print(folder)
