"""Backgrounds. A new kind is one subclass of `Background`, with its `kind`."""

from data_gen.backgrounds import clustered, function, known, lumpy, stored, texture
from data_gen.backgrounds.base import Background

__all__ = ["Background", "clustered", "function", "known", "lumpy", "stored", "texture"]
