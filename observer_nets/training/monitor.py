"""What training tells the outside world as it goes."""

from pathlib import Path

from lightning.fabric.loggers import TensorBoardLogger
from torch import Tensor

from observer_nets.pictures import tiled
from observer_nets.progress import Progress

MOST_PICTURES = 64


class Monitor:
    """Passes progress on, and writes curves and pictures for TensorBoard if given a folder."""

    def __init__(self, folder: Path | None = None, progress: Progress | None = None) -> None:
        progress = progress or Progress()
        self.begin, self.advance, self.note = progress.begin, progress.advance, progress.note
        self._logger = TensorBoardLogger(folder, "", "", flush_secs=2) if folder else None

    def scalar(self, tag: str, value: float, step: int) -> None:
        if self._logger:
            self._logger.log_metrics({tag: value}, step)

    def pictures(self, tag: str, images: Tensor, signed: bool = True) -> None:
        if self._logger:
            picture = tiled(images[:MOST_PICTURES], signed)
            self._logger.experiment.add_image(tag, picture, 0, dataformats="HW")
            self._logger.save()

    def close(self) -> None:
        if self._logger:
            self._logger.finalize("success")
