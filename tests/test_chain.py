"""Users' steps in the chain, and every observer at every stage."""

import math
import re
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy import ndimage
from scipy.special import ndtr
from test_ct_mri import CT, LUMPY, hotelling, matrix, squared_snr
from test_ct_mri import task as ct_task

import data_gen
import observer_nets as on
from data_gen import ClassStatistics, InputError, Stream
from data_gen.moments import MomentEstimator
from observer_nets.training.registry import BUILT_IN

NOISE = {"kind": "gaussian", "sd": 40}
MRI = {"acquisition": {"kind": "mri", "lines": [0, 1, 2, 5, 10, 11]}, "noise": NOISE}
TINY = {"cnn.images": 400, "cnn.validation_images": 60, "ho.samples": 300, "jcqo.channels": 3}


def task(size=12, **sections):
    return ct_task(size, **{"acquisition": None, "noise": NOISE} | sections)


def smooth(images):
    return images + 0.8 * images.roll(1, 1) - 0.1 * images.roll(2, 2) + 50


class Binning:
    def A(self, x):
        return x[:, ::2] + x[:, 1::2]

    def A_adjoint(self, y):
        return y.repeat_interleave(2, 1)


def test_an_invertible_filter_changes_the_hotelling_observer_by_nothing():
    plain = hotelling(task(background=LUMPY))
    for steps in ([smooth], [smooth, lambda x: 1e-6 * x, torch.fft.fft2]):
        filtered = task(background=LUMPY, processing=steps)
        assert filtered.is_linear
        assert hotelling(filtered) == pytest.approx(plain, rel=1e-4)
        assert on.fit("ho", filtered).snr == pytest.approx(plain, rel=1e-4)


def test_a_filter_that_loses_information_has_the_dense_snr():
    def lossy(images):
        return images + images.roll(1, 1) + images.roll(1, 2) + images.roll((1, 1), (1, 2))

    sharp = {"kind": "disc", "diameter": 1, "amplitude": 90}
    before = ClassStatistics.of(task(background=LUMPY, signal=sharp))
    linear = matrix(lossy, (12, 12))
    covariance = linear @ matrix(before.absent.__matmul__, (12, 12)) @ linear.T
    dense = math.sqrt(squared_snr(linear @ before.signals.flatten().numpy(), covariance))
    assert dense < 0.95 * before.hotelling()[1]
    made = task(background=LUMPY, signal=sharp, processing=[lossy])
    assert hotelling(made) == pytest.approx(dense, rel=1e-4)
    result = on.assess(made, ["ho"], cases=8000)["ho"].auc
    assert result.value == pytest.approx(ndtr(dense / 2**0.5), abs=3 * result.se)


def test_one_bit_keeps_two_over_pi_of_a_weak_signal():
    weak = {"kind": "disc", "diameter": 10, "amplitude": 4}
    made = task(signal=weak, processing=[torch.sign])
    assert not made.is_linear
    kept = (hotelling(made) / hotelling(task(signal=weak))) ** 2
    assert kept == pytest.approx(2 / math.pi, rel=0.02)


@pytest.mark.parametrize(
    "step",
    [
        lambda x: x.clamp(min=-1e3),
        lambda x: x.round(),
        lambda x: x + torch.randn_like(x),
        lambda x: x - 0.5 * x.detach().roll(1, 1),
        lambda x: ndimage.gaussian_filter(x.numpy(), (0, 1, 1)),
    ],
)
def test_a_step_is_linear_only_with_a_true_adjoint(step):
    assert task(background={"kind": "known", "level": 1000}, processing=[step]).moments() is None


def test_an_operator_is_exact_and_gets_a_back_projection():
    made = task(background=LUMPY, acquisition=Binning())
    before = ClassStatistics.of(task(background=LUMPY, noise="none"))
    linear = matrix(Binning().A, (12, 12))
    covariance = linear @ matrix(before.absent.__matmul__, (12, 12)) @ linear.T + 1600 * np.eye(72)
    dense = math.sqrt(squared_snr(linear @ before.signals.flatten().numpy(), covariance))
    assert (made.size, made.back_projected().size) == ((6, 12), (12, 12))
    assert hotelling(made) == pytest.approx(dense, rel=1e-4)
    assert hotelling(made.back_projected()) == pytest.approx(dense, rel=1e-4)


