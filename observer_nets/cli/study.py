"""Regenerate the figures of a published study."""

import argparse
from pathlib import Path

from data_gen.errors import InputError
from observer_nets.storage.files import is_vacant

UNFINISHED = ".unfinished-study"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "name",
        choices=["cnn", "cqo"],
        help="cnn: Figs. 5 to 7 of Zhou, Li and Anastasio (2020); "
        "cqo: Figs. 1 to 8 of Kupinski and Clarkson (2015)",
    )
    add("--out", type=Path, help="a new or empty folder (default: studies/NAME)")
    add(
        "--preset",
        choices=["default", "smoke", "paper"],
        default="default",
        help="smoke: tiny, for tests; paper: the published CNNs, which need a GPU",
    )


def run(options: argparse.Namespace) -> None:
    from observer_nets.devices import fast_cpu
    from observer_nets.progress import Progress
    from observer_nets.studies import cnn, cqo

    folder = options.out or Path("studies") / options.name
    marker = folder / f"{UNFINISHED}-{options.name}-{options.preset}"
    if not (is_vacant(folder) or marker.exists()):
        raise InputError(f"--out: {folder} is not empty; choose another folder")
    folder.mkdir(parents=True, exist_ok=True)
    marker.touch()
    with Progress(visible=True) as progress, fast_cpu():
        if options.name == "cnn":
            cnn.write_study(folder, options.preset, progress)
        else:
            cqo.write_study(folder, cqo.SMOKE if options.preset == "smoke" else cqo.PAPER, progress)
    marker.unlink()
    print(folder)
