"""Train tasks with default settings, and score them beside the ideal observer where it is known.

    python benchmarks/accuracy.py [TASK ...] [--seeds 3] [--device cuda]

With no task it runs the built-in ones and those in benchmarks/tasks/, which takes 40 minutes on two
cores. Each training is a separate `train.py` process, timed from start to exit. With several
seeds a row is that of the median CNN, and the last columns give every seed.
"""

import argparse
import contextlib
import math
import tempfile
from pathlib import Path

import torch
from measuring import Cost, command_cost, program

from data_gen import InputError, load_task
from data_gen.backgrounds.lumpy import LumpyBackground
from data_gen.task_file import built_in_tasks
from observer_nets import roc
from observer_nets.devices import choose_device, fast_cpu
from observer_nets.evaluation import rate
from observer_nets.observers import ideal_observer
from observer_nets.runs.run import Run

HERE = Path(__file__).parent


def train(task: str, folder: Path, seed: int, device: str) -> Cost:
    options = ["--task", task, "--out", folder, "--seed", seed, "--device", device, "--overwrite"]
    return command_cost(program("train", *options), quiet=False)


def figures(runs: list[Run], cases: int, device: torch.device) -> list[str]:
    """ALROC, which with one location is the AUC: HO, J-CQO, CNN, ideal, two gaps, and each CNN."""
    task = load_task(runs[0].folder / "settings.yaml")
    observers = {name: runs[0].observer(name).to(device) for name in ("ho", "jcqo")}
    observers |= {f"cnn{run.record.seed}": run.observer("cnn").to(device) for run in runs}
    if not isinstance(task.background, LumpyBackground):  # which benchmarks/mcmc.py measures
        with contextlib.suppress(InputError):
            observers["ideal"] = ideal_observer(task)
    areas = {name: roc.alroc(rated) for name, rated in rate(task, observers, cases).items()}
    cnns = [area for name, area in areas.items() if name.startswith("cnn")]
    areas["cnn"] = sorted(cnns, key=lambda area: area.value)[(len(cnns) - 1) // 2]
    cells = [f"{areas[n].value:.4f}" if n in areas else "" for n in ("ho", "jcqo", "cnn", "ideal")]
    for other in ("ho", "ideal"):
        gap = roc.paired_difference(areas["cnn"], areas[other]) if other in areas else None
        cells.append(f"{gap.value:+z.4f} ± {gap.se:.4f}" if gap else "")
    return [*cells, ", ".join(f"{area.value:.4f}" for area in cnns)]


@fast_cpu()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    every_task = [*built_in_tasks(), *map(str, sorted(HERE.glob("tasks/*.yaml")))]
    parser.add_argument("tasks", nargs="*", default=every_task)
    parser.add_argument("--cases", type=int, default=200_000)
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--keep", type=Path, help="a folder in which to keep the runs")
    options = parser.parse_args()
    device = choose_device(options.device)

    print("| task | HO | J-CQO | CNN | ideal | CNN − HO | CNN − ideal | each CNN | s | GB |")
    print("|---" * 10 + "|")
    with tempfile.TemporaryDirectory() as scratch:
        for task in options.tasks:
            name = Path(task).stem
            folders = [
                Path(options.keep or scratch, name, f"seed{n}") for n in range(options.seeds)
            ]
            costs = [train(task, each, n, options.device) for n, each in enumerate(folders)]
            cells = figures([Run.open(each) for each in folders], options.cases, device)
            seconds = ", ".join(str(math.ceil(cost[0])) for cost in costs)
            row = [name, *cells, seconds, f"{max(cost[1] for cost in costs):.1f}"]
            print("|", " | ".join(row), "|", flush=True)


if __name__ == "__main__":
    main()
