"""How close each observer is to the ideal one: measured if that was scored, and otherwise judged
from the posteriors and from how the training went."""

from collections.abc import Mapping

import numpy as np

from observer_nets import roc
from observer_nets.analysis.findings import (
    Calibration,
    Decisions,
    IdealGap,
    Interval,
    Learning,
    ObserverResult,
)
from observer_nets.analysis.settings import EvaluationSettings
from observer_nets.analysis.system import ObserverRatings, System

IDEAL = "ideal"
CLEAR = 2.0  # standard errors


def add_ideal_gaps(
    results: Mapping[str, ObserverResult],
    system: System,
    estimates: Mapping[str, Mapping[str, roc.Estimate]],
    settings: EvaluationSettings,
) -> None:
    """Fill in each result's decisions, calibration, training and gaps to the ideal observer."""
    area, entropies = system.areas[0], dict[str, roc.Statistic]()
    for name, rated in system.observers.items():
        result, first = results[name], rated.ratings[0]
        if rated.scores:
            confusion = np.sum([system.rule.confusion(x, first.truth) for x in rated.scores], 0)
            result.map = Decisions(system.rule.accuracy(confusion), confusion.tolist())
        if rated.scores and first.group is first.fold is None:
            entropies[name], result.calibration = _posteriors(rated, system.rule, settings)
            result.cross_entropy = Interval.of(entropies[name], settings)
        if rated.training and "stages" in rated.training[0]:
            result.learning, own = _learning(rated), estimates[name][area]
            result.beaten_by = [
                other
                for other, theirs in estimates.items()
                if other != IDEAL and roc.paired_difference(theirs[area], own).ci[0] > 0
            ]
            result.under_trained = bool(result.beaten_by)
    for name in entropies.keys() - {IDEAL} if IDEAL in entropies else ():
        mine, best = estimates[name], estimates[IDEAL]
        pairs = {
            area: (mine[area], best[area]),
            "cross_entropy": (entropies[name], entropies[IDEAL]),
        }
        results[name].to_ideal = IdealGap(
            efficiency=efficiency(mine["auc"], best["auc"], settings),
            **{key: Interval.of(roc.paired_difference(*x), settings) for key, x in pairs.items()},
        )


def _posteriors(
    rated: ObserverRatings, rule: roc.DecisionRule, settings: EvaluationSettings
) -> tuple[roc.Statistic, Calibration]:
    truth, entropies, calibrations = rated.ratings[0].truth, [], []
    weights = rule.weights(truth, rated.scores[0].shape[1])
    for scores in rated.scores:
        logs = rule.log_posteriors(scores)
        entropies.append(roc.cross_entropy(logs, truth, weights))
        calibrations.append(roc.calibration(logs, truth, weights))
    overconfidence = roc.over_repeats([each.overconfidence for each in calibrations])
    return roc.over_repeats(entropies), Calibration(
        Interval.of(overconfidence, settings),
        sum(each.error for each in calibrations) / len(calibrations),
        *(getattr(calibrations[0], key).tolist() for key in ("claimed", "observed", "counts")),
    )


def efficiency(
    own: roc.Estimate, best: roc.Estimate, settings: EvaluationSettings
) -> Interval | None:
    """None where the ratio of detectabilities is not determined."""
    if own.value == 1 or best.value == 1 or best.ci[0] <= 0.5:
        return None
    result = Interval.of(roc.efficiency(own, best), settings)
    result.ci = max(0.0, result.ci[0]), max(0.0, result.ci[1])
    return result


def _learning(rated: ObserverRatings) -> Learning:
    """With repeats: the first training's stages, and whether any was still improving."""
    last_stages = [record["stages"][-1] for record in rated.training]
    judged = [last["fall"] > CLEAR * last["fall_se"] for last in last_stages if last["fall_se"]]
    recorded = (rated.training[0][key] for key in ("stages", "kept", "stopped_because"))
    return Learning(any(judged) if judged else None, *recorded)
