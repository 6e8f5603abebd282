"""Score a run's observers on fresh test images, and draw their LROC curves."""

import argparse
import json
import sys
from pathlib import Path

from observer_nets.cli.arguments import add_shared_arguments


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("run", nargs="?", type=Path, help="a run's folder (default: the newest in runs/)")
    add("--cases", type=int, default=10_000, help="test images in all (default 10,000)")
    add("--test-seed", type=int, default=0, help="chooses the test images (default 0)")
    add("--json", action="store_true", help="print one JSON object in place of the tables")
    add_shared_arguments(parser, "any that the run holds (default: all), and ideal")


def run(options: argparse.Namespace) -> None:
    from rich.console import Console

    from observer_nets import runs
    from observer_nets.cli.progress import terminal_progress
    from observer_nets.devices import choose_device
    from observer_nets.evaluation import rate
    from observer_nets.report.plots import lroc_figure
    from observer_nets.report.summary import summarise
    from observer_nets.report.tables import results_tables, write_ratings

    device = choose_device(options.device)
    stored = runs.Run.open(options.run) if options.run else runs.Run.newest()
    names = options.observers or reversed(stored.record.observers)
    observers = {name: stored.observer(name).to(device) for name in names}
    with terminal_progress() as progress:
        # The task is on the CPU, so the test images are the same whatever the device.
        ratings = rate(stored.task(), observers, options.cases, options.test_seed, progress)

    summary = summarise(stored.name, ratings, stored.record.observers, options.test_seed)
    as_json, folder = json.dumps(summary, indent=2), stored.folder
    if options.json:
        print(as_json)
    else:
        Console(width=100).print(results_tables(summary))
    with runs.replacing(folder / runs.FIGURES) as path:
        path.write_text(as_json + "\n", encoding="utf-8")
    with runs.replacing(folder / runs.RATINGS) as path:
        write_ratings(ratings, path)
    with runs.replacing(folder / runs.CURVES) as path:
        lroc_figure(ratings, summary["runs"][0]).savefig(path)
    print(f"Wrote {runs.CURVES}, {runs.RATINGS} and {runs.FIGURES} in {folder}", file=sys.stderr)
