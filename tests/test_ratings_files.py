import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import openpyxl
import polars as pl
import pytest
from workspace import ROOT, contents

CLEAN = """\
case,truth,rating,location,observer
a1,0,0.5,2,Zoë
a2,0,1.25,1,Zoë
a3,0,-3,1,Zoë
b1,1,1.25,1,Zoë
b2,2,7.5,1,Zoë
b3,2,12,2,Zoë
a1,0,2,2,Max
a2,0,1,1,Max
a3,0,3,1,Max
b1,1,2.5,1,Max
b2,2,4,2,Max
b3,2,0.1,2,Max
"""
HEADER, *ROWS = CLEAN.splitlines(keepends=True)


def results(figures, data, *options, name="table.csv"):
    Path(name).write_bytes(data if isinstance(data, bytes) else data.encode())
    return figures(name, *options)


def test_the_figures_of_a_table_worked_by_hand(figures):
    summary = results(figures, CLEAN)
    first, second = summary["runs"][0]["observers"].values()
    assert [first[f]["value"] for f in ("auc", "alroc", "pcl")] == pytest.approx(
        [8.5 / 9, 5.5 / 9, 2 / 3]
    )
    assert second["alroc"]["value"] == pytest.approx(5 / 9)
    (gap,) = summary["differences"]
    assert (gap["a"], gap["b"], gap["paired"]) == ("table/Zoë", "table/Max", True)


@pytest.mark.parametrize(
    "data",
    [
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t").encode("utf-16"),
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace(",", " , "),
        re.sub(r"(\d+)\.(\d+)", r'"\1,\2"', CLEAN),
        HEADER.upper() + "".join(ROWS).replace("b1,1,2.5,1,Max", "B1,1.0,2.5,1,MAX"),
        "Ratings of each case, by reader\n\n" + CLEAN.replace("\nb", "\n\n,,,,\nb") + "\n\n",
        HEADER + "".join(ROWS[:6] + ROWS[:5:-1]),
        CLEAN.replace("\n", ",\n").replace("a1,0,2,2", "a1,0,2,"),
        "weight," + CLEAN.replace("\n", "\n70,")[:-3],
    ],
)  # fmt: skip
def test_a_table_as_people_save_it_gives_the_same_figures(figures, data):
    assert results(figures, data) == results(figures, CLEAN)


def test_a_workbook_gives_the_same_figures(figures, command):
    book = openpyxl.Workbook()
    book.active.append(["Notes"])
    sheet = book.create_sheet("Data")
    for row in (["A title"], [], HEADER.strip().split(",")):
        sheet.append(row)
    for case, *numbers, name in (row.strip().split(",") for row in ROWS):
        sheet.append([case, *map(float, numbers), name])
    book.save("table.xlsx")
    assert figures("table.xlsx") == results(figures, CLEAN)

    book.copy_worksheet(sheet)["C5"] = "high"
    book.save("table.xlsx")
    assert "--sheet" in command("evaluate", "table.xlsx")[2]
    assert "row 5" in command("evaluate", "table.xlsx", "--sheet", "Data Copy")[2]


@pytest.mark.parametrize(
    ("data", "named"),
    [
        ("", "no header"),
        (HEADER, "no rows"),
        (CLEAN.replace("truth", "label"), "row 1: the header has no `truth`"),
        (CLEAN.replace("location", "Rating"), "row 1: two columns"),
        ("Title\n\n" + CLEAN.replace("7.5", "high"), "row 8: `rating` is 'high'"),
        (CLEAN.replace("\nb2,2,7.5", "\n\nb2,2,NaN"), "row 7: `rating` is 'NaN'"),
        (CLEAN.replace("7.5", ""), "row 6: `rating` is empty"),
        (CLEAN.replace("7.5", "7,5"), "row 6: it has more cells"),
        (CLEAN.replace("7.5", '"7,500"'), "row 6: the comma"),
        (CLEAN.replace("b2,2,7.5,1", "b2,2,7.5,"), "row 6: `location` is empty"),
        (CLEAN.replace("b1,1,1.25", "b1,-1,1.25"), "row 5: `truth`"),
        (CLEAN + ROWS[1], "row 14: case 'a2' is repeated from row 3"),
        (CLEAN.replace("b1,1,2.5", "b1,0,2.5"), "row 11: case 'b1' has truth 0 here"),
        (HEADER + "".join(ROWS[:3]), "rows 2 to 4"),
        (CLEAN + "Total,,33\n", "row 14"),
        (CLEAN.replace("7.5", '"7.5'), "table.csv"),
        ("\0\1\2\xff" * 50, "table.csv"),
    ],
)
def test_a_bad_table_gets_a_message_that_names_the_row(command, data, named):
    Path("table.csv").write_text(data, encoding="utf-8")
    before = contents(".")
    status, output, message = command("evaluate", "table.csv")
    assert (status, output) == (2, "") and named in message
    assert contents(".") == before


def test_only_the_same_cases_are_paired(figures, command):
    disjoint = HEADER + "".join(ROWS[:6] + [f"other {row}" for row in ROWS[6:]])
    assert not results(figures, disjoint)["differences"][0]["paired"]
    Path("other.csv").write_text(CLEAN.replace("12", "inf"), encoding="utf-8")
    assert not results(figures, CLEAN, "other.csv")["differences"][-1]["paired"]
    assert results(figures, CLEAN, "other.csv", "--paired")["differences"][-1]["paired"]
    for data, named in (
        (disjoint, "do not hold the same"),
        (CLEAN.replace("b1,1", "b1,2"), "different truths"),
    ):
        Path("other.csv").write_text(data, encoding="utf-8")
        assert named in command("evaluate", "table.csv", "other.csv", "--paired")[2]


