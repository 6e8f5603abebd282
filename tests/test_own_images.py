"""Honest figures from a user's images."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from plain import gaussian
from scipy import ndimage, stats
from workspace import LINEAR, QUICK, reference

import observer_nets
from data_gen import load_task
from observer_nets import roc

SIDES = ["--absent", "a.npy", "--present", "p.npy"]
SIGNAL = gaussian(np.arange(24), np.arange(24), (12, 12), (2, 2))
EVERY = ",".join([*LINEAR, "ho", "eigen-cqo", "jcqo", "cnn"])


def save(count, amplitude=0.4, seed=0, place=Path()):
    absent, present = np.random.default_rng(seed).normal(size=(2, count, 24, 24))
    np.save(place / "a.npy", absent)
    np.save(place / "p.npy", present + amplitude * SIGNAL)
    return absent, present


def held_out(run, name):
    return observer_nets.load(run, name).held_out


@pytest.fixture
def observers(command, figures):
    def train_and_evaluate(*options):
        status, output, message = command("train", *options, "--overwrite")
        assert status == 0, message
        return figures(output.strip())["runs"][0]["observers"]

    return train_and_evaluate


@pytest.mark.parametrize("family", ["dog", "gabor"])
def test_the_published_cho_figures(command, figures, family):
    place, expected = reference("iqmodelo_cho")
    data, results = np.load(place / "images.npz"), {}
    np.save("signal.npy", data["signal"])
    sparse = "cho.dog={channels: 3, sigma: 0.015, alpha: 2, q: 2}"
    for side in "ab":
        np.savez(
            "both.npz",
            absent=data[f"scenario_{side}"][:150],
            present=data[f"scenario_{side}"][150:],
        )
        files = [
            "--absent",
            "both.npz:absent",
            "--present",
            "both.npz:present",
            "--signal",
            "signal.npy",
        ]
        command("train", *files, "--observers", f"cho-{family}", "--set", sparse, "--out", side)
        for level in (0.9, 0.95, 0.975):
            (results[side, level],) = figures(side, "--level", level)["runs"][0][
                "observers"
            ].values()

    def check(key, actual):
        np.testing.assert_allclose(
            actual, expected[key]["value"], 0, expected[key].get("tolerance", 2e-6)
        )

    squared = [results[side, 0.95]["bias_corrected"]["plug_in_squared_snr"] for side in "ab"]
    np.testing.assert_allclose(squared, expected[f"cho_{family}.plug_in_snr2_a_b"]["value"], 1e-5)
    for form, key in (
        ("bias_corrected", f"cho_{family}"),
        ("known_signal", f"cho_{family}_known_means"),
    ):
        areas = {at: result[form]["auc"] for at, result in results.items()}
        for suffix in ("", "_precise"):
            check(
                f"{key}.auc_a_b{suffix}",
                [results[side, 0.95][form]["iqmodelo_auc"] for side in "ab"],
            )
            check(f"{key}.ci95_a{suffix}", areas["a", 0.95]["ci"])
        check(f"{key}.ci95_b", areas["b", 0.95]["ci"])
        check(f"{key}.one_sided_lower95_a", areas["a", 0.9]["ci"][0])
        apart = np.subtract(areas["b", 0.975]["ci"], areas["a", 0.975]["ci"][::-1])
        check(f"{key}.bonferroni_ci95_b_minus_a", apart)


def test_each_insert_of_the_lcd_phantom_is_compared(command, figures):
    place, expected = reference("lcd_ct")
    centres = [insert["centre_row_col"] for insert in expected["inserts"]["value"]]
    regions = [word for row, column in centres for word in ("--roi", f"{row},{column},32")]
    for name in ("fbp", "DL_denoised"):
        stacks = place / "small_dataset" / name / "dose_100"
        sides = ["--absent", stacks / "signal_absent", "--present", stacks / "signal_present"]
        assert command("train", *sides, *regions, "--out", name)[0] == 0
    assert len(list(Path("fbp").glob("*/regions.png"))) == 4
    summary = figures("fbp", "DL_denoised")
    assert np.mean([run["observers"]["npw"]["auc"]["value"] for run in summary["runs"]]) > 0.8
    sweep = {run["name"]: run["swept"]["sweep"] for run in summary["runs"]}
    for gap in summary["differences"]:
        assert gap["paired"] == (sweep[gap["runs"][0]] == sweep[gap["runs"][1]])
    assert "4 point-by-point" in summary["conclusion"]
    assert command("evaluate", "fbp", "DL_denoised")[0] == 0


@pytest.mark.parametrize(("count", "trials"), [(10, 20), (50, 40)])
def test_with_no_signal_the_intervals_cover_a_half(count, trials):
    covered = dict.fromkeys(["cho-lg", "cho-gabor", "npw"], 0)
    for trial in range(trials):
        absent, present = np.random.default_rng(trial).normal(size=(2, count, 16, 16))
        result = observer_nets.assess(
            None, covered.keys(), absent=absent, present=present, progress=False
        )
        for name in covered:
            low, high = result[name].auc.ci
            covered[name] += low <= 0.5 <= high
    assert min(covered.values()) / trials > 0.95 - 3 * (0.05 * 0.95 / trials) ** 0.5


def test_the_exact_intervals_cover_at_their_level():
    generator, trials, truth = np.random.default_rng(0), 1000, stats.norm.cdf(1.2 / np.sqrt(2))
    shift, covered = np.array([1.2, 0, 0, 0]), np.zeros(2)
    for _ in range(trials):
        absent, present = generator.normal(size=(8, 4)), generator.normal(size=(12, 4)) + shift
        pooled = (7 * np.cov(absent.T) + 11 * np.cov(present.T)) / 18
        joined, seen = (
            np.cov(np.vstack([absent, present - shift]).T),
            present.mean(0) - absent.mean(0),
        )
        for known, (d, s) in enumerate([(seen, pooled), (shift, joined)]):
            low, high = roc.HotellingEstimate(
                d @ np.linalg.solve(s, d), 8, 12, 4, bool(known)
            ).interval()
            covered[known] += low <= truth <= high
    assert covered / trials == pytest.approx([0.95, 0.95], abs=3 * (0.05 * 0.95 / trials) ** 0.5)


def test_the_corrected_squared_snr_is_unbiased():
    generator, values = np.random.default_rng(0), []
    for _ in range(2000):
        absent, present = (
            generator.normal(size=(2, 15, 6)) + np.array([0, 3 / 6**0.5])[:, None, None]
        )
        d, pooled = present.mean(0) - absent.mean(0), (np.cov(absent.T) + np.cov(present.T)) / 2
        estimate = roc.HotellingEstimate(d @ np.linalg.solve(pooled, d), 15, 15, 6)
        values.append(roc.detectability(estimate.unbiased_auc) ** 2)
    assert np.mean(values) == pytest.approx(9, abs=3 * stats.sem(values))


def test_every_observer_runs_on_ten_images_and_the_defaults_say_what_is_left_out(
    command, observers
):
    save(10)
    assert len(observers(*SIDES, "--observers", EVERY, *QUICK)) == 9
    assert set(observers(*SIDES)) == {"cho-lg", "npw", "npwe"}
    output = command("evaluate", "--no-report")[1]
    assert "cnn needs 1,000 images a class and has 10" in output and "cross-validation" in output


def test_many_images_bring_the_figures_near_the_ideal_observer(observers):
    absent, present = save(3000)
    options = ["--set", "cnn.images=3000", "--set", "jcqo.channels=2", "--out", "many"]
    results, tested = observers(*SIDES, *options), held_out("many", "ho").cases
    matched = (np.concatenate([absent, present + 0.4 * SIGNAL]) * SIGNAL).sum((1, 2))
    best = roc.auc(roc.Ratings.of(tested.labels, matched[tested.rows])).value
    assert set(results) == {*LINEAR, "ho", "jcqo", "cnn"}
    for name, result in results.items():
        assert result["cases"] == {"absent": 1000, "present": 1000}
        assert -(0.2 if name == "npwe" else 0.04) < result["auc"]["value"] - best < 0.003, name


def test_a_tested_image_has_no_part_in_the_observer_that_scores_it(command):
    absent, _ = save(30)
    options = ["train", *SIDES, "--observers", EVERY, *QUICK, "--folds", 2, "--whole-image"]
    command(*options, "--out", "first")
    tested = held_out("first", "npw")
    changed = tested.cases.rows[(tested.fold == 0) & (tested.cases.labels == 0)][1:]
    absent[changed] = 3 * absent[changed, ::-1]
    np.save("a.npy", absent)
    command(*options, "--out", "second")
    untouched = (tested.fold == 0) & ~np.isin(tested.cases.rows, changed)
    for name in EVERY.split(","):
        before, after = (held_out(run, name).scores for run in ("first", "second"))
        np.testing.assert_allclose(before[untouched], after[untouched], atol=1e-5, err_msg=name)
        assert not np.allclose(before[tested.fold == 1], after[tested.fold == 1], 1e-3, 0), name


def test_the_kept_observer_scores_raw_images_in_any_units(command, figures, observers):
    absent, present = save(60)
    plain = observers(*SIDES, "--folds", 1)
    np.save("a.npy", (absent + 2e4) * 1e-6)
    np.save("p.npy", (present + 0.4 * SIGNAL + 2e4) * 1e-6)
    for name, result in observers(*SIDES, "--folds", 1, "--out", "scaled").items():
        assert result["auc"]["value"] == pytest.approx(plain[name]["auc"]["value"], abs=0.006)
    run, images = (
        held_out("scaled", "cho-dog"),
        np.concatenate([np.load("a.npy"), np.load("p.npy")]),
    )
    scores = observer_nets.load("scaled", "cho-dog")(images[run.cases.rows])
    np.testing.assert_allclose(scores, run.scores, atol=0.03)


def related_images(kind):
    generator = np.random.default_rng(1)
    absent, present = generator.normal(size=(2, 40, 24, 24))
    order = generator.permutation(40)
    if kind == "copies":
        return absent[np.arange(40) % 20], present, 60
    if kind == "same noise, shuffled":
        return absent, absent[order] + SIGNAL, 40
    backgrounds = 12 * ndimage.gaussian_filter(generator.normal(size=absent.shape), (0, 3, 3))
    if kind == "same background":
        return absent + backgrounds, present + backgrounds + SIGNAL, 40
    return backgrounds[:20], backgrounds[20:] + SIGNAL, 40


@pytest.mark.parametrize("kind", ["copies", "same noise, shuffled", "same background", "unrelated"])
def test_related_images_are_noticed_and_never_split(kind):
    absent, present, independent = related_images(kind)
    images = load_task({"absent": absent, "present": present})
    assert (
        len(set(images.group))
        == independent
        == len(set(zip(images.group, images.fold, strict=True)))
    )
    assert bool(images.notes) == (kind != "unrelated")
    training, validation = (
        images.group[torch.cat(rows)] for rows in images.folds()[0]._splits.values()
    )
    assert not set(training) & set(validation)


def test_groups_from_a_table(command, figures, observers):
    save(30)
    rows = [f"{side};{n + 1};Patient {n // 3}" for side in ("Absent", "present") for n in range(30)]
    Path("groups.csv").write_text("\n".join(["Class;Image;Group", *rows]))
    result = observers(
        *SIDES, "--groups", "groups.csv", "--observers", "cho-dog", "--out", "grouped"
    )["cho-dog"]
    assert "not independent" in result["no_exact_interval"]
    assert (
        held_out("grouped", "cho-dog").cases.group.tolist() == 2 * np.arange(10).repeat(3).tolist()
    )
    assert figures("grouped/ratings.csv")["runs"][0]["observers"]["cho-dog"]["auc"] == result["auc"]
    for kept, named in ((rows[1:], "a.npy, image 1"), ([*rows, rows[3]], "row 62")):
        Path("groups.csv").write_text("\n".join(["class;image;group", *kept]))
        assert named in command("train", *SIDES, "--groups", "groups.csv")[2]


def test_localization_on_files_nears_the_simulated_task(command, figures, observers):
    command("simulate", "--task", "mine.yaml", "--images", 1500, "--out", "files")
    sides = ["--absent", "files/absent.npy", "--present", "files/present.npy"]
    options = ["--locations", "files/locations.csv", "--observers", "cho-lg,ho", "--folds", 5]
    own = observers(*sides, *options)
    exact = figures("runs/mine", "--observers", "cho-lg,ho", "--cases", 20_000)["runs"][0]
    for name, result in own.items():
        gap = result["alroc"]["value"] - exact["observers"][name]["alroc"]["value"]
        assert -0.03 - 2 * result["alroc"]["se"] < gap < 2 * result["alroc"]["se"]


def test_runs_are_unpaired_unless_the_user_says(command, figures):
    for name, amplitude in (("low", 0.3), ("high", 0.5)):
        save(40, amplitude)
        command("train", *SIDES, "--observers", "cho-dog", "--out", name)
    Path("a.npy").unlink()
    shutil.move("high", "moved")
    (unpaired,), (paired,) = (
        figures("moved", "low", *o)["differences"] for o in ([], ["--paired"])
    )
    assert (unpaired["paired"], paired["paired"]) == (False, True)
    assert paired["auc"]["se"] < unpaired["auc"]["se"] / 2


def test_other_images_at_the_same_path_are_not_taken_for_a_finished_run(command):
    save(10)
    command("train", *SIDES, "--out", "own")
    assert command("train", "--task", "own/settings.yaml", "--out", "again")[0] == 0
    assert "already finished" in command("train", *SIDES, "--out", "own")[2]
    save(10, seed=1)
    assert command("train", *SIDES, "--out", "own")[0] == 2
    assert "no longer" in command("train", "--task", "own/settings.yaml")[2]


def test_a_wrong_signal_gives_no_known_signal_figure(observers):
    save(100)
    for amplitude, believed in ((0.4, True), (1.0, False)):
        np.save("s.npy", amplitude * SIGNAL)
        assert (
            "known_signal"
            in observers(*SIDES, "--signal", "s.npy", "--observers", "cho-dog")["cho-dog"]
        ) == believed
