"""The typed findings of an evaluation. Their fields are the keys of the JSON."""

import dataclasses
import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from observer_nets.analysis.interval import Interval
from observer_nets.analysis.readers.findings import ReaderStudyResult
from observer_nets.analysis.settings import EvaluationSettings

FORMAT_VERSION = 1
AREAS = ("afroc", "aeroc", "alroc", "auc")  # from the one that asks most of an observer
TITLES = {
    "afroc": "AFROC",
    "aeroc": "AEROC",
    "alroc": "ALROC",
    "auc": "AUC",
    "pcl": "PCL",
    "cpm": "CPM",
    "partial_alroc": "partial ALROC",
    "pcl_at_fpf": "PCL at FPF",
    "partial_auc": "partial AUC",
    "sensitivity": "sensitivity",
}
OF_A_STUDY: tuple[str, ...] = (
    "notes",
    "dose_curves",
    "dose_saving",
    "dose_saving_by_insert",
    "stages",
    "best_point",
)
OF_A_STUDY += ("reader_study",)
THRESHOLD = 2.0  # the d′ of a contrast-detail curve, which is an AUC of 0.92
MAX_DISAGREEING = 0.02  # the share of images, for chains to count as converged


@dataclass(kw_only=True)
class Figures:
    """Figures of merit, or their differences. Those of localization need several locations."""

    afroc: Interval | None = None
    aeroc: Interval | None = None
    alroc: Interval | None = None
    auc: Interval | None = None
    pcl: Interval | None = None
    cpm: Interval | None = None
    partial_alroc: Interval | None = None
    pcl_at_fpf: Interval | None = None
    partial_auc: Interval | None = None
    sensitivity: Interval | None = None

    def figures(self) -> dict[str, Interval]:
        """Those that were worked out, by name."""
        return {name: value for name in TITLES if (value := getattr(self, name))}


@dataclass
class Counts:
    absent: int
    present: int


@dataclass
class Convergence:
    """How well an observer's Markov chains agree."""

    disagreeing: int
    images: int
    added_cross_entropy: float
    converged: bool

    @classmethod
    def of(cls, errors: np.ndarray, agreement: float) -> "Convergence":
        count, mean = int((errors > agreement).sum()), float(errors.mean())
        converged = count <= MAX_DISAGREEING * len(errors) and mean <= agreement
        return cls(count, len(errors), mean, converged)


@dataclass
class BinormalFit:
    c: float | None
    d_a: float | None
    auc: float | None
    log_likelihood: float | None = None
    message: str | None = None  # why there is no fit


@dataclass
class ExactAuc:
    """A CHO's AUC with endless training."""

    auc: Interval
    iqmodelo_auc: float
    plug_in_squared_snr: float


@dataclass
class Decisions:
    accuracy: float
    confusion: list[list[int]]


@dataclass
class Calibration:
    overconfidence: Interval
    error: float
    claimed: list[float]
    observed: list[float]
    counts: list[float]


@dataclass
class Learning:
    still_improving: bool | None
    stages: list[dict[str, Any]]  # as run.json records them
    kept: str
    stopped_because: str


@dataclass(kw_only=True)
class IdealGap(Figures):
    cross_entropy: Interval
    efficiency: Interval | None


@dataclass(kw_only=True)
class ObserverResult(Figures):
    """All that was found about one observer of one system."""

    d_a: Interval
    bias: Interval | None = None  # of its estimates, over the cases with a signal
    rmse: Interval | None = None
    d_prime: Interval | None = None  # the SNR of a linear observer's scores
    threshold_contrast: Interval | None = None  # at which d′ would be THRESHOLD
    cases: Counts
    repeats: int
    proper_binormal: BinormalFit | None = None
    bias_corrected: ExactAuc | None = None
    known_signal: ExactAuc | None = None
    j: list[float] | None = None
    predicted_auc: list[float] | None = None
    snr: list[float] | None = None
    snr_ci: list[tuple[float, float]] | None = None
    scale_error: float | None = None  # the standard error of ln d′ that all cases share
    widths: list[float] | None = None
    last_gain: float | None = None  # the share of its SNR that the second half of its samples gave
    on_data: bool | None = None  # whether it read the data before the processing
    no_figures_at_fpf: str | None = None
    no_exact_interval: str | None = None
    signal_mismatch: bool | None = None
    map: Decisions | None = None
    cross_entropy: Interval | None = None
    calibration: Calibration | None = None
    convergence: Convergence | None = None
    learning: Learning | None = None
    to_ideal: IdealGap | None = None
    under_trained: bool | None = None
    beaten_by: list[str] | None = None


@dataclass
class Swept:
    sweep: str  # its name
    key: str
    value: Any


@dataclass
class Region:
    """Its centre and side, in pixels. Those on one insert have one number."""

    row: float
    column: float
    size: int
    number: int = 1
    slice: float | None = None  # in a volume

    @property
    def centre(self) -> tuple[float, ...]:
        return self.slice or 0, self.row, self.column


