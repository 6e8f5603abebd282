"""Settings: their base class, how they are read and overridden, and how mistakes are reported."""

import io
import reprlib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, TypeVar, get_args

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError
from ruamel.yaml import YAML, YAMLError

from data_gen.errors import InputError


def _not_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("Input should be a whole number")
    return value


# Far beyond real use, and near enough that products stay within floating point.
LARGEST, SMALLEST = 1e12, 1e-12

# `true` is never read as 1, but a count may be written 1e6.
Number = Annotated[float, Field(strict=True, ge=-LARGEST, le=LARGEST)]
Positive = Annotated[float, Field(strict=True, ge=SMALLEST, le=LARGEST)]
NonNegative = Annotated[float, Field(strict=True, ge=0, le=LARGEST)]
Length = Annotated[float, Field(strict=True, ge=1e-3, le=1e5)]  # in pixels
Whole = Annotated[int, BeforeValidator(_not_boolean)]
Count = Annotated[Whole, Field(gt=0, le=10**13)]


class Settings(BaseModel):
    """Immutable and hashable; unknown keys, infinities and NaN are refused."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


S = TypeVar("S", bound=Settings)


def validate(model: type[S], values: Mapping[str, Any]) -> S:
    """Build settings, or raise an InputError that names each bad one by its dotted key."""
    try:
        return model.model_validate(values)
    except ValidationError as error:
        raise InputError("; ".join(_describe(e, values) for e in error.errors())) from None


def _describe(error: Mapping[str, Any], values: Mapping[str, Any]) -> str:
    keys = list(error["loc"])
    section = values.get(keys[0]) if keys else None
    if isinstance(section, Mapping) and keys[1:2] == [section.get("kind")]:
        del keys[1]  # pydantic puts the kind in the path, where users do not write it
    explanations = {
        "extra_forbidden": "unknown setting",
        "missing": "this setting is required",
        "union_tag_not_found": "needs a `kind`",
    }
    message = explanations.get(error["type"], error["msg"].removeprefix("Value error, "))
    if error["type"] not in explanations and not isinstance(error["input"], Mapping):
        message += f" (got {reprlib.repr(error['input'])})"  # aliases can make a value vast
    return f"{'.'.join(map(str, keys))}: {message}" if keys else message


def read_yaml(path: Path) -> dict[str, Any]:
    """Read a mapping as YAML 1.2, in which 1e-3 is a number and a repeated key is an error."""
    try:
        values = YAML(typ="safe", pure=True).load(path)
    except (OSError, YAMLError, RecursionError, ValueError, TypeError) as error:
        raise InputError(f"cannot read {path}: {error}") from None
    if not isinstance(values, dict):
        raise InputError(f"{path} must hold `key: value` settings")
    return values


def as_yaml(values: Mapping[str, Any]) -> str:
    yaml, text = YAML(typ="safe", pure=True), io.StringIO()
    yaml.representer.sort_base_mapping_type_on_output = False
    yaml.dump(values, text)
    return text.getvalue()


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
        both_sections = isinstance(old, Mapping) and isinstance(new, Mapping)
        if both_sections and new.get("kind", merged[key].get("kind")) == merged[key].get("kind"):
            new = merge(merged[key], new)
        merged[key] = new
    return merged


def override(
    model: type[Settings], values: Mapping[str, Any], assignments: Iterable[str]
) -> dict[str, Any]:
    """Apply assignments such as `noise.sd=30`, in order. Each value is YAML.

    `noise.kind=laplacian` keeps those of the section's values that the new kind also takes.
    """
    result = dict(values)
    for assignment in assignments:
        key, equals, text = assignment.partition("=")
        if not equals or not key.strip():
            raise InputError(f"expected KEY=VALUE, such as noise.sd=30, but got {assignment!r}")
        change = read_value(key, text)
        parts = key.strip().split(".")
        if parts[1:] == ["kind"] and isinstance(old := result.get(parts[0]), Mapping):
            taken = _keys_of_kind(model, parts[0], change)
            change = {name: old[name] for name in old if name in taken} | {"kind": change}
            parts.pop()
        for part in reversed(parts):
            change = {part: change}
        result = merge(result, change)
    return result


def _keys_of_kind(model: type[Settings], section: str, kind: Any) -> set[str]:
    field = model.model_fields.get(section)
    kinds = get_args(field.annotation) if field and field.discriminator else ()
    choices = [choice.model_fields for choice in kinds]
    return {key for fields in choices if fields["kind"].default == kind for key in fields}
