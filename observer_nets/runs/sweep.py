"""A folder of runs that belong together: the points of a sweep, each trained one or more times."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, Any

import pydantic

from data_gen import InputError
from data_gen.settings import read_value
from observer_nets.progress import Progress
from observer_nets.runs.plan import Plan
from observer_nets.runs.run import RECORD, RUNS, Run
from observer_nets.storage.files import claimed, folder_name, is_vacant
from observer_nets.storage.records import Versioned
from observer_nets.training.distributed import ProcessGroup

SWEEP, FORMAT_VERSION = "series.json", 1
MAX_RUNS = 1000
Subfolder = Annotated[str, pydantic.Field(pattern=r"^\w[\w.=+-]*$")]


class Point(pydantic.BaseModel):
    name: str
    value: Any
    folders: Annotated[list[Subfolder], pydantic.Field(min_length=1)]  # one for each seed


class Sweep(Versioned):
    """The contents of series.json."""

    source: str
    key: str | None  # of the setting that is swept
    points: Annotated[list[Point], pydantic.Field(min_length=1)]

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


class SweepPlan:
    """The plans of a sweep, of repeats or of both, all checked before the first is trained."""

    def __init__(
        self,
        make_plan: Callable[[Sequence[str], int], Plan],
        sweep: str | None,
        repeats: int,
        part: tuple[int, int] = (1, 1),
    ) -> None:
        """`make_plan` takes further overrides, and a number to add to the seed. `sweep` is
        KEY=A,B,…. With `part` (i, n), only every n-th run is trained, starting at the i-th."""
        key, values = _parse(sweep) if sweep else (None, [None])
        if not 1 <= repeats * len(values) <= MAX_RUNS:
            raise InputError(f"--repeats and --sweep must make 1 to {MAX_RUNS} runs")
        self._plans: dict[str, Plan] = {}
        self._part, points = part, []
        for value in values:
            text = value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))
            name = f"{key.removeprefix('images.')}={text}" if key else ""
            overrides = [f"{key}={json.dumps(value)}"] if key else []
            plans = [make_plan(overrides, repeat) for repeat in range(repeats)]
            if any(plans[0].values == other.values for other in self._plans.values()):
                raise InputError(f"--sweep: {name} is the same as an earlier value")
            for plan in plans:
                plan.task = None
            folders = [folder_name(name, f"seed{plan.seed}") for plan in plans]
            self._plans |= zip(folders, plans, strict=True)
            points.append(Point(name=name, value=value, folders=folders))
        first = next(iter(self._plans.values()))
        self._sweep = Sweep(
            format_version=FORMAT_VERSION, source=first.source, key=key, points=points
        )
        self._name = folder_name(
            *(part for part in first.name_parts if part != f"{key}={json.dumps(values[0])}"),
            f"sweep-{sweep.replace(',', '+')}" if sweep else "",
            f"repeats{repeats}" if repeats > 1 else "",
        )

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
        if earlier and earlier != self._sweep and not overwrite:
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
        if mine:
            folder.mkdir(parents=True, exist_ok=True)
            self._sweep.write(folder / SWEEP)
        if overwrite:  # so that an interrupted command cannot leave old runs among the new
            for name in set(mine) - kept:
                with claimed(folder / name):
                    self._plans[name].begin(folder / name)
        for number, name in enumerate(mine, 1):
            progress.note(f"Run {number} of {len(mine)}: {name}")
            self._plans[name].run(folder / name, progress=progress, group=group)
        return bool(mine)


def _parse(sweep: str) -> tuple[str, list[object]]:
    key, _, text = sweep.partition("=")
    values = read_value(key, f"[{text}]")
    if not key.strip() or len(values) < 2:
        raise InputError(f"--sweep: expected KEY=A,B,… with two values or more, but got {sweep!r}")
    return key.strip(), json.loads(json.dumps(values, default=str))
