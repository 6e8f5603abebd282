"""Right figures, or a refusal, on images as scanners and people produce them."""

from pathlib import Path

import numpy as np
import pytest
import torch
from plain import gaussian, small_task
from scans import NOISES, Scanner
from scipy import ndimage, stats
from workspace import ROOT

import observer_nets as on
from data_gen import InputError, load_task
from observer_nets.observers.channel_families import DifferenceOfGaussians

AXIS = np.arange(32)
LINEAR = ["ho", "cho-lg", "npw"]


def blob(detectability, centre=(16, 16), width=2.0):
    image = gaussian(AXIS, AXIS, centre, (width, width))
    return detectability * image / np.linalg.norm(image)


def noise(count=200, seed=0):
    return np.random.default_rng(seed).normal(size=(2, count, 32, 32))


def scans(scanner, counts=(201, 200), seed=0):
    generator = np.random.default_rng(seed)
    return [scanner.scan(count, bool(side), generator) for side, count in enumerate(counts)]


def assess(absent, present, observers=LINEAR, **options):
    return on.assess(None, observers, absent=absent, present=present, progress=False, **options)


def areas(result):
    return {name: each.auc for name, each in result.runs[0].observers.items()}


def assert_near(result, expected, errors=2.5):
    for name, area in areas(result).items():
        assert abs(area.value - expected) < errors * area.se, (name, area)


def notes(result):
    return " ".join(result.runs[0].notes)


@pytest.mark.parametrize("correlation", [0.1, 0.3, 0.7])
def test_neighbouring_slices_are_measured_and_kept_apart(correlation):
    dataset = load_task(
        dict(zip(("absent", "present"), scans(Scanner("ct", correlation)), strict=True))
    )
    assert dataset.design_effect == pytest.approx((1 + correlation) / (1 - correlation), rel=0.12)
    for fold in dataset.folds()[:-1]:
        training, validation = (torch.cat(rows).numpy() for rows in fold._splits.values())
        for learned, held in ((fold.pool, fold.tested), (training, validation)):
            same_scan = dataset.truth[learned, None] == dataset.truth[held]
            assert correlation ** np.abs(learned[:, None] - held)[same_scan].min() < 0.13


def test_slices_without_a_signal_give_chance_even_to_a_cnn():
    short = {"cnn.images": 3000, "cnn.width": 8}
    result = assess(
        *scans(Scanner("white", 0.7), (300, 280)), [*LINEAR, "cnn"], overrides=short, folds=2
    )
    assert all(area.ci[0] < 0.5 < area.ci[1] for area in areas(result).values())
    assert "correlate by 0.7" in notes(result)


def test_too_few_correlated_slices_are_refused():
    with pytest.raises(InputError, match="too few images, for how alike"):
        assess(*scans(Scanner("white", 0.8), (11, 10)))


@pytest.mark.parametrize("kind", ["shuffled", "out of step", "mirrored", "turned"])
def test_shared_backgrounds_in_any_order_stay_together(kind):
    (absent, present), generator = noise(90), np.random.default_rng(1)
    backgrounds = ndimage.gaussian_filter(generator.normal(size=absent.shape), (0, 2, 2))
    backgrounds /= backgrounds.std()
    order = np.roll(np.arange(90), -1) if kind == "out of step" else generator.permutation(90)
    others = {"mirrored": backgrounds[:, ::-1], "turned": np.rot90(backgrounds, 1, (1, 2))}.get(
        kind, backgrounds
    )
    group = load_task({"absent": absent + backgrounds, "present": present + others[order]}).group
    assert (group[order] == group[90:]).mean() > 0.95 and len(set(group)) > 80


def test_mirrored_copies_count_once():
    copies = [np.concatenate([x, x[:, ::-1], x[..., ::-1], x[:, ::-1, ::-1]]) for x in noise(25)]
    group = load_task({"absent": copies[0], "present": copies[1]}).group
    assert (group.reshape(2, 4, 25) == np.arange(50).reshape(2, 1, 25)).all()


@pytest.mark.parametrize("shuffled", [False, True])
def test_regions_of_a_few_scans_give_chance_or_are_refused(shuffled):
    generator = np.random.default_rng(2)
    shared = ndimage.gaussian_filter(generator.normal(size=(2, 5, 32, 32)), (0, 0, 3, 3))
    images = noise(100) + (0.3 * shared / shared.std()).repeat(20, axis=1)
    try:
        result = assess(*(images[:, generator.permutation(100)] if shuffled else images), None)
    except InputError as error:
        assert "`groups=`" in str(error)
    else:
        assert all(area.ci[0] < 0.5 < area.ci[1] for area in areas(result).values())


