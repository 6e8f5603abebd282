"""A folder of runs that belong together: the points of a sweep, each trained one or more times."""

from pathlib import Path
from typing import Annotated, Any

import pydantic

from data_gen import InputError
from observer_nets.runs import RECORD, RUNS, Run
from observer_nets.stored_files import Versioned

SERIES, FORMAT_VERSION = "series.json", 1
Subfolder = Annotated[str, pydantic.Field(pattern=r"^\w[\w.=+-]*$")]


class Point(pydantic.BaseModel):
    name: str
    value: Any
    folders: Annotated[list[Subfolder], pydantic.Field(min_length=1)]  # one for each seed


class Series(Versioned):
    """The contents of series.json."""

    source: str
    key: str | None  # of the setting that is swept
    points: Annotated[list[Point], pydantic.Field(min_length=1)]

    @classmethod
    def find(cls, folder: Path) -> "Series | None":
        return cls.read(folder / SERIES, FORMAT_VERSION) if (folder / SERIES).is_file() else None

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
    """The run or series in runs/ that was trained last."""
    records = [*RUNS.glob(f"*/{RECORD}"), *RUNS.glob(f"*/{SERIES}")]
    if not records:
        raise InputError(f"there is no run in {RUNS}/: train one, or name a run's folder")
    return max(records, key=lambda path: path.stat().st_mtime_ns).parent
