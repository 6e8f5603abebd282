"""Signals that are known only statistically: by random settings, a function, or stored lesions."""

import functools
import math
from collections.abc import Iterator, Mapping
from typing import Any, Literal

import numpy as np
import torch
from pydantic import model_serializer
from torch import Tensor

from data_gen.backgrounds.base import Background
from data_gen.errors import InputError
from data_gen.grid import Grid
from data_gen.io.source import FileSource
from data_gen.plugins import UserFunction
from data_gen.settings import LAWS, Number, in_pixels, kinds, validate
from data_gen.signals import Location, Signal, SignalModel
from data_gen.streams import Stream
from data_gen.task import Split
from data_gen.variants import Variants

VARIANTS, FEWEST_VARIANTS = 256, 32
PIXELS_RENDERED = 2**26  # in all of them
MIN_LESIONS = 20
SHARES = {"train": (0.0, 0.7), "validation": (0.7, 0.8), "test": (0.8, 1.0)}
Path = tuple[str | int, ...]


def variant_count(grid: Grid, locations: int) -> int:
    fitting = PIXELS_RENDERED // (math.prod(grid.size) * locations)
    return min(VARIANTS, max(FEWEST_VARIANTS, 2 ** (fitting.bit_length() - 1)))


class RandomSettings(SignalModel):
    """A signal, some of whose numbers are {uniform: [low, high]} or {normal: [mean, sd]}.

    They take a finite set of equally likely values, so that the ideal observer is a finite sum.
    """

    values: Any
    laws: Any  # each path within the values, with its law's name and two numbers

    @classmethod
    def found_in(cls, values: Any) -> "RandomSettings | None":
        if not isinstance(values, Mapping) or not (given := dict(_laws(values, ()))):
            return None
        fixed, laws = _as_lists(values), []
        for path, law in given.items():
            (name, numbers), *others = law.items()
            key = ".".join(map(str, path))
            if others or not isinstance(numbers, list | tuple) or len(numbers) != 2:
                raise ValueError(f"{key}: give {{uniform: [low, high]}} or {{normal: [mean, sd]}}")
            _put(fixed, path, numbers[0])
            a, b = map(in_pixels, numbers)
            if {type(a), type(b)} - {int, float} or not math.inf > b > (
                a if name == "uniform" else 0
            ):
                raise ValueError(f"{key}: needs numbers, with low below high, or an sd above 0")
            laws.append((path, name, a, b))
        if str(fixed.get("kind")) not in ("gaussian", "disc", "elliptical", "files"):
            raise ValueError(
                "random numbers are for the kinds gaussian, disc, elliptical and files"
            )
        return cls(values=kinds(SignalModel)[fixed["kind"]].model_validate(fixed), laws=tuple(laws))

    @model_serializer
    def _as_written(self) -> dict[str, Any]:
        values = _as_lists(self.values.model_dump())
        for path, name, *numbers in self.laws:
            _put(values, path, {name: numbers})
        return values

    @property
    def names(self) -> list[str]:
        return [".".join(map(str, path)) for path, *_ in self.laws]

    def place(
        self, grid: Grid, locations: tuple[Location, ...], background: Background
    ) -> list[Signal]:
        count = variant_count(grid, len(locations))
        levels = torch.quasirandom.SobolEngine(len(self.laws)).draw(count, dtype=torch.float64)
        table, images = levels.T + 0.5 / count, []
        for row, (_, name, a, b) in zip(table, self.laws, strict=True):
            row.copy_(a + (b - a) * row if name == "uniform" else a + b * torch.special.ndtri(row))
        for numbers in table.T.tolist():
            values = _as_lists(self.values.model_dump())
            for (path, *_), number in zip(self.laws, numbers, strict=True):
                _put(values, path, number)
            try:
                signals = validate(type(self.values), values).on(grid, locations, background)
            except InputError as error:
                raise InputError(
                    f"signal: one of its random values is not valid: {error}"
                ) from None
            images.append(torch.stack([signal.mean.float() for signal in signals]))
        named = dict(zip(self.names, table.to(grid.device), strict=True))
        return [Signal.of(Variants.of(x, named), grid.size) for x in torch.stack(images, 1)]


class FunctionSignal(UserFunction, SignalModel):
    """f(count, size, generator) gives patches after imaging, whose pixel [n // 2] is the centre."""

    kind: Literal["function"] = "function"

    def place(
        self, grid: Grid, locations: tuple[Location, ...], background: Background
    ) -> list[Signal]:
        def draw(count: int, stream: Stream, shape: Any = None) -> Tensor:
            return self.call((count, grid.size, stream.numpy()), stream, count, shape)

        count = variant_count(grid, len(locations))
        examples, again = (draw(count, Stream("examples", n, device=grid.device)) for n in (0, 1))
        if examples.equal(again) and not examples.eq(examples[0]).all():
            raise InputError("signal: it repeats its random numbers. Draw from its generator")
        source = functools.partial(draw, shape=examples.shape[1:])
        return _centred(examples, source, grid, locations)


class StoredLesions(FileSource, SignalModel):
    """Patches after imaging, of which each case gets one. No two splits share any."""

    kind: Literal["lesions"] = "lesions"
    amplitude: Number = 1.0

    def rows(self, split: Split) -> np.ndarray:
        if (count := len(self.open())) < MIN_LESIONS:
            raise InputError(f"{self.path} holds {count} lesions, and {MIN_LESIONS} are needed")
        return np.arange(*(round(share * count) for share in SHARES[split]))

    def place(
        self, grid: Grid, locations: tuple[Location, ...], background: Background
    ) -> list[Signal]:
        rows = self.rows("train")
        examples = self.patches(rows[:: -(-len(rows) // variant_count(grid, len(locations)))])
        return _centred(examples.to(grid.device), None, grid, locations)

    def patches(self, rows: np.ndarray) -> Tensor:
        return self.amplitude * self.open()[rows]


def _centred(examples: Tensor, source: Any, grid: Grid, locations: Any) -> list[Signal]:
    if examples.ndim - 1 != len(grid.size) or any(x != int(x) for at in locations for x in at):
        raise InputError(
            f"signal: patches need {len(grid.size)} axes, and locations at whole pixels (got "
            f"patches of {list(examples.shape[1:])})"
        )
    sides = examples.shape[1:]
    corners = (tuple(int(x) - n // 2 for x, n in zip(at, sides, strict=True)) for at in locations)
    return [
        Signal.of(Variants(examples, corner, {}, source, False), grid.size) for corner in corners
    ]


def _laws(value: Any, path: Path) -> Iterator[tuple[Path, Mapping[str, Any]]]:
    if isinstance(value, Mapping) and value.keys() & LAWS:
        yield path, value
    elif isinstance(value, Mapping | list | tuple):
        for key, each in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from () if key == "options" else _laws(each, (*path, key))


def _put(values: Any, path: Path, value: Any) -> None:
    functools.reduce(lambda inner, key: inner[key], path[:-1], values)[path[-1]] = value


def _as_lists(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _as_lists(each) for key, each in value.items()}
    return [*map(_as_lists, value)] if isinstance(value, list | tuple) else value
