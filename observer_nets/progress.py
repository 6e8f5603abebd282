"""A progress bar on standard error, for a terminal, a notebook or a log file."""

import sys
from typing import Self

from tqdm import tqdm

BAR = "{desc}: {percentage:3.0f}%|{bar:30}| {remaining} left"
LOG_LINE = "{desc}: {percentage:.0f}%, about {remaining} left\n"
SECONDS_BETWEEN_LOG_LINES = 30


class Progress:
    """One bar at a time, which quick work never shows. Unless `visible`, it prints nothing."""

    def __init__(self, visible: bool = False) -> None:
        self._visible, self._said = visible, set[str]()
        self._bar: tqdm | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.close()

    def begin(self, activity: str, total: int) -> None:
        """Start an activity, which ends the one before."""
        self.__exit__()
        if self._visible:
            # The text bar needs no widget extension, so it shows in any notebook.
            live = sys.stderr.isatty() or "ipykernel" in sys.modules
            wait, style = (0.5, BAR) if live else (SECONDS_BETWEEN_LOG_LINES, LOG_LINE)
            self._bar = tqdm(
                desc=activity, total=total, bar_format=style, delay=wait, mininterval=wait,
                maxinterval=2 * wait, leave=False,
            )  # fmt: skip

    def advance(self, amount: int) -> None:
        if self._bar is not None:
            self._bar.update(amount)

    def note(self, text: str, once: bool = False) -> None:
        """Print a line that stays on the screen; with `once`, unless an earlier run printed it."""
        if self._visible and not (once and text in self._said):
            self._said.add(text)
            if self._bar is not None and self._bar.last_print_n:
                self._bar.clear()
            print(text, file=sys.stderr)
