"""The typed findings of a reader study. Their fields are the keys of the JSON."""

from dataclasses import dataclass

from observer_nets.analysis.interval import Interval


@dataclass(kw_only=True)
class Variance:
    """Of a figure or a difference. Estimates of its parts may be negative."""

    readers: float  # from the spread between readers
    shared: float  # the covariance of two readers over cases
    one_reader: float  # a reader's variance over cases
    unbiased: float | None = None  # the rest are from U-statistics
    mle: float | None = None
    moments: list[float] | None = None
    replaced: bool | None = None  # whether `unbiased` was too small to be used


@dataclass(kw_only=True)
class Average(Interval):
    """A figure, averaged over readers."""

    df: float
    readers: dict[str, Interval]
    variance: Variance
    froc: dict[str, float] | None = None  # the fraction of lesions found, by false marks a case


@dataclass(kw_only=True)
class Gap(Average):
    a: str
    b: str


@dataclass
class Test:
    """Whether all modalities are alike."""

    f: float
    df: tuple[float, float]
    p: float
    chi2: float | None = None  # with fixed readers


@dataclass
class NonInferiority:
    new: str
    reference: str
    margin: float
    t: float
    p: float  # one-sided
    shown: bool


@dataclass
class Plan:
    readers: int
    cases: int | None  # None if no number of cases gives the power
    power: float
    noncentrality: float


@dataclass
class Sizing:
    a: str
    b: str
    effect: float
    plans: list[Plan]


@dataclass(kw_only=True)
class ReaderStudyResult:
    figure: str
    title: str
    meaning: str
    curve: str
    method: str
    random: list[str]  # of "readers" and "cases"
    design: str
    readers: int
    algorithms: list[str]
    cases: dict[str, int]
    modalities: dict[str, Average]
    test: Test | None = None
    differences: list[Gap]
    components: dict[str, float]
    non_inferiority: list[NonInferiority] | None = None
    sizing: list[Sizing] | None = None
    notes: list[str]
