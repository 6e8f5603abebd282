"""The best point of a sweep, and those that the cases cannot tell from it."""

from observer_nets.analysis.conclusion import Compare, Estimates, first_judge
from observer_nets.analysis.design import INSERT, SYSTEM, Design
from observer_nets.analysis.findings import AREAS, Best, Findings


def best_point(findings: Findings, estimates: Estimates, compare: Compare) -> Best | None:
    """The truly best point is left out only if another beats it by chance. With the level shared
    among those others, the set holds it however the leader was chosen (Hsu 1984)."""
    design, judge, settings = Design(findings.runs), first_judge(findings), findings.settings
    if not (judge and design.keys) or {SYSTEM, INSERT, "stage"} & set(design.keys):
        return None
    own = {run.name: estimates[run.name, judge] for run in findings.runs}
    if not (figure := next((x for x in AREAS if all(x in each for each in own.values())), None)):
        return None
    leader, *others = sorted(own, key=lambda name: (-own[name][figure].value, name))
    level = 1 - (1 - settings.level) / len(others)
    gaps = {name: compare((leader, judge), (name, judge))[figure] for name in others}
    tied = [x for x in others if gaps[x].interval(level, settings.interval, "greater")[0] <= 0]
    return Best(leader, dict(design.places[leader]), judge, figure, tied)
