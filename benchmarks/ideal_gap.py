"""The learned ideal observers on a lumpy task: whole commands, and their paired gaps to the MCMC.

    python benchmarks/ideal_gap.py [TASK] [--only ROW ...] [--seeds 3] [--earlier CHECKOUT]

With `--earlier`, the default command of the version in that folder is the baseline. Runs, their
times and the chains' scores stay in `--keep`, so that the same command resumes.
"""

import argparse
import json
import sys
from pathlib import Path

import numpy as np
import torch
from measuring import command_cost, program

from data_gen import load_task
from observer_nets import load, roc
from observer_nets.devices import fast_cpu
from observer_nets.observers import ideal_observer
from observer_nets.training.defaults import prepare

# The observers that a command trains, its share of the default's images, and any other settings.
ROWS: dict[str, tuple[str, float, list[str]]] = {
    "cnn": ("cnn,jcqo,ho", 1, []),
    "cnn-quarter": ("cnn,jcqo,ho", 0.28, ["cnn.first_depth=16"]),
    "score-io": ("score-io", 1, []),
    "score-io-tenth": ("score-io", 0.13, ["score.depth=10", "score.batch=32"]),
}


def command(row: str, task: str, earlier: Path) -> list[str]:
    if row == "earlier":
        return [sys.executable, str(earlier / "train.py")]
    observers, share, changes = ROWS[row]
    images = prepare(task, "default", [], torch.device("cpu"))[1].cnn.images or 0
    budget = [f"cnn.images={round(share * images)}", "cnn.validation_images=4000"] * (share < 1)
    return program("train", f"--observers={observers}", *(f"--set={x}" for x in changes + budget))


@fast_cpu()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", nargs="?", default="lumpy")
    parser.add_argument("--only", nargs="*", choices=ROWS, default=list(ROWS))
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--cases", type=int, default=20_000)
    parser.add_argument("--earlier", type=Path)
    parser.add_argument("--keep", type=Path, default=Path("runs/ideal-gap"))
    options, rule = parser.parse_args(), roc.DecisionRule()
    task, home = load_task(options.task), options.keep / Path(options.task).stem
    home.mkdir(parents=True, exist_ok=True)
    images, labels = task.sample(options.cases)
    if not (chains := home / f"ideal-{options.cases}.npy").exists():
        np.save(chains, ideal_observer(task).estimate(images)[0])

    def figures(scores: np.ndarray) -> list[roc.Statistic]:
        entropy = roc.cross_entropy(rule.log_posteriors(scores), labels.numpy())
        return [entropy, roc.alroc(rule.ratings(scores, labels.numpy()))]

    ideal = figures(np.load(chains))
    print("| command | seed | seconds | nats above ideal | ALROC less ideal | ALROC |")
    for row in ["earlier"] * bool(options.earlier) + options.only:
        for seed in range(options.seeds):
            run, cost = home / f"{row}-{seed}", home / f"{row}-{seed}.json"
            if not cost.exists():
                arguments = [f"--task={options.task}", f"--seed={seed}", f"--out={run}"]
                whole = [*command(row, options.task, options.earlier), *arguments, "--overwrite"]
                cost.write_text(json.dumps(command_cost(whole).seconds))
            observer = load(run, "score-io" if "score" in row else "cnn")
            ours = figures(torch.cat([observer(part).cpu() for part in images.split(250)]).numpy())
            gaps = (f"{x.value:+.4f} ± {x.se:.4f}" for x in map(roc.paired_difference, ours, ideal))
            seconds = json.loads(cost.read_text())
            cells = [row, str(seed), f"{seconds:.0f}", *gaps, f"{ours[1].value:.4f}"]
            print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
