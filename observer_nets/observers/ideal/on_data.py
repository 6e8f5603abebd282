"""The ideal observer of a task with processing, which reads the data before it."""

from torch import Tensor

from data_gen import InputError
from data_gen.axes import Size
from observer_nets.observers.base import Observer


class DataBound(Observer):
    """Processing adds no information, so the ideal observer of the data bounds every observer of
    the final images. An evaluation gives `ideal` the data of the same cases."""

    def __init__(self, size: Size, ideal: Observer) -> None:
        super().__init__(size, ideal.location_count)
        self.ideal = ideal

    def score(self, deviations: Tensor) -> Tensor:
        raise InputError(
            "this ideal observer reads the data, and not processed images. Give it to `evaluate` "
            'with the task, or fit it to task.until("data")'
        )
