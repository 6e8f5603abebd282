"""The wheel holds all that the program needs, and works away from the checkout."""

import os
import subprocess
import sys
import zipfile

from hatchling.builders.wheel import WheelBuilder
from workspace import ROOT


def test_the_wheel_runs_with_no_compiler_triton_or_bfloat16(tmp_path):
    (wheel,) = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    site = tmp_path / "site"
    zipfile.ZipFile(wheel).extractall(site)
    assert {path.name for path in site.iterdir() if "-" not in path.name} == {
        "data_gen",
        "observer_nets",
    }
    assert len(list(site.glob("*/py.typed"))) == 2
    script = f"""
import sys
sys.modules["triton"] = None
import observer_nets
from observer_nets.cli import main
assert observer_nets.__file__.startswith({str(site)!r})
quick = ["--preset", "smoke", "--set", "cnn.bfloat16=false", "--set", "cnn.images=400"]
quick += ["--observers", "ho,cnn"]
sys.exit(main(["train", "--task", "lumpy", *quick]) or main(["evaluate", "--cases", "40"]))
"""
    environment = os.environ | {"PYTHONPATH": str(site), "PATH": ""}
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=environment, check=True)
    assert len(list(tmp_path.glob("runs/*/report.html"))) == 1
