import csv
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from workspace import MINE, QUICK, ROOT, TASK, contents

import data_gen
import observer_nets
from observer_nets import roc
from observer_nets.runs import run as runs
from observer_nets.storage import files as storage


def test_json_ratings_and_python_agree(command):
    status, output, _ = command("evaluate", "--cases", 403, "--json")
    result = json.loads(output)
    (run,) = result["runs"]
    assert (status, run["name"], run["cases"]) == (0, "mine", {"absent": 100, "present": 300})
    assert len(run["observers"]["jcqo"]["j"]) == 3
    pairs = [(gap["a"], gap["b"]) for gap in result["differences"]]
    assert pairs == [("mine/cnn", "mine/jcqo"), ("mine/cnn", "mine/ho"), ("mine/jcqo", "mine/ho")]
    assert set(result["differences"][0]["alroc"]) == {"value", "se", "ci", "p"}
    assert Path("runs/mine/lroc.png").read_bytes().startswith(b"\x89PNG")

    images, labels = data_gen.load_task("mine.yaml").sample(400, seed=0)
    with Path("runs/mine/ratings.csv").open() as file:
        rows = list(csv.DictReader(file))
    for name, figures in run["observers"].items():
        scores = observer_nets.load("runs/mine", name)(images)
        ratings = roc.Ratings.from_scores(scores.numpy(), labels.numpy())
        assert roc.alroc(ratings).value == pytest.approx(figures["alroc"]["value"], abs=1e-3)
        for column in ("truth", "rating", "location", "detection_rating"):
            exported = [float(row[column]) for row in rows if row["observer"] == name]
            np.testing.assert_allclose(exported, getattr(ratings, column), atol=1e-3)


def test_the_table_shows_names_as_text(command):
    name = r"[red]a$\x$"
    Path("runs/mine").rename(f"runs/{name}")
    finished = subprocess.run(
        [sys.executable, ROOT / "evaluate.py", "--cases", "80"], capture_output=True, check=True
    )
    for expected in (name, "ALROC", "AUC", "PCL", "cnn - ho"):
        assert expected.encode() in finished.stdout


def test_a_binary_task_has_only_an_auc(command):
    command("train", "--task", "mine.yaml", *QUICK, "--set", "locations=[[9, 9]]")
    result = json.loads(command("evaluate", "--cases", 50, "--json")[1])
    for figures in (result["runs"][0]["observers"]["cnn"], result["differences"][0]):
        assert {"alroc", "auc", "pcl"} & set(figures) == {"auc"}


def test_test_images_depend_on_the_test_seed_and_not_the_training_seed(command):
    command("train", "--task", "mine.yaml", "--observers", "ho", "--seed", 5, "--out", "other")

    def auc(*arguments):
        output = command("evaluate", *arguments, "--observers", "HO", "--cases", 200, "--json")[1]
        return json.loads(output)["runs"][0]["observers"]["ho"]["auc"]["value"]

    assert auc("other") == pytest.approx(auc("runs/mine"), abs=3e-4)
    assert auc("other") != pytest.approx(auc("other", "--test-seed", 1), abs=3e-4)


def test_tensorboard_gets_every_curve_and_picture(trained):
    events = EventAccumulator(str(trained / "runs/mine")).Reload()
    tags, record = events.Tags(), json.loads((trained / "runs/mine/run.json").read_text())
    stages = {stage["name"]: stage for stage in record["observers"]["cnn"]["stages"]}
    curve = [point.value for point in events.Scalars("cnn/validation cross-entropy")]
    kept = stages[record["observers"]["cnn"]["kept"]]
    assert len(curve) > len(stages) + 2 and curve[-1] == pytest.approx(kept["cross_entropy"])
    names = events.Tensors("cnn/stages/text_summary")
    assert [each.tensor_proto.string_val[0].decode() for each in names] == [*stages]
    assert {"cnn/training cross-entropy", "cnn/validation ALROC"} <= set(tags["scalars"])
    assert {"cnn by depth/ALROC", "jcqo/J at location 3"} <= set(tags["scalars"])
    pictures = {"task/sample images", "ho/templates", "jcqo channels/location 1"}
    assert pictures <= set(tags["images"])


def test_a_runs_settings_are_a_task_file_that_reproduces_it(command):
    assert command("train", "--task", "runs/mine/settings.yaml", "--out", "again")[0] == 0
    for name in ("ho", "jcqo", "cnn"):
        first, second = (
            observer_nets.load(run, name).state_dict() for run in ("runs/mine", "again")
        )
        torch.testing.assert_close(first, second, atol=0, rtol=0)


def test_a_finished_run_is_kept_unless_the_user_asks(command):
    Path("runs/mine/notes.txt").write_text("mine")
    before = contents("runs")
    status, _, message = command(*MINE)
    assert status == 0 and "already finished" in message
    for change, named in ((["--seed", 1], "seed"), (["--set", "noise.sd=3"], "noise")):
        status, _, message = command(*MINE, *change)
        assert status == 2 and named in message
    assert command(*MINE, "--overwrite", "--set", "noise.sd=-3")[0] == 2
    assert contents("runs") == before

    assert command(*MINE, "--overwrite", "--observers", "ho")[0] == 0
    kept = {path.name for path in Path("runs/mine").iterdir()}
    assert {"notes.txt", "ho.pt"} <= kept and "cnn.pt" not in kept


