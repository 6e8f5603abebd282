"""How often equal modalities are called different at 5%, in Roe-Metz studies, by default.

python benchmarks/reader_errors.py [TRIALS]
"""

import sys

import numpy as np
from roe_metz import Model

from observer_nets import roc

STRUCTURES = [("LH", 0.75), ("HH", 1.5), ("LL", 0.75), ("HL", 2.5)]
CROSSED = [(3, 25), (3, 75), (3, 200), (4, 200), (5, 100), (10, 25), (10, 200)]
SPLIT = [(3, 200, 2), (4, 25, 2), (4, 200, 2), (6, 100, 3), (10, 50, 2)]
DESIGNS = [Model(readers, cases) for readers, cases in CROSSED]
DESIGNS += [Model(readers, cases, groups=(1,) * groups) for readers, cases, groups in SPLIT]
DESIGNS += [Model(3, 200, missing=0.1)]


def false_findings(model: Model, trials: int, generator: np.random.Generator) -> float:
    studies = (roc.ReaderStudy(model.readings(generator)) for _ in range(trials))
    return float(np.mean([study.difference("a", "b").p < 0.05 for study in studies]))


def main(trials: int = 2000) -> None:
    generator = np.random.default_rng(0)
    print(
        "readers, cases a class, groups, missing:", *(f"{x} {y}" for x, y in STRUCTURES), sep="  "
    )
    for design in DESIGNS:
        models = (design._replace(structure=x, separation=y) for x, y in STRUCTURES)
        rates = [f"{false_findings(model, trials, generator):.1%}" for model in models]
        print(design.readers, design.cases, len(design.groups), design.missing, *rates, flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
