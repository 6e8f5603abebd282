"""The finding of a dose study, in words that can be quoted."""

import math
from collections.abc import Iterator

from observer_nets.analysis.design import Design
from observer_nets.analysis.findings import DoseSaving, Findings

UNEQUAL = 1.25  # the ratio of two runs' numbers of images from which their training differs
FEW = 1000  # images a class, below which that matters


def leading(savings: list[DoseSaving]) -> list[DoseSaving]:
    """Of the two orders of each pair, the one in which the system with the better start comes
    first. The first observer decides, so that a pair reads the same way throughout."""
    order: dict[frozenset[str], tuple[str, str]] = {}
    for x in sorted(savings, key=lambda x: (x.insert is not None, not _is_ahead(x), x.a)):
        if x.observer == savings[0].observer or frozenset((x.a, x.b)) not in order:
            order.setdefault(frozenset((x.a, x.b)), (x.a, x.b))
    return [x for x in savings if order[frozenset((x.a, x.b))] == (x.a, x.b)]


def percent(share: float) -> str:
    return f"{100 * share:z.0f}%".replace("-inf%", "−∞").replace("-", "−")


def dose_sentences(findings: Findings, design: Design, judge: str) -> Iterator[str]:
    overall = [x for x in findings.dose_saving or () if x.observer == judge]
    level, inserts = f"{100 * findings.settings.level:g}%", len(design.grouped(design.inserts))
    over = f" over {inserts} inserts" * (inserts > 1)
    shown = sorted(leading(overall), key=lambda x: (-x.ci[0], x.a, x.b))
    for saving in shown[:3]:
        yield from _on_saving(saving, str(design.dose), level, over)
        for other in findings.dose_saving or ():
            if (other.a, other.b) == (saving.a, saving.b) and _are_apart(other, saving):
                span = " to ".join(map(percent, other.ci))
                yield f"The observers disagree: by {other.observer}, the saving is {span}."
                break
    if len(shown) > 1:
        yield f"Each interval is for one of {len(shown)} pairs of systems, and is not corrected."
    if shown and design.dose == "noise.sd":
        yield "The dose is taken to go as 1 / noise.sd²."
    counts = [min(run.cases.absent, run.cases.present) for run in findings.runs if run.region]
    if shown and counts and UNEQUAL * min(counts) < max(counts) and min(counts) < FEW:
        yield (
            f"The scans have from {min(counts)} to {max(counts)} images a class, which favours "
            "the larger ones, since observers learn from them."
        )
    curves = [x for x in findings.dose_curves or () if x.observer == judge and not x.insert]
    if len(curves) == 1 and len((curve := curves[0]).doses) > 1:
        ends = (f"{curve.d_prime[n]:.2f} at {curve.setting} {curve.doses[n]:g}" for n in (0, -1))
        yield f"By {judge}, d′{over} goes from {' to '.join(ends)}."


def _on_saving(x: DoseSaving, setting: str, level: str, over: str) -> Iterator[str]:
    low, high = map(percent, x.ci)
    if x.value is None or not x.doses:
        yield f"By {x.observer}, {x.a} and {x.b} give no figure for the dose saving: {x.note}."
        if x.ci[0] > 0:
            yield f"At equal detectability{over}, {x.a} saves at least {low} of the dose."
        return
    yield (
        f"By {x.observer}, {x.a} saves {percent(x.value)} of the dose of {x.b} at equal "
        f"detectability{over} ({level} confidence interval {low} to {high})."
    )
    if x.ci[0] <= 0:
        yield "The interval includes zero, so these cases do not show a saving."
    yield (
        f"That is at d′ = {x.d_prime:.2f}, where {setting} is {x.doses[0]:.3g} against "
        f"{x.doses[1]:.3g}{', and the saving changes with the dose' * x.varies_with_dose}."
    )
    if x.extrapolated:
        yield "The interval reaches beyond the doses that were scanned, and is extrapolated there."


def _is_ahead(x: DoseSaving) -> bool:
    return x.value >= 0 if x.value is not None else x.ci[0] > -math.inf


def _are_apart(a: DoseSaving, b: DoseSaving) -> bool:
    return a.ci[0] > b.ci[1] or b.ci[0] > a.ci[1]
