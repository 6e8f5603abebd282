"""The noise model, and the stage of the chain that applies one."""

from abc import abstractmethod
from typing import ClassVar

from torch import Tensor

from data_gen.axes import Size, Spacing
from data_gen.covariance import Covariance, Moments
from data_gen.errors import InputError
from data_gen.imaging.stage import Stage
from data_gen.settings import Settings
from data_gen.streams import Stream


class Noise(Settings):
    kind: str = "own"
    counts_photons: ClassVar[bool] = False
    gaussian: ClassVar[bool] = False
    static_shapes: ClassVar[bool] = False

    def on(self, size: Size, spacing: Spacing) -> "Noise":
        """This noise made ready for objects of this size and spacing, if it depends on them."""
        return self

    @abstractmethod
    def measure(self, images: Tensor, stream: Stream) -> Tensor:
        """Noisy versions of noiseless images, which have the same mean if `covariance` is known."""

    def covariance(self, mean: Tensor) -> Covariance | None:
        """The noise's covariance, averaged over noiseless images with this mean, if it is known."""
        return None

    def scale_error(self, template: Tensor, variance: float) -> tuple[str, float] | None:
        """If the noise is estimated: a key to its source, and the standard error of ln d′ of a
        linear observer with this float64 template, whose output has this variance in all."""
        return None

    def log_ratios(self, images: Tensor, absent: Tensor, present: Tensor) -> Tensor:
        """ln p(image | present[j]) − ln p(image | absent), as [N, J], for float64 means."""
        raise InputError("observer 'ideal' needs the density of the noise, which is not known")


class NoiseStage(Stage):
    def __init__(self, noise: Noise, is_complex: bool = False) -> None:
        super().__init__(noise)
        self.noise, self.static_shapes, self.complex = noise, noise.static_shapes, is_complex

    def forward(self, images: Tensor, stream: Stream) -> Tensor:
        return self.noise.measure(images, stream)

    def moments(self, means: Tensor, covariances: list[Covariance]) -> Moments | None:
        added = [self.noise.covariance(mean) for mean in means]
        sums = [x + own for x, own in zip(covariances, added, strict=True) if own]
        return (means, sums) if sums else None
