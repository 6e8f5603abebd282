"""Regenerate the figures of a published study."""

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("name", choices=["cqo"], help="cqo: Figs. 1 to 8 of Kupinski and Clarkson (2015)")
    add("--out", type=Path, help="a new or empty folder (default: studies/NAME)")
    add("--preset", choices=["default", "smoke"], default="default", help="smoke: tiny, for tests")


def run(options: argparse.Namespace) -> None:
    from data_gen import InputError
    from observer_nets.cli.progress import terminal_progress
    from observer_nets.studies import cqo

    folder = options.out or Path("studies") / options.name
    if any(folder.glob("*")):
        raise InputError(f"--out: {folder} is not empty; choose another folder")
    folder.mkdir(parents=True, exist_ok=True)
    with terminal_progress() as progress:
        cqo.write_study(folder, cqo.SMOKE if options.preset == "smoke" else cqo.PAPER, progress)
    print(folder)
