"""From a scanner's folders to a dose saving: patterns, series, inserts, and the fit."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from phantoms import INSERTS, Phantom
from test_dicom import write
from workspace import reference

import observer_nets as on
from data_gen import InputError, load_task
from data_gen.io.inserts import Pooled, inserts_in_scans
from data_gen.io.stack import Stack
from data_gen.io.study import Study
from observer_nets import roc
from observer_nets.analysis.settings import EvaluationSettings
from observer_nets.analysis.system import ObserverRatings, System

ONE = Phantom(40, ((19.3, 20.6, 7.0, 14.0),))


def study(curves, count, rng, doses=(25, 50, 100), shared=0.0):
    """A linear observer's scores, for systems whose d′ are given functions of the dose."""
    truth, systems = np.arange(2 * count) % 2, []
    for name, curve in curves.items():
        common = shared * rng.normal(size=2 * count)
        for dose in doses:
            scores = common + np.sqrt(1 - shared**2) * rng.normal(size=2 * count)
            ratings = [roc.Ratings.of(truth, scores + truth * curve(dose))]
            rated = {"npw": ObserverRatings("", ratings, 0, object(), linear=True)}
            place = {"system": name, "dose": dose}
            systems.append(System(f"{name}/{dose}", rated, False, place=place))
    return on.Result(systems, EvaluationSettings())


def quantum(saving, height=2.0):
    return lambda dose: height * np.sqrt(dose / (1 - saving) / 100)


@pytest.mark.parametrize(("saving", "count", "shared"), [(0, 61, 0), (0.3, 201, 0.9), (0.6, 20, 0)])
def test_the_interval_covers_the_saving_and_is_no_wider_than_it_must_be(saving, count, shared):
    rng, curves = np.random.default_rng(count), {"a": quantum(saving), "b": quantum(0)}
    found = [study(curves, count, rng, shared=shared).dose_saving[0] for _ in range(60)]
    assert sum(x.ci[0] <= saving <= x.ci[1] for x in found) >= 53  # 57 ± 1.7
    logs = np.log([[1 - x.value, 1 - x.ci[0]] for x in found if x.value is not None])
    assert abs(logs[:, 0].mean() - np.log(1 - saving)) < 3.5 * logs[:, 0].std() / len(logs) ** 0.5
    assert np.median(logs[:, 1] - logs[:, 0]) < 3 * logs[:, 0].std()


def test_a_curve_that_levels_off_is_followed():
    def bent(saving):
        return lambda dose: 3 / np.sqrt(1 + 30 * (1 - saving) / dose)

    result = study(
        {"a": bent(0.5), "b": bent(0)}, 40_000, np.random.default_rng(0), (5, 20, 80, 320)
    )
    first, second = result.dose_saving
    assert first.ci[0] < 0.5 < first.ci[1] < first.ci[0] + 0.2 and not first.extrapolated
    assert (1 - first.value) * (1 - second.value) == pytest.approx(1)
    assert (1 - first.ci[0]) * (1 - second.ci[1]) == pytest.approx(1)


def test_curves_that_never_meet_give_a_bound_and_no_figure():
    rng = np.random.default_rng(0)
    result = study({"a": quantum(0.9, 1), "b": quantum(0, 1)}, 2000, rng)
    assert result.dose_saving[0].value is None and result.dose_saving[0].ci == (0.75, 1)
    assert "do not meet" in result.conclusion and "at least 75%" in result.conclusion
    blind = study({"a": quantum(0), "b": quantum(0, 0)}, 200, rng)
    assert blind.to_dict()["dose_saving"][0]["ci"] == [None, 1] and "chance" in blind.conclusion
    crossing = study({"a": lambda dose: dose**0.2, "b": lambda dose: dose**0.5 / 3}, 4000, rng)
    assert "changes with the dose" in crossing.conclusion


