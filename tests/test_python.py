"""The Python interface, in memory, with the user's own tasks, stages and observers."""

import dataclasses
import json
import pickle
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import torch
from matplotlib.figure import Figure
from plain import gaussian, small_task
from scipy import stats
from workspace import QUICK, contents

import data_gen
import observer_nets as on
from data_gen import InputError
from data_gen.moments import MomentEstimator
from observer_nets.training.settings import JcqoSettings

SIGNAL = gaussian(np.arange(16), np.arange(16), (8, 8), (1.5, 1.5))
SIGNAL *= 1.5 / np.linalg.norm(SIGNAL)
SHORT = {"cnn.images": 2000, "cnn.validation_images": 400, "cnn.width": 8, "ho.samples": 8000}


def arrays(count=100, seed=0):
    absent, present = np.random.default_rng(seed).normal(size=(2, count, 16, 16))
    return {"absent": absent, "present": present + SIGNAL}


def near(area, snr, shortfall=0.005):
    return -3 * area.se - shortfall < area.value - stats.norm.cdf(snr / 2**0.5) < 3 * area.se


def test_arrays_tensors_files_and_the_commands_agree(command, figures):
    given, before = arrays(), contents(".")
    result = on.assess(**given, observers=["ho", "cho-lg"])
    axes = result.plot(Figure().subplots())
    assert contents(".") == before and len(axes.lines) == 2
    for side, images in given.items():
        np.save(side, images)
    command("train", "--absent=absent.npy", "--present=present.npy", "--observers=ho,cho-lg")
    printed = figures()
    assert printed["runs"][0]["observers"] == result.to_dict()["runs"][0]["observers"]
    assert on.evaluate(Path("runs", printed["runs"][0]["name"])).to_dict() == printed
    for same in (
        {side: torch.tensor(images)[:, None] for side, images in given.items()},
        {side: list(images) for side, images in given.items()},
        {side: Path(f"{side}.npy") for side in given},
    ):
        assert on.assess(**same, observers=["ho", "cho-lg"]).table().equals(result.table())


def test_a_result_shows_the_same_figures_in_every_form(tmp_path):
    result = on.evaluate(
        {"<b>": on.fit("ho", "lumpy"), "npw": on.fit("npw", "lumpy")}, "lumpy", cases=400
    )
    area, gap = result["<b>"].alroc, result.differences[0].alroc
    row = result.table().filter(observer="<b>", figure="alroc").row(0)
    assert row == ("lumpy", "<b>", "alroc", area.value, *area.ci, area.se)
    assert result.table(differences=True).filter(figure="alroc")["p"].item() == gap.p
    page, copied = result.save(tmp_path).read_text(), pickle.loads(pickle.dumps(result))
    assert all(str(area) in text for text in (page, repr(copied), result._repr_html_()))
    assert "&lt;b&gt;" in result._repr_html_()
    assert (
        result.to_dict().items() <= json.loads((tmp_path / "evaluation.json").read_text()).items()
    )
    line = result.plot(Figure().subplots()).lines[0]
    assert np.trapezoid(line.get_ydata(), line.get_xdata()) == pytest.approx(area.value)


def test_compare_pairs_only_what_is_known_or_said_to_be_the_same_cases():
    clean, extra = arrays(200), arrays(200, seed=1)["absent"]
    noisy = {
        side: images + 0.5 * extra[:: 1 if side == "absent" else -1]
        for side, images in clean.items()
    }
    results = {
        name: on.assess(**x, observers=["cho-dog"], groups="none")
        for name, x in (("a", clean), ("b", noisy))
    }
    (apart,), (paired,) = (on.compare(results, paired=x).differences for x in (False, True))
    assert (apart.paired, paired.paired, paired.a) == (False, True, "a/cho-dog")
    assert paired.auc.value == apart.auc.value and paired.auc.se < 0.6 * apart.auc.se
    results["b"] = on.assess(**arrays(150), observers=["cho-dog"])
    with pytest.raises(InputError, match="do not hold the same cases"):
        on.compare(results, paired=True)


def test_an_observer_is_never_tested_on_its_training_images():
    given = arrays(60)
    observer = on.fit("cho-gabor", **given)
    honest = on.assess(**given, observers=["cho-gabor"])["cho-gabor"].auc
    assert on.evaluate(observer, **given)["cho-gabor"].auc == honest
    fresh = on.evaluate(observer, **arrays(2000, seed=1))["cho-gabor"]
    assert fresh.cases.absent == 2000 and abs(fresh.auc.value - honest.value) < 3 * honest.se
    for scorer, images in (
        (observer, {side: x[:40] for side, x in given.items()}),
        (torch.nn.Sequential(observer), given),
    ):
        with pytest.raises(InputError, match="was fitted on some of these images"):
            on.evaluate({"it": scorer}, **images)


