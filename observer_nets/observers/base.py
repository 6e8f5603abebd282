"""The observer interface."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, cast

import numpy as np
import torch
from torch import Tensor, nn

from data_gen.axes import Size, as_real
from data_gen.errors import InputError
from data_gen.task import CaseSet, Identity, Task


@dataclass(frozen=True)
class HeldOut:
    """The scores that an observer fitted on a dataset gave to images that it had not seen."""

    cases: CaseSet
    scores: np.ndarray | None  # None once the observer has been changed
    fold: np.ndarray
    digest: str | None  # of the dataset
    learned_from: np.ndarray  # the marks of the images that the observer was fitted on
    pictures: dict[str, Any]
    measures: dict[str, np.ndarray]  # of the region, its noise and its signal


class Observer(nn.Module):
    """Images [N, *size] to scores [N, J]: one log-likelihood ratio a location.

    A subclass needs only `score`. To be stored in a run, it passes on its further arguments.

    Args:
        size: The shape of one image.
        location_count: J.
        architecture: The subclass's other arguments, in plain types.

    Example:
        >>> class Energy(on.Observer):
        ...     def score(self, deviations):
        ...         return deviations.square().flatten(1).sum(1, keepdim=True)
        >>> Energy((8, 8), 1)(torch.ones(2, 1, 8, 8))
        tensor([[64.],
                [64.]])
    """

    kinds: ClassVar[dict[str, type["Observer"]]] = {}
    kind: ClassVar[str]  # its name in a run's folder, which is part of the stored format
    mean: Tensor
    is_linear = False  # whether its scores are linear in the image, so that it takes their maximum
    max_batch: int | None = None  # for an observer so slow that progress must show within a block

    def __init_subclass__(cls, kind: str | None = None) -> None:
        cls.kind = kind or cls.__name__
        cls.kinds[cls.kind] = cls

    def __init__(self, size: Size, location_count: int, **architecture: Any) -> None:
        super().__init__()
        self.size, self.location_count = tuple(size), location_count
        self._architecture = architecture
        self.register_buffer("mean", torch.zeros(size))
        self.name = self.title = type(self).__name__
        self.record: dict[str, Any] = {}  # how its training went
        self.fitted_on: Identity | None = None
        self.held_out: HeldOut | None = None
        self.back_projection: Callable[[Tensor], Tensor] | None = None  # if it is given raw data

    def read_data_of(self, task: Task) -> None:
        """Having been fitted to `task.back_projected()`, take that task's own images."""
        viewed = task.to(torch.device("cpu")).back_projected()
        self.back_projection = cast(Any, viewed).chain[-1].of

    def forward(self, images: Tensor) -> Tensor:
        # A caller's autocast would round the pixels more coarsely than the signal.
        with torch.autocast(self.mean.device.type, enabled=False):
            images = self.checked(self.back_projection(images) if self.back_projection else images)
            return self.score(images - self.mean)

    def estimate(self, images: Tensor) -> tuple[Tensor, Tensor | None]:
        """The scores and, if they are Monte Carlo estimates, the cross-entropy in nats that each
        image's sampling error is expected to add."""
        return self(images), None

    def checked(self, images: Tensor) -> Tensor:
        """The images on this observer's device and in its type."""
        try:
            images = torch.as_tensor(images, device=self.mean.device)
        except (TypeError, ValueError, RuntimeError) as error:
            raise InputError(f"this observer needs an array of images: {error}") from None
        if images.is_complex() and images.ndim > 1:  # two channels for each, as files are read
            images = as_real(images).flatten(1, max(1, images.ndim + 1 - len(self.size)))
        if images.shape[1:] == (1, *self.size):
            images = images[:, 0]
        if images.shape[1:] != self.size:
            raise InputError(
                f"this observer needs images of shape [N, {', '.join(map(str, self.size))}] "
                f"(got {list(images.shape)})"
            )
        return images.to(self.mean.dtype)

    def score(self, deviations: Tensor) -> Tensor:
        """The scores of images less the mean signal-absent image."""
        raise NotImplementedError

    def for_task(self, task: Task) -> "Observer":
        """The observer to test on a task: this one, unless it can take on that task's signals."""
        return self

    def exhibits(self) -> dict[str, Tensor]:
        """Stacks of images that show what the observer looks for, by title."""
        return {}

    def architecture(self) -> dict[str, Any]:
        """The constructor's arguments, in plain types, from which a stored observer is rebuilt."""
        return {"size": self.size, "location_count": self.location_count, **self._architecture}
