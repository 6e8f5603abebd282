"""The finding of a whole evaluation, in a sentence."""

from collections.abc import Mapping, Sequence

from observer_nets.analysis.findings import Comparison, Findings, ObserverResult

# Systems are ranked by the first of these that they share, and not by whichever scored best.
NEAREST_TO_IDEAL = ("ideal", "cnn", "jcqo", "ho", "cho-lg", "cho-dog", "cho-gabor")


def _point_by_point(findings: Findings, names: list[str], judge: str) -> str:
    sweep_of = {run.name: name for name, runs in findings.sweeps().items() for run in runs}
    gaps = [gap for gap in findings.at_the_same_points() if gap.observers[0] == judge]
    wins = dict.fromkeys(names, 0)
    for gap in gaps:
        low, high = next(iter(gap.figures().values())).ci
        wins[sweep_of[gap.runs[0]]] += low > 0
        wins[sweep_of[gap.runs[1]]] += high < 0
    parts = [f"{name} is significantly better in {count}" for name, count in wins.items() if count]
    if unclear := len(gaps) - sum(wins.values()):
        parts.append(f"the cases do not show a difference in {unclear}")
    if not gaps:
        return "These sweeps share no point, so they are not compared."
    opening = f"Judged by {judge} in {len(gaps)} point-by-point comparisons, each on its own"
    return f"{opening}, {', and '.join(parts)}."


def conclusion(findings: Findings) -> str:
    runs = findings.runs
    if len(runs) == 1:
        entrants = runs[0].observers
        gaps = {gap.observers: gap for gap in findings.differences}
        opening = f"On {runs[0].name}"
    else:
        shared = [name for name in runs[0].observers if all(name in r.observers for r in runs)]
        if not shared:
            return "No observer is common to all of these systems, so they are not ranked."
        judge = next((name for name in NEAREST_TO_IDEAL if name in shared), shared[0])
        if len(sweeps := findings.sweeps()) > 1:
            return _point_by_point(findings, list(sweeps), judge)
        entrants = {run.name: run.observers[judge] for run in runs}
        across = (gap for gap in findings.differences if gap.observers == (judge, judge))
        gaps, opening = {gap.runs: gap for gap in across}, f"Judged by {judge}"

    area = "alroc" if all(each.alroc for each in entrants.values()) else "auc"
    best, unclear = _leader(entrants, gaps, area)
    figure = f"{area.upper()}, {entrants[best].figures()[area]}"
    if len(entrants) == 1:
        return f"{opening}, {best} has an {figure.replace(',', ' of', 1)}."
    others = _listed([name for name in entrants if name != best])
    sentence = f"{opening}, {best} has the highest {figure}, " + (
        f"but these cases do not show it to be better than {_listed(unclear)}"
        if unclear
        else f"and is significantly better than {others}"
    )
    by_auc, unclear_by_auc = _leader(entrants, gaps, "auc")
    if by_auc != best and best not in unclear_by_auc:
        sentence += f"; for detection alone (AUC), {by_auc} is significantly better than {best}"
    if any(each.convergence and not each.convergence.converged for each in entrants.values()):
        sentence += "; but the ideal observer's chains have not converged"
    elif len(runs) > 1 and any(each.under_trained for each in entrants.values()):
        sentence += "; but a CNN is under-trained, so this ranking may not be the ideal observer's"
    return sentence + "."


def _leader(
    entrants: Mapping[str, ObserverResult], gaps: Mapping[tuple[str, str], Comparison], figure: str
) -> tuple[str, list[str]]:
    """The highest, and those that it is not shown to beat."""
    best = max(entrants, key=lambda name: entrants[name].figures()[figure].value)

    def beats(other: str) -> bool:
        if (best, other) in gaps:
            return gaps[best, other].figures()[figure].ci[0] > 0
        return gaps[other, best].figures()[figure].ci[1] < 0

    return best, [name for name in entrants if name != best and not beats(name)]


def _listed(names: Sequence[str]) -> str:
    if len(names) > 4:
        return f"{names[0]} and {len(names) - 1} others"
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
