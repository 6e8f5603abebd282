"""Deepening a CNN until its validation cross-entropy stops falling."""

from dataclasses import dataclass
from typing import Any

from observer_nets.observers.network import Network
from observer_nets.training.families import Family
from observer_nets.training.loop import Lesson
from observer_nets.training.validation import Verdict

SIGNIFICANT_FALL = 0.01
DEPTH_SHARE = 0.05  # of the budget, for each depth; one long last stage learns more than many short
START_SHARE = 0.5  # of one depth's images, for whatever the family does first
START_STEPS, MOST_START_SHARE = 96, 0.2  # but it gets these steps, within this share of the budget


@dataclass(frozen=True)
class Stage:
    name: str
    lesson: Lesson
    verdict: Verdict
    images_seen: int  # by this network, with the ones that it grew from

    @property
    def network(self) -> Network:
        return self.lesson.objective.network


class DepthSearch:
    def __init__(self, family: Family) -> None:
        self.family, self.settings = family, family.settings
        self.trainer, self.monitor = family.trainer, family.trainer.monitor
        self.budget = self.settings.images
        self.images_per_depth = self.settings.images_per_depth or round(
            DEPTH_SHARE * (self.budget or 0)
        )
        self.stages: list[Stage] = []
        self._records: list[dict[str, Any]] = []

    def run(self) -> tuple[Network, dict[str, Any]]:
        """The network with the lowest validation cross-entropy, and a record of the search."""
        if self.budget:
            self.monitor.begin("CNN", self.budget)
        least = min(START_STEPS * self.settings.batch, MOST_START_SHARE * self._images_left())
        lesson = self.family.start(round(max(least, START_SHARE * self.images_per_depth)))
        if lesson:
            verdict = self.trainer.judge(lesson.objective.network)
            self._add(Stage("start", lesson, verdict, self.trainer.images_drawn), None)
        searched, reason = self._search(self.stages[-1] if lesson else None)
        self.monitor.note(f"CNN search stopped: {reason}")

        # On a weak signal, 1% of the cross-entropy can be more than all there is left to gain.
        if self.budget and self._images_left() >= self.settings.batch:
            kept = _best(searched)
            name = f"depth {kept.network.depth} continued"
            self._fit(name, self.family.resume(kept.lesson), int(self._images_left()), kept, True)
        best = _best(self.stages)
        best.network.low_precision = False
        record = {
            "stages": self._records,
            "stopped_because": reason,
            "kept": best.name,
            "validation_images": self.trainer.validation.count,
        }
        return best.network.requires_grad_().eval(), record

    def _search(self, last: Stage | None) -> tuple[list[Stage], str]:
        settings = self.settings
        searched: list[Stage] = []
        for depth in range(settings.first_depth, settings.max_depth + 1, settings.depth_step):
            if searched and self._images_left() < self.images_per_depth:
                return searched, "the budget of images is spent"
            if not self.budget:
                self.monitor.begin(f"CNN depth {depth}", self.images_per_depth)
            lesson = self.family.deepen(last.lesson if last else None, depth)
            images = int(min(self.images_per_depth, self._images_left()))
            last = self._fit(f"depth {depth}", lesson, images, last, self.family.grows)
            searched.append(last)
            self.monitor.scalar("cnn by depth/cross-entropy", last.verdict.cross_entropy, depth)
            self.monitor.scalar("cnn by depth/ALROC", last.verdict.area, depth)
            if len(searched) > 1:
                previous = searched[-2].verdict.cross_entropy
                if not last.verdict.cross_entropy < (1 - SIGNIFICANT_FALL) * previous:
                    return searched, f"depth {depth} lowered the cross-entropy by less than 1%"
        return searched, "the next depth would exceed cnn.max_depth"

    def _fit(
        self, name: str, lesson: Lesson, images: int, previous: Stage | None, inherits: bool
    ) -> Stage:
        before = self.trainer.images_drawn
        verdict = self.trainer.fit(lesson, images, name)
        inherited = previous.images_seen if previous and inherits else 0
        stage = Stage(name, lesson, verdict, inherited + self.trainer.images_drawn - before)
        self._add(stage, previous)
        return stage

    def _add(self, stage: Stage, previous: Stage | None) -> None:
        fall, error = stage.verdict.gain_over(previous.verdict) if previous else (None, None)
        self.stages.append(stage)
        self._records.append(
            {
                "name": stage.name,
                "depth": stage.network.depth,
                "images_seen": stage.images_seen,
                "cross_entropy": stage.verdict.cross_entropy,
                "alroc": stage.verdict.area,
                "fall": fall,
                "fall_se": error,
            }
        )
        self.monitor.note(
            f"CNN {stage.name}: {stage.images_seen:,} images, validation cross-entropy "
            f"{stage.verdict.cross_entropy:.4f}, ALROC {stage.verdict.area:.3f}"
        )

    def _images_left(self) -> float:
        return self.budget - self.trainer.images_drawn if self.budget else float("inf")


def _best(stages: list[Stage]) -> Stage:
    return min(stages, key=lambda stage: stage.verdict.cross_entropy)
