"""A folder of runs that belong together: the points of a sweep, each trained one or more times."""

import functools
import itertools
import json
import math
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

import pydantic

from data_gen import InputError, Task
from data_gen.io.dataset import Dataset
from data_gen.io.study import Condition, Study
from data_gen.settings import Overrides, read_value
from data_gen.task_file import image_settings, task_values
from observer_nets.progress import Progress
from observer_nets.runs import sharing
from observer_nets.runs.plan import Plan
from observer_nets.runs.run import RECORD, RUNS, Run
from observer_nets.storage.files import claimed, digest, folder_name, is_vacant
from observer_nets.storage.records import Versioned
from observer_nets.training.distributed import ProcessGroup

SWEEP, FORMAT_VERSION = "series.json", 2
MAX_RUNS = 1000
PIXELS_KEPT = 2**26  # of all the datasets that wait for their turn
REGION = "images.roi"
Subfolder = Annotated[str, pydantic.Field(pattern=r"^\w[\w.=+-]*$")]


class Point(pydantic.BaseModel):
    name: str
    value: Any = None  # of the sweep's key
    settings: dict[str, Any] | None = None
    folders: Annotated[list[Subfolder], pydantic.Field(min_length=1)]  # one for each seed


class Sweep(Versioned):
    """The contents of series.json."""

    source: str
    key: str | None  # of the setting that is swept, if there is just one
    points: Annotated[list[Point], pydantic.Field(min_length=1)]
    preset: str = "default"
    images: dict[str, Any] | None = None  # as they were asked for, with any patterns
    base: str | None = None  # a digest of all but its points, so that more can join
    notes: list[str] = pydantic.Field(default_factory=list)

    def settings_of(self, point: Point) -> dict[str, Any] | None:
        """None for mere repeats. Format 1 has only the value."""
        if point.settings is not None or not self.key:
            return point.settings
        return {} if self.key == REGION else {self.key: point.value}

    def outline(self) -> object:
        return self.source, [(point.name, point.folders) for point in self.points]

    def with_points_of(self, earlier: "Sweep") -> "Sweep | None":
        """None if the earlier sweep differs in more than its points."""
        if earlier.outline() == self.outline():
            return self
        if not self.base or earlier.base != self.base:
            return None
        points = {point.name: point for point in (*earlier.points, *self.points)}
        return self.model_copy(update={"points": [*points.values()]})

    @classmethod
    def find(cls, folder: Path) -> "Sweep | None":
        return cls.read(folder / SWEEP, FORMAT_VERSION) if (folder / SWEEP).is_file() else None

    def runs(self, folder: Path) -> list[list[Run]]:
        """Each point's finished runs."""
        names = [name for point in self.points for name in point.folders]
        found = {name: Run.find(folder / name) for name in names}
        if waiting := [name for name, run in found.items() if not (run and run.record.finished)]:
            raise InputError(
                f"{folder} is unfinished: {len(waiting)} of its {len(names)} runs are left, such "
                f"as {waiting[0]}. Wait for its training, or run that command again"
            )
        return [[Run.open(folder / name) for name in point.folders] for point in self.points]


def newest() -> Path:
    """The run or sweep in runs/ that was trained last."""
    records = [*RUNS.glob(f"*/{RECORD}"), *RUNS.glob(f"*/{SWEEP}")]
    if not records:
        raise InputError(f"there is no run in {RUNS}/: train one, or name a run's folder")
    return max(records, key=lambda path: path.stat().st_mtime_ns).parent


