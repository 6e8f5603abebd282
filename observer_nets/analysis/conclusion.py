"""The finding of a whole evaluation, in words that can be quoted. docs/comparing.md has the rules.

Every choice here is made by value and then by name, so that the order of the input never matters.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from observer_nets import roc
from observer_nets.analysis.design import INSERT, SYSTEM, Design
from observer_nets.analysis.dose_claim import dose_sentences
from observer_nets.analysis.findings import AREAS, TITLES, Findings, Interval, RunResult
from observer_nets.analysis.stages import MAX_LAST_GAIN, stage_sentences, under_training
from observer_nets.analysis.system import System

NEAREST_TO_IDEAL = ("ideal", "cnn", "score-io", "jcqo", "ho", "cho-lg", "cho-dog", "cho-gabor")
Key = tuple[str, str]  # the names of a system and of one of its observers
Estimates = Mapping[Key, Mapping[str, roc.Estimate]]  # by figure
Compare = Callable[[Key, Key], Mapping[str, roc.Difference]]


class Claim(NamedTuple):
    """How far `a` is ahead of `b` in one figure."""

    a: str
    b: str
    judge: str  # the observer; or, where a and b are observers, their system
    figure: str
    gap: Interval

    @property
    def holds(self) -> bool:
        return self.gap.ci[0] > 0

    def reversed(self) -> "Claim":
        low, high = self.gap.ci
        gap = Interval(value=-self.gap.value, ci=(-high, -low))
        return self._replace(a=self.b, b=self.a, gap=gap)

    def __str__(self) -> str:
        if self.gap.value < 0:
            return str(self.reversed())
        return f"{self.a} leads {self.b} in {TITLES[self.figure]} by {self.gap:z.4f}"


class Verdict(NamedTuple):
    lead: Claim  # the leader's narrowest
    unclear: list[str]  # those that it is not shown to beat
    conflict: str  # how observers or figures disagree about it, if they do


def conclusion(
    findings: Findings, systems: Sequence[System], estimates: Estimates, compare: Compare
) -> str:
    ranking = Ranking(replace(findings, runs=_judged(findings.runs)), estimates, compare)
    stages = findings.stages or []
    one_chain = len({len(x.chain) for x in systems}) == len({x.run for x in stages}) == len(systems)
    at_chance = _at_chance(systems, estimates, findings.settings.level)
    if len(estimates) == 1:
        ((system, observer),), area = estimates, ranking.area
        figure = findings.runs[0].observers[observer].figures()[area]
        finding = f"On {system}, {observer} has an {TITLES[area]} of {figure}"
        finding += ", which is not shown to be better than chance." if at_chance else "."
    elif at_chance:
        system, observer = best = min(estimates, key=lambda x: (-estimates[x]["auc"].value, x))
        finding = (
            "No observer is shown to do better than chance, so nothing is ranked. The highest AUC "
            f"is {ranking.interval(estimates[best]['auc'], len(estimates))}, by {observer} on "
            f"{system}. {ranking.level_note(len(estimates))}"
        )
    elif any(x.change for x in stages) and (one_chain or "stage" in ranking.design.keys):
        last = [x for x in ranking.runs if x.name not in {each.before for each in stages}]
        ends = Ranking(replace(findings, runs=last), estimates, compare)
        ranked = [f"At the end of their chains: {ends.sentences()}"] if last[1:] else []
        finding = " ".join([*ranked, *stage_sentences(stages, findings.settings.level)])
    elif ranking.design.keys == [INSERT] and (judge := first_judge(findings)):
        areas = [run.observers[judge].figures()[ranking.area] for run in findings.runs]
        low, high = (pick(areas, key=lambda x: x.value) for pick in (min, max))
        title = f"{TITLES[ranking.area]} of the {len(areas)} inserts"
        finding = f"By {judge}, the {title} ranges from {low} to {high}."
    else:
        judge, design = first_judge(findings), ranking.design
        claims = [*dose_sentences(findings, design, judge)] if judge else []
        # A scanner's dose study asks only for the saving. Other sweeps also ask which is best.
        answered = design.dose == "dose" and claims and "no figure" not in claims[0]
        ranked = [] if answered else [ranking.sentences()]
        finding = " ".join(claims + ranked if len(findings.dose_saving or ()) else ranked + claims)
        finding = " ".join([*under_training(stages), finding])
    return " ".join([finding, *_cautions(findings)])


def first_judge(findings: Findings) -> str | None:
    """The observer nearest to the ideal one among those that rated every system. The cases have
    no say in that choice."""
    shared = set.intersection(*(set(run.observers) for run in _judged(findings.runs)))
    order = [*NEAREST_TO_IDEAL, "npwe", "npw", *sorted(shared)]
    return next((name for name in order if name in shared), None)


def _judged(runs: list[RunResult]) -> list[RunResult]:
    """An ideal observer that reads the data cannot judge processing, if any other can."""
    bound = any(each.on_data for run in runs for each in run.observers.values())
    others = [{k: x for k, x in run.observers.items() if k != "ideal"} for run in runs]
    if not (bound and runs[1:] and all(others)):
        return runs
    return [replace(run, observers=own) for run, own in zip(runs, others, strict=True)]


class Ranking:
    """Of one system's observers, of several systems, or of several sweeps at each point."""

    def __init__(self, findings: Findings, estimates: Estimates, compare: Compare) -> None:
        self.runs, self.settings = findings.runs, findings.settings
        self.design, self.estimates, self.compare = Design(self.runs), estimates, compare
        keys = self.design.keys
        self.rivals = [SYSTEM] if SYSTEM in keys else self.design.others(INSERT) or keys
        self.area = next(
            x for x in AREAS if all(x in each for each in estimates.values()) or x == "auc"
        )
        self.alone = len(self.runs) == 1
        shared = set.intersection(*(set(run.observers) for run in self.runs))
        self.candidates = [self.runs[0].name] if self.alone else sorted(shared)  # for judge

    def sentences(self) -> str:
        judges, contests = self.candidates if self.alone else self._judges(), self._contests()
        if not judges:
            return (
                "These systems are not ranked, since they share no observer, or only ones that "
                "another beats. Evaluate them with the same observers."
            )
        if not contests:
            return "These sweeps share no point, so they are not compared."
        count = sum(math.comb(len(names), 2) for names in contests.values())
        if judges != [name for name in NEAREST_TO_IDEAL if name in self.candidates][:1]:
            count *= len(self.candidates)  # since these cases chose the judge
        verdicts = {at: self._verdict(names, judges, count) for at, names in contests.items()}
        opening = f"{'On' if self.alone else 'Judged by'} {_listed(judges)}"
        if conflicts := [each.conflict for each in verdicts.values() if each.conflict]:
            text = conflicts[0]
        elif "" not in contests:
            text = f"{opening} in {self._point_by_point(verdicts)}"
        else:
            lead, unclear, _ = verdicts[""]
            others = [name for name in contests[""] if name != lead.a]
            text = f"{opening}, {lead.a} has the highest {TITLES[self.area]}"
            text += (
                f", {self._value(lead.a, lead.judge):.3f}" if len(judges) == 1 else " on average"
            )
            text += (
                f", but these cases do not show it to be better than {_listed(unclear)}"
                if unclear
                else f", and is significantly better than {_listed(others)}"
            )
            text += f": {f'by {lead.judge}, ' * (len(judges) > 1)}{lead}."
        return f"{text} {self.level_note(count)}"

    def interval(self, statistic: roc.Statistic, count: int) -> Interval:
        """Two-sided, and corrected for being one of `count` (Bonferroni)."""
        ends = statistic.interval(self._level(count), self.settings.interval)
        return Interval(value=statistic.value, ci=ends)

    def level_note(self, count: int) -> str:
        digits = 3 + len(str(count))
        corrected = f", corrected for {count} comparisons" if count > 1 else ""
        sides = ", two-sided unlike the tables" * (self.settings.alternative != "two-sided")
        return f"The confidence level is {100 * self._level(count):.{digits}g}%{sides}{corrected}."

    def _level(self, count: int) -> float:
        return 1 - (1 - self.settings.level) / count

    def _key(self, name: str, judge: str) -> Key:
        return (judge, name) if self.alone else (name, judge)

    def _value(self, name: str, judge: str) -> float:
        return self.estimates[self._key(name, judge)][self.area].value

    def _contests(self) -> dict[str, list[str]]:
        """The names to be ranked against each other, at each point of what else varies."""
        if self.alone:
            return {"": [*self.runs[0].observers]}
        points = self.design.grouped(self.design.others(*self.rivals))
        return {at: [x.name for x in points[at]] for at in sorted(points) if len(points[at]) > 1}

    def _judges(self) -> list[str]:
        """An observer that none beats on any system. Failing that, the best on each, together."""
        order = {name: place for place, name in enumerate(NEAREST_TO_IDEAL)}
        totals = {
            x: math.fsum(self._value(run.name, x) for run in self.runs) for x in self.candidates
        }
        for judge in sorted(totals, key=lambda x: (order.get(x, len(order)), -totals[x], x)):
            gaps = (
                self.compare((run.name, other), (run.name, judge))[self.area]
                for run in self.runs
                for other in run.observers
                if self._value(run.name, other) > self._value(run.name, judge)
            )
            if not any(self.interval(gap, 1).ci[0] > 0 for gap in gaps):
                return [judge]
        best = {max((self._value(r.name, x), x) for x in r.observers)[1] for r in self.runs}
        return sorted(best) if best <= set(totals) else []

    def _verdict(self, names: list[str], judges: list[str], count: int) -> Verdict:
        totals = {name: sum(self._value(name, judge) for judge in judges) for name in names}
        leader, *rivals = sorted(names, key=lambda name: (-totals[name], name))
        leads, conflicts = [], []
        for rival in rivals:
            claims = [
                Claim(leader, rival, judge, figure, self.interval(gap, count))
                for judge in self.candidates
                for figure, gap in self.compare(
                    self._key(leader, judge), self._key(rival, judge)
                ).items()
            ]
            claims.sort(key=lambda x: (x.judge not in judges, x.figure != self.area))
            leads += claims[: len(judges)]
            ahead = [claim for claim in claims if claim.holds]
            behind = [claim for claim in map(Claim.reversed, claims) if claim.holds]
            if behind and (ahead or behind[0].judge in judges):
                first = (ahead or [x for x in claims if x.gap.value >= 0])[0]
                conflicts.append(self._conflict(first, behind[0]))
        unclear = [lead for lead in leads if not lead.holds]
        narrowest = min(unclear or leads, key=lambda lead: lead.gap.value)
        return Verdict(narrowest, [*{lead.b for lead in unclear}], next(iter(conflicts), ""))

    def _conflict(self, a: Claim, b: Claim) -> str:
        if a.judge != b.judge:
            both = f"by {a.judge}, {a}; but by {b.judge}, {b}"
            return f"The observers disagree, so there is no winner: {both}."
        whose = f"{'on' if self.alone else 'by'} {a.judge}"
        return f"The figures disagree, so there is no winner: {whose}, {a}; but {b}."

    def _point_by_point(self, verdicts: Mapping[str, Verdict]) -> str:
        won = [self.design.label(x.lead.a, self.rivals) for x in verdicts.values() if not x.unclear]
        parts = [f"{name} is significantly better in {won.count(name)}" for name in sorted({*won})]
        if unclear := len(verdicts) - len(won):
            parts.append(f"the cases do not show a best one in {unclear}")
        clearest = max((each.lead for each in verdicts.values()), key=lambda lead: lead.gap.ci[0])
        return (
            f"{len(verdicts)} point-by-point comparisons, {', and '.join(parts)}"
            f"{', so there is no overall winner' * (len({*won}) > 1)}. At the clearest, {clearest}."
        )


