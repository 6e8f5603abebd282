"""Checking that a dataset's classes differ by a signal at the stated place, and by nothing else.

Two scans also differ in calibration. That is measured beside the signal and taken out, so that no
observer is credited with it. Any other difference cannot be told from a signal, and is refused.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from scipy.special import chdtri, fdtrc
from torch import Tensor

from data_gen.axes import offsets
from data_gen.errors import InputError
from data_gen.frames import Centre
from data_gen.io.calibration import CURVED, GAIN, OFFSET, Kinds, changes_of, edges_of, shadings
from data_gen.io.dataset import Dataset
from data_gen.io.image_set import Selection
from data_gen.io.layout import FEW_CHANNELS
from data_gen.moments import mean_differences
from data_gen.samples import Sample
from data_gen.signal_estimates import PENALTY, Fit, MeanDifference, centroid

FALSE_ALARM = 2e-3  # for each kind of calibration
CLEAR = 16.0  # in χ²: four standard errors
MATTERS = 0.05  # as a share of the signal's SNR²
STRUCTURE = 16.0  # times the difference's energy, for the mean image to count as a phantom's
MISLEADS = 2.5  # standard errors, by which a calibration may change the signal's fitted χ²
BROAD = 0.11  # a signal's width as a Gaussian's, over the region's
SPOT = 2.0  # the width of a signal of which nothing is known, in pixels
MAX_EDGE_VALUES = 2**22  # the pixels of edges, times those of the region
REMEDY = "or add `whole_image=` if all of it is signal"


def remove_confounds(dataset: Dataset, corner: Sequence[int], slices: np.ndarray | None) -> None:
    """Correct the images, locations and signals in place, with a note on each change.

    `corner` is the region's in the whole image. `slices` has each image's place in its file.
    """
    assert isinstance(dataset.images, Selection)
    truth, locations = torch.from_numpy(dataset.truth), range(dataset.location_count)
    rows = ((truth == j).nonzero()[:, 0] for j in range(len(locations) + 1))
    samples = [
        Sample(dataset.images, own, None, dataset.design_effect, dataset.has_channels)
        for own in rows
    ]
    differences = list(mean_differences(dataset, samples))
    mean = torch.stack([len(each) * each.mean for each in samples]).sum(0) / len(truth)
    examined = [
        _Location(dataset, j, differences[j], mean, samples[0].mean, corner) for j in locations
    ]
    if (given := dataset.known_signals) is not None and any(
        x.contradicts(given[x.index]) for x in examined
    ):
        dataset.known_signals, dataset.signal_mismatch = None, True
        dataset.notes.append(
            "The images contradict the signal that was given, so it is estimated from them."
        )
    if dataset.local:
        corrections = torch.stack([location.examine(slices) for location in examined])
        dataset.unequal_noise = _unequal_noise(dataset, samples, differences[0])
        dataset.images.corrections[1:] = corrections


class _Account(NamedTuple):
    """A difference as some calibration and a signal."""

    total: float  # the χ² that both explain
    signal: float  # that of the signal alone
    broad: bool  # whether the signal still looks much like a shading


class _Location:
    def __init__(
        self,
        dataset: Dataset,
        index: int,
        difference: MeanDifference,
        mean: Tensor,
        absent_mean: Tensor,
        corner: Sequence[int],
    ) -> None:
        self.dataset, self.index, self.difference = dataset, index, difference
        self._calibrations, self._corner = _calibrations(difference, mean), corner
        self._absent_mean = absent_mean
        self.centre: Centre = tuple(dataset.locations[index].tolist())

    def contradicts(self, signal: Tensor) -> bool:
        """Whether the images clearly show another amplitude or shape."""
        rest, energy = self.difference.less(signal), _energy(self.difference, signal)
        beside = self._calibrated(rest, None)[1]
        amplitude = rest.explained(torch.cat([beside, signal[None]])) - rest.explained(beside)
        shape = rest.fit(centroid(signal**2, len(self.centre)), beside).evidence
        return max(amplitude, shape - CLEAR / 2) > max(CLEAR, MATTERS * energy)

    def examine(self, slices: np.ndarray | None) -> Tensor:
        """The calibration to take from this class. Moves the centre if the signal is beside it."""
        difference, given = self.difference, self.dataset.known_signals
        if given is None:
            self._follow_signal()
            names, beside = self._calibrated(difference, self.centre)
            fit = difference.fit(self.centre, beside)
            fit = fit._replace(image=fit.image * (fit.evidence > CLEAR / 2))
        else:
            if (
                math.dist(centre := centroid(given[self.index] ** 2, len(self.centre)), self.centre)
                > 0.75
            ):
                self._move(centre)
            names, beside = self._calibrated(difference.less(given[self.index]), None)
            fit = Fit(given[self.index], 0, 0)
        if GAIN in names:  # the mean image holds some signal, which must not be scaled away
            share = np.mean(self.dataset.truth == self.index + 1)
            for gain in self._calibrations[GAIN]:
                beside[(beside == gain).flatten(1).all(1)] -= share * fit.image * (gain != 0)
        rest = difference.less(fit.image)
        correction, energy = rest.part_along(beside), _energy(difference, fit.image)
        peak = rest.less(correction).peak()
        near = given is None and energy > CLEAR and difference.is_near(peak, self.centre, fit.width)
        if (
            not near
            and peak.z > difference.threshold
            and peak.z**2 > MATTERS * energy
            and self._confirms(peak.template, fit.image + correction)
        ):
            self._refuse(peak.centre)
        curved = self._calibrations[CURVED]
        if (
            CURVED in names
            and energy < CLEAR
            and rest.less(correction).explained(curved) + 3 * CLEAR < rest.explained(curved)
        ):
            raise InputError(
                f"the classes differ only by a broad shading. Choose a larger `roi=`, {REMEDY}"
            )
        if names:
            self._note(
                f"The classes also differ by {' and '.join(dict.fromkeys(names))}, of up to "
                f"{correction.abs().max():.2g}. That is not taken for signal, and was removed."
            )
        if slices is not None:
            # A signal in a few slices of many may not show in the mean of them all.
            radii = offsets(self.dataset.size, self.centre).norm(dim=0).expand(self.dataset.size)
            signal = fit.image if energy > CLEAR else (-0.5 * (radii / SPOT) ** 2).exp()
            self._refuse_volumes(difference.noise.solve(signal[None]), slices, correction)
        return correction

    def _calibrated(
        self, difference: MeanDifference, centre: Centre | None
    ) -> tuple[list[str], Tensor]:
        """The kinds of calibration to allow for, one by one, beside any signal at a centre.

        One counts if it is clear. So does a shading that explains the images as well as a broad
        signal would, where that signal would change the answer. Each is judged beside an offset,
        which comes with any of them.
        """

        def judged(names: list[str]) -> _Account:
            fit = difference.fit(centre, span(names)) if centre else Fit(0 * difference.raw, 0, 0)
            return _Account(
                difference.explained(span(names)) + max(0, fit.evidence),
                _energy(difference, fit.image) * (fit.evidence > 0),
                fit.evidence > PENALTY and fit.width > BROAD * difference.side,
            )

        def merit(before: _Account, after: _Account, name: str) -> float:
            count, lost = len(kinds[name]), before.signal - after.signal
            misled = lost > MISLEADS * math.sqrt(before.signal) and not after.broad
            cheap = misled and name in (OFFSET, CURVED)
            price = PENALTY * (count - 1) if cheap else chdtri(count, FALSE_ALARM)
            return after.total - before.total - price

        def span(names: list[str]) -> Tensor:
            return torch.cat([difference.raw[None][:0], *(kinds[name] for name in names)])

        kinds, names = dict(self._calibrations), [OFFSET]
        plain, base = judged([]), judged(names)
        of_offset, total = merit(plain, base, OFFSET), min(0, base.total - plain.total)
        while left := {name: judged([*names, name]) for name in kinds if name not in names}:
            gain, name = max((merit(base, after, name), name) for name, after in left.items())
            if gain <= 0:
                break
            names, base, total = [*names, name], left[name], total + gain
            kinds |= self._edges() if name == "a shift" else {}
        names = names if total > 0 else [OFFSET] * int(of_offset > 0)
        return names[int(of_offset <= 0) :], span(names)

    def _edges(self) -> Kinds:
        """Each pixel of the phantom's sharp edges, if they are few and far from the signal."""
        if "a shift" not in self._calibrations:
            return {}
        mask, size = edges_of(self._absent_mean, len(self.centre)), self.dataset.size
        near = offsets(size, self.centre, self.dataset.spacing).norm(dim=0) < max(size) / 5
        if mask[..., near].any() or not 0 < mask.sum() * mask.numel() <= MAX_EDGE_VALUES:
            return {}
        pixels = torch.nn.functional.one_hot(mask.flatten().nonzero()[:, 0], mask.numel())
        return {"moved edges": pixels.view(-1, *size).double()}

    def _follow_signal(self) -> None:
        """Move the centre to a round signal that is clearly off it, unless that is far."""
        difference, beside = (
            self.difference,
            torch.cat([*self._calibrations.values(), *self._edges().values()]),
        )
        here = difference.fit(self.centre, beside, only_round=True)
        peak = difference.less(difference.less(here.image).part_along(beside)).peak()
        if peak.z > difference.threshold and math.dist(peak.centre, self.centre) > 0.25:
            there = difference.fit(peak.centre, beside, only_round=True)
            gain = there.evidence - here.evidence
            if gain > max(CLEAR, MATTERS * _energy(difference, there.image)):
                if difference.is_near(peak, self.centre, 0):
                    self._move(peak.centre)
                elif self._confirms(peak.template, difference.less(there.image).part_along(beside)):
                    self._refuse(peak.centre)

    def _refuse(self, place: Centre) -> None:
        names = "slice, " * (len(place) > 2) + "row and column"
        raise InputError(
            f"the classes differ at {self._place(place)}, and the signal is expected at "
            f"{self._place(self.centre)}. If that is the signal, give its {names}, from 0, "
            "with `centre=`, `roi=` or `locations=`. If not, choose a `roi=` that leaves it out, "
            f"or declare `groups=` if the images come from a few scans; {REMEDY}"
        )

    def _move(self, centre: Centre) -> None:
        new, old = self._place(centre), self._place(self.centre)
        self._note(f"The signal is at {new}, not {old}, so the observers look there.")
        self.dataset.locations[self.index] = self.centre = centre

    def _confirms(self, template: Tensor, explained: Tensor) -> bool:
        """Whether the images' own scatter along a template bears out what the model claims."""
        dataset, outputs, means, variance = self.dataset, self._outputs(template), [], 0.0
        for label in (0, self.index + 1):
            own, groups = outputs[dataset.truth == label], dataset.group[dataset.truth == label]
            sums = np.bincount(np.unique(groups, return_inverse=True)[1], own - own.mean())
            means.append(own.mean())
            variance += len(sums) * sums.var(ddof=1) / len(own) ** 2
        return (means[1] - means[0] - float((template * explained).sum())) ** 2 > CLEAR * variance

    def _refuse_volumes(self, template: Tensor, slices: np.ndarray, correction: Tensor) -> None:
        """Whether what the signal adds depends on an image's place in its file."""
        outputs, truth = self._outputs(template), self.dataset.truth
        own, at = outputs[truth == self.index + 1], slices[truth == self.index + 1]
        absent, counts = outputs[truth == 0] + float((template * correction).sum()), np.bincount(at)
        used, shares = np.count_nonzero(counts), 1 / counts.clip(1)
        if not 1 < used <= len(own) / 3:
            return
        levels = np.bincount(at, own) * shares
        within = np.square(own - levels[at]).sum() / (len(own) - used) + 1e-300
        means, others = levels - absent.mean(), np.bincount(slices[truth == 0])
        if len(others) == len(counts) and others.all():  # a phantom may change along the files
            means = levels - np.bincount(slices[truth == 0], absent) / others
            shares += 1 / others
        weights = (counts > 0) / shares
        between = weights @ (means - np.average(means, weights=weights)) ** 2 / (used - 1)
        differs = fdtrc(used - 1, len(own) - used, between / within) < 1e-4
        means *= np.sign(means[strongest := np.abs(means * (counts > 0)).argmax()])
        if differs and means[counts > 0].min() < means[strongest] / 2:
            layout = "CYX" if used <= FEW_CHANNELS else "ZYX"
            raise InputError(
                "the signal keeps to the same few slices of every file, about slice "
                f"{strongest + 1}, so each file is one case of "
                f"{[len(counts), *self.dataset.size]}, and its slices are not cases. Name its axes "
                f"with `layout=`: most likely `layout=` {layout}"
            )

    def _outputs(self, template: Tensor) -> np.ndarray:
        return Sample(self.dataset.images).project(template.reshape(1, -1))[:, 0].numpy()

    def _note(self, text: str) -> None:
        several = self.dataset.location_count > 1
        self.dataset.notes.append(f"Location {self.index + 1}: {text}" if several else text)

    def _place(self, centre: Centre) -> str:
        return f"[{', '.join(f'{x:g}' for x in np.add(centre, self._corner).round(1))}]"


