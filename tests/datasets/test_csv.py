import csv
import io
import math
from contextlib import nullcontext

import hypothesis
import hypothesis.strategies as st
import pytest

import fedlab as fl
from fedlab import datasets
from fedlab.datasets.reading import text

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

CLEAN = "client,dose,n\n007,4.5,1\nZoë,1234.25,2\n007,-5,3\n"
ROWS = {"007": {"dose": [4.5, -5], "n": [1, 3]}, "Zoë": {"dose": [1234.25], "n": [2]}}
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
AS_SAVED = {
    "clean": CLEAN,
    **{f"separator {mark!r}": CLEAN.replace(",", mark) for mark in ";\t|"},
    **{name: ("\ufeff" + CLEAN).encode(name) for name in ("utf-8", "utf-16-le", "utf-16-be")},
    "utf-32": CLEAN.encode("utf-32"),
    "utf-16 with no mark": CLEAN.encode("utf-16-le"),
    "sep line": "sep=:\n" + CLEAN.replace(",", ":"),
    "decimal commas": GERMAN,
    "quoted decimal commas": CLEAN.replace("4.5", '"4,5"').replace("1234.25", '"1234,25"'),
    "thousands": CLEAN.replace("1234.25", '"1,234.25"'),
    "German thousands": GERMAN.replace("1234", "1.234"),
    "French thousands": GERMAN.replace("1234", "1\u202f234").replace("-", "−"),
    "titles": 'Doses, by "client\nclient\n\n,,\n' + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n\n,,\n  \n"),
    "trailing separators": CLEAN.replace("\n", ",,\n"),
    "leading separators": "," + CLEAN.replace("\n", "\n,"),
    "header case": CLEAN.replace("client,dose,n", " Client , DOSE ,N"),
    "comment header": "# " + CLEAN,
    "padded quotes": CLEAN.replace("007", ' "007" ').replace("4.5", '"4.5" '),
    "fenced": f"```csv\n{CLEAN}```\n",
    "cr": CLEAN.replace("\n", "\r"),
    "crlf": CLEAN.replace("\n", "\r\n") + "\x1a",
    "joined files": CLEAN.replace("Zoë", "\ufeffclient,dose,n\nZoë"),
    "joined files in another case": CLEAN.replace("Zoë", "Client,Dose,N,\nZoë"),
}


@pytest.mark.parametrize("content", AS_SAVED.values(), ids=AS_SAVED)
def test_a_file_as_people_save_it_reads_like_a_clean_one(load, rows_of, content):
    assert rows_of(load(content)) == ROWS


def test_labels_keep_their_zeros_and_reach_the_trace(load):
    data = load("client,value\n007,4\nb,2\n007,5\nc,1\nb,3\n")

    @fl.tf_computation(fl.SequenceType(data.element_type))
    def mean(rows):
        total = rows.reduce(rows.cardinality() * 0, lambda total, row: total + row["value"])
        return total / rows.cardinality()

    means = fl.federated_computation(
        lambda rows: fl.federated_map(mean, rows),
        fl.type_at_clients(fl.SequenceType(data.element_type)),
    )
    with fl.contexts.local(), fl.trace() as trace:
        assert means(data) == {"007": 4.5, "b": 2.5, "c": 1}
    assert list(trace.client_values("mean")) == data.client_ids == ["007", "b", "c"]


def test_a_blank_number_is_reported_unless_it_is_dropped_or_filled(load, rows_of):
    content = "client,value\n007,4\nb,2\n007,\nc,1\nb,3\n"
    with pytest.raises(ValueError, match="row 4, column 'value': the value is missing"):
        load(content)
    with pytest.warns(UserWarning, match="1 of 2 at '007'"):
        assert rows_of(load(content, missing="drop"))["007"] == {"value": [4]}
    assert rows_of(load(content, missing=5))["007"] == {"value": [4, 5]}


