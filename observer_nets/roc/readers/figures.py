"""The figures by which a reader study can be judged."""

import dataclasses
import functools
import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from data_gen.errors import InputError
from observer_nets.roc import curves, figures, free_response
from observer_nets.roc.estimates import Estimate, Statistic
from observer_nets.roc.marks import Marks
from observer_nets.roc.ratings import LARGEST, Ratings

Reading = Ratings | Marks  # one reader's answers in one modality


class Pairs(NamedTuple):
    """A figure as the mean over pairs of cases, one a class, of Σ weight·ψ(absent, lesion)."""

    absent: np.ndarray  # the rating of each case without lesions
    lesion: np.ndarray  # the rating of each lesion
    weight: np.ndarray
    owner: np.ndarray  # each lesion's case, counted among those with lesions


class Figure(NamedTuple):
    name: str
    title: str
    meaning: str
    estimate: Callable[[Any], Statistic]
    pairs: Callable[[Any], Pairs] | None = None
    curve: str = "roc"
    most: float = 1.0
    better: int = 1  # −1 if lower is


class CurveKind(NamedTuple):
    title: str
    x: str
    y: str
    of: Callable[[Any], curves.Curve]


def figure_of(
    name: str,
    marked: bool,
    fpf: float | None = None,
    threshold: float | None = None,
    rates: Sequence[float] | None = None,
) -> Figure:
    """A figure by its name, in any letter case. Those of ratings take each case's highest mark."""
    offered = [*_of_ratings(fpf, threshold), *_of_marks(rates or free_response.CPM_RATES)]
    if not (figure := {_spelled(each.name): each for each in offered}.get(_spelled(name))):
        raise InputError(f"`figure=` must be one of {', '.join(each.name for each in offered)}")
    if needs_marks(name) and not marked:
        raise InputError(f"`figure=` {figure.name} needs free-response marks")
    if figure.curve == "lroc" and marked:
        raise InputError(f"`figure=` {figure.name} needs one rating and location a case")
    options = {"fpf": fpf, "threshold": threshold, "rates": rates}
    given = [key for key, value in options.items() if value is not None]
    if given not in (allowed := OPTIONS.get(figure.name, [[]])):
        wanted = " or ".join(f"`{keys[0]}=`" for keys in allowed if keys)
        takers = [name for name, own in OPTIONS.items() if given[:1] in own]
        raise InputError(
            f"`figure=` {figure.name} takes {wanted}, and no other setting"
            if wanted
            else f"`{given[0]}=` goes with `figure=` {' or '.join(takers)}, not {figure.name}"
        )
    return figure


def needs_marks(name: str) -> bool:
    return _spelled(name) in {_spelled(each.name) for each in _of_marks(())}


def _spelled(name: str) -> str:
    return re.sub("[-_ ]", "", name.lower())


OPTIONS: dict[str, list[list[str]]] = {
    "partial_auc": [["fpf"]],
    "partial_alroc": [["fpf"]],
    "pcl_at_fpf": [["fpf"]],
    "sensitivity": [["fpf"], ["threshold"]],
    "specificity": [["threshold"]],
    "cpm": [[], ["rates"]],
}


def _of_ratings(fpf: Any, threshold: Any) -> list[Figure]:
    roc, lroc = "the area under the ROC curve", "the area under the localization ROC curve"
    at, rated = f"a false-positive fraction of {fpf}", f"rated {threshold or 0:g} or more"
    found = "the fraction of cases with a lesion that are"
    return [
        Figure("auc", "AUC", roc, _auc, _detection),
        Figure("alroc", "ALROC", lroc, figures.alroc, _localization, "lroc"),
        Figure("pcl", "PCL", f"{found} correctly localized", _pcl, _choices, "lroc"),
        Figure("partial_auc", "partial AUC", f"{roc} up to {at}", lambda x: _auc(x, fpf), most=fpf),
        Figure(
            "partial_alroc",
            "partial ALROC",
            f"{lroc} up to {at}",
            lambda x: figures.alroc(x, fpf),
            curve="lroc",
            most=fpf,
        ),
        Figure(
            "pcl_at_fpf",
            "PCL at FPF",
            f"{found} found and correctly localized at {at}",
            lambda x: figures.pcl(x, fpf),
            curve="lroc",
        ),
        Figure(
            "sensitivity",
            "sensitivity",
            f"{found} found at {at}",
            lambda x: figures.sensitivity(_ratings(x), fpf),
        )
        if threshold is None
        else _decided("sensitivity", "sensitivity", f"{found} {rated}", True, threshold),
        _decided("specificity", "specificity", f"{CLEAR} not {rated}", False, threshold),
    ]


CLEAR = "the fraction of cases without a lesion that are"
AFROCS = {"afroc": (False, False), "wafroc": (True, False)}
AFROCS |= {"afroc1": (False, True), "wafroc1": (True, True)}


