"""A signal's place and shape, from the difference of two classes' mean images.

That difference is mostly noise, and an observer that used it as it is would pay for every pixel.
So it is fitted by shapes with few parameters, by generalised least squares, and the fits are
averaged with weights that allow for their size.
"""

import copy
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from data_gen.axes import Spacing, along_axes, gaussian_weights, offsets, outer
from data_gen.frames import Centre, Frame, frames_about
from data_gen.shapes import Family, shapes
from data_gen.spectrum import Spectrum

PENALTY = 3.0  # in χ², for each parameter of a shape
MAX_CANCELLED = 4.0  # a shape's energy, over the part of it that is its own
MAX_FURTHER_PARTS = 8


class Fit(NamedTuple):
    image: Tensor
    evidence: float  # the χ² that the best shape adds, less its penalty
    width: float


class Peak(NamedTuple):
    """A Gaussian blob that fits best, anywhere."""

    z: float
    centre: Centre
    width: float
    template: Tensor  # whose output is its amount


class MeanDifference:
    """A difference of means on the CPU, whose noise has the covariance `variance`·`noise`.

    `noise_in` gives those two, for the whole image or a frame. Shapes are fitted to a large image
    in its frames, so that their cost does not grow with it.
    """

    def __init__(
        self,
        raw: Tensor,
        noise_in: Callable[[Frame | None], tuple[Spectrum, float]],
        spacing: Spacing,
        diameter: float | None = None,
    ) -> None:
        """`diameter` is given for a signal that is known to be a disc."""
        self.raw, self._noise_in, self._diameter = raw, noise_in, diameter
        self.spacing, self.space = spacing, raw.shape[-len(spacing) :]
        self.side = max(n * step for n, step in zip(self.space, spacing, strict=True))
        # The best of so many blobs passes this by chance once in ten thousand times.
        self.threshold = math.sqrt(2 * math.log(raw.numel() / 1e-4))
        self._prepared: dict[Centre, list[tuple[Tensor, Family, Tensor]]] = {}
        self._framed: dict[Frame, MeanDifference] = {}

    @property
    def noise(self) -> Spectrum:
        return self._noise_in(None)[0]

    @property
    def variance(self) -> float:
        return self._noise_in(None)[1]

    def whitened(self, images: Tensor) -> Tensor:
        return self.noise.whiten(self.noise.coefficients(images)) / self.variance**0.5

    def less(self, image: Tensor) -> "MeanDifference":
        return self._with(self.raw - image)

    def explained(self, images: Tensor) -> float:
        """The χ² of the best combination of some images."""
        return self.whitened(self.part_along(images)[None]).square().sum().item()

    def part_along(self, images: Tensor) -> Tensor:
        """The best combination of some images."""
        if not len(images):
            return 0 * self.raw
        lengths = (whitened := self.whitened(images)).norm(dim=1).clamp(min=1e-300)
        unit, data = whitened / lengths[:, None], self.whitened(self.raw[None])[0]
        amounts = torch.linalg.pinv(unit @ unit.T, 1e-12, hermitian=True) @ (unit @ data)
        return torch.tensordot(amounts / lengths, images, 1)

    def estimate(self, centre: Centre, local: bool) -> Tensor:
        """The signal. Unless it is `local`, all that is significant anywhere is part of it."""
        if local and (frames := frames_about(self.raw.shape, centre)):
            frame = max(frames, key=lambda x: self._within(x).fit(x.place(centre)).evidence)
            return frame.lifted(self._within(frame).estimate(frame.place(centre), local))
        total, _, width = self.fit(centre)
        for _ in range(0 if self._diameter and local else MAX_FURTHER_PARTS):
            peak = (rest := self.less(total)).peak()
            if peak.z < self.threshold or (local and not self.is_near(peak, centre, width)):
                break
            total = total + rest.fit(peak.centre).image
        if local:
            return total
        rest_of = self.noise.coefficients((self.raw - total)[None])
        squares = rest_of**2 / (self.variance * self.noise.power.flatten())
        chance = squares.clamp(max=self.threshold**2).mean()
        share = 1 - 1 / chance if chance > 1.5 else 0  # James and Stein's, where it is clear
        return (
            total
            + self.noise.images(rest_of * torch.where(squares > self.threshold**2, 1, share))[0]
        )

    def is_near(self, peak: Peak, centre: Centre, width: float) -> bool:
        reach = min(self.side / 4, 3 + 3 * max(peak.width, width))
        return self.distance(peak.centre, centre) <= reach

    def distance(self, a: Centre, b: Centre) -> float:
        return math.hypot(*np.subtract(a, b) * self.spacing)

    def fit(self, centre: Centre, beside: Tensor | None = None, only_round: bool = False) -> Fit:
        """The signal about a centre, with any amounts of the images `beside` it allowed for."""
        beside = self.raw[None][:0] if beside is None else beside
        if frames := frames_about(self.raw.shape, centre):
            fits = {
                x: self._within(x).fit(x.place(centre), x.of(beside), only_round) for x in frames
            }
            frame, (image, evidence, width) = max(fits.items(), key=lambda x: x[1].evidence)
            return Fit(frame.lifted(image), evidence, width * frame.step[-1])
        data = self.whitened(self.raw[None])
        others = _orthonormal(self.whitened(beside)) if len(beside) else data[:0]
        probes = self.noise.whiten(
            torch.cat([data - data @ others.T @ others, others]), adjoint=True
        )
        models = []
        for transfer, family, gram in self._models(centre):
            if only_round and not family.is_round:
                continue
            products = family.coefficients @ (transfer * probes).T / self.variance**0.5
            root = torch.linalg.cholesky(gram - products[..., 1:] @ products[..., 1:].mT)
            sizes = torch.tensor(family.sizes)
            steps = torch.linalg.solve_triangular(root, products[..., :1], upper=False)
            steps = steps * (torch.arange(root.shape[1])[:, None] < sizes)  # a column a model
            amounts, gains = (
                torch.linalg.solve_triangular(root.mT, steps, upper=True),
                steps.square().sum(1),
            )
            # A shape that the images beside it nearly cancel could be any size at all.
            distinct = (amounts * (gram @ amounts)).sum(1) <= MAX_CANCELLED * gains + 1e-9
            models.append(
                (torch.where(distinct, gains, -1e3) - PENALTY * sizes, amounts, transfer, family)
            )
        best, total, mass, width = max(model[0].max() for model in models), 0 * data[0], 0.0, 0.0
        for scores, amounts, transfer, family in models:
            if (weights := ((scores - best) / 2).exp()).max() > 1e-6:
                mixed = (amounts * weights[:, None]).sum(2).flatten()
                total += transfer * (mixed @ family.coefficients.flatten(0, 1))
                mass += float(weights.sum())
                width += float(weights.sum(1) @ torch.tensor(family.widths).double())
        return Fit(self.noise.images(total / mass)[0], float(best), width / mass)

    def peak(self) -> Peak:
        size, solved, peaks = self.space, self.noise.solve(self.raw[None])[0], []
        scaled = (solved / (solved.abs().max() + 1e-300)).float().view(-1, *size)
        units = torch.eye(len(scaled)).to(solved)
        for width in 0.7 * 2 ** np.arange(0, math.log2(max(2, self.side / 4)), 0.5):
            axes = zip(size, self.spacing, strict=True)
            weights = [gaussian_weights(n, width / step).float() for n, step in axes]
            heights = along_axes(scaled, [w / w.norm(dim=1, keepdim=True) for w in weights])
            for unit, own in zip(units, heights, strict=True):  # each channel
                centre = _summit(own.abs().numpy())
                each = zip(size, centre, self.spacing, strict=True)
                squares = [((torch.arange(n).double() - x) * s / width) ** 2 for n, x, s in each]
                blob = outer([unit, *((-0.5 * x.clamp(max=200)).exp() for x in squares)])
                blob = blob.view_as(solved)
                z = (solved * blob).sum() / self.variance / self.whitened(blob[None]).norm()
                peaks.append(Peak(abs(z.item()), centre, width, blob))
        best = max(peaks, key=lambda peak: peak.z)
        return best._replace(template=self.noise.solve(best.template[None])[0])

    def _with(self, raw: Tensor) -> "MeanDifference":
        other = copy.copy(self)
        other.raw = raw
        return other

    def _within(self, frame: Frame) -> "MeanDifference":
        raw, noise = frame.of(self.raw), self._noise_in(frame)
        width = frame.step[-1]
        spacing = tuple(np.multiply(self.spacing, frame.step) / width)
        fresh = MeanDifference(
            raw, lambda _: noise, spacing, self._diameter and self._diameter / width
        )
        return self._framed.setdefault(frame, fresh)._with(raw)

    def _models(self, centre: Centre) -> list[tuple[Tensor, Family, Tensor]]:
        """Each family through each filter, with the Gram matrices of its whitened series.

        A reconstruction that removes the noise at some frequencies, as a smooth kernel or an MRI
        mask does, removes the signal too. So the filters follow the noise's spectrum.
        """
        if centre not in self._prepared:
            power = self.noise.power.flatten()
            relative = (power / power.kthvalue(math.ceil(0.9 * len(power))).values).clamp(max=1)
            cuts = [cut for cut in (0.003, 0.05) if cut > relative.min()]
            filters = [torch.ones_like(power), *(1 / (1 + (cut / relative) ** 2) for cut in cuts)]
            filters += [relative.sqrt(), relative] if cuts else []
            self._prepared[centre] = models = []
            for family in shapes(
                tuple(self.raw.shape), centre, self.noise.periodic, self._diameter, self.spacing
            ):
                for transfer in filters:
                    flat = self.noise.whiten(transfer * family.coefficients.flatten(0, 1))
                    whitened = flat.view_as(family.coefficients)
                    gram = whitened @ whitened.mT / self.variance
                    gram.diagonal(0, 1, 2).mul_(1 + 1e-9).add_(1e-200)
                    models.append((transfer, family, gram))
        return self._prepared[centre]


