"""Numbers and names in users' tables, and the tables of locations and groups."""

import numpy as np
import pytest
from test_dicom import write

from data_gen import InputError
from data_gen.io.annotations import read_groups, read_locations
from data_gen.io.stack import Stack
from data_gen.io.tables import Table


@pytest.fixture
def saved(tmp_path):
    def save(lines, encoding="utf-8"):
        (tmp_path / "table.csv").write_text("\n".join(lines), encoding)
        return tmp_path / "table.csv"

    return save


def stack():
    return Stack(np.zeros((3, 8, 9)))


@pytest.mark.parametrize("separator", ";\t")
@pytest.mark.parametrize(
    ("cells", "values"),
    [
        ("870 1.020", None),
        ("-12 -11.250 0", None),
        ("870,5 1.020", None),
        ("870 1.020,5", None),
        ("870 1,020", None),
        ("870 1.020 0.125", [870, 1.02, 0.125]),
        ("3 1.125 2.5", [3, 1.125, 2.5]),
        ("1870 1.020", [1870, 1.02]),
        ("0 1.125 2.250", [0, 1.125, 2.25]),
        ("870 1020", [870, 1020]),
    ],
)
def test_a_mark_that_may_be_for_thousands_is_refused(saved, separator, cells, values):
    table = Table(saved(f"{x}{separator}a" for x in ["x", *cells.split()]), ["x"])
    if values:
        assert table.numbers("x").to_list() == values
    else:
        with pytest.raises(InputError, match=r"row \d: .* decimals or thousands"):
            table.numbers("x")


def test_a_superscript_is_not_taken_for_a_digit(saved):
    with pytest.raises(InputError, match="not a number"):
        Table(saved(["x", "10²"]), ["x"]).numbers("x")


def test_all_of_the_header_is_named(saved):
    table = Table(saved(["Case\u200b,,Reader\u00a0ID,Notes", "1,2,3,"]), ["case"])
    assert table.names == ["case", "reader_id", "notes"] and list(table.unused) == ["reader_id"]


@pytest.mark.parametrize(
    ("other", "encoding"),
    [
        ("Zoë\u00a01", "utf-8"),
        ("Zoë\u00a01", "cp1252"),
        ("Zoë\t1\0", "utf-8"),
        ("Zoë \u202f1\u3000", "utf-16"),
        ("\u200bZoe\u0308 １", "utf-8"),
    ],
)
def test_a_name_that_looks_the_same_is_the_same_group(saved, other, encoding):
    path = saved(["image,group", "1,Zoë 1", f"2,{other}", "3,Zoe 1"], encoding)
    first, second, third = read_groups(str(path), [stack()])
    assert first == second != third


def test_a_file_is_found_in_either_unicode_form(saved, tmp_path):
    for name in ("e\u0301 1", "e\u0301 2"):
        np.save(tmp_path / name, np.zeros((8, 9)))
    path = saved(["image,row,column", "é 2.npy,2,2", "é\u00a01.npy,1,1"])
    assert read_locations(str(path), Stack(str(tmp_path))).tolist() == [[1, 1], [2, 2]]


def test_numbers_that_are_the_names_of_the_files_mean_those_files(saved, tmp_path):
    write(tmp_path / "scan", each=lambda at: {"ImagePositionPatient": [0, 0, -at]}, name="{}")
    (tmp_path / "scan/0").rename(tmp_path / "scan/6")
    path = saved(["image,row,column", *(f"{n},{n},0" for n in range(1, 7))])
    found = read_locations(str(path), Stack(str(tmp_path / "scan")))
    assert found[:, 0].tolist() == [5, 4, 3, 2, 1, 6]


READERS = {
    "image,row,column": read_locations,
    "image,group,unused": lambda source, stack: read_groups(source, [stack]),
}


@pytest.mark.parametrize("header", READERS)
@pytest.mark.parametrize("name", ["slice", "Z", "z (mm)", "SeriesNumber", "coordZ", "truth"])
def test_a_column_that_could_change_the_answer_is_refused(saved, header, name):
    path = saved([f"{header},{name}", *(f"{n},1,1,{n}" for n in (1, 2, 3))])
    with pytest.raises(InputError, match="could change"):
        READERS[header](str(path), stack())


@pytest.mark.parametrize("header", READERS)
def test_any_other_column_is_named(saved, header):
    path = saved([f"{header},size,z,slice", *(f"{n},1,1,{n},0," for n in (1, 2, 3))])
    assert len(READERS[header](str(path), images := stack())) == 3
    assert images.notes[0].endswith("size, z.")


def test_one_slice_of_a_file_is_not_taken_for_all_of_them(saved, tmp_path):
    np.save(tmp_path / "a.npy", np.zeros((3, 8, 9)))
    path = saved(["image,row,column,slice", "a.npy,1,1,2"])
    with pytest.raises(InputError, match="`slice`"):
        read_locations(str(path), Stack(str(tmp_path / "a.npy")))