def test_different_commands_get_different_folders(command):
    Path("copy").mkdir()
    Path("copy/mine.yaml").write_text(TASK.replace("sd: 2", "sd: 3"))
    variants = [
        [],
        ["--seed", 3],
        ["--preset", "smoke"],
        ["--set", "noise.sd=3"],
        ["--set", "locations=[[1, 23]]"],
        ["--set", "locations=[[1, 2], [3, 4]]"],
        ["--task", "copy/mine.yaml"],
    ]
    base = ["train", "--task", "mine.yaml", "--observers", "ho"]
    folders = [command(*base, *variant)[1].strip() for variant in variants]
    assert len(set(folders)) == len(variants)
    assert all(runs.Run.open(Path(folder)).folder.parent == runs.RUNS for folder in folders)
    assert [command(*base, *variant)[1].strip() for variant in variants] == folders


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        (["--task", "lumpi"], "unknown task 'lumpi'"),
        (["--device", "tpu"], "device 'tpu'"),
        (["--device", "cuda:99"], "device 'cuda:99'"),
        (["--observers", "cnn,svm"], "'svm'"),
        (["--preset", "fast"], "--preset"),
        (["--set", "noise.sdd=3"], "noise.sdd: unknown setting"),
        (["--set", "colour=3"], "colour: unknown setting"),
        (["--set", "cnn.depth=3"], "cnn.depth: unknown setting"),
        (["--set", "signal.width=-2"], "signal.width"),
        (["--set", "imaging.width=-2"], "imaging.width"),
        (["--set", "noise.sd=.nan"], "noise.sd"),
        (["--set", "noise.sd=true"], "noise.sd"),
        (["--set", "noise.kind=pink"], "noise"),
        (["--set", "noise.sd"], "KEY=VALUE"),
        (["--set", "size=[1,"], "size"),
        (["--set", "size=1000000"], "size"),
        (["--set", "locations=[[20, 3]]"], "locations: number 1"),
        (["--set", "locations=[[2, 3], [2, 3]]"], "twice"),
        (["--set", "locations=[]"], "locations"),
        (["--set", "jcqo.channels=561"], "jcqo.channels"),
        (["--set", "cnn.bank=1e12"], "cnn.bank"),
        (
            [
                "--set",
                "background={kind: none}",
                "--set",
                "cnn.bank=9",
                "--set",
                "cnn.bank_parts=2",
            ],
            "cnn.bank_parts",
        ),
        (["--set", "noise={kind: poisson}", "--set", "signal.amplitude=-1"], "noise.kind"),
        (["--out", "."], "--out"),
        (["--out", "mine.yaml", "--overwrite"], "--out"),
    ],
)
def test_a_mistake_exits_2_with_its_cause_and_writes_nothing(command, arguments, named):
    before = contents(".")
    status, output, message = command("train", "--task", "mine.yaml", *arguments)
    assert (status, output) == (2, "")
    assert named in message
    assert contents(".") == before


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("", "key: value"),
        (TASK + "size: 9\n", "duplicate"),
        ("a: !!python/name:os.system\n", "tag"),
    ],
)
def test_a_bad_task_file_is_refused(command, text, named):
    Path("bad.yaml").write_text(text)
    status, _, message = command("train", "--task", "bad.yaml")
    assert status == 2 and named in message


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_task_file_saved_on_windows_is_the_same_task(command, encoding):
    Path("windows.yaml").write_bytes(TASK.replace("\n", "\r\n\r\n").encode(encoding))
    assert data_gen.load_task("windows.yaml").settings == data_gen.load_task("mine.yaml").settings


def test_an_interrupted_run_is_not_evaluated_and_the_same_command_finishes_it(command, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    arguments = ["train", "--task", "mine.yaml", *QUICK, "--seed", 1]
    with monkeypatch.context() as patch:
        patch.setattr("observer_nets.training.cnn.loop.Trainer.fit", interrupt)
        assert command(*arguments)[0] == 130
    status, _, message = command("evaluate")
    assert status == 2 and "unfinished" in message
    assert command(*arguments)[0] == 0
    assert command("evaluate", "--cases", 8)[0] == 0


def test_two_trainings_cannot_share_a_folder(command):
    with storage.claimed(Path("runs/mine")):
        status, _, message = command(*MINE, "--overwrite")
    assert status == 2 and "another process" in message


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        (["nowhere"], "nowhere"),
        (["--cases", 7], "--cases"),
        (["--cases", 10**13], "--cases"),
        (["--observers", "svm"], "'svm'"),
    ],
)
def test_a_mistake_in_evaluating_exits_2(command, arguments, named):
    status, _, message = command("evaluate", *arguments)
    assert status == 2 and named in message


def test_a_later_format_is_refused(command):
    Path("runs/mine/run.json").write_text('{"format_version": 99}')
    assert "format version 99" in command("evaluate")[2]


def test_weights_cannot_run_code(command):
    class Payload:
        def __reduce__(self):
            return open, ("ran", "w")

    torch.save(Payload(), "runs/mine/ho.pt")
    assert command("evaluate")[0] == 2
    assert not Path("ran").exists()


def test_help_and_the_statistics_do_not_import_torch():
    script = "import sys, observer_nets.cli, observer_nets.roc; sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", script], cwd=ROOT, check=True)


@pytest.mark.parametrize(
    ("overrides", "noise"),
    [
        (["noise.kind=gaussian"], {"kind": "gaussian", "sd": 20}),
        (["noise.sd=3", "noise.kind=poisson-gaussian"], {"kind": "poisson-gaussian", "sd": 3}),
        (["noise.kind=poisson"], {"kind": "poisson"}),
    ],
)
def test_another_kind_keeps_the_values_that_it_takes(overrides, noise):
    assert data_gen.load_task("bke", overrides).noise.model_dump() == noise
