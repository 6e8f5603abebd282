"""A dataset whose lesions may be anywhere."""

import math

import numpy as np
import torch

from data_gen.axes import offsets
from data_gen.errors import InputError
from data_gen.io.dataset import Dataset
from data_gen.io.image_set import Selection
from data_gen.io.lesion_patches import SIDE
from data_gen.unknowns import DATASET_TOLERANCE, Search

WIDEST_MARGIN = 8
CLEAR, LEAST_RATIO = 3.5, 1.02  # standard errors; and of two classes' noise, to count as unequal


def make_search(dataset: Dataset, positions: np.ndarray) -> None:
    """Search all but the edges that no lesion is near. Far from the lesions, the classes must be
    alike: an offset between them is removed, and unequal noise is refused."""
    if dataset.has_channels:
        raise InputError("a table with a position for each image is for images of one channel")
    size, spacing, present = dataset.size, dataset.spacing, dataset.truth > 0
    pixels = positions[present].round()
    inside = (np.minimum(pixels, np.subtract(size, 1) - pixels) * spacing).min()
    margin = float(np.clip(inside, 0, WIDEST_MARGIN))
    dataset.search = Search(margin=margin, tolerance=DATASET_TOLERANCE).region(size, spacing)
    dataset.positions = positions
    dataset.notes.append(
        f"Lesions have positions of their own, so this is a free search, of all that is {margin:g} "
        "pixels or more inside the edges."
    )
    if not dataset.local:
        return
    lent = np.where(present[:, None], positions, np.resize(positions[present], positions.shape))
    measures, reach = np.zeros((len(lent), 2)), min(SIDE / 2, max(size) / 3)
    for row, at in enumerate(lent):
        far, image = (
            offsets(size, at, spacing).norm(dim=0) > reach,
            dataset.images[torch.tensor([row])][0],
        )
        roughness = image.diff()[far[..., 1:]].double().square().mean().clamp(min=1e-60)
        measures[row] = image[far].double().mean(), roughness.log() / 2
    sides = measures[present], measures[~present]
    offset, log_ratio = gaps = sides[0].mean(0) - sides[1].mean(0)
    variances = sum(side.var(0, ddof=1) / len(side) for side in sides) * dataset.design_effect
    shifted, noisier = np.abs(gaps) > CLEAR * np.sqrt(variances)
    if noisier and abs(log_ratio) > math.log(LEAST_RATIO):
        raise InputError(
            f"far from the lesions, the images with one have {math.exp(log_ratio):.3g} times the "
            "noise of the others, which a search would take for signal. Add `whole_image=` if it is"
        )
    if shifted:
        assert isinstance(dataset.images, Selection)
        dataset.images.corrections[1:] = offset
        dataset.notes.append(f"The classes differ by {offset:.3g} everywhere, which was removed.")