@pytest.mark.parametrize("name", ["Tomography", "Inpainting", "MRI"])
def test_operators_of_deepinv(name):
    from deepinv import physics

    mask = (Stream(0).uniform(1, 12, 12) < 0.6).float()
    operator = {
        "Tomography": lambda: physics.Tomography(7, 12, normalize=False),
        "Inpainting": lambda: physics.Inpainting((1, 12, 12), mask),
        "MRI": lambda: physics.MRI(mask),
    }[name]()
    signal = task().signals().float()[:, None]
    expected = operator.A(torch.cat([signal, 0 * signal], 1) if name == "MRI" else signal).norm()
    made = task(acquisition=operator)
    assert made.gaussian
    assert hotelling(made) == pytest.approx(expected.item() / 40, rel=1e-4)
    assert made.back_projected().locations is not None


def test_a_step_has_gradients_in_its_weights():
    layer = torch.nn.Conv2d(1, 1, 2, stride=2).double()

    def snr():
        return ClassStatistics.of(task(background=LUMPY, processing=[layer])).hotelling()[1].sum()

    (slopes,) = torch.autograd.grad(snr(), layer.weight)
    layer.weight.data[0, 0, 0, 0] += 0.005
    higher = snr().item()
    layer.weight.data[0, 0, 0, 0] -= 0.01
    assert slopes[0, 0, 0, 0] == pytest.approx((higher - snr().item()) / 0.01, rel=0.01, abs=1e-3)


def test_a_complex_step_gets_complex_images():
    seen = set()

    def modulus(images):
        seen.add((images.dtype, images.shape[1:]))
        return images.abs()

    ours, theirs = (task(**MRI, processing=["ifft", x]).sample(3) for x in ("magnitude", modulus))
    torch.testing.assert_close(ours.images, theirs.images)
    assert seen == {(torch.complex64, (12, 12))}


def test_a_users_unitary_steps_on_complex_data_change_no_cho():
    def template(*steps):
        made = task(**MRI | {"acquisition": {"kind": "mri", "coils": 2}}, processing=steps)
        return on.fit("cho-lg", made)(made.sample(4).images)

    own = template(lambda k: torch.fft.ifft2(k, norm="ortho"), lambda z: 1j * z.flip(-1))
    torch.testing.assert_close(own, template("ifft"), atol=1e-3, rtol=1e-3)
    with pytest.raises(InputError, match="cannot be traced back"):
        template("ifft", lambda z: 1j * z * z.abs())


def test_a_step_that_moves_the_signal_is_followed():
    moved = task(24, locations=[[6, 6]], processing=[lambda x: x.flip(1)])
    assert task(24, processing=[torch.relu]).locations is not None
    assert MomentEstimator(moved).locations[0] == pytest.approx([17, 6], abs=0.01)


class Unmatched(Binning):
    def A_adjoint(self, y):
        return y.repeat_interleave(2, 1) / 2


@pytest.mark.parametrize(
    ("sections", "message"),
    [
        ({"processing": [lambda x: x[:1]]}, r"'<lambda>' must return the shape \[16, …\]"),
        ({"acquisition": torch.log}, "'log' returned a value that is NaN"),
        ({"processing": [str]}, "needs a `kind`"),
        ({"processing": [repr]}, "'repr' must return an array"),
        (MRI | {"processing": [torch.relu]}, "'relu' raised"),
        ({"processing": [lambda x: ndimage.gaussian_filter(x.numpy(), 1)]}, "mixes the images"),
        (
            {"processing": [{"kind": "function", "name": abs, "linear": True}]},
            "claims to be linear",
        ),
        ({"acquisition": CT, "processing": [torch.log, "fbp"]}, "fbp takes the logarithm itself"),
        ({"acquisition": Unmatched()}, "'Unmatched': A_adjoint is not the adjoint"),
        ({"acquisition": torch.neg, "noise": "poisson"}, "never negative"),
        ({"acquisition": {"kind": "function", "name": "os.getcwd"}}, "is not registered"),
    ],
)
def test_a_faulty_step_is_named(sections, message):
    with pytest.raises(InputError, match=message):
        task(**sections)


def test_every_chain_sees_the_same_objects():
    plain = task(40, background=LUMPY, noise="none")
    wide = task(40, background=LUMPY, noise="none", acquisition={"kind": "mri", "coils": 2})
    objects = plain.sample(700).images
    torch.testing.assert_close(wide.sample(700).images, wide.chain.noiseless(objects))
    assert wide.case_set(700, 0).layout == plain.case_set(700, 0).layout


