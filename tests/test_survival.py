"""Interruptions, full disks, damage and several processes."""

import itertools
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import torch
from workspace import MINE, QUICK, ROOT, SBATCH, contents

import observer_nets
from observer_nets.runs.run import Run
from observer_nets.training.checkpoints import Checkpointer

LONGER = ["--task", "mine.yaml", "--preset", "smoke", "--set", "cnn.images=9000"]
LONGER += ["--set", "cnn.images_per_depth=2000", "--device", "cpu"]
LOOPBACK = os.environ | {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}


def assert_same_weights(first, second):
    for name in Run.open(Path(first)).record.observers:
        weights = (observer_nets.load(run, name).state_dict() for run in (first, second))
        torch.testing.assert_close(*weights, atol=0, rtol=0)


@pytest.fixture
def stopping_at_every_write(monkeypatch):
    """Checkpoints are often due, and each command is stopped just after its fifth new file."""
    due = itertools.cycle([True] * 2 + [False] * 21)
    monkeypatch.setattr(Checkpointer, "is_due", property(lambda _: next(due)))
    replace, written = Path.replace, []

    def replace_then_stop(partial, path):
        replace(partial, path)
        written.append(path)
        if len(written) % 5 == 0:
            raise KeyboardInterrupt

    def until_finished(command, *arguments):
        with monkeypatch.context() as patch:
            patch.setattr(Path, "replace", replace_then_stop)
            statuses = [command(*arguments)[0]]
            while statuses[-1] == 130 and len(statuses) < 60:
                statuses.append(command(*arguments)[0])
        assert statuses[-1] == 0, written[-9:]
        assert len(statuses) > 3

    return until_finished


def test_a_run_stopped_at_every_write_ends_with_the_same_weights(command, stopping_at_every_write):
    command("train", *LONGER, "--out", "whole")
    stopping_at_every_write(command, "train", *LONGER, "--out", "broken")
    assert_same_weights("whole", "broken")
    assert not list(Path("broken").glob(".[cp]*"))


def test_cross_validation_resumes_too(command, stopping_at_every_write):
    command("simulate", "--task", "mine.yaml", "--images", 40, "--out", "files")
    train = ["train", "--absent", "files/absent.npy", "--present", "files/present.npy", *QUICK]
    train += ["--observers", "npw,cnn", "--folds", 2, "--device", "cpu"]
    command(*train, "--out", "whole")
    stopping_at_every_write(command, *train, "--out", "broken")
    np.testing.assert_array_equal(
        *(observer_nets.load(run, "cnn").held_out.scores for run in ("whole", "broken"))
    )


def test_an_interrupted_overwrite_of_a_sweep_keeps_what_it_has_done(command, monkeypatch):
    sweep = ["train", "--task", "mine.yaml", "--observers", "ho", "--sweep", "noise.sd=1,2,3"]
    sweep += ["--out", "sweep", "--overwrite"]
    command(*sweep)
    finish = Run.finish

    def finish_then_stop(run):
        finish(run)
        raise KeyboardInterrupt

    monkeypatch.setattr(Run, "finish", finish_then_stop)
    left = [command(*sweep)[2].splitlines()[0] for _ in range(3)]
    assert [line[:10] for line in left] == ["Run 1 of 3", "Run 1 of 2", "Run 1 of 1"]


@pytest.mark.parametrize(("number", "status"), [(signal.SIGTERM, 143), (signal.SIGKILL, -9)])
def test_a_killed_run_is_not_taken_for_a_finished_one(command, number, status):
    endless = [*LONGER, "--set", "cnn.images=1e9", "--out", "killed"]
    process = subprocess.Popen([sys.executable, ROOT / "train.py", *endless])
    while process.poll() is None and not Path("killed/jcqo.pt").exists():
        time.sleep(0.05)
    assert "another process" in command("train", *endless)[2]
    process.send_signal(number)
    assert process.wait() == status
    assert "unfinished" in command("evaluate", "killed")[2]
    before = contents("killed")
    assert "other settings" in command("train", *endless, "--seed", 1)[2]
    assert contents("killed") == before


def test_a_full_disk_gets_a_message_and_the_run_resumes(command):
    resource = pytest.importorskip("resource")
    wide = [*LONGER, "--set", "cnn.width=32"]  # so that a checkpoint is the file that does not fit
    wide += ["--observers=cnn", "--set=cnn.images=3000", "--set=cnn.images_per_depth=1000"]
    command("train", *wide, "--out", "whole")
    full = subprocess.run(
        [sys.executable, ROOT / "train.py", *wide, "--out", "full"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (190_000, 190_000)),
        capture_output=True,
        text=True,
    )
    assert full.returncode == 2 and "cannot write" in full.stderr and "Traceback" not in full.stderr
    assert command("train", *wide, "--out", "full")[0] == 0
    assert_same_weights("whole", "full")


