"""The imaging chain: torch modules from the object to the image that an observer sees."""

from data_gen.imaging import ct, mri, user_stage
from data_gen.imaging.blur import Blur, Imaging
from data_gen.imaging.chain import Chain
from data_gen.imaging.stage import Stage

__all__ = ["Blur", "Chain", "Imaging", "Stage", "ct", "mri", "user_stage"]
