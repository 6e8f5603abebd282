"""Write a task's images to files, to try your own workflow on or to use in other tools."""

import argparse
from pathlib import Path

from observer_nets.cli.arguments import add_task_arguments, checked, load_plugins


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_task_arguments(parser, required=True)
    add = parser.add_argument
    count = checked(int, lambda x: 1 <= x <= 10**8, "1 to 100,000,000")
    add("--images", type=count, default=200, help="without a signal, and with one (default 200)")
    add("--seed", type=int, default=0, help="chooses the images (default 0)")
    add("--out", type=Path, required=True, help="a new or empty folder")


def run(options: argparse.Namespace) -> None:
    from data_gen import load_task
    from observer_nets.devices import fast_cpu
    from observer_nets.runs.export import write_images

    load_plugins(options)
    task = load_task(options.task, options.overrides)
    with fast_cpu():
        write_images(task, options.images, options.seed, options.out)
    print(options.out)
