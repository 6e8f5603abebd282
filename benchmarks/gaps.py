"""What the benchmarks of a CNN against another observer share."""

import argparse
from collections.abc import Callable

import torch

import observer_nets as on
from observer_nets.report.result import Result
from observer_nets.training.defaults import prepare

CASES = 20_000


def budget(task: str, changes: list[str], share: float) -> list[str]:
    images = prepare(task, "default", changes, torch.device("cpu"))[1].cnn.images or 0
    return [*changes, f"cnn.images={round(share * images)}"]


def compare(task: str, changes: list[str], other: str, share: float) -> None:
    """Where `ideal` is exact the CNN starts near it, and gets a quarter of the share."""
    overrides = budget(task, changes, share / (4 if other == "ideal" else 1))
    result = on.assess(task, ["cnn", other], overrides=overrides, cases=CASES, progress=False)
    show(task, changes, result, other)


def show(task: str, changes: list[str], result: Result, other: str) -> None:
    area = result.systems[0].areas[0]
    gap = next(x.figures()[area] for x in result.differences if x.observers == ("cnn", other))
    areas = (f"{name} {result[name].figures()[area].value:.4f}" for name in ("cnn", other))
    print("|", " | ".join([task, " ".join(changes), area, *areas, f"{gap:+.4f}"]), "|", flush=True)


def run_parts(description: str | None, *parts: Callable[[float], None]) -> None:
    named = {part.__name__: part for part in parts}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("parts", nargs="*", default=[*named])
    parser.add_argument("--share", type=float, default=1.0)
    options = parser.parse_args()
    for name in options.parts:
        named[name](options.share)