def _at_chance(systems: Sequence[System], estimates: Estimates, level: float) -> bool:
    """Whether no observer is shown to beat guessing, at detection or at localization."""
    tests = []
    for system in systems:
        for name, rated in system.observers.items():
            own, first = estimates[system.name, name], rated.ratings[0]
            tests.append((own["auc"], 0.5))
            if "pcl" in own and first.correct is None:  # the best guess is the commonest location
                counts = np.bincount(first.truth[first.present].astype(int), first.shares)
                tests.append((own["pcl"], counts.max() / counts.sum()))
    tail = (1 - level) / 2 / len(tests)
    return not any(x.value - guess > x.quantile(tail, "adjusted") * x.se for x, guess in tests)


def _cautions(findings: Findings) -> Iterator[str]:
    results = [(run.name, each) for run in findings.runs for each in run.observers.values()]
    if names := {name for name, x in results if x.convergence and not x.convergence.converged}:
        yield f"The ideal observer's chains have not converged on {_listed(names)}."
    if names := {name for name, x in results if x.beaten_by}:
        yield f"The CNN is under-trained on {_listed(names)}, so the ideal observer may differ."
    if any(x.on_data for _, x in results):
        yield "The ideal observer reads the data before processing, and bounds all that follows."
    if names := {name for name, x in results if (x.last_gain or 0) > MAX_LAST_GAIN}:
        yield f"The HO has not converged on {_listed(names)}, and would gain from more ho.samples."
    if left := [note for note in findings.notes or () if "left out" in note.lower()]:
        yield left[0] + f" So {'are' if left[2:] else 'is'} {len(left) - 1} more." * bool(left[1:])


def _listed(given: Iterable[str]) -> str:
    if len(names := sorted(given)) > 4:
        return f"{names[0]} and {len(names) - 1} others"
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
