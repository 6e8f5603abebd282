"""The sentence that people quote."""

import itertools
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from observer_nets import roc
from observer_nets.analysis.findings import Convergence
from observer_nets.analysis.settings import EvaluationSettings
from observer_nets.analysis.system import ObserverRatings, System
from observer_nets.report.result import Result

TRUTH = np.arange(600) % 2
NOISE, SEARCH = np.random.default_rng(0).normal(size=(2, 600))
STAGE = {"name": "only", "fall": None, "fall_se": None}
LEARNED = {"stages": [STAGE], "kept": "only", "stopped_because": "budget"}


def rated(shift, found=None, **more):
    """On the cases that all share. `found` raises the chance of localizing."""
    location = None if found is None else -found < SEARCH
    return ObserverRatings(
        "", [roc.Ratings.of(TRUTH, NOISE + shift * TRUTH, location)], 0, 0, **more
    )


def system(name, at=None, localizes=False, **observers):
    made = {k: x if isinstance(x, ObserverRatings) else rated(x) for k, x in observers.items()}
    if at is None:
        return System(name, made, localizes)
    return System(f"{name}/width={at}", made, localizes, place={"system": name, "width": at})


def concluded(*systems, **options):
    """The conclusion, which must be the same in every order."""
    flipped = [replace(x, observers=dict(reversed(x.observers.items()))) for x in systems]
    settings = EvaluationSettings(**options)
    orders = itertools.product((list(systems), flipped), (1, -1))
    (only,) = {Result(each[::step], settings).conclusion for each, step in orders}
    return only


def test_it_names_the_systems_the_figure_and_the_difference():
    systems = [system("new", ho=1.5), system("old", ho=1.0)]
    gap = Result(systems, EvaluationSettings()).differences[0].auc
    text = concluded(*systems)
    assert text.startswith("Judged by ho, new has the highest AUC") and "level is 95%." in text
    assert f"significantly better than old: new leads old in AUC by {gap:.4f}" in text
    assert concluded(*systems, alternative="less") == text[:-1] + ", two-sided unlike the tables."


def test_ties_do_not_depend_on_order():
    assert "do not show it" in concluded(system("a", x=1, y=1), system("b", x=1, y=1))


def test_readers_who_disagree_give_no_winner_in_any_order_of_rows(figures):
    texts = set()
    for order in (("ann", "bob"), ("bob", "ann")):
        for name, shifts in (("old", {"ann": 1, "bob": 2}), ("new", {"ann": 2, "bob": 1.2})):
            rows = (
                f"{case},{truth},{NOISE[case] + shifts[reader] * truth},{reader}\n"
                for reader in order
                for case, truth in enumerate(TRUTH)
            )
            Path(f"{name}.csv").write_text("case,truth,rating,observer\n" + "".join(rows))
        texts.add(figures("old.csv", "new.csv", "--paired")["conclusion"])
    (text,) = texts
    assert "observers disagree, so there is no winner" in text and "significantly" not in text
    assert "by ann, new leads old" in text and "by bob, old leads new" in text


def test_an_observer_that_another_beats_is_not_the_judge():
    text = concluded(system("a", jcqo=1, ho=1.5), system("b", jcqo=1, ho=1.2))
    assert text.startswith("Judged by ho, a has") and "corrected for 2 comparisons" in text
    assert "not ranked" in concluded(system("a", cnn=2, ho=1.5), system("b", ho=1.2))
    text = concluded(system("a", x=2, y=1.7, z=0.5), system("b", x=1, y=1.3, z=0.5))
    assert text.startswith("Judged by x and y, a has") and "by y, a leads b" in text


