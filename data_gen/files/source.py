"""The settings of a task file's section that reads images."""

import functools
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator

from data_gen.errors import InputError
from data_gen.files.image_set import ImageSet
from data_gen.files.stack import Stack
from data_gen.settings import Settings, Whole

GROUPINGS = ("pairs", "files", "none")  # what `groups` can be besides a table


def _absolute(path: str) -> str:
    return str(Path(path).expanduser().absolute())


Place = Annotated[str, AfterValidator(_absolute)]
Groups = Annotated[str, AfterValidator(lambda x: x if x in GROUPINGS else _absolute(x))]


class FileSource(Settings):
    path: Place
    axis: Whole | None = None
    digest: str | None = None  # set by training, so that other images cannot pass for these

    def open(self, size: tuple[int, int] | None = None) -> ImageSet:
        """The images, which must have this size if one is given."""
        stack = Stack(self.path, self.axis)
        if size and stack.size != size:
            raise InputError(
                f"{self.path} has images of size {list(stack.size)}, but `size` is {list(size)}"
            )
        changed = tuple(part.path.stat().st_mtime_ns for part in stack.parts)
        images = _read(self.path, self.axis, changed)
        if self.digest not in (None, images.digest):
            raise InputError(f"{self.path} no longer holds the images that the run was trained on")
        return images


@functools.lru_cache(maxsize=4)
def _read(path: str, axis: int | None, _changed: tuple[int, ...]) -> ImageSet:
    images = ImageSet([Stack(path, axis)])
    images.keep_in_memory()
    return images