def test_stored_backgrounds_that_are_slices_do_not_leak(tmp_path):
    np.save(tmp_path / "b.npy", Scanner("white", 0.5).scan(400, False, np.random.default_rng(0)))
    task = small_task(size=32, background={"kind": "files", "path": tmp_path / "b.npy"})
    train, test = (task.background.for_split(split)._rows for split in ("train", "test"))
    assert np.abs(train[:, None] - test).min() > 2


@pytest.mark.parametrize("nuisance", ["drift", "motion"])
@pytest.mark.parametrize("kind", NOISES)
def test_the_ho_and_npw_reach_their_true_values(kind, nuisance):
    scanner = Scanner(kind, 0, nuisance, 2.0)
    images = scans(scanner)
    found, signal = areas(assess(*images, [*LINEAR, "cho-dog"])), scanner.signal.ravel()
    for name, template in (("ho", np.linalg.solve(scanner.covariance, signal)), ("npw", signal)):
        # On fresh images the exact templates say what each fitted one loses.
        fitted = on.fit(name, absent=images[0], present=images[1], progress=False).templates
        assert scanner.auc(template[None]) - scanner.auc(fitted.flatten(1).double().numpy()) < 0.03
    assert found["ho"].value > max(found[name].value for name in ("cho-lg", "cho-dog")) - 0.015


def test_npw_from_twelve_large_images_does_not_pay_for_every_pixel():
    signal = gaussian(np.arange(96), np.arange(96), (48, 48), (4, 4))
    absent, present = np.random.default_rng(0).normal(size=(2, 12, 96, 96))
    observer = on.fit("npw", absent=absent, present=present + 4 * signal / np.linalg.norm(signal))
    assert np.corrcoef(observer.templates.ravel(), signal.ravel())[0, 1] > 0.95


@pytest.mark.parametrize("width", [1, 6, 40])
def test_a_signal_of_any_size_is_found_in_whole_slices(width):
    signal = gaussian(np.arange(301), np.arange(260), (110.3, 140), (width, width))
    absent, present = np.random.default_rng(0).normal(size=(2, 15, 301, 260))
    present += 5 * signal / np.linalg.norm(signal) + 0.1
    observer = on.fit("npw", absent=absent, present=present, centre=(110.3, 140))
    assert np.corrcoef(observer.templates.ravel(), signal.ravel())[0, 1] > 0.95


PLACES = np.array([[8, 8], [8, 24], [24, 8], [24, 24]])


def test_unequal_counts_favour_no_location_and_the_signals_may_come_in_any_order():
    (absent, present), labels = noise(), np.repeat(range(4), (20, 40, 60, 80))
    signals = np.stack([blob(3, at) for at in PLACES])
    present += signals[labels]
    best = ((present[:, None] * signals).sum((2, 3)).argmax(1) == labels).mean()
    for given in (None, signals[[0, 2, 1, 3]]):
        result = assess(absent, present, ["npw"], locations=PLACES[labels], signal=given)
        chosen = result.systems[0].observers["npw"].ratings[0].location[200:]
        assert result["npw"].pcl.value > best - 0.03 and (chosen[:20] == 1).mean() > 0.75


@pytest.mark.parametrize(
    ("extra", "named"),
    [
        (0.2, "an offset"),
        (0.02 * (AXIS - 9), "shading"),
        (0.004 * (AXIS[:, None] - 16) ** 2, "curved"),
    ],
)
def test_an_offset_or_shading_is_not_the_signal(extra, named):
    absent, present = scans(Scanner("ct", detectability=1.5))
    clean, result = assess(absent, present), assess(absent, present + extra)
    assert named in notes(result) and "differ" not in notes(clean)
    for name, area in areas(result).items():
        assert area.value == pytest.approx(areas(clean)[name].value, abs=0.02)


@pytest.mark.parametrize("seed", range(3))
def test_an_offset_that_a_broad_signal_could_explain_is_not_taken_for_one(seed):
    absent, present = scans(Scanner("ct"), (100, 100), seed)
    offset = 0.8 * absent.mean((1, 2)).std()
    assert_near(assess(absent, present + offset, ["cho-lg"]), 0.5, 2)