def plan(
    task: Any,
    observers: Sequence[str] | None = None,
    preset: str = "default",
    overrides: Overrides = (),
    seed: int = 0,
    device: str = "auto",
    sweeps: Sequence[str] = (),
    repeats: int = 1,
    part: tuple[int, int] | None = None,
    stages: bool = False,
) -> "Plan | SweepPlan":
    """One run, or all those of a study. Each of `sweeps` is KEY=A,B,…, and they make a grid."""
    made = isinstance(task, Task) or callable(task)
    task = task.task_file() | dict(task.training) if stages and isinstance(task, Task) else task
    values = {} if made and not stages else task_values(task, overrides)
    study = Study(values, by_headers=True)
    if stages:
        study.by_stage(image_settings(values))

    def make(condition: Condition, repeat: int = 0, only: Sequence[str] | None = None) -> Plan:
        picture = study.picture
        return Plan(
            task, only or observers, preset, overrides, seed + repeat, device, condition, picture
        )

    if len(study.conditions) == repeats == 1 and not (sweeps or study.found or stages):
        if part:
            raise InputError("--part needs --sweep, --repeats or several --roi")
        return make(study.conditions[0])
    record = {"preset": preset, "images": json.loads(json.dumps(values.get("images"), default=str))}
    return SweepPlan(make, study, sweeps, repeats, part or (1, 1), record)


