"""Gradients through the moments and the images, against finite differences."""

import dataclasses

import pytest
import torch
from plain import small_task
from torch.autograd import gradcheck

from data_gen import ClassStatistics, InputError, Stream
from data_gen.covariance import Diagonal
from observer_nets.observers import ChannelizedQuadraticObserver

MODELS = {
    "lumpy": {"background": {"kind": "lumpy", "lumps": 5, "amplitude": 2, "width": 2.5}},
    "clb": {"background": {"kind": "clb", "clusters": 2, "blobs": 3, "spread": 2, "amplitude": 3}},
    "texture": {"background": {"kind": "texture", "mean": 30, "sd": 2, "correlation": 0.8}},
    "known": {"background": {"kind": "known", "level": 9}},
}
SPECKLE = {"kind": "speckle", "amplitude": 2, "width": 2, "correlation": 1.5}


def parameters(*values):
    return [torch.nn.Parameter(torch.tensor(x, dtype=torch.float64)) for x in values]


def task_at(height, width, sd, noise="poisson-gaussian", **changes):
    imaging = {"height": height, "width": width}
    return small_task(imaging=imaging, noise={"kind": noise, "sd": sd}, **changes)


def quadratic_observer():
    observer = ChannelizedQuadraticObserver((12, 16), 2, 3).double()
    observer.channels.data = Stream(0).normal(2, 3, 12, 16).double()
    return observer


@pytest.mark.parametrize("model", MODELS)
def test_the_hotelling_snr_and_j_in_the_parameters_of_the_chain(model):
    def figures(*values):
        statistics = ClassStatistics.of(task_at(*values, **MODELS[model]))
        return statistics.hotelling()[1], quadratic_observer().merit(statistics)

    values = parameters(1.5, 2.1, 2.0)
    assert gradcheck(figures, values, eps=1e-4, atol=1e-6)
    for figure in figures(*values):
        slopes = torch.autograd.grad(figure[0], values, retain_graph=True)
        assert min(map(abs, slopes)) > 1e-5


def test_j_of_a_signal_that_changes_the_covariance():
    def j(*values):
        task = task_at(*values, "gaussian", signal=SPECKLE)
        return quadratic_observer().merit(ClassStatistics.of(task))

    assert gradcheck(j, parameters(1.5, 1.2, 2.0), atol=1e-8)


def test_j_in_the_channels_and_the_covariance_at_once():
    statistics, observer = ClassStatistics.of(small_task(signal=SPECKLE)), quadratic_observer()
    channels = observer.channels.detach().clone().requires_grad_()
    del observer.channels

    def j(channels, variance):
        observer.channels = channels
        return observer.merit(dataclasses.replace(statistics, absent=Diagonal(variance)))

    assert gradcheck(j, [channels, *parameters(3.0)], atol=1e-8, fast_mode=True)


def test_an_optimiser_moves_one_task_whose_chain_holds_its_parameters():
    height, width, sd = values = parameters(1.5, 1.2, 2.0)
    task = task_at(*values, "gaussian", **MODELS["lumpy"])
    assert set(task.chain.parameters()) == set(values)
    optimiser = torch.optim.SGD(task.chain.parameters(), 0.05, maximize=True)
    for _ in range(3):
        optimiser.zero_grad()
        ClassStatistics.of(task).hotelling()[1].sum().backward()
        optimiser.step()
    assert height > 1.5 and width < 1.2 and sd < 2
    fixed = task_at(*(value.item() for value in values), "gaussian", **MODELS["lumpy"])
    torch.testing.assert_close(task.sample(3).images, fixed.sample(3).images)


@pytest.mark.parametrize("model", MODELS)
def test_images_have_pathwise_gradients(model):
    def energy(*values):
        task = task_at(*values, "laplacian", **MODELS[model])
        return task.draw(task.labels(0, 3), Stream(0)).double().square().mean()

    assert gradcheck(energy, parameters(1.5, 2.1, 2.0), eps=1e-2, rtol=0.02, atol=0.02)


def test_a_parameter_is_never_taken_for_a_plain_number():
    signal = {"kind": "gaussian", "amplitude": parameters(1.0)[0], "width": 2}
    with pytest.raises(InputError, match=r"signal\.amplitude: gradients pass only"):
        small_task(signal=signal)