def test_an_older_versions_unfinished_cnn_is_not_resumed(command):
    path = Path("runs/mine/run.json")
    path.write_text(
        json.dumps(json.loads(path.read_text()) | {"format_version": 2, "finished": False})
    )
    before = contents("runs/mine")
    assert "older version" in command(*MINE)[2] and contents("runs/mine") == before
    assert command(*MINE, "--overwrite")[0] == 0


def test_divergence_stops_the_run_and_gives_no_figure(command):
    status, _, message = command("train", *LONGER, "--set", "cnn.learning_rate=1e9", "--out", "nan")
    assert status == 1 and "cnn.learning_rate" in message
    assert command("evaluate", "nan")[:2] == (2, "")


def test_running_out_of_memory_names_a_setting(command, monkeypatch):
    monkeypatch.setattr(
        "observer_nets.training.cnn.loop.Trainer.fit", lambda *_: torch.empty(10**15)
    )
    status, _, message = command("train", *LONGER)
    assert status == 2 and "lower cnn.batch" in message


@pytest.mark.parametrize("name", ["run.json", "settings.yaml", "cnn.pt", "ho.pt"])
@pytest.mark.parametrize("damage", ["missing", "empty", "halved", "garbled"])
def test_a_damaged_run_gets_a_message(command, name, damage):
    path = Path("runs/mine", name)
    data = path.read_bytes()
    middle = len(data) // 2
    path.unlink()
    if damage != "missing":
        garbled = data[:middle] + b"\xff\x00" * 20 + data[middle + 40 :]
        path.write_bytes({"empty": b"", "halved": data[:middle], "garbled": garbled}[damage])
    status, output, message = command("evaluate", "runs/mine", "--cases", 8)
    assert (status, output) == (2, "") and name in message


def test_settings_changed_after_training_are_noticed(command):
    path = Path("runs/mine/settings.yaml")
    path.write_text(path.read_text().replace("sd: 2.0", "sd: 3.0"))
    assert "changed after training" in command("evaluate", "runs/mine")[2]
    assert command(*MINE, "--overwrite")[0] == 0


RECORDING = """
import os
import data_gen

@data_gen.register
def recorded(images, generator):
    noise = generator.laplace(0, 4, images.shape)
    if len(images) == 30:
        with open(f"drawn-{os.environ.get('LOCAL_RANK', 0)}", "a") as file:
            print(noise.flat[0], file=file)
    return images + noise
"""


@pytest.mark.parametrize("launcher", ["devices", "torchrun"])
def test_two_ranks_see_different_images_and_learn_as_much(command, figures, launcher):
    if (os.cpu_count() or 1) < 2:
        pytest.skip("needs two cores")
    Path("noise.py").write_text(RECORDING)
    options = [*LONGER, "--observers", "ho,cnn", "--plugin", "noise.py"]
    options += ["--set=noise={kind: function, name: recorded}", "--set=background=none"]
    cnn = {"batch": 60, "validation_images": 1500, "images": 9000, "images_per_depth": 6000}
    options += [f"--set=cnn.{key}={value}" for key, value in (cnn | {"max_depth": 1}).items()]
    start = [sys.executable, ROOT / "train.py", "--devices", "2"]
    if launcher == "torchrun":
        start = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
        options += ["--set=cnn.images=1200", "--set=cnn.images_per_depth=600"]
        start += ["--master-addr=127.0.0.1", "--master-port=29617", ROOT / "train.py"]
    done = subprocess.run(
        [*start, *options, "--out", "two"], env=LOOPBACK | SBATCH, capture_output=True, text=True
    )
    assert (done.returncode, done.stdout) == (0, "two\n"), done.stderr
    leader, helper = (Path(f"drawn-{rank}").read_text().split() for rank in (0, 1))
    assert len(set(helper[-5:]) - set(leader)) == 5
    assert len(list(Path("two").glob("events.*"))) == 1
    if launcher == "torchrun":  # from here on, the launcher makes no difference
        return

    command("train", *options, "--out", "one")
    seen = [Run.open(Path(run)).record.observers["cnn"]["stages"][-1] for run in ("one", "two")]
    assert seen[0]["images_seen"] == pytest.approx(seen[1]["images_seen"], rel=0.11)
    gaps = figures("two", "one", "--plugin", "noise.py", "--cases", 4000)["differences"]
    assert gaps[0]["alroc"]["ci"][0] > 0  # the CNN has learned what the HO cannot
    assert abs(gaps[2]["alroc"]["value"]) < 0.01 + 2 * gaps[2]["alroc"]["se"]
