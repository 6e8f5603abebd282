import json
import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import torch
from scipy import stats
from workspace import QUICK, ROOT, contents

from data_gen.settings import merge
from observer_nets.observers import scoring
from observer_nets.studies import cnn as study
from observer_nets.training.defaults import PRESETS

HO = ["train", "--task", "mine.yaml", "--observers", "ho"]
BINARY = [*HO, "--set", "background=none", "--set", "locations=[[10, 14]]"]


def test_systems_are_paired_only_if_they_share_their_objects(command, figures):
    for name, change in (("blurred", "imaging.width=2"), ("crowded", "background.lumps=6")):
        command(*HO, "--set", change, "--out", name)
    summary = figures("runs/mine", "blurred", "crowded", "--observers", "ho", "--cases", 2000)
    paired, unpaired, _ = summary["differences"]
    assert (paired["a"], paired["b"], paired["paired"]) == ("mine/ho", "blurred/ho", True)
    assert (unpaired["b"], unpaired["paired"]) == ("crowded/ho", False)
    errors = [run["observers"]["ho"]["alroc"]["se"] for run in summary["runs"]]
    assert paired["alroc"]["se"] < 0.5 * np.hypot(errors[0], errors[1])
    assert unpaired["alroc"]["se"] == pytest.approx(np.hypot(errors[0], errors[2]), rel=0.1)
    alone = figures("blurred", "--cases", 2000)["runs"][0]
    assert alone == summary["runs"][1]


def test_shared_noise_does_not_narrow_an_unpaired_interval(command, figures):
    for name, amplitude in (("bright", 0.1), ("dark", -0.1)):
        command(*BINARY, "--set", f"signal.amplitude={amplitude}", "--out", name)
    summary = figures("bright", "dark", "--cases", 2000)
    errors = [run["observers"]["ho"]["auc"]["se"] for run in summary["runs"]]
    assert summary["differences"][0]["auc"]["se"] > 1.2 * np.hypot(*errors)


def test_a_sweep_follows_the_closed_form(command, figures):
    sweep = [*BINARY, "--sweep", "noise.sd=4,8,16"]
    folder = Path(command(*sweep, "--part", "1/2")[1].strip())
    assert "1 of its 3 runs" in command("evaluate")[2]
    assert command(*sweep, "--part", "2/2")[0] == 0
    assert "already finished" in command(*sweep)[2]
    status, output, _ = command("evaluate", "--cases", 4000)
    assert status == 0 and "noise.sd=4 has the highest AUC" in output
    assert "test cases only" in output and (folder / "sweep.pdf").exists()

    energy = (4 * 0.5 * 4 / 6.25) ** 2 * np.pi * 6.25
    summary = figures(folder, "--cases", 4000)
    assert all(gap["paired"] for gap in summary["differences"])
    for run, sd in zip(summary["runs"], (4, 8, 16), strict=True):
        area = run["observers"]["ho"]["auc"]
        assert run["swept"] == {"sweep": folder.name, "key": "noise.sd", "value": sd}
        assert abs(area["value"] - stats.norm.cdf(np.sqrt(energy / 2) / sd)) < 3 * area["se"]


def test_repeats_add_the_spread_from_training(command, figures):
    noisy = [*HO, "--set", "ho.statistics=samples", "--set", "ho.samples=5", *QUICK]
    assert command(*noisy, "--repeats", 3, "--seed", 4, "--out", "three")[0] == 0

    def area(source, *options):
        return figures(source, *options)["runs"][0]["observers"]["ho"]["alroc"]

    singles = [area(f"three/seed{seed}", "--cases", 4000) for seed in (4, 5, 6)]
    values, mean = [each["value"] for each in singles], area("three", "--cases", 4000)
    assert mean["value"] == pytest.approx(np.mean(values))
    assert mean["training_sd"] == pytest.approx(np.std(values, ddof=1))
    from_cases = mean["se"] ** 2 - mean["training_sd"] ** 2 / 3
    assert 0.6 < from_cases / np.mean([each["se"] for each in singles]) ** 2 <= 1
    assert area("three/ratings.csv") == mean
    assert "means over 3 trainings" in command("evaluate", "three", "--cases", 40, "--no-report")[1]


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        (["--sweep", "noise.sd=1"], "two values"),
        (["--sweep", "noise.sd=1,2,-3"], "noise.sd"),
        (["--sweep", "noise.sd=1,1.0"], "same as an earlier"),
        (["--sweep", "noise.sd=1,2", "--sweep", "noise.sd=3,4"], "given twice"),
        (["--sweep", "noise.sd=1,2", "--out", "runs/mine", "--overwrite"], "--out"),
        (["--repeats", 0], "--repeats"),
        (["--part", "1/2"], "--part"),
        (["--repeats", 2, "--part", "3/2"], "--part"),
    ],
)
def test_a_mistake_in_a_sweep_stops_it_before_any_training(command, arguments, named):
    before = contents(".")
    status, _, message = command(*HO, *arguments)
    assert status == 2 and named in message and contents(".") == before


