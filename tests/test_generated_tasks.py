"""Any task file either runs, or exits 2 with a message."""

import json
import os
from pathlib import Path

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from workspace import QUICK

EXAMPLES = int(os.environ.get("OBSERVER_NETS_EXAMPLES", 30))
NONSENSE = [None, True, "", "many", [], [[1]], {}, {"kind": 3}, -1, 1e300, 10**30]


def mostly(usual, extreme):
    return st.sampled_from(usual * 3 + extreme)


AMOUNT = mostly([0.5, 3, 40], [0, -2, 1e-11, 1e4, 1e11])
POSITIVE = mostly([0.5, 3, 40], [1e-11, 1e-3, 1e4, 1e11])
LENGTH = mostly([1, 2.5], [0.002, 0.3, 40, 9e4])
COUNT = mostly([2, 6], [1e-9, 0.01, 300])


def section(kind, **values):
    return st.fixed_dictionaries({"kind": st.just(kind), **values})


TASKS = st.fixed_dictionaries(
    {
        "size": st.lists(mostly([9, 16, 21], [1, 2, 3]), min_size=2, max_size=2),
        "imaging": st.fixed_dictionaries(
            {"height": mostly([1, 30], [1e-9, 1e9]), "width": mostly([0, 1.5], [1e-4, 40, 9e4])}
        ),
        "background": st.one_of(
            section("none"),
            section("known", level=AMOUNT),
            section("lumpy", lumps=COUNT, amplitude=AMOUNT, width=LENGTH),
            section("clb", clusters=COUNT, blobs=st.just(3), spread=LENGTH, amplitude=AMOUNT),
            section("texture", mean=AMOUNT, sd=POSITIVE, correlation=mostly([0.4], [0.002, 40])),
        ),
        "signal": st.one_of(
            section("gaussian", amplitude=AMOUNT, width=LENGTH),
            section("speckle", amplitude=AMOUNT, width=LENGTH, correlation=LENGTH),
            section("elliptical", amplitude=AMOUNT, shapes=st.just([{"widths": [1, 40]}])),
        ),
        "locations": st.sampled_from([[[0, 0]], [[0, 0], [0, 1.2]], [[4, 5], [8, 2], [2, 2]]]),
        "noise": st.one_of(
            section("none"),
            section("poisson"),
            *(section(kind, sd=POSITIVE) for kind in ("gaussian", "laplacian", "poisson-gaussian")),
            section("spectrum", sd=POSITIVE, frequencies=st.just([0, 0.5]), powers=st.just([0, 1])),
        ),
    }
)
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
    else:
        assert "NaN" not in output and "Infinity" not in output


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
    check(command, task, "ho")
