"""Real kills at random moments, and memory over a long run.

    python benchmarks/survival.py [kills] [memory]

Both use a small task. The killed run saves every half second, so that kills often land in a write.
"""

import argparse
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
import torch
from measuring import program

import observer_nets
from observer_nets.training.defaults import prepare

SMALL = ["size=16", "locations=[[3, 3], [3, 12], [12, 8]]", "background.lumps=2", "cnn.width=8"]
KILLS = 20
OFTEN = (
    "import sys, lightning.fabric; from observer_nets import cli, planning, training;"
    "training.checkpoints.SECONDS_BETWEEN_SAVES = 0.5; print(flush=True); sys.exit(cli.main())"
)


def options(folder: Path, *more: str) -> list[str]:
    sets = [f"--set={each}" for each in (*SMALL, *more)]
    return ["train", "--task", "lumpy", *sets, "--device", "cpu", "--out", str(folder)]


def kills(scratch: Path) -> None:
    budget, generator, count = "cnn.images=600000", random.Random(0), 0
    subprocess.run(program(*options(scratch / "whole", budget)), check=True, capture_output=True)
    while True:
        command = [sys.executable, "-c", OFTEN, *options(scratch / "broken", budget)]
        process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
        assert process.stdout
        process.stdout.readline()  # the imports are done
        try:
            assert process.wait(generator.uniform(0, 2.5) if count < KILLS else None) == 0
            break
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()
            count += 1
    for name in ("ho", "jcqo", "cnn"):
        a, b = (observer_nets.load(scratch / run, name).state_dict() for run in ("whole", "broken"))
        same = a.keys() == b.keys() and all(torch.equal(a[key], b[key]) for key in a)
        print(f"{name} after {count} kills: {'the same' if same else 'DIFFERENT'} weights")


def memory(scratch: Path) -> None:
    """Ten times the images of the default budget of lumpy."""
    default = prepare("lumpy", "default", [], torch.device("cpu"))[1].cnn.images or 0
    command = program(*options(scratch / "long", f"cnn.images={10 * default}", "cnn.batch=400"))
    process, sizes = psutil.Popen(command, stderr=subprocess.DEVNULL), []
    while process.poll() is None:
        sizes.append(process.memory_info().rss / 1e9)
        time.sleep(0.5)
    tenths = [max(sizes[len(sizes) * n // 10 : len(sizes) * (n + 1) // 10]) for n in range(10)]
    print(f"{10 * default:,} images; GB in each tenth:", ", ".join(f"{x:.3f}" for x in tenths))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["kills", "memory"])
    for part in parser.parse_args().parts:
        with tempfile.TemporaryDirectory() as scratch:
            {"kills": kills, "memory": memory}[part](Path(scratch))


if __name__ == "__main__":
    main()
