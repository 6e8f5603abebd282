"""Settings: their base class, how they are read and overridden, and how mistakes are reported."""

import contextvars
import numbers
import re
import reprlib
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, TypeVar

import pydantic
from pydantic import BeforeValidator, Field, PlainSerializer, PlainValidator, WrapValidator
from ruamel.yaml import YAML, YAMLError

from data_gen.errors import InputError, require

Overrides = (
    Iterable[str | tuple[str, Any]] | Mapping[str, Any]
)  # ["noise.sd=30"] or {"noise.sd": 30}
# Our words for each type of pydantic's errors, or for the first word of the type.
MESSAGES = {
    "multiple_of": "must be a multiple of {multiple_of}",
    "extra_forbidden": "unknown setting",
    "missing": "this setting is required",
    "value_error": "{error}",
    "greater_than": "must be above {gt:g}",
    "greater_than_equal": "must be at least {ge:g}",
    "less_than_equal": "must be at most {le:g}",
    "literal_error": "must be {expected}",
    "too_long": "must have {max_length} entries",
    "finite": "must be finite",
    "float": "must be a number",
    "int": "must be a whole number",
    "bool": "must be true or false",
    "string": "must be text",
    "tuple": "must be a list",
    "model": "must hold `key: value` settings",
    "dict": "must hold `key: value` settings",
}


def _plain_number(value: Any) -> Any:
    """pydantic would read `true` as 1, and cut a tensor from its graph without a word."""
    if isinstance(value, bool):
        raise ValueError("must be a number")
    if getattr(value, "requires_grad", False):
        raise ValueError(
            "gradients pass only through imaging's settings, photons, strength and white noise's sd"
        )
    return value


LAWS = {"uniform", "normal"}  # the keys of a random number
PIXEL_MM = contextvars.ContextVar[Any]("pixel_mm", default=None)  # of the task being read


def in_pixels(value: Any, axis: int = -1) -> Any:
    written = isinstance(value, str) and re.fullmatch(r"(.*?)\s*(mm|cm)", value.strip(), re.I)
    if not written:
        return value
    if isinstance(pixel := PIXEL_MM.get(), list | tuple):
        pixel = pixel[axis] if len(pixel) >= -axis else None
    if not (pixel and isinstance(pixel, int | float)):
        raise ValueError(f"a length in {written[2]} needs `pixel_mm`")
    if not isinstance(number := read_value("length", written[1]), int | float):
        raise ValueError("must be a number of pixels, or a length such as 4.5 mm")
    return number * (10 if written[2].lower() == "cm" else 1) / pixel


def along_each_axis(location: Any) -> Any:
    """A location in pixels, where each coordinate in mm has the spacing of its own axis."""
    if not isinstance(location, list | tuple):
        return location
    return [in_pixels(x, axis) for axis, x in enumerate(location, -len(location))]


def _keep_tensor(value: Any, check: Callable[[Any], float]) -> Any:
    if not getattr(value, "requires_grad", False) or value.ndim:
        return check(value)
    check(value.item())
    return value


def _as_float(value: Any) -> float:
    return float(value if isinstance(value, numbers.Real) else value.item())


# Far beyond real use, and near enough that products stay within floating point.
LARGEST, SMALLEST = 1e12, 1e-12
_PLAIN = BeforeValidator(_plain_number)
Number = Annotated[float, Field(strict=True, ge=-LARGEST, le=LARGEST), _PLAIN]
Positive = Annotated[float, Field(strict=True, ge=SMALLEST, le=LARGEST), _PLAIN]
NonNegative = Annotated[float, Field(strict=True, ge=0, le=LARGEST), _PLAIN]
IN_PIXELS = BeforeValidator(in_pixels)  # from a number of them, or from text such as "4 mm"
Length = Annotated[float, Field(strict=True, ge=1e-3, le=1e5), _PLAIN, IN_PIXELS]
_SIDE = pydantic.TypeAdapter(Positive)
# One number, or one for each axis. A union would report a mistake once for each of its members.
PixelSize = Annotated[
    Any,
    PlainValidator(
        lambda x: (
            tuple(map(_SIDE.validate_python, x))
            if isinstance(x, list | tuple)
            else _SIDE.validate_python(x)
        )
    ),
]
Whole = Annotated[int, _PLAIN]  # which may be written 1e6
Count = Annotated[Whole, Field(gt=0, le=10**13)]
T = TypeVar("T")
# A number, or a tensor of no dimensions that requires a gradient.
Learnable = Annotated[T, WrapValidator(_keep_tensor), PlainSerializer(_as_float)]


class Settings(pydantic.BaseModel):
    """Immutable and hashable settings; unknown keys, infinities and NaN are refused."""

    model_config = pydantic.ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    def __init__(self, /, **values: Any) -> None:
        try:
            super().__init__(**values)
        except pydantic.ValidationError as error:
            raise _described(error) from None

    __init__.__pydantic_base_init__ = True  # type: ignore[attr-defined]  # not for nested ones


S = TypeVar("S", bound=Settings)


