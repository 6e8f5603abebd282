"""Users' own functions, called safely. A task file can only name one that is already registered."""

import contextlib
import random
import reprlib
import runpy
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn

from data_gen.axes import Size, as_real, without_channel
from data_gen.errors import InputError, require
from data_gen.settings import Settings, is_operator
from data_gen.streams import Stream

F = TypeVar("F")
_FUNCTIONS: dict[str, Any] = {}


def register(function: F, name: str | None = None) -> F:
    """Let task files use a function or module, in a section with `kind: function` and its name.

    Args:
        function: A background f(count, size, generator, **options), noise f(images, generator,
            **options), or an acquisition or processing step f(images, **options). The first two
            draw from that NumPy generator and return an array; a step takes and returns a tensor,
            and may also be an object with the methods `A` and `A_adjoint`.
        name: By default the function's own, or a module's class name.

    Example:
        >>> @data_gen.register
        ... def rectify(images):
        ...     return images.clamp(min=0)
        >>> task = data_gen.load_task("ct", ["processing=[{kind: function, name: rectify}]"])
        >>> task.sample(4).images.min()
        tensor(0.)
    """
    usable = callable(function) or is_operator(function)
    require(usable, "function", "a function, a torch module or an operator", function)
    _FUNCTIONS[name or name_of(function)] = function
    return function


def name_of(thing: object) -> str:
    return thing if isinstance(thing, str) else getattr(thing, "__name__", type(thing).__name__)


def load_plugin(path: Path) -> None:
    """Run a Python file, which the user has asked for by name."""
    if not path.is_file():
        raise InputError(f"there is no plugin file {path}")
    try:
        runpy.run_path(str(path))
    except Exception as error:
        raise InputError(f"the plugin {path} raised {error!r}") from error


def call_user(
    title: str, function: Callable[..., Any], images: Sequence[Any], options: Mapping[str, Any] = {}
) -> Any:
    """Call a user's code, and name it in any error.

    A module runs in evaluation mode, or dropout and batch statistics would make one image's result
    depend on chance and on the others. One that cannot take [N, H, W] is given [N, 1, H, W].
    torch's own layers get that first, since some would take the rows for channels.
    """
    modules = [*function.modules()] if isinstance(function, nn.Module) else []
    training = [module for module in modules if module.training]
    first, *rest = images
    attempts = [first]
    if isinstance(first, Tensor) and first.ndim > 1:
        torchs = modules and all(type(x).__module__.startswith("torch.nn.") for x in modules)
        attempts.insert(0 if torchs else 1, first[:, None])
    errors: list[Exception] = []
    for module in training:
        module.training = False
    try:
        for attempt in attempts:
            try:
                return function(attempt, *rest, **options)
            except (InputError, MemoryError, torch.OutOfMemoryError):
                raise
            except Exception as error:
                errors.append(error)
    finally:
        for module in training:
            module.training = True
    raise InputError(f"{title} raised {errors[0]!r}") from errors[0]


@contextlib.contextmanager
def seeded(stream: Stream) -> Iterator[None]:
    """Seed the global generators from a stream, and restore them afterwards. Code that ignores
    its stream then still repeats its images, and never repeats them across splits."""
    seed, gpus = stream.child("global").integer(), [stream.device] * (stream.device.type == "cuda")
    states = random.getstate(), np.random.get_state()
    with torch.random.fork_rng(gpus):
        (torch if gpus else torch.default_generator).manual_seed(seed)
        random.seed(seed)
        np.random.seed(divmod(seed, 2**32))
        try:
            yield
        finally:
            random.setstate(states[0])
            np.random.set_state(states[1])


def as_tensor(result: Any) -> Any:
    """Anything that is no array is left as it is."""
    with contextlib.suppress(TypeError, ValueError):
        return (
            result if isinstance(result, Tensor) else torch.from_numpy(np.array(result, order="C"))
        )
    return result


def checked_images(
    title: str, result: Any, count: int, size: Size | None = None, is_complex: bool = False
) -> Tensor:
    """What a user's code returned, as a float32 batch of its own."""
    result = as_tensor(result)
    if not isinstance(result, Tensor) or result.is_complex() != is_complex:
        numbers = "complex" if is_complex else "real"
        raise InputError(
            f"{title} must return an array of {numbers} numbers: {reprlib.repr(result)}"
        )
    images = as_real(without_channel(result)).to(torch.float32, copy=True).contiguous()
    if (
        images.ndim < 2
        or not images.numel()
        or images.shape != (count, *(size or images.shape[1:]))
    ):
        wanted = ", ".join(map(str, (count, *(size or "…"))))
        raise InputError(f"{title} must return the shape [{wanted}] (got {list(result.shape)})")
    if not images.isfinite().all():
        raise InputError(f"{title} returned a value that is NaN or infinite")
    return images


class UserFunction(Settings):
    """A section that is a user's function: in Python the function itself, or else its name."""

    name: Any
    options: dict[str, Any] = Field(default_factory=dict)

    def __hash__(self) -> int:
        return hash(str(self.name))

    def function(self) -> Any:
        if callable(self.name) or is_operator(self.name):
            return self.name
        if str(self.name) not in _FUNCTIONS:
            raise InputError(
                f"the function {self.name!r} is not registered: define it under "
                "@data_gen.register, in a file that you import or give to --plugin"
            )
        return _FUNCTIONS[self.name]

    def call(self, arguments: Sequence[Any], stream: Stream, count: int, size: Size) -> Tensor:
        """`count` checked images on the stream's device."""
        title = f"the function {name_of(self.name)!r}"
        with seeded(stream):
            result = call_user(title, self.function(), arguments, self.options)
        return checked_images(title, result, count, size).to(stream.device)
