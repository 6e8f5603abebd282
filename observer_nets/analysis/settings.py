"""The options of an evaluation, for Python and the command line alike."""

import dataclasses
import math
from collections.abc import Callable, Mapping, Sequence
from numbers import Integral, Real
from typing import Any, get_args

from data_gen.errors import InputError, require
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

    def updated(self, options: Mapping[str, Any]) -> "EvaluationSettings":
        """With those options that are not None, each checked."""
        given = {key: value for key, value in options.items() if value is not None}
        for key, value in given.items():
            if key not in vars(self):
                raise InputError(f"`{key}=` is not an option: there are {', '.join(vars(self))}")
            kind, allowed, expected = RULES.get(key, (object, lambda x: True, ""))
            require(isinstance(value, kind) and allowed(value), key, expected, value)
            given[key] = value.item() if key in RULES and hasattr(value, "item") else value
        return dataclasses.replace(self, **given)
