"""The options of an evaluation, for Python and the command line alike."""

import dataclasses
import math
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from numbers import Integral, Real
from typing import Any, get_args

import numpy as np

from data_gen.errors import InputError, require
from data_gen.io.table_sources import is_frame
from observer_nets import roc

DEFAULT_CASES = 10_000
# For each option: its type, a test of its value, and what to say if either fails.
RULES: dict[str, tuple[Any, Callable[[Any], bool], str]] = {
    "cases": (Integral, lambda x: x > 0, "a whole number above 0"),
    "test_seed": (Integral, lambda x: True, "a whole number"),
    "tolerance": (Real, lambda x: 0 <= x < math.inf, "a distance of 0 or more"),
    "mcmc_rounds": (Integral, lambda x: 1 <= x <= 20, "from 1 to 20"),
    "level": (Real, lambda x: 0.5 < x < 1, "between 0.5 and 1"),
    "interval": (str, get_args(roc.Method).__contains__, "adjusted, logit or wald"),
    "alternative": (str, get_args(roc.Alternative).__contains__, "two-sided, greater or less"),
    "fpf": (Real, lambda x: 0 < x <= 1, "above 0 and at most 1"),
    "fit": (str, lambda x: x == "proper-binormal", "proper-binormal"),
    "precision": (Real, lambda x: 1e-9 < x < 1, "a half-width between 0 and 1"),
    "paired": (bool, lambda x: True, "True or False"),
}
POSITIVE = (Real, lambda x: 0 < x < math.inf, "a number above 0")
LIST = list | tuple
FOR_READER_STUDIES: dict[str, tuple[Any, Callable[[Any], bool], str]] = {
    **dict.fromkeys(("figure", "method", "fixed", "convention"), (str, bool, "a name")),
    **dict.fromkeys(("margin", "effect", "radius"), POSITIVE),
    "algorithm": (LIST, lambda x: all(isinstance(name, str) for name in x), "a list of names"),
    "threshold": (Real, math.isfinite, "a rating"),
    "rates": (LIST, lambda x: bool(x) and all(map(_is_positive, x)), "numbers above 0"),
    "power": (Real, lambda x: 0 < x < 1, "between 0 and 1"),
    "plan": (LIST, lambda x: len(x) == 2 and all(map(_is_count, x)), "readers, then cases"),
    "ignore": (object, lambda x: isinstance(x, str | os.PathLike) or is_frame(x), "a table"),
    "max_marks": RULES["cases"],
}
RULES |= FOR_READER_STUDIES
READER_STUDIES = "reader studies, such as a table with the columns `reader` and `modality`"


def _is_positive(value: object) -> bool:
    return isinstance(value, Real) and 0 < float(value) < math.inf


def _is_count(value: Any) -> bool:
    return _is_positive(value) and value == int(value)


@dataclasses.dataclass(frozen=True)
class EvaluationSettings:
    """How observers are tested, and what is worked out. docs/commands.md explains each."""

    cases: int | None = None
    test_seed: int | None = None
    priors: Sequence[float] | None = None
    tolerance: float | None = None
    mcmc_rounds: int | None = None
    overrides: Any = None  # of a run's signal and locations
    device: str = "auto"
    sheet: str | None = None
    paired: bool = False
    level: float = 0.95
    interval: roc.Method = "adjusted"
    alternative: roc.Alternative = "two-sided"  # for differences
    fpf: float | None = None
    fit: str | None = None
    precision: float | None = None
    figure: str | None = None  # from here on, for reader studies: see docs/reader-studies.md
    method: str | None = None
    fixed: str | None = None
    convention: str | None = None
    algorithm: Sequence[str] | None = None
    margin: float | None = None
    threshold: float | None = None
    rates: Sequence[float] | None = None
    power: float | None = None
    effect: float | None = None
    plan: Sequence[float] | None = None
    radius: float | None = None
    ignore: Any = None
    max_marks: int | None = None

    def refuse(self, keys: Iterable[str], kind: str) -> None:
        """Raise if any of these is given, since it is for another kind of source."""
        for key in keys:
            if getattr(self, key) is not None:
                raise InputError(f"`{key}=` is for {kind}")

    def updated(self, options: Mapping[str, Any]) -> "EvaluationSettings":
        """With those options that are not None, each checked."""
        given = {key: value for key, value in options.items() if value is not None}
        if isinstance(given.get("algorithm"), str):
            given["algorithm"] = [given["algorithm"]]
        for key, value in given.items():
            if key not in vars(self):
                raise InputError(f"`{key}=` is not an option: there are {', '.join(vars(self))}")
            kind, allowed, expected = RULES.get(key, (object, lambda x: True, ""))
            require(isinstance(value, kind) and allowed(value), key, expected, value)
            given[key] = value.item() if isinstance(value, np.generic) else value
        return dataclasses.replace(self, **given)