def _orthonormal(rows: Tensor) -> Tensor:
    """A basis of the rows' span."""
    unit = torch.nn.functional.normalize(rows, dim=1, eps=1e-300)
    _, sizes, basis = torch.linalg.svd(unit, False)
    return basis[sizes > 1e-6]


def centroid(energy: Tensor, axes: int, only_peak: bool = False) -> Centre:
    """The centre of the pixels that have more than a quarter of the largest energy, or only of
    those that are joined to the largest. Any axis before the last `axes` holds channels."""
    energy = energy.reshape(-1, *energy.shape[-axes:]).sum(0)
    weights = (energy - energy.max() / 4).clamp(min=0).cpu().double()
    if only_peak:
        from scipy.ndimage import label  # slow to import, and seldom needed

        parts = torch.from_numpy(label(weights.numpy())[0])
        weights = weights * (parts == parts.flatten()[weights.argmax()])
    weights = weights.flatten() + 1e-300
    coordinates = offsets(energy.shape, [0] * energy.ndim).flatten(1)
    return tuple((coordinates @ weights / weights.sum()).tolist())


def _summit(heights: np.ndarray) -> Centre:
    """The highest point, between the pixels by a parabola along each axis."""
    top, centre = np.unravel_index(heights.argmax(), heights.shape), []
    for axis, at in enumerate(top):
        line = np.moveaxis(heights, axis, -1)[top[:axis] + top[axis + 1 :]][max(0, at - 1) : at + 2]
        bend = 2 * line[1] - line[0] - line[2] if len(line) == 3 else 0
        centre.append(float(at + ((line[2] - line[0]) / (2 * bend) if bend > 0 else 0)))
    return tuple(centre)
