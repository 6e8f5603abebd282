"""Reader studies as people save them, and what is wrong with some."""

import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import openpyxl
import polars as pl
import pytest
from roe_metz import Model
from workspace import ROOT

import observer_nets as on
from data_gen import InputError
from observer_nets import roc
from observer_nets.analysis.ratings_file import write_ratings
from observer_nets.analysis.system import ObserverRatings, System

TRUTH = "case,lesion,weight\n1,0,0\n2,0,0\n3,0,0\n4,1,1\n5,1,0.7\n5,2,0.3\n6,1,1\n"
MARKS = (
    "reader,modality,case,lesion,rating\nx,CT,1,0,2\nx,CT,4,1,5\nx,CT,5,1,1\nx,CT,5,0,3\n"
    "y,CT,2,0,4\ny,CT,5,2,3\ny,CT,6,1,5\n"
)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def long_table(model=Model(4, 15), seed=0):  # noqa: B008
    return pl.concat(
        pl.DataFrame({"case": x.case + 1, "truth": x.truth, "rating": x.rating.round()}).select(
            pl.lit(f"r{reader}").alias("reader"), pl.lit(modality).alias("modality"), pl.all()
        )
        for (modality, reader), x in model.readings(np.random.default_rng(seed)).items()
    )


def numbers(source, **options):
    study = on.evaluate(source, **options).reader_study
    averages = [*study.modalities.values(), *study.differences]
    return [x for each in averages for x in (each.value, each.se, *each.ci)]


def saved(name, text):
    Path(name).write_text(text, encoding="utf-8")
    return name


