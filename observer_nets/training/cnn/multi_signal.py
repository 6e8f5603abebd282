"""Training on images with several signals, each present independently of the others.

An ordinary image shows the network one signal at most. Where signals lie apart, each location's
likelihood ratio barely depends on the others, so an image can teach several at once. The last part
of every fit is on ordinary images, which corrects what difference there is.
"""

import math

import torch
from torch import Tensor, nn

from data_gen import Cases, SimulatedTask, Stream, Task

MULTI_SIGNAL_SHARE = 0.88
CHANCE = 0.35  # of a signal at each location
PRIOR_LOGIT = math.log(CHANCE / (1 - CHANCE))
MAX_OVERLAP = 0.2  # the sum of one signal's correlations with the others
MIN_LOCATIONS = 3
SIGNALS_WEIGHED = 5.0  # which keeps this loss about as large as the cross-entropy


def allows_multi_signal(task: Task) -> bool:
    """Whether the task can draw several signals at once, and they lie apart."""
    if not isinstance(task, SimulatedTask) or task.locations is None or task.search:
        return False
    if (footprints := task.footprints()) is None or len(footprints) < MIN_LOCATIONS:
        return False
    shapes = nn.functional.normalize(footprints.flatten(1).sqrt(), dim=1, eps=1e-300)
    return bool((shapes @ shapes.sum(0)).max() < 1 + MAX_OVERLAP)


def draw_multi_signal(task: Task, count: int, stream: Stream) -> tuple[Cases, Tensor]:
    """Cases, and their targets [N, J + 1], whose first column is −1 to mark them."""
    present = (stream.child("present").uniform(count, task.location_count) < CHANCE).float()
    return task.cases(present, stream), nn.functional.pad(present, (1, 0), value=-1.0)


def one_hot(labels: Tensor, location_count: int) -> Tensor:
    """The targets [N, J + 1] for ordinary images."""
    return (labels[:, None] == torch.arange(location_count + 1, device=labels.device)).float()


def expected_targets(targets: Tensor, responses: Tensor, overlaps: Tensor) -> Tensor:
    """Targets replaced by their probabilities given the true background, in Gaussian noise. The
    loss keeps its mean and loses noise. Responses are sᵀK⁻¹(g − b), and overlaps sᵀK⁻¹s′."""
    present, energies = targets[:, 1:], overlaps.diagonal()
    ordinary = nn.functional.pad(responses - energies / 2, (1, 0)).softmax(1)
    given_the_others = responses - present @ overlaps + (present - 0.5) * energies
    tosses = nn.functional.pad((given_the_others + PRIOR_LOGIT).sigmoid(), (1, 0), value=-1.0)
    return torch.where(targets[:, :1] < 0, tosses, ordinary)


def training_loss(scores: Tensor, targets: Tensor) -> Tensor:
    """The cross-entropy over the classes, or with several signals that of each location's toss.
    One formula serves both, so that one CUDA graph can."""
    ordinary = -(targets * nn.functional.pad(scores, (1, 0)).log_softmax(1)).sum(1)
    logits = scores + PRIOR_LOGIT
    tosses = nn.functional.softplus(logits) - targets[:, 1:] * logits
    return torch.where(targets[:, 0] < 0, SIGNALS_WEIGHED * tosses.mean(1), ordinary).mean()
