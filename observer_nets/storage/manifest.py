"""The digests of the files that an evaluation wrote. Only a file that still matches is ours."""

import contextlib
import hashlib
import itertools
import json
import sys
from collections.abc import Callable, Collection, Mapping
from pathlib import Path

from observer_nets.storage.files import replacing

MANIFEST, EVALUATION, FORMAT_VERSION = ".manifest.json", "evaluation.json", 1
Writers = Mapping[str, Callable[[Path], object]]


def unchanged_files(folder: Path) -> dict[str, str]:
    """The digest of each file that an evaluation wrote in a folder and nobody has changed."""
    try:
        pairs = {tuple(pair) for pair in json.loads((folder / MANIFEST).read_bytes())["files"]}
    except (OSError, ValueError, LookupError, TypeError):
        return {}
    names = {name for name, *_ in pairs}
    found = {p.name: _digest(p) for p in folder.iterdir() if p.name in names and _is_plain(p)}
    return dict(found.items() & pairs)


def undigested_files(folder: Path) -> set[str]:
    """The files of an evaluation by version 0.3 or earlier, which may have been edited since."""
    try:
        record = json.loads((folder / EVALUATION).read_bytes())
        # Version 0.1 listed no files. A saved --json output lists none either, but has intervals.
        listed = record["files"] if "intervals" in record else ["lroc.png", "ratings.csv"]
        if record["runs"] and not (folder / MANIFEST).exists():
            return {EVALUATION, *listed} & {path.name for path in folder.iterdir()}
    except (OSError, ValueError, LookupError, TypeError):
        pass
    return set()


def replace_files(folder: Path, writers: Writers, keep: Collection[str] = ()) -> None:
    """Write new files in place of the last evaluation's, but for those in `keep`."""
    _move_aside(folder, undigested_files(folder) - set(keep))
    earlier = unchanged_files(folder)
    with contextlib.ExitStack() as renames:
        partials = {name: renames.enter_context(replacing(folder / name)) for name in writers}
        for name, write in writers.items():
            write(partials[name])
        # With both old and new listed, an interruption leaves no file of ours unrecognised.
        pairs = [*earlier.items(), *((name, _digest(path)) for name, path in partials.items())]
        with replacing(folder / MANIFEST) as partial:
            partial.write_text(json.dumps({"format_version": FORMAT_VERSION, "files": pairs}))
    for name in earlier.keys() - {*writers, *keep}:
        (folder / name).unlink()


def _move_aside(folder: Path, names: Collection[str]) -> None:
    if names:
        places = (folder / f"earlier-evaluation-{number}" for number in itertools.count(1))
        (aside := next(place for place in places if not place.exists())).mkdir()
        for name in sorted(names, key=EVALUATION.__eq__):  # last, since it lists the others
            (folder / name).rename(aside / name)
        print(f"Moved the files of an earlier version's evaluation to {aside}", file=sys.stderr)


def _is_plain(path: Path) -> bool:
    return path.is_file() and not path.is_symlink()


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
