from .covariance import Covariance as Covariance
from .errors import InputError as InputError
from .simulation import SimulatedTask as SimulatedTask
from .simulation import TaskSettings as TaskSettings
from .streams import Stream as Stream
from .task import Cases as Cases
from .task import Task as Task
from .task_file import load_task as load_task
