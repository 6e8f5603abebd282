"""The processes that train one network together, through Lightning's DDP.

Rank 0 does all that one process would, and alone reads and writes the run's folder. The other ranks
wait until it shares a piece of training with them.
"""

import contextlib
import datetime
import functools
import os
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, TypeVar

import numba
import torch

from data_gen import InputError
from observer_nets.devices import find_device

if TYPE_CHECKING:
    from lightning.fabric import Fabric

T = TypeVar("T")
LONGEST_WAIT = datetime.timedelta(days=20)  # of the other ranks, while rank 0 works alone


class ProcessGroup:
    """The processes of one training: only this one, unless made by `launch`."""

    def __init__(self, fabric: "Fabric | None" = None) -> None:
        self._fabric = fabric
        self.rank, self.size = (fabric.global_rank, fabric.world_size) if fabric else (0, 1)
        self._others_wait = self.rank == 0

    def fabric(self, device: torch.device) -> "Fabric":
        from lightning.fabric import Fabric  # slow to import, and only the CNN needs it
        from lightning.fabric.plugins.environments import LightningEnvironment

        devices = [device.index or 0] if device.type == "cuda" else 1
        # Left to detect a cluster, it would refuse a SLURM job of several tasks.
        return self._fabric or Fabric(
            accelerator=device.type, devices=devices, plugins=LightningEnvironment()
        )

    def broadcast(self, compute: Callable[[], T]) -> T:
        """A value that only rank 0 computes, so that all ranks decide alike."""
        if not self._fabric:
            return compute()
        return self._fabric.broadcast(None if self.rank else compute())  # type: ignore[return-value]

    @contextlib.contextmanager
    def sharing(self, work: Callable[..., object], *arguments: object) -> Iterator[None]:
        """Have every other rank call work(*arguments, device, group), as rank 0 now must."""
        self.broadcast(lambda: functools.partial(work, *arguments))
        self._others_wait = False
        yield
        self._others_wait = True

    def dismiss(self) -> None:
        """Let the other ranks exit. If they are still at work, they stop when rank 0 does."""
        if self._others_wait:
            self.broadcast(lambda: None)

    def serve(self) -> None:
        assert self._fabric
        while work := self._fabric.broadcast(None):
            work(self._fabric.device, self)


@contextlib.contextmanager
def launch(device: str, devices: int | None, nodes: int | None) -> Iterator[ProcessGroup]:
    """Starts the other processes, unless torchrun or SLURM has. `devices` is for each node."""
    on_this_node = int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    devices = devices or on_this_node
    by_torchrun = (
        int(os.environ.get("WORLD_SIZE", 1)) // devices if "LOCAL_WORLD_SIZE" in os.environ else 1
    )
    nodes = nodes or by_torchrun
    if devices * nodes == 1:
        yield ProcessGroup()
        return
    from lightning.fabric import Fabric
    from lightning.fabric.plugins.environments import LightningEnvironment
    from lightning.fabric.strategies import DDPStrategy

    # A batch script has SLURM's variables too, but only srun starts the other tasks.
    started = "LOCAL_WORLD_SIZE" in os.environ or int(os.environ.get("SLURM_STEP_NUM_TASKS", 1)) > 1
    if nodes > 1 and not started:
        raise InputError("`nodes=`: start the command with srun or torchrun")
    kind = find_device(device).type
    available = torch.cuda.device_count() if kind == "cuda" else os.cpu_count() or 1
    if ":" in device or devices > available:
        raise InputError(f"`devices=`: this machine has {available}, and `device=` cannot name one")
    # Threads that spin while they wait are ruinous when there are more of them than cores.
    torch.set_num_threads(max(1, numba.config.NUMBA_NUM_THREADS // devices))
    try:
        strategy, alone = DDPStrategy(timeout=LONGEST_WAIT), LightningEnvironment()
        fabric = Fabric(
            accelerator=kind, strategy=strategy, devices=devices, num_nodes=nodes,
            plugins=None if started else alone,
        )  # fmt: skip
        fabric.launch()
    except ValueError as error:
        raise InputError(f"`devices=`: {error}") from None
    group = ProcessGroup(fabric)
    try:
        yield group
    finally:
        group.dismiss()
