"""What the tests of the commands share."""

import json
import os
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
TASK = """\
size: [20, 28]
imaging: {height: 4, width: 1.5}
background: {kind: lumpy, lumps: 3, amplitude: 1, width: 4}
signal: {kind: gaussian, amplitude: 5e-1, width: 2}
locations: [[5, 6], [14, 20], [10, 13]]
noise: {kind: gaussian, sd: 2}
"""
LINEAR = ["cho-lg", "cho-dog", "cho-gabor", "npw", "npwe"]
QUICK = ["--preset", "smoke", "--set", "cnn.images=400"]
MINE = ["train", "--task", "mine.yaml", *QUICK, "--out", "runs/mine"]


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def reference(name):
    """A folder of published data, and its expected values."""
    folder = Path(os.environ.get("OBSERVER_NETS_REFERENCE_DATA", "/nonexistent")) / name
    if not folder.is_dir():
        pytest.skip("OBSERVER_NETS_REFERENCE_DATA does not name the reference data")
    return folder, json.loads((folder / "expected.json").read_text())


# What a script sees under `sbatch -n 8`, without srun.
SBATCH = {"SLURM_NTASKS": "8", "SLURM_JOB_NAME": "job", "SLURM_JOB_ID": "7"}
SBATCH |= {"SLURM_NODELIST": "localhost", "SLURM_PROCID": "0", "SLURM_LOCALID": "0"}
