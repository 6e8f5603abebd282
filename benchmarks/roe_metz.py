"""Reader studies from the model of Roe and Metz (1997), for benchmarks and tests."""

from typing import NamedTuple

import numpy as np

from observer_nets import roc

# Variances of the case, modality × case, reader × case and residual effects.
CASES = {"H": (0.3, 0.3, 0.2, 0.2), "L": (0.1, 0.1, 0.2, 0.6)}
# Those of the reader and modality × reader effects, by the separation of the classes.
READERS = {"L": {0.75: 0.0055, 1.5: 0.0055, 2.5: 0.0055}, "H": {0.75: 0.011, 1.5: 0.03, 2.5: 0.056}}


class Model(NamedTuple):
    readers: int
    cases: int  # a class
    structure: str = "HH"  # high or low: the correlation over cases, then the readers' variance
    separation: float = 1.5
    groups: tuple[int, ...] = (1,)  # for a split plot, their shares of the cases
    missing: float = 0.0
    amounts: tuple[float, ...] = (1,)  # the share of the cases in each reading, repeated as needed

    def ratings(self, generator: np.random.Generator) -> np.ndarray:
        """[modality, reader, case], with the odd cases diseased."""
        shape = np.array([2, self.readers, 2 * self.cases])
        axes = ((0, 0, 1), (1, 0, 1), (0, 1, 1), (1, 1, 1))
        ratings = np.zeros(shape)
        for variance, varies in zip(CASES[self.structure[0]], axes, strict=True):
            ratings += generator.normal(0, variance**0.5, shape**varies)
        spread = (2 * READERS[self.structure[1]][self.separation]) ** 0.5  # of both classes
        own = generator.normal(self.separation, spread, self.readers)
        skill = generator.normal(own, spread, (2, self.readers))
        ratings[..., 1::2] += skill[..., None]
        return ratings

    def readings(self, generator: np.random.Generator) -> dict[tuple[str, str], roc.Ratings]:
        ratings, cases = self.ratings(generator), np.arange(2 * self.cases)
        ends = np.cumsum(self.groups) / sum(self.groups) * self.cases
        group, readings = ends.searchsorted(cases // 2, "right"), {}
        for modality, reader in np.ndindex(2, self.readers):
            read = (group == reader % len(ends)) & (generator.random(len(cases)) >= self.missing)
            amount = self.amounts[(modality * self.readers + reader) % len(self.amounts)]
            if not (read := read & (cases < amount * len(cases))).any():
                continue
            truth, rating = cases[read] % 2, ratings[modality, reader, read]
            rated = roc.Ratings(truth, rating, truth, rating, case=cases[read])
            readings["ab"[modality], str(reader)] = rated
        return readings
