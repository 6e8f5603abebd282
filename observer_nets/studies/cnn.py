"""Figs. 5 to 7 of Zhou, Li and Anastasio (2020)."""

import json
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from observer_nets.analysis.settings import EvaluationSettings
from observer_nets.progress import Progress
from observer_nets.report.styles import RC
from observer_nets.runs.plan import Plan
from observer_nets.runs.sources import evaluate_sources

CASES = {"default": 10_000, "paper": 10_000, "smoke": 40}
OBSERVERS = {5: ["ideal", "cnn"], 6: ["ideal", "cnn", "ho"], 7: ["cnn", "ho"]}
FIGURES = {5: ["bke", "bke-system2"], 6: ["lumpy"], 7: ["clb"]}


def write_study(folder: Path, preset: str, progress: Progress) -> None:
    """A run for each task, fig5 to fig7 as PNG and PDF, and their numbers in study.json."""
    numbers: dict[str, object] = {"format_version": 1}
    for number, tasks in FIGURES.items():
        observers, curves = OBSERVERS[number], ["lroc", "roc"][: len(tasks)]
        for task in tasks:
            progress.note(f"Task {task}")
            Plan(task, set(observers) - {"ideal"}, preset).run(folder / task, progress=progress)
        settings = EvaluationSettings(CASES[preset], fit="proper-binormal" if tasks[1:] else None)
        result = evaluate_sources({x: folder / x for x in tasks}, observers, settings, True, folder)
        numbers[f"fig{number}"] = result.to_dict()
        with matplotlib.rc_context(RC):
            figure = Figure(figsize=(5 * len(curves), 4.8), layout="constrained")
            for index, curve in enumerate(curves, 1):
                axes = result.plot(figure.add_subplot(1, len(curves), index), curve)
                axes.set_title(" and ".join(tasks))
            for kind in ("png", "pdf"):
                figure.savefig(folder / f"fig{number}.{kind}")
    (folder / "study.json").write_text(json.dumps(numbers, indent=1) + "\n", encoding="utf-8")
