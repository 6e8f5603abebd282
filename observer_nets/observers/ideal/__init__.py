"""The ideal observer, for the tasks on which it can be computed."""

from data_gen import InputError, SimulatedTask, Task
from data_gen.backgrounds.lumpy import LumpyBackground
from observer_nets.observers.base import Observer
from observer_nets.observers.ideal.gaussian import GaussianIdealObserver
from observer_nets.observers.ideal.known_background import KnownBackgroundIdealObserver
from observer_nets.observers.ideal.lumpy import LumpyIdealObserver
from observer_nets.observers.ideal.mixture import of_mixture
from observer_nets.observers.ideal.on_data import DataBound

__all__ = [
    "DataBound",
    "GaussianIdealObserver",
    "KnownBackgroundIdealObserver",
    "LumpyIdealObserver",
    "ideal_observer",
]


def ideal_observer(task: Task) -> Observer:
    """The ideal observer, by the method that suits the task; an InputError where there is none.

    Args:
        task: A simulated task, on the CPU.

    Example:
        >>> task = data_gen.load_task("bke")
        >>> ideal_observer(task)(task.sample(2).images).shape
        torch.Size([2, 9])
    """
    if isinstance(task, SimulatedTask) and task.chain.processing:
        return DataBound(task.size, ideal_observer(task.until("data"))).eval()
    task = task.hypotheses()
    if isinstance(task, SimulatedTask) and (task.search or task.placed_signals[0].variants):
        return of_mixture(task, ideal_observer).eval()
    if task.gaussian:
        return GaussianIdealObserver(task).eval()
    if isinstance(task, SimulatedTask) and task.noise.kind != "function":
        if isinstance(task.background, LumpyBackground) and task.is_direct:
            return LumpyIdealObserver(task).eval()
        random = task.background.random or task.chain.stages[0].random
        if not random and not any(signal.factors for signal in task.placed_signals):
            return KnownBackgroundIdealObserver(task).eval()
    raise InputError(
        "observer 'ideal' cannot be computed for this task. It needs a known signal on a known "
        "background, Gaussian classes, or a lumpy background in Gaussian or Poisson noise with no "
        "acquisition. An acquisition may not be random"
    )
