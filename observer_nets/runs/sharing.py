"""One training that the points of a sweep carry on from."""

import statistics
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from observer_nets.observers import Observer
from observer_nets.progress import Progress
from observer_nets.runs.plan import Plan
from observer_nets.runs.run import Run
from observer_nets.storage.files import digest, folder_name

FEWEST_POINTS = 3


def shared_observers(plan: Plan, settings: Sequence[Mapping[str, Any]]) -> list[str]:
    """Those of a plan that one training can serve, at points with these settings."""
    keys = {key.partition(".")[0] for each in settings for key in each}
    cnn = plan.values["cnn"]
    if "images" in plan.values or keys & {"cnn", "score"}:
        return []
    allowed = {
        "cnn": cnn["family"] == "fast" and cnn["carry_on"] and cnn["images"],
        "score-io": keys <= {"signal", "locations"},
    }
    enough = {"cnn": len(settings) >= FEWEST_POINTS, "score-io": len(settings) > 1}
    return [name for name in allowed if allowed[name] and enough[name] and name in plan.methods]


def kind_of(settings: Mapping[str, Any]) -> str:
    """The same for points that differ in numbers alone."""
    others = {k: x for k, x in settings.items() if type(x) not in (int, float) and k != "locations"}
    return digest(repr(sorted(others.items()))) if others else ""


def middle(settings: Sequence[Mapping[str, Any]]) -> int:
    """The index of the most central point. It does not depend on their order."""
    numeric = sorted(key for key, x in settings[0].items() if type(x) in (int, float))
    medians = [statistics.median_low({each[key] for each in settings}) for key in numeric]

    def distance(index: int) -> tuple[int, str]:
        own = [settings[index][key] for key in numeric]
        return sum(a != b for a, b in zip(own, medians, strict=True)), repr(settings[index])

    return min(range(len(settings)), key=distance)


def donors(
    plan: Plan, kind: str, parent: Path, progress: Progress, overwrite: bool = False
) -> dict[str, Observer]:
    """The observers of a shared training, which is done first unless it has been. Of several jobs,
    one does it while the others wait."""
    import filelock  # slow to import, and only training needs it

    folder = parent / folder_name("shared", kind, f"seed{plan.seed}")
    parent.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(parent / f".{folder.name}.lock"):
        run = Run.find(folder)
        usable = run and run.record.finished and set(plan.methods) <= set(run.record.observers)
        if not usable or (overwrite and run and not plan.matches(run)):
            progress.note(f"The training that the points share: {folder.name}")
            plan.run(folder, overwrite=not plan.is_in(folder), progress=progress)
    return {name: Run.open(folder).observer(name) for name in plan.methods}
