"""A stack of 5×5 convolutions, computed exactly on blocks of 2×2 pixels.

Each becomes a 3×3 convolution with four times the channels. That is more arithmetic, but 32
channels leave a GPU's tensor cores mostly idle, and 128 do not.
"""

import functools
from collections.abc import Callable, Iterable

import torch
from torch import Tensor, nn

from data_gen.kernels.toolchain import has_triton

CHANNEL_MULTIPLE = 8


def folded_features(images: Tensor, layers: Iterable[nn.Conv2d], slope: float) -> Tensor:
    """Images [N, H, W] of even size, through each layer and LeakyReLU, then a 2×2 max-pool."""
    padding = -4 % CHANNEL_MULTIPLE
    features = nn.functional.pad(
        nn.functional.pixel_unshuffle(images[:, None], 2), (0,) * 5 + (padding,)
    )
    features = features.contiguous(memory_format=torch.channels_last)
    training = images.is_cuda and torch.is_grad_enabled() and torch.is_autocast_enabled("cuda")
    apply = _compiled_layer() if training and has_triton() else _layer
    for layer in layers:
        assert layer.bias is not None
        weight = _folded(layer.weight)
        weight = nn.functional.pad(weight, (0,) * 5 + (features.shape[1] - weight.shape[1],))
        weight = weight.contiguous(memory_format=torch.channels_last)
        features = apply(features, weight, layer.bias.repeat(4), slope)
    return features.unflatten(1, (4, -1)).amax(1)


def _folded(weight: Tensor) -> Tensor:
    """The pixel at place (p, r) of a block sees a 6×6 patch, with the kernel at offset (p, r)."""
    places = [nn.functional.pad(weight, (r, 1 - r, p, 1 - p)) for p in (0, 1) for r in (0, 1)]
    by_block = torch.cat(places).unflatten(3, (3, 2)).unflatten(2, (3, 2))
    return by_block.permute(0, 3, 5, 1, 2, 4).flatten(1, 3)


def _layer(features: Tensor, weight: Tensor, bias: Tensor, slope: float) -> Tensor:
    return nn.functional.leaky_relu(nn.functional.conv2d(features, weight, bias, padding=1), slope)


@functools.cache
def _compiled_layer() -> Callable[[Tensor, Tensor, Tensor, float], Tensor]:
    """One layer and not the network, so that every depth of a search shares two compilations."""
    return torch.compile(_layer, dynamic=False)
