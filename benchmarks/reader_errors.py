"""How often equal modalities are called different at 5%, in Roe-Metz studies, by default.

python benchmarks/reader_errors.py [TRIALS [ROW ...]]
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
DESIGNS += [Model(3, 200, missing=0.1), Model(6, 100, groups=(1, 3))]
UNEQUAL = [(1, 0.4, 0.4, 0.4, 0.4), (1,) * 9 + (0,), (1,) * 9 + (0.5,)]
DESIGNS += [Model(5, 50, amounts=amounts) for amounts in UNEQUAL]


def measured(model: Model, trials: int, generator: np.random.Generator) -> tuple[float, float]:
    """The rate of false findings, and the rms standard error over the true one."""
    gaps = [roc.ReaderStudy(model.readings(generator)).difference("a", "b") for _ in range(trials)]
    value, se, p = np.array([(gap.value, gap.se, gap.p) for gap in gaps]).T
    return float(np.mean(p < 0.05)), float(np.sqrt(np.mean(se**2) / np.mean(value**2)))


def main(trials: int = 2000, *rows: int) -> None:
    names = (f"{x} {y}" for x, y in STRUCTURES)
    print("readers, cases a class, groups, missing, amounts:", *names, sep="  ")
    for row in rows or range(len(DESIGNS)):
        design, generator = DESIGNS[row], np.random.default_rng(row)
        models = (design._replace(structure=x, separation=y) for x, y in STRUCTURES)
        rates = ["{:.1%} (se {:.2f})".format(*measured(x, trials, generator)) for x in models]
        print(*design[:2], *design[4:], *rates, flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