def _of_marks(rates: Sequence[float]) -> list[Figure]:
    listed, false = ", ".join(f"{rate:g}" for rate in rates), "the mean number of false marks in a"
    areas = [
        Figure(
            name,
            CURVES[name].title,
            f"the area under the {'weighted ' * weighted}alternative free-response ROC curve"
            + ", with the false marks of all cases" * all_cases,
            functools.partial(free_response.afroc, weighted=weighted, all_cases=all_cases),
            _weighted_lesions if name == "wafroc" else None,
            name,
        )
        for name, (weighted, all_cases) in AFROCS.items()
    ]
    on_froc = functools.partial(Figure, curve="froc")
    rate = functools.partial(on_froc, most=np.inf, better=-1)
    return [
        *areas,
        on_froc(
            "cpm",
            "CPM",
            f"the mean fraction of lesions found at {listed} false marks a case",
            lambda x: free_response.cpm(x, rates),
        ),
        on_froc(
            "max_llf", "MaxLLF", "the fraction of lesions marked", free_response.lesions_marked
        ),
        rate("max_nlf", "MaxNLF", f"{false} case without lesions", free_response.false_marks),
        rate(
            "max_nlf_all_cases",
            "MaxNLF of all cases",
            f"{false} case",
            lambda x: free_response.false_marks(x, all_cases=True),
        ),
        on_froc(
            "exp_trnsfm_sp", "ExpTrnsfmSp", "exp(−MaxNLF)", free_response.exponential_specificity
        ),
        Figure("hr_auc", "HrAUC", "the AUC of each case's highest mark", _auc, _detection),
        _decided(
            "hr_se", "HrSe", "the fraction of cases with a lesion marked at all", True, -LARGEST
        ),
        _decided("hr_sp", "HrSp", f"{CLEAR} not marked", False, -LARGEST),
    ]


def _ratings(reading: Reading) -> Ratings:
    return reading.highest() if isinstance(reading, Marks) else reading


def _auc(reading: Reading, fpf: float = 1.0) -> Estimate:
    return figures.auc(_ratings(reading), fpf)


def _pcl(ratings: Ratings) -> Estimate:
    """The cases without a signal change nothing, but RJafroc's jackknife counts them."""
    return figures.alroc(dataclasses.replace(ratings, rating=ratings.present.astype(np.int8)))


def _decided(name: str, title: str, meaning: str, present: bool, threshold: float) -> Figure:
    """The fraction of one class that is called correctly is an AUC, if the other is rated ½."""

    def recoded(reading: Reading) -> Ratings:
        rated = _ratings(reading)
        calls = np.where(rated.present == present, rated.detection_rating >= threshold, 0.5)
        return dataclasses.replace(rated, detection_rating=calls)

    def estimate(reading: Reading) -> Estimate:
        area = figures.auc(rated := recoded(reading))
        own, trials = area.samples[not present], figures.independent_cases(rated)[present]
        return dataclasses.replace(area, samples=(own,), trials=trials, step=1.0)

    return Figure(name, title, meaning, estimate, lambda x: _detection(recoded(x)))


def _pairs(ratings: Ratings, rating: np.ndarray, counted: np.ndarray | bool) -> Pairs:
    lesion = rating[ratings.present]
    weight = np.ones(len(lesion)) * counted
    return Pairs(rating[ratings.absent], lesion, weight, np.arange(len(lesion)))


def _detection(reading: Reading) -> Pairs:
    rated = _ratings(reading)
    return _pairs(rated, rated.detection_rating, True)


def _localization(ratings: Ratings) -> Pairs:
    return _pairs(ratings, ratings.rating, ratings.localized)


def _choices(ratings: Ratings) -> Pairs:
    return _pairs(ratings, ratings.present.astype(np.int8), ratings.localized)


def _weighted_lesions(marks: Marks) -> Pairs:
    owner = (marks.present.cumsum() - 1)[marks.lesion_case]
    return Pairs(marks.highest_false[~marks.present], marks.lesion_rating, marks.shares, owner)


FALSE_POSITIVES, LESIONS = "False-positive fraction", "Fraction of lesions found"
CURVES = {
    "roc": CurveKind(
        "ROC", FALSE_POSITIVES, "True-positive fraction", lambda x: curves.roc_curve(_ratings(x))
    ),
    "lroc": CurveKind("LROC", FALSE_POSITIVES, "Fraction found and localized", curves.lroc_curve),
    "froc": CurveKind("FROC", "False marks a case", LESIONS, free_response.froc_curve),
} | {
    name: CurveKind(
        name.upper().replace("W", "w"),
        "Fraction of cases with a false mark",
        LESIONS + ", weighted" * weighted,
        functools.partial(free_response.afroc_curve, weighted=weighted, all_cases=all_cases),
    )
    for name, (weighted, all_cases) in AFROCS.items()
}
