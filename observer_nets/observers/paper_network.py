"""The CNN of Zhou, Li and Anastasio (2020)."""

import math

from torch import Tensor, nn

from data_gen.axes import Size
from observer_nets.observers.folding import folded_features
from observer_nets.observers.network import Network

SLOPE = 0.2


class PaperNetwork(Network, kind="paper-network"):
    """The paper's CNN: layers of 5×5 filters with LeakyReLU, one max-pool and one dense layer.

    Args:
        size, location_count: The shape of one image, and J.
        depth, width: The number of layers, and of filters in each.
        channels: Whether the first axis of an image holds channels.

    Example:
        >>> PaperNetwork((32, 32), 4, depth=3, width=8)(torch.randn(2, 32, 32)).shape
        torch.Size([2, 4])
    """

    def __init__(
        self, size: Size, location_count: int, depth: int, width: int, channels: bool = False
    ) -> None:
        super().__init__(size, location_count, channels, depth=depth, width=width)
        self.depth = depth
        self.convolutions = nn.Sequential()
        for layer in range(depth):
            convolution = self.convolution(
                width if layer else self.channel_count, width, 5, padding=2
            )
            # torch's default scale would shrink the activations 2.4 times a layer.
            nn.init.kaiming_normal_(convolution.weight, a=SLOPE)
            self.convolutions.extend([convolution, nn.LeakyReLU(SLOPE)])
        self.convolutions.append(getattr(nn, f"MaxPool{len(self.space)}d")(2, ceil_mode=True))
        pooled = math.prod(math.ceil(n / 2) for n in self.space)
        self.dense = nn.Linear(width * pooled, location_count + 1)
        nn.init.zeros_(self.dense.weight)

    def score(self, deviations: Tensor) -> Tensor:
        with self.convolution_precision():
            if deviations.is_cuda and [n % 2 for n in self.size] == [0, 0]:
                layers = (each for each in self.convolutions if isinstance(each, nn.Conv2d))
                features = folded_features(deviations / self.sd, layers, SLOPE)
            else:
                standardised = deviations / self.sd
                last = standardised.movedim(1, -1) if self.channels else standardised[..., None]
                features = self.convolutions(last.movedim(-1, 1))
        logits = self.dense(features.movedim(1, -1).flatten(1).to(deviations.dtype))
        return logits[:, 1:] - logits[:, :1]
