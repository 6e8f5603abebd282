"""Covariances with few parameters, which few images can fix: a power spectrum, and that spectrum
with a few strong directions, as drift and motion give. Both have a direct solve."""

import copy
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
    """P^½·(I + Σ (λ − 1)·v·vᵀ)·P^½ in a basis of `transform`, for orthonormal directions v. With
    channels, it is of their `mixtures`, which are as nearly uncorrelated as can be."""

    def __init__(
        self,
        power: Tensor,
        periodic: bool = False,
        directions: Tensor | None = None,
        strengths: Tensor | None = None,
        mixtures: Tensor | None = None,
    ) -> None:
        self.power, self.periodic, self.mixtures = power, periodic, mixtures
        self.directions = power.new_zeros(0, power.numel()) if directions is None else directions
        self.strengths = power.new_zeros(0) if strengths is None else strengths

    @classmethod
    def estimate(
        cls, deviations: Tensor, freedom: int, design_effect: float = 1.0, directions: bool = True,
        channels: bool = False,
    ) -> "Spectrum":  # fmt: skip
        """From images less their means. The basis is the one in which they are most likely.

        `design_effect` says how far the images are from independent.
        """
        fits, alike = [], (design_effect + 1) / 2
        mixtures = uncorrelated_mixtures(deviations) if channels else None
        for periodic in (False, True):
            values = _mixed_transform(deviations, periodic, mixtures)
            power = _power(values, freedom, alike, periodic, channels)
            fits.append((power.log().sum().item(), periodic, values, power))
        _, periodic, values, power = min(fits, key=lambda fit: fit[0])
        spectrum = cls(power, periodic, mixtures=mixtures)
        most = min(MAX_DIRECTIONS, freedom // 4, power.numel() // 4)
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
            power = _power(rest, freedom - count, alike, periodic, channels)
            _, strengths, right = torch.linalg.svd(strong.double() / power.flatten().sqrt(), False)
            spectrum = cls(power, periodic, right, (strengths**2 / freedom).clamp(min=1), mixtures)
        return spectrum

    def floored(self, floor: Tensor) -> "Spectrum":
        spectrum = copy.copy(self)
        spectrum.power = self.power + floor
        return spectrum

    def cpu(self) -> "Spectrum":
        parts = self.power.cpu(), self.periodic, self.directions.cpu(), self.strengths.cpu()
        return Spectrum(*parts, None if self.mixtures is None else self.mixtures.cpu())

    def coefficients(self, images: Tensor, dual: bool = False) -> Tensor:
        """With `dual`, the adjoint of `images`."""
        mixing = self._unmixing.T if dual and self.mixtures is not None else self.mixtures
        return _mixed_transform(images, self.periodic, mixing).flatten(1)

    def images(self, coefficients: Tensor, dual: bool = False) -> Tensor:
        """The inverse of `coefficients`, or with `dual` its adjoint."""
        mixing = None if self.mixtures is None else self.mixtures.T if dual else self._unmixing
        values = coefficients.view(-1, *self.power.shape)
        return _mixed_transform(values, self.periodic, mixing, inverse=True)

    @functools.cached_property
    def _unmixing(self) -> Tensor:
        return torch.linalg.inv(self.mixtures)

    def whiten(self, coefficients: Tensor, adjoint: bool = False) -> Tensor:
        root = self.power.flatten().sqrt()
        if adjoint:
            return self._stretch(coefficients, -0.5) / root
        return self._stretch(coefficients / root, -0.5)

    def __matmul__(self, images: Tensor) -> Tensor:
        root = self.power.flatten().sqrt()
        return self.images(self._stretch(self.coefficients(images, dual=True) * root, 1) * root)

    def solve(self, images: Tensor) -> Tensor:
        root = self.power.flatten().sqrt()
        return self.images(self._stretch(self.coefficients(images) / root, -1) / root, dual=True)

    def _stretch(self, whitened: Tensor, exponent: float) -> Tensor:
        if not len(self.directions):
            return whitened
        amounts = (whitened @ self.directions.T) * (self.strengths**exponent - 1)
        return whitened.addmm(amounts, self.directions)


def _mixed_transform(
    images: Tensor, periodic: bool, mixing: Tensor | None, inverse: bool = False
) -> Tensor:
    """`transform`, of each of some mixtures of the channels if there are any."""
    if mixing is None:
        return transform(images, periodic, inverse)
    mixed = (mixing.to(images) @ images.flatten(2)).view(-1, *images.shape[2:])
    return transform(mixed, periodic, inverse).view(images.shape)


def uncorrelated_mixtures(deviations: Tensor) -> Tensor:
    """Mixtures of the channels that are uncorrelated both in the pixels and in their differences.
    Those weigh a smooth background and fine noise unequally, so the mixtures suit each."""
    whole, fine = (
        torch.einsum("ncp,ndp->cd", *[x.flatten(2).double()] * 2)
        for x in (deviations, deviations.diff(dim=-1))
    )
    ridge = 1e-10 * whole.diagonal() + 1e-20 * whole.trace() + 1e-200
    whitener = torch.linalg.inv(torch.linalg.cholesky(whole + ridge.diag()))
    mixtures = torch.linalg.eigh(whitener @ fine @ whitener.T).eigenvectors.T @ whitener
    return mixtures / mixtures.norm(dim=1, keepdim=True)


def _power(values: Tensor, freedom: int, alike: float, periodic: bool, channels: bool) -> Tensor:
    """The mean square of each coefficient, smoothed wherever chance explains its roughness."""
    power = torch.linalg.vector_norm(values, dim=0).double() ** 2 / freedom
    logs = (power + 1e-14 * power.max() + 1e-60).log()
    half = torch.tensor(max(1, freedom / alike) / 2, dtype=torch.float64)
    bias, chance = (half.digamma() - half.log()).item(), half.polygamma(1).item()
    weights = [
        gaussian_weights(n, SMOOTHING_BINS, periodic).to(logs) for n in logs.shape[channels:]
    ]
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
