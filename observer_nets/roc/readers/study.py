"""What a reader study shows about readers and cases in general."""

import dataclasses
import functools
import itertools
import math
from collections.abc import Collection, Mapping, Sequence
from typing import Literal, NamedTuple, get_args

import numpy as np
from scipy.special import chdtrc, fdtrc

from data_gen.errors import InputError, require
from observer_nets.roc.differences import Difference
from observer_nets.roc.estimates import NOTHING, Estimate, Statistic
from observer_nets.roc.marks import Marks
from observer_nets.roc.readers.covariances import resampled
from observer_nets.roc.readers.design import Design
from observer_nets.roc.readers.figures import Reading, figure_of
from observer_nets.roc.readers.scales import on_one_scale
from observer_nets.roc.readers.u_statistics import UStatistics
from observer_nets.roc.sampling import Component, worth

ReaderMethod = Literal["jackknife", "delong", "unbiased", "u-statistic"]
Fixed = Literal["readers", "cases"]
Signs = dict[int, int]  # a modality's figure or a difference: the sign of each modality in it
CONVENTIONS: dict[str, ReaderMethod] = {"hillis": "jackknife", "imrmc": "u-statistic"}
NORMAL_ABOVE = 50  # degrees of freedom, in iMRMC
FEW = 2.9  # degrees of freedom between readers: under four of equal weight
ROUNDING = 1e-15  # of a variance that is a difference of two moments


class Parts(NamedTuple):
    """The variance of a figure or a difference, in the terms of Obuchowski and Rockette."""

    readers: float  # from the spread of the readers' figures
    freedom: float  # of that spread
    shared: float  # the covariance of two readers, from their cases. An estimate may be negative
    cases: float  # the whole variance over cases, for just these readers
    size: int  # how many readers

    @property
    def one_reader(self) -> float:
        """The variance over cases, for a single reader."""
        return self.size * self.cases - (self.size - 1) * self.shared


class FTest(NamedTuple):
    f: float
    df: tuple[float, float]
    p: float