@pytest.mark.parametrize("kind", ["level", "gain"])
def test_a_drift_along_the_scan_gives_the_figure_without_it(kind):
    absent, present = scans(Scanner("ct", 0.3, detectability=2), (100, 91))
    phantom = 30 * ndimage.gaussian_filter(1.0 * (AXIS[:, None] + AXIS / 3 > 32), 1)
    absent, present, pattern = absent + phantom, present + phantom, 0.05 * phantom
    pattern = pattern if kind == "gain" else 0.2
    rise, fall = (np.linspace(x, -x, n)[:, None, None] for x, n in ((-1, 100), (1, 91)))
    clean, result = (
        assess(absent, present),
        assess(absent + rise * pattern, present + fall * pattern),
    )
    assert "drifts" in notes(result) and "drifts" not in notes(clean)
    for name, area in areas(result).items():
        assert area.value == pytest.approx(areas(clean)[name].value, abs=0.02)


def test_anatomy_that_changes_along_the_scan_is_no_drift():
    anatomy = ndimage.gaussian_filter(noise(150, 1), (0, 4, 4, 4))
    absent, present = noise(150) + anatomy / anatomy.std()
    assert "drifts" not in " ".join(load_task({"absent": absent, "present": present}).notes)


def test_a_sharp_edge_that_moves_between_the_scans_is_not_the_signal():
    absent, present = scans(Scanner("ct", detectability=2), (80, 80))
    edges = [100 * stats.norm.cdf((AXIS + AXIS[:, None] / 9 - at) / 0.6) for at in (4, 4.3)]
    clean, result = assess(absent, present), assess(absent + edges[0], present + edges[1])
    for name, area in areas(result).items():
        assert area.value == pytest.approx(areas(clean)[name].value, abs=0.03)


def test_declared_patients_stay_as_many_groups_whatever_their_levels():
    patients = np.repeat(range(8), 20)
    for seed in range(12):
        levels = np.random.default_rng(seed).normal(size=8)[patients, None, None]
        absent, present = levels + scans(Scanner("ct"), (160, 160), seed)
        given = {"absent": absent, "present": present, "groups": np.tile(patients, 2)}
        assert min(load_task(given).independent()) >= 5


def test_upsampling_changes_little_for_the_ho():
    absent, present = noise(500)[..., 8:24, 8:24]
    present += blob(1.6)[8:24, 8:24]
    plain = assess(absent, present, ["ho"])
    result = assess(*(x.repeat(2, 1).repeat(2, 2) for x in (absent, present)), ["ho"])
    assert result["ho"].auc.value == pytest.approx(plain["ho"].auc.value, abs=0.02)


def test_an_offset_alone_gives_chance_unless_it_is_said_to_be_the_signal():
    absent, present = noise()
    assert_near(assess(absent, present + 0.05), 0.5)
    for option in ({"whole_image": True}, {"signal": np.full((32, 32), 0.05)}):
        assert_near(
            assess(absent, present + 0.05, ["ho", "npw"], **option), stats.norm.cdf(1.6 / 2**0.5)
        )


@pytest.mark.parametrize(
    ("difference", "named"),
    [
        (blob(2, (9, 24)), r"differ at \[(8\.[6-9]|9(\.[0-4])?), 2[34]"),
        (1.0 * ((AXIS[:, None] < 2) & (AXIS < 6)), r"differ at \[[01]"),
        (blob(2) + blob(1.5, (28, 4), 1), r"differ at \[2[78]"),
    ],
)
def test_a_difference_far_from_the_signal_is_refused_with_its_place(difference, named):
    absent, present = noise()
    with pytest.raises(InputError, match=named):
        assess(absent, present + difference)


@pytest.mark.parametrize(
    "options", [{"centre": (17, 17)}, {"centre": (13, 18)}, {"signal": -blob(2, width=1)}]
)
def test_a_wrong_centre_or_sign_is_put_right(options):
    absent, present = noise()
    present += blob(2, width=1)
    result, right = assess(absent, present, **options), assess(absent, present)
    assert "The signal is at [1" in notes(result) or "contradict" in notes(result)
    for name, area in areas(result).items():
        assert area.value == pytest.approx(areas(right)[name].value, abs=0.01)


@pytest.mark.parametrize("shape", ["ellipse", "ring", "cluster", "large disc"])
def test_other_shapes_of_signal_are_neither_refused_nor_lost(shape):
    radii = np.hypot(AXIS[:, None] - 16, AXIS - 16)
    signal = {
        "ellipse": gaussian(AXIS, AXIS, (16, 16), (4, 1.3), 30),
        "ring": 1.0 * (np.abs(radii - 5) < 1.2),
        "cluster": sum(blob(1, at, 0.8) for at in ((13, 15), (17, 19), (19, 13))),
        "large disc": 1.0 * (radii < 11),
    }[shape]
    (absent, present), signal = noise(300), signal / np.linalg.norm(signal)
    template = on.fit("ho", absent=absent, present=present + 2.5 * signal).templates.ravel().numpy()
    assert template @ signal.ravel() > 0.92 * np.linalg.norm(template)


