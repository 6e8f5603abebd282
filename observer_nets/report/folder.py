"""The files of an evaluation. It replaces those of the one before, and never any other file."""

import functools
import io
import json
import re
import warnings
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from data_gen.errors import InputError
from observer_nets.analysis.findings import (
    Findings,
)
from observer_nets.analysis.marks_export import write_lesions, write_marks
from observer_nets.analysis.ratings_file import write_posteriors, write_ratings
from observer_nets.analysis.system import System
from observer_nets.report.section import Recipe
from observer_nets.storage.manifest import (
    EVALUATION,
    replace_files,
    unchanged_files,
    undigested_files,
)

PAGE = "report.html"
PLOTS = (
    r"((l|e|a?f)?roc|forest|sweep|systems|stages|grid|optimisation|differences|calibration|depth-search"
    r"|dose(-by-insert)?|contrast-detail|fourier)\.(png|pdf)"
)
TABLES = r"(ratings|posteriors)(-\d+)?\.csv"
Writers = dict[str, Callable[[Path], object]]


def check_free(folder: Path, with_tables: bool, writing: Iterable[str] = ()) -> None:
    """Refuse, before any long work, a folder in which a file of the user's could be replaced."""
    if folder.is_file():
        raise InputError(f"`out=`: {folder} is a file")
    ours = {*unchanged_files(folder), *undigested_files(folder)}
    names = "|".join(
        [PAGE, EVALUATION, PLOTS, *([TABLES] if with_tables else []), *map(re.escape, writing)]
    )
    for path in folder.glob("*"):
        if re.fullmatch(names, path.name, re.IGNORECASE) and path.name not in ours:
            raise InputError(
                f"{path} is not from an evaluation, or was changed since: move it, or choose "
                "another folder"
            )


def write_evaluation(
    folder: Path,
    systems: Sequence[System],
    findings: Findings,
    command: str,
    posteriors: bool = False,
    report: bool = True,
    sources: Sequence[Path] = (),
    recipe: Callable[[], Recipe] | None = None,
) -> None:
    """`sources` are the files that were read, which are never removed."""
    writers: Writers = {}
    if report:
        writers = _report(systems, findings, recipe() if recipe else Recipe(command))
    for number, system in enumerate(systems, 1):
        if system.observers and all(rated.scores for rated in system.observers.values()):
            suffix = f"-{number}.csv" if len(systems) > 1 else ".csv"
            writers[f"ratings{suffix}"] = functools.partial(write_ratings, system)
            if "afroc" in system.areas:
                writers[f"marks{suffix}"] = functools.partial(write_marks, system)
                writers[f"lesions{suffix}"] = functools.partial(write_lesions, system)
            if posteriors:
                writers[f"posteriors{suffix}"] = functools.partial(write_posteriors, system)

    read = {path.name for path in sources if path.resolve().parent == folder.resolve()}
    if clash := read & set(writers):
        raise InputError(f"{folder / min(clash)} would be replaced: choose another folder")
    check_free(folder, with_tables=any(name.endswith(".csv") for name in writers), writing=writers)
    record = json.dumps(
        {**findings.to_dict(), "command": command, "files": sorted(writers)}, indent=2
    )
    writers[EVALUATION] = lambda path: path.write_text(record + "\n", encoding="utf-8")
    folder.mkdir(parents=True, exist_ok=True)
    replace_files(folder, writers, keep=read)


def _report(systems: Sequence[System], findings: Findings, recipe: Recipe) -> Writers:
    import matplotlib  # only now, since it is slow to import

    from observer_nets.report.page import page
    from observer_nets.report.plots import plots
    from observer_nets.report.styles import RC

    contents: dict[str, bytes] = {}
    shown = []
    with matplotlib.rc_context(RC), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        for plot in plots(systems, findings):
            for kind in ("png", "pdf"):
                plot.figure.savefig(file := io.BytesIO(), format=kind)
                plot.figure.set_layout_engine("none")
                contents |= {f"{name}.{kind}": file.getvalue() for name in plot.names}
            shown.append((plot, contents[f"{plot.names[0]}.png"]))
    contents[PAGE] = page(systems, findings, shown, recipe).encode(errors="replace")
    return {name: functools.partial(Path.write_bytes, data=data) for name, data in contents.items()}
