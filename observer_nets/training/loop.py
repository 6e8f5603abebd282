"""The fitting loop, on Lightning Fabric."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from data_gen import Stream, Task
from observer_nets.observers.network import Network
from observer_nets.training import cuda_graph
from observer_nets.training.crowding import draw_crowded, one_of_each, training_loss
from observer_nets.training.journal import State
from observer_nets.training.monitor import Monitor
from observer_nets.training.recovery import Recovery
from observer_nets.training.validation import DIVERGED, ValidationSet, Verdict

POINTS_A_CURVE = 4  # validations during one fit, each on this share of the validation images:
INTERIM_SHARE = 0.1
STEPS_A_REPORT = 50


class Objective(nn.Module):
    """A network with its loss. Returns what to minimise, and the cross-entropy within that."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    def targets(self, images: Tensor, backgrounds: Tensor | None) -> tuple[Tensor, ...]:
        """Anything that `forward` needs besides the images and answers, one row an image."""
        return ()

    def forward(self, images: Tensor, answers: Tensor) -> tuple[Tensor, Tensor]:
        loss = training_loss(self.network(images), answers)
        return loss, loss


@dataclass(frozen=True)
class Lesson:
    """What one fit minimises, and how. Learning rates are tensors, so a CUDA graph sees changes."""

    objective: Objective
    optimisers: list[torch.optim.Optimizer]
    rate: Callable[[float], float]  # the share of the peak learning rate, by share of steps done
    crowded: float = 0.0  # the share of steps, from the first, whose images hold several signals

    def rates(self) -> list[Tensor]:
        return [group["lr"] for each in self.optimisers for group in each.param_groups]

    def state_dict(self) -> State:
        optimisers = [each.state_dict() for each in self.optimisers]
        return {"weights": self.objective.state_dict(), "optimisers": optimisers}

    def load_state_dict(self, state: State) -> None:
        self.objective.load_state_dict(state["weights"])
        for optimiser, stored in zip(self.optimisers, state["optimisers"], strict=True):
            # With our own groups, since loading would leave the learning rates on the CPU.
            groups = optimiser.state_dict()["param_groups"]
            optimiser.load_state_dict({"state": stored["state"], "param_groups": groups})


class Trainer:
    """Feeds every fit of a run from one stream of training images, which never repeats.

    The members of a team each take a share of every batch, from streams of their own.
    """

    def __init__(
        self, task: Task, batch: int, seed: int, validation: ValidationSet, monitor: Monitor
    ) -> None:
        self.task, self.seed, self.validation, self.monitor = task, seed, validation, monitor
        self._team, self._share = monitor.team, math.ceil(batch / monitor.team.size)
        self.batch, self.images_drawn, self._fits = self._share * self._team.size, 0, 0
        self.fabric = self._team.fabric(task.device)

    def fit(self, lesson: Lesson, images: int, name: str) -> Verdict:
        """Train on this many images, to the nearest batch, then judge on all validation images."""
        self._fits += 1
        key, journal, network = f"cnn-{self._fits}", self.monitor.journal, lesson.objective.network
        peaks = [rate.item() for rate in lesson.rates()]
        state = self._team.from_leader(lambda: journal.load(key)) or {"steps": 0}
        if done := state["steps"]:
            lesson.load_state_dict(state)
        self._advance(done)
        if "losses" in state:
            return Verdict(state["losses"], state["area"])

        learn, rates = self._learn(lesson), lesson.rates()
        steps, recovery = max(1, round(images / self.batch)), Recovery(**state.get("recovery", {}))
        validate_every = min(math.ceil(steps / POINTS_A_CURVE), 1000 + steps // 100)
        recent = state.get("recent", torch.zeros(())).to(self.task.device)
        for crowded, last in ((True, int(lesson.crowded * steps)), (False, steps)):
            step = self._step(functools.partial(self._draw, lesson, crowded), learn)
            while done < last:
                done += 1
                for rate, peak in zip(rates, peaks, strict=True):
                    rate.fill_(peak * recovery.pace * lesson.rate((done - 0.5) / steps))
                recent += step((self.seed, "cnn", self.images_drawn, self._team.rank))
                self._advance(1)
                if done % STEPS_A_REPORT == 0 or done == steps:
                    self._report(lesson, name, recent / (1 + (done - 1) % STEPS_A_REPORT), recovery)
                    recent.zero_()
                if done % validate_every == 0 and done < steps:
                    self._validate(network, name, INTERIM_SHARE)
                if journal.is_due:
                    position = {"steps": done, "recent": recent, "recovery": vars(recovery)}
                    journal.save(key, position | lesson.state_dict())
        verdict = self._validate(network, name, 1.0)
        journal.save(key, {"steps": done, **lesson.state_dict(), **vars(verdict)})
        return verdict

    def judge(self, network: Network, share: float = 1.0) -> Verdict:
        return self._team.from_leader(lambda: self.validation.judge(network, share))

    def _step(self, draw: cuda_graph.Draw, learn: cuda_graph.Learn) -> cuda_graph.Step:
        device = self.task.device
        if self._team.size > 1 or not cuda_graph.can_record(device):
            return lambda path: learn(*draw(Stream(*path, device=device)))
        record = cuda_graph.drawing_inside if self.task.recordable else cuda_graph.drawing_outside
        return record(draw, learn, device)

    def _learn(self, lesson: Lesson) -> cuda_graph.Learn:
        objective, *optimisers = self.fabric.setup(lesson.objective, *lesson.optimisers)

        def take_step(*batch: Tensor) -> Tensor:
            for optimiser in optimisers:
                optimiser.zero_grad()
            loss, entropy = objective(*batch)
            self.fabric.backward(loss)
            for optimiser in optimisers:
                optimiser.step()
            return entropy.detach()

        return take_step

    def _draw(self, lesson: Lesson, crowded: bool, stream: Stream) -> tuple[Tensor, ...]:
        backgrounds: Tensor | None
        if crowded:
            images, backgrounds, answers = draw_crowded(self.task, self._share, stream)
        else:
            # Classes take turns from a random one, since a batch may be smaller than a round.
            classes = self.task.location_count + 1
            first = stream.child("labels").indices(classes, 1)
            labels = (self.task.labels(0, self._share) + first) % classes
            images, backgrounds = self.task.draw_with_backgrounds(labels, stream)
            answers = one_of_each(labels, self.task.location_count)
        return images, answers, *lesson.objective.targets(images, backgrounds)

    def _advance(self, steps: int) -> None:
        self.images_drawn += steps * self.batch
        self.monitor.advance(steps * self.batch)

    def _report(self, lesson: Lesson, name: str, recent: Tensor, recovery: Recovery) -> None:
        loss = self._team.from_leader(recent.item)
        if recovery.undoes(loss, self.task.location_count + 1, lesson.optimisers):
            self.monitor.note(f"CNN {name} diverged: going back, at half the learning rate")
        else:
            self._log(name, "training cross-entropy", loss)

    def _validate(self, network: Network, name: str, share: float) -> Verdict:
        verdict = self.judge(network, share)
        self._log(name, "validation cross-entropy", verdict.cross_entropy)
        self._log(name, "validation ALROC", verdict.area)
        return verdict

    def _log(self, name: str, figure: str, value: float) -> None:
        if not math.isfinite(value):
            raise FloatingPointError(DIVERGED)
        self.monitor.scalar(f"cnn {figure}/{name}", value, self.images_drawn)
