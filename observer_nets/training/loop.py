"""The fitting loop, on Lightning Fabric."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from data_gen import Stream, Task
from data_gen.task import block_size
from observer_nets.observers.network import Network, cross_entropy
from observer_nets.training.cuda_graph import GraphedStep
from observer_nets.training.monitor import Monitor
from observer_nets.training.validation import ValidationSet, Verdict

POINTS_A_CURVE = 4  # validations during one fit, each on this share of the validation images:
INTERIM_SHARE = 0.1
STEPS_A_REPORT = 50


class Objective(nn.Module):
    """A network with its loss. Returns what to minimise, and the cross-entropy within that."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    def targets(self, images: Tensor, backgrounds: Tensor | None) -> tuple[Tensor, ...]:
        """Anything that `forward` needs besides the images and labels, one row an image."""
        return ()

    def forward(self, images: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        loss = cross_entropy(self.network(images), labels).mean()
        return loss, loss


@dataclass(frozen=True)
class Lesson:
    """What one fit minimises, and how. Learning rates are tensors, so a CUDA graph sees changes."""

    objective: Objective
    optimisers: list[torch.optim.Optimizer]
    rate: Callable[[float], float]  # the share of the peak learning rate, by share of steps done


class Trainer:
    """Feeds every fit of a run from one stream of training images, which never repeats."""

    def __init__(
        self, task: Task, batch: int, seed: int, validation: ValidationSet, monitor: Monitor
    ) -> None:
        from lightning.fabric import Fabric  # slow to import, and only the CNN needs it

        self.task, self.batch, self.seed = task, batch, seed
        self.validation, self.monitor = validation, monitor
        self.images_drawn = 0
        self._on_gpu = task.device.type == "cuda"
        devices = [task.device.index or 0] if self._on_gpu else 1
        self.fabric = Fabric(accelerator=task.device.type, devices=devices)

    def fit(self, lesson: Lesson, images: int, name: str) -> Verdict:
        """Train on this many images, to the nearest batch, then judge on all validation images."""
        network = lesson.objective.network
        objective, *optimisers = self.fabric.setup(lesson.objective, *lesson.optimisers)
        rates = {id(g["lr"]): g["lr"] for o in lesson.optimisers for g in o.param_groups}.values()
        peaks = [rate.item() for rate in rates]

        def take_step(*batch: Tensor) -> Tensor:
            for optimiser in optimisers:
                optimiser.zero_grad()
            loss, entropy = objective(*batch)
            self.fabric.backward(loss)
            for optimiser in optimisers:
                optimiser.step()
            return entropy.detach()

        step = GraphedStep(take_step) if self._on_gpu else take_step
        steps = max(1, round(images / self.batch))
        validate_every = min(math.ceil(steps / POINTS_A_CURVE), 1000 + steps // 100)
        recent, reported = torch.zeros((), device=self.task.device), 0
        for done, batch in enumerate(self._batches(lesson.objective, steps), 1):
            for rate, peak in zip(rates, peaks, strict=True):
                rate.fill_(peak * lesson.rate((done - 0.5) / steps))
            recent += step(*batch)
            if done % STEPS_A_REPORT == 0 or done == steps:
                self._log(name, "training cross-entropy", recent.item() / (done - reported))
                self.monitor.advance((done - reported) * self.batch)
                recent, reported = recent.zero_(), done
            if done % validate_every == 0 and done < steps:
                self._validate(network, name, INTERIM_SHARE)
        return self._validate(network, name, 1.0)

    def _batches(self, objective: Objective, steps: int) -> Iterator[tuple[Tensor, ...]]:
        """Several batches are simulated at once, which spreads the cost of launching kernels."""
        together = max(1, block_size(self.task.size, self.task.device) // self.batch)
        for first in range(0, steps, together):
            labels = self.task.labels(self.images_drawn, min(together, steps - first) * self.batch)
            stream = Stream(
                self.seed,
                "cnn",
                self.images_drawn,
                self.fabric.global_rank,
                device=self.task.device,
            )
            images, backgrounds = self.task.draw_with_backgrounds(labels, stream)
            parts = (images, labels, *objective.targets(images, backgrounds))
            for batch in zip(*(part.split(self.batch) for part in parts), strict=True):
                self.images_drawn += self.batch
                yield batch

    def _validate(self, network: Network, name: str, share: float) -> Verdict:
        verdict = self.validation.judge(network, share)
        self._log(name, "validation cross-entropy", verdict.cross_entropy)
        self._log(name, "validation ALROC", verdict.area)
        return verdict

    def _log(self, name: str, figure: str, value: float) -> None:
        if not math.isfinite(value):
            raise FloatingPointError("training diverged; try a lower cnn.learning_rate")
        self.monitor.scalar(f"cnn {figure}/{name}", value, self.images_drawn)
