"""Training on images with several signals, each present or not by its own toss.

An ordinary image shows the network one signal at most. Where signals lie apart, each location's
likelihood ratio barely depends on the others, so an image can teach several at once. The last part
of every fit is on ordinary images, which corrects what difference there is.
"""

import math

import torch
from torch import Tensor, nn

from data_gen import SimulatedTask, Stream, Task

CROWDED_SHARE = 0.88
CHANCE = 0.35  # of a signal at each location
MOST_OVERLAP = 0.2  # the sum of one signal's correlations with the others
FEWEST_LOCATIONS = 3
SIGNALS_WEIGHED = 5.0  # which keeps this loss about as large as the cross-entropy


def can_crowd(task: Task) -> bool:
    if not isinstance(task, SimulatedTask) or task.location_count < FEWEST_LOCATIONS:
        return False
    shapes = nn.functional.normalize(task.footprints().flatten(1).sqrt(), dim=1, eps=1e-300)
    return bool((shapes @ shapes.sum(0)).max() < 1 + MOST_OVERLAP)


def draw_crowded(task: Task, count: int, stream: Stream) -> tuple[Tensor, Tensor, Tensor]:
    """Images, backgrounds, and answers [N, J + 1] whose first column is −1 to mark them."""
    assert isinstance(task, SimulatedTask)
    present = (stream.child("present").uniform(count, task.location_count) < CHANCE).float()
    return *task.draw_crowded(present, stream), nn.functional.pad(present, (1, 0), value=-1.0)


def one_of_each(labels: Tensor, location_count: int) -> Tensor:
    """The answers [N, J + 1] for ordinary images."""
    return (labels[:, None] == torch.arange(location_count + 1, device=labels.device)).float()


def training_loss(scores: Tensor, answers: Tensor) -> Tensor:
    """The cross-entropy over the classes, or for crowded images that of each location's toss. One
    formula serves both, so that one CUDA graph can."""
    ordinary = -(answers * nn.functional.pad(scores, (1, 0)).log_softmax(1)).sum(1)
    logits = scores + math.log(CHANCE / (1 - CHANCE))
    tosses = nn.functional.softplus(logits) - answers[:, 1:] * logits
    return torch.where(answers[:, 0] < 0, SIGNALS_WEIGHED * tosses.mean(1), ordinary).mean()