def test_the_lcd_study_is_one_command(command):
    place, expected = reference("lcd_ct")
    data = place / "small_dataset"
    paths = {x: f"{data}/{{system}}/dose_{{dose}}/signal_{x}" for x in ("absent", "present")}
    sides = [f"--{side}={path}" for side, path in paths.items()]
    output = command("assess", *sides, "--roi=auto", "--observers=cho-lg", "--json", "--no-report")
    summary = json.loads(output[1], parse_constant=pytest.fail)
    assert len(summary["runs"]) == 24
    assert summary["runs"][-5]["settings"] == {"system": "fbp", "dose": 55}
    centres = sorted(x["centre_row_col"] for x in expected["inserts"]["value"])
    found = [(x["region"]["row"], x["region"]["column"]) for x in summary["runs"][:4]]
    assert np.linalg.norm(np.subtract(found, centres), axis=1).max() < 1.5
    saving = summary["dose_saving"][0]
    assert (saving["a"], saving["b"]) == ("DL_denoised", "fbp") and saving["ci"][0] > 0

    told = Study({"images": paths | {"roi": "auto", "signal": data / "fbp/ground_truth.mhd"}})
    np.testing.assert_allclose([x["roi"][:2] for x in told.regions.settings], centres, atol=0.2)
    assert [x["disc"]["contrast"] for x in told.regions.settings] == [7, 14, 5, 3]


@pytest.mark.parametrize("seed", range(6))
def test_inserts_are_found_in_rough_scans_and_nothing_else_is(seed):
    rng = np.random.default_rng(seed)
    inserts = [(r + 18 + rng.random(), c + 16, d, 3 * h) for r, c, d, h in INSERTS]
    phantom, unit = Phantom(100, tuple(inserts), rough=True), 10.0 ** (3 * seed - 8)
    for present in (True, False):
        scans = [
            [Stack(unit * phantom.scan(*x, rng), 0) for x in ((13, d, False), (17, d, present))]
            for d in (40, 100)
        ]
        found = inserts_in_scans(Pooled.of(scans, 10), 5)
        assert len(found) == 2 * present
        for one, truth in zip(found, inserts, strict=False):
            np.testing.assert_allclose(one[:3], truth[:3], atol=1.3, rtol=0.01)
            assert one.contrast * truth[3] > 0


def test_a_fold_places_its_channels_without_its_own_test_images():
    rng = np.random.default_rng(0)
    absent, present = (ONE.scan(20, 100, side, rng) for side in (False, True))
    moved = present.copy()
    moved[:4] = np.roll(moved[:4], 3, axis=2)

    def places(images):
        folds = load_task({"absent": absent, "present": images, "roi": "auto"}).folds()
        assert set(folds[0].tested) == {0, 1, 2, 3, 20, 21, 22, 23}
        left = np.ceil(folds[0].region["roi"][1] - folds[0].size[1] / 2)
        return np.array([fold.locations[0, 1] + left for fold in folds[:5]])

    own, *others = places(moved) - places(present)
    assert abs(own) < 0.1 < np.mean(others)


def test_what_cannot_be_used_is_named_and_the_rest_is_reported(tmp_path):
    paths = ONE.write_study(tmp_path / "Jane", {"new": 0.4, "old": 0}, 30, 0, (12.5, 25, 50, 100))
    (tmp_path / "Jane/old/dose_25/present.npy").unlink()
    np.save(tmp_path / "Jane/new/dose_50/absent.npy", np.ones((2, 40, 40)))
    shutil.copytree(tmp_path / "Jane/new/dose_100", tmp_path / "Jane/new/dose_high")
    result = on.assess(None, ["npw"], roi="auto", progress=False, **paths)
    assert [x.doses for x in result.dose_curves] == [[12.5, 25, 100], [12.5, 50, 100]]
    assert result.dose_saving[0].ci[0] < 0.4 < result.dose_saving[0].ci[1]
    said = " ".join(result.notes)
    assert "old/dose=25 is left out: it has no files with a signal" in result.conclusion
    assert "new/dose=50 is left out" in said and "dose_high" in said and "Jane" not in said


@pytest.mark.parametrize(
    ("changes", "named"),
    [
        ({"absent": "nowhere/{system}.npy"}, "matches nothing"),
        ({"absent": "a/dose_25/absent.npy"}, "the same settings"),
        ({"present": "b/{system}/dose_{dose}/absent.npy"}, "no insert was found"),
        ({"signal": "disc:4mm"}, "pixel_mm"),
        ({"signal": "disc:wide"}, "as in 4mm"),
        ({"signal": "disc:20"}, "is left out, since it is"),
        ({"centre": (3, 4)}, "centre"),
    ],
)
def test_a_mistake_is_named(tmp_path, monkeypatch, changes, named):
    monkeypatch.chdir(tmp_path)
    paths = ONE.write_study(Path(), {"a": 0}, 10, 0)
    ONE.write_study(Path("b"), {"a": 0}, 10, 1)
    with pytest.raises(InputError, match=named):
        on.assess(roi="auto", **paths | changes)


