"""Where images come from: backgrounds, signals, imaging, noise, and the task that joins them."""

from data_gen.covariance import Covariance
from data_gen.settings import InputError
from data_gen.simulation import SimulatedTask, TaskSettings
from data_gen.streams import Stream
from data_gen.task import Cases, Task
from data_gen.task_file import load_task

__all__ = [
    "Cases",
    "Covariance",
    "InputError",
    "SimulatedTask",
    "Stream",
    "Task",
    "TaskSettings",
    "load_task",
]
