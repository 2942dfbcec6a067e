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
