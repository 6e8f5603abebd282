"""Find the settings of a chain that are best for an observer, and test them afresh."""

import argparse
from pathlib import Path
from typing import Any

from data_gen.errors import InputError
from observer_nets.cli import evaluate
from observer_nets.cli.arguments import (
    add_shared_arguments,
    add_task_arguments,
    add_training_arguments,
    load_plugins,
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_task_arguments(parser, required=True)
    add_shared_arguments(
        parser,
        "the first is designed for, and the others give second opinions (default: ideal where it "
        "is exact and else cnn; then ho)",
    )
    add_training_arguments(parser)
    add = parser.add_argument_group("the design").add_argument
    add("--vary", action="append", metavar="KEY=LOW:HIGH", help="a setting's bounds; repeatable")
    add("--choose", metavar="lines=N", help="the best N lines of MRI, or views=N of CT")
    add(
        "--figure", help="to maximise (default: the exact snr where it serves, else the usual area)"
    )
    evaluate.add_evaluation_arguments(parser)


def run(options: argparse.Namespace) -> None:
    from data_gen.settings import read_value
    from observer_nets.design.optimisation import optimise

    load_plugins(options)
    vary: dict[str, Any] = {}
    for text in options.vary or ():
        key, _, bounds = (each.strip() for each in text.partition("="))
        if key in vary or bounds.count(":") != 1:
            raise InputError(f"--vary: expected KEY=LOW:HIGH, once for each key, but got {text!r}")
        vary[key] = [read_value(key, each) for each in bounds.split(":")]
    key, _, count = (options.choose or "").partition("=")
    test = argparse.Namespace(**vars(options) | {"overrides": None, "figure": None})
    given = vars(evaluate.settings_of(test)).items()
    number: Any = int(count) if count.isdecimal() else count  # optimise names a bad one
    result = optimise(
        options.task, vary, options.observers, figure=options.figure, out=options.out,
        choose={key: number} if key else None,
        preset=options.preset, overrides=options.overrides, seed=options.seed,
        overwrite=options.overwrite, **{k: x for k, x in given if k not in ("overrides", "figure")},
    )  # fmt: skip
    assert result.optimisation
    evaluate.present(result, options, Path(result.optimisation.folder))
