"""A summary as sections of text and tables, which the terminal and the page both show."""

from collections.abc import Iterator
from typing import NamedTuple

from observer_nets.analysis.conclusion import Plain, at_the_same_points, interval, sweeps_of
from observer_nets.report import remarks

FIGURES = {"alroc": "ALROC", "auc": "AUC", "pcl": "PCL"}
AT_FPF = {
    "partial_alroc": "partial ALROC",
    "pcl_at_fpf": "PCL at FPF",
    "partial_auc": "partial AUC",
    "sensitivity": "sensitivity",
}
MOST_CLASSES_SHOWN = 26


class Table(NamedTuple):
    caption: str
    header: list[str]
    rows: list[list[str]]

    @classmethod
    def of(cls, caption: str, records: list[dict[str, str]]) -> "Table":
        """With the columns in which any record has something."""
        header = list(dict.fromkeys(key for each in records for key in each if each[key]))
        return cls(caption, header, [[each.get(key, "") for key in header] for each in records])


class Section(NamedTuple):
    key: str
    title: str
    tables: list[Table]
    remarks: list[str]


def sections(summary: Plain) -> list[Section]:
    everything = (
        Section("figures", "Figures of merit", [*_figures(summary)], [*remarks.on_cases(summary)]),
        Section(
            "differences",
            "Differences",
            [_differences(summary)],
            [*remarks.on_differences(summary)],
        ),
        Section(
            "closeness",
            "How close to ideal?",
            [*_closeness(summary)],
            [*remarks.on_closeness(summary)],
        ),
        Section("decisions", "Maximum a posteriori decisions", [*_confusions(summary)], []),
    )
    trimmed = (each._replace(tables=[t for t in each.tables if t.rows]) for each in everything)
    return [section for section in trimmed if section.tables or section.remarks]


def shown_differences(summary: Plain) -> list[Plain]:
    """All of them; but in a sweep those of neighbours, and between sweeps those at each point."""
    place = {run["name"]: index for index, run in enumerate(summary["runs"])}
    if not (sweeps := sweeps_of(summary)):
        return summary["differences"]
    if len(sweeps) > 1:
        return at_the_same_points(summary)
    return [d for d in summary["differences"] if place[d["runs"][1]] - place[d["runs"][0]] == 1]


def pair_label(difference: Plain, several_runs: bool) -> str:
    (first, second), (a, b) = difference["runs"], difference["observers"]
    if first != second:
        return f"{a}: {first} - {second}"
    return f"{first}: {a} - {b}" if several_runs else f"{a} - {b}"


def _observers(summary: Plain) -> Iterator[tuple[dict[str, str], Plain]]:
    """Each observer's results, with the cells that say whose they are."""
    for run in summary["runs"]:
        for name, results in run["observers"].items():
            system = run["name"] if len(summary["runs"]) > 1 else ""
            yield {"system": system, "observer": name}, results


def _figures(summary: Plain) -> Iterator[Table]:
    usual, exact, at_fpf, fits, plans = [], [], [], [], []
    for whose, results in _observers(summary):
        cells = {title: interval(results.get(figure)) for figure, title in FIGURES.items()}
        cells["d_A"] = interval(results["d_a"], ".2f")
        # With several locations the prediction is for each alone, and not for the AUC shown here.
        if "predicted_auc" in results and "alroc" not in results:
            cells["predicted AUC"] = f"{results['predicted_auc'][0]:.3f}"
            cells["J"] = f"{results['j'][0]:.5g}"
        usual.append(whose | cells)
        if "bias_corrected" in results:
            forms = {"bias_corrected": "bias-corrected", "known_signal": "known signal"}
            cells = {forms[f]: interval(results[f]["auc"]) for f in forms if f in results}
            published = f"{results['bias_corrected']['iqmodelo_auc']:.3f}"
            exact.append(whose | cells | {"as in IQmodelo (runs high)": published})
        if "fpf" in summary:
            at_fpf.append(whose | {t: interval(results.get(f), ".4f") for f, t in AT_FPF.items()})
        if (fit := results.get("proper_binormal")) and fit["auc"]:
            fits.append(whose | {t: f"{fit[t.lower()]:.4f}" for t in ("c", "d_a", "AUC")})
        if "precision" in summary:
            plans.append(whose | {t: _needed(results.get(f, {})) for f, t in FIGURES.items()})
    yield Table.of("", usual)
    yield Table.of("AUC of the CHO with endless training, if its outputs are Gaussian", exact)
    yield Table.of(f"At a false-positive fraction of {summary.get('fpf')}", at_fpf)
    yield Table.of("Proper binormal fit", fits)
    yield Table.of(f"Cases needed in all for ±{summary.get('precision')}", plans)


def _differences(summary: Plain) -> Table:
    records = []
    for difference in shown_differences(summary):
        first = {
            "difference": pair_label(difference, len(summary["runs"]) > 1),
            "cases": "paired" if difference["paired"] else "unpaired",
        }
        for figure, title in (FIGURES | AT_FPF).items():
            if gap := difference.get(figure):
                p = "<0.0001" if gap["p"] < 1e-4 else f"{gap['p']:.2g}"
                cells = {"figure": title, "value": interval(gap, "+z.4f"), "p": p}
                records.append(first | cells | {"cases needed": _needed(gap)})
                first = {}
    return Table.of("", records)


def _needed(result: Plain) -> str:
    if "cases_needed" not in result:
        return ""
    return f"{result['cases_needed']:,}" if result["cases_needed"] else "not known"


def _closeness(summary: Plain) -> Iterator[Table]:
    gaps, posteriors = [], []
    for whose, results in _observers(summary):
        if gap := results.get("to_ideal"):
            titles = {"alroc": "ALROC", "auc": "AUC", "cross_entropy": "cross-entropy"}
            cells = {title: interval(gap.get(figure), "+z.4f") for figure, title in titles.items()}
            gaps.append(whose | cells | {"efficiency": interval(gap["efficiency"], ".2f")})
        if calibration := results.get("calibration"):
            cells = {
                "cross-entropy": interval(results["cross_entropy"], ".4g"),
                "overconfidence": interval(calibration["overconfidence"], "+z.3f"),
                "calibration error": f"{calibration['error']:.3f}",
            }
            posteriors.append(whose | cells)
    yield Table.of("Paired gaps to the ideal observer, and the efficiency (d_A / ideal d_A)²", gaps)
    yield Table.of("Posteriors. Calibrated ones have an overconfidence of zero", posteriors)
    for whose, results in _observers(summary) if len(summary["runs"]) == 1 else ():
        stages = [
            {
                "stage": stage["name"],
                "images seen": f"{stage['images_seen']:,}",
                "cross-entropy": f"{stage['cross_entropy']:.4f}",
                "fall": f"{stage['fall']:+z.4f} ± {stage['fall_se']:.4f}"
                if stage["fall_se"]
                else "",
            }
            for stage in results.get("learning", {}).get("stages", [])
        ]
        yield Table.of(f"The depth search of {whose['observer']}, on validation images", stages)


def _confusions(summary: Plain) -> Iterator[Table]:
    for whose, results in _observers(summary):
        if (decided := results.get("map")) and len(decided["confusion"]) <= MOST_CLASSES_SHOWN:
            classes = ["none", *map(str, range(1, len(decided["confusion"])))]
            name = " ".join(whose.values()).strip()
            rows = zip(classes, decided["confusion"], strict=True)
            yield Table(
                f"{name}: correct with probability {decided['accuracy']:.3f}",
                ["truth \\ decision", *classes],
                [[label, *map(str, counts)] for label, counts in rows],
            )