def test_a_users_network_sees_the_raw_images_in_evaluation_mode_and_spoils_nothing():
    network = torch.nn.Sequential(
        torch.nn.Dropout(0.9), torch.nn.Conv2d(1, 1, 16), torch.nn.Flatten()
    )
    network[1].weight.data = torch.tensor(SIGNAL)[None, None].float()
    given = {side: images + 1000 for side, images in arrays(1200).items()}
    observers = {"spoiler": lambda x: x.zero_()[:, 0, 0], "mine": network, "npw": "npw"}
    result = on.assess(**given, observers=observers | {"level": lambda x: x.mean((1, 2))})
    assert near(result["mine"].auc, 1.5) and network.training
    assert result["mine"].cases == result["npw"].cases and result.differences[-1].paired
    assert result.systems[0].observers["level"].scores[0].mean() == pytest.approx(1000, abs=0.1)


class Spots(data_gen.Task):
    """Two locations, in images of any number of axes, drawn without regard to the stream."""

    location_count = 2

    def __init__(self, size):
        grid = np.indices(size)
        spots = [np.exp(-((grid - x) ** 2).sum(0) / 2) for x in (2, 5)]
        self.means = np.stack([0 * spots[0], *(2 * x / np.linalg.norm(x) for x in spots)])

    def draw(self, labels, stream):
        return self.means[labels] + np.random.normal(size=(len(labels), *self.means.shape[1:]))


@pytest.mark.parametrize("size", [(30,), (8, 9), (8, 7, 9)])
def test_a_task_with_only_draw_gets_every_observer_in_any_dimension(size):
    task = Spots(size)
    ideal = {"ideal": lambda x: x.flatten(1).numpy() @ task.means[1:].reshape(2, -1).T - 2}
    names = {name: name for name in ("ho", "jcqo", "cnn", "cho-lg", "npw")}
    result = on.assess(task, names | ideal, overrides=SHORT | {"jcqo.channels": 2}, cases=3000)
    for name in names:
        assert abs(result[name].to_ideal.alroc.value) < 0.02, name
    assert on.evaluate(ideal, task, cases=3000)["ideal"].alroc == result["ideal"].alroc


def test_the_rest_of_a_cases_truth_reaches_the_result():
    def draw(labels, stream):
        amplitude = labels * stream.uniform(len(labels))
        return data_gen.Cases(
            amplitude.view(-1, 1, 1, 1).expand(-1, 1, 2, 2), labels, {"size": amplitude}
        )

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("data_gen.task.block_size", lambda *_: 64)
        (system,) = on.evaluate({"pixel": lambda x: x[:, 0, 0]}, draw, cases=200).systems
    np.testing.assert_array_equal(system.truth["size"], system.observers["pixel"].scores[0][:, 0])


@pytest.mark.parametrize(
    "draw",
    [
        lambda labels, stream: np.random.default_rng(0).normal(size=(len(labels), 8, 8)),
        lambda labels, stream: arrays(5000)["absent"][stream.host_indices(5000, len(labels))],
    ],
)
def test_a_task_that_would_put_training_images_in_the_test_is_refused(draw):
    with pytest.raises(InputError, match="repeats its images"):
        on.assess(draw, ["npw"])


def test_a_users_background_and_stages_have_their_closed_form():
    class Stripes(data_gen.Background):
        def sample(self, grid, count, stream):
            return 5 * stream.normal(count, 1, 1, 16).expand(-1, -1, 12, -1)

    class MoreNoise(data_gen.Stage):
        def forward(self, images, stream):
            return images + stream.normal(*images.shape)

    changes = {"locations": [[6, 8]], "background": Stripes()}
    signal = small_task(**changes).signals()[0].numpy()
    task = small_task(**changes, processing=[MoreNoise(), lambda x: 100 - 3 * x.mT])
    assert task.size == (16, 12)
    squared = (signal * np.linalg.solve(5 * np.eye(12) + 25, signal)).sum()
    assert near(on.assess(task, ["ho"], overrides=SHORT)["ho"].auc, squared**0.5)


PLUGIN = """
import observer_nets as on

class Box(on.LinearMethod):
    title = "Box"

    def channels(self, site):
        return site.signal[None] > site.signal.max() / 2

on.register("box", Box())
"""


