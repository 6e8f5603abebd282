"""Tables that say something of each image: where its signal is, or which group it is in."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl

from data_gen.axes import axis_names
from data_gen.errors import InputError, require
from data_gen.io.stack import Stack
from data_gen.io.tables import Table, plain

CLASSES = {"absent": 0, "0": 0, "present": 1, "1": 1}
# Words of a header that would say which image a row is for, or whether it has a signal.
SELECTING = re.compile(
    r"slice|frame|plane|depth|series|volume|instance|echo|class|truth|label|present|absent"
    r"|(?<![a-z])(z|k|t|time|(coord|pos|centre|center)z|z(coord|pos|index))(?![a-z])"
)


def read_locations(source: str | np.ndarray, present: Stack) -> np.ndarray:
    """Each image's [row, column], after its slice in a volume."""
    names = axis_names(present.space)
    if isinstance(source, np.ndarray):
        fits = source.shape == (len(present), len(names)) and source.dtype.kind in "iuf"
        expected = f"a [{', '.join(names)}] for each of the {len(present)} images with a signal"
        require(fits, "locations", expected, source.shape)
        return source.astype(float)
    table = Table(Path(source), ("image", *names))
    _account_for_unused(table, "locations", [present])
    at = np.stack([table.numbers(name).to_numpy() for name in names], axis=1)
    outside = pl.Series(((at < -0.5) | (at + 0.5 >= present.space)).any(axis=1))
    table.refuse(outside, lambda row: f"[{', '.join(row[x] for x in names)}] is outside the image")
    return at[_rows_of_images(table, present, pl.Series(np.ones(len(at), bool)))]


def read_groups(source: str | np.ndarray, stacks: Sequence[Stack]) -> np.ndarray:
    """A number for each image of the stacks. Without a class, a row is for that image of each."""
    if isinstance(source, np.ndarray):
        count = sum(map(len, stacks))
        expected = f"a group for each of the {count} images, first those without a signal"
        require(source.shape == (count,), "groups", expected, source.shape)
        return np.unique(source.astype(str), return_inverse=True)[1]
    table = Table(Path(source), ("image", "group"), ("class",))
    _account_for_unused(table, "groups", stacks)
    groups = table.texts("group").str.to_lowercase().rank("dense").to_numpy()
    chosen = [pl.Series(np.ones(len(groups), bool))] * len(stacks)
    if "class" in table:
        classes = table.texts("class").str.to_lowercase().replace_strict(CLASSES, default=None)
        table.refuse(
            classes.is_null(), lambda row: f"`class` is {row['class']!r}, not absent or present"
        )
        chosen = [classes == index for index in range(len(stacks))]
    pairs = zip(stacks, chosen, strict=True)
    return np.concatenate([groups[_rows_of_images(table, stack, own)] for stack, own in pairs])


def _account_for_unused(table: Table, subject: str, stacks: Sequence[Stack]) -> None:
    """Refuse a column that could change the answer, and name others in the last stack's notes."""
    numbered = not table.texts("image").cast(pl.Float64, strict=False).has_nulls()
    single = numbered or all(len(stack) == len(stack.parts) for stack in stacks)
    for name, cells in table.unused.items():
        if SELECTING.search(name) and not (single and cells.n_unique() == 1):
            raise InputError(
                f"{table.path}: the column `{name}` could change the {subject}, and is not read. "
                "Give each image one row, with its number from 1 in `image`, and remove that column"
            )
    if table.unused:
        listed = ", ".join(table.unused)
        stacks[-1].notes.append(f"The table of {subject} has columns that are not used: {listed}.")


def _rows_of_images(table: Table, stack: Stack, chosen: pl.Series) -> np.ndarray:
    """Among the chosen rows, that of each image. `image` is its number from 1, or its file."""
    texts, numbers = table.texts("image"), np.arange(len(stack))
    files = plain(pl.Series([part.path.name for part in stack.parts])).str.to_lowercase()
    names = {name: at for at, name in enumerate(files)}
    # DICOM files may be called 1, 2, 3, and be in another order.
    named = len(names) == len(stack) and set(texts.filter(chosen)) == set(names)
    if not named and not texts.cast(pl.Float64, strict=False).has_nulls():
        keys, known = table.counts("image") - 1, len(stack)
        keys = keys.set(~keys.is_between(0, known - 1), None)
    else:
        if len(names) < len(stack.parts):
            raise InputError(f"{table.path}: files of {stack.source} share a name, so use numbers")
        keys = texts.str.to_lowercase().replace_strict(names, default=None, return_dtype=pl.Int64)
        known, numbers = len(names), stack.part_numbers(numbers)
    table.refuse(
        chosen & keys.is_null(),
        lambda row: (
            f"{stack.source} has no image {row['image']!r}: give a file's name, or a number "
            f"from 1 to {len(stack)}"
        ),
    )
    repeated = chosen & ~keys.set(~chosen, None).is_first_distinct()
    table.refuse(repeated, lambda row: f"image {row['image']!r} is listed twice")
    rows = np.full(known, -1)
    rows[keys.filter(chosen).to_numpy()] = chosen.arg_true().to_numpy()
    if (missing := rows[numbers] < 0).any():
        raise InputError(f"{table.path} has no row for {stack.describe(int(missing.argmax()))}")
    return rows[numbers]
