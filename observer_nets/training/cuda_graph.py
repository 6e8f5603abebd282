"""A training step as one CUDA graph: a small network's kernels take less than their launch."""

from collections.abc import Callable

import torch
from torch import Tensor

WARM_UP_STEPS = 3


class GraphedStep:
    """Runs the first few steps as they are, then records one and replays it on new inputs."""

    def __init__(self, step: Callable[..., Tensor]) -> None:
        self._step, self._calls = step, 0
        self._stream, self._graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()

    def __call__(self, *inputs: Tensor) -> Tensor:
        """The result is overwritten by the next call."""
        self._calls += 1
        if self._calls <= WARM_UP_STEPS:
            return self._warm_up(inputs)
        if self._calls == WARM_UP_STEPS + 1:
            self._inputs = [tensor.clone() for tensor in inputs]
            with torch.cuda.graph(self._graph, stream=self._stream):
                self._result = self._step(*self._inputs)
        for recorded, tensor in zip(self._inputs, inputs, strict=True):
            recorded.copy_(tensor)
        self._graph.replay()
        return self._result

    def _warm_up(self, inputs: tuple[Tensor, ...]) -> Tensor:
        """Libraries and optimisers set up their state here, on the stream that will record."""
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream):
            result = self._step(*inputs)
        torch.cuda.current_stream().wait_stream(self._stream)
        return result
