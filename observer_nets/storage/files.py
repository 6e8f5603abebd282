"""Naming, claiming and writing folders, such that nothing of the user's is lost."""

import contextlib
import hashlib
import os
import re
from collections.abc import Iterator
from pathlib import Path

from data_gen.errors import InputError

LOCK, PARTIAL = ".lock", ".partial-"


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A path to write to, which takes the file's place only once it is whole."""
    partial = path.with_name(f"{PARTIAL}{os.getpid()}-{path.name}")
    try:
        yield partial
        partial.replace(path)
    except OSError as error:
        raise OSError(f"cannot write {path}: {error.strerror or error}") from None
    finally:
        partial.unlink(missing_ok=True)


@contextlib.contextmanager
def claimed(folder: Path) -> Iterator[None]:
    """Make the folder, and keep other training processes out of it."""
    import filelock  # slow to import, and only training needs it

    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(folder / LOCK).acquire(blocking=False)
    except filelock.Timeout:
        raise InputError(f"another process is training in {folder}") from None
    with lock:
        yield


def is_vacant(folder: Path) -> bool:
    """Whether a folder is missing, or holds only what a killed process leaves behind."""
    leftovers = (path.name.startswith((LOCK, PARTIAL)) for path in folder.glob("*"))
    return not folder.is_file() and all(leftovers)


def folder_name(*parts: str) -> str:
    """Safe on any file system. A digest stands in for whatever had to be dropped."""
    name = "-".join(filter(None, parts))
    safe = re.sub(r"[^\w.=+-]+", "_", name)[:60]
    return name if safe == name else f"{safe}-{digest(name)}"


def digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogateescape")).hexdigest()[:8]
