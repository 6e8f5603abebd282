"""Users' own functions as models. A task file can only name one that is already registered."""

import runpy
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from data_gen.errors import InputError
from data_gen.settings import Settings
from data_gen.streams import Stream

F = TypeVar("F", bound=Callable[..., Any])
_FUNCTIONS: dict[str, Callable[..., Any]] = {}


def register(function: F) -> F:
    """Let task files use a function, by its name, in a section with `kind: function`.

    A background is f(count, size, generator, **options) and noise is f(images, generator,
    **options). Both return an array [count, H, W], drawn with that NumPy generator alone.
    """
    _FUNCTIONS[function.__name__] = function
    return function


def load_plugin(path: Path) -> None:
    """Run a Python file, which the user has asked for by name."""
    if not path.is_file():
        raise InputError(f"--plugin: there is no file {path}")
    try:
        runpy.run_path(str(path))
    except Exception as error:
        raise InputError(f"--plugin: {path} raised {error!r}") from error


class UserFunction(Settings):
    name: str
    options: dict[str, Any] = Field(default_factory=dict)

    def __hash__(self) -> int:
        return hash(self.name)

    def call(self, shape: tuple[int, ...], stream: Stream, *arguments: Any) -> Tensor:
        if self.name not in _FUNCTIONS:
            raise InputError(
                f"the function {self.name!r} is not registered: add --plugin with the file that "
                "defines it, under @data_gen.register"
            )
        try:
            result = _FUNCTIONS[self.name](
                *arguments, np.random.default_rng(stream.integer()), **self.options
            )
            images = torch.from_numpy(np.array(result, np.float32, order="C"))
        except Exception as error:
            raise InputError(f"the function {self.name!r} raised {error!r}") from error
        if images.shape != shape or not images.isfinite().all():
            raise InputError(
                f"the function {self.name!r} must return finite values of shape {list(shape)} "
                f"(got {list(images.shape)})"
            )
        return images.to(stream.device)
