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
# How the CPU's allocator, CUDA and its libraries say so, in a plain RuntimeError.
OUT_OF_MEMORY = re.compile("allocate memory|out of memory|ALLOC_FAILED|cublasCreate")


def find_device(name: str | torch.device = "auto") -> torch.device:
    """The device of that name, checked but not opened. `auto` is the first GPU that can be used."""
    name, count = str(name), torch.cuda.device_count() if torch.cuda.is_available() else 0
    if name == "auto":
        name = next((f"cuda:{index}" for index in range(count) if _has_kernels(index)), "cpu")
    if name == "cpu":
        return torch.device("cpu")
    gpu = re.fullmatch(r"cuda(?::([0-9]+))?", name)
    if not gpu:
        raise InputError(f"unknown device {name!r}: use auto, cpu, cuda or cuda:N")
    index = int(gpu[1] or 0)
    if index >= count:
        raise InputError(f"device {name!r} is not available: torch finds no such GPU")
    if not _has_kernels(index):
        raise InputError(
            f"device {name!r}: torch {torch.__version__} has no kernels for the "
            f"{torch.cuda.get_device_name(index)}. Install a build that has, or use the CPU"
        )
    return torch.device("cuda", index)


def choose_device(name: str | torch.device = "auto") -> torch.device:
    """The device of that name, which becomes this process's own."""
    device = find_device(name)
    if device.type == "cuda":
        torch.cuda.set_device(device)
    return device


def device_name(device: torch.device) -> str:
    return torch.cuda.get_device_name(device) if device.type == "cuda" else "cpu"


def _has_kernels(index: int) -> bool:
    """A binary runs on later cards of its generation, and PTX (`compute_`) on any later card."""
    card = torch.cuda.get_device_properties(index)
    built = re.findall(r"(sm|compute)_(\d+)(\d)", " ".join(torch.cuda.get_arch_list()))
    return not built or any(
        (int(major), int(minor)) <= (card.major, card.minor)
        and (kind == "compute" or int(major) == card.major)
        for kind, major, minor in built
    )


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
        if isinstance(error, MemoryError) or OUT_OF_MEMORY.search(str(error)):
            raise InputError(f"out of memory: lower {settings}") from None
        raise


def room(device: torch.device) -> int:
    """The bytes that this process may use: on a GPU, what other processes have left. A host can
    swap, and drop its caches."""
    if device.type == "cuda":
        return torch.cuda.mem_get_info(device)[0] + torch.cuda.memory_reserved(device)
    return psutil.virtual_memory().total


def require_memory(setting: str, values: int, device: torch.device) -> None:
    """Refuse this many float32 values if the device cannot hold them."""
    if 4 * values > 0.8 * (free := room(device)):
        raise InputError(
            f"{setting}: needs {4 * values / 1e9:.3g} GB, and this device has {free / 1e9:.3g} GB"
        )
