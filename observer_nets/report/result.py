"""The result that Python users get: the findings, with every way of showing them."""

import io
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

from data_gen.errors import InputError, require
from observer_nets.analysis.findings import Findings, ObserverResult
from observer_nets.analysis.settings import EvaluationSettings
from observer_nets.analysis.summary import summarise
from observer_nets.analysis.system import System
from observer_nets.report.folder import EVALUATION, PAGE, write_evaluation
from observer_nets.report.section import Recipe

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Result(Findings):
    """What `evaluate`, `assess` and `compare` return. A notebook shows it as a table.

    Attributes:
        runs: Each system's `name`, and its `observers` with their figures.
        differences: Between each two observers of a system, and each observer's across systems.
        conclusion: The finding, in words.
        reader_study: In place of `runs`, for readers: its `modalities`, `test` and `differences`.
        systems: The ratings and scores behind the figures.

    Example:
        >>> result = on.assess("ct", ["ho", "npw"], cases=400)
        >>> print(result["ho"].auc)
        0.985 [0.96..., 0.99...]
        >>> result.table().columns
        ['system', 'observer', 'figure', 'value', 'low', 'high', 'se']
    """

    def __init__(self, systems: Sequence[System], settings: EvaluationSettings) -> None:
        super().__init__(**vars(summarise(systems, settings)))
        self.systems = list(systems)
        self.recipe: Callable[..., Recipe] | None = None  # of an evaluation of folders and files

    def __getitem__(self, name: str) -> ObserverResult:
        """An observer's figures, by its name or, with several systems, by "system/observer"."""
        if self.reader_study:
            raise InputError("a reader study's figures are in `.reader_study.modalities`")
        prefix = "{}/" * (len(self.runs) > 1)
        found = {
            prefix.format(run.name) + observer: result
            for run in self.runs
            for observer, result in run.observers.items()
        }
        if str(name) not in found:
            raise InputError(f"this result has no {name!r}; it has {', '.join(found)}")
        return found[name]

    def table(self, differences: bool = False) -> pl.DataFrame:
        """A polars DataFrame with a row for each figure, or else for each difference a − b."""
        rows: list[tuple[dict[str, Any], dict[str, Any]]] = [
            ({"system": run.name, "observer": name}, result.figures() | {"d_a": result.d_a})
            for run in self.runs
            for name, result in run.observers.items()
        ]
        if differences:
            rows = [
                ({"a": d.a, "b": d.b, "paired": d.paired}, d.figures()) for d in self.differences
            ]
        if study := self.reader_study:
            rows = [({"modality": name}, {study.figure: x}) for name, x in study.modalities.items()]
            if differences:
                rows = [({"a": d.a, "b": d.b}, {study.figure: d}) for d in study.differences]
        return pl.DataFrame(
            whose
            | {"figure": figure, "value": x.value, "low": x.ci[0], "high": x.ci[1], "se": x.se}
            | ({"p": x.p} if differences else {})
            for whose, figures in rows
            for figure, x in figures.items()
        )

    def plot(self, ax: "Axes | None" = None, curve: str | None = None) -> "Axes":
        """Draw every observer's curve with its band, and return the axes.

        Args:
            ax: Matplotlib axes; by default, those of a new pyplot figure.
            curve: "afroc", "eroc", "lroc" or "roc"; by default the first that applies. A study
                has its figure's curve, averaged over readers; one of marks also has "froc".
        """
        import matplotlib.axes  # only now, since it is slow to import

        from observer_nets.report.curve_plots import CURVES, Line, draw_curves
        from observer_nets.report.reader_plots import draw_average_curves
        from observer_nets.report.styles import RC, styles_for

        areas = {CURVES[x].name: x for x in CURVES if all(x in each.areas for each in self.systems)}
        curves = [*areas]
        if (study := self.reader_study) and (readings := self.systems[0].readings):
            curves = [*dict.fromkeys([study.curve, *curves, *["froc"] * ("froc" in study.curve)])]
        require(curve in (None, *curves), "curve", " or ".join(curves), curve)
        if ax is None:
            from matplotlib import pyplot

            ax = pyplot.subplots(figsize=(5, 4.6), layout="constrained")[1]
        require(isinstance(ax, matplotlib.axes.Axes), "ax", "one set of Matplotlib axes", ax)
        if study and readings:
            with matplotlib.rc_context(RC):
                draw_average_curves(ax, readings, study, curve or study.curve)
            return ax
        lines = {}
        for system, run in zip(self.systems, self.runs, strict=True):
            prefix = f"{system.name}, " * (len(self.runs) > 1)
            for name, rated in system.observers.items():
                lines[prefix + name] = Line(prefix + name, rated, run.observers[name])
        area = areas[curve or curves[0]]
        with matplotlib.rc_context(RC):
            legend = {"loc": "lower right"}
            draw_curves(ax, lines, styles_for(lines), area, self.settings.level, legend)
        return ax

    def save(
        self,
        folder: str | os.PathLike[str],
        report: bool = True,
        posteriors: bool = False,
        command: str = "",
        keep: Sequence[Path] = (),
    ) -> Path:
        """Write the report, the JSON and the ratings. Returns the page's path, or the JSON's.

        Args:
            folder: Only an earlier evaluation's unchanged files are replaced there.
            report: Whether to write report.html and the plots.
            posteriors: Whether to write each case's posterior probabilities.
            command: How to repeat work that was done in memory, for the page to show.
            keep: Files that were read, and so must stay.
        """
        require(isinstance(folder, str | os.PathLike), "folder", "a path", folder)
        write_evaluation(
            Path(folder), self.systems, self, command, posteriors, report, keep, self.recipe
        )
        return Path(folder, PAGE if report else EVALUATION)

    def __repr__(self) -> str:
        from observer_nets.report.terminal import show

        show(self, file=(text := io.StringIO()))
        return "\n".join(line.rstrip() for line in text.getvalue().splitlines())

    def _repr_html_(self) -> str:
        from observer_nets.report.page import render

        return render("notebook.html", self)
