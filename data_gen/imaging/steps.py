"""The settings of the steps before and after the noise. A new kind is one subclass."""

from abc import abstractmethod

from data_gen.imaging.stage import Feed, Stage
from data_gen.settings import Settings


class Step(Settings):
    @property
    def title(self) -> str:
        return str(getattr(self, "kind", ""))

    @abstractmethod
    def stage(self, feed: Feed) -> Stage:
        """The stage with these settings, or an InputError if it cannot take that input."""


class Acquisition(Step):
    """The section `acquisition`: from objects to their noiseless data."""


class ProcessingStep(Step):
    """An entry of `processing`: a reconstruction, a denoiser or a filter."""