def readings(shift, name, seed):
    """Of a hundred cases, by a reader who sees nearly the same noise as the others."""
    noise = np.random.default_rng(0).normal(size=100)
    noise += 0.2 * np.random.default_rng(seed).normal(size=100)
    return [f"{case},{case % 2},{x + shift * (case % 2)},{name}\n" for case, x in enumerate(noise)]


@pytest.mark.parametrize("last", ["", "99,1,,x\n", "99,1,NA,x\n", "extra,1,0.7,x\n"])
def test_a_missing_read_does_not_undo_a_pairing(figures, last):
    header, a, b = "case,truth,rating,observer\n", readings(1.4, "x", 1), readings(1, "x", 2)
    Path("a.csv").write_text(header + "".join(a))
    (whole,) = results(figures, header + "".join(b), "a.csv", "--paired")["differences"]
    rest = "".join(b[:-1]) + last
    between = results(figures, header + rest, "a.csv", "--paired")
    within = results(figures, header + rest + "".join(a).replace(",x", ",y"))
    for summary in (between, within):
        (gap,) = summary["differences"]
        assert gap["paired"] and gap["auc"]["p"] < 0.01
        assert gap["auc"]["se"] == pytest.approx(whole["auc"]["se"], rel=0.2)
        assert ("left out: 1 of" in str(summary["runs"][0].get("notes"))) == last.startswith("99")


def with_column(name, value, header="case,truth,rating,observer"):
    rows = (f"{row.strip()},{value(case)}\n" for case, row in enumerate(readings(1, "x", 1)))
    return f"{header},{name}\n" + "".join(rows)


@pytest.mark.parametrize(
    ("name", "value", "remedy"),
    [
        ("system", lambda case: case // 50, "`observer`"),
        ("Dose Level", lambda case: "ab"[case // 50], "`observer`"),
        ("reading_session", lambda case: case // 25, "`observer`"),
        ("patient", lambda case: case // 4, "`case_group`"),
        ("Subject No", lambda case: min(case, 97), "`case_group`"),
    ],
)
def test_a_column_that_would_change_the_answer_is_refused(command, name, value, remedy):
    Path("table.csv").write_text(with_column(name, value))
    status, _, message = command("evaluate", "table.csv")
    assert status == 2 and remedy in message and name.lower().replace(" ", "_") in message


@pytest.mark.parametrize(
    ("name", "value"),
    [("patient", str), ("dose", str), ("group", lambda case: case % 2), ("age", lambda x: x // 9)],
)
def test_any_other_column_is_named_in_a_note(figures, name, value):
    (run,) = results(figures, with_column(name, value))["runs"]
    (plain,) = results(figures, with_column("treatment", lambda case: "one"))["runs"]
    assert run.pop("notes") == [f"These columns were not used: {name}."] and run == plain


@pytest.mark.parametrize(
    ("truths", "ratings", "locations", "named"),
    [
        ([0, 0, 1, 1, 1], None, [2, 1, 1, 4, 3], "row 5: `location` is 4, but `truth`"),
        ([0, 0, 1, 2, 3], None, [1, 0, 0, 1, 2], "counted from 0"),
        ([0, 0, *[2, 3] * 8], None, [0, 0, *[1, 2] * 8], "counted from 0"),
        ([0, 0, 1, 1, 99], None, None, "row 6: `truth` is 99"),
        ([0, 0, 1, 2, 9], None, [1, 1, 1, 2, 3], "row 6: `truth` is 9"),
        ([0, 0, 1, 1, 1], [1, 99, 2, 4, 5], None, "row 3: `rating` is 99"),
        ([0, 0, 1, 2, 3], None, [0, 0, 0, 2, 3], None),  # 0 for no choice
        ([0, 0, 3, 17, 40], None, [8, 5, 3, 17, 2], None),  # a few of many locations
        ([0, 0, 1, 1, 1], [1, 40, 99, 70, 5], [0, 2, 1, 0, 2], None),
    ],
)
def test_a_code_is_not_read_as_a_number(command, truths, ratings, locations, named):
    columns = {"truth": truths, "rating": ratings or range(len(truths)), "location": locations}
    given = {name: values for name, values in columns.items() if values}
    pl.DataFrame(given).with_row_index("case").write_csv("table.csv")
    status, _, message = command("evaluate", "table.csv", "--no-report")
    assert status == (2 if named else 0) and (named or "") in message


@pytest.mark.parametrize(
    "options", [[], ["--priors", "4,3,2,1", "--tolerance", 9]], ids=["plain", "priors"]
)
def test_exported_ratings_read_back_to_the_same_figures(figures, options):
    scored = figures("runs/mine", "--cases", 200, "--fpf", 0.3, *options)
    before = contents("runs")
    read = figures("runs/mine/ratings.csv", "--fpf", 0.3)
    assert contents("runs") == before
    for name, results in read["runs"][0]["observers"].items():
        assert {"alroc", "auc", "pcl", "partial_auc"} <= set(results)
        assert results.items() <= scored["runs"][0]["observers"][name].items()
    assert [d["alroc"] for d in read["differences"]] == [d["alroc"] for d in scored["differences"]]


def test_a_table_is_evaluated_without_torch(tmp_path):
    (tmp_path / "table.csv").write_text(CLEAN, encoding="utf-8")
    script = (
        f"import sys; sys.path.insert(0, {str(ROOT)!r}); from observer_nets.cli import main;"
        "status = main(['evaluate', 'table.csv', '--fit', 'proper-binormal']);"
        "sys.exit(status or 'torch' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    assert len(list(tmp_path.glob("reports/*/report.html"))) == 1