def workbook(**sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save("study.xlsx")
    return "study.xlsx"


def jafroc_sheets(table, paradigm=None):
    """A case with a lesion goes in FP if its `location` is 0."""
    hit = pl.col("location" if "location" in table else "truth") > 0
    truth = [[*row, 0] for row in table.select("case", "truth").unique().sort("case").rows()]
    head = ["CaseID", "LesionID", "Weight"]
    if paradigm:
        head += ["ReaderID", "ModalityID", "Paradigm"]
        for row, word in zip(truth, [paradigm, "fctrl", *[None] * len(truth)], strict=False):
            own = table.filter(case=row[0])
            row += [f"({', '.join(own['reader'].unique())})", "a,b", word]
    who, names = ("reader", "modality", "case"), ["Rdr", "Trt", "Patient"]
    return {
        "LL": [[*names, "Les", "Z"], *table.filter(hit).select(*who, "truth", "rating").rows()],
        "truth": [["A title"], head, *truth],
        "NL": [[*names, "Z"], *table.filter(~hit).select(*who, "rating").rows()],
    }


def as_imrmc(table):
    truth = table.select(pl.lit("-1").alias("reader"), "case", modality=pl.lit("0"), rating="truth")
    rows = [truth.unique().sort("case"), table.select(truth.columns)]
    return pl.concat(rows, how="vertical_relaxed")


@pytest.mark.parametrize("model", [Model(4, 15), Model(5, 21, groups=(1, 2))], ids=["all", "split"])
def test_every_layout_gives_the_same_figures(model):
    table = long_table(model)
    wanted = numbers(table)
    renamed = table.sample(fraction=1, shuffle=True, seed=1).with_columns(
        pl.col("reader").replace({"r0": "Zoë", "r3": "007"}),
        pl.format("id{}", "case").alias("case"),
    )
    heads = {"reader": "READER", "modality": "Treatment", "case": "Case ID"}
    rows = as_imrmc(table)
    for source in (
        renamed,
        table.cast({"reader": pl.Categorical, "truth": pl.Boolean, "case": pl.Float32}),
        saved("long.csv", "A title\n\n" + renamed.rename(heads).write_csv(separator=";")),
        saved("a.imrmc", "N0: 1\nBEGIN DATA:\n" + rows.write_csv(include_header=False)),
        saved("b.csv", "BEGIN DATA:;;;\n" + rows.write_csv(include_header=False, separator=";")),
        rows.rename({"reader": "readerID", "modality": "modalityID", "rating": "score"}),
        workbook(**jafroc_sheets(table, "ROC")),
    ):
        assert numbers(source) == pytest.approx(wanted, abs=1e-12)


@pytest.mark.parametrize("paradigm", [None, "LROC"])
def test_a_workbook_of_localization(paradigm):
    table = long_table().with_columns(location=pl.col("truth") * (pl.col("case") % 3 > 0))
    assert numbers(workbook(**jafroc_sheets(table, paradigm))) == pytest.approx(numbers(table))


def test_an_old_workbook_with_gaps_is_ambiguous():
    table = long_table()[1:]
    with pytest.raises(InputError, match="no paradigm"):
        on.evaluate(book := workbook(**jafroc_sheets(table)))
    assert numbers(book, figure="auc") == pytest.approx(numbers(table))


def test_free_response_in_a_workbook_in_tables_and_by_coordinates():
    truth, marks = (pl.read_csv(text.encode()) for text in (TRUTH, MARKS))
    wanted = numbers([marks, truth])
    assert wanted[0] == pytest.approx(
        np.mean([1 + 0.7 * 2 / 3 + 0.3 / 3 + 1 / 3, 1 / 3 + 1.3 / 3 + 1]) / 3
    )
    false = marks.filter(lesion=0).drop("lesion")
    sheets = {"Truth": truth, "FP": false, "TP": marks.filter(pl.col("lesion") > 0)}
    assert numbers(workbook(**{k: [x.columns, *x.rows()] for k, x in sheets.items()})) == wanted
    lesions = truth.filter(pl.col("lesion") > 0).select(
        "case", "weight", x=10 * pl.col("lesion"), y=0
    )
    placed = marks.with_columns(x=10 * pl.col("lesion") + 3, y=4).drop("lesion")
    assert numbers([placed, lesions, truth.select("case")], radius=5) == wanted
    with pytest.raises(InputError, match="no mark"):
        on.evaluate([placed, lesions, truth.select("case")], radius=4.9)


def test_detectors_are_not_a_sample_of_readers():
    marks, truth = marked(MARKS.replace("reader,modality", "observer").replace(",CT", ""))
    study = on.evaluate([marks, truth]).reader_study
    assert study.algorithms == [*study.modalities] == ["x", "y"] and study.random == ["cases"]


def test_readers_of_different_cases_need_their_lists():
    case = pl.int_range(80, eager=True).alias("case")
    truth = pl.DataFrame([case, (case % 2).alias("lesion")])
    marks = truth.with_columns(reader=pl.col("case") // 40, rating=pl.col("lesion") + 1)
    with pytest.raises(InputError, match="different cases"):
        on.evaluate([marks, truth])
    study = on.evaluate([marks, marks.drop("rating")]).reader_study
    assert study.design == "cases nested in readers" and study.modalities["readers"].value == 1


@pytest.mark.parametrize("repeats", [1, 3])
def test_our_exported_ratings_join_the_readers(repeats):
    table, truth = long_table(), np.arange(40) % 2 * (1 + np.arange(40) // 20)
    scores = np.random.default_rng(0).normal(size=(repeats, 40, 2)) + np.eye(3)[truth, 1:]
    ratings = [roc.Ratings.from_scores(each, truth) for each in scores]
    observers = {"cnn": ObserverRatings("cnn", ratings, None, None)}
    write_ratings(System("run", observers, True), Path("ratings.csv"))
    study = on.evaluate([table, "ratings.csv"], margin=0.3).reader_study
    seen = [roc.auc(roc.Ratings.of(truth[:30], x.detection_rating[:30])).value for x in ratings]
    assert study.modalities["cnn"].value == pytest.approx(np.mean(seen))
    assert numbers([table, "ratings.csv"])[:8] == pytest.approx(numbers(table)[:8])
    pasted = pl.concat([table, pl.read_csv("ratings.csv")], how="diagonal_relaxed")
    assert on.evaluate(pasted, margin=0.3).reader_study == study
    assert study.algorithms == ["cnn"] and "left out" in study.notes[0]
    assert "cnn" not in {each.reference for each in study.non_inferiority}
    with pytest.raises(InputError, match=r"ratings.csv, row 2: case '1'"):
        on.evaluate([table.with_columns(truth=1 - pl.col("truth")), "ratings.csv"])


def test_an_algorithm_is_the_same_however_it_is_named():
    table = long_table().filter(modality="a").drop("modality")
    people, machine = table.filter(pl.col("reader") != "r0"), table.filter(reader="r0")
    wanted = numbers(table, algorithm="R0")
    assert numbers({"study": people, "cad": machine.drop("reader")}) == wanted
    assert (
        numbers(pl.concat([people, machine.rename({"reader": "observer"})], how="diagonal"))
        == wanted
    )


def test_a_reversed_scale_is_pointed_out():
    table = long_table().with_columns(pl.col("rating") * (1 - 2 * (pl.col("reader") == "r2")))
    assert [note[:7] for note in on.evaluate(table).reader_study.notes] == ["r2 in a", "r2 in b"]


def test_one_reader_is_taken_as_fixed():
    table = long_table(Model(1, 100))
    result = on.evaluate(table)
    (plain,) = on.evaluate(table.drop("reader").rename({"modality": "observer"})).differences
    assert result.reader_study.random == ["cases"] and "this reader only" in result.conclusion
    assert result.reader_study.differences[0].se == pytest.approx(plain.auc.se, rel=0.01)


def test_the_conclusion_allows_for_every_pair_and_knows_that_fewer_false_marks_are_better():
    truth = pl.DataFrame({"case": range(60), "lesion": [0] * 57 + [1] * 3})
    rows = [
        (reader, name, case, 0, 1)
        for reader in range(5)
        for name, step in (("few", 9), ("many", 1), ("some", 8))
        for case in range(reader, 57, step)
    ]
    marks = pl.DataFrame(rows, ["reader", "modality", "case", "lesion", "rating"], orient="row")
    found = on.evaluate([marks, truth], figure="max_nlf", margin=0.2).conclusion
    assert "few is better than many" in found and "No other pair" in found and "98.33%" in found
    assert "few is non-inferior to many" in found and "many is not shown to be" in found


def changed(row, column, value):
    table = long_table()
    table[row, column] = value
    return saved("study.csv", table.write_csv())


def marked(marks=MARKS, truth=TRUTH):
    return [saved("marks.csv", marks), saved("truth.csv", truth)]


def imrmc(old, new):
    text = as_imrmc(long_table()).write_csv(include_header=False)
    return saved("a.imrmc", "BEGIN DATA:\n" + text.replace(old, new, 1))


def with_row(sheet, row):
    sheets = jafroc_sheets(long_table(), "ROC")
    return workbook(**sheets | {sheet: [*sheets[sheet], row]})


@pytest.mark.parametrize(
    ("source", "options", "named"),
    [
        (lambda: changed(30, "truth", 1), {}, "row 32: case '1' has truth 1 here.* row 2"),
        (lambda: changed(30, "reader", "r0"), {}, "row 32: case '1' is repeated from row 2"),
        (lambda: changed(30, "reader", None), {}, "row 32: `reader` is empty"),
        (
            lambda: long_table().filter(pl.col("reader") + pl.col("truth").cast(str) != "r10"),
            {},
            "rows 30 to 44: .*'r1' in 'a' has 15 with and 0",
        ),
        (lambda: long_table().with_columns(study=pl.col("case") > 16), {}, "differ in `study`"),
        (lambda: imrmc("-1,2,0,1.0", "-1,1,0,1.0"), {}, "row 3: case '1' has its truth in row 2"),
        (lambda: imrmc("r0,1,", "r0,99,"), {}, "row 32: case '99' has no row of truth"),
        (lambda: imrmc("-1,2,0,1.0", "-1,2,0,2"), {}, "row 3: .* must be 0 or 1"),
        (lambda: with_row("NL", ["r0", "a", 99, 1]), {}, "sheet NL, row 122: case '99' is not"),
        (lambda: with_row("NL", ["r9", "a", 1, 1]), {}, "sheet NL, row 122: .* does not list"),
        (lambda: with_row("NL", ["r0", "a", 1, 1]), {}, "sheet NL, row 122: .* second rating"),
        (lambda: with_row("LL", ["r0", "a", 2, 2, 1]), {}, "sheet LL, row 122: .* no lesion '2'"),
        (lambda: marked(MARKS + "x,CT,7,0,1"), {}, "marks.csv, row 9: case '7' is not"),
        (lambda: marked(MARKS + "x,CT,1,1,1"), {}, "marks.csv, row 9: case '1' has no lesion"),
        (lambda: marked(truth=TRUTH + "6,0,0"), {}, "truth.csv, row 9: .* two truths"),
        (lambda: marked(truth=TRUTH.replace("0.7", "0.6")), {}, "row 6: .* sum to 0.9"),
        (lambda: marked(MARKS + "x,CT,6,1,"), {}, "row 9: this mark has no rating"),
        (
            lambda: marked(MARKS + "x,CT,1,0,1\ny,CT,1,0,1\n" * 9 + "y,CT.,6,1,1"),
            {},
            "row 27: .*misspelt",
        ),
        (lambda: marked(truth=TRUTH + "7,0,0\n8,0,0\nTotal,0,0"), {}, "row 11: 'Total' is not"),
        (lambda: marked(MARKS + "x,CT,4,1,2\n" * 11), {}, "row 9: .* marks this lesion again"),
        (lambda: marked()[0], {}, "need their truth"),
        (marked, {"figure": "alroc"}, "needs one rating and location"),
        (long_table, {"figure": "wafroc"}, "needs free-response marks"),
        (long_table, {"figure": "alroc"}, "`location`"),
        (long_table, {"fpf": 0.2}, "goes with `figure=`"),
        (long_table, {"figure": "partial_auc", "fpf": 0.1}, "under five"),
        (long_table, {"algorithm": "cad"}, "no 'cad' among"),
        (long_table, {"margin": 5}, "figure's units"),
        (lambda: long_table(Model(4, 15, groups=(1, 1))), {"effect": 0.05}, "is split-plot"),
        (lambda: [long_table(), long_table()], {}, "both hold readers"),
        (lambda: long_table()[:30].drop("reader", "modality"), {"margin": 0.1}, "reader studies"),
    ],
)
def test_a_mistake_is_named(source, options, named):
    with pytest.raises(InputError, match=named):
        on.evaluate(source(), **options)


def test_the_readers_threshold_is_not_applied_to_another_scale():
    table, options = long_table(), {"figure": "specificity", "threshold": 2}
    people = table.filter(modality="a")
    machine = table.filter(modality="b", reader="r0").drop("reader", "modality")
    calls = machine.with_columns(rating=(pl.col("rating") >= 1).cast(int))
    found = on.evaluate({"study": people, "cad": calls}, **options).reader_study.modalities
    assert found["cad"].value == pytest.approx(1 - calls.filter(truth=0)["rating"].mean())
    assert 0 < found["cad"].value < 1 and found["a"].value == numbers(people, **options)[0]
    with pytest.raises(InputError, match="'cad' has ratings that no reader gave"):
        on.evaluate({"study": people, "cad": machine.with_columns(pl.col("rating") / 7)}, **options)
    for column, name in (("modality", "b"), ("reader", "r2")):
        mixed = table.with_columns(pl.col("rating") * (1 + 24 * (pl.col(column) == name)))
        with pytest.raises(InputError, match=f"one scale, but {column}"):
            on.evaluate(mixed, **options)


@pytest.mark.parametrize("figure", [None, "auc"])
def test_a_stray_row_does_not_make_an_old_workbook_free_response(figure):
    sheets = jafroc_sheets(long_table()[2:])
    for sheet, row, named in (
        ("NL", sheets["NL"][1], "NL, row 121: .* second rating"),
        ("NL", [*sheets["NL"][1][:3], 7], "NL, row 121: .* second rating"),
        ("truth", [2, 2, 0], "truth, row 33: .* second lesion"),
    ):
        with pytest.raises(InputError, match=named):
            on.evaluate(workbook(**sheets | {sheet: [*sheets[sheet], row]}), figure=figure)


@pytest.mark.parametrize(
    ("scale", "codes", "ratings"),
    [((1, 5), (-999, -99, -9, -1, 9, 99), (0, 6)), ((0, 100), (-1, 999), (9, 99)),
     ((-3, 3), (-99, -9), (-1,)), ((0, 1), (-9,), (-1,))],
)  # fmt: skip
def test_a_code_for_no_rating_is_told_from_a_rating(scale, codes, ratings):
    table = long_table().with_columns(rating=np.resize(np.arange(scale[0], scale[1] + 1), 240))
    for value in ratings:
        table[3, "rating"] = value
        assert on.evaluate(table).reader_study.design == "fully crossed"
    for code in codes:
        table[3, "rating"] = code
        with pytest.raises(InputError, match=f"row 3: `rating` is {code}, off the scale"):
            on.evaluate(table)


def found_lesions():
    """Two readers in two modalities, who each mark four in five of 60 lesions."""
    lesions = pl.DataFrame({"case": range(60), "x": range(5, 305, 5), "y": 50, "radius": 4})
    who = pl.DataFrame({"reader": [1, 2, 1, 2], "modality": [*"aabb"]})
    marks = lesions.drop("radius").join(who, how="cross").with_columns(rating=pl.col("case") % 7)
    return marks.filter((pl.col("case") + pl.col("reader")) % 5 > 0), lesions


def test_one_modality_in_other_units_is_refused():
    marks, lesions = found_lesions()
    assert numbers([marks, lesions], figure="max_llf")[0] == pytest.approx(0.8)
    scaled = marks.with_columns(pl.col("x") * (1 + 0.1 * (pl.col("modality") == "b")))
    with pytest.raises(InputError, match=r"'1' in 'b' marks 48 .* only [1-9]: check the units"):
        on.evaluate([scaled, lesions])


@pytest.mark.parametrize(
    ("whose", "first", "last"), [({"modality": "b"}, 54, 59), ({"reader": 2}, 20, 37)]
)
def test_a_stretch_of_cases_without_rows_is_not_scored_as_misses(whose, first, last):
    marks, lesions = found_lesions()
    lost = pl.col("case").is_between(first, last) & (pl.col(*whose) == pl.lit(*whose.values()))
    with pytest.raises(InputError, match=f"no row for the .* from '{first}' to"):
        on.evaluate([marks.filter(~lost), lesions])
    blank = marks.with_columns(pl.when(~lost).then(pl.col("x", "y", "rating")))
    means = on.evaluate([blank, lesions], figure="max_llf").reader_study.modalities
    assert means["b"].value == pytest.approx(len(marks.filter(~lost, modality="b")) / 120)


def test_reads_that_are_missing_selectively_are_refused():
    table, early = long_table(Model(4, 50)), pl.col("case") <= 40
    for whose, named in ((True, "'b'"), (pl.col("reader") == "r1", "'b'|'r1' in 'b'")):
        lost = early & (pl.col("modality") == "b") & whose
        assert on.evaluate(table.filter(~lost)).reader_study.method == "jackknife"
        with pytest.raises(InputError, match=f"({named}) lacks .* and 0% of the others"):
            on.evaluate(table.filter(~(lost & (pl.col("truth") == 1))))
    machine = table.filter(~early, modality="b", reader="r0").drop("reader", "modality")
    with pytest.raises(InputError, match="no rating for 20 of the readers' 50"):
        on.evaluate([table, machine])


def test_the_conclusion_says_that_it_is_two_sided():
    both, one = (on.evaluate(long_table(), alternative=x) for x in ("two-sided", "greater"))
    assert "two-sided" in both.conclusion and one.conclusion.startswith(both.conclusion)
    assert "one-sided" in one.conclusion and "one-sided" not in both.conclusion
    plain = long_table().filter(reader="r0").drop("reader").rename({"modality": "observer"})
    assert "two-sided" in on.evaluate(plain, alternative="greater").conclusion


def test_the_command_writes_the_report_without_torch():
    long_table().with_columns(pl.col("reader").replace("r0", "<b>$x^$")).write_csv("study.csv")
    script = (
        f"import sys; sys.path.insert(0, {str(ROOT)!r}); from observer_nets.cli import main;"
        "status = main('evaluate study.csv --json --out report --effect 0.1 --margin 0.1'.split());"
        "sys.exit(status or 'torch' in sys.modules)"
    )
    printed = subprocess.run([sys.executable, "-c", script], check=True, capture_output=True).stdout
    found = json.loads(printed, parse_constant=pytest.fail)
    study, page = found["reader_study"], Path("report/report.html").read_text(encoding="utf-8")
    assert (study["figure"], study["method"]) == ("auc", "jackknife")
    assert study["test"]["p"] == pytest.approx(study["differences"][0]["p"])
    assert (
        found["conclusion"] in re.sub(r"<.*?>", "", page)
        and "&lt;b&gt;$x^$" in page
        and "Variance components" in page
    )
    assert {"forest.pdf", "roc.png"} <= {path.name for path in Path("report").iterdir()}


def test_an_average_curve_has_the_average_area():
    result = on.evaluate(long_table())
    lines = [x for x in result.plot().lines if re.match(" [ab]: ", x.get_label())]
    areas = [np.trapezoid(line.get_ydata(), line.get_xdata()) for line in lines]
    assert areas == pytest.approx(result.table()["value"].to_list(), abs=1e-3)
