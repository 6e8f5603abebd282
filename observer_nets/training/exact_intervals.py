"""The statistics of all of a dataset's images, from which a CHO gets its exact interval."""

from typing import Any

import torch
from scipy.special import fdtrc
from torch import Tensor

from data_gen.io.dataset import Dataset
from data_gen.samples import Sample
from observer_nets.observers.linear import Channels

MISMATCH = 1e-3  # the p-value below which a supplied signal is not the images' mean difference
UNEQUAL = 2.5  # standard errors of the log ratio of the classes' variances


def exact_statistics(
    dataset: Dataset, candidates: list[Channels], internal_noise: float
) -> dict[str, Any]:
    """The plug-in statistics, or else why the exact intervals would not hold."""
    basis, (m, n, *other_locations) = candidates[0].basis, dataset.independent()
    p = len(basis)
    reasons = {
        "the task has several locations": other_locations,
        "the images are not independent": len(set(dataset.group)) < len(dataset.group),
        "it has internal noise": internal_noise,
        "its channels were placed by these images": dataset.fold_discs,
        "its width is chosen on the images (set cho.lg.width)": candidates[1:],
        f"its {p} channels need {p + 4} images": m + n < p + 4,
    }
    if reason := next((text for text, applies in reasons.items() if applies), None):
        return {"no_exact_interval": reason}

    def squared_snr(shift: Tensor, deviations: Tensor, freedom: int) -> float:
        covariance = deviations.T @ deviations / freedom
        return float(shift @ torch.linalg.pinv(covariance, hermitian=True) @ shift)

    absent, present = Sample(dataset.images).project(basis).split([m, n])
    observed = present.mean(0) - absent.mean(0)
    within = torch.cat([x - x.mean(0) for x in (absent, present)])
    # With equal counts the interval barely depends on the classes having one covariance.
    energies = (within @ torch.linalg.pinv(within.T @ within, hermitian=True) * within).sum(1)
    ratio = energies[:m].sum() / (m - 1) / (energies[m:].sum() / (n - 1))
    unequal = ratio.log().abs() > UNEQUAL * (2 / p * (1 / m + 1 / n)) ** 0.5
    if (unequal or dataset.unequal_noise) and not 0.9 < m / n < 1.1:
        return {"no_exact_interval": "the classes differ in their noise"}
    counts = {"absent": m, "present": n, "channels": p}
    record: dict[str, Any] = {
        "bias_corrected": {"squared_snr": squared_snr(observed, within, m + n - 2), **counts}
    }
    if (signals := dataset.signals()) is not None:
        known = basis @ signals.flatten()
        t_squared = squared_snr(observed - known, within, m + n - 2) * m * n / (m + n)
        if fdtrc(p, m + n - p - 1, t_squared * (m + n - p - 1) / (p * (m + n - 2))) < MISMATCH:
            return record | {"signal_mismatch": True}
        joined = torch.cat([absent, present - known])
        value = squared_snr(known, joined - joined.mean(0), m + n - 1)
        record["known_signal"] = {"squared_snr": value, **counts, "known_signal": True}
    return record | ({"signal_mismatch": True} if dataset.signal_mismatch else {})
