"""Every feature through Python and the command line, beside a baseline in the same run.

    python benchmarks/speed.py [PART ...]

It uses a GPU if there is one. `race` is the headline, time to accuracy; it and `large-stack`, which
writes 6 GB, run only when named, or with `all`. A slow baseline is timed on less and scaled up.
"""

import argparse
import multiprocessing
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

import features
import numpy as np
import polars as pl
import race
import stack_files
from features import Setting
from measuring import Cost, command_cost, function_cost, program

GRID_25 = str([[24 + 52 * r, 24 + 52 * c] for r in range(5) for c in range(5)])
LUMPY: Setting = ("lumpy", [])
WIDE: Setting = ("lumpy", ["size=[100, 300]", "background.lumps=50"])
LARGE: Setting = ("lumpy", ["size=256", "background.lumps=120", f"locations={GRID_25}"])
LEVEL = "background={kind: known, level: 200}"
SIMULATED: dict[str, Setting] = {
    "lumpy": LUMPY,
    "clb": ("clb", []),
    "texture": ("texture", []),
    "speckle": ("speckle", []),
    "Gaussian noise": ("bke", ["noise.kind=gaussian"]),
    "Laplacian noise": ("bke", []),
    "Poisson noise": ("bke", [LEVEL, "noise.kind=poisson"]),
    "Poisson-Gaussian noise": ("bke", [LEVEL, "noise.kind=poisson-gaussian"]),
    "CT noise": ("ct", []),
}


def row(what: str, ours: Cost, plain: float | None = None, command: Sequence[str] = ()) -> None:
    whole = command_cost(command) if command else None
    cells = [what, f"{ours.seconds:.3g}", f"{ours.gigabytes:.1f}"]
    cells += [f"{plain:.3g}", f"{plain / ours.seconds:.3g}"] if plain else ["", ""]
    cells += [f"{whole.seconds:.1f}", f"{whole.gigabytes:.1f}"] if whole else ["", ""]
    print("|", " | ".join(cells), "|", flush=True)


def options(setting: Setting, *more: str) -> list[str]:
    return ["--task", setting[0], *(f"--set={each}" for each in (*setting[1], *more))]


def train(folder: Path, *arguments: object) -> list[str]:
    return program("train", *arguments, "--out", folder / "run", "--overwrite")


