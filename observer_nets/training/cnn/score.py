"""Training the score-based ideal observer, as a denoiser of images without a signal."""

import dataclasses
import math

import torch
from torch import Tensor

from data_gen import Cases, SimulatedTask, Stream, Task
from data_gen.axes import Size, along_axes
from data_gen.covariance import Covariance
from data_gen.spectrum import cosine_basis, transform
from data_gen.task import block_size
from observer_nets.observers.score import CELL, ScoreObserver, cosines, require_additive
from observer_nets.training.cnn.families import MUON_RATE_RATIO, muon_stage
from observer_nets.training.cnn.loop import Objective, Trainer
from observer_nets.training.cnn.method import training_task
from observer_nets.training.context import Context, Method
from observer_nets.training.settings import TrainingSettings

LEFT_OUT = 0.002  # the share of the background's information that may lie beyond an axis's band
MAX_POINTS = 2304
WORK = 400  # one cell of the default network costs about as much as so many of the CNN's pixels


class ScoreIo(Method):
    title, any_signal, uses_memory = "Score IO", True, "score.batch, score.width or cnn.bank"

    def check(self, task: Task, settings: TrainingSettings) -> None:
        require_additive(task)

    def fit(self, context: Context) -> ScoreObserver:
        task, own, cnn = context.task, context.settings.score, context.settings.cnn
        assert isinstance(task, SimulatedTask)
        statistics = context.moments.statistics
        band = (CELL,) * len(task.size) if task.gaussian else own.band or _band(task, context.seed)
        observer = ScoreObserver(task.size, task.location_count, band, own.depth, own.width)
        noise = task.noise.covariance(statistics.mean)
        assert noise
        observer.to(task.device).adapt(
            *(_within(x, task, band) for x in (statistics.absent, noise))
        )
        observer.aim(statistics)
        observer.record = {"band": band, "images": 0}
        if task.gaussian:  # the Hotelling observer is ideal, and nothing is left to learn
            return observer

        work = (cnn.images or 10**7) * (math.prod(task.size) + 4000)
        images = own.images or max(100, round(work / (WORK * math.prod(band) / CELL ** len(band))))
        validation = max(cnn.validation_images // 10, 4 * (task.location_count + 1))
        changes = {"batch": own.batch, "validation_images": validation}
        settings = context.settings.model_copy(update={"cnn": cnn.model_copy(update=changes)})
        context = dataclasses.replace(
            context, settings=settings, checkpointer=context.checkpointer.within("score-io")
        )
        trainer = Trainer(context, training_task(context), "score-io")
        observer.low_precision = cnn.bfloat16
        stage = muon_stage(_Denoising(observer), own.learning_rate, MUON_RATE_RATIO, cnn.bfloat16)
        context.logger.begin("Score IO", images)
        result = trainer.fit(stage, images, "training")
        observer.low_precision = False
        gain, error = result.gain_over(trainer.validation.validate(observer.linear))
        if gain < -3 * error:  # as a few stored backgrounds, learned by heart, can do
            observer.decoder.weight.data.zero_()
        observer.record |= {"images": trainer.images_drawn, "fall": gain, "fall_se": error}
        context.logger.note(
            f"score-io: {trainer.images_drawn:,} images, validation cross-entropy "
            f"{result.cross_entropy:.4f}, against the HO's {result.cross_entropy + gain:.4f}"
        )
        return observer


class _Denoising(Objective):
    network: ScoreObserver
    figure, with_signals = "error, over the Wiener filter's", False

    def extra_targets(self, cases: Cases) -> tuple[Tensor, ...]:
        assert cases.backgrounds is not None
        network = self.network
        seen, hidden = (network.points(x - network.mean) for x in (cases.images, cases.backgrounds))
        return seen, hidden - seen @ network.filters[0]

    def forward(  # type: ignore[override]
        self, images: Tensor, targets: Tensor, points: Tensor, missed: Tensor
    ) -> tuple[Tensor, Tensor]:
        error = (self.network.missed(points) - missed).square().sum(1).mean()
        share = error / self.network.filters[0].trace().clamp(min=1e-3)
        return share, share


@torch.no_grad()
def _band(task: SimulatedTask, seed: int) -> Size:
    """The fewest cosines that hold nearly all that the noise lets be known of the background."""
    count = max(32, min(512, 2**22 // math.prod(task.size)))
    cases = task.cases(0 * task.labels(0, count), Stream(seed, "band", device=task.device))
    assert cases.backgrounds is not None
    parts = cases.backgrounds, cases.images - cases.backgrounds
    background, noise = (transform(x.double(), periodic=False).var(0) for x in parts)
    information, band = (background / noise).log1p().cpu() + 1e-30, []
    for axis in range(information.ndim):
        along = information.movedim(axis, 0).flatten(1).sum(1).cumsum(0)
        band.append(int((along < (1 - LEFT_OUT) * along[-1]).sum()) + 1)
    scale = min(1, MAX_POINTS / math.prod(band)) ** (1 / len(band))
    cells = (math.ceil(scale * kept / CELL) for kept in band)
    return tuple(CELL * max(1, min(x, n // CELL)) for x, n in zip(cells, task.size, strict=True))


def _within(covariance: Covariance, task: Task, band: Size) -> Tensor:
    """A covariance as the matrix between the band's cosines."""
    identity = torch.eye(math.prod(band), dtype=torch.float64, device=task.device).view(-1, *band)
    bases = [cosine_basis(n, identity)[:kept].T for n, kept in zip(task.size, band, strict=True)]
    parts = identity.split(block_size(task.size, task.device))
    return torch.cat([cosines(covariance @ along_axes(part, bases), band) for part in parts])
