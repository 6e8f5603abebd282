"""The classes' means and covariances: exact where a task knows them, and else estimated."""

import copy
import dataclasses
import functools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from data_gen.axes import dot, offsets, projected
from data_gen.covariance import Circulant, Covariance, Diagonal, Moments
from data_gen.errors import require
from data_gen.frames import Frame
from data_gen.samples import Sample, pooled_spectrum
from data_gen.signal_estimates import MeanDifference, centroid
from data_gen.simulation import SimulatedTask
from data_gen.solvers import conjugate_gradients, solvable
from data_gen.spectrum import Spectrum
from data_gen.streams import Stream
from data_gen.task import Split, Task

GIBIBYTE_OF_PIXELS = 2**28
SPECTRUM_IMAGES = 512
MIN_TO_VALIDATE = 100, 1 / 8  # images of a class, and of them a pixel; fewer fix only a spectrum
SHRINKAGES = (1.0, 0.9, 0.5, 0.1, 0.01, 0.001)
LINEARISATION_SLACK = 0.005  # of the SNR
MEDIAN_SQUARE = 0.455  # of a standard normal variable
FOOTPRINT_WIDTH = 0.1  # of the image's size, where a signal's extent is not known


def variance_floor(power: Tensor, signal_power: Tensor) -> Tensor:
    """What is added to every pixel's variance, so that images with no noise have an invertible
    covariance. It keeps the condition number within reach of float64."""
    return 1e-12 * (power if power.max() > 1e-55 else signal_power).detach().max().clamp(min=1e-48)