def test_a_phantom_that_moved_between_scans_is_refused(tmp_path):
    paths = ONE.write_study(tmp_path, {"a": 0}, 50, 0, (100, 200))
    for path in (tmp_path / "a/dose_200").glob("*.npy"):
        np.save(path, np.roll(np.load(path), 4, axis=1))
    with pytest.raises(InputError, match=r"moved by about [345] pixels"):
        on.assess(None, ["npw"], roi="auto", progress=False, **paths)


@pytest.mark.parametrize(
    ("names", "named"), [(("25mAs", "10mGy"), "different units"), (("1", "2"), "not in proportion")]
)
def test_doses_that_cannot_be_compared_are_refused(tmp_path, names, named):
    for name, dose in zip(names, (2.5, 10), strict=True):
        write(tmp_path / name, CTDIvol=dose)
    with pytest.raises(InputError, match=named):
        on.assess(absent=f"{tmp_path}/{{dose}}*", present=f"{tmp_path}/{{dose}}*")


def test_the_series_of_a_dicom_folder_are_the_systems_and_doses(tmp_path):
    rng = np.random.default_rng(0)
    scans = [(kernel, dose) for kernel in ("Br40", "Qr40") for dose in (2.5, 10)]
    for side, drift in (("absent", 1), ("present", 1.02)):
        for n, (kernel, dose) in enumerate(scans, 1):
            images = ONE.scan(6, 40 * dose, side == "present", rng).round().astype(np.int16)
            tags = {"SeriesNumber": n, "SeriesInstanceUID": f"1.{n}", "ConvolutionKernel": kernel}
            tags |= {"SeriesDescription": f"{kernel} {10 * dose:g}mAs", "CTDIvol": dose * drift}
            write(tmp_path / side, images, f"{n}-{{}}.dcm", **tags)
    sides = {x: str(tmp_path / x) for x in ("absent", "present")}
    region = {"roi": ("9.65mm", "10.3mm", "12mm"), "signal": "disc:3.5mm"}
    result = on.assess(None, ["npw"], progress=False, **sides, **region)
    assert [tuple(run.settings.values()) for run in result.runs] == scans
    first = result.runs[0]
    assert (first.region.row, first.region.size, first.signal.diameter) == (19.3, 24, 7)
    assert [round(x.fourier.noise / 10) for x in result.runs] == [2, 1, 2, 1]

    described = Study(
        {"images": {x: f"{path}:{{system}} {{dose}}mAs" for x, path in sides.items()}}
    )
    assert described.conditions[-1].settings == {"system": "Qr40", "dose": 100}
    with pytest.raises(InputError, match="holds 4 series"):
        on.assess(absent=sides["absent"], present=sides["present"] + ":1")


def test_a_simulated_grid_gives_the_saving_and_the_contrast_of_its_closed_form(command):
    task = "{size: 16, background: none, signal: {kind: gaussian, amplitude: 1, width: 2}, "
    Path("t.yaml").write_text(task + "locations: [[8, 8]], noise: {kind: gaussian, sd: 1}}")
    grid = ["--sweep=noise.sd=3,1.5,2", "--sweep=signal.width=1,2", "--observers=ho"]
    for name, amplitude in (("weak", 1), ("strong", 1.25)):
        change = f"--set=signal.amplitude={amplitude}"
        assert command("train", "--task=t.yaml", change, *grid, "--out", name)[0] == 0
    result = on.evaluate(["strong", "weak"], observers=["ho"], cases=4000, progress=False)
    low, high = result.dose_saving[0].ci
    assert low < 1 - 1 / 1.25**2 < high < low + 0.05
    for run in result.runs:
        index, contrast = run.observers["ho"].d_prime, run.observers["ho"].threshold_contrast
        truth = 2 * run.settings["noise.sd"] / (np.sqrt(np.pi) * run.settings["signal.width"])
        assert abs(truth / contrast.value - 1) < 3.5 * index.se / index.value
