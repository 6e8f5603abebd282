"""A CNN trained on 20,000 saved lumpy backgrounds, against one trained on the simulator.

    python benchmarks/stored_backgrounds.py [--runs FOLDER]

Both have default settings, and are scored on the same fresh images from the simulator. A run that
FOLDER already holds is not trained again.
"""

import argparse
from pathlib import Path

import numpy as np

import observer_nets
from data_gen import Stream, load_task
from observer_nets import roc
from observer_nets.evaluation import rate
from observer_nets.observers.scoring import Scorer


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=Path, default=Path("runs/stored-backgrounds-benchmark"))
    folder, task = parser.parse_args().runs, load_task("lumpy")
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / "backgrounds.npy"
    np.save(path, task.background.examples(task.grid, 20_000, Stream("saved")).numpy())
    observers: dict[str, Scorer] = {}
    for name, overrides in (
        ("stored", [f"background={{kind: files, path: '{path}'}}"]),
        ("simulated", []),
    ):
        run = observer_nets.train("lumpy", ["ho", "cnn"], out=folder / name, overrides=overrides)
        observers |= {f"{each}, {name}": observer_nets.load(run, each) for each in ("ho", "cnn")}
    areas = {name: roc.alroc(rated) for name, rated in rate(task, observers, 100_000).items()}
    for name, area in areas.items():
        print(f"{name}: {area.value:.4f}")
    gap = roc.paired_difference(areas["cnn, stored"], areas["cnn, simulated"])
    print(f"CNN gap: {gap.value:+.4f} ± {gap.se:.4f}")


if __name__ == "__main__":
    main()
