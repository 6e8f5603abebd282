"""Deepening a CNN until its validation cross-entropy stops falling."""

from dataclasses import dataclass
from typing import Any

from observer_nets.observers.network import Network
from observer_nets.training.cnn.families import Family
from observer_nets.training.cnn.loop import TrainingStage
from observer_nets.training.validation import ValidationResult

SIGNIFICANT_FALL, LEVELLED = 0.01, "lowered the cross-entropy by less than 1%"
DEPTH_SHARE = 0.04  # of the budget, for each depth; one long last stage learns more than many short
CARRIED_RATE = 0.5  # of the learning rate, so that what the donor knows is not lost
START_STEPS, MAX_START_SHARE = 96, 0.125  # for what the family tries first, within this share


@dataclass(frozen=True)
class Outcome:
    name: str
    stage: TrainingStage
    result: ValidationResult
    images_seen: int  # by this network, with those of the stages that it continues

    @property
    def network(self) -> Network:
        return self.stage.objective.network


class DepthSearch:
    def __init__(self, family: Family) -> None:
        self.family, self.settings = family, family.settings
        self.trainer, self.logger = family.trainer, family.trainer.logger
        self.budget = self.settings.images
        self.images_per_depth = self.settings.images_per_depth or round(
            DEPTH_SHARE * (self.budget or 0)
        )
        self.outcomes: list[Outcome] = []
        self._records: list[dict[str, Any]] = []

    def run(self, donor: Network | None = None) -> Network:
        """The network with the lowest validation cross-entropy, with a record of the search. One
        that carries on from a donor takes its depth, and a share of the budget."""
        images = min(START_STEPS * self.settings.batch, MAX_START_SHARE * self._images_left())
        if donor and self.budget:
            self.budget = round(self.budget * (self.settings.carry_on or 1))
        if self.budget:
            self.logger.begin("CNN", self.budget)
        stage = self.family.start(round(images))
        if stage:
            result = self.trainer.validate(stage.objective.network)
            self._add(Outcome("start", stage, result, self.trainer.images_drawn), None)
        reason = self._carry_on(donor) if donor else self._search_and_continue(bool(stage))
        best = _best(self.outcomes)
        self.trainer.show(best.result)
        best.network.low_precision = False
        self.family.calibrate(best.network, best.result.temperature)
        best.network.record = {
            "stages": self._records,
            "stopped_because": reason,
            "kept": best.name,
            "validation_images": len(best.result.losses),
        }
        return best.network

    def _search_and_continue(self, started: bool) -> str:
        searched, reason = self._search(self.outcomes[-1] if started else None)
        self.logger.note(f"CNN search stopped: {reason}")
        # On a weak signal, 1% of the cross-entropy can be more than all there is left to gain.
        if self.budget and self._images_left() >= self.settings.batch:
            # A depth that gained less than the 1% is not worth the time that it would take.
            kept = _best(searched[:-1] if reason.endswith(LEVELLED) else searched)
            name = f"depth {kept.network.depth} continued"
            self._fit(name, self.family.resume(kept.stage), int(self._images_left()), kept, kept)
        return reason

    def _carry_on(self, donor: Network) -> str:
        """The skip path and all that is fitted to the statistics are this task's own."""
        start, images = self.outcomes[-1], int(self._images_left())
        if donor.depth and images >= self.settings.batch:
            stage = self.family.deepen(start.stage, donor.depth)
            # The stem reads the patches in the donor's basis, whose signs are arbitrary.
            names = {name for name, _ in donor.named_parameters()} | {"patch_whitener"}
            weights = donor.state_dict().items()
            learned = {k: x for k, x in weights if k in names and not k.startswith("skip.")}
            stage.objective.network.load_state_dict(learned, strict=False)
            for rate in stage.rates():
                rate *= CARRIED_RATE
            self._fit(f"depth {donor.depth} carried on", stage, images, start, start)
        return f"in the shared training, {donor.record['stopped_because']}"

    def _search(self, start: Outcome | None) -> tuple[list[Outcome], str]:
        """Every depth has the same start and as many images, so that a fall belongs to depth."""
        searched: list[Outcome] = []
        last = start
        for depth in self.family.depths():
            if searched and self._images_left() < self.images_per_depth:
                return searched, "the budget of images is spent"
            if not self.budget:
                self.logger.begin(f"CNN depth {depth}", self.images_per_depth)
            stage = self.family.deepen(start.stage if start else None, depth)
            images = int(min(self.images_per_depth, self._images_left()))
            last = self._fit(f"depth {depth}", stage, images, start, last)
            searched.append(last)
            self.logger.scalar("cnn by depth/cross-entropy", last.result.cross_entropy, depth)
            self.logger.scalar(f"cnn by depth/{self.trainer.area}", last.result.area, depth)
            if len(searched) > 1:
                previous = searched[-2].result.cross_entropy
                if not last.result.cross_entropy < (1 - SIGNIFICANT_FALL) * previous:
                    return searched, f"depth {depth} {LEVELLED}"
        return searched, self.family.no_deeper

    def _fit(
        self, name: str, stage: TrainingStage, images: int, parent: Outcome | None,
        previous: Outcome | None,
    ) -> Outcome:  # fmt: skip
        """`parent` is the stage that this one continues, and `previous` the one to compare with."""
        before = self.trainer.images_drawn
        result = self.trainer.fit(stage, images)
        inherited = parent.images_seen if parent else 0
        outcome = Outcome(name, stage, result, inherited + self.trainer.images_drawn - before)
        self._add(outcome, previous)
        return outcome

    def _add(self, outcome: Outcome, previous: Outcome | None) -> None:
        fall, error = outcome.result.gain_over(previous.result) if previous else (None, None)
        self.outcomes.append(outcome)
        self._records.append(
            {
                "name": outcome.name,
                "depth": outcome.network.depth,
                "images_seen": outcome.images_seen,
                "cross_entropy": outcome.result.cross_entropy,
                "alroc": outcome.result.area,
                "fall": fall,
                "fall_se": error,
            }
        )
        self.logger.text("cnn/stages", outcome.name, self.trainer.images_drawn)
        self.logger.note(
            f"CNN {outcome.name}: {outcome.images_seen:,} images, validation cross-entropy "
            f"{outcome.result.cross_entropy:.4f}, {self.trainer.area} {outcome.result.area:.3f}"
        )

    def _images_left(self) -> float:
        return self.budget - self.trainer.images_drawn if self.budget else float("inf")


def _best(outcomes: list[Outcome]) -> Outcome:
    return min(outcomes, key=lambda outcome: outcome.result.cross_entropy)