def test_gaps_to_the_ideal_observer_and_the_posteriors(figures):
    summary = figures("--observers", "ho,ideal", "--cases", 400, "--posteriors")
    ho, ideal = summary["runs"][0]["observers"].values()
    assert ideal["convergence"]["converged"]
    assert ho["to_ideal"]["alroc"] == summary["differences"][0]["alroc"]
    assert ho["to_ideal"]["cross_entropy"]["value"] > 0
    assert ho["to_ideal"]["efficiency"]["value"] == pytest.approx(
        (ho["d_a"]["value"] / ideal["d_a"]["value"]) ** 2
    )
    rows = pl.read_csv("runs/mine/posteriors.csv").filter(observer="ideal")
    posteriors, truth = rows.select("^p\\d$").to_numpy(), rows["truth"].to_numpy()
    loss = -np.log(posteriors[np.arange(400), truth]).mean()
    assert loss == pytest.approx(ideal["cross_entropy"]["value"])
    assert np.trace(ideal["map"]["confusion"]) == (posteriors.argmax(1) == truth).sum()


def test_chains_that_have_not_converged_are_called_so(command, monkeypatch):
    for name in ("WARM_UP", "FIRST_ROUND"):
        monkeypatch.setattr(f"observer_nets.observers.ideal.lumpy.{name}", 1)
    options = ["--observers", "ideal", "--cases", 100, "--mcmc-rounds", 1, "--no-report"]
    assert "NOT converged" in command("evaluate", *options)[1]


def test_a_cnn_that_a_linear_observer_beats_is_flagged(command, figures):
    assert not figures("--cases", 400)["runs"][0]["observers"]["cnn"]["under_trained"]
    stored = torch.load("runs/mine/cnn.pt")
    stored["weights"]["bias"] += torch.tensor([9.0, 0, 0])
    torch.save(stored, "runs/mine/cnn.pt")
    output = command("evaluate", "--cases", 400, "--no-report")[1]
    assert "under-trained" in output and "overconfident" in output


def test_an_interrupted_evaluation_carries_on(command, figures, monkeypatch):
    whole, calls = figures("--cases", 3000), []
    save = scoring.Columns.save_after

    def save_then_stop(scores, seconds):
        save(scores, 0)
        calls.append(scores.done)
        if len(calls) == 1:
            raise KeyboardInterrupt

    monkeypatch.setattr(scoring.Columns, "save_after", save_then_stop)
    assert command("evaluate", "--cases", 3000)[0] == 130
    assert figures("--cases", 3000) == whole
    assert calls[1] > calls[0] and not list(Path("runs/mine").glob(".partial*"))


def test_an_evaluation_replaces_only_its_own_files(command, figures):
    figures("--cases", 40, "--posteriors")
    figures("--cases", 40)
    assert not Path("runs/mine/posteriors.csv").exists()
    Path("mine").mkdir()
    shutil.copy("mine.yaml", "mine/ratings.csv")
    before = contents("mine")
    status, _, message = command("evaluate", "--out", "mine")
    assert status == 2 and "ratings.csv" in message and contents("mine") == before
    figures("runs/mine/ratings.csv", "--out", "runs/mine")
    assert Path("runs/mine/ratings.csv").exists()


