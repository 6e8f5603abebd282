"""Every feature on a CUDA device: a real one if there is one, and else the stand-in."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from pretend_cuda import pretend_cuda
from workspace import LINEAR

import data_gen
import observer_nets as on
from observer_nets.training.registry import BUILT_IN

TINY = ["--preset=smoke", "--set=cnn.images=200", "--set=cnn.images_per_depth=100"]
TINY += ["--set=cnn.validation_images=40", "--set=jcqo.channels=2", "--set=ho.samples=200"]
BANK = ["--set=cnn.bank=20", "--set=cnn.bank_parts=4"]
SMALL = ["--set=size=24", "--set=locations=[[4, 4], [12, 19], [20, 6]]"]
CLB = ["--set=background={kind: clb, clusters: 3, spread: 2}", "--set=noise.kind=poisson-gaussian"]
SCAN = ["--set=size=8", "--set=locations=[[4, 4]]", "--set=background=none"]
ANYWHERE = ["--set=size=16", "--set=locations.margin=6", "--set=signal.width={uniform: [1, 2]}"]
VOLUME = ["--set=size=[4, 8, 8]", "--set=locations=[[2, 4, 4]]"]
GAINS = {"signal": [1, 0.2], "background": [1, 1]}
FAN_AND_TV = [
    "--set=acquisition={views: 9, geometry: fan}",
    "--set=processing=[{kind: tv, iterations: 2}]",
]
EVERY = ",".join(sorted(BUILT_IN - {"ideal", "score-io"}))


@pytest.fixture
def cuda():
    if torch.cuda.is_available():
        yield
        return
    with pretend_cuda() as rules:
        yield
    assert rules.operations


@pytest.mark.parametrize(
    "options",
    [
        ["--task=mine.yaml", *BANK, f"--observers={EVERY}"],
        ["--task=mine.yaml", "--set=score={depth: 1, width: 8, batch: 20}", "--observers=score-io"],
        ["--task=mine.yaml", *CLB, "--set=imaging.width=0", "--observers=ho,cnn"],
        ["--task=mine.yaml", "--set=ho.statistics=samples", "--observers=ho,npw"],
        ["--task=speckle", *SMALL, "--set=jcqo.samples=20", "--observers=jcqo,cnn,ideal"],
        ["--task=texture", *SMALL, "--set=cnn.family=paper", "--observers=jcqo,cnn,ideal"],
        ["--task=ct", *SMALL, "--set=cnn.family=squeezenet1_1", "--observers=ho,cnn"],
        ["--task=ct-fbp", *SCAN, "--set=acquisition.views=9", "--stages", "--observers=npw,cnn"],
        ["--task=ct-fbp", *SCAN, *FAN_AND_TV, "--observers=npw"],
        ["--task=mri", *SCAN, "--set=acquisition.coils=2", "--stages", "--observers=ho,cho-dog"],
        ["--task=search", *ANYWHERE, "--set=lesions={poisson: 1}", "--observers=cho-dog,cnn"],
        ["--task=estimation", "--set=size=8", "--set=locations=[[4, 4]]", "--observers=ho,ideal"],
        ["--task=volume", *VOLUME, f"--set=channels={GAINS}", "--observers=cho-ms,cnn"],
        ["--task=bke", *SMALL, "--sweep=noise.sd=10,20", "--observers=cnn,ideal"],
    ],
    ids=lambda options: options[-2],
)
def test_simulated_tasks_give_the_figures_of_the_cpu(command, figures, cuda, options):
    status, folder, message = command("train", *TINY, *options)
    assert status == 0, message
    assert json.loads(next(Path(folder.strip()).rglob("run.json")).read_text())["device"] != "cpu"
    there, here = (figures(folder.strip(), "--cases=80", f"--device={d}") for d in ("cuda", "cpu"))
    for name, result in here["runs"][0]["observers"].items():
        area = there["runs"][0]["observers"][name]["auc"]["value"]
        assert area == pytest.approx(result["auc"]["value"], abs=0.01)


def test_own_images(command, figures, cuda):
    command("simulate", "--task=mine.yaml", "--set=locations=[[10, 14]]", "--images=40", "--out=f")
    train = ["train", "--absent=f/absent.npy", "--present=f/present.npy", "--folds=2", *TINY]
    assert command(*train, f"--observers={EVERY}", "--out=there")[0] == 0
    assert (
        command(*train, f"--observers={','.join(LINEAR)},ho", "--device=cpu", "--out=here")[0] == 0
    )
    for gap in figures("there", "here")["differences"]:
        assert gap["runs"] != ["there", "here"] or abs(gap["auc"]["value"]) < 0.01
    assert command("evaluate", "there")[0] == 0


def test_a_users_task_and_stage_in_python(cuda):
    def spot(labels, stream):
        return stream.numpy().normal(size=(len(labels), 8, 8)) + 0.3 * labels.numpy()[:, None, None]

    smoother = torch.nn.Conv2d(1, 1, 3, padding=1)
    chained = data_gen.load_task("ct", {"size": 8, "locations": [[4, 4]], "processing": [smoother]})
    overrides = [each.removeprefix("--set=") for each in TINY[1:]]
    for task in (spot, chained):
        result = on.assess(task, ["ho", "cnn", "cho-dog"], overrides=overrides, cases=200)
        assert result["cho-dog"].auc.value > 0.7
    observer = on.fit("ho", "lumpy")
    assert np.asarray(observer(torch.zeros(2, 64, 64))).shape == (2, 9)
    assert not smoother.weight.is_cuda


@pytest.mark.skipif(torch.cuda.is_available(), reason="tests the stand-in")
@pytest.mark.parametrize(
    "mistake",
    [
        lambda x: x + torch.ones(3),
        lambda x: x.numpy(),
        lambda x: torch.ones(3)[x.long()],
        lambda x: torch.rand(3, generator=torch.Generator(), device=x.device),
        lambda x: torch.cuda.graph(None, None)(x.sum().item)(),
        lambda x: torch.cuda.graph(None, None)(torch.tensor)([1.0], device=x.device),
    ],
)
def test_the_stand_in_catches_mistakes(cuda, mistake):
    ones = torch.ones(3).to("cuda") * 1
    with pytest.raises((RuntimeError, TypeError), match=r"device|GPU|captured"):
        mistake(ones)
