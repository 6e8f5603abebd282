"""The observer interface."""

from typing import Any

import torch
from torch import Tensor, nn

from data_gen import InputError


class Observer(nn.Module):
    """Images [N, H, W] to scores [N, J]: one log-likelihood ratio a location."""

    mean: Tensor

    def __init__(self, size: tuple[int, int], location_count: int, **architecture: Any) -> None:
        super().__init__()
        self.size, self.location_count = (size[0], size[1]), location_count
        self._architecture = architecture
        self.register_buffer("mean", torch.zeros(size))

    def forward(self, images: Tensor) -> Tensor:
        images = torch.as_tensor(images, device=self.mean.device)
        if images.shape[1:] != self.size:
            raise InputError(
                f"this observer needs images of shape [N, {self.size[0]}, {self.size[1]}] "
                f"(got {list(images.shape)})"
            )
        # A caller's autocast would round the pixels more coarsely than the signal.
        with torch.autocast(images.device.type, enabled=False):
            return self.score(images.to(self.mean.dtype) - self.mean)

    def score(self, deviations: Tensor) -> Tensor:
        """The scores of images less the mean signal-absent image."""
        raise NotImplementedError

    def architecture(self) -> dict[str, Any]:
        """The constructor's arguments, in plain types, from which a stored observer is rebuilt."""
        return {"size": self.size, "location_count": self.location_count, **self._architecture}
