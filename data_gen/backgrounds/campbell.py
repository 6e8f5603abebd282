"""The mean and covariance of a Poisson cluster process, by Campbell's theorem and FFTs."""

import torch
from torch import Tensor

from data_gen.covariance import Covariance, cache_sized
from data_gen.grid import Grid

# The share of a blob's energy whose covariance is integrated with no stationarity assumed.
PRINCIPAL_SHARE = 0.995


class ClusterCovariance(Covariance):
    """K = ∫ ν(x)·c_x·c_xᵀ dx + ∫ ρ(x)·E[b_x·b_xᵀ] dx.

    ν and ρ are the densities of clusters and of blobs; c_x is the mean image of a cluster at x
    and b_x a blob at x in a random pose. The poses are reduced to principal components, two FFTs
    each. The little that remains is treated as stationary, scaled by the local blob density.
    """

    def __init__(
        self, grid: Grid, poses: Tensor, clusters: float, blobs: float, spread: float
    ) -> None:
        """`poses` holds equally likely blobs centred on index (0, 0) of a periodic array."""
        self._blur, self._period = grid.blur, poses.shape[1:]
        self._lattice, margin = grid.blur.lattice(grid.size), grid.blur.margin
        field = torch.zeros_like(poses[0])
        field[tuple(slice(margin, n - margin) for n in self._lattice)] = 1
        self._cluster_density = field * clusters / field.sum()

        distances = (torch.fft.fftfreq(n, 1 / n).to(poses) for n in self._period)
        scatter = torch.outer(*((-0.5 * (d / spread) ** 2).softmax(0) for d in distances))
        offspring, centres = blobs * self._forward(scatter), self._forward(self._cluster_density)
        self._blob_density = self._inverse(centres * offspring).clamp(min=0)
        self._cluster = offspring * self._forward(poses.mean(0))
        self.mean = grid.blur(self._crop(self._inverse(centres * self._cluster)))

        flat = poses.flatten(1) / len(poses) ** 0.5
        energy, mixtures = (part.flip(-1) for part in torch.linalg.eigh(flat @ flat.T))
        kept = 1 + int((energy.cumsum(0) < PRINCIPAL_SHARE * energy.sum()).sum())
        components = (mixtures.T @ flat).view_as(poses)
        self._principal = self._forward(components[:kept])
        self._remainder = sum(self._forward(c).abs().square() for c in components[kept:])
        self._local_scale = self._crop(self._blob_density).sqrt()

    def __matmul__(self, images: Tensor) -> Tensor:
        chunks = self._blur.adjoint(images).split(cache_sized(self._period.numel(), images.device))
        return self._blur(torch.cat([self._multiply(chunk) for chunk in chunks]))

    def _multiply(self, objects: Tensor) -> Tensor:
        spectra = self._forward(objects)
        total = self._shot_noise(spectra, self._cluster, self._cluster_density)
        for component in self._principal:
            total += self._shot_noise(spectra, component, self._blob_density)
        remainder = self._inverse(self._forward(self._local_scale * objects) * self._remainder)
        return self._crop(self._inverse(total)) + self._local_scale * self._crop(remainder)

    def _shot_noise(self, spectra: Tensor, shape: Tensor, density: Tensor) -> Tensor:
        return self._forward(self._inverse(spectra * shape.conj()).mul_(density)).mul_(shape)

    def _forward(self, arrays: Tensor) -> Tensor:
        return torch.fft.rfft2(arrays, self._period)

    def _inverse(self, spectra: Tensor) -> Tensor:
        return torch.fft.irfft2(spectra, self._period)

    def _crop(self, arrays: Tensor) -> Tensor:
        return arrays[..., : self._lattice[0], : self._lattice[1]]
