"""The variance components and mean squares of Obuchowski and Rockette."""

import numpy as np

from observer_nets.roc.readers.study import ReaderStudy


def components(study: ReaderStudy) -> dict[str, float]:
    """Of the readers, without any algorithm: as many as the design defines. T is the modality."""
    design = study.design
    panel = np.ix_(design.panel, design.panel)
    modality, reader = (
        (design.modality[:, None] == design.modality)[panel],
        design.same_reader[panel],
    )
    kinds = {
        "var_error": modality & reader,
        "cov1": ~modality & reader,
        "cov2": modality & ~reader,
        "cov3": ~modality & ~reader,
    }
    found = {key: study.covariance[panel][own].mean() for key, own in kinds.items() if own.any()}
    if design.same_readers and "cov2" in found:
        table = study.values[design.panel].reshape(-1, modality[0].sum())
        modalities, readers = table.shape
        found["ms_r"] = modalities * table.mean(axis=0).var(ddof=1)
        if modalities == 1:
            found["var_r"] = found["ms_r"] - found["var_error"] + found["cov2"]
        else:
            rest = table - table.mean(axis=0) - table.mean(axis=1, keepdims=True) + table.mean()
            var, cov1, cov2, cov3 = (found[key] for key in kinds)
            found["ms_t"] = readers * table.mean(axis=1).var(ddof=1)
            found["ms_tr"] = np.square(rest).sum() / ((modalities - 1) * (readers - 1))
            found["var_r"] = (found["ms_r"] - found["ms_tr"]) / modalities - cov1 + cov3
            found["var_tr"] = found["ms_tr"] - var + cov1 + cov2 - cov3
    return {key: float(value) for key, value in found.items()}
