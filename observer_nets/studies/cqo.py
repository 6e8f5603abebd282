"""Figs. 1 to 8 of Kupinski and Clarkson (2015). Each function draws one and returns its numbers."""

import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from torch import Tensor

from data_gen.pictures import grey, tiled
from observer_nets.progress import Progress
from observer_nets.report.styles import STYLES
from observer_nets.studies.texture import Scale, Texture
from observer_nets.training.registry import OBSERVERS

PAPER = Scale(size=50, channels=25, images_a_class=1000, paper_steps=500)
SMOKE = Scale(size=16, channels=4, images_a_class=20, paper_steps=5)

# The paper does not state the contrast of its Fig. 2b; this one gives its Hotelling AUC of 0.68.
FIG_2B_CONTRAST = 1.0066
CONTRAST = 1.01
TITLES = {name: method.title for name, method in OBSERVERS.items()}
STARTS = 3
PAPER_ASCENT = "the paper's ascent"
PAPER_STYLE: dict[str, Any] = {"color": "#999999", "linewidth": 1.0}


def write_study(folder: Path, scale: Scale, progress: Progress) -> None:
    """fig1.png to fig8.png, and their numbers in study.json."""
    progress.begin("Figures", len(FIGURES))
    numbers: dict[str, Any] = {"format_version": 1}
    for number, (draw, size) in enumerate(FIGURES, 1):
        figure = Figure(figsize=size, dpi=110, layout="constrained")
        numbers[f"fig{number}"] = draw(figure, scale)
        figure.savefig(folder / f"fig{number}.png")
        progress.advance(1)
    (folder / "study.json").write_text(json.dumps(numbers, indent=1) + "\n", encoding="utf-8")


def sample_images(figure: Figure, scale: Scale) -> None:
    for column, change in zip(figure.subplots(2, 2).T, (0.2, 0.5), strict=True):
        absent, present = Texture(scale, change).task.sample(2).images
        _show(column[0], present, f"class 1, Δσ = {change}")
        _show(column[1], absent, "class 2")


def auc_by_correlation(figure: Figure, scale: Scale) -> dict[str, Any]:
    changes, numbers = [step / 20 for step in range(8)], {}
    for axes, contrast in zip(figure.subplots(1, 2), (1.0, FIG_2B_CONTRAST), strict=True):
        aucs = {x: Texture(scale, x, contrast).aucs(with_paper=True) for x in changes}
        _plot_aucs(axes, aucs, "Δσ (pixels)", _means(contrast))
        numbers[_means(contrast)] = aucs
    return numbers


def eigenspectra(figure: Figure, scale: Scale) -> dict[float, list[float]]:
    numbers = {}
    for axes, step in zip(figure.subplots(2, 3).flat, range(2, 8), strict=True):
        ratios = Texture(scale, step / 20).variance_ratios()
        chosen = ratios[(ratios + 1 / ratios).topk(scale.channels).indices]
        axes.plot(ratios, ratios + 1 / ratios, ".", color="black", markersize=2)
        axes.plot(chosen, chosen + 1 / chosen, "o", color="#D55E00", markersize=4, label="chosen")
        axes.set(xlabel="κ", ylabel="κ + 1/κ", title=f"Δσ = {step / 20}")
        numbers[step / 20] = chosen.tolist()
    figure.axes[0].legend()
    return numbers


def auc_by_contrast(figure: Figure, scale: Scale) -> dict[float, Any]:
    aucs = {x: Texture(scale, 0.15, x).aucs() for x in (1, 1.005, 1.01, 1.02, 1.03, 1.04, 1.05)}
    _plot_aucs(figure.subplots(), aucs, "Contrast", "Δσ = 0.15")
    return aucs


def auc_by_channels(figure: Figure, scale: Scale) -> dict[str, Any]:
    numbers = {}
    for axes, contrast in zip(figure.subplots(1, 2), (1.0, CONTRAST), strict=True):
        texture = Texture(scale, 0.15, contrast)
        counts = [count for count in (1, 5, 10, 15, 25, 35, 50) if count <= 2 * scale.channels]
        numbers[_means(contrast)] = aucs = {float(count): texture.aucs(count) for count in counts}
        _plot_aucs(axes, aucs, "Channels", f"Δσ = 0.15, {_means(contrast)}")
    return numbers