def validate(model: type[S], values: Mapping[str, Any]) -> S:
    """Build settings, or raise an InputError that names each bad one by its dotted key."""
    try:
        return model.model_validate(values)
    except pydantic.ValidationError as error:
        raise _described(error) from None


def _described(failure: pydantic.ValidationError) -> InputError:
    messages = []
    for error in failure.errors():
        kind, key = error["type"], ".".join(map(str, error["loc"]))
        template = MESSAGES.get(kind) or MESSAGES.get(kind.partition("_")[0], "is not valid")
        message = template.format(**error.get("ctx", {}))
        if kind not in ("extra_forbidden", "missing") and not isinstance(error["input"], Mapping):
            message += f" (got {reprlib.repr(error['input'])})"  # aliases can make a value vast
        messages.append(f"{key}: {message}" if key else message)
    return InputError("; ".join(messages))


def kinds(base: type[Any]) -> dict[str, type[Settings]]:
    """The subclasses that a section can name by their `kind`, a user's own among them."""
    found = {}
    for each in base.__subclasses__():
        if issubclass(each, Settings) and "kind" in each.model_fields:
            found[each.model_fields["kind"].default] = each
        found = kinds(each) | found
    return found


def is_operator(thing: object) -> bool:
    """Whether it is a linear operator in deepinv's manner."""
    return all(callable(getattr(thing, name, None)) for name in ("A", "A_adjoint"))


def section(base: type) -> tuple[PlainValidator, PlainSerializer]:
    """The annotations of a section: a kind with its settings, an instance, or a user's function."""

    def build(value: Any) -> Any:
        if isinstance(value, base):
            return value
        choices = kinds(base)
        if (callable(value) or is_operator(value)) and not isinstance(value, type):
            value = {"kind": "function", "name": value}
        values = {"kind": value} if isinstance(value, str) else value
        if not isinstance(values, Mapping) or str(values.get("kind")) not in choices:
            raise ValueError(f"needs a `kind`, one of {', '.join(sorted(choices))}")
        return choices[values["kind"]].model_validate(values)

    def dump(value: Any) -> Any:
        return value.model_dump() if isinstance(value, Settings) else value

    return PlainValidator(build), PlainSerializer(dump)


def read_yaml(path: Path) -> dict[str, Any]:
    """Read a mapping as YAML 1.2, in which 1e-3 is a number and a repeated key is an error."""
    try:
        values = YAML(typ="safe", pure=True).load(path)
    except (OSError, YAMLError, RecursionError, ValueError, TypeError) as error:
        raise InputError(f"cannot read {path}: {error}") from None
    if not isinstance(values, dict):
        raise InputError(f"{path} must hold `key: value` settings")
    return values


def read_value(key: str, text: str) -> Any:
    try:
        return YAML(typ="safe", pure=True).load(text)
    except (YAMLError, RecursionError, ValueError, TypeError) as error:
        raise InputError(f"{key}: cannot read the value {text!r}: {error}") from None


def merge(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Lay changes over base, key by key. A section of another kind replaces the old one whole."""
    merged = dict(base)
    for key, new in changes.items():
        old = merged.get(key)
        both_sections = (
            isinstance(old, Mapping) and isinstance(new, Mapping) and not LAWS & new.keys()
        )
        if both_sections and new.get("kind", merged[key].get("kind")) == merged[key].get("kind"):
            new = merge(merged[key], new)
        merged[key] = new
    return merged


def assignments(overrides: Overrides) -> list[tuple[str, Any]]:
    """Each dotted key with its value. In `noise.sd=30` the value is YAML."""
    overrides = overrides.items() if isinstance(overrides, Mapping) else overrides
    listed = isinstance(overrides, Iterable) and not isinstance(overrides, str)
    require(listed, "overrides", 'a dict, or a list such as ["noise.sd=30"]', overrides)
    pairs = []
    for assignment in overrides:
        if isinstance(assignment, tuple) and len(assignment) == 2:
            pairs.append((str(assignment[0]), assignment[1]))
            continue
        key, equals, text = str(assignment).partition("=")
        if not equals or not key.strip():
            raise InputError(f"expected KEY=VALUE, such as noise.sd=30, but got {assignment!r}")
        pairs.append((key.strip(), read_value(key, text)))
    return pairs


def override(
    values: Mapping[str, Any], pairs: Iterable[tuple[str, Any]], sections: Mapping[str, type]
) -> dict[str, Any]:
    """Apply assignments in order. `sections` has the base class of each section with a kind.

    `noise.kind=laplacian` keeps those of the section's values that the new kind also takes.
    """
    result = dict(values)
    for key, change in pairs:
        first, *_ = parts = key.split(".")
        if parts[1:] == ["kind"] and first in sections and isinstance(result.get(first), Mapping):
            taken = kinds(sections[first]).get(str(change), Settings).model_fields
            change = {k: v for k, v in result[first].items() if k in taken} | {"kind": change}
            parts.pop()
        for part in reversed(parts):
            change = {part: change}
        result = merge(result, change)
    return result
