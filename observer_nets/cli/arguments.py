"""Options that several commands have, and the types of their values."""

import argparse
from collections.abc import Callable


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


def _names(text: str) -> list[str]:
    return list(dict.fromkeys(name.strip().lower() for name in text.split(",")))
