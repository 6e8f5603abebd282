"""Settings that follow from others by arithmetic. An expression is parsed, and never run."""

import ast
import functools
import graphlib
import math
import operator
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from data_gen.settings import in_pixels, override

OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}
LONGEST = 500  # characters


def tied(values: Mapping[str, Any], filled: Callable[[], Mapping[str, Any]]) -> Mapping[str, Any]:
    """The values with each of their `ties` worked out. `filled` gives them with the defaults."""
    ties = values["ties"]
    if not isinstance(ties, Mapping):
        raise ValueError("ties (--tie): must hold `setting: expression` pairs")
    trees = {str(key): _parsed(key, text) for key, text in ties.items()}
    needs = {key: set(_names(tree)) & trees.keys() for key, tree in trees.items()}
    try:
        order = [*graphlib.TopologicalSorter(needs).static_order()]
    except graphlib.CycleError as error:
        raise ValueError(f"--tie: these are circular: {' and '.join(error.args[1][1:])}") from None

    def setting(name: str) -> Any:
        value = looked_up(values, name)
        value = in_pixels(looked_up(filled(), name) if value is None else value)
        if isinstance(value, bool) or not (
            isinstance(value, int | float) or hasattr(value, "item")
        ):
            raise ValueError(f"--tie: {name} is not a setting with a number")
        return float(value) if isinstance(value, int) else value

    for key in order:
        try:
            result = _value(trees[key], setting)
            number = result.item() if hasattr(result, "item") else result
            whole = math.isclose(number, round(number), rel_tol=1e-12) and number is result
        except (ArithmeticError, TypeError) as error:
            raise ValueError(f"--tie {key}={ties[key]} has no value: {error}") from None
        values = override(values, [(key, round(number) if whole else result)], {})
    return values


def looked_up(values: Any, key: str) -> Any:
    """The value at a dotted key, or None."""

    def step(inner: Any, name: str) -> Any:
        return inner.get(name) if isinstance(inner, Mapping) else None

    return functools.reduce(step, key.split("."), values)


def _parsed(key: str, text: Any) -> ast.expr:
    try:
        tree = ast.parse(str(text).strip()[: LONGEST + 1], mode="eval").body
        if len(str(text)) <= LONGEST and [*_names(tree), None]:
            return tree
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        pass
    raise ValueError(
        f"--tie {key}: must be numbers and settings, joined by + - * / ** and brackets"
    )


def _names(node: ast.expr) -> Iterator[str]:
    """The settings that an expression reads. Anything but arithmetic is a ValueError."""
    match node:
        case ast.Constant(value=float() | int() as number) if not isinstance(number, bool):
            return
        case ast.Name() | ast.Attribute() if _is_dotted(node):
            yield ast.unparse(node)
        case ast.BinOp(left, op, right) if type(op) in OPERATORS:
            yield from (*_names(left), *_names(right))
        case ast.UnaryOp(op, operand) if type(op) in OPERATORS:
            yield from _names(operand)
        case _:
            raise ValueError


def _is_dotted(node: ast.expr) -> bool:
    return isinstance(node, ast.Name) or (
        isinstance(node, ast.Attribute) and _is_dotted(node.value)
    )


def _value(node: ast.expr, setting: Callable[[str], Any]) -> Any:
    match node:
        case ast.Constant(value=float() | int() as number):
            return float(number)  # a power of integers could take for ever
        case ast.BinOp(left, op, right):
            return OPERATORS[type(op)](_value(left, setting), _value(right, setting))
        case ast.UnaryOp(op, operand):
            return OPERATORS[type(op)](_value(operand, setting))
    return setting(ast.unparse(node))