def test_a_saved_json_output_does_not_make_the_files_beside_it_ours(command, figures):
    for name in ("ratings.csv", "second.csv"):
        Path(name).write_text("case,truth,rating\n1,0,1\n2,0,3\n3,1,2\n4,1,5\n")
    Path("evaluation.json").write_text(json.dumps(figures("ratings.csv")))
    before = contents(".")
    status, _, message = command("evaluate", "second.csv", "--out", ".")
    assert status == 2 and "evaluation.json" in message and contents(".") == before


@pytest.mark.parametrize("name", ["ratings.csv", "evaluation.json"])
def test_an_edited_file_is_neither_replaced_nor_removed(command, figures, name):
    figures("--cases", 40)
    path = Path("runs/mine", name)
    path.write_text(edited := path.read_text() + "\n")
    status, _, message = command("evaluate", "--cases", 40)
    assert status == 2 and f"{name} is not from an evaluation, or was changed" in message
    assert command(*HO, "--out", "runs/mine", "--overwrite")[0] == 0
    assert [p.name for p in path.parent.glob("*") if p.stem in ("ratings", "evaluation")] == [name]
    assert path.read_text() == edited


@pytest.mark.parametrize("version", [1, 3])
def test_the_files_of_an_earlier_release_are_moved_aside(command, version):
    folder = shutil.copytree(ROOT / f"tests/stored_runs/version-{version}-fast", Path("old"))
    (folder / "ratings.csv").write_text("perhaps edited")
    earlier = (folder / "evaluation.json").read_bytes()
    status, _, message = command("evaluate", folder, "--cases", 40, "--no-report")
    assert status == 0 and "old/earlier-evaluation-1" in message
    assert (folder / "earlier-evaluation-1/ratings.csv").read_text() == "perhaps edited"
    assert (folder / "earlier-evaluation-1/evaluation.json").read_bytes() == earlier
    assert "Moved" not in command("evaluate", folder, "--cases", 40, "--no-report")[2]


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        (["--priors", "1,2"], "needs 4 priors"),
        (["--priors", "1,1,1,-1"], "positive"),
        (["--tolerance", "-1"], "--tolerance"),
        (["--level", "95"], "--level"),
        (["--fpf", "0"], "--fpf"),
        (["runs/mine", "runs/../runs/mine"], "twice"),
        (["mine.yaml", "--cases", 40], "--cases is for runs"),
    ],
)
def test_a_mistake_in_the_questions_exits_2(command, arguments, named):
    status, _, message = command("evaluate", *arguments)
    assert status == 2 and named in message


def test_the_cnn_study_makes_its_three_figures(command, monkeypatch):
    monkeypatch.setitem(study.CASES, "smoke", 600)
    smoke, brief = PRESETS["smoke"], {"cnn": {"images": 800, "validation_images": 100, "bank": 0}}
    monkeypatch.setitem(PRESETS, "smoke", lambda scale: merge(smoke(scale), brief))
    monkeypatch.setitem(study.OBSERVERS, 6, ["cnn", "ho"])  # the Markov chains have their own tests
    assert command("study", "cnn", "--preset", "smoke")[0] == 0
    numbers = json.loads(Path("studies/cnn/study.json").read_text())
    assert [run["name"] for run in numbers["fig5"]["runs"]] == ["bke", "bke-system2"]
    runs = [run["observers"] for figure in (5, 6, 7) for run in numbers[f"fig{figure}"]["runs"]]
    published = [("ideal", 0.653), ("ideal", 0.583), ("ho", 0.537), ("ho", 0.657)]
    for results, (name, expected) in zip(runs, published, strict=True):
        assert abs(results[name]["alroc"]["value"] - expected) < 3 * results[name]["alroc"]["se"]
        assert results["cnn"]["alroc"]["value"] > 0.6 * expected  # even when barely trained
    assert runs[0]["ideal"]["auc"]["value"] < runs[1]["ideal"]["auc"]["value"] - 0.04
    assert len(list(Path("studies/cnn").glob("fig[567].p[nd][gf]"))) == 6
    assert command("study", "cnn", "--preset", "smoke")[0] == 2
