"""A user's function, module or operator as a stage. It is tried on a few images first, which
shows whether it treats each alone and whether it is linear."""

import copy
import functools
from collections.abc import Callable
from typing import Any, Literal

import torch
from torch import Tensor, nn

from data_gen.axes import as_complex, as_real, dot
from data_gen.covariance import Covariance, Diagonal, LinearMap, Moments
from data_gen.errors import InputError
from data_gen.imaging.stage import Feed, Stage
from data_gen.imaging.steps import Acquisition, ProcessingStep, Step
from data_gen.plugins import UserFunction, as_tensor, call_user, checked_images, name_of, seeded
from data_gen.settings import is_operator
from data_gen.streams import Stream

ROUNDING, CLAIMED = 2e-5, 3e-3  # relative errors: of float32, and the most that a claim may have
# How an operator may want its images: as they are, with a channel, or with an imaginary one too.
LAYOUTS: list[Callable[[Tensor], Tensor]] = [
    lambda x: x,
    lambda x: x[:, None],
    lambda x: torch.stack([x, torch.zeros_like(x)], 1),
]


class FunctionStep(UserFunction, Step):
    linear: bool = False  # a claim, which is checked. A linear step is found without it

    @property
    def title(self) -> str:
        return name_of(self.name)

    def stage(self, feed: Feed) -> Stage:
        errors = []
        for layout in range(len(LAYOUTS) if is_operator(self.function()) else 1):
            try:
                return UserStage(self, feed, layout)
            except InputError as error:
                errors.append(error)
        raise min(errors, key=lambda error: error.__cause__ is not None)  # ours say more


class AcquisitionFunction(FunctionStep, Acquisition):
    kind: Literal["function"] = "function"


class ProcessingFunction(FunctionStep, ProcessingStep):
    kind: Literal["function"] = "function"


