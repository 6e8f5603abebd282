"""The finding of an optimisation, from the fresh test of its start and its end."""

from typing import Any

from observer_nets.analysis.findings import AREAS, TITLES, Findings, Interval


def conclude(findings: Findings) -> str:
    assert findings.optimisation
    first, *others = findings.optimisation.optima
    figure, gain = _gap(findings, first.observer, first.figure, "end", "start")
    verdict = "a clear gain" if gain.ci[0] > 0 else "a loss" if gain.ci[1] < 0 else "no clear gain"
    start, end = (run.observers[first.observer].figures()[figure] for run in findings.runs[:2])
    sentences = [
        f"For {first.observer}, the best design found is {settings_text(first.best)}.",
        f"Trained afresh and tested on new cases, its {TITLES[figure]} goes from {start.value:.3f} "
        f"to {end.value:.3f}, which is {verdict}: {gain:+z.4f}.",
        *(
            f"{key} is on its {side} bound, so a better design may lie beyond."
            for key, side in first.on_bounds.items()
        ),
    ]
    names = {run.name for run in findings.runs}
    for other in others:
        rivals = {f"best-for-{other.observer}": settings_text(other.best), "start": "the start"}
        for name in (each for each in rivals if each in names):
            figure, gap = _gap(findings, other.observer, other.figure, name, "end")
            if gap.ci[0] > 0:
                sentences.append(
                    f"{other.observer} prefers another design, {rivals[name]}: its "
                    f"{TITLES[figure]} is higher there by {gap:z.4f}."
                )
                break
        else:
            sentences.append(f"{other.observer} is not shown to prefer another design.")
    return " ".join(sentences)


def settings_text(settings: dict[str, Any]) -> str:
    given = {key: x for key, x in settings.items() if x is not None}
    return ", ".join(f"{k}={x:.4g}" if type(x) is float else f"{k}={x}" for k, x in given.items())


def _gap(findings: Findings, observer: str, figure: str, a: str, b: str) -> tuple[str, Interval]:
    """a − b in the figure; or, for one that is not measured on cases, in the usual area."""
    gap = next(
        x for x in findings.differences if {*x.runs} == {a, b} and x.observers[0] == observer
    )
    figure = next(each for each in (figure, *AREAS) if each in gap.figures())
    found = gap.figures()[figure]
    if gap.runs[0] == a:
        return figure, found
    return figure, Interval(value=-found.value, se=found.se, ci=(-found.ci[1], -found.ci[0]))
