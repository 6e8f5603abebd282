"""Without a GPU, a stand-in records torch's operations and replays them as a graph would."""

import contextlib
import math
from unittest.mock import Mock

import pytest
import torch
from plain import small_task
from scipy import stats
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from data_gen import Stream
from data_gen.streams import Generators
from observer_nets.training.cnn import cuda_graph
from observer_nets.training.cnn.method import Cnn, training_task
from observer_nets.training.context import Context
from observer_nets.training.defaults import prepare
from observer_nets.training.fitting import Fitter

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
LUMPY = {"kind": "lumpy", "lumps": 2, "amplitude": 8, "width": 3}
SPECKLE = {"kind": "speckle", "amplitude": 2, "width": 1.5, "correlation": 1.5}
APART = {"size": [12, 30], "locations": [[5, 5], [5, 15], [5, 25]]}
TEXTURES = {
    "size": 24,
    "background": {"kind": "texture", "mean": 5, "sd": 2, "correlation": 1},
    "signal": {"kind": "texture", "correlation": 2},
    "locations": [[6, 8]],
}
RAMP = {"kind": "spectrum", "sd": 2, "frequencies": [0, 0.5], "powers": [1, 3]}


class Recording(TorchDispatchMode):
    """Python's values are frozen, the host may neither read nor supply a tensor, and whatever
    the work changes while it is recorded is put back."""

    def __init__(self):
        super().__init__()
        self.calls, self.before = [], []

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        kwargs, schema = kwargs or {}, operation._schema
        on_host = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}
        assert not on_host & set(operation.tags) and "lift_fresh" not in schema.name, operation
        given = dict(zip((each.name for each in schema.arguments), args, strict=False)) | kwargs
        written = [given.get(each.name) for each in schema.arguments if each.is_write]
        for tensor in tree_leaves(written):
            if tensor is not None and torch.Tag.inplace_view not in operation.tags:
                self.before.append((tensor.detach().copy_, tensor.clone()))
        if generator := given.get("generator"):
            self.before.append((generator.set_state, generator.get_state()))
        result = operation(*args, **kwargs)
        shaping = operation.is_view or torch.Tag.inplace_view in operation.tags
        if not shaping and operation.namespace == "aten":
            kept = tree_map_only(torch.Tensor, torch.Tensor.detach, (args, kwargs, result))
            self.calls.append((operation, *kept))
        return result

    def __exit__(self, *error):
        super().__exit__(*error)
        for restore, value in reversed(self.before):
            restore(value)

    def register_generator_state(self, generator):
        pass

    def replay(self):
        for operation, args, kwargs, result in self.calls:
            fresh = operation(*args, **kwargs)
            for old, new in zip(tree_leaves(result), tree_leaves(fresh), strict=True):
                if old is not None:
                    old.copy_(new)


@pytest.fixture
def replays(monkeypatch):
    if DEVICE.type == "cpu":
        monkeypatch.setattr(cuda_graph, "can_record", lambda device: True)
        monkeypatch.setattr(torch.cuda, "CUDAGraph", Recording)
        monkeypatch.setattr(torch.cuda, "graph", lambda graph, stream: graph)
        monkeypatch.setattr(torch.cuda, "stream", contextlib.nullcontext)
        monkeypatch.setattr(torch.cuda, "Stream", Mock)
        monkeypatch.setattr(torch.cuda, "current_stream", Mock)
    counter, replay = Mock(), torch.cuda.CUDAGraph.replay
    monkeypatch.setattr(torch.cuda.CUDAGraph, "replay", lambda graph: (counter(), replay(graph)))
    return counter


@pytest.mark.parametrize(
    ("changes", "overrides", "inside"),
    [
        ({**APART, "signal": SPECKLE, "noise": {"kind": "laplacian", "sd": 2}}, [], True),
        (
            {**APART, "background": LUMPY, "noise": {"kind": "poisson-gaussian", "sd": 1}},
            ["cnn.bank=500", "cnn.bank_parts=4"],
            True,
        ),
        ({**TEXTURES, "noise": RAMP}, [], True),
        ({"background": LUMPY}, ["cnn.family=paper", "cnn.bank=500"], True),
        ({"background": LUMPY}, [], False),
        ({**APART, "background": LUMPY}, ["cnn.band=[4, 6]", "cnn.bank=500"], True),
    ],
)
def test_replayed_steps_train_the_same_network(changes, overrides, inside, replays, monkeypatch):
    budget = ["cnn.images=1000", "cnn.images_per_depth=200", "cnn.max_depth=1"]
    context = Context(*prepare(small_task(**changes), "smoke", budget + overrides, DEVICE))
    assert training_task(context).static_shapes == inside

    def train():
        return [
            stage["cross_entropy"] for stage in Fitter(context).fit("cnn", Cnn()).record["stages"]
        ]

    replayed = train()
    assert replays.call_count > 30
    monkeypatch.setattr(cuda_graph, "WARM_UP_STEPS", math.inf)
    assert replayed == pytest.approx(train(), rel=1e-5)


@pytest.mark.parametrize("changes", [{"signal": SPECKLE}, TEXTURES])
def test_a_recorded_stream_draws_the_same_classes(changes):
    task = small_task(**changes)
    labels, probe = task.labels(0, 6000), task.footprints()[0].float()
    streams = Generators(task.device).stream(0), Stream(1)
    recorded, plain = (
        (task.draw(labels, s).diff().square() * probe[:, 1:]).sum((1, 2)) for s in streams
    )
    assert stats.ks_2samp(recorded[labels == 0], recorded[labels == 1]).pvalue < 1e-6
    for label in (0, 1):
        assert stats.ks_2samp(recorded[labels == label], plain[labels == label]).pvalue > 1e-3


def test_seeding_the_generators_again_is_like_making_them_anew():
    def draws(stream):
        return torch.stack([stream.normal(5), stream.normal(5), stream.child("a").normal(5)])

    used = Generators(DEVICE)
    first, second = draws(used.stream(0, 1)), draws(used.stream(0, 2))
    assert torch.equal(second, draws(Generators(DEVICE).stream(0, 2)))
    assert len(torch.cat([first, second]).unique()) == 30
    with pytest.raises(RuntimeError, match="every replay"):
        used.stream(0).integer()