def test_a_brighter_insert_is_a_signal_and_no_gain():
    absent, present = noise() + blob(12)
    assert_near(assess(absent, present + blob(1.5), ["npw"]), stats.norm.cdf(1.5 / 2**0.5))


def test_noisier_images_with_a_signal_mislead_no_observer():
    absent, present = noise(1000)
    present = 1.1 * present
    result = assess(absent, present, None)
    assert "cnn would take the classes' unequal noise" in notes(result)
    assert_near(result, 0.5, 3)
    with pytest.raises(InputError, match="differ in their noise"):
        assess(absent, present, ["jcqo"])


def test_the_exact_interval_is_left_out_for_classes_of_unequal_size_and_noise():
    absent, present = noise(500)
    even, uneven = (
        assess(absent, gain * present[:100] + blob(1.5), ["cho-dog"])["cho-dog"]
        for gain in (1, 1.3)
    )
    assert uneven.bias_corrected is None and "noise" in uneven.no_exact_interval
    channels = DifferenceOfGaussians().images((32, 32), (16, 16)).flatten(1).numpy()
    snr = np.linalg.norm(np.linalg.qr(channels.T)[0].T @ blob(1.5).ravel())
    assert (
        even.bias_corrected.auc.ci[0] < stats.norm.cdf(snr / 2**0.5) < even.bias_corrected.auc.ci[1]
    )


def test_blank_slices_are_left_out():
    absent, present = noise(40)
    present += blob(2)
    padded = [
        np.concatenate([x[:7], np.full((3, 32, 32), -1000.0), x[7:]]) for x in (absent, present)
    ]
    result = assess(*padded)
    assert areas(result) == areas(assess(absent, present)) and "6 blank images" in notes(result)


def test_a_folder_of_volumes_is_not_taken_for_slices(tmp_path):
    profile = np.exp(-((np.arange(8) - 4) ** 2) / 4)[:, None, None]
    for name, along in (("spheres", profile), ("rods", 0.6)):
        for side, images in enumerate(noise(320)):
            (tmp_path / name / str(side)).mkdir(parents=True)
            for number, volume in enumerate(images.reshape(40, 8, 32, 32)):
                np.save(
                    tmp_path / name / str(side) / str(number), volume + side * along * blob(1.5)
                )
    assert_near(assess(tmp_path / "rods/0", tmp_path / "rods/1"), stats.norm.cdf(0.9 / 2**0.5))
    with pytest.raises(InputError, match=r"same few slices of every file, about slice [456].*ZYX"):
        assess(tmp_path / "spheres/0", tmp_path / "spheres/1")


def test_the_jcqo_is_not_below_the_ho_with_few_photons_and_predicts_nothing():
    result = on.assess(
        ROOT / "benchmarks/tasks/few-photons.yaml", ["jcqo", "ho"], overrides={"jcqo.channels": 8}
    )
    assert result.differences[0].alroc.value > -0.003 and result["jcqo"].predicted_auc is None


def test_a_noise_function_that_also_filters_gets_the_moments_of_its_images():
    def smoothed(images, generator):
        noisy = images + generator.normal(0, 2, images.shape)
        return ndimage.gaussian_filter(noisy, (0, 2, 2)) + generator.normal(0, 0.05, images.shape)

    task = small_task(size=16, locations=[[8, 8]], noise=smoothed)
    blur = ndimage.gaussian_filter(np.eye(256).reshape(-1, 16, 16), (0, 2, 2)).reshape(256, -1).T
    signal = blur @ gaussian(AXIS[:16], AXIS[:16], (8, 8), (1.5, 1.5)).ravel()
    squared = signal @ np.linalg.solve(4 * blur @ blur.T + 0.05**2 * np.eye(256), signal)
    result = on.assess(task, ["ho"], overrides={"ho.samples": 10_000})
    assert_near(result, stats.norm.cdf((squared / 2) ** 0.5), 3)
    assert result["ho"].snr is None


def test_no_snr_is_claimed_from_few_backgrounds_or_for_another_task(tmp_path):
    np.save(tmp_path / "b.npy", noise(30)[0])
    stored = small_task(
        size=32, background={"kind": "files", "path": Path(tmp_path, "b.npy")}, noise="none"
    )
    assert on.assess(stored, ["ho"], cases=300)["ho"].snr is None
    observer = on.fit("ho", "ct")
    same, other = (
        on.evaluate(observer, load_task("ct", x), cases=40)["ho"] for x in ([], ["noise.sd=3"])
    )
    assert same.snr and other.snr is None
