"""Observers on volumes and channels, against dense formulas."""

import numpy as np
import pytest
import torch
from scipy.linalg import block_diag
from scipy.special import eval_laguerre
from test_volumes import GAINS, LUMPY, RAMP, SPOT, volume

import observer_nets as on

SIZE, CENTRE, STEPS, WIDTH = (5, 10, 9), (2, 5, 4), (2, 1, 1), 5.0
FIXED = {"cho.lg.width": WIDTH, "cho.lg.channels": 3}
# Its profile changes from slice to slice, so that the three designs differ.
BALL = {"kind": "disc", "amplitude": 1.5, "diameter": 7}


def laguerre_gauss(size, centre, steps):
    squares = sum(
        ((i - x) * s) ** 2 for i, x, s in zip(np.indices(size), centre, steps, strict=True)
    )
    x = 2 * np.pi * squares.ravel() / WIDTH**2
    return np.stack([np.exp(-x / 2) * eval_laguerre(j, x) for j in range(3)])


def dense(task):
    pixels = np.prod(task.size)
    impulses = torch.eye(pixels, dtype=torch.float64).view(pixels, *task.size)
    return task.signals().flatten().numpy(), (task.moments()[1][0] @ impulses).flatten(1).numpy()


def hotelling(channels, signal, covariance):
    return np.linalg.solve(channels @ covariance @ channels.T, channels @ signal) @ channels


def closed_forms(signal, covariance, channels=1):
    """Each observer's template, with a channel's slices one after another."""
    flat = laguerre_gauss(SIZE[1:], CENTRE[1:], STEPS[1:])
    slices = [np.kron(np.kron(np.eye(channels), unit), flat) for unit in np.eye(SIZE[0])]
    own = np.stack([hotelling(each, signal, covariance) for each in slices])
    central = own[2].reshape(channels, SIZE[0], -1)
    shared = np.stack([np.roll(central, z - 2, 1).ravel() for z in range(SIZE[0])])
    round_ones = block_diag(*[laguerre_gauss(SIZE, CENTRE, STEPS)] * channels)
    sets = {"a": own, "b": shared, "c": np.vstack(slices), "cho-lg": round_ones}
    sets["ho"] = sets["ideal"] = np.eye(len(signal))
    return {name: hotelling(each, signal, covariance) for name, each in sets.items()}


def fitted(name, task=None, **images):
    changes = FIXED | ({"cho.ms.design": name} if len(name) == 1 else {})
    return on.fit("cho-ms" if len(name) == 1 else name, task, overrides=changes, **images)


@pytest.mark.parametrize(
    "changes", [{}, {"noise": RAMP}, {"background": LUMPY, "noise": RAMP, "channels": GAINS}]
)
def test_linear_observers_have_their_closed_forms(changes):
    task = volume(signal=BALL, **changes)
    signal, covariance = dense(task)
    images = task.sample(6).images
    deviations = (images - task.moments()[0][0]).flatten(1).numpy()
    forms = closed_forms(signal, covariance, 1 + task.has_channels)
    for name, template in forms.items():
        if name != "ideal" or task.gaussian:
            expected = (deviations - signal / 2) @ template
            assert np.allclose(fitted(name, task)(images)[:, 0], expected, atol=2e-3), name
    a, b, c = (forms[design] @ signal for design in "abc")
    assert c > 1.0001 * b
    assert c > 1.0001 * a if changes else c == pytest.approx(a)


@pytest.mark.parametrize("layout", ["NZYX", "NCZYX"])
def test_observers_learned_from_volumes_come_near_their_closed_forms(layout):
    changes = {"channels": GAINS, "background": LUMPY} if "C" in layout else {}
    task = volume(signal=BALL | {"amplitude": 0.8}, noise=RAMP, **changes)
    (signal, covariance), (images, labels) = dense(task), task.sample(1200)
    given = {"absent": images[labels == 0], "present": images[labels == 1], "folds": 1}
    for name, best in closed_forms(signal, covariance, 1 + task.has_channels).items():
        if name != "ideal":
            observer = fitted(name, layout=layout, pixel_mm=[1, 0.5, 0.5], **given)
            template = observer.templates.flatten().double().numpy()
            efficiency = (template @ signal) ** 2 / (template @ covariance @ template)
            assert efficiency / (best @ signal) > 0.8, name


