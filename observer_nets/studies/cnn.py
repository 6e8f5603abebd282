"""Figs. 5 to 7 of Zhou, Li and Anastasio (2020)."""

import json
from collections.abc import Sequence
from pathlib import Path

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from observer_nets.analysis.conclusion import Plain
from observer_nets.analysis.summary import summarise
from observer_nets.analysis.system import Questions, System
from observer_nets.progress import Progress
from observer_nets.report.curve_plots import Line, draw_curves
from observer_nets.report.plots import SETTINGS
from observer_nets.report.styles import TITLES, styles_for
from observer_nets.runs import Run
from observer_nets.simulation_job import SimulationJob
from observer_nets.trials import Protocol, SimulatedTrial, forget_scores

CASES = {"default": 10_000, "paper": 10_000, "smoke": 40}
OBSERVERS = {
    "bke": ["ideal", "cnn"],
    "bke-system2": ["ideal", "cnn"],
    "lumpy": ["ideal", "cnn", "ho"],
    "clb": ["cnn", "ho"],
}
FIGURES = {5: ["bke", "bke-system2"], 6: ["lumpy"], 7: ["clb"]}


def write_study(folder: Path, preset: str, progress: Progress) -> None:
    """A run for each task, fig5 to fig7 as PNG and PDF, and their numbers in study.json."""
    jobs = {
        task: SimulationJob(task, set(OBSERVERS[task]) - {"ideal"}, preset) for task in OBSERVERS
    }
    systems = {}
    for task, job in jobs.items():
        progress.note(f"Task {task}")
        job.run(folder / task, progress=progress)
        protocol = Protocol(OBSERVERS[task], CASES[preset])
        systems[task] = SimulatedTrial(task, [Run.open(folder / task)], protocol).carry_out(
            progress, folder
        )

    numbers: dict[str, object] = {"format_version": 1}
    for number, tasks in FIGURES.items():
        shown, with_roc = [systems[task] for task in tasks], len(tasks) > 1
        numbers[f"fig{number}"] = summary = summarise(shown, Questions(fit=with_roc))
        with matplotlib.rc_context(SETTINGS):  # type: ignore[arg-type]
            figure = Figure(figsize=(9.2 if with_roc else 4.6, 5.2), layout="constrained")
            for index, area in enumerate(["alroc", "auc"][: 1 + with_roc], 1):
                _draw(figure.add_subplot(1, 1 + with_roc, index), shown, summary, area)
            for kind in ("png", "pdf"):
                figure.savefig(folder / f"fig{number}.{kind}")
    (folder / "study.json").write_text(json.dumps(numbers, indent=1) + "\n", encoding="utf-8")
    forget_scores(folder)


def _draw(axes: Axes, systems: Sequence[System], summary: Plain, area: str) -> None:
    lines = {
        name if len(systems) == 1 else f"{system.name}, {TITLES[name]}": Line(
            reading, run["observers"][name]
        )
        for system, run in zip(systems, summary["runs"], strict=True)
        for name, reading in system.readings.items()
    }
    draw_curves(axes, lines, styles_for(lines), area, summary["intervals"]["level"])
    axes.set_title(" and ".join(system.name for system in systems))
