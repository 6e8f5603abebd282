"""Reads that have no row, and can hardly be missing by chance."""

from collections.abc import Sequence

import numpy as np
from scipy.special import ndtr

from data_gen.errors import InputError
from observer_nets.analysis.table_checks import MOST_MISSING
from observer_nets.roc.readers.design import Design

BY_CHANCE = 1e-3
CLASSES = ("without", "with")


def refuse_selective_gaps(design: Design, algorithms: Sequence[str]) -> None:
    """They may be the hard cases, whose absence flatters one side of a comparison."""
    people = ~np.isin([modality for modality, _ in design.keys], algorithms)
    if design.read.all() or not people.any():
        return
    due = design.read[people].any(axis=0)
    for at in np.flatnonzero(~people):
        for side, word in enumerate(CLASSES):
            read = design.read[at, due & (design.present == side)]
            if (~read).sum() > MOST_MISSING * len(read):
                raise InputError(
                    f"{design.keys[at][0]} has no rating for {(~read).sum():,} of the readers' "
                    f"{len(read):,} cases {word} a lesion, and so would be judged on other cases. "
                    "Give it a rating for each. Only if it was never shown them, remove those "
                    "cases from the readers too"
                )
    # A read is due if that reader read the case in another modality, unless the cases are nested.
    others = design.same_reader & ~np.eye(len(people), dtype=bool)
    owed = np.array([design.read[row].any(axis=0) for row in others])
    owed &= (owed & design.read).any(axis=1, keepdims=True)
    whole = {repr(name): design.modality == at for at, name in enumerate(design.modalities)}
    each = {f"{r!r} in {m!r}": [at] for at, (m, r) in enumerate(design.keys)}
    for groups in (whole, each):
        for title, rows in groups.items():
            wanted, lost = owed[rows].sum(axis=0), (owed[rows] & ~design.read[rows]).sum(axis=0)
            lost, present = lost[wanted > 0] / wanted[wanted > 0], design.present[wanted > 0]
            if not (lost.any() and lost.std() and present.std()):
                continue
            shares = lost[~present].mean(), lost[present].mean()
            z = np.corrcoef(lost, present)[0, 1] * np.sqrt(len(lost) - 1)
            if max(shares) > MOST_MISSING and 2 * ndtr(-abs(z)) * len(groups) < BY_CHANCE:
                raise InputError(
                    f"{title} lacks {shares[1]:.0%} of the reads of cases with a lesion, and "
                    f"{shares[0]:.0%} of the others, that another modality has. That is not by "
                    "chance, and may bias the comparison. Fill them in (with the lowest rating, if "
                    "nothing was seen); or, if the design left them out, remove them from every "
                    "modality"
                )
