"""What every noise model offers."""

from abc import abstractmethod
from typing import ClassVar

from torch import Tensor

from data_gen.covariance import Covariance
from data_gen.errors import InputError
from data_gen.settings import Settings
from data_gen.streams import Stream


class Noise(Settings):
    counts_photons: ClassVar[bool] = False
    gaussian: ClassVar[bool] = False
    recordable: ClassVar[bool] = False
    """Whether a draw has fixed shapes and never leaves the device, as a CUDA graph needs."""

    @abstractmethod
    def measure(self, images: Tensor, stream: Stream) -> Tensor:
        """Noisy versions of noiseless images, with the same mean."""

    @abstractmethod
    def covariance(self, mean: Tensor) -> Covariance:
        """The noise's covariance, averaged over noiseless images with this mean."""

    def log_ratios(self, images: Tensor, absent: Tensor, present: Tensor) -> Tensor:
        """ln p(image | present[j]) − ln p(image | absent), as [N, J], for float64 means."""
        raise InputError("observer 'ideal' needs the density of the noise, which is not known")
