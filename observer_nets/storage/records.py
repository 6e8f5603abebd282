"""Files of records and tensors: written whole, and read without running code."""

import contextlib
import io
import pickle
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Self

import pydantic
import torch
from ruamel.yaml import YAML

from data_gen import InputError
from observer_nets.storage.files import replacing


class Versioned(pydantic.BaseModel):
    format_version: int

    @classmethod
    def read(cls, path: Path, latest: int) -> Self:
        text = path.read_bytes()
        try:
            version = Versioned.model_validate_json(text).format_version
            if not 1 <= version <= latest:
                raise InputError(f"{path} has format version {version}; upgrade observer-nets")
            return cls.model_validate_json(text)
        except pydantic.ValidationError as error:
            raise InputError(f"{path} is damaged: {error.errors()[0]['msg']}") from None

    def write(self, path: Path) -> None:
        with replacing(path) as partial:
            partial.write_text(self.model_dump_json(indent=2) + "\n", encoding="utf-8")


def as_yaml(values: Mapping[str, Any]) -> str:
    yaml, text = YAML(typ="safe", pure=True), io.StringIO()
    yaml.representer.sort_base_mapping_type_on_output = False
    yaml.dump(values, text)
    return text.getvalue()


def save_tensors(state: dict[str, Any], path: Path) -> None:
    torch.save(state, file := io.BytesIO())  # torch's own writer does not say that a disk is full
    with replacing(path) as partial:
        partial.write_bytes(file.getbuffer())


def load_tensors(path: Path) -> dict[str, Any]:
    """Tensors and plain values, on the CPU. The file cannot run code."""
    with opening(path):
        with zipfile.ZipFile(path) as archive:
            if archive.testzip():  # torch does not check, and a changed weight would pass
                raise zipfile.BadZipFile
        return dict(torch.load(path, map_location="cpu", weights_only=True))


@contextlib.contextmanager
def opening(path: Path) -> Iterator[None]:
    try:
        yield
    except (
        OSError, EOFError, RuntimeError, LookupError, TypeError, ValueError,
        pickle.UnpicklingError, zipfile.BadZipFile, zlib.error,
    ):  # fmt: skip
        raise InputError(f"{path} is missing, damaged or not what a run keeps there") from None
