"""Training the score-based ideal observer, as a denoiser of images without a signal."""

import copy
import dataclasses
import math

from torch import Tensor

from data_gen import Cases, SimulatedTask, Task
from observer_nets.observers import Observer, ScoreSearch
from observer_nets.observers.band import CELL
from observer_nets.observers.score import TRUST_IMAGES, ScoreObserver, is_additive, require_additive
from observer_nets.observers.search.correlation import kernels_about
from observer_nets.observers.search.scanning import LEFT_OUT
from observer_nets.training.cnn.band import check_band, covariances, find_band, image_cost
from observer_nets.training.cnn.families import MUON_RATE_RATIO, muon_stage
from observer_nets.training.cnn.loop import Objective, Trainer
from observer_nets.training.cnn.method import training_task
from observer_nets.training.context import Context, Method
from observer_nets.training.search import centre_of, scanning_hotelling
from observer_nets.training.settings import TrainingSettings


class ScoreIo(Method):
    title, any_signal, uses_memory = "Score IO", True, "score.batch, score.width or cnn.bank"
    spatial = True

    def suits(self, task: Task) -> bool:
        return is_additive(task)

    def check(self, task: Task, settings: TrainingSettings) -> None:
        require_additive(task)
        check_band("score.band", settings.score.band, task)

    def fit(self, context: Context) -> ScoreObserver:
        task, own, cnn = context.task, context.settings.score, context.settings.cnn
        assert isinstance(task, SimulatedTask)
        donor = context.donors.get("score-io")
        scene = donor and donor.fitted_on and donor.fitted_on.scene
        if isinstance(donor, ScoreObserver) and scene == task.identity().scene:
            return copy.deepcopy(donor).to(task.device).for_task(task)
        statistics = context.moments.statistics
        band = (CELL,) * len(task.size) if task.gaussian else own.band or find_band(task)
        observer = ScoreObserver(task.size, task.location_count, band, own.depth, own.width)
        observer.to(task.device).band.adapt(*covariances(task, statistics, band))
        observer.aim(statistics)
        observer.record = {"band": band, "images": 0}
        if task.gaussian:  # the Hotelling observer is ideal, and nothing is left to learn
            return observer

        pixels = math.prod(task.size)
        work = (cnn.images or 10**7) * image_cost(pixels, cnn.band)
        images = own.images or max(100, round(work / image_cost(pixels, band)))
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
        result = trainer.fit(stage, images)
        observer.low_precision = False
        gain, error = result.gain_over(trainer.validation.validate(observer.linear))
        observer.calibrate(task, min(TRUST_IMAGES, cnn.validation_images))
        observer.record |= {"images": trainer.images_drawn, "fall": gain, "fall_se": error}
        context.logger.note(
            f"score-io: {trainer.images_drawn:,} images, validation cross-entropy "
            f"{result.cross_entropy:.4f}, against the HO's {result.cross_entropy + gain:.4f}; "
            f"{observer.trust.item():.0%} of its correction is kept"
        )
        return observer

    def searching(self, context: Context) -> Observer:
        learned, scanning = self.fit(context.centred), scanning_hotelling(context)
        signal = kernels_about(context.moments.statistics.signals, centre_of(context), LEFT_OUT)
        shape = learned.architecture(), scanning.architecture(), signal.shape[1:]
        observer = ScoreSearch(context.task.size, 1, *shape).to(signal.device)
        observer.learned, observer.scanning, observer.record = learned, scanning, learned.record
        observer.signal.copy_(signal)
        observer.mean.copy_(learned.mean)
        return observer


class _Denoising(Objective):
    network: ScoreObserver
    figure, with_signals, with_backgrounds = "error, over the Wiener filter's", False, True

    def extra_targets(self, cases: Cases) -> tuple[Tensor, ...]:
        assert cases.backgrounds is not None
        mean, band = self.network.mean, self.network.band
        return band.points(cases.images - mean), band.points(cases.backgrounds - mean)

    def forward(  # type: ignore[override]
        self, images: Tensor, targets: Tensor, points: Tensor, hidden: Tensor
    ) -> tuple[Tensor, Tensor]:
        error = self.network.band.error(self.network.missed(points), points, hidden)
        return error, error