class SweepPlan:
    """The plans of a study, a sweep or repeats, all checked before the first is trained."""

    def __init__(
        self,
        make_plan: Callable[..., Plan],
        study: Study,
        sweeps: Sequence[str],
        repeats: int,
        part: tuple[int, int],
        record: Mapping[str, Any],
    ) -> None:
        """`make_plan` also takes a number to add to the seed, and other observers.
        With `part` (i, n), only every n-th
        run is trained, starting at the i-th. `record` has further fields of series.json."""
        axes = [study.conditions, *map(_parse, sweeps)]
        keys = [key for axis in axes for key in axis[0].settings]
        if len(set(keys)) < len(keys):
            raise InputError(f"--sweep: {max(keys, key=keys.count)} is given twice")
        if not 1 <= repeats * math.prod(map(len, axes)) <= MAX_RUNS:
            raise InputError(f"--repeats and --sweep must make 1 to {MAX_RUNS} runs")
        grid = [functools.reduce(Condition.joined, each) for each in itertools.product(*axes)]
        self._room, self._part, self._make_plan = PIXELS_KEPT, part, make_plan
        made = study.each(lambda x: [self._kept(make_plan(x, n)) for n in range(repeats)], grid)
        self._plans: dict[str, Plan] = {}
        key, points = keys[0] if len(keys) == 1 else None, []
        if len(study.conditions) > 1 and not (study.found or study.conditions[0].settings):
            key = None if keys else REGION
        self._conditions: dict[str, tuple[Condition, int]] = {}  # with its repeat, by folder
        seen: dict[str, str] = {}
        for condition in (x for x in grid if x.name in made):
            name, settings, overrides = condition
            if seen.setdefault(json.dumps(made[name][0].values, sort_keys=True), name) != name:
                raise InputError(f"--sweep: {name} is the same as an earlier value")
            stem = name.replace("/", "-") if re.match(r"\w|$", name) else f"_{name}"
            folders = [folder_name(stem, f"seed{each.seed}") for each in made[name]]
            self._plans |= zip(folders, made[name], strict=True)
            self._conditions |= {folder: (condition, n) for n, folder in enumerate(folders)}
            value = dict(overrides, **settings).get(key or "")
            placed = dict(settings) if name or study.found else None
            points.append(Point(name=name, value=value, settings=placed, folders=folders))
        first = next(iter(self._plans.values()))
        base = digest(repr([first.source, first.name_parts, keys, repeats, record]))
        self._sweep = Sweep(
            format_version=FORMAT_VERSION, source=first.source, key=key, points=points,
            notes=study.notes, base=base if sweeps else None,
            **record,
        )  # fmt: skip
        self._name = folder_name(
            *first.name_parts,
            *(f"sweep-{sweep.replace(',', '+')}" for sweep in sweeps),
            "stages" if "stage" in study.conditions[0].settings else "",
            f"repeats{repeats}" if repeats > 1 else "",
        )

    def _kept(self, plan: Plan) -> Plan:
        """Reading a dataset again would take as long as fitting a linear observer to it."""
        task = plan.task
        self._room -= len(task.truth) * math.prod(task.size) if isinstance(task, Dataset) else 0
        plan.task = task if isinstance(task, Dataset) and self._room > 0 else None
        return plan

    def default_folder(self) -> Path:
        holder = Sweep.find(RUNS / self._name)
        taken = holder and holder.source != self._sweep.source
        return RUNS / (f"{self._name}-{self._sweep.source}" if taken else self._name)

    def run(
        self,
        folder: Path,
        overwrite: bool = False,
        progress: Progress | None = None,
        group: ProcessGroup | None = None,
    ) -> bool:
        """Train what is not yet finished. False if that was nothing."""
        earlier, progress = Sweep.find(folder), progress or Progress()
        if not (earlier or is_vacant(folder)) and not Sweep.find(folder):  # another part's work
            raise InputError(f"--out: {folder} is in use and is not the folder of a sweep")
        whole = self._sweep.with_points_of(earlier) if earlier and not overwrite else self._sweep
        if not whole:
            raise InputError(
                f"{folder} holds another sweep or other repeats: choose another --out, or add "
                "--overwrite"
            )
        found = {name: Run.find(folder / name) for name in self._plans}
        kept = {name for name, run in found.items() if run and self._plans[name].matches(run)}
        if all(run and run.record.finished for run in found.values()):
            kept = set()  # otherwise the command was interrupted, and --overwrite has done its part
        needed = {
            name: plan.is_needed(folder / name, overwrite and name not in kept)
            for name, plan in self._plans.items()
        }
        mine = [name for name in list(needed)[self._part[0] - 1 :: self._part[1]] if needed[name]]
        for note in self._sweep.notes:
            progress.note(note)
        if mine or (earlier and whole.outline() != earlier.outline()):
            folder.mkdir(parents=True, exist_ok=True)
            whole.write(folder / SWEEP)
        if overwrite:  # so that an interrupted command cannot leave old runs among the new
            for name in set(mine) - kept:
                with claimed(folder / name):
                    self._plans[name].begin(folder / name)
        for number, name in enumerate(mine, 1):
            progress.note(f"Run {number} of {len(mine)}: {name}")
            alone = not group or group.size == 1  # the other ranks would have no donors
            shared = self._shared(name, whole) if alone else None
            donors = shared and sharing.donors(*shared, folder, progress, overwrite)
            self._plans[name].run(folder / name, progress=progress, group=group, donors=donors)
        return bool(mine)

    def _shared(self, name: str, whole: Sweep) -> tuple[Plan, str] | None:
        """The training that a run shares with those that differ from it in numbers alone."""
        if not {"cnn", "score-io"} & self._plans[name].methods.keys():
            return None
        condition, repeat = self._conditions[name]
        kind = sharing.kind_of(condition.settings)
        alike = [
            x.settings or {} for x in whole.points if sharing.kind_of(x.settings or {}) == kind
        ]
        if not (names := sharing.shared_observers(self._plans[name], alike)):
            return None
        middle = Condition(overrides=tuple(alike[sharing.middle(alike)].items()))
        return self._make_plan(middle, repeat, names), kind


def _parse(sweep: str) -> list[Condition]:
    key, _, text = sweep.partition("=")
    values = read_value(key, f"[{text}]")
    if not key.strip() or len(values) < 2:
        raise InputError(f"--sweep: expected KEY=A,B,… with two values or more, but got {sweep!r}")
    key, conditions = key.strip(), []
    for value in json.loads(json.dumps(values, default=str)):
        text = value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))
        name, settings = f"{key.removeprefix('images.')}={text}", {key: value}
        conditions.append(Condition(name, settings, ((key, value),)))
    if len({each.name for each in conditions}) < len(conditions):
        raise InputError(f"--sweep: a value of {key} is the same as an earlier value")
    return conditions
