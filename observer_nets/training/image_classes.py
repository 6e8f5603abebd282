"""Class statistics estimated from few images, checked on images that are held out."""

from collections.abc import Iterable

import torch
from torch import Tensor

from data_gen import Covariance
from data_gen.covariance import Images, ImageStack, SampleCovariance
from data_gen.spectrum import CosineSpectrum

SHRINKAGES = (1.0, 0.9, 0.5, 0.1)
SIGNIFICANT_SDS = 4.0


class ImageClass:
    """One class's training moments, and its held-out images."""

    def __init__(
        self, images: Images, training: Tensor, validation: Tensor, device: torch.device
    ) -> None:
        self.training = ImageStack(images, training, device)
        self.validation = ImageStack(images, validation, device)
        self.spectrum = CosineSpectrum.estimate(self.training.deviations())
        self._sample = SampleCovariance(self.training)

    def covariance(self, shrinkage: float) -> Covariance:
        return (1 - shrinkage) * self._sample + shrinkage * self.spectrum

    def validation_variances(self, channels: Tensor) -> Tensor:
        outputs = (batch.flatten(1) @ channels.float().T for batch in self.validation.deviations())
        return torch.cat(list(outputs)).double().var(0)


def smoothed_signal(
    absent: ImageClass,
    present: ImageClass,
    spectrum: CosineSpectrum,
    shapes: Iterable[Tensor] = (),
    trace: float = 0.0,
) -> Tensor:
    """The difference of the means: shrunk as by James and Stein, only its significant pixels or
    cosines, or its best fit by a stack of `shapes`. The winner, once scaled, is the one nearest to
    the validation images' difference. A `trace` of the raw one keeps a template from vanishing."""
    raw = present.training.mean - absent.training.mean
    check = present.validation.mean - absent.validation.mean
    noise = 1 / len(absent.training) + 1 / len(present.training)
    reach = SIGNIFICANT_SDS**2 * noise
    significant = spectrum.coefficients(raw).square() > reach * spectrum.power
    estimates = [
        raw * (1 - noise * raw.numel() / (raw * spectrum.solve(raw)).sum()).clamp(min=0),
        raw * (raw.square() > reach * spectrum.power.mean()),
        CosineSpectrum(significant.double()) @ raw,
    ]
    for stack in shapes:
        flat, weighted = stack.flatten(1), spectrum.solve(stack).flatten(1)
        amounts = torch.linalg.pinv(weighted @ flat.T, hermitian=True) @ (weighted @ raw.flatten())
        estimates.append((amounts @ flat).view_as(raw))
    scaled = []
    for estimate in estimates:
        template = spectrum.solve(estimate)
        agreement, energy = (template * check).sum(), (template * estimate).sum()
        scale = (agreement / energy).nan_to_num().clamp(0, 1)
        scaled.append(((2 * scale * agreement - scale**2 * energy).item(), scale * estimate))
    return max(scaled, key=lambda pair: pair[0])[1].lerp(raw, trace)
