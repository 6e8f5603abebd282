"""Train the scanning HO, the J-CQO and the CNN-IO on a task."""

import argparse
import sys
from pathlib import Path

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


def run(options: argparse.Namespace) -> None:
    from observer_nets.cli.progress import terminal_progress
    from observer_nets.job import TrainingJob

    job = TrainingJob(
        options.task, options.observers, options.preset, options.overrides, options.seed,
        options.device,
    )  # fmt: skip
    folder = options.out or job.default_folder()
    with terminal_progress() as progress:
        trained = job.run(folder, options.overwrite, progress)
    if not trained:
        print("This run is already finished; --overwrite trains it again.", file=sys.stderr)
    print(folder)
