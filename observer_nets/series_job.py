"""Training a sweep, repeats or both: many jobs, all checked before the first one starts."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path

from data_gen import InputError
from data_gen.settings import read_value
from observer_nets.job import Job
from observer_nets.progress import Progress
from observer_nets.runs import RUNS, Run
from observer_nets.series import FORMAT_VERSION, SERIES, Point, Series
from observer_nets.storage import folder_name, is_vacant
from observer_nets.team import Team

MOST_RUNS = 1000


class SeriesJob:
    def __init__(
        self,
        make_job: Callable[[Sequence[str], int], Job],
        sweep: str | None,
        repeats: int,
        part: tuple[int, int] = (1, 1),
    ) -> None:
        """`make_job` takes further overrides, and a number to add to the seed. `sweep` is
        KEY=A,B,…. With `part` (i, n), only every n-th run is trained, starting at the i-th."""
        key, values = _parse(sweep) if sweep else (None, [None])
        if not 1 <= repeats * len(values) <= MOST_RUNS:
            raise InputError(f"--repeats and --sweep must make 1 to {MOST_RUNS} runs")
        self._jobs: dict[str, Job] = {}
        self._part, points = part, []
        for value in values:
            text = value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))
            name = f"{key.removeprefix('images.')}={text}" if key else ""
            overrides = [f"{key}={json.dumps(value)}"] if key else []
            jobs = [make_job(overrides, repeat) for repeat in range(repeats)]
            if any(jobs[0].settings == other.settings for other in self._jobs.values()):
                raise InputError(f"--sweep: {name} is the same as an earlier value")
            folders = [folder_name(name, f"seed{job.seed}") for job in jobs]
            self._jobs |= zip(folders, jobs, strict=True)
            points.append(Point(name=name, value=value, folders=folders))
        first = next(iter(self._jobs.values()))
        self._series = Series(
            format_version=FORMAT_VERSION, source=first.source, key=key, points=points
        )
        self._name = folder_name(
            *(part for part in first.name_parts if part != f"{key}={json.dumps(values[0])}"),
            f"sweep-{sweep.replace(',', '+')}" if sweep else "",
            f"repeats{repeats}" if repeats > 1 else "",
        )

    def default_folder(self) -> Path:
        holder = Series.find(RUNS / self._name)
        taken = holder and holder.source != self._series.source
        return RUNS / (f"{self._name}-{self._series.source}" if taken else self._name)

    def run(
        self,
        folder: Path,
        overwrite: bool = False,
        progress: Progress | None = None,
        team: Team | None = None,
    ) -> bool:
        """Train what is not yet finished. False if that was nothing."""
        earlier, progress = Series.find(folder), progress or Progress()
        if not (earlier or is_vacant(folder)) and not Series.find(folder):  # another part's work
            raise InputError(f"--out: {folder} is in use and is not the folder of a sweep")
        if earlier and earlier != self._series and not overwrite:
            raise InputError(
                f"{folder} holds another sweep or other repeats: choose another --out, or add "
                "--overwrite"
            )
        found = {name: Run.find(folder / name) for name in self._jobs}
        kept = {name for name, run in found.items() if run and self._jobs[name].matches(run)}
        if all(run and run.record.finished for run in found.values()):
            kept = set()  # otherwise the command was interrupted, and --overwrite has done its part
        needed = {
            name: job.is_needed(folder / name, overwrite and name not in kept)
            for name, job in self._jobs.items()
        }
        mine = [name for name in list(needed)[self._part[0] - 1 :: self._part[1]] if needed[name]]
        if mine:
            folder.mkdir(parents=True, exist_ok=True)
            self._series.write(folder / SERIES)
        if overwrite:  # so that an interrupted command cannot leave old runs among the new
            for name in set(mine) - kept:
                self._jobs[name].reset(folder / name)
        for number, name in enumerate(mine, 1):
            progress.note(f"Run {number} of {len(mine)}: {name}")
            self._jobs[name].run(folder / name, progress=progress, team=team)
        return bool(mine)


def _parse(sweep: str) -> tuple[str, list[object]]:
    key, _, text = sweep.partition("=")
    values = read_value(key, f"[{text}]")
    if not key.strip() or len(values) < 2:
        raise InputError(f"--sweep: expected KEY=A,B,… with two values or more, but got {sweep!r}")
    return key.strip(), json.loads(json.dumps(values, default=str))
