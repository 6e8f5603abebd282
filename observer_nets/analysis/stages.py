"""What each processing step does for each observer, among systems that share their data."""

from collections.abc import Callable, Iterator, Mapping, Sequence

from observer_nets import roc
from observer_nets.analysis.findings import TITLES, Interval, RunResult, StageResult
from observer_nets.analysis.ideal_gap import IDEAL, efficiency
from observer_nets.analysis.settings import EvaluationSettings
from observer_nets.analysis.system import System

UNRESTRICTED = ("cnn", "score-io")  # they could learn any step, so that none can really help them
UNCLEAR = ("not shown", "negligible")
REFERENCES = (IDEAL, *UNRESTRICTED, "jcqo", "ho")
MAX_LAST_GAIN = 0.02  # of a Hotelling template from samples, for it to count as converged
SMALLEST = 0.01  # of d_A: a change that fitting an observer to samples could make
MAX_SENTENCES = 6
Key = tuple[str, str]


def stage_results(
    systems: Sequence[System],
    runs: Mapping[str, RunResult],
    estimates: Mapping[Key, Mapping[str, roc.Estimate]],
    compare: Callable[[Key, Key], Mapping[str, roc.Difference]],
    settings: EvaluationSettings,
) -> list[StageResult]:
    """An entry for each observer of each system that is another's earlier or later stage."""
    by_chain: dict[object, list[System]] = {}
    for system in systems:
        by_chain.setdefault(system.chain, []).append(system)
    earlier = {
        x.name: [
            y
            for n in range(1, len(x.chain))
            for y in by_chain.get(x.chain[:n], ())
            if x.has_cases_of(y)
        ]
        for x in systems
    }
    roots = {each[0].name for each in earlier.values() if each}
    steps = sum(len(x.observers.keys() - {IDEAL}) * len(earlier[x.name]) for x in systems)
    level, results = 1 - (1 - settings.level) / max(1, steps), []
    for system in (x for x in systems if earlier[x.name] or x.name in roots):
        root, *_ = *earlier[system.name], system
        best = next(x for x in (*REFERENCES, *sorted(root.observers)) if x in root.observers)
        area = system.areas[0]
        for name in system.observers:
            own, reference = (system.name, name), (root.name, best)
            result = StageResult(
                run=system.name, stage=system.chain[-1][0], observer=name, first=root.name,
                reference=best, figure=area,
                efficiency=efficiency(estimates[own]["auc"], estimates[reference]["auc"], settings),
            )  # fmt: skip
            results.append(result)
            for before in (
                x for x in earlier[system.name] if name in x.observers and name != IDEAL
            ):
                gap = compare(own, (before.name, name))[area]
                change = Interval(value=gap.value, ci=gap.interval(level, settings.interval))
                if result.effect != "under-trained before":
                    result.before, result.change = before.name, change
                    result.effect = _effect(name, change, runs[before.name], runs[system.name])
                if name in UNRESTRICTED and change.ci[0] > 0:
                    runs[before.name].observers[name].under_trained = True
    return results


def _effect(name: str, change: Interval, before: RunResult, after: RunResult) -> str:
    if change.ci[0] <= 0 <= change.ci[1]:
        return "not shown"
    lower, higher = (
        run.observers[name] for run in (before, after)[:: 1 if change.value > 0 else -1]
    )
    if change.value > 0 and name in UNRESTRICTED:
        return "under-trained before"
    # A template from samples falls short by about what the last half of them added.
    if lower.d_a.value > (1 - SMALLEST - 2 * max(0, lower.last_gain or 0)) * higher.d_a.value:
        return "too few samples" if (lower.last_gain or 0) > MAX_LAST_GAIN else "negligible"
    return "gain" if change.value > 0 else "loss"


def stage_sentences(results: Sequence[StageResult], level: float) -> list[str]:
    steps = [each for each in results if each.change]
    several = len({each.first for each in results}) > 1
    clear = sorted(
        (each for each in steps if each.effect not in UNCLEAR),
        key=lambda each: each.effect != "under-trained before",
    )
    sentences = [_sentence(each, _step(each, several)) for each in clear]
    if (more := len(sentences) - MAX_SENTENCES) > 0:
        sentences[MAX_SENTENCES:] = [f"The table of stages has {more} more such changes."]
    if unclear := [each for each in steps if each.effect in UNCLEAR]:
        widest = max(unclear, key=lambda each: max(map(abs, each.change.ci if each.change else ())))
        sentences.append(
            f"No {'other ' * bool(clear)}step is shown to change an observer's "
            f"{TITLES[widest.figure]} by much. The most that is possible is by "
            f"{_step(widest, several)}, for {widest.observer}: "
            f"{widest.change:+z.4f}."
        )
    corrected = f"The confidence level is {100 * level:g}% for all of these changes together."
    return [*sentences, corrected] if steps else []


def under_training(results: Sequence[StageResult]) -> Iterator[str]:
    return (_sentence(x, x.run) for x in results if x.effect == "under-trained before")


def _step(result: StageResult, several: bool) -> str:
    system = "/".join(x for x in result.run.split("/") if not x.startswith("stage="))
    return f"{result.stage} (in {system})" if several else result.stage


def _sentence(result: StageResult, step: str) -> str:
    figure, change = f"{result.observer}'s {TITLES[result.figure]}", f"{result.change:+z.4f}"
    if result.effect == "under-trained before":
        return (
            f"{result.observer} is under-trained on {result.before}: its {TITLES[result.figure]} "
            f"changes by {change} after {step}, and processing cannot add information."
        )
    if result.effect == "too few samples":
        return (
            f"{figure} changes by {change} after {step}, but it needs more ho.samples to say why."
        )
    if result.effect == "gain":
        return f"{step} helps {result.observer}, a restricted observer: {figure} gains {change}."
    caveat = " That may also be its training." * (result.observer in UNRESTRICTED)
    return f"{step} lowers {figure}: {change}.{caveat}"