def test_a_claim_picked_from_many_is_corrected():
    generator, trials, called = np.random.default_rng(1), 60, 0
    for _ in range(trials):
        ratings = (
            roc.Ratings.of(TRUTH[:80], x + 1.5 * TRUTH[:80]) for x in generator.normal(size=(8, 80))
        )
        made = [ObserverRatings("", [x], 0, origin) for origin, x in enumerate(ratings)]
        systems = [system("ab"[n % 2], n // 2, ho=x) for n, x in enumerate(made)]
        text = Result(systems, EvaluationSettings(level=0.9)).conclusion
        called += "significantly better" in text
    assert called / trials < 0.1 + 2.5 * (0.09 / trials) ** 0.5

    systems = [system(name, ho=shift) for name, shift in (("a", 1.5), ("b", 1.2), ("c", 1))]
    gap = Result(systems, EvaluationSettings(level=1 - 0.05 / 3)).differences[0].auc
    assert f"{gap:.4f}. The confidence level is 98.33%, corrected for 3" in concluded(*systems)


@pytest.mark.parametrize("layout", ["two runs", "one sweep", "two sweeps"])
def test_runs_and_sweeps_share_their_cautions(layout):
    places = {
        "two runs": [("a", None), ("b", None)],
        "one sweep": [("a", 1), ("a", 2)],
        "two sweeps": [("a", 1), ("b", 1), ("a", 2), ("b", 2)],
    }[layout]
    stuck = Convergence(300, 600, 0.1, converged=False)
    systems = [
        system(
            *place,
            localizes=True,
            ideal=rated(shift, found, convergence=stuck),
            ho=rated(shift, found),
            cnn=rated(shift / 2, found - 0.5, training=[LEARNED]),
        )
        for place, (shift, found) in zip(places, [(1.2, 1.5), (1.6, 0.3)] * 2, strict=False)
    ]
    text = concluded(*systems)
    assert "figures disagree, so there is no winner" in text and "in AUC by" in text
    assert "not converged" in text and "under-trained" in text


def test_sweeps_that_cross_have_no_overall_winner():
    shifts = {("a", 1): 1, ("b", 1): 1.5, ("a", 2): 2, ("b", 2): 1.8, ("a", 3): 2, ("b", 3): 2}
    text = concluded(*(system(*place, ho=shift) for place, shift in shifts.items()))
    assert "a is significantly better in 1, and b is significantly better in 1" in text
    assert "no overall winner" in text and "b/width=1 leads a/width=1" in text


def test_observers_at_chance_are_not_ranked():
    systems = [system("a", ho=0.05), system("b", ho=-0.05)]
    assert Result(systems, EvaluationSettings()).differences[0].auc.p < 0.001
    assert concluded(*systems).startswith("No observer is shown to do better than chance")
    assert "not shown to be better than chance" in concluded(systems[1])

    truth = np.arange(600) % 3
    choices = (np.where(share < SEARCH, 3 - truth, truth) for share in (1.5, 0.7))
    forced = [ObserverRatings("", [roc.Ratings.of(truth, 0 * truth, x)], 0, 0) for x in choices]
    assert "significantly" in concluded(system("s", None, True, a=forced[0], b=forced[1]))


def test_the_remarks_spell_out_the_figures_once():
    text = repr(
        Result([system("s", None, True, a=rated(1, 1), b=rated(2, 1))], EvaluationSettings())
    )
    for term in ("localization ROC", "correct localization", "detectability index"):
        assert text.count(term) == 1


def test_simulated_systems_are_judged_by_the_ideal_observer_where_it_is_exact(command, figures):
    sweep = ["train", "--task", "mine.yaml", "--observers", "ho", "--sweep", "noise.sd=4,8"]
    assert command(*sweep, "--set", "background=none", "--out", "exact")[0] == 0
    assert figures("exact", "--cases", 400)["conclusion"].startswith("Judged by ideal")
    first = min(Path("exact").glob("noise*"))
    for arguments in (["exact", "--observers", "ho"], ["exact", "runs/mine"], [first]):
        assert "ideal" not in figures(*arguments, "--cases", 40)["runs"][0]["observers"]


def test_repeats_claim_only_what_they_cover(command, figures):
    absent, present = np.random.default_rng(2).normal(size=(2, 30, 12, 12))
    present[:, 5:8, 5:8] += 1
    np.save("absent.npy", absent)
    np.save("present.npy", present)
    files = ["--absent", "absent.npy", "--present", "present.npy", "--axis", 0]
    assert command("train", *files, "--observers", "cho-lg", "--repeats", 2, "--out", "r")[0] == 0
    found = figures("r")["runs"][0]["observers"]["cho-lg"]
    assert found["repeats"] == 1 and "training_sd" not in found["auc"]
    assert "trainings" not in command("evaluate", "r", "--no-report")[1]

    seeds = replace(rated(1), ratings=[rated(x).ratings[0] for x in (1, 1.2)])
    text = repr(Result([system("s", cnn=seeds, ho=1)], EvaluationSettings()))
    assert "Figures of cnn" in text and "not the choice of training images" in text
