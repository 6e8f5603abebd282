"""Covariances with few parameters, which few images can fix: a power spectrum, and that spectrum
with a few strong directions, as drift and motion give. Both have a direct solve."""

import functools
import math

import torch
from torch import Tensor

from data_gen.axes import along_axes, gaussian_weights
from data_gen.covariance import Covariance
from data_gen.streams import Stream

SMOOTHING_BINS = 1.5
MAX_DIRECTIONS = 24
DIRECTION_MARGIN = 1.5  # over the largest eigenvalue that chance gives (Marchenko and Pastur)


def cosine_basis(length: int, like: Tensor) -> Tensor:
    """The orthonormal DCT-II matrix, one frequency a row."""
    return _cosine_basis(length).to(like)


@functools.lru_cache(maxsize=8)
def _cosine_basis(length: int) -> Tensor:
    index = torch.arange(length, dtype=torch.float64)
    basis = torch.cos(math.pi * index[:, None] * (index + 0.5) / length)
    return basis / basis.norm(dim=1, keepdim=True)


def transform(images: Tensor, periodic: bool, inverse: bool = False) -> Tensor:
    """Real orthonormal coefficients: Hartley's, which suit noise that wraps around as in MRI, or
    cosines, which see no jump at the edges of a region."""
    if periodic:
        spectra = torch.fft.fftn(images, dim=tuple(range(1, images.ndim)), norm="ortho")
        return spectra.real - spectra.imag
    bases = [cosine_basis(length, images) for length in images.shape[1:]]
    return along_axes(images, [basis.T for basis in bases] if inverse else bases)


class Spectrum(Covariance):
    """P^½·(I + Σ (λ − 1)·v·vᵀ)·P^½ in a basis of `transform`, for orthonormal directions v."""

    def __init__(
        self,
        power: Tensor,
        periodic: bool = False,
        directions: Tensor | None = None,
        strengths: Tensor | None = None,
    ) -> None:
        self.power, self.periodic = power, periodic
        self.directions = power.new_zeros(0, power.numel()) if directions is None else directions
        self.strengths = power.new_zeros(0) if strengths is None else strengths

    @classmethod
    def estimate(
        cls, deviations: Tensor, freedom: int, design_effect: float = 1.0, directions: bool = True
    ) -> "Spectrum":
        """From images less their means. The basis is the one in which they are most likely.

        `design_effect` says how far the images are from independent.
        """
        fits, alike = [], (design_effect + 1) / 2
        for periodic in (False, True):
            values = transform(deviations, periodic)
            power = _power(values, freedom, alike, periodic)
            fits.append((power.log().sum().item(), periodic, values, power))
        _, periodic, values, power = min(fits, key=lambda fit: fit[0])
        spectrum, most = cls(power, periodic), min(MAX_DIRECTIONS, freedom // 4, power.numel() // 4)
        # Strong directions inflate the spectrum and so hide weaker ones, hence the rounds.
        for _ in range(3 if directions and most else 0):
            whitened = (values / spectrum.power.sqrt().to(values)).flatten(1)
            left, strengths, right = _principal(whitened, most)
            strengths = strengths.double() ** 2 / freedom
            edge = design_effect * (1 + math.sqrt(power.numel() / freedom)) ** 2
            if not (count := int((strengths > DIRECTION_MARGIN * edge).sum())):
                break
            strong = left[:, :count].T @ values.flatten(1)
            rest = values - (left[:, :count] @ strong).view_as(values)
            power = _power(rest, freedom - count, alike, periodic)
            _, strengths, right = torch.linalg.svd(strong.double() / power.flatten().sqrt(), False)
            spectrum = cls(power, periodic, right, (strengths**2 / freedom).clamp(min=1))
        return spectrum

    def floored(self, floor: Tensor) -> "Spectrum":
        return Spectrum(self.power + floor, self.periodic, self.directions, self.strengths)

    def cpu(self) -> "Spectrum":
        return Spectrum(
            self.power.cpu(), self.periodic, self.directions.cpu(), self.strengths.cpu()
        )

    def coefficients(self, images: Tensor) -> Tensor:
        return transform(images, self.periodic).flatten(1)

    def images(self, coefficients: Tensor) -> Tensor:
        return transform(coefficients.view(-1, *self.power.shape), self.periodic, inverse=True)

    def whiten(self, coefficients: Tensor, adjoint: bool = False) -> Tensor:
        root = self.power.flatten().sqrt()
        if adjoint:
            return self._stretch(coefficients, -0.5) / root
        return self._stretch(coefficients / root, -0.5)

    def __matmul__(self, images: Tensor) -> Tensor:
        root = self.power.flatten().sqrt()
        return self.images(self._stretch(self.coefficients(images) * root, 1) * root)

    def solve(self, images: Tensor) -> Tensor:
        root = self.power.flatten().sqrt()
        return self.images(self._stretch(self.coefficients(images) / root, -1) / root)

    def _stretch(self, whitened: Tensor, exponent: float) -> Tensor:
        if not len(self.directions):
            return whitened
        amounts = (whitened @ self.directions.T) * (self.strengths**exponent - 1)
        return whitened.addmm(amounts, self.directions)


def _power(values: Tensor, freedom: int, alike: float, periodic: bool) -> Tensor:
    """The mean square of each coefficient, smoothed wherever chance explains its roughness."""
    power = torch.linalg.vector_norm(values, dim=0).double() ** 2 / freedom
    logs = (power + 1e-14 * power.max() + 1e-60).log()
    half = torch.tensor(max(1, freedom / alike) / 2, dtype=torch.float64)
    bias, chance = (half.digamma() - half.log()).item(), half.polygamma(1).item()
    weights = [gaussian_weights(n, SMOOTHING_BINS, periodic).to(logs) for n in logs.shape]
    weights = [each / each.sum(1, keepdim=True) for each in weights]
    rough = logs - (smooth := along_axes(logs, weights))
    spread = along_axes(rough**2, weights).maximum(rough**2 / 8)
    return (smooth + rough * (1 - chance / spread).clamp(min=0) - bias).exp()


def _principal(rows: Tensor, count: int) -> tuple[Tensor, Tensor, Tensor]:
    """The leading singular vectors and values, by subspace iteration from a fixed start."""
    left = Stream("directions").normal(len(rows), count).to(rows)
    for _ in range(2):
        left = torch.linalg.qr(rows @ torch.linalg.qr(rows.T @ left)[0])[0]
    rotation, values, right = torch.linalg.svd(left.T @ rows, False)
    return left @ rotation, values, right
