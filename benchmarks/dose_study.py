"""Dose studies: how often the saving's interval is right, how often inserts are found in noise,
whether finding them flatters d′, and the time of a whole study against that of importing torch."""

import argparse
import contextlib
import os
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from measuring import command_cost, program
from phantoms import Phantom

import observer_nets as on
from data_gen import InputError
from data_gen.io.inserts import Pooled, inserts_in_scans
from data_gen.io.stack import Stack

BOTH = ["cho-lg", "npw"]
PLAIN = Phantom(48, ((23.3, 24.6, 7.0, 19.0),))  # whose NPW observer has d′ = 3.1 at the full dose
ROUGH = Phantom(72, ((33.3, 37.6, 7.0, 19.0),), rough=True)


def coverage(trials: int) -> None:
    """Every other trial is rough, and there are a third as many of 200 slices. A trial that gives
    no figure has an interval all the same."""
    print("| slices | saving | covered: cho-lg | npw | no figure | median | low | high |")
    for slices in (20, 200):
        for saving in (0, 0.3, 0.6):
            rows = []
            for trial in range(trials if slices == 20 else trials // 3):
                with tempfile.TemporaryDirectory() as folder:
                    seed = 10_000 * slices + 100_000 * round(10 * saving)
                    paths: Any = (ROUGH if trial % 2 else PLAIN).write_study(
                        Path(folder), {"new": saving, "old": 0}, slices, seed + trial
                    )
                    result = on.assess(None, BOTH, roi="auto", progress=False, **paths)
                cho, npw = (x for x in result.dose_saving or () if x.a == "new")
                covered = [x.ci[0] <= saving <= x.ci[1] for x in (cho, npw)]
                rows.append([*covered, cho.value is None, cho.value, *cho.ci])
            table = np.array(rows, float)
            shares = [*table[:, :3].mean(0), *np.nanmedian(table[:, 3:], axis=0)]
            print(f"| {slices} | {saving:.0%} |", *(f"{x:.1%} |" for x in shares), flush=True)


def false_inserts(trials: int) -> None:
    print("| scans | slices | nothing found |")
    for name, phantom in (("plain", PLAIN), ("rough", ROUGH)):
        for slices in (5, 20, 200):
            rng, empty = np.random.default_rng(slices), 0
            for _ in range(trials):
                scans = [
                    [Stack(phantom.scan(slices, dose, False, rng), 0) for _ in range(2)]
                    for dose in (50, 100)
                ]
                empty += not inserts_in_scans(Pooled.of(scans, min(10, slices)), 5)
            print(f"| {name} | {slices} | {empty / trials:.1%} |", flush=True)


def flattery(trials: int) -> None:
    """One faint insert in one scan, which is where choosing its place could gain the most."""
    insert, gaps = (31.4, 30.7, 7.0, 11.0), []
    for trial in range(trials):
        rng, phantom = np.random.default_rng(trial), Phantom(inserts=(insert,))
        images: Any = {x: phantom.scan(20, 100, x == "present", rng) for x in ("absent", "present")}
        ways: Any = {"roi": "auto"}, {"roi": (*insert[:2], 32), "signal": f"disc:{insert[2]}"}
        with contextlib.suppress(InputError):
            found, told = (on.assess(None, BOTH, progress=False, **images, **x).runs for x in ways)
            if len(found) == 1:
                pairs = zip(found[0].observers.values(), told[0].observers.values(), strict=True)
                gaps.append([a.d_prime.value - b.d_prime.value for a, b in pairs])  # type: ignore[union-attr]
    mean, error = np.mean(gaps, 0), np.std(gaps, 0) / np.sqrt(len(gaps))
    print(f"Found in {len(gaps)} of {trials}. d′, less that with the true place: {mean} ± {error}")


def speed(_trials: int) -> None:
    """The LCD_CT study, without the report."""
    data = Path(os.environ["OBSERVER_NETS_REFERENCE_DATA"], "lcd_ct/small_dataset")
    sides = [f"--{x}={data}/{{system}}/dose_{{dose}}/signal_{x}" for x in ("absent", "present")]
    torch, ours = [], []
    for _ in range(3):
        torch.append(command_cost([sys.executable, "-c", "import torch"]).seconds)
        with tempfile.TemporaryDirectory() as out:
            study = program("assess", *sides, "--roi", "auto", "--no-report", "--out", out)
            ours.append(command_cost(study).seconds)
    print(f"{min(ours):.2f} s, which is {min(ours) / min(torch):.2f} times import torch")


if __name__ == "__main__":
    parts = {each.__name__: each for each in (coverage, false_inserts, flattery, speed)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--trials", type=int, default=100)
    options = parser.parse_args()
    parts[options.part](options.trials)
