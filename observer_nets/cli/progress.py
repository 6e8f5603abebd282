"""A progress bar with the time left, on standard error."""

import contextlib
from collections.abc import Iterator

import rich.progress
from rich.console import Console

from observer_nets.progress import Progress


class TerminalProgress(Progress):
    def __init__(self, bars: rich.progress.Progress) -> None:
        self._bars = bars

    def begin(self, activity: str, total: int) -> None:
        for finished in self._bars.task_ids:
            self._bars.remove_task(finished)
        self._bar, self._tenths = self._bars.add_task(activity, total=total), 0

    def advance(self, amount: int) -> None:
        self._bars.advance(self._bar, amount)
        (task,) = self._bars.tasks
        tenths, elapsed = int(task.percentage // 10), task.elapsed or 0
        # A log file cannot show a bar, so slow work gets a line for each tenth.
        if self._bars.disable and self._tenths < tenths < 10 and elapsed > 10:
            self._tenths = tenths
            left = elapsed * (100 / task.percentage - 1)
            self.note(f"{task.description}: {tenths}0%, about {left:.0f} s left")

    def note(self, text: str) -> None:
        self._bars.console.print(text, markup=False, emoji=False, highlight=False, soft_wrap=True)


@contextlib.contextmanager
def terminal_progress() -> Iterator[Progress]:
    console = Console(stderr=True)
    with rich.progress.Progress(
        *rich.progress.Progress.get_default_columns(),
        "left",
        console=console,
        transient=True,
        refresh_per_second=2,
        redirect_stdout=False,
        disable=not console.is_terminal,
    ) as bars:
        yield TerminalProgress(bars)
