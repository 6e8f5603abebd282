"""Train observers on a simulated task or on your own images."""

import argparse
import sys
from pathlib import Path

from data_gen.errors import InputError
from observer_nets.cli.arguments import (
    add_shared_arguments,
    add_task_arguments,
    add_training_arguments,
    checked,
    load_plugins,
)

IMAGE_OPTIONS = (
    "absent",
    "present",
    "axis",
    "layout",
    "centre",
    "locations",
    "groups",
    "signal",
    "pixel_mm",
    "folds",
    "whole_image",
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_task_arguments(parser, required=False)
    add_shared_arguments(
        parser,
        "of ho, jcqo, cnn, score-io, eigen-cqo, ideal, cho-lg, cho-dog, cho-gabor, cho-ms, npw and "
        "npwe (default: the first three; for your own images, all that their number supports)",
    )
    add_training_arguments(parser)

    add = parser.add_argument_group("your own images, in place of --task").add_argument
    add(
        "--absent",
        metavar="FILES",
        help="without a signal: a file, FILE:ARRAY, folder or glob; it may hold {system}, {dose}",
    )
    add("--present", metavar="FILES", help="with a signal")
    add("--axis", type=int, metavar="N", help="the axis that counts the images, from 0")
    add(
        "--layout",
        metavar="AXES",
        help="the axes of volumes or channels, from N (cases), C, Z, Y and X, as in NZYX or NCYX; "
        "without N, each file is one case",
    )
    add(
        "--roi",
        type=region,
        action="append",
        default=[],
        metavar="[SLICE,]ROW,COLUMN,SIZE",
        help="a square about a signal, in pixels from 0 or in mm; repeatable. auto finds them",
    )
    place = "[SLICE,]ROW,COLUMN"
    add("--centre", type=point, metavar=place, help="of the signal (default: the middle)")
    add("--locations", metavar="TABLE", help="each signal's place: columns image, row, column")
    add("--groups", metavar="TABLE", help="related images: a table, or pairs, files or none")
    add(
        "--signal",
        metavar="FILE",
        help="the noise-free difference of the classes, or a disc such as disc:4mm",
    )
    add(
        "--pixel-mm",
        type=sides,
        metavar="MM",
        help="a pixel's side, or one along each axis as in 2,0.5,0.5 (default: from the files)",
    )
    add(
        "--whole-image",
        action="store_const",
        const=True,
        help="any difference between the classes is signal",
    )
    add("--folds", type=int, metavar="N", help="2 to 5 to cross-validate; 1 to hold out a third")

    add = parser.add_argument_group("several devices for one CNN").add_argument
    count = checked(int, lambda n: n >= 1, "1 or more")
    add("--devices", type=count, metavar="N", help="GPUs, or CPU processes, on each node")
    add("--nodes", type=count, metavar="N", help="machines, under SLURM")

    add = parser.add_argument_group("several runs").add_argument
    add("--sweep", action="append", metavar="KEY=A,B,…", help="each value of a setting; repeatable")
    add("--stages", action="store_true", help="a run for the data, and one after each step")
    add("--repeats", type=int, default=1, metavar="N", help="train N times, from --seed upward")
    add("--part", type=part, metavar="I/N", help="train only the I-th of N shares of those runs")


def point(text: str) -> tuple[float | str, ...]:
    *slices, row, column = (x if x.endswith("mm") else float(x) for x in text.split(","))
    return *slices, row, column


def sides(text: str) -> float | tuple[float, ...]:
    return tuple(map(float, text.split(","))) if "," in text else float(text)


def region(text: str) -> str | tuple[float | str, ...]:
    centre, _, size = text.rpartition(",")
    return text if text == "auto" else (*point(centre), size if size.endswith("mm") else int(size))


def part(text: str) -> tuple[int, int]:
    index, count = map(int, text.split("/"))
    if not 1 <= index <= count:
        raise ValueError
    return index, count


def run(options: argparse.Namespace) -> None:
    if folder := train(options):
        print(folder)


def train(options: argparse.Namespace) -> Path | None:
    """The folder; or None in a process that only helps another."""
    images = {key: value for key in IMAGE_OPTIONS if (value := getattr(options, key)) is not None}
    if options.roi:
        images["roi"] = options.roi if options.roi[1:] else options.roi[0]
    if options.task and images:
        flag = next(iter(images)).replace("_", "-")
        raise InputError(f"--{flag} is for your own images, not for a --task")
    if not options.task and not (options.absent and options.present):
        raise InputError("give --task, or both --absent and --present (see --help)")
    if "auto" in options.roi and options.roi[1:]:
        raise InputError("--roi auto cannot be combined with another --roi")

    from observer_nets.devices import fast_cpu
    from observer_nets.progress import Progress
    from observer_nets.runs.sweep import plan
    from observer_nets.training.distributed import launch

    load_plugins(options)
    with launch(options.device, options.devices, options.nodes) as group, fast_cpu():
        if group.rank:
            group.serve()
            return None
        planned = plan(
            options.task or images, options.observers, options.preset, options.overrides,
            options.seed, options.device, options.sweep or (), options.repeats, options.part,
            options.stages,
        )  # fmt: skip
        folder = options.out or planned.default_folder()
        with Progress(visible=True) as progress:
            trained = planned.run(folder, options.overwrite, progress, group)
    if not trained:
        print("This run is already finished; --overwrite trains it again.", file=sys.stderr)
    return folder
