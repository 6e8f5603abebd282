"""The families of CNN that the depth search can run over."""

import copy
import dataclasses
import functools
import math
from abc import ABC, abstractmethod
from collections.abc import Iterable

import torch
from torch import Tensor

from data_gen import SimulatedTask, Stream
from data_gen.signals import Signal
from observer_nets.observers import (
    BandNetwork,
    PaperNetwork,
    ResidualNetwork,
    SearchNetwork,
    TorchvisionNetwork,
)
from observer_nets.observers.grid_network import GridNetwork
from observer_nets.observers.network import Network
from observer_nets.observers.template_path import wiener_gains
from observer_nets.training.cnn.background_objective import BackgroundObjective, BandObjective
from observer_nets.training.cnn.band import covariances
from observer_nets.training.cnn.loop import Objective, Trainer, TrainingStage
from observer_nets.training.cnn.multi_signal import (
    MULTI_SIGNAL_SHARE,
    allows_multi_signal,
)
from observer_nets.training.cnn.muon import Muon
from observer_nets.training.context import Context
from observer_nets.training.search import scanning_hotelling
from observer_nets.training.validation import ValidationResult

COMPONENTS, MAX_TEMPLATES, MAX_SEARCHED = 12, 72, 8  # for a class; in all; and in all, in a search
PIXEL_UNITS = 3
PIXEL_STAGE_RATE = 0.05
MIN_PIXEL_GAIN = 0.05
PIXEL_STAGE_TRIALS = 3  # the length of its fit, in trials
# Muon's learning rate over Adam's. Labels alone give a far noisier gradient than backgrounds do,
# and at the higher rate a faint signal is never found.
MUON_RATE_RATIO, MUON_RATE_RATIO_ON_LABELS = 6.0, 2.0


