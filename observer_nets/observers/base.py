"""The observer interface."""

from typing import Any

import torch
from torch import Tensor, nn

from data_gen import InputError


class Observer(nn.Module):
    """Images [N, H, W] to scores [N, J]: one log-likelihood ratio a location."""

    mean: Tensor
    most_at_once: int | None = None  # images, for an observer so slow that progress must show

    def __init__(self, size: tuple[int, int], location_count: int, **architecture: Any) -> None:
        super().__init__()
        self.size, self.location_count = (size[0], size[1]), location_count
        self._architecture = architecture
        self.register_buffer("mean", torch.zeros(size))

    def forward(self, images: Tensor) -> Tensor:
        images = self.checked(images)
        # A caller's autocast would round the pixels more coarsely than the signal.
        with torch.autocast(images.device.type, enabled=False):
            return self.score(images - self.mean)

    def estimate(self, images: Tensor) -> tuple[Tensor, Tensor | None]:
        """The scores and, if they are Monte Carlo estimates, the cross-entropy in nats that each
        image's sampling error is expected to add."""
        return self(images), None

    def checked(self, images: Tensor) -> Tensor:
        """The images on this observer's device and in its type."""
        images = torch.as_tensor(images, device=self.mean.device)
        if images.shape[1:] != self.size:
            raise InputError(
                f"this observer needs images of shape [N, {self.size[0]}, {self.size[1]}] "
                f"(got {list(images.shape)})"
            )
        return images.to(self.mean.dtype)

    def score(self, deviations: Tensor) -> Tensor:
        """The scores of images less the mean signal-absent image."""
        raise NotImplementedError

    def exhibits(self) -> dict[str, Tensor]:
        """Stacks of images that show what the observer looks for, by title."""
        return {}

    def architecture(self) -> dict[str, Any]:
        """The constructor's arguments, in plain types, from which a stored observer is rebuilt."""
        return {"size": self.size, "location_count": self.location_count, **self._architecture}