@pytest.mark.parametrize(
    "sections",
    [
        {"acquisition": CT | {"photons": 1e4}, "noise": "poisson", "processing": ["fbp"]},
        {
            "acquisition": CT,
            "noise": {"kind": "poisson-gaussian", "sd": 300},
            "processing": ["fbp"],
        },
        MRI | {"processing": ["ifft", "magnitude"]},
    ],
)
def test_the_ideal_observer_reads_the_data(sections):
    made = task(signal={"kind": "disc", "diameter": 4, "amplitude": 30}, **sections)
    area = on.assess(made, ["ideal"], cases=3000)["ideal"].auc
    expected = ndtr(hotelling(made.stages()["data"]) / 2**0.5)
    assert area.value == pytest.approx(expected, abs=3 * area.se)
    with pytest.raises(InputError, match="reads the data"):
        on.fit("ideal", made)(made.sample(2).images)


@pytest.mark.parametrize(
    "sections",
    [
        {"acquisition": CT, "noise": "poisson"},
        MRI
        | {"acquisition": {"kind": "mri", "acceleration": 2, "coils": 2}, "processing": ["ifft"]},
    ],
)
def test_every_observer_reads_raw_data_and_is_stored(sections, tmp_path):
    signal = {"kind": "disc", "diameter": 5, "amplitude": 50}
    values = task(background=LUMPY, signal=signal, **sections).task_file()
    names = sorted(BUILT_IN - {"ideal", "eigen-cqo"})
    folder = on.train(values, names, out=tmp_path, preset="smoke", overrides=TINY)
    result = on.evaluate(folder, cases=600)
    assert all(result[name].auc.value > result["ho"].auc.value - 0.15 > 0.7 for name in names)
    assert on.load(folder, "cnn")(data_gen.load_task(values).sample(2).images).shape == (2, 1)


def test_stages_are_paired_and_a_restricted_observers_gain_is_real(command, figures):
    Path("steps.py").write_text(
        "import data_gen, torch\n"
        "data_gen.register(lambda x: x.clamp(-15, 15), 'clip')\n"
        "data_gen.register(lambda x: x[:, ::2], 'halve')\n"
    )
    steps = "[{kind: function, name: clip}, {kind: function, name: halve}]"
    small = ["--set=size=12", "--set=locations=[[6, 6]]", "--set=imaging={height: 50, width: 1}"]
    status, folder, message = command(
        "train", "--task=bke", *small, f"--set=processing={steps}", "--set=signal.amplitude=0.1",
        "--set=ho.samples=8000", "--plugin=steps.py", "--observers=ho", "--stages",
    )  # fmt: skip
    assert status == 0, message
    found = figures(folder.strip(), "--plugin=steps.py")
    assert [run["stage"] for run in found["runs"]] == ["data", "clip", "halve"]
    assert all(gap["paired"] for gap in found["differences"])
    ho = [each for each in found["stages"] if each["observer"] == "ho"]
    assert [each.get("effect") for each in ho] == [None, "gain", "loss"]
    # In Laplacian noise, a linear observer has half the efficiency for a weak signal.
    assert 0.45 < ho[0]["efficiency"]["value"] < 0.65 < ho[1]["efficiency"]["value"] < 1
    assert "clip helps ho" in found["conclusion"]
    assert command("evaluate", folder.strip(), "--plugin=steps.py", "--cases=400")[0] == 0
    assert next(Path(folder.strip()).rglob("stages.png"))


def test_a_cnn_that_gains_from_processing_is_called_under_trained():
    made = task(processing=[lambda x: ndimage.gaussian_filter(x.numpy(), (0, 1, 1))])
    poor = {"cnn": lambda images: images[:, 5, 6]}
    results = {name: on.evaluate(poor, x, cases=2000) for name, x in made.stages().items()}
    for result in (on.compare(results), on.assess(made, poor, stages=True, cases=2000)):
        assert re.match(r"cnn is under-trained on \S*data", result.conclusion)
        assert not re.search("helps|better", result.conclusion)


def test_a_later_stage_goes_without_an_observer_that_it_rules_out():
    made = task(**MRI, processing=["ifft", "magnitude"])
    result = on.assess(made, ["score-io", "npw"], stages=True, preset="smoke", cases=200).to_dict()
    assert ["score-io" in run["observers"] for run in result["runs"]] == [True, True, False]
