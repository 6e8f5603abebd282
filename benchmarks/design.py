"""Designing a system: the optimiser against a grid, MRI's lines, shared training, and long sweeps.

    python benchmarks/design.py [line] [line_cnn] [lines] [sharing] [points] [--share 1]

`--share` is the part of the default's images that each CNN gets.
"""

import tempfile
import time
from pathlib import Path

import numpy as np
from gaps import budget, run_parts
from measuring import command_cost, program

import observer_nets as on
from data_gen import load_task
from observer_nets.runs.sweep import plan

LINE = ['ties={imaging.height: "12 * imaging.width"}']


def _on_the_line(observer: str, overrides: list[str]) -> None:
    def ideal(width: float) -> float:
        changes = [*LINE, f"imaging.width={width}"]
        result = on.assess("bke", ["ideal"], overrides=changes, cases=100_000, progress=False)
        return result["ideal"].figures()["alroc"].value

    with tempfile.TemporaryDirectory() as folder:
        bounds = {"imaging.width": (2, 14)}
        result = on.optimise("bke", bounds, [observer], overrides=[*LINE, *overrides], out=folder)
    assert result.optimisation
    found, grid = result.optimisation.best["imaging.width"], np.arange(6, 8.1, 0.25).tolist()
    print(result.conclusion)
    print(f"| {observer} | width {found:.2f} | ideal ALROC {ideal(found):.4f} |", end=" ")
    print("the grid's best: {:.4f} at {} |".format(*max((ideal(x), x) for x in grid)), flush=True)


def line(share: float) -> None:
    _on_the_line("ideal", [])


def line_cnn(share: float) -> None:
    _on_the_line("cnn", budget("bke", [], share))


def lines(share: float) -> None:
    changes = ["acquisition={coils: 1}", "processing=[]"]
    with tempfile.TemporaryDirectory() as folder:
        result = on.optimise(
            "mri", None, ["ho"], choose={"lines": 12}, overrides=changes, out=folder
        )
    assert result.optimisation
    spaced, lowest, *_ = values = result.optimisation.optima[0].values
    print(f"SNR: spaced {spaced:.3f}, lowest {lowest:.3f}, chosen {max(values):.3f}")
    print(result.conclusion, flush=True)


def sharing(share: float) -> None:
    """The two ends of the sweep are farthest from the shared training, so they are checked."""
    widths, changes = np.linspace(0.5, 5, 10).tolist(), budget("lumpy", [], share)
    with tempfile.TemporaryDirectory() as folder:
        started = time.process_time()
        sweep = plan(
            "lumpy", ["cnn"], overrides=changes, sweeps=[f"imaging.width={str(widths)[1:-1]}"]
        )
        sweep.run(Path(folder))
        spent = time.process_time() - started
        for width in (widths[0], widths[-1]):
            started, own = time.process_time(), [*changes, f"imaging.width={width}"]
            both = {"alone": on.fit("cnn", "lumpy", overrides=own, progress=False)}
            ratio = spent / (time.process_time() - started)
            both["shared"] = on.load(Path(folder, f"imaging.width={width}-seed0"), "cnn")
            task = load_task("lumpy", own)
            gap = on.evaluate(both, task, cases=20_000, progress=False).differences[0].alroc
            print(
                f"| width {width} | alone − shared {gap:+.4f} | {ratio:.2f} trainings |", flush=True
            )


def points(share: float) -> None:
    for count in (250, 1000):
        with tempfile.TemporaryDirectory() as folder:
            values = ",".join(f"{1 + n / count:g}" for n in range(count))
            options = ["--task=ct", "--set=size=16", "--set=locations=[[8, 8]]", "--observers=npw"]
            command_cost(
                program("train", *options, f"--sweep=imaging.width={values}", f"--out={folder}")
            )
            cost = command_cost(program("evaluate", folder, "--cases=1000", "--observers=npw"))
            size = sum(x.stat().st_size for x in Path(folder).glob("*.*") if x.is_file()) / 1e6
        print(
            f"| {count} points | {cost.seconds:.0f} s | {cost.gigabytes:.2f} GB | {size:.0f} MB |"
        )


if __name__ == "__main__":
    run_parts(__doc__, line, line_cnn, lines, sharing, points)