class UserStage(Stage):
    """Its function gets float32 or complex64 images [N, *size], and may change their size."""

    def __init__(self, settings: FunctionStep, feed: Feed, layout: int) -> None:
        super().__init__()
        function, examples = settings.function(), feed.examples
        if isinstance(function, nn.Module):
            # A copy, so that the user's module stays where it is.
            elsewhere = any(x.device != examples.device for x in function.state_dict().values())
            function = copy.deepcopy(function).to(examples.device) if elsewhere else function
        self.function: Any = function
        self._options, self._layout = settings.options, layout
        self._title, self._takes_complex = f"the function {settings.title!r}", feed.complex
        self._size, self._scale = None, examples.square().mean().sqrt().item() or 1.0
        self._zero = torch.zeros_like(examples[:1])
        raw = as_tensor(self._raw(examples, self._stream(0)))
        self.complex = isinstance(raw, Tensor) and raw.is_complex()
        outputs = checked_images(self._title, raw, len(examples), None, self.complex).to(examples)
        self._size, self._raw_size = outputs.shape[1:], raw.shape[1:]
        # Without this, an exact template would amplify what float32 has rounded away.
        self._rounding = Diagonal(1e-9 * outputs.var(0).mean() + 1e-12 * outputs.square().mean())
        self.random = _differ(outputs, self(examples, self._stream(1))) > CLAIMED
        if not self.random:
            self._check_alone(examples, outputs)
        claimed = settings.linear or is_operator(function) or getattr(function, "linear", 0) is True
        self.linear = self._is_linear(examples, claimed)

    def forward(self, images: Tensor, stream: Stream) -> Tensor:
        raw = self._raw(images, stream)
        outputs = checked_images(self._title, raw, len(images), self._size, self.complex)
        return outputs.to(images)

    def tangent(self, at: Tensor) -> LinearMap | None:
        if self.linear or is_operator(self.function):
            return LinearMap(self._change, self._adjoint)
        adjoint = functools.partial(self._adjoint, at=at)

        def forward(images: Tensor) -> Tensor:
            """By a central difference, which is near enough to design a filter."""
            step = 0.01 * self._scale / images.abs().max()
            up, down = (self(at + x * step * images, self._stream(0)) for x in (1, -1))
            return (up - down) / (2 * step)

        try:
            adjoint(forward(torch.ones_like(at)[None]))
        except InputError:  # it is not written in torch
            return None
        return LinearMap(forward, adjoint)

    def moments(self, means: Tensor, covariances: list[Covariance]) -> Moments | None:
        passed = super().moments(means, covariances)
        if not self.linear:
            return passed
        return passed and (passed[0], [each + self._rounding for each in passed[1]])

    def _raw(self, images: Tensor, stream: Stream) -> Tensor:
        weights = self.function.parameters() if isinstance(self.function, nn.Module) else ()
        double = any(each.dtype == torch.float64 for each in weights)
        given = images.to(torch.float64 if double else torch.float32, copy=True)
        given = LAYOUTS[self._layout](as_complex(given) if self._takes_complex else given)
        arguments = (given, stream) if isinstance(self.function, Stage) else (given,)
        function = self.function.A if is_operator(self.function) else self.function
        with seeded(stream):
            return call_user(self._title, function, arguments, self._options)

    def _stream(self, number: int) -> Stream:
        return Stream("probe", number, device=self._zero.device)

    def _change(self, images: Tensor) -> Tensor:
        """The linear part, applied at the scale of the real images."""
        scales = (dot(images, images).detach() / images[0].numel()).sqrt() / self._scale
        scaled = torch.cat([self._zero.to(images), images / scales.where(scales > 0, 1)])
        outputs = self(scaled, self._stream(0))
        return (outputs[1:] - outputs[0]) * scales.view(-1, *[1] * (outputs.ndim - 1))

    def _adjoint(self, outputs: Tensor, at: Tensor | None = None) -> Tensor:
        shape = len(outputs), *self._zero.shape[1:]
        if is_operator(self.function):
            given = as_complex(outputs.float()) if self.complex else outputs.float()
            given = given.reshape(len(given), *self._raw_size)
            result = call_user(self._title, self.function.A_adjoint, [given], self._options)
            result = torch.as_tensor(result)
            result = as_real(result) if self._takes_complex else result.real
            result = result[:, 0] if self._layout == 2 else result
            if result.numel() != torch.Size(shape).numel():
                raise InputError(f"{self._title}: A_adjoint must return the shape {list(shape)}")
            return result.reshape(shape).to(outputs)
        keep_graph = torch.is_grad_enabled()
        with torch.enable_grad():
            inputs = (self._zero if at is None else at).to(outputs).expand(shape).requires_grad_()
            results = self(inputs, self._stream(0))
            gradient = functools.partial(
                torch.autograd.grad, grad_outputs=outputs, create_graph=keep_graph
            )
            learns = outputs.requires_grad or any(x.requires_grad for x in self.parameters())
            adjoint = call_user(self._title, lambda _: gradient(results, inputs)[0], [None])
        return adjoint if learns else adjoint.detach()

    def _check_alone(self, examples: Tensor, outputs: Tensor) -> None:
        others = torch.cat([examples[:1], 1.5 * examples[1:].flip(0)])
        spread = (outputs - outputs.mean(0)).square().mean().sqrt()
        moved = (self(others, self._stream(0))[0] - outputs[0]).square().mean().sqrt()
        if moved > CLAIMED * spread + ROUNDING * outputs.abs().max():
            raise InputError(
                f"{self._title} mixes the images of a batch, so that one's result depends on the "
                "others. Its first axis counts the images: filter and scale along the other axes"
            )

    def _is_linear(self, examples: Tensor, claimed: bool) -> bool:
        """On the real images, their negatives and noise; and it must have a true adjoint."""
        stream, error, mismatch = self._stream(2), float("inf"), float("inf")
        noise = self._scale * stream.normal(*examples.shape)
        try:
            parts = (self(x, self._stream(0)) for x in (examples, noise, 3 * noise - 2 * examples))
            first, second, both = (x - self(self._zero, self._stream(0)) for x in parts)
            error = float("inf") if self.random else _differ(3 * second - 2 * first, both)
            probes = second + second.std() * stream.normal(*second.shape)
            sides = dot(second, probes).flatten(), dot(noise, self._adjoint(probes)).flatten()
            mismatch = _differ(*sides)
        except InputError:  # it takes no such images, or is not written in torch
            if is_operator(self.function):
                raise
        if claimed and error > CLAIMED:
            raise InputError(f"{self._title} claims to be linear, but f(x + y) is not f(x) + f(y)")
        if is_operator(self.function) and mismatch > CLAIMED:
            raise InputError(f"{self._title}: A_adjoint is not the adjoint of A")
        return max(error, mismatch) < ROUNDING


def _differ(a: Tensor, b: Tensor) -> float:
    return ((a - b).double().norm() / a.double().norm()).nan_to_num(0).item()