def test_a_label_is_text_whatever_it_looks_like(load):
    labels = ["007", "7", "7.0", "1e5", "NA", "nan", "inf", "None", "12345678901234567890123"]
    content = "client,v\n" + "".join(f"{label},1\n" for label in labels)
    with pytest.warns(UserWarning, match="If the ids are right, pass dtypes="):
        assert set(load(content)) == set(labels)
    assert set(load(content, dtypes={"client": str})) == set(labels)


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        ("9007199254740993 -1", [9007199254740993, -1]),
        ("0.1 1e-5 +2 .5", [0.1, 1e-5, 2, 0.5]),
        ("WAHR FALSCH", [True, False]),
        ("1,234 1,234,567", [1234, 1234567]),
        ("1,234 0,123", [1.234, 0.123]),
        ("TRUE false", [True, False]),
        ("NA north south", ["NA", "north", "south"]),
        ("1_0 ١ 0x1", ["1_0", "١", "0x1"]),
        ("2024-01-02", ["2024-01-02"]),
    ],
)
def test_values_are_exact(load, rows_of, cells, values):
    found = rows_of(load("client\tv\n" + "".join(f"a\t{cell}\n" for cell in cells.split())))
    assert found == {"a": {"v": values}}


# A file, where its message points, the option that the message offers, and what that gives.
AMBIGUOUS = [
    ('a,"1,234"\na,2', "row 2, column 'v'", "decimal='.'", [1234, 2]),
    ('a,"1,234"\na,2', "row 2, column 'v'", "decimal=','", [1.234, 2]),
    ("a,12.500\na,980", "row 2, column 'v'", "decimal=','", [12500, 980]),
    ("a,1\na,#NV", "row 3, column 'v': the value is missing", "missing='drop'", [1]),
    (
        "a,#DIV/0!\na,#WERT!\na,1",
        "row 2, column 'v'",
        "dtypes={'v': str}",
        ["#DIV/0!", "#WERT!", "1"],
    ),
    ("a,1\na,<0.5\na,>9", "row 3, column 'v'", "dtypes={'v': str}", ["1", "<0.5", ">9"]),
    ("a,1\na Ergebnis,1", "row 3, column 'client'", "totals='drop'", [1]),
    ("a,1\nTotal Wine,2\nTotal for a,1", "row 4, column 'client'", "totals='drop'", [1]),
    ("a,x\nclient,y", "row 3 looks like a second header", "has_header=True", ["x"]),
    ("a,x\nv,client", "row 3 looks like a second header", "has_header=True", ["x"]),
    ("a,1\n\na,\na,3", "row 4, column 'v'", "missing='drop'", [1, 3]),
    ("a,1\na,NA", "row 3, column 'v'", "missing={'v': 0}", [1, 0]),
    ("a,1\na,3\nMittelwert,2", "row 4, column 'client'", "totals='drop'", [1, 3]),
    ("a,true\na,", "row 3, column 'v'", "missing='drop'", [True]),
    ('"a\nb",1\na,\na,2', "row 4, column 'v'", "missing='drop'", [2]),
    ("a,1\na,2\na,ten", "row 4, column 'v'", "dtypes={'v': str}", ["1", "2", "ten"]),
    ("a,1\na,2\na,ten", "row 4, column 'v'", "skip_rows=[4]", [1, 2]),
    ('a,1.5\na,"2,5"', "row 3, column 'v'", "dtypes={'v': str}", ["1.5", "2,5"]),
    ("a,1\na,inf", "row 3, column 'v'", "dtypes={'v': float}", [1, math.inf]),
    ("a,12e345", "row 2, column 'v'", "dtypes={'v': str}", ["12e345"]),
    ("a,1\na," + "9" * 20, "row 3, column 'v'", "dtypes={'v': float}", [1, 1e20]),
    ("a,.5\na,9007199254740993", "row 3, column 'v'", "dtypes={'v': float}", [0.5, 2**53]),
    ("a,1\na,2,5", "row 3 has 3 cells.*column 'v'", "ragged='drop'", [1]),
    ("a,x\na", "row 3 has 1 cell.*column 'v'", "ragged='pad'", ["x", ""]),
    ("a,1\na,2\nTotal,3", "row 4, column 'client'", "totals='drop'", [1, 2]),
    ("a,1\nTotal,3", "row 3, column 'client'", "totals='keep'", [1]),
    ("a,1\n,2", "row 3, column 'client'", "missing='drop'", [1]),
    ('a,1\na,"2\na,3', "row 3: a quote", "skip_rows=[3]", [1, 3]),
]