def test_a_new_linear_observer_works_everywhere(command, figures):
    Path("box.py").write_text(PLUGIN)
    assert "--plugin" in command("evaluate", "--observers=box")[2]
    task = ["--set=background=none", "--set=locations=[[10, 14]]", "--set=noise.sd=4"]
    command("simulate", "--task=mine.yaml", *task, "--images=900", "--out=f")
    signal = np.load("f/signal.npy")
    inside = signal[signal > signal.max() / 2]
    snr, files = (
        inside.sum() / 4 / len(inside) ** 0.5,
        ["--absent=f/absent.npy", "--present=f/present.npy"],
    )
    for source in (["--task=mine.yaml", *task], files):
        assert command("train", *source, "--observers=box", "--plugin=box.py")[0] == 0
        area = figures()["runs"][0]["observers"]["box"]["auc"]
        assert abs(area["value"] - stats.norm.cdf(snr / 2**0.5)) < 3 * area["se"]
    assert near(
        on.assess(absent="f/absent.npy", present="f/present.npy", observers="box")["box"].auc, snr
    )


def test_a_torchvision_classifier_learns_and_is_stored(command, figures):
    task = ["--task=mine.yaml", "--set=background=none", "--set=signal.amplitude=3", *QUICK]
    family = ["--set=cnn.family=resnet18", "--set=cnn.images=700", "--observers=cnn"]
    assert command("train", *task, *family)[0] == 0
    assert figures("--cases=200")["runs"][0]["observers"]["cnn"]["alroc"]["value"] > 0.8
    for name in ("resnet", "densenet121"):
        assert "cnn.family" in command("train", *task, f"--set=cnn.family={name}")[2]


def test_a_notebook_gets_a_progress_bar(monkeypatch, capsys):
    def slow(images):
        time.sleep(0.3)
        return images[:, 0, 0]

    monkeypatch.setitem(sys.modules, "ipykernel", sys)
    for shown in (True, False):
        on.evaluate({"slow": slow}, "ct", cases=600, progress=shown)
        assert ("\rTest images:" in capsys.readouterr().err) == shown


IMAGES = arrays(10)


@pytest.mark.parametrize(
    ("call", "named"),
    [
        (lambda: on.fit("svm", "ct"), "no observer 'svm'"),
        (lambda: on.fit(3, "ct"), "`observer=`"),
        (lambda: on.fit("ho", 3), "`task=`"),
        (lambda: on.fit("ho", Spots), "`task=`"),
        (lambda: on.fit("ho"), "give a task"),
        (lambda: on.fit("ho", "ct", epochs=3), "`epochs=`"),
        (lambda: on.fit("ho", "ct", seed=0.5), "`seed=`"),
        (lambda: on.fit("ho", "ct", preset=None), "`preset=`"),
        (lambda: on.fit("ho", "ct", device=7), "device"),
        (lambda: on.fit("ho", "ct", overrides="noise.sd=3"), "`overrides=`"),
        (
            lambda: on.fit("ho", "ct", overrides={"cnn.images": "many"}),
            "cnn.images: must be a whole",
        ),
        (lambda: on.fit("ho", {"size": 8, 3: 4}), "signal: this setting is required"),
        (lambda: on.fit("ho", "ct", overrides={"noise": 3}), "noise: needs a `kind`"),
        (lambda: on.fit("ho", "ct", overrides={"processing": [lambda x: x[:1]]}), "the shape"),
        (lambda: on.fit("ho", "ct", overrides={"processing": [lambda x: x / 0]}), "NaN"),
        (lambda: on.fit("ho", lambda labels, stream: None), "must return an array"),
        (lambda: on.fit("ho", lambda labels: labels), "raised TypeError"),
        (lambda: on.fit("ideal", Spots((8, 8))), "cannot be computed"),
        (lambda: on.fit("ho", "ct")(np.zeros((2, 8, 8))), "[N, 64, 64]"),
        (lambda: on.assess(absent=IMAGES["absent"]), "`present=`"),
        (lambda: on.assess("ct", roi=[3, 3, 3]), "`roi=`"),
        (lambda: on.assess(**IMAGES | {"absent": 3}), "absent: must be a path"),
        (lambda: on.assess(**IMAGES | {"absent": [np.ones((2, 2)), np.ones(3)]}), "ragged"),
        (lambda: on.assess(**IMAGES | {"absent": np.ones(9)}), "absent holds an array [9]"),
        (lambda: on.assess(**IMAGES, groups=[1, 2]), "`groups=`"),
        (lambda: on.assess(**IMAGES, locations=[[1, 2]]), "`locations=`"),
        (lambda: on.assess(**IMAGES, observers=[]), "`observers=`"),
        (lambda: on.assess("ct", ["ho"], cases="many"), "`cases=`"),
        (lambda: on.assess("ct", ["ho"], level=95), "`level=`"),
        (lambda: on.assess("ct", ["ho"], priors="equal"), "`priors=`"),
        (lambda: on.assess("ct", ["ho"], colour=1), "`colour=`"),
        (lambda: on.evaluate({"a": 3}, "ct"), "`observers=`"),
        (lambda: on.evaluate({"a": "ho"}, "ct"), "`observers=`"),
        (lambda: on.evaluate({"a": torch.flatten}), "`task=`"),
        (lambda: on.evaluate({"a": lambda x: x[:, 0, :2]}, "ct"), "one score for each"),
        (lambda: on.evaluate({"a": lambda x: x.missing}, "ct"), "a raised AttributeError"),
        (lambda: on.evaluate({"a": lambda x: x[:, 0, 0].log()}, "ct"), "not a number"),
        (lambda: on.evaluate("nowhere"), "nowhere"),
        (lambda: on.compare([1, 2]), "`results=`"),
        (lambda: on.train(IMAGES), "use fit or assess"),
        (lambda: on.load(None, "ho"), "`run=`"),
        (lambda: on.register("ho", on.Method()), "`name=`"),
        (lambda: on.roc.Ratings.of([0, 1], [1]), "one entry for each case"),
        (lambda: data_gen.load_task("ct").sample(2.5), "`count=`"),
        (lambda: JcqoSettings(channels=0), "channels: must be above 0"),
    ],
)
def test_bad_input_raises_our_own_error(call, named):
    with pytest.raises(InputError) as raised:
        call()
    assert named in str(raised.value) and "Input should" not in str(raised.value)


