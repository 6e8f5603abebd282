"""A system's marks and lesions, as the free-response tables that `evaluate` reads."""

from pathlib import Path

import numpy as np
import polars as pl

from observer_nets import roc
from observer_nets.analysis.system import System

AXES = ("z", "y", "x")


def write_marks(system: System, path: Path) -> None:
    """Each observer is a modality. With repeats, these are the first training's marks."""
    frames = []
    for name, rated in system.observers.items():
        marks, places = rated.judged[0].marks, rated.judged[0].places
        assert marks and places is not None
        hit = np.where(marks.false, 0, _numbers(marks)[marks.mark_lesion])
        columns = {"case": marks.mark_case + 1, "lesion": hit, "rating": marks.rating}
        frames.append(pl.DataFrame({"modality": name} | columns | _coordinates(places)))
    pl.concat(frames).write_csv(path)


def write_lesions(system: System, path: Path) -> None:
    marks, positions = (
        next(iter(system.observers.values())).judged[0].marks,
        system.truth["position"],
    )
    assert marks
    rows = ~np.isnan(positions[..., 0])
    lesions = rows.cumsum(1) * rows
    rows[:, 0] = True  # a case without any has the lesion 0
    case = rows.nonzero()[0]
    columns = {"case": case + 1, "lesion": lesions[rows]} | _coordinates(positions[rows])
    columns |= {} if marks.group is None else {"case_group": marks.group[case]}
    pl.DataFrame(columns, nan_to_null=True).write_csv(path)


def _numbers(marks: roc.Marks) -> np.ndarray:
    """Of each lesion within its case, from 1."""
    return np.arange(len(marks.lesion_case)) - marks.lesion_case.searchsorted(marks.lesion_case) + 1


def _coordinates(places: np.ndarray) -> dict[str, np.ndarray]:
    return dict(zip(AXES[-places.shape[1] :], places.T, strict=True))
