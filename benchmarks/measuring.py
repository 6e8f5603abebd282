"""Time and peak memory of a command, or of a function in a process of its own."""

import multiprocessing
import resource
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from typing import NamedTuple

# A child inherits its parent's peak memory, so a small process stands between.
TIMER = """
import resource, subprocess, sys, time
started = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=sys.stderr, check=True)
print(time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""
RSS_A_GB = 1e9 if sys.platform == "darwin" else 1e6
Work = Callable[[], object]


class Cost(NamedTuple):
    seconds: float
    gigabytes: float


def program(*arguments: object) -> list[str]:
    """The command line `observer-nets ARGUMENTS`, in this environment."""
    start = "import sys; from observer_nets.cli import main; sys.exit(main())"
    return [sys.executable, "-c", start, *map(str, arguments)]


def command_cost(command: Sequence[str], quiet: bool = True) -> Cost:
    """From start to exit."""
    shown = subprocess.DEVNULL if quiet else None
    result = subprocess.run(
        [sys.executable, "-c", TIMER, *command], stdout=subprocess.PIPE, stderr=shown
    )
    if result.returncode:
        raise RuntimeError(f"this failed: {' '.join(command)}")
    seconds, peak = map(float, result.stdout.split())
    return Cost(seconds, peak / RSS_A_GB)


def function_cost(prepare: Callable[..., Work], *arguments: object) -> Cost:
    """`prepare` is not timed. What it returns is repeated while cheap, for the best time."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as pool:
        return pool.submit(_run_function, prepare, arguments).result()


def _run_function(prepare: Callable[..., Work], arguments: Sequence[object]) -> Cost:
    work = prepare(*arguments)
    times: list[float] = []
    while len(times) < 4 and sum(times) < 1.5:
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return Cost(min(times), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / RSS_A_GB)
