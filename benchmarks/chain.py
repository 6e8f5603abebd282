"""CT and MRI: the projector against deepinv's, a large scan, a whole training, and the CNN on data.

    python benchmarks/chain.py [projection] [large] [training] [accuracy] [--share 1]

`--share` is the part of the default's images that each CNN gets.
"""

import tempfile
from pathlib import Path

import torch
from gaps import CASES, budget, compare, run_parts, show
from measuring import Work, command_cost, function_cost, program

import observer_nets as on
from data_gen import load_task
from data_gen.imaging.ct.projector import Projector

BATCH = 128
# ct-fbp's objects in white noise, of the strength that gives the HO the same SNR.
NO_CHAIN = ["acquisition=null", "processing=[]", "noise={kind: gaussian, sd: 36}"]
KNOWN = ["background={kind: none}", "stage=data"]


def ours(size: int, views: int) -> Work:
    projector, images = Projector((size, size), views), torch.randn(BATCH, size, size)
    projector(images)
    return lambda: projector(images)


def deepinvs(size: int, views: int, count: int) -> Work:
    from deepinv.physics import Tomography

    physics, images = Tomography(views, size, normalize=False), torch.randn(count, 1, size, size)
    physics.A(images)
    return lambda: physics.A(images)


def large_scan() -> Work:
    changes = {"size": 512, "pixel_mm": 0.25, "acquisition.views": 720, "background": "none"}
    return lambda: load_task("ct-fbp", changes | {"locations": [[256, 256]]}).sample(4)


def projection(share: float) -> None:
    print("| pixels, views | ms an image | deepinv's, at its best batch | times faster |")
    for size, views in ((64, 90), (128, 180)):
        own = function_cost(ours, size, views).seconds / BATCH
        peer = min(function_cost(deepinvs, size, views, n).seconds / n for n in (1, 16))
        print(f"| {size}², {views} | {1e3 * own:.3f} | {1e3 * peer:.2f} | {peer / own:.0f} |")


def large(share: float) -> None:
    cost = function_cost(large_scan)
    print(f"512², 720 views, a task and four images: {cost.seconds:.0f} s, {cost.gigabytes:.1f} GB")


def training(share: float) -> None:
    seconds = []
    for changes in ([], NO_CHAIN):
        with tempfile.TemporaryDirectory() as folder:
            options = (f"--set={each}" for each in budget("ct-fbp", changes, share))
            command = program("train", "--task=ct-fbp", f"--out={folder}", *options)
            seconds.append(command_cost(command).seconds)
            show("ct-fbp", changes, on.evaluate(Path(folder), cases=CASES, progress=False), "ho")
    print(f"{seconds[0]:.0f} s with the chain, {seconds[1]:.0f} s without:", end=" ")
    print(f"{seconds[0] / seconds[1]:.2f} times")


def accuracy(share: float) -> None:
    for task, changes, other in (
        ("ct-fbp", KNOWN, "ideal"),
        ("mri", [*KNOWN, "signal.amplitude=10"], "ideal"),
        ("ct-fbp", ["stage=data"], "ho"),
        ("mri", ["stage=data"], "ho"),
    ):
        compare(task, changes, other, share)


if __name__ == "__main__":
    run_parts(__doc__, projection, large, training, accuracy)
