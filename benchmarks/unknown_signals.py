"""The CNN on random signals, free search and estimation; and the time of a large search.

    python benchmarks/unknown_signals.py [accuracy] [speed] [--share 0.2]

`--share` is the part of the default's images that each CNN gets.
"""

import tempfile

from gaps import compare, run_parts
from measuring import command_cost, program

KNOWN = ["background={kind: none}"]
SIZES = ["signal.width={uniform: [1.2, 3]}"]
GRID = str([[row, column] for row in (64, 128, 192) for column in (64, 128, 192)])


def accuracy(share: float) -> None:
    for task, changes, other in (
        ("estimation", [], "ideal"),
        ("lumpy", [*KNOWN, *SIZES], "ideal"),
        ("search", KNOWN, "ideal"),
        ("lumpy", SIZES, "ho"),
        ("search", [], "ho"),
    ):
        compare(task, changes, other, share)


def speed(share: float) -> None:
    """A CNN scores as fast after a short training as after a long one."""
    large = ["size=256", "background.lumps=128", "cnn.images=200", "cnn.validation_images=40"]
    large += ["cnn.first_depth=5", "cnn.max_depth=5", "cnn.images_per_depth=200", "cnn.band=null"]
    seconds = {}
    for kind, changes in (("search", []), ("listed", [f"locations={GRID}"])):
        with tempfile.TemporaryDirectory() as folder:
            options = [f"--set={each}" for each in (*large, *changes)]
            command_cost(
                program("train", "--task=search", "--observers=ho,cnn", f"--out={folder}", *options)
            )
            for name in ("ho", "cnn"):
                command = program("evaluate", folder, f"--observers={name}")
                seconds[kind, name] = command_cost(command).seconds
    for name in ("ho", "cnn"):
        search, listed = seconds["search", name], seconds["listed", name]
        print(f"| {name} | {search:.0f} s | {listed:.0f} s | {search / listed:.2f} times |")


if __name__ == "__main__":
    run_parts(__doc__, accuracy, speed)
