"""The finding of a reader study, in words that can be quoted."""

import dataclasses

from observer_nets import roc
from observer_nets.analysis.readers.findings import ReaderStudyResult
from observer_nets.analysis.readers.joining import PANEL
from observer_nets.analysis.readers.summary import interval, non_inferiority
from observer_nets.analysis.settings import EvaluationSettings


def reader_conclusion(
    study: roc.ReaderStudy, found: ReaderStudyResult, settings: EvaluationSettings
) -> str:
    """It is two-sided, and corrected for the number of pairs of modalities."""
    who = {0: "these algorithms", 1: "this reader"}.get(found.readers, "these readers")
    these = f"For {who} only"
    scope = {
        ("readers", "cases"): "For readers and cases in general",
        ("readers",): "For readers in general, on these cases only",
        ("cases",): f"{these}, and cases in general" if found.readers else "For cases in general",
        (): f"{these}, on these cases only",
    }[(*found.random,)]
    if not (pairs := study.pairs):
        ((name, mean),) = found.modalities.items()
        return f"{scope}, the {found.title}{f' of {_named(name)}' * (name != PANEL)} is {mean}."
    level = 1 - (1 - settings.level) / len(pairs)
    strict = dataclasses.replace(
        settings, level=level, alternative="two-sided", interval="adjusted"
    )
    claims = []
    for pair in pairs:
        a, b = sorted(pair, key=lambda name: -study.figure.better * found.modalities[name].value)
        gap = interval(study, study.difference(a, b), strict)
        holds = gap.ci[0] > 0 or gap.ci[1] < 0
        verdict = "is better than" if holds else "is not shown to differ from"
        size = f"the difference in {found.title} is {gap:+z.4f}"
        claims.append((gap.p, holds, f"{_named(a)} {verdict} {_named(b)}: {size}"))
    claims.sort()
    said = [text for _, holds, text in claims if holds] or [claims[0][2]]
    sentences = [f"{scope}, {'; '.join(said)}."]
    if len(said) < len(claims):
        sentences.append("No other pair is shown to differ.")
    for each in non_inferiority(study, found.algorithms, strict):
        sentences.append(
            f"With a margin of {each.margin:g}, {_named(each.new)} is "
            f"{'' if each.shown else 'not shown to be '}non-inferior to {_named(each.reference)}."
        )
    corrected = f", which allows for {len(pairs)} comparisons" * (len(pairs) > 1)
    sentences.append(f"The confidence level is {100 * level:.4g}%, two-sided{corrected}.")
    if settings.alternative != "two-sided":
        sentences.append("The one-sided tests that were asked for are in the table of differences.")
    return " ".join(sentences)


def _named(modality: str) -> str:
    if modality == PANEL:
        return "the average reader"
    return f"modality {modality}" if modality.isdigit() or len(modality) == 1 else modality
