"""The error for a user's mistake. It imports no library, so that it can be caught without torch."""

import reprlib


class InputError(ValueError):
    """A mistake in the input. The message names the cause, and is all that a user needs to see.

    Args:
        message: An argument in it is written as `name=`, which the command line shows as --name.

    Example:
        >>> try:
        ...     data_gen.load_task("lumpy", ["noise.sd=-1"])
        ... except data_gen.InputError as error:
        ...     print(error)
        noise.sd: must be at least 1e-12 (got -1)
    """


def require(condition: object, name: str, expected: str, value: object) -> None:
    """Raise an InputError that names an argument, unless the condition holds."""
    if not condition:
        raise InputError(f"`{name}=` must be {expected} (got {reprlib.repr(value)})")
