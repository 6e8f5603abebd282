"""Raw data brought back to the object's grid, for observers that look for a shape at a place."""

import functools
import math

import torch
from torch import Tensor

from data_gen.axes import along_axes
from data_gen.covariance import Diagonal, LinearMap, separable_filter
from data_gen.errors import InputError
from data_gen.imaging.chain import Chain
from data_gen.imaging.noise import Noise
from data_gen.imaging.stage import Stage
from data_gen.spectrum import cosine_basis
from data_gen.streams import Stream

MIN_POWER = 0.01  # of the highest, which limits the filter's gain where nothing was measured


class BackProjection(Stage):
    """P·Aᵀ·D⁻¹·(g − ḡ), for the acquisition's derivative A and the noise's variances D.

    In independent Gaussian noise this keeps all that the data say of the object. The invertible
    filter P makes the noise nearly white. Linear processing is first undone by its adjoint, and any
    other step is taken to leave things in place. Stored observers depend on every number here.
    """

    linear = True

    def __init__(self, chain: Chain, noise: Noise, tangent: LinearMap, mean: Tensor) -> None:
        """`tangent` is the acquisition's, at the mean object."""
        super().__init__()
        acquisition, data = chain.stages[0], chain.noiseless(mean[None], processed=False)[0]
        self.static_shapes, self.cost = acquisition.static_shapes, acquisition.cost
        covariance, self._weights = noise.covariance(data), torch.ones_like(data)
        if isinstance(covariance, Diagonal) and covariance.variances.max() > 0:
            self._weights = 1 / covariance.variances.clamp(min=1e-6 * covariance.variances.max())
        self._tangent = tangent
        self._level = data.new_zeros(()) if chain.processing else data
        self._steps = [
            x for stage in chain.processing if stage.linear and (x := stage.tangent(data))
        ]
        self.size = tuple(self.processed(data[None]).shape[1:])
        self._bases = [cosine_basis(length, mean) for length in mean.shape]
        impulse = torch.zeros_like(mean)
        impulse[tuple(n // 2 for n in mean.shape)] = 1
        response = tangent.adjoint(self._weights * tangent.forward(impulse[None]))
        power = along_axes(response, [_windowed_cosines(n).to(mean) for n in mean.shape])[0]
        self._gain = power.clamp(min=MIN_POWER * power.max()).rsqrt().nan_to_num(1, 1)

    def forward(self, images: Tensor, stream: Stream | None = None) -> Tensor:
        return self._change(images - self._level.to(images))

    def of(self, images: Tensor) -> Tensor:
        """For whatever a user gives to an observer."""
        images = torch.as_tensor(images, device=self._gain.device)
        if images.shape[1:] != self.size or images.is_complex():
            raise InputError(
                f"this observer needs real data of shape [N, {', '.join(map(str, self.size))}] "
                f"(got {list(images.shape)})"
            )
        return self(images.float())

    def tangent(self, at: Tensor) -> LinearMap:
        return LinearMap(self._change, self._adjoint)

    def processed(self, data: Tensor) -> Tensor:
        return functools.reduce(lambda images, step: step.forward(images), self._steps, data)

    def _change(self, images: Tensor) -> Tensor:
        data = functools.reduce(
            lambda images, step: step.adjoint(images), self._steps[::-1], images
        )
        return self._filter(self._tangent.adjoint(data * self._weights.to(data)))

    def _adjoint(self, images: Tensor) -> Tensor:
        return self.processed(
            self._tangent.forward(self._filter(images)) * self._weights.to(images)
        )

    def _filter(self, images: Tensor) -> Tensor:
        return separable_filter(images, self._gain.to(images), *(x.to(images) for x in self._bases))


def _windowed_cosines(length: int) -> Tensor:
    """From the covariance with the central pixel to the variance of each cosine, roughly."""
    index = torch.arange(length, dtype=torch.float64)
    lags = (index - length // 2).abs()
    return torch.cos(math.pi * index[:, None] * lags / length) * (1 - 2 * lags / length)
