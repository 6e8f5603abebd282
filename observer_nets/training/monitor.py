"""What training tells the outside world as it goes."""

from pathlib import Path

import torch
from lightning.fabric.loggers import TensorBoardLogger
from torch import Tensor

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
        """Images [N, H, W] side by side. Signed ones are scaled one by one, with zero mid-grey."""
        if not self._logger:
            return
        images = images[:MOST_PICTURES].detach().float().cpu()
        if signed:
            grey = (images / images.abs().amax((1, 2), keepdim=True)).nan_to_num() / 2 + 0.5
        else:
            grey = ((images - images.min()) / (images.max() - images.min())).nan_to_num()
        framed = torch.nn.functional.pad(grey, (1, 1, 1, 1), value=1.0)
        self._logger.experiment.add_images(tag, framed[:, None], 0)
        self._logger.save()

    def close(self) -> None:
        if self._logger:
            self._logger.finalize("success")