def convergence(figure: Figure, scale: Scale) -> dict[str, Any]:
    numbers = {}
    for (top, bottom), contrast in zip(figure.subplots(2, 2).T, (1.0, CONTRAST), strict=True):
        texture = Texture(scale, 0.25, contrast)
        ends: dict[str, list[float]] = {}
        for title, optimiser, steps, style in (
            (PAPER_ASCENT, "plain", scale.paper_steps, PAPER_STYLE),
            (TITLES["jcqo"], "rayleigh-ritz", min(40, scale.paper_steps), STYLES["jcqo"]),
        ):
            paths = [texture.path(optimiser, seed, steps) for seed in range(STARTS)]
            ends[title] = [path.j[-1] for path in paths]
            for path, label in zip(paths, (title, None, None), strict=True):
                top.semilogx(range(1, steps + 1), path.j, label=label, **style)
                bottom.loglog(range(1, steps + 1), path.gradient_norms, **style)
        eigen = texture.eigen_cqo().j.item()
        top.axhline(eigen, label=TITLES["eigen-cqo"], **STYLES["eigen-cqo"] | {"marker": ""})
        top.set(ylabel="J", title=f"Δσ = 0.25, {_means(contrast)}")
        bottom.set(xlabel="Iteration", ylabel="Norm of the gradient")
        top.legend()
        numbers[_means(contrast)] = ends | {TITLES["eigen-cqo"]: [eigen]}
    return numbers


def channel_spectra(figure: Figure, scale: Scale) -> dict[str, Any]:
    *panels, picture = figure.subplots(1, 3)
    numbers = {}
    for axes, contrast in zip(panels, (1.0, CONTRAST), strict=True):
        texture = Texture(scale, 0.25, contrast)
        for seed in range(STARTS):
            ratios = texture.path("plain", seed, scale.paper_steps).moments.diagonalised()[1].ratios
            label = None if seed else PAPER_ASCENT
            axes.plot(ratios, ratios + 1 / ratios, "x", color=PAPER_STYLE["color"], label=label)
        observer = texture.jcqo()
        ratios = observer.variance_ratios[0]
        axes.plot(ratios, ratios + 1 / ratios, ".", color=STYLES["jcqo"]["color"], label="J-CQO")
        axes.set(xlabel="κ", ylabel="κ + 1/κ", title=f"Δσ = 0.25, {_means(contrast)}")
        axes.legend()
        numbers[_means(contrast)] = ratios.tolist()
    _show(picture, observer.channels[0, observer.shifts[0].abs().argmax()], "The mean's channel")
    return numbers


def channel_pictures(figure: Figure, scale: Scale) -> dict[float, Any]:
    numbers, shape = {}, (-1, scale.size, scale.size)
    for column, change in zip(figure.subplots(3, 3).T, (0.2, 0.5, 1.0), strict=True):
        texture = Texture(scale, change)
        path, observer = texture.path("plain", 0, scale.paper_steps), texture.jcqo()
        diagonalised = path.moments.diagonalised()[0] @ path.channels
        _show(column[0], tiled(grey(path.channels.view(shape))), f"{PAPER_ASCENT}, Δσ = {change}")
        _show(
            column[1], tiled(grey(diagonalised.view(shape))), f"diagonalised, J = {path.j[-1]:.4g}"
        )
        _show(column[2], tiled(grey(observer.channels[0])), f"J-CQO, J = {observer.j.item():.4g}")
        numbers[change] = {PAPER_ASCENT: path.j[-1], TITLES["jcqo"]: observer.j.item()}
    return numbers


FIGURES: list[tuple[Callable[[Figure, Scale], Any], tuple[float, float]]] = [
    (sample_images, (5, 5.4)),
    (auc_by_correlation, (9, 3.8)),
    (eigenspectra, (9, 5.5)),
    (auc_by_contrast, (5, 3.8)),
    (auc_by_channels, (9, 3.8)),
    (convergence, (9, 6)),
    (channel_spectra, (11, 3.6)),
    (channel_pictures, (9, 9.4)),
]


def _means(contrast: float) -> str:
    return "equal means" if contrast == 1 else f"contrast {contrast}"


def _plot_aucs(
    axes: Axes, aucs: Mapping[float, Mapping[str, list[float]]], xlabel: str, title: str
) -> None:
    for name in next(iter(aucs.values())):
        means, sds = np.array([point[name] for point in aucs.values()]).T
        style, label = STYLES.get(name, PAPER_STYLE), TITLES.get(name, PAPER_ASCENT)
        axes.errorbar(list(aucs), means, sds, elinewidth=0.8, capsize=2, label=label, **style)
    axes.set(xlabel=xlabel, ylabel="AUC", title=title, ylim=(0.45, 1.02))
    axes.legend(fontsize="small")


def _show(axes: Axes, image: Tensor | np.ndarray, title: str) -> None:
    axes.imshow(np.asarray(image), cmap="gray", interpolation="nearest")
    axes.set(title=title, xticks=[], yticks=[])
