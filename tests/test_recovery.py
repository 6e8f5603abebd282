import contextlib
import math

import pytest
import torch
from plain import small_task

from observer_nets.observers import PaperNetwork
from observer_nets.training import checkpoints
from observer_nets.training.cnn import recovery
from observer_nets.training.cnn.loop import Objective, Trainer, TrainingStage
from observer_nets.training.context import Context
from observer_nets.training.defaults import prepare

BATCH, STEPS = 12, 330
TASK = small_task(signal={"kind": "gaussian", "amplitude": 3, "width": 1.5})


def fit(folder=None, ruined_at=None, stopped_at=None):
    overrides = {"cnn.batch": BATCH, "cnn.validation_images": 600}
    task, settings = prepare(TASK, "default", overrides, TASK.device)
    trainer = Trainer(Context(task, settings, checkpointer=checkpoints.Checkpointer(folder)), task)
    torch.manual_seed(0)
    network = PaperNetwork(TASK.size, TASK.location_count, 1, 4)
    network.mean.copy_(TASK.moments()[0][0])
    adam = torch.optim.Adam(network.parameters(), torch.tensor(3e-3), fused=True)

    def interfere(*_):
        if trainer.images_drawn // BATCH == ruined_at:
            network.dense.weight.data.normal_(0, 100)
        if trainer.images_drawn // BATCH == stopped_at:
            raise KeyboardInterrupt

    adam.register_step_post_hook(interfere)
    return trainer.fit(
        TrainingStage(Objective(network), [adam], lambda done: 1.0), STEPS * BATCH, ""
    )


# After step 149 the weights are ruined, but the loss does not show it until the next report.
@pytest.mark.parametrize("step", [120, 149, STEPS - 10])
def test_a_divergence_is_undone(step, monkeypatch):
    assert fit(ruined_at=step).cross_entropy < math.log(3) / 3  # of guessing
    monkeypatch.setattr(recovery, "MARGIN", math.inf)
    assert fit(ruined_at=step).cross_entropy > 10


@pytest.mark.parametrize("stop", [130, 170])
def test_an_interrupted_fit_recovers_in_the_same_way(stop, monkeypatch, tmp_path):
    monkeypatch.setattr(checkpoints, "SECONDS_BETWEEN_SAVES", -1)
    with contextlib.suppress(KeyboardInterrupt):
        fit(tmp_path, ruined_at=120, stopped_at=stop)
    assert checkpoints.Checkpointer(tmp_path).load("cnn-1")["steps"] == stop
    assert torch.equal(fit(tmp_path, ruined_at=120).losses, fit(ruined_at=120).losses)
