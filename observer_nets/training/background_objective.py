"""A second thing for the default network to learn: the background that is hidden in each image.

A label says little about an image, but a simulator knows the whole background, and estimating
it is most of what the ideal observer does. The target is the background's coarse part less its
best linear estimate, which the Hotelling templates already make. Only training sees it.
"""

from torch import Tensor, nn

from data_gen.spectrum import cosine_basis
from observer_nets.observers import ResidualNetwork
from observer_nets.training.crowding import training_loss
from observer_nets.training.loop import Objective

WEIGHT = 7.0
POINTS_A_CELL = 2  # along each axis


class BackgroundObjective(Objective):
    network: ResidualNetwork

    def __init__(self, network: ResidualNetwork, images: Tensor, backgrounds: Tensor) -> None:
        """The linear estimate and the target's scale are fitted on the given images."""
        super().__init__(network)
        self.decoder = nn.Linear(network.width, POINTS_A_CELL**2, device=images.device)
        nn.init.zeros_(self.decoder.weight)
        self._analysis, self._synthesis = [], []
        for pixels, cells in zip(network.size, network.grid, strict=True):
            # The lowest cosines of the image as the network pads it.
            points = cells * POINTS_A_CELL
            self._analysis.append(cosine_basis(cells * network.stride, images)[:points, :pixels])
            self._synthesis.append(cosine_basis(points, images))
        seen, hidden = self._coarse(images).double(), self._coarse(backgrounds).double()
        self._wiener = ((seen * hidden).mean(0) / seen.square().mean(0)).nan_to_num().float()
        # Where the noise is slight there is nothing to estimate, and rounding must not be learned.
        self._scale = (hidden - self._wiener * seen).std().clamp(min=1e-3).float()

    def targets(self, images: Tensor, backgrounds: Tensor | None) -> tuple[Tensor, ...]:
        assert backgrounds is not None
        missed = (self._coarse(backgrounds) - self._wiener * self._coarse(images)) / self._scale
        points = self._synthesis[0].T @ missed @ self._synthesis[1]
        return (nn.functional.pixel_unshuffle(points[:, None], POINTS_A_CELL).flatten(2).mT,)

    def forward(  # type: ignore[override]
        self, images: Tensor, answers: Tensor, missed: Tensor
    ) -> tuple[Tensor, Tensor]:
        scores, features = self.network.scores_and_features(images - self.network.mean)
        entropy = training_loss(scores, answers)
        return entropy + WEIGHT * nn.functional.mse_loss(self.decoder(features), missed), entropy

    def _coarse(self, images: Tensor) -> Tensor:
        rows, columns = self._analysis
        return rows @ ((images - self.network.mean) @ columns.T) / self.network.sd
