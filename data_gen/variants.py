"""The forms that a signal may take, each as likely as the others."""

import dataclasses
from collections.abc import Callable, Mapping

import torch
from torch import Tensor

from data_gen.axes import Size, per_image
from data_gen.streams import Stream
from data_gen.unknowns import add_patches, support

NEGLIGIBLE = 1e-13  # of a signal's energy, beyond each side of its patch
CLUSTERING_STEPS = 10


@dataclasses.dataclass(frozen=True)
class Variants:
    """Patches [K, *shape] whose first pixel lies at `corner`, and each one's settings by name.

    Unless they are `complete`, the patches are examples, and signals come from a `source` or files.
    """

    patches: Tensor
    corner: tuple[int, ...]
    values: Mapping[str, Tensor] = dataclasses.field(default_factory=dict)
    source: Callable[[int, Stream], Tensor] | None = None
    complete: bool = True

    @classmethod
    def of(cls, images: Tensor, values: Mapping[str, Tensor] = {}) -> "Variants":
        box = support(images.detach().square().sum(0), NEGLIGIBLE)
        return cls(images[:, *box].float().contiguous(), tuple(x.start for x in box), values)

    def draw(self, count: int, stream: Stream) -> tuple[Tensor, dict[str, Tensor]]:
        if self.source:
            return self.source(count, stream), {}
        rows = stream.indices(len(self.patches), count)
        return self.patches[rows], {name: each[rows] for name, each in self.values.items()}

    def corners(self, count: int, origin: tuple[int, ...] | None = None) -> Tensor:
        """[count, axes], from the image's first pixel or from another."""
        each = zip(self.corner, origin or [0] * len(self.corner), strict=True)
        device = self.patches.device
        return torch.stack([torch.full((count,), a - b, device=device) for a, b in each], 1)

    def in_channels(self, gains: Tensor) -> "Variants":
        def spread(patches: Tensor) -> Tensor:
            return patches[:, None] * per_image(gains.to(patches), patches)

        source = self.source
        return dataclasses.replace(
            self, patches=spread(self.patches), corner=(0, *self.corner),
            source=source and (lambda count, stream: spread(source(count, stream))),
        )  # fmt: skip

    def images(self, size: Size, patches: Tensor | None = None) -> Tensor:
        """The patches, or others of their shape, in their place on empty images."""
        patches = self.patches if patches is None else patches
        images = patches.new_zeros(len(patches), *size)
        add_patches(images, patches, self.corners(len(patches)))
        return images

    def binned(self, name: str, count: int) -> list["Variants"]:
        """Equally likely groups, by one of the values from low to high."""
        groups = self.values[name].argsort().view(count, -1)
        return [
            Variants(self.patches[rows], self.corner, {k: x[rows] for k, x in self.values.items()})
            for rows in groups
        ]

    def clustered(self, count: int) -> tuple[Tensor, Tensor]:
        """A few patches that stand for all of them, by k-means, and the share that each has."""
        flat = self.patches.flatten(1).cpu()
        order = (flat @ (flat[flat.norm(dim=1).argmax()] - flat.mean(0))).argsort().argsort()
        nearest, centres = order * count // len(flat), flat.new_zeros(count, flat.shape[1])
        for _ in range(CLUSTERING_STEPS):
            members = torch.nn.functional.one_hot(nearest, count).T.float()
            sizes = members.sum(1, keepdim=True)
            centres = torch.where(sizes > 0, members @ flat / sizes, flat[:1])
            nearest = torch.cdist(flat, centres).argmin(1)
        shares = sizes[:, 0].clamp(min=1e-6) / len(flat)
        return centres.view(-1, *self.patches.shape[1:]).to(self.patches), shares.to(self.patches)
