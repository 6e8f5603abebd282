"""One threshold means the same for all only if they rate on one scale."""

import dataclasses
from collections.abc import Collection, Mapping

import numpy as np

from data_gen.errors import InputError
from observer_nets.roc.marks import Marks
from observer_nets.roc.readers.figures import Reading

FEWEST = 10  # ratings that show a scale


def on_one_scale(
    readings: Mapping[tuple[str, str], Reading], algorithms: Collection[str], threshold: float
) -> dict[tuple[str, str], Reading]:
    """An algorithm's decisions, of 0 and 1, are put either side of the readers' threshold."""
    field = "rating" if isinstance(next(iter(readings.values())), Marks) else "detection_rating"
    rated = {key: getattr(reading, field) for key, reading in readings.items()}
    people = {key: own for key, own in rated.items() if key[0] not in algorithms} or rated
    for axis, kind in enumerate(("modality", "reader")):
        _refuse_other_scales(people, axis, kind)
    found = dict(readings)
    for key in sorted(rated.keys() - people.keys()):
        if np.isin(rated[key], (0, 1)).all():
            calls = np.where(rated[key], threshold, threshold - 1)
            found[key] = dataclasses.replace(found[key], **{field: calls})  # type: ignore[arg-type]
        elif not np.isin(rated[key], np.concatenate([*people.values()])).all():
            raise InputError(
                f"`threshold=` is on the readers' scale, and {key[0]!r} has ratings that no reader "
                "gave. Give its decisions at its own threshold as its ratings: 1 for positive, and "
                "0 for negative"
            )
    return found


def _refuse_other_scales(rated: Mapping[tuple[str, str], np.ndarray], axis: int, kind: str) -> None:
    """Readers use more or less of a scale, so only a gross difference shows another one."""
    each, ends = {}, {}
    for name in sorted({key[axis] for key in rated}):
        own = np.concatenate([x[np.isfinite(x)] for key, x in rated.items() if key[axis] == name])
        if len(own) >= FEWEST and own.min() < own.max():
            each[name], ends[name] = own, (float(own.min()), float(own.max()))
    for name, (least, most) in ends.items() if len(ends) > 1 else ():
        low, high = np.median([x for other, x in ends.items() if other != name], axis=0)
        narrow, wide = sorted((high - low, most - least))
        outside = np.mean((each[name] < low) | (each[name] > high)) > 0.5
        if wide > (3 if outside else 10) * narrow:
            raise InputError(
                f"`threshold=` needs one scale, but {kind} {name!r} has ratings from {least:g} to "
                f"{most:g}, and the others from {low:g} to {high:g}. Give everyone's decisions as "
                "ratings of 0 and 1, with `threshold=` 1"
            )
