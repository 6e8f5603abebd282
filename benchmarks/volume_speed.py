"""A CHO on 1,000 volumes of 64³, against reading them with the format's own library.

python benchmarks/volume_speed.py
"""

import functools
import tempfile
from pathlib import Path

import nibabel
import numpy as np
from measuring import Work, function_cost

import observer_nets as on

SIDES, COUNT, SIZE = ("absent", "present"), 500, 64
LAYOUTS = {"npy": "NZYX", "nii.gz": "ZYX"}


def write(folder: Path) -> None:
    """16-bit volumes, as one array a class and as one file a case."""
    rng, squares = np.random.default_rng(0), ((np.indices([SIZE] * 3) - SIZE // 2) ** 2).sum(0)
    for contrast, side in zip((0, 3), SIDES, strict=True):
        signal = contrast * np.exp(-squares / 18)
        volumes = np.stack([rng.normal(1000 + signal, 20).astype("i2") for _ in range(COUNT)])
        (folder / side).mkdir()
        np.save(folder / side / "all.npy", volumes)
        for number, volume in enumerate(volumes):
            nibabel.Nifti1Image(volume.T, np.eye(4)).to_filename(folder / side / f"{number}.nii.gz")


def reading(folder: Path, suffix: str) -> Work:
    def load(path: Path) -> np.ndarray:
        if suffix == "npy":
            return np.load(path)
        return nibabel.Nifti1Image.from_filename(path).get_fdata(dtype=np.float32)

    return lambda: [load(path) for path in folder.glob(f"*/*.{suffix}")]


def assessing(folder: Path, suffix: str, observer: str) -> Work:
    files = {side: f"{folder / side}/*.{suffix}" for side in SIDES} | {"layout": LAYOUTS[suffix]}
    return functools.partial(on.assess, files, [observer], progress=False)


def main() -> None:
    print("| format | observer | seconds | GB | reading s | times the reading |")
    print("|---" * 6 + "|")
    with tempfile.TemporaryDirectory() as scratch:
        write(folder := Path(scratch))
        for suffix in LAYOUTS:
            plain = function_cost(reading, folder, suffix).seconds
            for observer in ("cho-lg", "cho-ms"):
                seconds, gigabytes = function_cost(assessing, folder, suffix, observer)
                figures = f"{seconds:.2f} | {gigabytes:.1f} | {plain:.2f} | {seconds / plain:.1f}"
                print(f"| `.{suffix}` | `{observer}` | {figures} |", flush=True)


if __name__ == "__main__":
    main()
