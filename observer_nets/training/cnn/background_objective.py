"""A second thing for the default network to learn: the background that is hidden in each image.

A label says little about an image, but a simulator knows the whole background, and estimating
it is most of what the ideal observer does. The target is the background's coarse part less its
best linear estimate, which the Hotelling templates already make. Only training sees it.
"""

from torch import Tensor, nn

from data_gen import Cases, Task
from data_gen.axes import along_axes, patches
from data_gen.imaging.noise import GaussianNoise
from data_gen.spectrum import cosine_basis
from observer_nets.observers import BandNetwork, ResidualNetwork
from observer_nets.training.cnn.loop import Objective
from observer_nets.training.cnn.multi_signal import expected_targets, training_loss

WEIGHT = 7.0
BAND_WEIGHT = 6.0
POINTS_A_CELL = 2  # along each axis


class BandObjective(Objective):
    network: BandNetwork
    with_backgrounds = True

    def __init__(self, network: BandNetwork, task: Task) -> None:
        super().__init__(network)
        noise, signals = getattr(task, "noise", None), task.signals()
        self._templates = None  # for a known background
        if isinstance(noise, GaussianNoise) and task.is_direct and signals is not None:  # type: ignore[attr-defined]
            templates = signals.flatten(1) / noise.sd**2
            self._templates = templates.float()
            self._overlaps = (templates @ signals.flatten(1).T).float()

    def extra_targets(self, cases: Cases) -> tuple[Tensor, ...]:
        assert cases.backgrounds is not None
        hidden = self.network.band.points(cases.backgrounds - self.network.mean)
        if self._templates is None:
            return (hidden,)
        return hidden, (cases.images - cases.backgrounds).flatten(1) @ self._templates.T

    def forward(  # type: ignore[override]
        self, images: Tensor, targets: Tensor, hidden: Tensor, responses: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        if responses is not None:
            targets = expected_targets(targets, responses, self._overlaps)
        deviations, band = images - self.network.mean, self.network.band
        points = band.points(deviations)
        scores, missed = self.network.scores_and_missed(deviations, points)
        entropy = training_loss(scores, targets)
        return entropy + BAND_WEIGHT * band.error(missed, points, hidden), entropy


class BackgroundObjective(Objective):
    network: ResidualNetwork
    with_backgrounds = True

    def __init__(self, network: ResidualNetwork, images: Tensor, backgrounds: Tensor) -> None:
        """The linear estimate and the target's scale are fitted on the given images."""
        super().__init__(network)
        values = network.channel_count * POINTS_A_CELL ** len(network.space)
        self.decoder = nn.Linear(network.width, values, device=images.device)
        nn.init.zeros_(self.decoder.weight)
        self._analysis, self._synthesis = [], []
        for pixels, cells in zip(network.space, network.grid, strict=True):
            # The lowest cosines of the image as the network pads it.
            points = cells * POINTS_A_CELL
            self._analysis.append(cosine_basis(cells * network.stride, images)[:points, :pixels])
            self._synthesis.append(cosine_basis(points, images).T)
        # After processing, the backgrounds may be the objects, in units of their own.
        self._level = backgrounds.mean(0)
        self._unit = (backgrounds - self._level).std()
        seen, hidden = self._seen(images).double(), self._hidden(backgrounds).double()
        self._wiener = ((seen * hidden).mean(0) / seen.square().mean(0)).nan_to_num().float()
        # Where the noise is slight there is nothing to estimate, and rounding must not be learned.
        self._offset = (hidden - self._wiener * seen).mean(0).float()
        self._scale = (hidden - self._wiener * seen - self._offset).std().clamp(min=1e-3).float()

    def extra_targets(self, cases: Cases) -> tuple[Tensor, ...]:
        assert cases.backgrounds is not None
        missed = self._hidden(cases.backgrounds) - self._wiener * self._seen(cases.images)
        points = along_axes((missed - self._offset) / self._scale, self._synthesis)
        return (patches(points, POINTS_A_CELL, self.network.channels),)

    def forward(  # type: ignore[override]
        self, images: Tensor, targets: Tensor, missed: Tensor
    ) -> tuple[Tensor, Tensor]:
        scores, features = self.network.scores_and_features(images - self.network.mean)
        entropy = self.entropy(scores, targets)
        return entropy + WEIGHT * nn.functional.mse_loss(self.decoder(features), missed), entropy

    def _hidden(self, backgrounds: Tensor) -> Tensor:
        return along_axes(backgrounds - self._level, self._analysis) / self._unit

    def _seen(self, images: Tensor) -> Tensor:
        return along_axes(images - self.network.mean, self._analysis) / self.network.sd
