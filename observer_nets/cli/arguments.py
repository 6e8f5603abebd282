"""Options that several commands have, and the types of their values."""

import argparse
import json
from collections.abc import Callable
from pathlib import Path


def add_task_arguments(parser: argparse.ArgumentParser, required: bool) -> None:
    add = parser.add_argument
    add("--task", required=required, help="a task file, or a built-in task such as clb or lumpy")
    add(
        "--set",
        action="append",
        default=[],
        dest="overrides",
        metavar="KEY=VALUE",
        help="change a setting, such as noise.sd=30; repeatable",
    )
    add(
        "--tie",
        action="append",
        dest="overrides",
        type=_tie,
        metavar="KEY=EXPRESSION",
        help="make a setting follow others, such as imaging.height=12*imaging.width; repeatable",
    )
    add_plugin_argument(parser)


def add_training_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--preset",
        choices=["default", "smoke", "paper"],
        default="default",
        help="smoke: a few seconds, for tests; paper: the published recipe, which needs a GPU",
    )
    add("--seed", type=int, default=0, help="of the training images and weights (default 0)")
    add("--out", type=Path, help="the run's folder (default: runs/, named after the command)")
    add("--overwrite", action="store_true", help="replace a run that is already in the folder")


def add_plugin_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--plugin",
        type=Path,
        action="append",
        default=[],
        metavar="FILE",
        help="run this Python file, which registers your own models or observers; repeatable",
    )


def load_plugins(options: argparse.Namespace) -> None:
    for path in options.plugin:
        from data_gen.plugins import load_plugin  # it imports torch

        load_plugin(path)


def add_shared_arguments(parser: argparse.ArgumentParser, observers_help: str) -> None:
    parser.add_argument("--observers", type=_names, metavar="A,B", help=observers_help)
    parser.add_argument("--device", default="auto", help="auto (the default), cpu, cuda or cuda:N")


def checked(
    convert: Callable[[str], float], allowed: Callable[[float], bool], expected: str
) -> Callable[[str], float]:
    def parse(text: str) -> float:
        try:
            if allowed(value := convert(text)):
                return value
        except ValueError:
            pass
        raise argparse.ArgumentTypeError(f"expected {expected}, but got {text!r}")

    return parse


def numbers(text: str) -> list[float]:
    return [float(part) for part in text.split(",")]


def _tie(text: str) -> str:
    key, equals, expression = text.partition("=")
    if not (equals and key.strip()):
        raise argparse.ArgumentTypeError(f"expected KEY=EXPRESSION, but got {text!r}")
    return f"ties={json.dumps({key.strip(): expression})}"


def _names(text: str) -> list[str]:
    return list(dict.fromkeys(name.strip().lower() for name in text.split(",")))
