"""What training tells the outside world as it goes."""

import functools
from pathlib import Path
from typing import TYPE_CHECKING

from torch import Tensor

from observer_nets.progress import Progress
from observer_nets.runs import CHECKPOINTS
from observer_nets.team import Team
from observer_nets.training.journal import Journal

if TYPE_CHECKING:
    from torch.utils.tensorboard import SummaryWriter


class Monitor:
    """Passes progress on, and writes curves and pictures for TensorBoard if given a folder.
    It carries the journal and the team to whatever it watches."""

    def __init__(
        self, folder: Path | None = None, progress: Progress | None = None, team: Team | None = None
    ) -> None:
        self.team = team or Team()
        self.journal = Journal(folder and folder / CHECKPOINTS)
        progress = progress or Progress()
        self.begin, self.advance, self.note = progress.begin, progress.advance, progress.note
        self._folder = folder

    @functools.cached_property
    def _writer(self) -> "SummaryWriter | None":
        """Made on first use, since TensorBoard takes longer to import than a CHO takes to fit."""
        if self._folder is None:
            return None
        from torch.utils.tensorboard import SummaryWriter

        return SummaryWriter(self._folder, flush_secs=2)

    def quietly(self, label: str) -> "Monitor":
        """For side work: only its progress is shown, under a label."""
        quiet = Monitor(team=self.team)
        quiet.journal = self.journal.within(label)
        quiet.begin = lambda activity, total: self.begin(f"{activity} ({label})", total)
        quiet.advance = self.advance
        return quiet

    def scalar(self, tag: str, value: float, step: int) -> None:
        if self._writer:
            self._writer.add_scalar(tag, value, step)

    def picture(self, tag: str, picture: Tensor) -> None:
        if self._writer:
            self._writer.add_image(tag, picture, 0, dataformats="HW")
            self._writer.flush()

    def close(self) -> None:
        if writer := self.__dict__.get("_writer"):
            writer.close()
