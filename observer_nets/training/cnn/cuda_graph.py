"""A training step as one CUDA graph: a small network's kernels take less than their launch."""

from collections.abc import Callable

import torch
from torch import Tensor

from data_gen.streams import Generators, Name, Stream

WARM_UP_STEPS = 3
Draw = Callable[[Stream], tuple[Tensor, ...]]
Learn = Callable[..., Tensor]
Step = Callable[[Name], Tensor]  # from the path of a batch's stream to its cross-entropy


def can_record(device: torch.device) -> bool:
    return device.type == "cuda"


def drawing_inside(draw: Draw, learn: Learn, device: torch.device) -> Step:
    """The graph simulates its own batch, so that the host gives it nothing but seeds."""
    generators = Generators(device)
    graph = _Graph(lambda stream: learn(*draw(stream)), generators)
    return lambda path: graph(generators.stream(*path))


def drawing_outside(draw: Draw, learn: Learn, device: torch.device) -> Step:
    """For images that come from files or from a user's function."""
    graph, inputs = _Graph(learn, Generators(device)), list[Tensor]()

    def step(path: Name) -> Tensor:
        batch = draw(Stream(*path, device=device))
        if not inputs:
            inputs.extend(map(torch.empty_like, batch))
        return graph(*map(Tensor.copy_, inputs, batch))

    return step


class _Graph:
    """A step that runs plainly for a few calls, and is then recorded and replayed."""

    def __init__(self, work: Callable[..., Tensor], generators: Generators) -> None:
        self._work, self._generators, self._calls = work, generators, 0
        self._stream, self._graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()

    def __call__(self, *arguments: object) -> Tensor:
        """A replay reads the arguments that were recorded, and overwrites the last result."""
        self._calls += 1
        if self._calls <= WARM_UP_STEPS:
            return self._warm_up(arguments)
        if self._calls == WARM_UP_STEPS + 1:
            if torch.__version__ < "2.14":  # since when a graph finds its generators by itself
                for generator in self._generators.by_draw.values():
                    self._graph.register_generator_state(generator)
            with torch.cuda.graph(self._graph, stream=self._stream):
                self._result = self._work(*arguments)
        self._graph.replay()
        return self._result

    def _warm_up(self, arguments: tuple[object, ...]) -> Tensor:
        """Libraries and optimisers set up their state here, on the stream that will record."""
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream):
            result = self._work(*arguments)
        torch.cuda.current_stream().wait_stream(self._stream)
        return result
