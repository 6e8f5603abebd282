"""Time to accuracy: our default against the paper's network, plain and with bf16 and compilation.

    python benchmarks/race.py [--task lumpy] [--seconds 15] [--times 20] [--plot race.png]

Our times are those of the whole command. The paper's network is given its images free of charge,
and is not charged for being scored; compiling counts. It also compares a step of `--preset paper`.
"""

import argparse
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import torch
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator
from measuring import command_cost, program
from torch import Tensor, nn

import observer_nets
from data_gen import Stream, Task, load_task
from observer_nets import roc
from observer_nets.devices import choose_device, fast_cpu
from observer_nets.evaluation import rate
from observer_nets.observers import PaperNetwork
from observer_nets.observers.network import cross_entropy
from observer_nets.report.styles import line_style
from observer_nets.training.cnn.families import PaperFamily
from observer_nets.training.cnn.loop import Trainer
from observer_nets.training.context import Context
from observer_nets.training.defaults import prepare
from observer_nets.training.settings import CnnSettings

PAPER_DEPTHS = {"lumpy": 11, "clb": 7, "bke": 5}
PAPER_STEPS = 500_000
Curve = list[tuple[float, float]]  # seconds and ALROC


class PlainNetwork(nn.Module):
    """The paper's layers as anyone would call them."""

    def __init__(self, task: Task, depth: int, tuned: bool) -> None:
        super().__init__()
        network = PaperNetwork(task.size, task.location_count, depth, 32)
        self.layers = nn.Sequential(network.convolutions, nn.Flatten(), network.dense)
        self.sd, self.mean = torch.std_mean(task.sample(200, split="train").images)
        self.tuned = tuned
        self.to(task.device)

    def forward(self, images: Tensor) -> Tensor:
        standardised = (images.to(self.mean.device)[:, None] - self.mean) / self.sd
        with torch.autocast(standardised.device.type, torch.bfloat16, self.tuned):
            logits = self.layers(standardised).float()
        return logits[:, 1:] - logits[:, :1]


def timed(device: torch.device, work: Callable[[], object]) -> float:
    synchronise = torch.get_device_module(device).synchronize
    synchronise()
    started = time.perf_counter()
    work()
    synchronise()
    return time.perf_counter() - started


def alroc(name: str, observer: Callable[[Tensor], Tensor], cases: int) -> float:
    return roc.alroc(rate(load_task(name), {"one": observer}, cases)["one"]).value


def ours(name: str, budgets: Sequence[int], cases: int, device: torch.device) -> Curve:
    curve = []
    for images in budgets:
        sets = [
            f"--set=cnn.images={images}",
            f"--set=cnn.validation_images={max(500, images // 40)}",
        ]
        with tempfile.TemporaryDirectory() as folder:
            command = program("train", "--task", name, "--observers", "cnn", *sets, "--out", folder)
            seconds = command_cost(command).seconds
            curve.append(
                (seconds, alroc(name, observer_nets.load(folder, "cnn", str(device)), cases))
            )
    return curve


def paper(
    name: str, recipe: CnnSettings, tuned: bool, limit: float, cases: int, device: torch.device
) -> tuple[Curve, float]:
    """The curve, and the median seconds a step."""
    task = load_task(name, device=device)
    network = PlainNetwork(task, PAPER_DEPTHS[name], tuned)
    if tuned:
        network.to(memory_format=torch.channels_last)
    model = torch.compile(network) if tuned else network
    optimiser = torch.optim.Adam(network.parameters(), recipe.learning_rate)
    labels, steps, curve = task.labels(0, recipe.batch), [0.0], []

    def step() -> None:
        optimiser.zero_grad()
        cross_entropy(model(images), labels).mean().backward()
        optimiser.step()

    for mark in (limit / 3, limit):
        while sum(steps) < mark:
            images = task.draw(labels, Stream("race", len(steps), device=device))
            steps.append(timed(device, step))
        curve.append((sum(steps), alroc(name, network, cases)))
    return curve, sorted(steps[1:])[(len(steps) - 2) // 2]


def preset_step(name: str, recipe: CnnSettings, device: torch.device) -> float:
    """Seconds a step, simulation included, from two fits that differ only in their length."""
    task, settings = prepare(name, "paper", ["cnn.validation_images=20"], device)
    trainer = Trainer(Context(task, settings), task)
    family = PaperFamily(trainer)

    def fit(steps: int) -> float:
        stage = family.deepen(None, PAPER_DEPTHS[name])
        return timed(device, lambda: trainer.fit(stage, steps * recipe.batch))

    if device.type == "cpu":
        return fit(2) / 2
    _, short, long = fit(10), fit(10), fit(210)
    return (long - short) / 200


def plot(curves: dict[str, Curve], title: str, path: Path) -> None:
    figure = Figure(figsize=(5.5, 3.8), dpi=150, layout="constrained")
    axes = figure.subplots()
    for index, (label, curve) in enumerate(curves.items()):
        axes.plot(*zip(*curve, strict=True), label=label, **line_style(index))
    axes.set(xscale="log", xlabel="Seconds", ylabel="ALROC", title=title, ylim=(0, None))
    axes.xaxis.set(major_locator=LogLocator(subs=(1, 2, 5)), major_formatter="{x:g}")
    axes.minorticks_off()
    axes.grid(alpha=0.25)
    axes.legend(loc="center right")
    figure.savefig(path)


@fast_cpu()
def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--task", choices=PAPER_DEPTHS, default="lumpy")
    parser.add_argument("--seconds", type=float, default=15, help="roughly, of our short run")
    parser.add_argument("--times", type=float, default=20, help="as long, for the paper's network")
    parser.add_argument("--plot", type=Path, default=Path("race.png"))
    options, device = parser.parse_args(arguments), choose_device()
    name, on_cpu = options.task, device.type == "cpu"
    default, recipe = (prepare(name, p, [], device)[1].cnn for p in ("default", "paper"))
    whole = default.images or 0
    # The whole budget takes about four minutes on two cores, or one on a GPU.
    short = int(whole * (options.seconds - 4) / (240 if on_cpu else 60))
    curves = {"observer-nets": ours(name, [short, min(whole, 4 * short)], 20_000, device)}
    steps, limit = {}, options.times * curves["observer-nets"][0][0]
    for label, tuned in (("paper, bf16 and compiled", True), ("paper, plain", False)):
        allowed = limit / 5 if on_cpu and not tuned else limit
        curves[label], steps[label] = paper(
            name, recipe, tuned, allowed, 500 if on_cpu else 20_000, device
        )
    steps["--preset paper"] = preset_step(name, recipe, device)

    for label, curve in curves.items():
        print(f"{label}:", ", ".join(f"{area:.3f} at {seconds:.0f} s" for seconds, area in curve))
    for label, seconds in steps.items():
        speed, hours = steps["paper, plain"] / seconds, seconds * PAPER_STEPS / 3600
        print(
            f"{label}: {seconds:.4g} s a step, {speed:.1f} times plain; {hours:.1f} h for one depth"
        )
    plot(
        curves,
        f"{name}, on {'a CPU' if on_cpu else torch.cuda.get_device_name(device)}",
        options.plot,
    )


if __name__ == "__main__":
    main()
