"""What an optimiser may change: numbers within bounds, or a subset of lines or views."""

import itertools
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from data_gen import InputError, SimulatedTask
from data_gen.errors import require
from data_gen.settings import PIXEL_MM, in_pixels
from data_gen.ties import looked_up

LOG_FROM = 8  # the ratio of two bounds, from which a setting is searched on a log scale
MAX_SETTINGS = 8
Changes = dict[str, Any]


class Range(NamedTuple):
    key: str
    low: float
    high: float
    whole: bool

    def at(self, share: float) -> float:
        share = min(1, max(0, share))
        value = self.low + share * (self.high - self.low)
        if 0 < LOG_FROM * self.low <= self.high:
            value = self.low * (self.high / self.low) ** share
        value = min(self.high, max(self.low, float(f"{value:.9g}")))
        return round(value) if self.whole else value

    def slope(self, share: float) -> float:
        if 0 < LOG_FROM * self.low <= self.high:
            return self.at(share) * math.log(self.high / self.low)
        return self.high - self.low


class Box(tuple[Range, ...]):
    """Settings within bounds, as points of the unit cube."""

    @classmethod
    def of(cls, task: SimulatedTask, vary: Mapping[str, Any]) -> "Box":
        require(0 < len(vary) <= MAX_SETTINGS, "vary", f"1 to {MAX_SETTINGS} settings", vary)
        values, ranges = task.settings.model_dump(), []
        for key, bounds in vary.items():
            if key in task.settings.ties:
                raise InputError(f"`vary=`: {key} is tied, so it cannot also be varied")
            token = PIXEL_MM.set(task.settings.pixel_mm)
            try:
                low, high = (float(in_pixels(each)) for each in bounds)
            except (TypeError, ValueError):
                low = high = math.nan
            finally:
                PIXEL_MM.reset(token)
            if not -math.inf < low < high < math.inf:
                raise InputError(f"`vary=`: {key} needs finite bounds, the lower first")
            ranges.append(Range(key, low, high, type(looked_up(values, key)) is int))
        return cls(ranges)

    def at(self, point: Any) -> Changes:
        return {each.key: each.at(float(x)) for each, x in zip(self, point, strict=True)}

    def corners(self) -> list[Changes]:
        return [self.at(point) for point in itertools.product((0, 1), repeat=len(self))]

    def on_bounds(self, changes: Changes) -> dict[str, str]:
        ends = {"lower": (-math.inf, 0.005), "upper": (0.995, math.inf)}
        return {
            each.key: name
            for each in self
            for name, (a, b) in ends.items()
            if each.at(a) <= changes[each.key] <= each.at(b)
        }


class Subset(NamedTuple):
    """`count` of the numbers below `total`."""

    key: str
    count: int  # type: ignore[assignment]
    total: int
    also: Changes  # what else must change, for the subset to be used

    @classmethod
    def of(cls, task: SimulatedTask, key: str, count: Any) -> "Subset":
        acquisition: Any = task.settings.acquisition
        kind, name = getattr(acquisition, "kind", None), key.removeprefix("acquisition.")
        if (kind, name) == ("mri", "lines"):
            unset = dict.fromkeys(("acquisition.acceleration", "acquisition.centre_fraction"))
            key, total, also = "acquisition.lines", task.settings.size[0], unset
        elif kind == "ct" and name in ("views", "subset"):
            key, total, also = "acquisition.subset", acquisition.views, {}
        else:
            raise InputError("`choose=` is for the `lines` of mri, or the `views` of ct")
        require(type(count) is int and 0 < count < total, "choose", f"1 to {total - 1}", count)
        return cls(key, count, total, also)

    def at(self, members: Any) -> Changes:
        return {**self.also, self.key: sorted(map(int, members))}

    def usual(self) -> list[frozenset[int]]:
        """Equal spacing, and the numbers nearest to 0 around the circle."""
        spaced = np.arange(self.count) * self.total // self.count
        nearest = (np.arange(self.count) - self.count // 2) % self.total
        return [frozenset(each.tolist()) for each in (spaced, nearest)]
