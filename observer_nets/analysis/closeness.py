"""How close to ideal? Measured against the ideal observer if it was scored, and otherwise judged
from the posteriors and from how the training went."""

from collections.abc import Mapping
from typing import Any

from observer_nets import roc
from observer_nets.analysis.system import Questions, Reading, System

IDEAL, LEARNED = "ideal", "cnn"
CLEAR = 2.0  # standard errors


def closeness(
    system: System, estimates: Mapping[str, Mapping[str, roc.Estimate]], questions: Questions
) -> dict[str, dict[str, Any]]:
    """Further entries for each observer of the summary."""
    results: dict[str, dict[str, Any]] = {name: {} for name in system.readings}
    entropies: dict[str, roc.Statistic] = {}
    for name, reading in system.readings.items():
        if reading.scores:
            results[name]["map"] = _decisions(reading, system.rule)
        if reading.scores and reading.ratings[0].group is reading.ratings[0].fold is None:
            entropies[name], calibration = _posteriors(reading, system.rule, questions)
            results[name]["cross_entropy"] = questions.plain(entropies[name])
            results[name]["calibration"] = calibration
        if reading.convergence:
            results[name]["convergence"] = reading.convergence._asdict()
        if reading.training and "stages" in reading.training[0]:
            results[name]["learning"] = _learning(reading)

    area = "alroc" if system.localizes else "auc"
    for name in entropies.keys() - {IDEAL} if IDEAL in entropies else ():
        own, best = estimates[name], estimates[IDEAL]
        gaps = {
            area: roc.paired_difference(own[area], best[area]),
            "cross_entropy": roc.paired_difference(entropies[name], entropies[IDEAL]),
        }
        results[name]["to_ideal"] = {figure: questions.plain(gap) for figure, gap in gaps.items()}
        results[name]["to_ideal"]["efficiency"] = _efficiency(own["auc"], best["auc"], questions)

    if "learning" in results.get(LEARNED, {}):
        beaten_by = [
            name
            for name in estimates
            if name not in (IDEAL, LEARNED)
            and roc.paired_difference(estimates[name][area], estimates[LEARNED][area]).ci[0] > 0
        ]
        results[LEARNED] |= {"under_trained": bool(beaten_by), "beaten_by": beaten_by}
    return results


def _decisions(reading: Reading, rule: roc.DecisionRule) -> dict[str, Any]:
    confusion = sum(rule.confusion(scores, reading.ratings[0].truth) for scores in reading.scores)
    assert not isinstance(confusion, int)
    return {"accuracy": rule.accuracy(confusion), "confusion": confusion.tolist()}


def _posteriors(
    reading: Reading, rule: roc.DecisionRule, questions: Questions
) -> tuple[roc.Statistic, dict[str, Any]]:
    truth, entropies, calibrations = reading.ratings[0].truth, [], []
    weights = rule.weights(truth, reading.scores[0].shape[1])
    for scores in reading.scores:
        logs = rule.log_posteriors(scores)
        entropies.append(roc.cross_entropy(logs, truth, weights))
        calibrations.append(roc.calibration(logs, truth, weights))
    overconfidence = roc.over_repeats([each.overconfidence for each in calibrations])
    return roc.over_repeats(entropies), {
        "overconfidence": questions.plain(overconfidence),
        "error": sum(each.error for each in calibrations) / len(calibrations),
        **{
            key: getattr(calibrations[0], key).tolist() for key in ("claimed", "observed", "counts")
        },
    }


def _efficiency(
    own: roc.Estimate, best: roc.Estimate, questions: Questions
) -> dict[str, Any] | None:
    """None where the ratio of detectabilities is not determined."""
    if own.value == 1 or best.value == 1 or best.ci[0] <= 0.5:
        return None
    result = questions.plain(roc.efficiency(own, best))
    return result | {"ci": [max(0.0, end) for end in result["ci"]]}


def _learning(reading: Reading) -> dict[str, Any]:
    """With repeats: the first training's stages, and whether any was still improving."""
    last_stages = [record["stages"][-1] for record in reading.training]
    judged = [last["fall"] > CLEAR * last["fall_se"] for last in last_stages if last["fall_se"]]
    first = reading.training[0]
    return {
        "still_improving": any(judged) if judged else None,
        **{key: first[key] for key in ("stages", "kept", "stopped_because")},
    }