class Family(ABC):
    """Makes the networks of one depth search. A stage's network is the one that it trains."""

    no_deeper = "the next depth would exceed cnn.max_depth"

    def __init__(self, trainer: Trainer) -> None:
        self.trainer, self.task, self.settings = trainer, trainer.task, trainer.context.settings.cnn
        count = max(32, min(1024, 2**23 // math.prod(self.task.size)))
        stream = Stream(trainer.seed, "examples", device=self.task.device)
        with torch.no_grad():
            cases = self.task.cases(self.task.labels(0, count), stream)
            cases = self.task.with_imaged_backgrounds(cases)
        self._examples, self._backgrounds = cases.images, cases.backgrounds

    def depths(self) -> Iterable[int]:
        settings = self.settings
        return range(settings.first_depth, settings.max_depth + 1, settings.depth_step)

    def start(self, images: int) -> TrainingStage | None:
        """Prepare a network that is of use before the search. A trial may take this many images."""
        return None

    @abstractmethod
    def deepen(self, start: TrainingStage | None, depth: int) -> TrainingStage:
        """A stage for a new network of this depth. The start is left as it is."""

    @abstractmethod
    def resume(self, previous: TrainingStage) -> TrainingStage:
        """A stage that continues the training of a copy of a network."""

    def calibrate(self, network: Network, temperature: float) -> None:
        """Divide the kept network's scores by this, if the family does."""
        return None

    def _standardise(self, network: Network, mean: Tensor) -> Tensor:
        """Make the network blind to the pixels' units. Returns the examples as it sees them."""
        network.to(self.task.device).low_precision = self.settings.bfloat16
        network.mean.copy_(mean)
        deviations = self._examples - network.mean
        network.sd.copy_(deviations.double().square().mean().sqrt().clamp(min=1e-30))
        return deviations / network.sd


class PaperFamily(Family):
    """The paper's networks. Each depth is trained from scratch, by Adam at a constant rate."""

    def deepen(self, start: TrainingStage | None, depth: int) -> TrainingStage:
        shape = self.task.size, self.task.location_count, depth, self.settings.width
        network = PaperNetwork(*shape, self.task.has_channels)
        self._standardise(network, self._examples.mean())
        return self._stage(network)

    def resume(self, previous: TrainingStage) -> TrainingStage:
        return self._stage(copy.deepcopy(previous.objective.network))

    def _stage(self, network: Network) -> TrainingStage:
        _channels_last(network, len(network.space))
        adam = _adam(network.parameters(), self.settings.learning_rate, 0.999)
        return TrainingStage(Objective(network), [adam], lambda done: 1.0)


class TorchvisionFamily(PaperFamily):
    """A torchvision classifier. Its depth is its own, so there is nothing to search."""

    no_deeper = "a torchvision classifier has one depth"

    def depths(self) -> Iterable[int]:
        return [TorchvisionNetwork.depth]

    def deepen(self, start: TrainingStage | None, depth: int) -> TrainingStage:
        network = TorchvisionNetwork(self.task.size, self.task.location_count, self.settings.family)
        self._standardise(network, self._examples.mean())
        return self._stage(network)

    def _stage(self, network: Network) -> TrainingStage:
        return dataclasses.replace(super()._stage(network), rate=_rise_and_fall)


class FastFamily(Family):
    """Networks that start as the Hotelling observer, and learn only a correction to it."""

    def start(self, images: int) -> TrainingStage:
        gaussian = self.settings.band and self.task.nearly_gaussian_noise  # type: ignore[attr-defined]
        network = self._network(units=0) if gaussian else self._with_pixel_stage(images)
        network.requires_grad_().skip.requires_grad_(False)
        backgrounds = self._backgrounds
        if isinstance(network, BandNetwork):
            return self._stage(BandObjective(network, self.task))
        assert isinstance(network, ResidualNetwork)
        if backgrounds is not None and (backgrounds != backgrounds[0]).any():
            return self._stage(BackgroundObjective(network, self._examples, backgrounds))
        return self._stage(Objective(network))

    def deepen(self, start: TrainingStage | None, depth: int) -> TrainingStage:
        assert start
        objective = copy.deepcopy(start.objective)
        assert isinstance(objective.network, GridNetwork)
        objective.network.grow_to(depth)
        return self._stage(objective)

    def resume(self, previous: TrainingStage) -> TrainingStage:
        return self._stage(copy.deepcopy(previous.objective))

    def calibrate(self, network: Network, temperature: float) -> None:
        assert isinstance(network, GridNetwork)
        network.temperature.fill_(temperature)

    def _with_pixel_stage(self, images: int) -> GridNetwork:
        """Try the per-pixel stage, and go on with it only if it clearly helps: it is not cheap."""
        plain = self._network(units=0)
        if self.task.search and wiener_gains(self._examples - plain.mean).ndim:
            return plain  # a scanning path removes no background before its units
        shaped = self._network(PIXEL_UNITS)
        shaped.requires_grad_(False).skip.requires_grad_()

        def fit(count: int) -> ValidationResult:
            adam = _adam(shaped.skip.parameters(), PIXEL_STAGE_RATE, 0.99)
            stage = TrainingStage(_SkipObjective(shaped), [adam], _rise_and_fall)
            return self.trainer.fit(stage, count)

        linear = self.trainer.validate(plain)
        gain, error = fit(images).gain_over(linear)
        # What little it gains from a random background alone, the blocks learn for less.
        information = math.log(self.task.location_count + 1) - linear.cross_entropy
        least = MIN_PIXEL_GAIN * information if shaped.skip.wiener.ndim else 0
        if not gain > max(3 * error, least):
            return plain
        fit(PIXEL_STAGE_TRIALS * images)
        return shaped

    def _network(self, units: int) -> GridNetwork:
        task, context, band = self.task, self.trainer.context, self.settings.band
        components, shares = self._components
        if task.search:
            return self._search_network(units, components, shares)
        smooth = wiener_gains(self._examples - context.hotelling.mean).shape if units else ()
        shape = task.size, task.location_count, 0, self.settings.width, units, smooth
        network = (
            BandNetwork(*shape, band=band)
            if band
            else ResidualNetwork(*shape, shares.shape[1], task.has_channels)
        )
        standardised = self._standardise(network, context.hotelling.mean)
        network.skip.adopt(
            components.hotelling, standardised, network.sd, components is not context
        )
        network.skip.offsets += shares.flatten().log().to(task.device)
        if isinstance(network, BandNetwork):
            statistics = context.moments.statistics
            network.adapt(*covariances(task, statistics, network.band.size), statistics.signals)
        else:
            network.adapt(standardised, context.moments.footprints)
        return network

    def _search_network(self, units: int, components: Context, shares: Tensor) -> SearchNetwork:
        context, shape = self.trainer.context, (self.task.size, self.task.location_count)
        scanning = scanning_hotelling(context, components).mixed(shares)
        network = SearchNetwork(*shape, 0, self.settings.width, units, scanning.architecture())
        standardised = self._standardise(network, scanning.mean)
        network.skip.scanning.load_state_dict(scanning.state_dict())
        network.skip.sd.copy_(network.sd)
        network.adapt(standardised, standardised[:1])
        return network

    @functools.cached_property
    def _components(self) -> tuple[Context, Tensor]:
        """A few known signals that stand for each class's random one, with their shares."""
        context, classes = self.trainer.context, self.task.location_count
        task = context.centred.task
        if not (
            isinstance(task, SimulatedTask) and task.is_linear and task.placed_signals[0].variants
        ):
            return context, torch.ones(classes, 1)
        most = (MAX_SEARCHED if self.task.search else MAX_TEMPLATES) // classes
        signals, shares = list[Signal](), []
        for variants in (each.as_variants() for each in task.placed_signals):
            patches, own = variants.clustered(max(1, min(COMPONENTS, most, len(variants.patches))))
            signals += map(Signal, variants.images(task.grid.size, patches.double()))
            shares.append(own.cpu())
        return context.of(task.with_signals(signals)), torch.stack(shares)

    def _stage(self, objective: Objective) -> TrainingStage:
        on_labels = type(objective) is Objective
        ratio = MUON_RATE_RATIO_ON_LABELS if on_labels else MUON_RATE_RATIO
        stage = muon_stage(objective, self.settings.learning_rate, ratio, self.settings.bfloat16)
        share = MULTI_SIGNAL_SHARE if allows_multi_signal(self.task) else 0
        return dataclasses.replace(stage, multi_signal=share)


def muon_stage(objective: Objective, rate: float, ratio: float, bfloat16: bool) -> TrainingStage:
    """Convolutions learn by Muon, at `ratio` times the rate at which the rest learns by Adam."""
    network = objective.network
    _channels_last(objective, len(network.space))
    filters = [m.weight for m in objective.modules() if isinstance(m, network.convolution)]
    others = [
        parameter
        for parameter in objective.parameters()
        if parameter.requires_grad and not any(parameter is weight for weight in filters)
    ]
    precision = torch.bfloat16 if bfloat16 else torch.float32
    muon = Muon(filters, torch.tensor(ratio * rate, device=network.mean.device), precision)
    return TrainingStage(objective, [muon, _adam(others, rate, 0.99)], _rise_and_fall)


def _adam(parameters: Iterable[Tensor], rate: float, beta: float) -> torch.optim.Adam:
    first, *others = parameters
    return torch.optim.Adam(
        [first, *others], torch.tensor(rate, device=first.device), (0.9, beta), fused=True,
        capturable=first.device.type == "cuda",
    )  # fmt: skip


class _SkipObjective(Objective):
    """The cross-entropy of the skip path alone."""

    network: GridNetwork

    def forward(self, images: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        scores = self.network.skip((images - self.network.mean) / self.network.sd)
        network = self.network
        loss = self.entropy(
            network.whole(scores) if isinstance(network, SearchNetwork) else scores, targets
        )
        return loss, loss


def _rise_and_fall(done: float) -> float:
    return min(done / 0.03, 1, (1 - done) / 0.8)


def _channels_last(module: torch.nn.Module, axes: int) -> None:
    if layout := {2: torch.channels_last, 3: torch.channels_last_3d}.get(axes):
        for weights in (each for each in module.parameters() if each.ndim == 2 + axes):
            weights.data = weights.data.to(memory_format=layout)


FAMILIES: dict[str, type[Family]] = {"fast": FastFamily, "paper": PaperFamily}
