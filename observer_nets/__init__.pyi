from . import fourier as fourier
from . import roc as roc
from .api import assess as assess
from .api import compare as compare
from .api import evaluate as evaluate
from .api import fit as fit
from .api import load as load
from .api import train as train
from .observers import Observer as Observer
from .report.result import Result as Result
from .training.context import Method as Method
from .training.linear import LinearMethod as LinearMethod
from .training.registry import register as register

__version__: str
from .design.detectability import detectability as detectability
from .design.optimisation import optimise as optimise
from .observers.answers import answers as answers
