"""The error for a user's mistake. It imports nothing, so that it can be caught without torch."""


class InputError(ValueError):
    """The message names the cause, and is all that the user needs to see."""
