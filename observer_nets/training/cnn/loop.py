"""The fitting loop, on Lightning Fabric."""

import functools
import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from data_gen import Cases, Stream, Task
from observer_nets.observers import SearchNetwork
from observer_nets.observers.network import Network
from observer_nets.training.checkpoints import State
from observer_nets.training.cnn import cuda_graph
from observer_nets.training.cnn.multi_signal import draw_multi_signal, one_hot, training_loss
from observer_nets.training.context import Context
from observer_nets.training.validation import DIVERGED, ValidationResult

POINTS_A_CURVE = 4  # validations during one fit, each on this share of the validation images:
INTERIM_SHARE = 0.1
STEPS_A_REPORT = 50
# A CUDA graph's first steps run plainly, as they must, and Adam warns of that.
warnings.filterwarnings("ignore", "This instance was constructed with capturable=True")


class Objective(nn.Module):
    """A network with its loss. Returns what to minimise, and the `figure` within that."""

    figure, with_signals, with_backgrounds = "cross-entropy", True, False

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    def extra_targets(self, cases: Cases) -> tuple[Tensor, ...]:
        """Anything that `forward` needs besides the images and targets, one row an image."""
        return ()

    def forward(self, images: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        loss = self.entropy(self.network(images), targets)
        return loss, loss

    def entropy(self, scores: Tensor, targets: Tensor) -> Tensor:
        if isinstance(self.network, SearchNetwork):
            return self.network.cross_entropy(scores, targets).mean()
        return training_loss(scores, targets)


@dataclass(frozen=True)
class TrainingStage:
    """What one fit minimises, and how. Learning rates are tensors, so a CUDA graph sees changes."""

    objective: Objective
    optimisers: list[torch.optim.Optimizer]
    rate: Callable[[float], float]  # the share of the peak learning rate, by share of steps done
    multi_signal: float = 0.0  # the share of steps, from the first, with several signals an image

    def rates(self) -> list[Tensor]:
        return [group["lr"] for each in self.optimisers for group in each.param_groups]

    def state_dict(self) -> State:
        optimisers = [each.state_dict() for each in self.optimisers]
        weights, dropout = self.objective.state_dict(), torch.get_rng_state()
        return {"weights": weights, "optimisers": optimisers, "generator": dropout}

    def load_state_dict(self, state: State) -> None:
        self.objective.load_state_dict(state["weights"])
        torch.set_rng_state(state["generator"])
        for optimiser, stored in zip(self.optimisers, state["optimisers"], strict=True):
            # With our own groups, since loading would leave the learning rates on the CPU.
            groups = optimiser.state_dict()["param_groups"]
            optimiser.load_state_dict({"state": stored["state"], "param_groups": groups})


class Trainer:
    """The training loop. Every fit of a run reads one stream of images, which never repeats.

    With several processes, each takes a share of every batch, from streams of its own.
    """

    def __init__(self, context: Context, task: Task, name: str = "cnn") -> None:
        """`task` gives the training images. Validation images come from the context's own."""
        self._name = name
        self.context, self.task, self.seed, self.logger = (
            context,
            task,
            context.seed,
            context.logger,
        )
        settings, self._group = context.settings.cnn, context.group
        self.validation = context.validation
        self._share = math.ceil(settings.batch / self._group.size)
        self.batch, self.images_drawn, self._fits = self._share * self._group.size, 0, 0
        self.fabric = self._group.fabric(task.device)

    def fit(self, stage: TrainingStage, images: int) -> ValidationResult:
        """Train on this many images, to the nearest batch, then validate in full."""
        self._fits += 1
        key, checkpointer, network = (
            f"cnn-{self._fits}",
            self.context.checkpointer,
            stage.objective.network,
        )
        peaks = [rate.item() for rate in stage.rates()]
        state = self._group.broadcast(lambda: checkpointer.load(key)) or {"steps": 0}
        if done := state["steps"]:
            stage.load_state_dict(state)
        self._advance(done)
        if "losses" in state:
            return ValidationResult(state["losses"], state["area"], state["temperature"])

        learn, rates = self._learn(stage), stage.rates()
        steps = max(1, round(images / self.batch))
        validate_every = min(math.ceil(steps / POINTS_A_CURVE), 500 + steps // 100)
        recent = state.get("recent", torch.zeros(())).to(self.task.device)
        for multi_signal, last in ((True, int(stage.multi_signal * steps)), (False, steps)):
            step = self._step(functools.partial(self._draw, stage, multi_signal), learn)
            while done < last:
                done += 1
                for rate, peak in zip(rates, peaks, strict=True):
                    rate.fill_(peak * stage.rate((done - 0.5) / steps))
                recent += step((self.seed, "cnn", self.images_drawn, self._group.rank))
                self._advance(1)
                if done % STEPS_A_REPORT == 0 or done == steps:
                    loss = self._group.broadcast(recent.item) / (1 + (done - 1) % STEPS_A_REPORT)
                    self._log(f"training {stage.objective.figure}", loss)
                    recent.zero_()
                if done % validate_every == 0 and done < steps:
                    self.show(self.validate(network, INTERIM_SHARE))
                if checkpointer.is_due:
                    checkpointer.save(key, {"steps": done, "recent": recent} | stage.state_dict())
        result = self.show(self.validate(network))
        checkpointer.save(key, {"steps": done, **stage.state_dict(), **vars(result)})
        return result

    def validate(self, network: Network, share: float = 1.0) -> ValidationResult:
        return self._group.broadcast(lambda: self.validation.validate(network, share))

    def _step(self, draw: cuda_graph.Draw, learn: cuda_graph.Learn) -> cuda_graph.Step:
        device = self.task.device
        if self._group.size > 1 or not cuda_graph.can_record(device):
            return lambda path: learn(*draw(Stream(*path, device=device)))
        record = (
            cuda_graph.drawing_inside if self.task.static_shapes else cuda_graph.drawing_outside
        )
        return record(draw, learn, device)

    def _learn(self, stage: TrainingStage) -> cuda_graph.Learn:
        objective, *optimisers = self.fabric.setup(stage.objective, *stage.optimisers)

        def take_step(*batch: Tensor) -> Tensor:
            for optimiser in optimisers:
                optimiser.zero_grad()
            loss, entropy = objective(*batch)
            self.fabric.backward(loss)
            for optimiser in optimisers:
                optimiser.step()
            return entropy.detach()

        return take_step

    @torch.no_grad()
    def _draw(self, stage: TrainingStage, multi_signal: bool, stream: Stream) -> tuple[Tensor, ...]:
        if multi_signal:
            cases, targets = draw_multi_signal(self.task, self._share, stream)
        else:
            # Classes take turns from a random one, since a batch may be smaller than a round.
            classes = self.task.location_count + 1
            first = stream.child("labels").indices(classes, 1)
            labels = (self.task.labels(0, self._share) + first) % classes
            cases = self.task.cases(labels if stage.objective.with_signals else 0 * labels, stream)
            targets, network = (
                one_hot(cases.labels, self.task.location_count),
                stage.objective.network,
            )
            targets = network.classes(cases) if isinstance(network, SearchNetwork) else targets
        if stage.objective.with_backgrounds:
            cases = self.task.with_imaged_backgrounds(cases)
        return cases.images, targets, *stage.objective.extra_targets(cases)

    def _advance(self, steps: int) -> None:
        self.images_drawn += steps * self.batch
        self.logger.advance(steps * self.batch)

    @property
    def area(self) -> str:
        """The name of the area under the validation curve."""
        return "ALROC" if self.task.location_count > 1 or self.task.search else "AUC"

    def show(self, result: ValidationResult) -> ValidationResult:
        """Add a result to the curves, on which all stages follow one another."""
        self._log("validation cross-entropy", result.cross_entropy)
        self._log(f"validation {self.area}", result.area)
        return result

    def _log(self, figure: str, value: float) -> None:
        if not math.isfinite(value):
            raise FloatingPointError(DIVERGED)
        self.logger.scalar(f"{self._name}/{figure}", value, self.images_drawn)
