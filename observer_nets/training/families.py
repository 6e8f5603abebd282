"""The families of CNN that the depth search can run over."""

import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable

import torch
from torch import Tensor

from data_gen import Stream
from observer_nets.observers import HotellingObserver, PaperNetwork, ResidualNetwork
from observer_nets.observers.network import Network
from observer_nets.training.background_objective import BackgroundObjective
from observer_nets.training.crowding import CROWDED_SHARE, can_crowd, training_loss
from observer_nets.training.loop import Lesson, Objective, Trainer
from observer_nets.training.muon import Muon
from observer_nets.training.settings import CnnSettings

PIXEL_UNITS = 3
PIXEL_STAGE_RATE = 0.03
# Muon's learning rate over Adam's. Labels alone give a far noisier gradient than backgrounds do,
# and at the higher rate a faint signal is never found.
MUON_RATE_RATIO, MUON_RATE_RATIO_ON_LABELS = 6.0, 2.0


class Family(ABC):
    """Makes the networks of one depth search. A lesson's network is the one that it trains."""

    grows: bool  # whether a deeper network carries on from the last one

    def __init__(
        self, trainer: Trainer, settings: CnnSettings, hotelling: Callable[[], HotellingObserver]
    ) -> None:
        self.trainer, self.task, self.settings = trainer, trainer.task, settings
        self._hotelling = hotelling
        count = max(32, min(1024, 2**23 // math.prod(self.task.size)))
        self._examples, self._backgrounds = self.task.draw_with_backgrounds(
            self.task.labels(0, count), Stream(trainer.seed, "examples", device=self.task.device)
        )

    def start(self, images: int) -> Lesson | None:
        """Prepare, on about this many images, a network that is of use before the search."""
        return None

    @abstractmethod
    def deepen(self, previous: Lesson | None, depth: int) -> Lesson:
        """A lesson for a new network of this depth. The previous one is left as it is."""

    @abstractmethod
    def resume(self, previous: Lesson) -> Lesson:
        """A lesson that carries on with a copy of a network."""

    def _standardise(self, network: PaperNetwork | ResidualNetwork, mean: Tensor) -> Tensor:
        """Make the network blind to the pixels' units. Returns the examples as it sees them."""
        network.to(self.task.device).low_precision = self.settings.bfloat16
        network.mean.copy_(mean)
        deviations = self._examples - network.mean
        network.sd.copy_(deviations.double().square().mean().sqrt().clamp(min=1e-30))
        return deviations / network.sd

    def _adam(self, parameters: Iterable[Tensor], rate: float, beta: float) -> torch.optim.Adam:
        device = self.task.device
        return torch.optim.Adam(
            parameters, torch.tensor(rate, device=device), (0.9, beta), fused=True,
            capturable=device.type == "cuda",
        )  # fmt: skip


class PaperFamily(Family):
    """Each depth is trained from scratch, by Adam at a constant rate."""

    grows = False

    def deepen(self, previous: Lesson | None, depth: int) -> Lesson:
        network = PaperNetwork(self.task.size, self.task.location_count, depth, self.settings.width)
        self._standardise(network, self._examples.mean())
        return self._lesson(network)

    def resume(self, previous: Lesson) -> Lesson:
        return self._lesson(copy.deepcopy(previous.objective.network))

    def _lesson(self, network: Network) -> Lesson:
        _channels_last(network)
        adam = self._adam(network.parameters(), self.settings.learning_rate, 0.999)
        return Lesson(Objective(network), [adam], lambda done: 1.0)


class FastFamily(Family):
    """One network that starts as the Hotelling observer and grows in place."""

    grows = True

    def start(self, images: int) -> Lesson:
        """Fit the per-pixel stage once, and keep it only if it clearly helps: it is not cheap."""
        plain, shaped = self._network(units=0), self._network(PIXEL_UNITS)
        shaped.requires_grad_(False).skip.requires_grad_()
        adam = self._adam(shaped.skip.parameters(), PIXEL_STAGE_RATE, 0.99)
        lesson = Lesson(_SkipObjective(shaped), [adam], _rise_and_fall)
        verdict = self.trainer.fit(lesson, images, "per-pixel stage")
        gain, error = verdict.gain_over(self.trainer.judge(plain))
        network = shaped if gain > 3 * error else plain
        network.requires_grad_().skip.requires_grad_(False)
        backgrounds = self._backgrounds
        if backgrounds is not None and (backgrounds != backgrounds[0]).any():
            return self._lesson(BackgroundObjective(network, self._examples, backgrounds))
        return self._lesson(Objective(network))

    def deepen(self, previous: Lesson | None, depth: int) -> Lesson:
        assert previous
        objective = copy.deepcopy(previous.objective)
        assert isinstance(objective.network, ResidualNetwork)
        objective.network.grow_to(depth)
        return self._lesson(objective)

    def resume(self, previous: Lesson) -> Lesson:
        return self._lesson(copy.deepcopy(previous.objective))

    def _network(self, units: int) -> ResidualNetwork:
        task, hotelling = self.task, self._hotelling()
        network = ResidualNetwork(
            task.size,
            task.location_count,
            0,
            self.settings.width,
            units,
            gated=True,
            fine_block=True,
        )
        standardised = self._standardise(network, hotelling.mean)
        network.skip.adopt(hotelling, standardised, network.sd)
        network.adapt(standardised, task.footprints())
        return network

    def _lesson(self, objective: Objective) -> Lesson:
        _channels_last(objective)
        filters = [m.weight for m in objective.modules() if isinstance(m, torch.nn.Conv2d)]
        others = [
            parameter
            for parameter in objective.parameters()
            if parameter.requires_grad and not any(parameter is weight for weight in filters)
        ]
        rate = self.settings.learning_rate
        on_labels = not isinstance(objective, BackgroundObjective)
        ratio = MUON_RATE_RATIO_ON_LABELS if on_labels else MUON_RATE_RATIO
        muon = Muon(
            filters,
            torch.tensor(ratio * rate, device=self.task.device),
            torch.bfloat16 if self.settings.bfloat16 else torch.float32,
        )
        optimisers = [muon, self._adam(others, rate, 0.99)]
        return Lesson(
            objective, optimisers, _rise_and_fall, CROWDED_SHARE if can_crowd(self.task) else 0
        )


class _SkipObjective(Objective):
    """The cross-entropy of the skip path alone."""

    network: ResidualNetwork

    def forward(self, images: Tensor, answers: Tensor) -> tuple[Tensor, Tensor]:
        scores = self.network.skip((images - self.network.mean) / self.network.sd)
        loss = training_loss(scores, answers)
        return loss, loss


def _rise_and_fall(done: float) -> float:
    return min(done / 0.03, 1, (1 - done) / 0.8)


def _channels_last(module: torch.nn.Module) -> None:
    module.to(memory_format=torch.channels_last)


FAMILIES: dict[str, type[Family]] = {"fast": FastFamily, "paper": PaperFamily}
