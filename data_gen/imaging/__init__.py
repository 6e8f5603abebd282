"""The imaging chain: torch modules from the object to the image that an observer sees."""

from data_gen.imaging.blur import Blur, Imaging
from data_gen.imaging.stage import Chain, Stage

__all__ = ["Blur", "Chain", "Imaging", "Stage"]
