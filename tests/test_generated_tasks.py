"""An ordinary task file runs; any other either runs, or exits 2 with a message."""

import json
import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, Phase, assume, given, settings
from hypothesis import strategies as st
from workspace import QUICK

EXAMPLES = int(os.environ.get("OBSERVER_NETS_EXAMPLES", 16))
NONSENSE = [None, True, "", "many", [], [[1]], {}, {"kind": 3}, -1, 1e300, 10**30]


def section(kind, **values):
    return st.fixed_dictionaries({"kind": st.just(kind), **values})


def tasks(mostly):
    """`mostly` chooses among a setting's usual and extreme values."""
    amount = mostly([0.5, 3, 40], [0, -2, 1e-11, 1e4, 1e11])
    positive = mostly([0.5, 3, 40], [1e-11, 1e-3, 1e4, 1e11])
    length = mostly([1, 2.5], [0.002, 0.3, 40, 9e4])
    count = mostly([2, 6], [1e-9, 0.01, 300])
    return st.fixed_dictionaries(
        {
            "size": st.lists(mostly([9, 16, 21], [1, 2, 3]), min_size=2, max_size=2),
            "imaging": st.fixed_dictionaries(
                {"height": mostly([1, 30], [1e-9, 1e9]), "width": mostly([0, 1.5], [1e-4, 40, 9e4])}
            ),
            "background": st.one_of(
                section("none"),
                section("known", level=amount),
                section("lumpy", lumps=count, amplitude=amount, width=length),
                section("clb", clusters=count, blobs=st.just(3), spread=length, amplitude=amount),
                section(
                    "texture", mean=amount, sd=positive, correlation=mostly([0.4], [0.002, 40])
                ),
            ),
            "signal": st.one_of(
                section("gaussian", amplitude=amount, width=length),
                section("speckle", amplitude=amount, width=length, correlation=length),
                section("elliptical", amplitude=amount, shapes=st.just([{"widths": [1, 40]}])),
            ),
            "locations": st.sampled_from([[[0, 0]], [[0, 0], [0, 1.2]], [[4, 5], [8, 2], [2, 2]]]),
            "noise": st.one_of(
                section("none"),
                section("poisson"),
                *(
                    section(kind, sd=positive)
                    for kind in ("gaussian", "laplacian", "poisson-gaussian")
                ),
                section(
                    "spectrum", sd=positive, frequencies=st.just([0, 0.5]), powers=st.just([0, 1])
                ),
            ),
        }
    )


TASKS = tasks(lambda usual, extreme: st.sampled_from(usual * 3 + extreme))
QUICK_PROPERTY = settings(
    max_examples=EXAMPLES, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck)
)


def check(command, task, observers):
    Path("task.yaml").write_text(json.dumps(task))
    options = ["--task", "task.yaml", *QUICK, "--observers", observers, "--overwrite"]
    status, _, message = command("train", *options, "--out", "generated")
    if not status:
        options = ["--cases", 24, "--json", "--no-report"]
        status, output, message = command("evaluate", "generated", *options)
    if status:
        assert status == 2 and message.splitlines()[-1].startswith("error: ")
        return message
    results = json.loads(output, parse_constant=pytest.fail)["runs"][0]["observers"]
    assert set(results) == set(observers.split(","))
    for result in results.values():
        assert 0 <= result["auc"]["ci"][0] <= result["auc"]["value"] <= result["auc"]["ci"][1] <= 1


@settings(QUICK_PROPERTY, max_examples=EXAMPLES // 3, phases=[Phase.generate])
@given(tasks(lambda usual, extreme: st.sampled_from(usual)))
def test_ordinary_values_are_never_refused(command, task):
    assume("poisson" not in task["noise"]["kind"] or task["signal"]["kind"] != "speckle")
    assume("poisson" not in task["noise"]["kind"] or task["background"]["kind"] != "texture")
    assert check(command, task, "ho,jcqo,cnn,cho-lg,npwe") is None


@QUICK_PROPERTY
@given(TASKS)
def test_extreme_values(command, task):
    check(command, task, "ho,jcqo,cnn,cho-lg,npwe")


@QUICK_PROPERTY
@given(TASKS, st.data())
def test_values_of_the_wrong_kind(command, task, data):
    task["cnn"] = {"width": 8, "max_depth": 2}
    holder, key = task, data.draw(st.sampled_from(sorted(task)))
    if isinstance(task[key], dict) and data.draw(st.booleans()):
        holder, key = task[key], data.draw(st.sampled_from(sorted(task[key])))
    holder[key] = data.draw(st.sampled_from(NONSENSE))
    message = check(command, task, "ho")
    assert "Input should" not in (message or "")
    assert message or holder[key] not in (True, "many", "", 1e300)