class ReaderStudy:
    """Modalities compared over readers and cases, by the method of Obuchowski, Rockette and Hillis
    or by U-statistics. A modality with one reader, such as an algorithm, stands for itself.

    Args:
        readings: `Ratings` or `Marks`, by modality and reader. Unless all hold the same cases in
            one order, each names them by `case`.
        figure: Such as "auc", "alroc", "wafroc" or "cpm"; by default AUC, or wAFROC for marks.
        method: "jackknife", "delong", "unbiased" or "u-statistic". The default is the last for an
            evenly split or nested design, if the figure allows it, and else the first.
        fixed: "readers" or "cases", for a finding about just those.
        convention: "imrmc" takes U-statistics as they come, with whole degrees of freedom, and the
            normal law above 50. "hillis" drops our caution with under four readers.
        fpf, threshold, rates: For the figures that need one. The threshold is on the readers'
            scale: an algorithm uses that scale too, or gives its decisions as 0 and 1.
        algorithms: The modalities whose readers are independent trainings of an algorithm.

    Example:
        >>> truth, noise = np.arange(200) % 2, np.random.default_rng(0).normal(size=(2, 5, 200))
        >>> study = roc.ReaderStudy({
        ...     (name, str(reader)): roc.Ratings.of(truth, noise[at, reader] + shift * truth)
        ...     for at, (name, shift) in enumerate({"new": 1.6, "old": 1}.items())
        ...     for reader in range(5)
        ... })
        >>> study.design.description, study.difference("new", "old").p < 0.05
        ('fully crossed', True)
    """

    def __init__(
        self,
        readings: Mapping[tuple[str, str], Reading],
        figure: str | None = None,
        method: ReaderMethod | None = None,
        fixed: Fixed | None = None,
        convention: Literal["hillis", "imrmc"] | None = None,
        fpf: float | None = None,
        threshold: float | None = None,
        rates: Sequence[float] | None = None,
        algorithms: Collection[str] = (),
    ) -> None:
        kinds = {type(reading) for reading in readings.values()}
        require(len(kinds) == 1 and kinds < {*get_args(Reading)}, "readings", "of one kind", kinds)
        require(method in (None, *get_args(ReaderMethod)), "method", METHODS, method)
        require(fixed in (None, *get_args(Fixed)), "fixed", "readers or cases", fixed)
        require(convention in (None, *CONVENTIONS), "convention", "hillis or imrmc", convention)
        if threshold is not None:
            readings = on_one_scale(readings, algorithms, threshold)
        self.design = design = Design(readings, algorithms)
        self.readings = [readings[key] for key in design.keys]
        if marked := kinds == {Marks}:
            figure = figure or ("wafroc" if np.count_nonzero(~design.present) > 1 else "wafroc1")
        self.figure = figure_of(figure or "auc", marked, fpf, threshold, rates)
        if design.alone.all() and fixed == "cases":
            raise InputError("`fixed=` cases leaves nothing random, with one reader a modality")
        self.fixed = "readers" if design.alone.all() else fixed
        self.convention = convention
        self.method = self._chosen(method or CONVENTIONS.get(convention or ""), fixed)

        self.estimates = [self._estimate(index) for index in range(len(design.keys))]
        self.values = np.array([estimate.value for estimate in self.estimates])
        self.moments: UStatistics | None = None
        sizes = np.ones(len(self.values))
        if self.figure.pairs and self.method in ("unbiased", "u-statistic"):
            moments = UStatistics(design, [*map(self.figure.pairs, self.readings)])
            if self.method == "u-statistic":
                self.moments, sizes = moments, moments.pairs
        if self.method == "unbiased":
            self.covariance = moments.covariance()
        else:
            self.covariance = resampled(design, self.estimates, self.method == "jackknife")
        self.shares = sizes / np.bincount(design.modality, sizes)[design.modality]
        self.means = np.bincount(design.modality, self.shares * self.values)

    def modality(self, name: str) -> Statistic:
        """A modality's figure, averaged over its readers."""
        index = self.index(name)
        if self.design.counts[index] == 1:
            return self.reading(name, *self.design.readers[name])
        return self._mean(index, bounded=not self._error({index: 1}).variance)

    def difference(self, a: str, b: str) -> Difference:
        """The difference a − b of two modalities' figures."""
        first, second = self.index(a), self.index(b)
        require(first != second, "b", "another modality", b)
        error = self._error({first: 1, second: -1})
        one, other = (self._mean(index, bounded=not error.variance) for index in (first, second))
        return Difference(one.value - other.value, (), (error,), a=one, b=other)

    def reading(self, modality: str, reader: str) -> Statistic:
        """One reader's figure, with its error over cases."""
        estimate = self.estimates[at := self.design.keys.index((modality, reader))]
        variance = self.covariance[at, at]
        if self.moments and self.design.alone[at]:
            variance = self.moments.variance({self.index(modality): 1})
        error = Component(max(variance, 0), estimate.freedom)
        return dataclasses.replace(estimate, samples=(), training=(error,))

    def by_reader(self, a: str, b: str) -> dict[str, Difference]:
        """The difference a − b for each reader of both; or for each against an algorithm."""
        found, keys = {}, self.design.keys
        for first, second in itertools.product(self.design.readers[a], self.design.readers[b]):
            i, j = keys.index((a, first)), keys.index((b, second))
            if first == second or self.design.alone[[i, j]].any():
                one, other, both = self.reading(a, first), self.reading(b, second), self.covariance
                variance = max(both[i, i] + both[j, j] - 2 * both[i, j], 0)
                error = Component(variance, min(one.freedom, other.freedom))
                gap = Difference(one.value - other.value, (), (error,), a=one, b=other)
                found[second if self.design.alone[i] else first] = gap
        return found

    def readings_of(self, modality: str) -> list[Reading]:
        return [
            self.readings[at] for at in np.flatnonzero(self.design.modality == self.index(modality))
        ]

    def test(self) -> FTest | None:
        """Whether all modalities are alike. With fixed readers, f times df[0] is Hillis's χ²."""
        if not (gaps := [self.difference(*two) for two in self.pairs]):
            return None
        count = len(self.design.modalities)
        variances = np.zeros((count, count))
        variances[np.triu_indices(count, 1)] = [gap.se**2 for gap in gaps]
        if not variances.any():
            return FTest(
                math.nan, (count - 1, math.nan), min(1, len(gaps) * min(x.p for x in gaps))
            )
        # Box's correction for unequal variances. It changes nothing if they are pooled.
        centring = np.eye(count) - 1 / count
        spread = centring @ (variances + variances.T) @ centring
        above = round(float(spread.trace() ** 2 / np.square(spread).sum()), 9)
        f = sum(gap.value**2 for gap in gaps) / variances.sum()
        below = min(gap.freedom for gap in gaps)
        p = fdtrc(above, below, f) if below < math.inf else chdtrc(above, above * f)
        return FTest(float(f), (above, below), float(p))

    @property
    def pairs(self) -> list[tuple[str, str]]:
        return list(itertools.combinations(self.design.modalities, 2))

    def index(self, modality: str) -> int:
        names = self.design.modalities
        require(modality in names, "modality", f"one of {', '.join(names)}", modality)
        return names.index(modality)

    def parts(self, signs: Signs) -> Parts:
        """Where the same readers read several modalities, all their differences share one error."""
        panel = sorted(set(self.design.modality[self.design.panel].tolist()))
        if (
            len(signs) == 1
            or self.moments
            or not (self.design.same_readers and {*signs} <= {*panel})
        ):
            return self._parts(signs)
        each = [self._parts({a: 1, b: -1}) for a, b in itertools.combinations(panel, 2)]
        readers, freedom, shared, cases, _ = np.array(each).mean(axis=0).tolist()
        return Parts(readers, freedom * (len(panel) - 1), shared, cases, each[0].size)

    def is_replaced(self, signs: Signs) -> bool:
        """Whether the unbiased variance is too small to be believed, and so is not used."""
        if not self.moments:
            return False
        unbiased = self.moments.variance(signs)
        if self.convention == "imrmc":
            return unbiased < -ROUNDING
        return unbiased + ROUNDING < self._parts(signs).readers

    def _parts(self, signs: Signs) -> Parts:
        design = self.design
        sign = np.array([signs.get(index, 0) for index in range(len(design.counts))])
        weight, sampled = sign[design.modality] * self.shares, ~design.alone
        squares = np.bincount(design.modality, self.shares**2)
        # The deviations of a sample are smaller than those from the true mean.
        room = np.where(design.counts > 1, 1 - squares, 1)
        deviations = (
            weight * (self.values - self.means[design.modality]) / np.sqrt(room[design.modality])
        )
        own = np.square(np.bincount(design.reader, deviations))
        kinds = np.bincount(design.reader, np.sign(weight) * (1 + (weight > 0) * 2) * sampled)
        # Readers of both modalities, and of either alone, are separate samples.
        samples, sizes = (
            [kinds == x for x in np.unique(kinds[kinds != 0])],
            np.bincount(design.reader, abs(weight)),
        )
        doubt = sum(own[x].sum() ** 2 / max(1, worth(sizes[x]) - 1) for x in samples)
        count = min((design.counts[x] for x in signs if design.counts[x] > 1), default=1)
        freedom = own.sum() ** 2 / doubt if doubt else max(1, count - 1)
        shared = sum(signs[a] * signs[b] * self._between[a, b] for a in signs for b in signs)
        cases = weight @ self.covariance @ weight
        return Parts(float(own.sum()), float(freedom), float(shared), float(cases), int(count))

    @functools.cached_property
    def _between(self) -> np.ndarray:
        """For each two modalities, the mean covariance of two readers: Cov2 or Cov3."""
        design = self.design
        weight = (design.modality[:, None] == np.arange(len(design.counts))) * self.shares[:, None]
        apart = ~design.same_reader | design.alone
        return weight.T @ (self.covariance * apart) @ weight / (weight.T @ apart @ weight)

    def _error(self, signs: Signs) -> Component:
        readers, freedom, shared, cases, count = self.parts(signs)
        if self.moments and not self.is_replaced(signs):
            variance = self.moments.variance(signs)
            few = freedom < FEW and count > 1 and not self.convention
            most = self.freedom(readers, freedom, variance - readers) if few else math.inf
            freedom = min(self.moments.freedom(signs, variance), most)
        elif self.fixed == "readers" or count == 1:
            variance, freedom = cases + (1 - 1 / count) * max(-shared, 0), math.inf
        elif self.fixed == "cases":
            variance = readers
        else:
            variance = readers + max(shared, 0)
            freedom = self.freedom(readers, freedom, shared)
        if self.convention == "imrmc":
            freedom = math.floor(freedom) if freedom < NORMAL_ABOVE + 1 else math.inf
        return Component(float(variance) if variance > ROUNDING else 0.0, float(freedom))

    def freedom(self, readers: float, freedom: float, shared: float) -> float:
        """Hillis's. Three readers who agree by chance would get so many that equal modalities
        differ in over 8% of trials, so their spread counts twice, and that of two four times."""
        if freedom < FEW and self.convention != "hillis":
            readers *= 4 / freedom
        return freedom * (1 + max(shared, 0) / readers) ** 2 if readers > NOTHING**2 else math.inf

    def _mean(self, index: int, bounded: bool) -> Statistic:
        """If `bounded`, its interval is like one reading's, which holds with no spread too."""
        mean, own = float(self.means[index]), np.flatnonzero(self.design.modality == index)
        error = self._error({index: 1})
        fewest = min((self.estimates[at] for at in own), key=lambda x: getattr(x, "trials", 0))
        if bounded and isinstance(fewest, Estimate):
            return dataclasses.replace(fewest, value=mean, samples=(), training=(error,))
        return Statistic(mean, (), (error,))

    def _estimate(self, index: int) -> Statistic:
        who = "reader {1!r} in {0!r}".format(*self.design.keys[index])
        try:
            reading = dataclasses.replace(self.readings[index], case=self.design.places[index])
            estimate = self.figure.estimate(reading)
        except InputError as error:
            raise InputError(f"{self.figure.name} of {who}: {error}") from None
        if not all(sample.freedom for sample in estimate.samples):
            raise InputError(
                f"{who} has under five cases without a signal above the threshold: raise `fpf=`"
            )
        return estimate

    def _chosen(self, method: ReaderMethod | None, fixed: Fixed | None) -> ReaderMethod:
        obstacle = None
        if not self.figure.pairs:
            obstacle = f"{self.figure.name} is not a mean over pairs of cases"
        elif self.design.group is not None:
            obstacle = "some cases are related"
        elif not isinstance(self.readings[0], Marks) and any(
            getattr(x, key) is not None for x in self.readings for key in ("weight", "fold")
        ):
            obstacle = "some cases are weighted, or were scored by cross-validation"
        if method is None:
            plain = obstacle or self.fixed or self.design.nearly_crossed or not self.design.even
            return "jackknife" if plain else "u-statistic"
        if obstacle and method in ("unbiased", "u-statistic"):
            raise InputError(f"`method=` {method} does not apply, since {obstacle}: use jackknife")
        if method == "u-statistic" and fixed:
            raise InputError("`method=` u-statistic takes nothing as fixed: use unbiased")
        if self.convention and (self.convention == "imrmc") != (method == "u-statistic"):
            raise InputError(f"`convention=` {self.convention} does not go with `method=` {method}")
        return method


METHODS = "jackknife, delong, unbiased or u-statistic"
