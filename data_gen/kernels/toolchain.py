"""Whether GPU kernels can be compiled here. Everything also runs without them."""

import functools
import importlib.util
import os
import shutil
import sysconfig
from pathlib import Path


@functools.cache
def has_triton() -> bool:
    """Triton builds a small C module for each kernel, so it needs a compiler and Python.h too."""
    compilers = [os.environ["CC"]] if "CC" in os.environ else ["gcc", "clang"]
    headers = Path(sysconfig.get_path("include"), "Python.h")
    return bool(
        importlib.util.find_spec("triton")
        and any(map(shutil.which, compilers))
        and headers.exists()
    )
