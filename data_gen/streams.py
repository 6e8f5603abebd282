"""Named streams of random numbers."""

import hashlib
import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from data_gen.kernels import rng

Name = tuple[int | str, ...]


class Stream:
    """Random tensors that depend only on a path, such as (seed, "train", step), and the device.

    Streams with different paths are independent. A CPU and a GPU give different numbers.

    Args:
        path: Numbers and words that name the stream.
        device: Where its tensors are made.

    Example:
        >>> first, again = (data_gen.Stream(0, "train").normal(2, 3) for _ in range(2))
        >>> first.equal(again)
        True
    """

    recorded = False
    """Whether a CUDA graph is recording the draws, so that no shape may depend on them."""

    def __init__(self, *path: int | str, device: torch.device | str = "cpu") -> None:
        self.path = path
        self.device = torch.device(device)
        self._draws, self._by_numba = 0, self.device.type == "cpu" and not self.recorded

    def child(self, *names: int | str) -> "Stream":
        return Stream(*self.path, *names, device=self.device)

    def numpy(self) -> np.random.Generator:
        """A NumPy generator of its own."""
        return np.random.default_rng(self.integer())

    def integer(self) -> int:
        """A 63-bit integer, drawn on the host."""
        return _seed(self._next_key())

    def uniform(self, *shape: int) -> Tensor:
        """Uniform on [0, 1)."""
        if self._by_numba:
            return self._fill(rng.fill_uniform, shape)
        return torch.rand(shape, generator=self._generator(), device=self.device)

    def normal(self, *shape: int) -> Tensor:
        if self._by_numba:
            return self._fill(rng.fill_normal, shape)
        return torch.randn(shape, generator=self._generator(), device=self.device)

    def laplace(self, *shape: int) -> Tensor:
        """With the density exp(−|x|)/2."""
        if self._by_numba:
            return self._fill(rng.fill_laplace, shape)
        return torch.log1p(-self.uniform(*shape)) - torch.log1p(-self.uniform(*shape))

    def poisson(self, rates: Tensor) -> Tensor:
        if not self._by_numba:
            # CUDA's counts overflow at 4e9, long after they have become normal.
            normal = rates.addcmul(rates.sqrt(), self.normal(*rates.shape)).round()
            return torch.poisson(rates.clamp(max=1e6), self._generator()).where(rates < 1e6, normal)
        counts = self.normal(*rates.shape)
        rng.normal_to_poisson(rates.contiguous().view(-1).numpy(), counts.view(-1).numpy())
        return counts

    def indices(self, limit: int, count: int) -> Tensor:
        """Integers from 0 to limit − 1, with replacement."""
        if self._by_numba:
            return torch.from_numpy(self.host_indices(limit, count))
        return torch.randint(limit, (count,), generator=self._generator(), device=self.device)

    def host_indices(self, limit: int, count: int) -> np.ndarray:
        """The same, for rows of a file. They do not depend on the device."""
        return self.numpy().integers(limit, size=count)

    def _next_key(self) -> np.ndarray:
        self._draws += 1
        return _key(self.path, self._draws)

    def _generator(self) -> torch.Generator:
        # Never reused: consecutive torch.poisson calls on one CUDA generator are correlated.
        return torch.Generator(self.device).manual_seed(self.integer())

    def _fill(self, kernel: Callable[..., None], shape: tuple[int, ...]) -> Tensor:
        count = math.prod(shape)
        rows = torch.empty(math.ceil(count / rng.ROW), rng.ROW, dtype=torch.float32)
        kernel(*self._next_key(), rows.numpy())
        return rows.view(-1)[:count].view(shape)


class Generators:
    """One generator for each draw of some work that a CUDA graph records. A replay draws from them
    too, so seeding them anew gives it the numbers that a plain stream would have."""

    def __init__(self, device: torch.device) -> None:
        self.device = device
        self.by_draw: dict[tuple[Name, int], torch.Generator] = {}
        self._root: Name = ()

    def stream(self, *path: int | str) -> Stream:
        """Seed every generator for this path, and return its stream."""
        self._root = path
        for (name, draw), generator in self.by_draw.items():
            generator.manual_seed(_seed(_key(path + name, draw)))
        return _RecordedStream(self)

    def get(self, name: Name, draw: int) -> torch.Generator:
        if (name, draw) not in self.by_draw:
            seed = _seed(_key(self._root + name, draw))
            self.by_draw[name, draw] = torch.Generator(self.device).manual_seed(seed)
        return self.by_draw[name, draw]


class _RecordedStream(Stream):
    recorded = True

    def __init__(self, generators: Generators, *name: int | str) -> None:
        super().__init__(*name, device=generators.device)
        self._generators = generators

    def child(self, *names: int | str) -> Stream:
        return _RecordedStream(self._generators, *self.path, *names)

    def _next_key(self) -> np.ndarray:
        raise RuntimeError("a number drawn on the host would be the same in every replay")

    def _generator(self) -> torch.Generator:
        self._draws += 1
        return self._generators.get(self.path, self._draws)


def _key(path: Name, draw: int) -> np.ndarray:
    name = "/".join(map(str, path)) + f"#{draw}"
    return np.frombuffer(hashlib.blake2b(name.encode(), digest_size=16).digest(), "<u8")


def _seed(key: np.ndarray) -> int:
    return int(key[0]) >> 1
