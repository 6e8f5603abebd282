"""Backgrounds. A new kind is one class, named in `AnyBackground`."""

from data_gen.backgrounds.base import Background
from data_gen.backgrounds.clustered import ClusteredLumpyBackground
from data_gen.backgrounds.function import FunctionBackground
from data_gen.backgrounds.known import KnownBackground, NoBackground
from data_gen.backgrounds.lumpy import LumpyBackground
from data_gen.backgrounds.stored import FileBackground
from data_gen.backgrounds.texture import TextureBackground

AnyBackground = (
    NoBackground
    | KnownBackground
    | LumpyBackground
    | ClusteredLumpyBackground
    | TextureBackground
    | FileBackground
    | FunctionBackground
)

__all__ = ["AnyBackground", "Background"]