@pytest.mark.parametrize(("body", "place", "option", "values"), AMBIGUOUS)
def test_a_message_names_the_place_and_an_option_that_works(
    load, rows_of, body, place, option, values
):
    with pytest.raises(ValueError, match=place) as caught:
        load(f"client,v\n{body}\n")
    assert option in str(caught.value)
    loses_rows = option in ("missing='drop'", "ragged='drop'")
    with pytest.warns(UserWarning, match="left out 1 of") if loses_rows else nullcontext():
        data = load(f"client,v\n{body}\n", **eval(f"dict({option})"))
    assert rows_of(data)["a"] == {"v": values}


def test_ditto_marks_that_swallow_a_row_are_noticed(load):
    with pytest.warns(UserWarning, match="row 3: a quote opens a cell that includes row 4"):
        load('client,note,v\na,fasting,1\na,",2\nb,",3\nb,ok,4\n')
    assert load('client,note,v\na,"two\nlines, here",1\n\nb,ok,4\n').sizes == {"a": 1, "b": 1}


def test_other_columns_settle_the_decimal_mark(load, rows_of):
    with pytest.raises(ValueError, match=r"column 'v'.*decimal="):
        load('client,v,tags\na,1.234,"1,5"\n')
    with pytest.raises(ValueError, match=r"row 2, column 'v': '1\.234' is 1\.234 with"):
        load("client;v\na;1.234\n")
    assert rows_of(load("client;v;w\na;1.234;0,5\n"))["a"] == {"v": [1234], "w": [0.5]}
    assert rows_of(load("client;v;w\na;1.234;0.5\n"))["a"] == {"v": [1.234], "w": [0.5]}


def test_three_decimals_between_commas_need_no_notice(load, rows_of):
    assert rows_of(load("client,v\na,1.234\na,2\n"))["a"] == {"v": [1.234, 2]}


@pytest.mark.parametrize("title", ["Client,Acme\n\n", "Client,Acme,\n,,\n"])
@pytest.mark.parametrize("table", ["client,v\na,x\n", "v,w,client\nx,y,a\n"])
def test_a_title_that_names_the_client_column_is_not_taken_for_data(load, rows_of, title, table):
    with pytest.raises(ValueError, match=r"row 3 looks like a second header.*skip_rows=\[1, 2\]"):
        load(title + table)
    assert rows_of(load(title + table, skip_rows=[1, 2]))["a"]["v"] == ["x"]


def test_names_stand_in_for_a_header_or_replace_one(load, rows_of):
    for content, has_header in (("a;1,5\nb;2\n", False), ("site;2024\na;1,5\nb;2\n", True)):
        with pytest.raises(ValueError, match="has_header=False, or True"):
            load(content, names=["client", "v"])
        found = rows_of(load(content, names=["client", "v"], has_header=has_header))
        assert found == {"a": {"v": [1.5]}, "b": {"v": [2]}}


@pytest.mark.parametrize("stand_in", [-999, [-999], ["-999"], -999.0])
def test_a_number_that_stands_for_a_blank_may_be_spelled_in_any_way(load, rows_of, stand_in):
    data = load("client;v\na;-999,0\na;1,5\na;-999\na;\n", na_values=stand_in, missing=0)
    assert rows_of(data)["a"] == {"v": [0, 1.5, 0, 0]}


def test_blank_text_is_dropped_only_from_a_column_that_is_named(load, rows_of):
    content = "client,y\na,yes\na,\na,NA\nNA,no\n"
    options = {"na_values": ["NA"], "dtypes": {"client": str}}
    assert load(content, missing="drop", **options).sizes == {"NA": 1, "a": 3}
    with pytest.warns(UserWarning, match="left out 3 of 4"):
        named = load(content, missing={"y": "drop", "client": "drop"}, **options)
    assert rows_of(named) == {"a": {"y": ["yes"]}}


def test_a_blank_column_can_be_filled(load, rows_of):
    assert rows_of(load("client,v\na,NA\n", missing={"v": 0.5})) == {"a": {"v": [0.5]}}


def test_columns_can_be_named_picked_and_typed(load, rows_of):
    content = "Title\nclient,v,V,Blood Pressure\na,1,2,3\n"
    with pytest.raises(ValueError, match=r"row 2: columns 2 and 3 are both named 'V'.*names="):
        load(content)
    assert rows_of(load(content, names=["client", *"xyz"]))["a"] == {"x": [1], "y": [2], "z": [3]}
    picked = load(content, columns=["blood_pressure"], dtypes={"BLOOD PRESSURE": "float32"})
    assert str(picked.element_type) == "<blood_pressure=float32>"
    assert str(load("Site,Age\na,1\n", "Site").element_type) == "<Age=int64>"


