"""What a reader must know beside the tables, in sentences."""

from collections.abc import Iterable, Iterator

from observer_nets.analysis.findings import (
    Findings,
    Learning,
    ObserverResult,
    RunResult,
)

NEGLIGIBLE_OVERCONFIDENCE = 0.005  # nats


def on_cases(findings: Findings) -> Iterator[str]:
    runs = findings.runs
    yield from _merged(findings, ((run.name, x) for run in runs for x in _on_run(run)))
    if priors := runs[0].priors:
        listed = ", ".join(f"{prior:.3g}" for prior in priors)
        yield f"The priors are {listed}, with no signal first. Cases are weighted to match."
    if runs[0].tolerance is not None:
        yield f"A choice within {runs[0].tolerance:g} pixels of the truth counts as correct."

    yield from _on_intervals(findings)
    terms = "AUC is the area under the ROC curve, and d_A the detectability index that matches it."
    if any(results.alroc for *_, results in _observers(findings)):
        terms += (
            " ALROC is the area under the localization ROC curve, and PCL the probability of "
            "correct localization."
        )
    if any(results.aeroc for *_, results in _observers(findings)):
        terms += (
            " AEROC is the area under the estimation ROC curve, on which a signal counts by the "
            "utility of its estimate. The bias and RMSE are over all cases with a signal."
        )
    if any(results.afroc for *_, results in _observers(findings)):
        terms += (
            " AFROC is the probability that a lesion is marked above the highest mark of a case "
            "without any, and CPM the mean fraction found at ⅛ to 8 false marks a case."
        )
    yield terms


def _merged(findings: Findings, remarks: Iterable[tuple[str, str]]) -> Iterator[str]:
    """Each sentence once, with the runs of which it is true."""
    said: dict[str, dict[str, None]] = {}
    for name, sentence in remarks:
        said.setdefault(sentence, {})[name] = None
    for sentence, names in said.items():
        yield sentence if len(names) == len(findings.runs) else f"{', '.join(names)}: {sentence}"


def _on_intervals(findings: Findings) -> Iterator[str]:
    """What they cover, and no more."""
    level = f"The {100 * findings.settings.level:g}% confidence intervals cover"
    simulated = all(run.test_seed is not None for run in findings.runs)
    everyone = [(name, results) for _, name, results in _observers(findings)]
    if repeated := [(name, x.repeats) for name, x in everyone if x.repeats > 1]:
        names, counts = (sorted(set(each)) for each in zip(*repeated, strict=True))
        whose = "" if len(repeated) == len(everyone) else f" of {', '.join(names)}, where repeated,"
        yield (
            f"Figures{whose} are means over {' or '.join(map(str, counts))} trainings. {level} the "
            "test cases and the spread between those trainings."
        )
        if not simulated:
            yield "Repeats on fixed images vary the seed only, not the choice of training images."
    elif any(x.scale_error for _, x in everyone):
        yield f"{level} the test cases and the estimate of the task, but not the training."
    elif simulated:
        trained = any(x.learning for _, x in everyone)
        spread = ", not the spread between trainings (see --repeats)" * trained
        yield f"{level} the test cases only{spread}."
    else:
        yield f"{level} the choice of cases only. They hold for these observers, not for others."


def _on_run(run: RunResult) -> Iterator[str]:
    alike = all(results.cases == run.cases for results in run.observers.values())
    for name, results in run.observers.items():
        absent, present = results.cases.absent, results.cases.present
        opening = "There are" if alike else f"{name} rated"
        yield f"{opening} {absent:,} cases without a signal and {present:,} with one."
    yield from run.notes or []
    for error in sorted({x.scale_error for x in run.observers.values() if x.scale_error}):
        names = ", ".join(name for name, x in run.observers.items() if x.scale_error == error)
        yield (
            f"The task is estimated from a few images, which leaves d′ with a standard error of "
            f"{100 * error:.2g}%. The intervals of {names} include it. More cases do not shrink it."
        )
    for name, results in run.observers.items():
        if message := results.proper_binormal and results.proper_binormal.message:
            yield f"{name} has no fit: {message}."
        if results.no_exact_interval and not results.alroc:
            yield f"{name} has no exact interval, since {results.no_exact_interval}."
        if reason := results.no_figures_at_fpf:
            yield f"Partial areas and heights are left out, since {reason}. Raise --fpf."
        if results.signal_mismatch:
            yield f"{name} has no known-signal figure: --signal is not the images' mean difference."


def on_differences(findings: Findings) -> Iterator[str]:
    differences, alternative = findings.differences, findings.settings.alternative
    if alternative != "two-sided" and differences:
        yield f"These are one-sided tests that the first is {alternative} than the second."
    if len(differences) > 1:
        yield "These differences are not corrected for multiple comparisons."
    if any(not each.paired and len(set(each.runs)) == 1 for each in differences):
        yield "Observers that rated no case in common are compared as unpaired."
    counts = {(run.name, k): x.cases for run in findings.runs for k, x in run.observers.items()}
    sides = (zip(each.runs, each.observers, strict=True) for each in differences if each.paired)
    if any(counts[a] != counts[b] for a, b in sides):
        yield "Each figure uses all of its own cases. Pairing uses those that both sides rated."


def on_ideal_gap(findings: Findings) -> Iterator[str]:
    remarks = ((run, x) for run, name, own in _observers(findings) for x in _on_fit(name, own))
    yield from _merged(findings, remarks)
    if any(x.learning and not x.to_ideal for *_, x in _observers(findings)):
        advice = " To measure the gap, add `ideal` to --observers."
        yield (
            "A learned observer is a lower bound on the ideal one, and calibration does not make "
            f"the bound tight.{advice * all(bool(run.has_ideal) for run in findings.runs)}"
        )


def _on_fit(name: str, results: ObserverResult) -> Iterator[str]:
    if chains := results.convergence:
        count = f"{chains.disagreeing:,} of {chains.images:,} images"
        yield (
            f"The Markov chains of {name} have converged: they still disagree on {count}."
            if chains.converged
            else f"The Markov chains of {name} have NOT converged: they disagree on {count}, "
            "so its figures are too low. Raise --mcmc-rounds."
        )
    if results.beaten_by:
        yield (
            f"The CNN is under-trained: it is beaten by {' and '.join(results.beaten_by)}. "
            "Give it more training images."
        )
    if learning := results.learning:
        yield f"{_progress(learning)}{_confidence(results)}"


def _progress(learning: Learning) -> str:
    return {
        True: "The CNN was still improving in its last stage of training, so more may raise it.",
        False: "The CNN's last stage of training brought no clear gain.",
        None: "The CNN had too few stages to tell whether it was still improving.",
    }[learning.still_improving]


def _confidence(results: ObserverResult) -> str:
    if not results.calibration:
        return ""
    excess = results.calibration.overconfidence
    if excess.ci[0] <= 0 <= excess.ci[1] or abs(excess.value) < NEGLIGIBLE_OVERCONFIDENCE:
        return " Its posteriors show no miscalibration."
    return f" Its posteriors are {'over' if excess.value > 0 else 'under'}confident."


def _observers(findings: Findings) -> Iterator[tuple[str, str, ObserverResult]]:
    for run in findings.runs:
        for name, results in run.observers.items():
            yield run.name, name, results