@pytest.mark.parametrize(
    "change", [np.float16, lambda x: x / 2, lambda x: x + np.roll(x, 1, 1) / 4]
)
def test_versions_of_the_training_images_are_no_test(change):
    absent, present, *fresh = np.random.default_rng(0).normal(size=(4, 60, 16, 16))
    observer = on.fit("cho-dog", absent=absent, present=present)
    assert on.evaluate(observer, absent=fresh[0], present=fresh[1])["cho-dog"].auc.ci[0] < 0.5
    with pytest.raises(data_gen.InputError, match="versions of them"):
        on.evaluate(observer, absent=change(absent), present=change(present))


@pytest.mark.parametrize(
    "part",
    [
        {"noise": lambda images, _: images + np.random.default_rng(0).normal(size=images.shape)},
        {"background": lambda count, size, _: np.random.default_rng(0).random((count, *size))},
        {"processing": [lambda x: x + torch.rand(x.shape, generator=torch.manual_seed(0))]},
    ],
    ids=min,
)
def test_a_function_with_its_own_seed_is_refused(part):
    with pytest.raises(data_gen.InputError, match=f"{min(part)}: it repeats its random numbers"):
        data_gen.load_task("ct", part)


@pytest.mark.parametrize(
    ("step", "centre"),
    [(torch.nn.Upsample(scale_factor=2), 8.5), (torch.nn.ReflectionPad2d(3), 7)],
    ids=["upsampled", "padded"],
)
def test_a_signal_is_followed_through_a_step_that_changes_the_size(step, centre):
    changes = {"size": 16, "locations": [[4, 4]], "signal.width": 1.5, "processing": [step]}
    task = data_gen.load_task("bke", changes | {"imaging.width": 0, "ho.samples": 200})
    assert task.size[0] == task.size[1] > 16
    np.testing.assert_allclose(MomentEstimator(task, samples=200).locations, centre, atol=0.3)


def test_a_users_channels_cannot_change_the_signal_or_be_empty():
    class Cut(on.LinearMethod):
        def channels(self, site):
            return [site.signal.clamp_(0, self.limit).numpy()]

    cut, alone = Cut(), on.assess("ct", ["npw"], cases=200)["npw"].auc
    cut.limit = 0.1
    assert on.assess("ct", {"cut": cut, "npw": "npw"}, cases=200)["npw"].auc == alone
    cut.limit = 0
    with pytest.raises(data_gen.InputError, match="only zeros"):
        on.fit(cut, "ct")


def test_ratings_are_saved_where_only_one_observer_has_groups(tmp_path):
    (system,) = (result := on.assess("ct", ["npw", "ho"], cases=200)).systems
    ratings = system.observers["ho"].ratings
    ratings[0] = dataclasses.replace(ratings[0], group=np.arange(200, dtype=np.int32) // 10)
    result.save(tmp_path, report=False)
    again = on.evaluate(tmp_path / "ratings.csv")
    assert again["npw"].auc.se == pytest.approx(result["npw"].auc.se, rel=0.01)