def test_blanks_are_settled_column_by_column(load, rows_of):
    options = {"missing": {"v": 0.5, "w": "drop"}, "na_values": ["lost"]}
    with pytest.warns(UserWarning, match="left out 1 of 3"):
        data = load("client,v,w\na,,1\na,2,lost\na,3,4\n", **options)
    assert rows_of(data)["a"] == {"v": [0.5, 3], "w": [1, 4]}


@pytest.mark.parametrize(
    ("content", "notice", "rows"),
    [
        (CLEAN.encode("cp1252"), "row 3.*Windows-1252", ROWS),
        ("client,zip\na,02134\n", "row 2.*leading zero", {"a": {"zip": ["02134"]}}),
        ("client,v\na,1e5\n", "row 2.*the number 100000", {"a": {"v": [1e5]}}),
        ("client,v\na,(1.5)\na,2-\na,3\n", "row 2.*negative", {"a": {"v": [-1.5, -2, 3]}}),
        ("client,v\na,12%\n", "row 2.*read as text", {"a": {"v": ["12%"]}}),
        (",client,v\n0,a,5\n", "only numbers the rows", {"a": {"v": [5]}}),
        (",client,v\n7,a,5\n2,a,6\n", "only numbers the rows", {"a": {"v": [5, 6]}}),
        ("Unnamed: 0,client,v\n0,a,5\n", "only numbers the rows", {"a": {"v": [5]}}),
        ('"client"\t"v"\n"1"\t"a"\t5\n', "only numbers the rows", {"a": {"v": [5]}}),
        ("client\tv\na\t1.234\n", "row 2.*',' for 1234", {"a": {"v": [1.234]}}),
        ("client,v\na,45.000\n", "row 2.*',' for 45000", {"a": {"v": [45]}}),
        ("client,v\na,$-\na,$5\n", "row 2.*read as text", {"a": {"v": ["$-", "$5"]}}),
        ("client,v\na,NA\n", "whole column is blank", {"a": {"v": ["NA"]}}),
        ("client,v\nNA,1\n", "row 2.*stands for a blank", {"NA": {"v": [1]}}),
        ("client,v\n1.2E+15,1\n", "row 2.*rounded", {"1.2E+15": {"v": [1]}}),
        ("client,v\na,1\n#b,2\n", "row 3.*commented out", {"a": {"v": [1]}, "#b": {"v": [2]}}),
        ("client,v\n1,1\n1.0,2\n", "row 3.*look alike", {"1": {"v": [1]}, "1.0": {"v": [2]}}),
        ("client,v\na,1\na\u200b,2\n", "look alike", {"a": {"v": [1]}, "a\u200b": {"v": [2]}}),
        ("client,v\nA,1\na,2\n", "look alike", {"A": {"v": [1]}, "a": {"v": [2]}}),
    ],
)
def test_a_likely_reading_comes_with_a_notice(load, rows_of, content, notice, rows):
    with pytest.warns(UserWarning, match=notice) as caught:
        assert rows_of(load(content)) == rows
    assert [warning.filename.endswith("conftest.py") for warning in caught] == [True]


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("", {}, "is empty"),
        ("client,v\n", {}, "no rows of data"),
        ("client,v\n,1\n", {"missing": "median"}, "no row has a client in column 'client'"),
        ("site,v\na,1\n", {}, "no header with the column 'client'.*'site', 'v'"),
        ("client,,v\na,5,1\n", {}, "column 2 has values but no name"),
        (b"PK\x03\x04....", {}, "workbook"),
        (b"client,v\na,\0", {}, "row 2 has a zero byte"),
        (b"client,v\na,\x81", {}, "row 2: this is not windows-1252"),
        (b"\xef\xbb\xbfclient,v\na,\xe9", {}, "row 2: this is not utf-8"),
        ("client,v\na,1".encode("utf-16")[:-1], {}, "row 2: this is not utf-16"),
        (b"client,v\na,\xe9", {"encoding": "ascii"}, "row 2: this is not ascii"),
        ("".encode("utf-16"), {}, "is empty"),
        ("client,v\na,300\n", {"dtypes": {"v": "int8"}}, "row 2.*does not fit in int8"),
        ("client,v\na,1.5\n", {"dtypes": {"v": int}}, "row 2.*does not fit in int64"),
        ("client,v\na,1\n", {"dtypes": {"w": int}}, "`dtypes` names 'w'"),
        ("client,v\na,1\n", {"columns": ["w"]}, "has no column 'w'"),
        ("client,v\na,1\n", {"missing": "fill"}, "`missing` must be"),
        ("client,v\na,1\n", {"skip_rows": 2}, "`skip_rows` must be a list"),
        ("client,v\n1,2,5\n", {}, "row 2 has 3 cells"),
        ("client;v;\n1;2;5\n", {}, "row 2 has 3 cells"),
        ("client,v\n1,1\n", {"dtypes": {"client": int}}, "label is text"),
        ("client,v\na,x\n", {"missing": {"v": 0}}, "column 'v' is text"),
        ("a,1\n", {"has_header": False}, "name in names="),
        ("a,1\n", {"has_header": 0}, "True or False"),
        ("client,v\na,1\n", {"sep": ";"}, "no option 'sep'"),
    ],
)
def test_refusals(load, content, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        load(content, **options)


def test_a_file_over_the_limit_is_refused_unread(tmp_path):
    with (tmp_path / "huge.csv").open("wb") as sparse:
        sparse.truncate(text.MAX_BYTES + 1)
    for read in (
        lambda: datasets.from_csv(sparse.name, "c"),
        lambda: datasets.from_folder(tmp_path),
    ):
        with pytest.raises(ValueError, match="limit of 500 MB"):
            read()


@pytest.mark.filterwarnings("ignore:.*a quote opens a cell")
@hypothesis.settings(max_examples=25, suppress_health_check=list(hypothesis.HealthCheck))
@hypothesis.given(
    st.lists(
        st.tuples(
            st.text('x,;"\n é', max_size=6).map(str.strip),
            st.integers(-(2**63), 2**63 - 1),
            st.floats(allow_nan=False, allow_infinity=False),
        ),
        min_size=1,
        max_size=5,
    ),
    st.sampled_from(",;\t|"),
)
def test_what_python_writes_is_read_back(load, rows_of, rows, separator):
    written = io.StringIO()
    csv.writer(written, delimiter=separator).writerows(
        [("client", "t", "i", "f"), *(("a", *row) for row in rows)]
    )
    found = rows_of(load(written.getvalue(), decimal=".", dtypes={"t": str}))["a"]
    assert list(zip(found["t"], found["i"], found["f"], strict=True)) == rows


@hypothesis.settings(max_examples=200, suppress_health_check=list(hypothesis.HealthCheck))
@hypothesis.given(
    st.text("aZ5éëøØÝßÃ©€½°’Łťж東😀\ufffd", min_size=1, max_size=6),
    st.sampled_from(["cp1252", "utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"]),
    st.sampled_from(["", "\ufeff"]),
)
def test_a_short_file_is_read_in_the_encoding_that_it_was_saved_in(load, label, encoding, mark):
    content = f"{mark}client,v\n{label},1\n".encode(encoding, "ignore")
    label = label.encode(encoding, "ignore").decode(encoding)
    # Text such as Ã© in Windows-1252 has the bytes of é in UTF-8, and is read as that.
    is_western = encoding == "cp1252" and "\ufffd" in content.decode(errors="replace")
    hypothesis.assume(is_western or encoding != "cp1252")
    with pytest.warns(UserWarning, match="row 2.*Windows-1252") if is_western else nullcontext():
        assert load(content).client_ids == [label]


def test_a_blank_text_label_is_not_offered_as_a_class(tmp_path):
    path = tmp_path / "loans.csv"
    path.write_text("branch,income,risk\na,1,low\na,2,\nb,3,high\n")
    data = fl.datasets.from_csv(path, "branch", missing="drop")
    for classes in (None, ["low", "high"]):
        with pytest.raises(ValueError, match=r"blank in 1 row\. .*missing=\{'risk': 'drop'\}"):
            data.batches(4, label="risk", classes=classes)

    def labels(data, classes):
        return next(iter(data.batches(4, label="risk", classes=classes)["a"]))[1].numpy().tolist()

    assert labels(data, ["low", "high", ""]) == [0, 2]
    with pytest.warns(UserWarning, match="left out 1 of 3"):
        dropped = fl.datasets.from_csv(path, "branch", missing={"risk": "drop"})
    assert labels(dropped, ["low", "high"]) == [0]