def simulators(folder: Path) -> None:
    for name, (task, overrides) in SIMULATED.items():
        for count, size in ((2000, []), (200, ["size=256"])):
            setting, few = (task, overrides + size), 1 if name == "clb" else count // 10
            plain = function_cost(features.simulate_plainly, setting, few).seconds * count / few
            out = tempfile.mkdtemp(dir=folder)
            command = program("simulate", *options(setting), "--images", count // 2, "--out", out)
            what = f"{name}, {count} images{' of 256×256' * bool(size)}"
            row(
                what,
                function_cost(features.simulate, setting, count),
                plain,
                () if size else command,
            )


def observers(folder: Path) -> None:
    textures: list[Setting] = [("texture", []), ("texture", ["size=256"])]
    for what, name, setting, dense in (
        ("HO, lumpy", "ho", LUMPY, True),
        ("HO, 256×256, 25 locations", "ho", LARGE, False),
        ("J-CQO, texture", "jcqo", textures[0], True),
        ("J-CQO, texture of 256×256", "jcqo", textures[1], False),
    ):
        plain = function_cost(features.fit_densely, setting, name).seconds if dense else None
        command = train(folder, *options(setting), "--observers", name)
        row(what, function_cost(features.fit, setting, name), plain, command)


def networks(folder: Path) -> None:
    for what, setting, count in (
        ("lumpy", LUMPY, 20_000),
        ("100×300", WIDE, 4000),
        ("256×256, 25 locations", LARGE, 2000),
    ):
        budget = [f"cnn.images={count}", f"cnn.validation_images={count // 20}"]
        few = count // 500
        learning, using = (
            function_cost(features.paper_network, setting, few, learn).seconds * 500
            for learn in (True, False)
        )
        command = train(folder, *options(setting, *budget), "--observers", "cnn")
        row(
            f"training, {what}, {count} images",
            function_cost(features.fit, setting, "cnn", *budget),
            learning,
            command,
        )
        command = program("evaluate", folder / "run", "--cases", count)
        row(
            f"scoring, {what}, {count} images",
            function_cost(features.score, setting, count),
            using,
            command,
        )


def chains(folder: Path) -> None:
    poisson: Setting = ("lumpy", ["noise.kind=poisson", "signal.amplitude=0.12"])
    for what, setting, count in (("lumpy", LUMPY, 200), ("lumpy in Poisson noise", poisson, 20)):
        command_cost(train(folder, *options(setting), "--observers", "ideal"))
        plain = function_cost(features.chain_plainly, LUMPY, 10_000).seconds * 20 * count
        command = program("evaluate", folder / "run", "--cases", count)
        row(
            f"MCMC, {what}, {count} images",
            function_cost(features.ideal, setting, count),
            plain if setting is LUMPY else None,
            command,
        )


def statistics(folder: Path) -> None:
    for count in (1000, 10_000_000):
        truth, rating = features.ratings(count)
        table = folder / f"{count}.csv"
        pl.DataFrame({"case": np.arange(count), "truth": truth, "rating": rating}).write_csv(table)
        plain, ours = (
            function_cost(f, count) for f in (features.area_by_scikit_learn, features.area)
        )
        command = program("evaluate", table, "--out", folder / "report")
        row(f"AUC and interval, {count:,} ratings", ours, plain.seconds, command)
        row("the same without the report", ours, plain.seconds, [*command, "--no-report"])


def readers(folder: Path) -> None:
    generator = np.random.default_rng(0)
    for suffix in stack_files.LOADERS:
        for count, size in ((50, 64), (2000, 128)):
            paths = [folder / f"{side}{count}{suffix}" for side in "ap"]
            for path in paths[: 1 if count < 100 else 2]:
                stack_files.write(
                    path, generator.integers(4000, size=(count, size, size), dtype=np.uint16)
                )
            plain = function_cost(features.read_plainly, stack_files.load, paths[0]).seconds
            command = train(
                folder,
                "--absent",
                paths[0],
                "--present",
                paths[1],
                "--axis",
                0,
                "--observers",
                "cho-dog",
            )
            row(
                f"{suffix}, {count} of {size}×{size}",
                function_cost(features.read, paths[0]),
                plain,
                command if count > 100 else (),
            )


def cho(folder: Path, count: int = 10_000) -> None:
    files = Path(tempfile.mkdtemp(dir=folder))
    setting: Setting = (
        "ct",
        ["size=128", "locations=[[64, 64]]", "noise={kind: gaussian, sd: 20}"],
    )
    command_cost(program("simulate", *options(setting), "--images", count // 2, "--out", files))
    sides = ["--absent", files / "absent.npy", "--present", files / "present.npy"]
    plain = function_cost(features.cho_plainly, files).seconds
    what = f"CHO, {count:,} of 128×128 ({count * 128**2 * 4 / 1e9:.1f} GB)"
    row(
        what,
        function_cost(features.cho, files),
        plain,
        train(folder, *sides, "--observers", "cho-dog"),
    )


def growth(folder: Path) -> None:
    """Ten times the images, the pixels and the locations, in the whole command."""
    places = [[6 + 10 * (n // 5), 6 + 12 * (n % 5)] for n in range(30)]
    base = [
        "cnn.images=6000",
        "cnn.validation_images=600",
        "cnn.max_depth=2",
        f"locations={places[:3]}",
    ]
    for what, changes in (
        ("64×64, 3 locations, 6,000 images", []),
        ("ten times the images", ["cnn.images=60000", "cnn.validation_images=6000"]),
        ("ten times the pixels", ["size=202", "background.lumps=80"]),
        ("ten times the locations", [f"locations={places}"]),
    ):
        cost = command_cost(train(folder, *options(LUMPY, *base, *changes)))
        print(f"| train: {what} | | | | | {cost.seconds:.1f} | {cost.gigabytes:.1f} |", flush=True)


def start_up(folder: Path) -> None:
    plain = command_cost([sys.executable, "-c", "import torch"]).seconds
    roc = command_cost([sys.executable, "-c", "import observer_nets.roc"])
    row(
        "import of roc, and --help; against importing torch",
        roc,
        plain,
        program("evaluate", "--help"),
    )


PARTS: dict[str, Callable[[Path], None]] = {
    part.__name__.replace("_", "-"): part
    for part in (
        simulators,
        observers,
        networks,
        chains,
        statistics,
        readers,
        cho,
        growth,
        start_up,
    )
}
SLOW: dict[str, Callable[[Path], None]] = {
    "large-stack": lambda folder: cho(folder, 92_000),
    "race": lambda folder: race.main([]),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(PARTS), help=", ".join(PARTS | SLOW))
    parts = parser.parse_args().parts
    multiprocessing.set_forkserver_preload(["features", "stack_files", "race"])
    print("| feature | Python s | GB | baseline s | times faster | command s | GB |")
    print("|---" * 7 + "|")
    for name in PARTS | SLOW if "all" in parts else parts:
        with tempfile.TemporaryDirectory() as folder:
            (PARTS | SLOW)[name](Path(folder))


if __name__ == "__main__":
    main()