def test_internal_noise_and_a_window_of_slices_enter_the_multi_slice_cho():
    task = volume(signal=BALL, noise=RAMP, locations=[[0, 5, 4]])
    changes = FIXED | {"cho.internal_noise": 0.7, "cho.ms.design": "c", "cho.ms.slices": 3}
    observer, (signal, covariance) = on.fit("cho-ms", task, overrides=changes), dense(task)
    channels = np.kron(np.eye(5)[:3], laguerre_gauss(SIZE[1:], CENTRE[1:], STEPS[1:]))
    outputs = channels @ covariance @ channels.T
    weights = np.linalg.solve(outputs + 0.7 * np.diag(outputs.diagonal()), channels @ signal)
    assert np.allclose(observer.templates.flatten(), weights @ channels, atol=1e-5)
    assert observer.noise_sds.item() ** 2 == pytest.approx(0.7 * weights**2 @ outputs.diagonal())


def test_the_multi_slice_cho_of_an_image_is_the_cho():
    task = volume(size=[1, 10, 9], locations=[[0, 5, 4]], background=LUMPY)
    multi_slice, plain = (on.fit(name, task).templates for name in ("cho-ms", "cho-lg"))
    assert torch.allclose(multi_slice, plain, atol=1e-5)


def test_the_ideal_observer_counts_photons_in_each_channel():
    changes = {"background": {"kind": "known", "level": 4}, "noise": "poisson"}
    task = volume(**changes, channels=GAINS | {"signal": [1, 0.3]})
    images, spot = task.sample(4).images, volume().signals()[0]
    absent = torch.tensor([4, 2.8]).view(2, 1, 1, 1)
    law = torch.distributions.Poisson
    ratios = law(absent + torch.stack([spot, 0.3 * spot])).log_prob(images) - law(absent).log_prob(
        images
    )
    assert torch.allclose(
        on.fit("ideal", task)(images)[:, 0].double(), ratios.flatten(1).sum(1), atol=1e-3
    )


def test_the_ideal_observer_of_speckle_in_a_volume_is_the_dense_quadratic_form():
    task = volume(signal=SPOT | {"kind": "speckle", "correlation": 1})
    at = (np.indices(SIZE).reshape(3, -1).T - CENTRE) * STEPS
    envelope = 3 * np.exp(-(at**2).sum(1) / 4.5)
    near = np.exp(-((at[:, None] - at) ** 2).sum(2) / 2)
    present = np.outer(envelope, envelope) * near / 4 + np.eye(len(at))
    images = task.sample(4).images
    x = images.flatten(1).double().numpy() / 2
    expected = (x * (x - np.linalg.solve(present, x.T).T)).sum(1) - np.linalg.slogdet(present)[1]
    assert np.allclose(on.fit("ideal", task)(images)[:, 0], expected / 2, atol=2e-3)


@pytest.mark.parametrize("family", ["fast", "paper"])
def test_a_cnn_learns_from_the_channels_of_a_volume(family):
    """The signal is in the second channel alone, and templates are blind to it."""
    gains = {"signal": [0, 1], "background": [1, 0.2]}
    speckle = {"kind": "speckle", "amplitude": 20, "width": 2, "correlation": 2}
    task = volume(size=[3, 8, 7], locations=[[1, 4, 3]], signal=speckle, channels=gains)
    changes = {"cnn.family": family, "cnn.images": 2000, "cnn.max_depth": 1, "cnn.width": 8,
               "cnn.learning_rate": 0.01, "cnn.validation_images": 100}  # fmt: skip
    cnn = on.fit("cnn", task, preset="smoke", overrides=changes)
    assert cnn.convolution is torch.nn.Conv3d
    assert on.evaluate({"cnn": cnn}, task, cases=400)["cnn"].auc.value > 0.75
