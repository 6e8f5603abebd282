"""Training's progress on the screen, and its curves and pictures in TensorBoard."""

import functools
from pathlib import Path
from typing import TYPE_CHECKING

from torch import Tensor

from data_gen.pictures import tiled
from observer_nets.progress import Progress

if TYPE_CHECKING:
    from torch.utils.tensorboard import SummaryWriter


class Logger:
    """The log of one training. Without a folder it only passes progress on."""

    def __init__(self, progress: Progress | None = None, folder: Path | None = None) -> None:
        progress = progress or Progress()
        self.begin, self.advance, self.note = progress.begin, progress.advance, progress.note
        self.folder = folder

    @functools.cached_property
    def _writer(self) -> "SummaryWriter":
        """Made on first use, since TensorBoard takes longer to import than a CHO takes to fit."""
        from torch.utils.tensorboard import SummaryWriter

        return SummaryWriter(self.folder, flush_secs=2)

    def for_fold(self, label: str) -> "Logger":
        """A logger that shows only the progress bar, under a label."""
        logger = Logger()
        logger.begin = lambda activity, total: self.begin(f"{activity} ({label})", total)
        logger.advance = self.advance
        return logger

    def scalar(self, tag: str, value: float, step: int) -> None:
        if self.folder:
            self._writer.add_scalar(tag, value, step)

    def text(self, tag: str, text: str, step: int) -> None:
        if self.folder:
            self._writer.add_text(tag, text, step)

    def picture(self, tag: str, planes: Tensor) -> None:
        if self.folder:
            self._writer.add_image(tag, tiled(planes), 0, dataformats="HWC")
            self._writer.flush()

    def close(self) -> None:
        if writer := vars(self).get("_writer"):
            writer.close()


def span(values: Tensor) -> str:
    """The range of some values, for a progress line."""
    low, high = (f"{value:.4g}" for value in values.aminmax())
    return low if low == high else f"{low} to {high}"
