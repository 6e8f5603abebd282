"""Choosing the device, and checking that the work fits in it."""

import contextlib
import ctypes
import platform
import re
from collections.abc import Iterator

import psutil
import torch

from data_gen.errors import InputError

GLIBC_THRESHOLDS = {-1: 2**29, -3: 2**25}  # M_TRIM_THRESHOLD and M_MMAP_THRESHOLD, in bytes


def best_device_type() -> str:
    return "cuda" if torch.cuda.is_available() else "cpu"


def choose_device(name: str | torch.device = "auto") -> torch.device:
    name = str(name)
    if name == "auto":
        name = best_device_type()
    if name == "cpu":
        return torch.device("cpu")
    gpu = re.fullmatch(r"cuda(?::([0-9]+))?", name)
    if not gpu:
        raise InputError(f"unknown device {name!r}: use auto, cpu, cuda or cuda:N")
    index = int(gpu[1] or 0)
    if not torch.cuda.is_available() or index >= torch.cuda.device_count():
        raise InputError(f"device {name!r} is not available: torch finds no such GPU")
    torch.cuda.set_device(index)
    return torch.device("cuda", index)


@contextlib.contextmanager
def fast_cpu() -> Iterator[None]:
    """Flush denormals, which slow a CPU many times over, and have the allocator reuse memory.

    glibc hands a batch's memory back to the system, and faulting it in again can take ten times as
    long as the arithmetic. That setting cannot be undone, and stays for the process.
    """
    if platform.libc_ver()[0] == "glibc":
        for option, size in GLIBC_THRESHOLDS.items():
            ctypes.CDLL(None).mallopt(option, size)
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)


@contextlib.contextmanager
def one_thread(wanted: bool) -> Iterator[None]:
    """Small operations gain nothing from threads, and take ten times as long if a core is busy."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1 if wanted else threads)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


@contextlib.contextmanager
def blaming_memory_on(settings: str) -> Iterator[None]:
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        # torch's CPU allocator raises a plain RuntimeError.
        if isinstance(error, MemoryError | torch.OutOfMemoryError) or "allocate memory" in str(
            error
        ):
            raise InputError(f"out of memory: lower {settings}") from None
        raise


def require_memory(setting: str, values: int, device: torch.device) -> None:
    """Refuse this many float32 values if the device could never hold them."""
    if device.type == "cuda":
        total = torch.cuda.get_device_properties(device).total_memory
    else:
        total = psutil.virtual_memory().total
    if 4 * values > 0.8 * total:
        raise InputError(
            f"{setting}: needs {4 * values / 1e9:.3g} GB, and this device has {total / 1e9:.3g} GB"
        )
