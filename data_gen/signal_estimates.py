"""Where a signal is and what it looks like, from images with and without it."""

import numpy as np
import torch
from torch import Tensor

from data_gen.axes import offsets
from data_gen.samples import Sample
from data_gen.spectrum import CosineSpectrum

SIGNIFICANT_SDS = 4.0
TRACE = 1e-3  # of the raw difference, which keeps a template from vanishing
Pair = tuple[Sample, Sample]  # without the signal, and with it


def locate(absent: Sample, present: Sample) -> np.ndarray:
    """The centre of the pixels whose mean or variance the signal changes most."""
    a, b = (each.pixel_variances + 1e-30 for each in (absent, present))
    evidence = ((present.mean - absent.mean) ** 2 / (a + b) + ((a - b) / (a + b)) ** 2).cpu()
    weights = (evidence - evidence.max() / 4).clamp(min=0) + 1e-300
    coordinates = offsets(weights.shape, [0] * weights.ndim).flatten(1)
    return (coordinates @ weights.flatten() / weights.sum()).numpy()


def smoothed_signal(
    training: Pair, validation: Pair, spectrum: CosineSpectrum, centre: tuple[float, ...]
) -> Tensor:
    """The difference of the means: as it is, only its significant pixels or cosines, or its best
    fit by round shapes, whichever has the least estimated error."""
    raw, check = (present.mean - absent.mean for absent, present in (training, validation))
    # Measured, since classes that are drawn with the same random numbers share their noise.
    scatter = ((raw - check) * spectrum.solve(raw - check)).mean()
    noise = scatter / (1 + len(training[0]) / len(validation[0]))
    reach = SIGNIFICANT_SDS**2 * noise
    pixels = raw.square() > reach * spectrum.power.mean()
    cosines = spectrum.coefficients(raw).square() > reach * spectrum.power
    estimates = [
        (raw, 2 * noise * raw.numel()),
        (raw * pixels, reach * pixels.sum()),
        (CosineSpectrum(cosines.double()) @ raw, reach * cosines.sum()),
    ]
    squared_radii = offsets(raw.shape, centre).square().sum(0).to(raw)
    for width in np.geomspace(3, max(4, 0.75 * min(raw.shape)), 8):
        x = np.pi * squared_radii / width**2
        shapes = torch.stack([x**power * torch.exp(-x) for power in range(3)])
        flat, weighted = shapes.flatten(1), spectrum.solve(shapes).flatten(1)
        amounts = torch.linalg.pinv(weighted @ flat.T, hermitian=True) @ (weighted @ raw.flatten())
        estimates.append(((amounts @ flat).view_as(raw), 8 * noise))
    errors = [((raw - x) * spectrum.solve(raw - x)).sum() + penalty for x, penalty in estimates]
    return estimates[torch.stack(errors).argmin()][0].lerp(raw, TRACE)
