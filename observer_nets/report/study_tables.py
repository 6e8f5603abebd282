"""The sections of a phantom study: its regions, the dose, and the Fourier route."""

import math
from collections.abc import Iterator

from observer_nets.analysis.conclusion import first_judge
from observer_nets.analysis.design import Design
from observer_nets.analysis.dose_claim import leading, percent
from observer_nets.analysis.findings import THRESHOLD, DoseSaving, Findings, RunResult
from observer_nets.report.section import Section, Table


def regions(findings: Findings) -> Section:
    records = {
        repr((run.region, run.signal)): {
            "region": str(at.number),
            **({} if at.slice is None else {"slice": f"{at.slice:g}"}),
            "row": f"{at.row:g}",
            "column": f"{at.column:g}",
            "side": str(at.size),
            **_size_and_contrast(run),
        }
        for run in findings.runs
        if (at := run.region)
    }
    table = Table.of("In pixels, counted from 0, unless mm are named", [*records.values()])
    return Section("regions", "Regions", [table], [*(findings.notes or ())])


def _size_and_contrast(run: RunResult) -> dict[str, str]:
    signal = run.signal
    numbers = (signal.diameter, signal.diameter_mm, signal.contrast) if signal else ()
    titles = ("diameter", "diameter (mm)", "contrast")
    return {title: f"{x:.3g}" for title, x in zip(titles, numbers, strict=False) if x}


def dose(findings: Findings) -> Section:
    judge, each = first_judge(findings), findings.dose_saving_by_insert or []
    overall, curves = findings.dose_saving or [], findings.dose_curves or []
    savings = leading(sorted(overall + each, key=lambda x: x.observer != judge))
    caption = "The dose that the first system saves at equal detectability"
    tables = [
        Table.of(caption, [_saving(x) for x in savings if not x.insert]),
        Table.of("The saving for each insert", [_saving(x) for x in savings if x.insert], True),
    ]
    mean = ", averaged over the inserts" if any(x.insert for x in curves) else ""
    for caption, folded in ((f"d′ at each dose{mean}", False), ("d′ of each insert", True)):
        records = [
            {"system": x.system, "insert": x.insert or "", "observer": x.observer}
            | {f"{x.setting} {at:g}": f"{d:z.2f}" for at, d in zip(x.doses, x.d_prime, strict=True)}
            for x in curves
            if bool(x.insert) == folded
        ]
        tables.append(Table.of(caption, records, folded))
    if has_contrast_detail(findings):
        records = [
            {"system": run.name}
            | _size_and_contrast(run)
            | {k: f"{x:.3g}" for k, own in run.observers.items() if (x := own.threshold_contrast)}
            for run in findings.runs
        ]
        tables.append(Table.of(f"The contrast at which d′ would be {THRESHOLD:g}", records, True))
    said = [*dict.fromkeys(_on_savings(savings))]
    return Section("dose", "Dose and contrast", tables, said)


def has_contrast_detail(findings: Findings) -> bool:
    """Whether one study has signals of several sizes, each with a contrast."""
    known = (x for x in findings.runs if any(y.threshold_contrast for y in x.observers.values()))
    sizes = {run.signal.diameter for run in known if run.signal}
    return len(sizes) > 1 and bool(Design(findings.runs).inserts)


def _saving(x: DoseSaving) -> dict[str, str]:
    value, low, high = (percent(y).replace("−", "-") for y in (x.value or 0, *x.ci))
    flags = {"interval extrapolated": x.extrapolated, "changes with the dose": x.varies_with_dose}
    return {
        "system": x.a,
        "against": x.b,
        "insert": x.insert or "",
        "observer": x.observer,
        "saving": f"{'–' if x.value is None else value} [{low}, {high}]",
        "at d′": f"{x.d_prime:.2f}" if x.d_prime else "",
        "doses": " against ".join(f"{each:.3g}" for each in x.doses or ()),
        "note": x.note or "; ".join(text for text, applies in flags.items() if applies),
    }


def _on_savings(savings: list[DoseSaving]) -> Iterator[str]:
    if savings:
        yield (
            "A saving is 1 − (the first system's dose) / (the other's) at one d′, on curves fitted "
            "through the doses. Its interval covers the cases and the fit."
        )
    if any(x.ci[1] == 1 or math.isinf(x.ci[0]) for x in savings):
        yield "An end at 100% or −∞ is open: these scans set no limit on that side."


def fourier(findings: Findings) -> Section:
    found = [(run, run.fourier) for run in findings.runs if run.fourier]
    records = []
    for run, x in found:
        npw, unit = run.observers.get("npw"), f"(cycles/{x.length_unit})"
        records.append(
            {
                "system": run.name * (len(findings.runs) > 1),
                "noise": f"{x.noise:.3g}",
                f"mean NPS frequency {unit}": f"{x.mean_frequency:.3f}",
                f"TTF f50 {unit}": f"{x.f50:.3f}" if x.f50 else "",
                "contrast": f"{x.contrast:.3g}" if x.contrast else "",
                "Fourier d′": f"{x.d_prime:.2f}" if x.d_prime else "",
                "npw d′": f"{npw.d_prime:z.2f}" if npw and npw.d_prime else "",
                "agree": {True: "yes", False: "NO", None: ""}[x.agrees_with_npw],
            }
        )
    said, tested = [], [x.agrees_with_npw for _, x in found if x.agrees_with_npw is not None]
    if apart := [run.name for run, x in found if x.agrees_with_npw is False]:
        said.append(
            f"The Fourier d′ disagrees with the NPW observer's on {', '.join(apart)}. It assumes a "
            "linear system with the same noise throughout, which a denoiser or an iterative "
            "reconstruction need not be. Trust the observers, who read the images."
        )
    elif tested:
        said.append(
            "The Fourier d′ is not shown to differ from the NPW observer's, as for a linear system."
        )
    if faint := sum(not x.ttf for _, x in found):
        said.append(
            f"In {faint} of {len(found)} regions, the scan's inserts are too faint for a TTF."
        )
    table = Table.of("NPS, TTF and the d′ that they predict", records, len(found) > 6)
    return Section("fourier", "The Fourier route", [table], said)
