"""What training tells the outside world as it goes."""

from pathlib import Path

from lightning.fabric.loggers import TensorBoardLogger
from torch import Tensor

from observer_nets.progress import Progress


class Monitor:
    """Passes progress on, and writes curves and pictures for TensorBoard if given a folder."""

    def __init__(self, folder: Path | None = None, progress: Progress | None = None) -> None:
        progress = progress or Progress()
        self.begin, self.advance, self.note = progress.begin, progress.advance, progress.note
        self._logger = TensorBoardLogger(folder, "", "", flush_secs=2) if folder else None

    def scalar(self, tag: str, value: float, step: int) -> None:
        if self._logger:
            self._logger.log_metrics({tag: value}, step)

    def picture(self, tag: str, picture: Tensor) -> None:
        if self._logger:
            self._logger.experiment.add_image(tag, picture, 0, dataformats="HW")
            self._logger.save()

    def close(self) -> None:
        if self._logger:
            self._logger.finalize("success")