def _calibrations(difference: MeanDifference, mean: Tensor) -> Kinds:
    """The ways in which these two scans may differ."""
    found, noise = shadings(mean.shape, axes := len(difference.spacing)), difference.noise
    structure = mean - mean.mean(tuple(range(-axes, 0)), keepdim=True)
    both = noise.coefficients(torch.stack([structure, difference.raw])) ** 2
    plain, whitened = (x[0] / x[1] for x in (both.sum(1), (both / noise.power.flatten()).sum(1)))
    # Whitening can make much of a sharp edge's small shift.
    if whitened > STRUCTURE or (plain > STRUCTURE and whitened > 1):
        found |= changes_of(mean, axes)
    if len(noise.directions):
        found["drift"] = noise.images(noise.directions[:6] * noise.power.flatten().sqrt())
    return found


def _energy(difference: MeanDifference, image: Tensor) -> float:
    return difference.whitened(image[None]).square().sum().item()


def _unequal_noise(dataset: Dataset, samples: list[Sample], difference: MeanDifference) -> bool:
    """Whether the noise far from every location tells the classes apart."""
    distances = torch.stack(
        [offsets(dataset.size, at, dataset.spacing).norm(dim=0) for at in dataset.locations]
    ).amin(0)
    far, noise, energies = distances >= distances.median(), difference.noise, []
    for sample in samples[:2]:
        deviations = sample.some_deviations(0.5).double()
        whitened = noise.images(noise.whiten(noise.coefficients(deviations)))
        energies.append(
            whitened[..., far].flatten(1).square().mean(1) * len(whitened) / (len(whitened) - 1)
        )
    gap = (energies[1].mean() - energies[0].mean()) ** 2
    variance = sum(x.var() for x in energies) / 2
    error = dataset.design_effect * sum(x.var() / len(x) for x in energies)
    return bool(gap > max(1.5 * CLEAR * error, MATTERS * variance))