def default_samples(task: Task) -> int:
    """How many images an estimate uses: a gibibyte of them, and at most 50,000."""
    return min(50_000, max(16, GIBIBYTE_OF_PIXELS // math.prod(task.size)))


@dataclasses.dataclass(frozen=True)
class ClassStatistics:
    """The classes' moments, in the form that the Gaussian observers use. `of` makes them.

    Args:
        mean, absent: The mean and covariance without a signal.
        signals, changes: What each location's signal adds to those.
        footprints: Where each signal changes the image.
        spectrum: A covariance close to `absent`, and cheap to invert.

    Example:
        >>> sd = torch.tensor(20.0, requires_grad=True)
        >>> task = data_gen.load_task("lumpy", {"noise.sd": sd})
        >>> snr = data_gen.ClassStatistics.of(task).hotelling()[1].mean()
        >>> print(f"{snr:.2f} {torch.autograd.grad(snr, sd)[0]:.3f}")
        1.92 -0.085
    """

    mean: Tensor
    signals: Tensor
    absent: Covariance
    changes: list[Covariance]
    footprints: Tensor
    spectrum: Spectrum

    @classmethod
    def of(cls, task: Task, seed: int = 0) -> "ClassStatistics":
        """A task's statistics. Exact ones are differentiable in the parameters of its chain."""
        require(isinstance(task, Task), "task", "a Task, as load_task gives", task)
        return MomentEstimator(task, seed).statistics

    def covariance(self, label: int) -> Covariance:
        return self.absent + self.changes[label - 1] if label else self.absent

    def hotelling(self) -> tuple[Tensor, Tensor]:
        """Each location's template w = K⁻¹s, and its SNR, which is differentiable.

        K is the signal-absent covariance, or in a binary task the mean of the two classes'.
        """
        signals, covariance, templates = self.signals, self._pooled, self.templates
        # 2·wᵀs − wᵀKw is stationary in w, so its gradient needs no pass back through the solve.
        squared = (templates * (2 * signals - covariance @ templates)).flatten(1).sum(1)
        return templates, squared.clamp(min=1e-300).sqrt()

    @property
    def _pooled(self) -> Covariance:
        return self.absent + 0.5 * self.changes[0] if len(self.signals) == 1 else self.absent

    @functools.cached_property
    def templates(self) -> Tensor:
        """Those of `hotelling`, solved once."""
        direct = solvable(self._pooled)
        return conjugate_gradients(self._pooled, self.signals, (direct or self.spectrum).solve)


class ChannelOutputs(NamedTuple):
    """The moments of channel outputs, with and without one location's signal, on the CPU."""

    absent_mean: Tensor
    shift: Tensor
    covariance: Tensor  # pooled over the two classes


class MomentEstimator:
    """A task's moments, from the best source that it has.

    That is its exact moments; or sampled backgrounds, with the exact signal and noise; or its
    linearised chain, if validation images bear that out; or its final images. A sampled covariance
    is shrunk toward the linearised one or else its spectrum, and validation images choose how far.
    """

    def __init__(
        self, task: Task, seed: int = 0, samples: int | None = None, exact: bool = True
    ) -> None:
        """`exact=False` samples the backgrounds even if their moments are known."""
        task = task.centred()
        self.task, self._seed, self._count = task, seed, samples or default_samples(task)
        self._exact, self._signals = task.moments(), task.signals()
        self._source = "exact" if exact and self._exact else None
        if not self._source and isinstance(task, SimulatedTask) and task.is_linear:
            self._source = "samples"
        self.sample = functools.cache(self._sample)
        self.signals = functools.cache(self._estimate_signals)

    @functools.cached_property
    def source(self) -> str:
        return self._source or ("linearised" if self._linearisation_holds() else "images")

    @property
    def statistics(self) -> ClassStatistics:
        return self._best[1]

    @property
    def record(self) -> dict[str, object]:
        """How `statistics` came about."""
        record: dict[str, object] = {"statistics": self.source}
        if self.source in ("samples", "images"):
            record["shrinkage"] = self._best[0]
        if self.source == "images" and not self.task.finite:
            record["last_gain"] = self._last_gain()
        return record

    def shrunk(self, shrinkage: float, split: Split | None = "train") -> ClassStatistics:
        """The statistics with this share of each sampled covariance taken from its spectrum."""
        return self._assembled(self._moments(shrinkage, split), split, self.source == "images")

    def _assembled(self, moments: Moments, split: Split | None, sampled: bool) -> ClassStatistics:
        means, (absent, *present) = moments
        signals = self.signals(split) if sampled else means[1:] - means[0]
        if sampled:
            spectrum, scale = self.sample(0, split).spectrum, signals**2
        else:
            spectrum, scale = self._drawn_spectrum, self.footprints
        floor = variance_floor(spectrum.power, scale)
        changes = [_fused(each - absent) for each in present]
        return ClassStatistics(
            means[0], signals, _fused(absent + Diagonal(floor)), changes, self.footprints,
            spectrum.floored(floor),
        )  # fmt: skip

    def _estimate_signals(self, split: Split | None = None) -> Tensor:
        """What each location's signal adds to the mean image."""
        if self._signals is not None:
            return self._signals.to(self.task.device)
        if self._exact:
            return self._exact[0][1:] - self._exact[0][0]
        if split is None and not self.task.finite:
            return self.signals("train")
        samples = [self.sample(j, split) for j in range(self.task.location_count + 1)]
        local = getattr(self.task, "local", False)
        estimates = [
            difference.estimate(tuple(centre), local)
            for difference, centre in zip(
                mean_differences(self.task, samples), self.locations, strict=True
            )
        ]
        return torch.stack(estimates).to(self.task.device)

    def typical_image(self) -> Tensor:
        """An image to take from the others, so that float32 sums keep their detail."""
        if self._exact or self.source != "images":
            return (self._exact or self._moments(0))[0][0]
        return self.sample(0, None).first

    @functools.cached_property
    def locations(self) -> np.ndarray:
        """Each signal's centre: as the task says, or else where its training images show it."""
        if self.task.locations is not None:
            return np.asarray(self.task.locations, float)
        axes = len(self.task.spacing)
        if self._signals is not None and self._signals.flatten(1).any(1).all():
            return np.array([centroid(each.detach() ** 2, axes, True) for each in self._signals])
        samples = [self.sample(j, "train") for j in range(self.task.location_count + 1)]
        a, *others = (x.some_deviations().square().mean(0).double() + 1e-30 for x in samples)
        changes = (
            (x.mean - samples[0].mean) ** 2 / (a + b) + ((a - b) / (a + b)) ** 2
            for x, b in zip(samples[1:], others, strict=True)
        )
        # Processing may mirror a simulated signal into its padding.
        only_peak = isinstance(self.task, SimulatedTask)
        return np.array([centroid(change, axes, only_peak) for change in changes])

    @functools.cached_property
    def footprints(self) -> Tensor:
        if (known := self.task.footprints()) is not None:
            return known.detach()
        size, spacing = self.task.size, self.task.spacing
        each = (offsets(size, at, spacing).norm(dim=0).expand(size) for at in self.locations)
        radii = torch.stack([*each])
        return torch.exp(-0.5 * (radii / (FOOTPRINT_WIDTH * max(size))) ** 2).to(self.task.device)

    def channel_outputs(
        self, sets: Sequence[tuple[int, Tensor]], planes: Sequence[int] = (0,)
    ) -> list[ChannelOutputs]:
        """For each location and flat channels [L, pixels]. So few moments need no shrinkage.

        Channels that span one plane of the image are applied to each of some `planes` in turn.
        """
        count = math.prod(self.task.size) // sets[0][1].shape[1]
        if self._exact or self.source != "images":
            moments, chosen = self._exact or self._moments(0), torch.eye(count)[[*planes]].double()
            return [
                self._from_operators(moments, j, torch.kron(chosen, x.contiguous()))
                for j, x in sets
            ]
        channels, sizes = torch.cat([x.float() for _, x in sets]), [len(x) for _, x in sets]

        def apart(outputs: Tensor) -> list[Tensor]:
            kept = outputs.unflatten(1, (count, -1))[:, [*planes]]
            return [each.flatten(1) for each in kept.split(sizes, 2)]

        outputs = functools.cache(lambda j: apart(self.sample(j, None).project(channels)))
        known = None
        if self._signals is not None:
            known = apart(projected(self._signals.cpu(), channels.double()))
        return [
            _from_outputs(outputs(0)[n], outputs(at + 1)[n], known[n][at] if known else None)
            for n, (at, _) in enumerate(sets)
        ]

    def _from_operators(self, moments: Moments, location: int, channels: Tensor) -> ChannelOutputs:
        means, covariances = moments
        pooled = 0.5 * (covariances[0] + covariances[location + 1])
        product = pooled @ channels.view(-1, *self.task.size).to(self.task.device)
        absent, present = means[[0, location + 1]].flatten(1).cpu() @ channels.T
        return ChannelOutputs(absent, present - absent, channels @ product.flatten(1).T.cpu())

    def _sample(self, label: int, split: Split | None) -> Sample:
        """The classes share the budget of images, and validation has a third as many."""
        if split is None and not self.task.finite:
            return self.sample(label, "train")
        count = max(64, self._count // (self.task.location_count + 1))
        count = {"train": count, "validation": count // 3, None: 2**62}[split]
        return self.task.class_sample(label, split, count, self._seed)

    @functools.cached_property
    def _backgrounds(self) -> Sample:
        task = self.task
        assert isinstance(task, SimulatedTask)
        stream = Stream(self._seed, "covariance", device=task.device)
        backgrounds = task.background.examples(task.grid, self._count, stream).detach()
        return Sample(backgrounds, channels=task.has_channels)

    def _moments(self, shrinkage: float, split: Split | None = "train") -> Moments:
        if self.source == "images":
            samples = [self.sample(j, split) for j in range(self.task.location_count + 1)]
            targets = self._linearised[1] if self._linearised else [x.spectrum for x in samples]
            pairs = zip(samples, targets, strict=True)
            shrunk = [(1 - shrinkage) * own + shrinkage * target for own, target in pairs]
            return torch.stack([x.mean for x in samples]), shrunk
        moments = self._exact or self._linearised
        if self.source == "samples":
            assert isinstance(self.task, SimulatedTask)
            moments = self.task.moments(
                (self._backgrounds.mean, self._backgrounds.shrunk(shrinkage))
            )
        assert moments
        return moments

    @functools.cached_property
    @torch.no_grad()
    def _drawn_spectrum(self) -> Spectrum:
        task, mean = self.task, (self._linearised or self._moments(0))[0][0]
        count = max(32, min(SPECTRUM_IMAGES, 2**22 // mean.numel()))
        stream = Stream(self._seed, "spectrum", device=task.device)
        deviations = task.cases(0 * task.labels(0, count), stream).images - mean
        return Spectrum.estimate(deviations, count, directions=False, channels=task.has_channels)

    @functools.cached_property
    def _linearised(self) -> Moments | None:
        needed = isinstance(self.task, SimulatedTask) and not (self._exact or self._source)
        return self.task.moments(exact=False) if needed else None  # type: ignore[call-arg]

    @functools.cached_property
    def _unsampled(self) -> ClassStatistics:
        return self._assembled(self._linearised or self._moments(0), None, sampled=False)

    @torch.no_grad()
    def _linearisation_holds(self) -> bool:
        """What the linearisation leaves out can only add variance. So if its templates do as well
        on validation images as it predicts, no others can do better."""
        if not self._linearised:
            return False
        templates, predicted = self._unsampled.hotelling()
        seen, count = self._validation_snr(templates), len(self.sample(0, "validation"))
        error = 3 / math.sqrt(2 * count * len(templates)) + LINEARISATION_SLACK
        return bool(((seen / predicted).nan_to_num(1).mean() - 1).abs() < error)

    def _validation_snr(self, templates: Tensor) -> Tensor:
        """All classes have the same random numbers, so the shifts are nearly free of noise."""
        absent, *present = (self.sample(j, "validation") for j in range(len(templates) + 1))
        shifts = dot(templates, torch.stack([x.mean - absent.mean for x in present])).flatten()
        pooled = [absent, *present] if len(present) == 1 else [absent]
        return (
            shifts / torch.stack([x.variances(templates.flatten(1)) for x in pooled]).mean(0).sqrt()
        )

    @torch.no_grad()
    def _last_gain(self) -> float:
        """The share of the SNR that the second half of the samples added. As much may remain."""
        half = copy.copy(self)
        half.sample = functools.cache(lambda label, split: self.sample(label, split).first_half())
        half.signals = functools.cache(half._estimate_signals)
        both = self.statistics, half.shrunk(self._best[0])
        whole, part = (self._validation_snr(x.hotelling()[0]).nan_to_num().mean() for x in both)
        return round((1 - part / whole).nan_to_num(0, 0, 0).item(), 4)

    @functools.cached_property
    def _best(self) -> tuple[float, ClassStatistics]:
        """The shrinkage whose Hotelling templates do best on the validation images."""
        if self.source in ("exact", "linearised"):
            return 0.0, self._unsampled
        least = max(MIN_TO_VALIDATE[0], MIN_TO_VALIDATE[1] * math.prod(self.task.size))
        if self.task.finite and len(self.sample(0, None)) < least:
            return 1.0, self._borne_out(self.shrunk(1, None), None)[0]
        absent, best = self.sample(0, "validation"), None
        for shrinkage in SHRINKAGES:
            _, templates, shifts = self._borne_out(self.shrunk(shrinkage), "train")
            outputs = absent.outputs(templates)
            snrs = shifts / outputs.std(0)
            if self.source == "images" and not self.task.finite:
                snrs = self._validation_snr(templates.view(-1, *self.task.size))
            snr = snrs.nan_to_num().mean().item()
            if best and snr < best[0]:
                break  # less shrinkage would be worse still, and slower to solve
            alike = torch.cosine_similarity(outputs, best[2], 0).square().mean() if best else 1
            luck = math.sqrt(max(0, 1 - alike) * absent.design_effect / outputs.numel())
            if not best or snr > best[0] * (1 + luck):
                best = snr, shrinkage, outputs
        assert best
        return best[1], self._borne_out(self.shrunk(best[1], None), None)[0]

    def _borne_out(
        self, statistics: ClassStatistics, split: Split | None
    ) -> tuple[ClassStatistics, Tensor, Tensor]:
        """The statistics with no more signal than the images show, their flat templates, and the
        shifts of those. A fitted shape can claim much where the images have no noise and no signal
        either, as after upsampling."""
        templates = statistics.hotelling()[0].flatten(1)
        claimed = (templates * statistics.signals.flatten(1)).sum(1)
        if self.source != "images":
            return statistics, templates, claimed
        absent, *present = (self.sample(j, split) for j in range(len(templates) + 1))
        seen = (templates * torch.stack([x.mean - absent.mean for x in present]).flatten(1)).sum(1)
        shares = torch.tensor([1 / len(absent) + 1 / len(x) for x in present]).to(claimed)
        errors = (absent.variances(templates) * absent.design_effect * shares).sqrt()
        shifts = torch.where(claimed > seen + 2 * errors, seen.maximum(errors), claimed)
        factors = (shifts / claimed).nan_to_num(1).view(-1, *[1] * len(self.task.size))
        signals = factors * statistics.signals
        return dataclasses.replace(statistics, signals=signals), templates, shifts


def mean_differences(task: Task, samples: Sequence[Sample]) -> Iterator[MeanDifference]:
    """The mean of each class with a signal less that of the first, with its noise."""
    absent, spectrum_in = samples[0], functools.cache(functools.partial(pooled_spectrum, samples))

    def noise_in(present: Sample, frame: Frame | None) -> tuple[Spectrum, float]:
        raw, noise = (present.mean - absent.mean).cpu(), spectrum_in(frame).cpu()
        raw = frame.of(raw) if frame else raw
        noise = noise.floored(variance_floor(noise.power, raw**2))

        def squares(images: Tensor) -> Tensor:
            return noise.whiten(noise.coefficients(images)).square()

        if not task.finite:  # drawn with the same random numbers, so that much of the noise cancels
            paired = present.some_deviations(frame=frame) - absent.some_deviations(frame=frame)
            return noise, max(1e-9, squares(paired.cpu().double()).mean().item()) / len(absent)
        variance = absent.design_effect * (1 / len(absent) + 1 / len(present))
        if getattr(task, "local", False):
            # Most coefficients of a local signal are noise, so their median checks the model.
            seen = squares(raw[None]).median().item() / MEDIAN_SQUARE
            variance = max(variance, min(seen, 5 * variance))
            variance *= 1 + 10 / (len(absent) + len(present))  # the spectrum is itself uncertain
        return noise, variance

    for present in samples[1:]:
        own = functools.cache(functools.partial(noise_in, present))
        yield MeanDifference(
            (present.mean - absent.mean).cpu(), own, task.spacing, getattr(task, "diameter", None)
        )


def _from_outputs(absent: Tensor, present: Tensor, shift: Tensor | None) -> ChannelOutputs:
    """A known shift leaves one mean to estimate, from both classes."""
    freedom = len(absent) + len(present) - (2 if shift is None else 1)
    shift = present.mean(0) - absent.mean(0) if shift is None else shift
    joined = torch.cat([absent, present - shift])
    deviations = joined - joined.mean(0)
    covariance = deviations.T @ deviations / freedom
    # With few images it is nearly singular, and its inverse would be mostly noise.
    shrinkage = max(0, 1 - freedom / (2 * len(covariance)))
    return ChannelOutputs(
        joined.mean(0), shift, covariance.lerp(covariance.diag().diag(), shrinkage)
    )


def _fused(covariance: Covariance) -> Covariance:
    """Circulant terms add up to one, which takes one pair of FFTs."""
    circulant = any(isinstance(term, Circulant) for term in covariance.terms())
    return (solvable(covariance) if circulant else None) or covariance
