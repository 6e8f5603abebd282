"""Named streams of random numbers."""

import hashlib
import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from data_gen.kernels import variates


class Stream:
    """Random tensors that depend only on a path, such as (seed, "train", step), and the device.

    Streams with different paths are independent. A CPU and a GPU give different numbers.
    """

    def __init__(self, *path: int | str, device: torch.device | str = "cpu") -> None:
        self.path = path
        self.device = torch.device(device)
        self._draws = 0

    def child(self, *names: int | str) -> "Stream":
        return Stream(*self.path, *names, device=self.device)

    def integer(self) -> int:
        """A 63-bit integer, drawn on the host."""
        return int(self._next_key()[0]) >> 1

    def uniform(self, *shape: int) -> Tensor:
        """Uniform on [0, 1)."""
        if self.device.type == "cpu":
            return self._fill(variates.fill_uniform, shape)
        return torch.rand(shape, generator=self._generator(), device=self.device)

    def normal(self, *shape: int) -> Tensor:
        if self.device.type == "cpu":
            return self._fill(variates.fill_normal, shape)
        return torch.randn(shape, generator=self._generator(), device=self.device)

    def laplace(self, *shape: int) -> Tensor:
        """With the density exp(−|x|)/2."""
        if self.device.type == "cpu":
            return self._fill(variates.fill_laplace, shape)
        return torch.log1p(-self.uniform(*shape)) - torch.log1p(-self.uniform(*shape))

    def poisson(self, rates: Tensor) -> Tensor:
        if self.device.type != "cpu":
            return torch.poisson(rates, self._generator())
        counts = self.normal(*rates.shape)
        variates.normal_to_poisson(rates.contiguous().view(-1).numpy(), counts.view(-1).numpy())
        return counts

    def indices(self, limit: int, count: int) -> Tensor:
        """Integers from 0 to limit − 1, with replacement."""
        drawn = np.random.default_rng(self.integer()).integers(limit, size=count)
        return torch.from_numpy(drawn).to(self.device)

    def _next_key(self) -> np.ndarray:
        self._draws += 1
        name = "/".join(map(str, self.path)) + f"#{self._draws}"
        return np.frombuffer(hashlib.blake2b(name.encode(), digest_size=16).digest(), "<u8")

    def _generator(self) -> torch.Generator:
        # Never reused: consecutive torch.poisson calls on one CUDA generator are correlated.
        return torch.Generator(self.device).manual_seed(self.integer())

    def _fill(self, kernel: Callable[..., None], shape: tuple[int, ...]) -> Tensor:
        count = math.prod(shape)
        rows = torch.empty(math.ceil(count / variates.ROW), variates.ROW, dtype=torch.float32)
        kernel(*self._next_key(), rows.numpy())
        return rows.view(-1)[:count].view(shape)