@dataclass
class Signal:
    """A round signal's diameter in pixels, at half of its height."""

    diameter: float
    diameter_mm: float | None = None
    contrast: float | None = None


@dataclass
class Curve:
    frequencies: list[float]
    values: list[float]
    se: list[float] | None = None


@dataclass(kw_only=True)
class Fourier:
    """The NPS and TTF, against cycles a `length_unit`, and the d′ that they predict for the NPW."""

    length_unit: str
    noise: float
    mean_frequency: float
    nps: Curve
    ttf: Curve | None = None
    ttf_from: str | None = None  # the run whose insert gave it
    f50: Interval | None = None
    contrast: float | None = None
    d_prime: float | None = None
    agrees_with_npw: bool | None = None


@dataclass
class DoseCurve:
    """One system's d′ at each dose: of one insert, or else the mean over all."""

    system: str
    observer: str
    setting: str  # whose values `doses` are
    doses: list[float]
    d_prime: list[Interval]
    fitted: list[float]
    exponent: float | None = None
    insert: str | None = None


@dataclass(kw_only=True)
class DoseSaving:
    """1 − (a's dose)/(b's dose) at equal detectability. `note` says why there is no value."""

    a: str
    b: str
    observer: str
    insert: str | None = None
    value: float | None
    ci: tuple[float, float]
    d_prime: float | None = None  # at which it holds
    doses: list[float] | None = None  # a's and b's, there
    extrapolated: bool = False  # whether an end of the interval is beyond the doses scanned
    varies_with_dose: bool = False
    note: str | None = None


@dataclass(kw_only=True)
class StageResult:
    """One observer at one stage: against `reference` at the `first` run of its chain, and against
    itself `before` the step."""

    run: str
    stage: str
    observer: str
    first: str
    reference: str
    efficiency: Interval | None
    figure: str
    before: str | None = None
    change: Interval | None = None  # its level holds for all the changes together
    effect: str | None = None


@dataclass(kw_only=True)
class RunResult:
    name: str
    stage: str | None = None
    settings: dict[str, Any] | None = None  # that tell it from the others of a study
    region: Region | None = None
    signal: Signal | None = None
    cases: Counts
    priors: list[float] | None = None
    tolerance: float | None = None
    test_seed: int | None = None
    has_ideal: bool | None = None  # beside a CNN: whether the ideal observer can be computed
    notes: list[str] | None = None
    swept: Swept | None = None
    observers: dict[str, ObserverResult]
    fourier: Fourier | None = None


@dataclass(kw_only=True)
class Comparison(Figures):
    """a − b, for two observers of one system or one observer of two."""

    a: str
    b: str
    runs: tuple[str, str]
    observers: tuple[str, str]
    paired: bool


@dataclass
class Best:
    """A sweep's best point. It and the `tied` runs hold the true best, at the confidence level."""

    run: str
    settings: dict[str, Any]
    observer: str
    figure: str
    tied: list[str]


@dataclass
class Optimum:
    """One observer's search: each trial's settings and value, on which its choice was made."""

    observer: str
    figure: str
    best: dict[str, Any]
    on_bounds: dict[str, str]
    path: list[dict[str, Any]]
    values: list[float]


@dataclass
class Optimisation:
    best: dict[str, Any]
    optima: list[Optimum]
    folder: str


@dataclass
class Findings:
    runs: list[RunResult]
    differences: list[Comparison]
    settings: EvaluationSettings = field(repr=False)
    conclusion: str = ""
    notes: list[str] | None = None  # on the study as a whole
    best_point: Best | None = None
    optimisation: Optimisation | None = None
    stages: list[StageResult] | None = None
    dose_curves: list[DoseCurve] | None = None
    dose_saving: list[DoseSaving] | None = None  # over all inserts, with each pair in both orders
    dose_saving_by_insert: list[DoseSaving] | None = None
    reader_study: ReaderStudyResult | None = None  # in place of runs

    def to_dict(self) -> dict[str, Any]:
        """What --json prints. A number that is infinite or not determined is None."""
        asked, design = self.settings, dict[str, Any]()
        if found := self.optimisation:
            design = {"best": found.best, "start": self.runs[0], "end": self.runs[1]}
            design["optima"] = found.optima
        return {
            "format_version": FORMAT_VERSION,
            **_plain(design),
            "intervals": {
                "level": asked.level,
                "method": asked.interval,
                "alternative": asked.alternative,
            },
            **{key: value for key in ("fpf", "precision") if (value := getattr(asked, key))},
            **{key: _plain(getattr(self, key)) for key in ("runs", "differences", "conclusion")},
            **{key: _plain(x) for key in OF_A_STUDY if (x := getattr(self, key)) is not None},
        }


def _plain(value: Any) -> Any:
    """As JSON holds it, without the optional fields that do not apply."""
    if dataclasses.is_dataclass(value):
        fields = ((each, getattr(value, each.name)) for each in dataclasses.fields(value))
        value = {f.name: x for f, x in fields if x is not None or f.default is not None}
    if isinstance(value, dict):
        return {key: _plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    return value
