"""Options that both commands have."""

import argparse


def add_shared_arguments(parser: argparse.ArgumentParser, observers_help: str) -> None:
    parser.add_argument("--observers", type=_names, metavar="A,B", help=observers_help)
    parser.add_argument("--device", default="auto", help="auto (the default), cpu, cuda or cuda:N")


def _names(text: str) -> list[str]:
    return list(dict.fromkeys(name.strip().lower() for name in text.split(",")))
