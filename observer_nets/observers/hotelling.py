"""The scanning Hotelling observer."""

import torch
from torch import Tensor

from data_gen.axes import Size
from data_gen.moments import ClassStatistics
from observer_nets.observers.base import Observer


class HotellingObserver(Observer, kind="hotelling"):
    """The Hotelling observer: λ_j = w_jᵀ(g − b̄ − s_j/2), with the template w_j = K⁻¹s_j.

    Args:
        size, location_count: The shape of one image, and J. `fit` takes both from the statistics.

    Example:
        >>> HotellingObserver.fit(ClassStatistics.of(data_gen.load_task("ct"))).snr
        tensor([3.0408])
    """

    templates: Tensor
    snr: Tensor
    is_linear = True

    def __init__(self, size: Size, location_count: int) -> None:
        super().__init__(size, location_count)
        self.register_buffer("templates", torch.zeros(location_count, *size))
        self.register_buffer("snr", torch.zeros(location_count))

    @classmethod
    @torch.no_grad()
    def fit(cls, statistics: ClassStatistics) -> "HotellingObserver":
        templates, snr = statistics.hotelling()
        observer = cls(statistics.mean.shape, len(snr)).to(snr.device)
        observer.load_state_dict({"mean": statistics.mean, "templates": templates, "snr": snr})
        return observer

    def score(self, deviations: Tensor) -> Tensor:
        return deviations.flatten(1) @ self.templates.flatten(1).T - self.snr.square() / 2

    def exhibits(self) -> dict[str, Tensor]:
        return {"templates": self.templates}
