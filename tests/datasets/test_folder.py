import itertools
import re

import pytest

from fedlab import datasets


@pytest.fixture
def folder(tmp_path):
    def folder(files, **options):
        for name, content in files.items():
            (tmp_path / name).write_text(content)
        return datasets.from_folder(tmp_path, **options)

    return folder


def test_each_file_is_a_client_and_all_have_one_type(folder, rows_of):
    data = folder(
        {
            "site10.csv": "dose,n\n1,2\n",
            "site2.CSV": "Site 2, March\n\nN;Dose\n3;0,5\n4;1,5\n",
            "._site2.csv": "\0",
            "notes.txt": "hello",
        }
    )
    assert data.client_ids == ["site2", "site10"]
    assert rows_of(data) == {
        "site2": {"dose": [0.5, 1.5], "n": [3, 4]},
        "site10": {"dose": [1], "n": [2]},
    }
    assert data["site2"].element_spec == data["site10"].element_spec


def test_a_single_column_may_have_decimal_commas(folder, rows_of):
    assert rows_of(folder({"007.csv": "v\n1,5\n2,5\n"})) == {"007": {"v": [1.5, 2.5]}}


SPELLINGS = {
    "x,y\n1.125,0\n2.125,1\n": [1.125, 2.125],
    "x,y\n1.5,0\n": [1.5],
    'x,y\n"1,250",0.5\n': [1250],
    "x;y\n1,5;1\n-1.234,5;1\n": [1.5, -1234.5],
    "x;y\n1.250;0,5\n": [1250],
    "x;y\n1,250;0,5\n": [1.25],
    "x;y\n7;1\n": [7],
}


@pytest.mark.filterwarnings("error::UserWarning")
def test_a_file_has_the_same_numbers_beside_any_other(folder, rows_of):
    for a, b in itertools.product(SPELLINGS, repeat=2):
        found = rows_of(folder({"a.csv": a, "b.csv": b}))
        assert (found["a"]["x"], found["b"]["x"]) == (SPELLINGS[a], SPELLINGS[b]), (a, b)


def test_a_doubtful_mark_is_settled_for_its_file_and_not_by_a_neighbour(folder, rows_of):
    files = {"a.csv": "x,y\n1.5,0\n", "b.csv": "x;y\n1,250;1\n;1\n"}
    with pytest.raises(ValueError, match=r"b\.csv, row 2, column 'x'.*decimal=\{'b\.csv'"):
        folder(files)
    found = rows_of(folder(files, decimal={"b.csv": ","}, missing=0))
    assert (found["a"]["x"], found["b"]["x"]) == ([1.5], [1.25, 0])
    with pytest.raises(
        ValueError, match=r"a\.csv, row 2, column 'x'.*differently from decimal=','"
    ):
        folder(files, decimal=",")
    with pytest.raises(ValueError, match=r"`decimal` names 'c\.csv'"):
        folder(files, decimal={"c.csv": ","})


def test_files_with_one_doubt_share_a_notice(folder):
    with pytest.warns(UserWarning, match="read with a decimal point") as caught:
        folder(dict.fromkeys(["a.csv", "b.csv"], "x,y\n1.250,0\n"))
    assert len(caught) == 1


def test_a_message_names_the_file_and_its_row(folder):
    files = {"a.csv": "v,w\n1,2\n3,4\n", "b.csv": "v,w\n1,2\nten,4\n"}
    with pytest.raises(ValueError, match=r"b\.csv, row 3, column 'v'.*\{'b\.csv': \[3\]\}"):
        folder(files)
    assert folder(files, skip_rows={"b.csv": [3]}).sizes == {"a": 2, "b": 1}


def test_a_client_with_no_rows_is_left_out_with_a_notice(folder):
    with pytest.warns(UserWarning, match="no rows for client 'b'"):
        assert folder({"a.csv": "v,w\n1,2\n", "b.csv": "v,w\n"}).client_ids == ["a"]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({}, "No file"),
        ({"a.csv": "v,w\n1,2\n", "b.csv": "v,x\n1,2\n"}, "b.csv has the columns 'v', 'x'"),
        ({"a.csv": "1,2\n3,4\n"}, "row 1: expected a header"),
        ({"a.csv": "x,2\ny,4\n"}, "row 1: expected a header"),
        ({"a.csv": "day,v\nMon,1\nTue,2\nTotal,3\n"}, "row 4, column 'day'.*totals="),
    ],
)
def test_refusals(folder, files, message):
    with pytest.raises((ValueError, FileNotFoundError), match=message):
        folder(files)


def test_totals_are_noticed_in_a_column_that_is_not_read(folder):
    files = {"a.csv": "day,v\nMon,1\nTue,2\nTotal,3\n"}
    assert folder(files, columns=["v"], totals="drop").sizes == {"a": 2}


@pytest.mark.parametrize(
    ("content", "rows"),
    [
        ("film,kinds\nUp,a|b\nIt,c|d\n", {"film": ["Up", "It"], "kinds": ["a|b", "c|d"]}),
        ("n,tags\n1,a;b\n2,c;d\n", {"n": [1, 2], "tags": ["a;b", "c;d"]}),
        ("Site 2, March\nn;dose, mg\n3;0,5\n", {"n": [3], "dose, mg": [0.5]}),
        ("# x,y\n1,2\n", {"x": [1], "y": [2]}),
    ],
)
def test_the_header_is_found_among_other_separators(folder, rows_of, content, rows):
    assert rows_of(folder({"a.csv": content})) == {"a": rows}


def test_names_do_not_replace_a_row_of_data(folder, rows_of):
    files, names = {"a.csv": "1,\n3,4\n"}, ["x", "y"]
    with pytest.raises(ValueError, match="has_header=False"):
        folder(files, names=names)
    found = rows_of(folder(files, names=names, has_header=False, missing=0))
    assert found == {"a": {"x": [1, 3], "y": [0, 4]}}


@pytest.mark.parametrize(
    ("content", "option", "rows"),
    [
        ("x,2024\n1,2\n", "has_header=True", {"x": [1], "2024": [2]}),
        ("x y\n1 2\n", "separator=' '", {"x": [1], "y": [2]}),
        ("body weight\n1 200\n", "separator=';'", {"body weight": [1200]}),
        ("Site,North\n\nx,y\n1,2\n", "skip_rows={'a.csv': [1, 2]}", {"x": [1], "y": [2]}),
    ],
)
def test_a_doubtful_header_is_settled_as_the_message_says(folder, rows_of, content, option, rows):
    with pytest.raises(ValueError, match=re.escape(option)):
        folder({"a.csv": content})
    assert rows_of(folder({}, **eval(f"dict({option})"))) == {"a": rows}


@pytest.mark.parametrize("content", [",x,y\n0,5,6\n", '"x"\t"y"\n"1"\t5\t6\n'], ids=["pandas", "R"])
def test_all_files_share_one_notice(folder, rows_of, content):
    with pytest.warns(UserWarning, match="numbers the rows.*2 more files") as caught:
        data = folder(dict.fromkeys(["a.csv", "b.csv", "c.csv"], content))
    assert len(caught) == 1 and rows_of(data)["c"] == {"x": [5], "y": [6]}


def test_the_wrong_kind_of_path_is_named(folder, tmp_path):
    with pytest.raises(ValueError, match="not paths"):
        folder({"a.csv": "v\n1\n"}, pattern="*/a.csv")
    with pytest.raises(NotADirectoryError, match="use from_csv"):
        datasets.from_folder(tmp_path / "a.csv")
