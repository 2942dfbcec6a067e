"""What real tables have: blanks, categories, row numbers, and clients spelled in two ways."""

import io
import re
import statistics
import warnings

import hypothesis
import hypothesis.strategies as st
import numpy as np
import pandas as pd
import pytest

from fedlab import datasets

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


@pytest.fixture(params=["csv", "folder", "dataframe"])
def read(request, tmp_path_factory):
    """Reads a table whose first column is `site`, in each way. A `/` ends a line."""

    def read(table, **options):
        text, folder = table.replace(" / ", "\n") + "\n", tmp_path_factory.mktemp("table")
        if request.param == "dataframe":
            return datasets.from_dataframe(pd.read_csv(io.StringIO(text)), "site", **options)
        if request.param == "csv":
            (folder / "data.csv").write_text(text)
            return datasets.from_csv(folder / "data.csv", "site", **options)
        for site, rows in pd.read_csv(io.StringIO(text), dtype=str).groupby("site"):
            rows.drop(columns="site").to_csv(folder / f"{site}.csv", index=False)
        return datasets.from_folder(folder, **options)

    return read


@pytest.fixture
def no_reading_notices():
    warnings.filterwarnings("ignore", ".*(which have blanks|median of all rows)")


def table(**columns):
    return pd.DataFrame(columns).to_csv(index=False, lineterminator="\n")


def advice(message, option):
    """Each value that the message offers for this option."""
    found = re.findall(rf"\b{option}=('\w+'|\[.*?\]|\{{.*?\}})", str(message))
    return list(map(eval, found))


def pairs(batches):
    whole = {client: batches[client].rebatch(10**4).get_single_element() for client in batches}
    return {client: (x.numpy().tolist(), y.numpy().tolist()) for client, (x, y) in whole.items()}


def test_a_notice_gives_the_rows_that_each_client_lost(read):
    with pytest.warns(UserWarning, match="left out 3 of 7 rows") as caught:
        data = read(
            "site,x,z,y / a,,1,0 / a,2,1,1 / a,2,1,0 / b,,1,0 / b,1,,1 / b,1,1,1 / c,1,1,1",
            missing="drop",
        )
    [notice] = caught
    assert "Rows lost: 2 of 3 at 'b', 1 of 3 at 'a'.\n" in str(notice.message)
    assert "'x' (2 rows), 'z' (1 row)" in str(notice.message)
    assert data.sizes == {"a": 2, "b": 1, "c": 1}
    assert read("site,x,y / a,1,0", missing="drop").sizes == {"a": 1}
    data.batches(2)


def test_the_notice_stays_short_for_many_clients(load):
    with pytest.warns(UserWarning, match="and 970 at 970 more clients"):
        load(table(client=[*range(1000)] * 2, v=[None] * 1000 + [1] * 1000), missing="drop")


@pytest.mark.parametrize(
    ("labels", "classes", "lost"),
    [(["0", "1"], None, "0"), (["2.0", "4.0"], None, "2.0"), (["n", "y"], ["n", "y"], "'n'")],
)
def test_batches_warns_of_a_class_that_has_gone(read, labels, classes, lost):
    content = "site,x,y / a,,{} / a,2,{}".format(*labels)
    with pytest.warns(UserWarning, match="1 of 2 at 'a'"):
        data = read(content, missing="drop")
    with pytest.warns(UserWarning, match=rf"lost a class: {lost} \(1 row\)") as caught:
        data.select("a").batches(2, classes=classes)
    [missing] = advice(caught[0].message, "missing")
    assert len(set(pairs(read(content, missing=missing).batches(2, classes=classes))["a"][1])) == 2


@pytest.mark.parametrize("labels", [("0", "1"), ("false", "true")])
def test_a_class_may_go_with_the_rows_that_have_no_client(load, labels):
    with pytest.warns(UserWarning, match="2 with no client"):
        data = load("client,x,y\na,1,{}\n,2,{}\n,see,note\n".format(*labels), missing="drop")
    with pytest.warns(UserWarning, match=r"lost a class: (1|True) \(1 row\)"):
        data.batches(2)


@pytest.mark.parametrize("labels", [[150, 275, 90, 410], [0.5, 1.5, 1.5, 1.5]])
def test_the_values_of_a_regression_are_not_classes(load, labels):
    with pytest.warns(UserWarning, match="left out 1 of 4"):
        data = load(table(client="a", x=[None, 1, 2, 3], y=labels), missing="drop")
    assert data.batches(2).sizes == {"a": 3}


@pytest.mark.usefixtures("no_reading_notices")
def test_one_error_has_all_blank_columns_and_each_of_its_choices_works(read):
    content = "site,x,z,y / a,,1,0 / a,2,,1 / a,4,,1 / a,6,3,0"
    with pytest.raises(ValueError, match=r"'x' \(1 row\), 'z' \(2 rows\)") as caught:
        read(content)
    assert "3 of 4 rows" in str(caught.value)
    sizes = [read(content, missing=choice).sizes for choice in advice(caught.value, "missing")]
    assert sizes == [{"a": 4}, {"a": 1}, {"a": 4}]
    with pytest.raises(ValueError, match=r"blanks: 'z' \(2 rows\)\.") as caught:
        read(content, missing={"X": "drop"})
    assert advice(caught.value, "missing")[-1] == {"x": "drop", "z": 0}


def test_dropping_is_not_offered_if_nothing_would_be_left(read, rows_of):
    content = "site,x,z,y / a,,1,0 / a,2,,1"
    with pytest.raises(ValueError, match=r"'x' \(1 row\), 'z' \(1 row\)") as caught:
        read(content)
    assert advice(caught.value, "missing") == ["median", {"x": 0, "z": 0}]
    with pytest.raises(ValueError, match=r"none is left.*missing='median'"):
        read(content, missing="drop")
    assert rows_of(read(content, missing="median"))["a"] == {"x": [2, 2], "z": [1, 1], "y": [0, 1]}


def test_a_blank_client_is_in_that_error_too(load):
    content = "client,x\na,1\n,2\na,\n"
    with pytest.raises(ValueError, match=r"'client' \(1 row\), 'x' \(1 row\)") as caught:
        load(content)
    with pytest.warns(UserWarning, match="1 with no client"):
        sizes = [load(content, missing=m).sizes["a"] for m in advice(caught.value, "missing")]
    assert sizes == [2, 1, 2]


def test_one_error_has_all_columns_that_mix_words_and_numbers(load):
    content = "client,grade,rain\na,K,1\na,1,T\na,2,lost\na,3,4\n"
    with pytest.raises(ValueError, match=r"'grade'.*\n.*'rain'") as caught:
        load(content)
    dtypes, words = advice(caught.value, "dtypes")[0], advice(caught.value, "na_values")[1]
    with pytest.warns(UserWarning, match="left out 2 of 4"):
        assert load(content, dtypes=dtypes, na_values=words, missing="drop").sizes == {"a": 2}


def test_a_client_with_no_value_gets_the_median_of_all_rows(read, rows_of):
    content = "site,x,y / a,1,0 / a,2,0 / a,,0 / b,,1 / c,10,1"
    with pytest.warns(UserWarning, match="median of all rows.*'x' at client 'b'"):
        found = rows_of(read(content, missing="median"))
    assert [own["x"] for own in found.values()] == [[1, 2, 1.5], [2], [10]]


@pytest.mark.usefixtures("no_reading_notices")
@hypothesis.settings(max_examples=20, suppress_health_check=list(hypothesis.HealthCheck))
@hypothesis.given(st.lists(st.tuples(st.sampled_from("abc"), st.none() | st.integers(-9, 9))))
def test_medians_are_those_of_the_standard_library(load, rows_of, rows):
    rows = [("a", 1), *rows]
    content = "client,v\n" + "".join(f"{c},{'' if v is None else v}\n" for c, v in rows)
    for client, found in rows_of(load(content, missing="median")).items():
        own = [v for c, v in rows if c == client]
        known = [v for v in own if v is not None] or [v for _, v in rows if v is not None]
        assert found["v"] == [statistics.median(known) if v is None else v for v in own]


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("a,1\na,2\na,", {"dtypes": {"v": int}}, "with 1.5, because it is int64"),
        ("a,", {"missing": {"v": "median"}}, "has no median"),
        ("a,x", {"missing": {"v": "median"}}, "column 'v' is text"),
    ],
)
def test_a_median_that_cannot_be_had(load, content, options, message):
    with pytest.raises(ValueError, match=message):
        load(f"client,v\n{content}\n", **{"missing": "median"} | options)


@pytest.mark.parametrize(("no", "yes", "classes"), [(0, 1, [0, 1]), ("n", "y", ["n", "y"])])
@pytest.mark.usefixtures("no_reading_notices")
def test_a_median_never_stands_for_a_label(read, no, yes, classes):
    data = read(f"site,x,y / a,1,{no} / a,2, / a,,{yes} / b,4,", missing="median")
    with pytest.warns(UserWarning, match="'y' is blank in 2 rows.*1 of 1 at 'b', 1 of 3 at 'a'"):
        assert pairs(data.batches(8, classes=classes)) == {"a": ([[1], [1.5]], [0, 1])}
    assert data.label_counts().to_numpy().tolist() == [[1, 1], [0, 0]]
    assert "1 row" in data.select("b").preview("y").text
    with pytest.raises(ValueError, match="blank in every row"):
        data.select("b").batches(8, classes=classes)


def test_a_label_keeps_its_type_although_its_median_is_a_half(load):
    data = load("client,x,y\na,1,0\na,2,\na,3,1\n", missing="median")
    with pytest.warns(UserWarning, match="blank in 1 row"):
        assert str(data.batches(8).element_type) == "<float32[?,1],int32[?]>"


def test_a_number_for_all_columns_does_not_become_a_label_in_silence(read):
    content = "site,x,y / a,,1 / a,2,"
    with pytest.warns(UserWarning, match="was blank in 1 row, and is now 0") as caught:
        read(content, missing=0).batches(2)
    with pytest.warns(UserWarning, match="left out 1 of 2"):
        data = read(content, missing=advice(caught[0].message, "missing")[0])
    assert pairs(data.batches(2)) == {"a": ([[0]], [1])}
    assert read(content, missing={"x": 0, "y": 0}).batches(2).sizes == {"a": 2}


@pytest.mark.usefixtures("no_reading_notices")
@pytest.mark.parametrize("blank", ["", "NA"])
def test_the_advice_for_a_blank_text_label_keeps_the_other_choices(load, blank):
    content = f"client,x,y\na,,n\na,1,n\na,2,{blank}\na,3,y\n"
    with pytest.raises(ValueError, match="blank") as caught:
        load(content, missing="drop").batches(2)
    options = {o: v for o in ("missing", "na_values") for v in advice(caught.value, o)}
    assert pairs(load(content, **options).batches(2, classes=["n", "y"]))["a"][1] == [0, 1]


@pytest.mark.usefixtures("no_reading_notices")
def test_the_blanks_of_a_frame_may_be_of_any_kind(rows_of):
    columns = {"n": pd.array([1, None, 3, 9], "Int64"), "k": pd.Categorical(["x", "x", None, "z"])}
    frame = pd.DataFrame({"c": ["a", "a", "a", None], **columns})
    with pytest.raises(ValueError, match=r"'c' \(1 row\), 'n' \(1 row\), 'k' \(1 row\)") as caught:
        datasets.from_dataframe(frame, "c")
    choices = advice(caught.value, "missing")
    assert [rows_of(datasets.from_dataframe(frame, "c", missing=m))["a"] for m in choices] == [
        {"n": [1, 2, 3], "k": ["x", "x", ""]},
        {"n": [1], "k": ["x"]},
        {"n": [1, 0], "k": ["x", "x"]},
    ]


def test_text_becomes_the_same_one_hot_columns_on_every_client(read):
    batches = read("site,sex,y / a,F,0 / b,M,1").batches(2)
    assert batches.feature_names == ["sex=F", "sex=M"]
    assert pairs(batches) == {"a": ([[1, 0]], [0]), "b": ([[0, 1]], [1])}
    assert str(batches.element_type) == "<float32[?,2],int32[?]>"


def test_one_hot_columns_are_those_of_pandas_in_every_part():
    rng = np.random.default_rng(0)
    kinds = {"age": rng.integers(9, size=40), "ward": rng.choice(list("pqrstuvw"), 40), "y": 0}
    frame = pd.DataFrame({"site": rng.choice(list("abcdefgh"), 40), **kinds})
    expected = pd.get_dummies(frame.drop(columns="y").set_index("site"), prefix_sep="=", dtype=int)
    data = datasets.from_dataframe(frame, "site")
    for client, (x, _) in pairs(data.batches(4)).items():
        assert x == expected.loc[[client]].to_numpy().tolist()

    def parts(whole):
        return [whole.select("a"), whole.sample(1, 0), *whole.split_rows(), *whole.split_clients()]

    for part in [*(part.batches(4) for part in parts(data)), *parts(data.batches(4))]:
        assert part.feature_names == list(expected.columns)


def test_a_test_file_takes_the_columns_of_the_training_file(load):
    train = load("client,kids,a=b,y\na,0,,0\na,1,<=5,0\na,3+,x,1\n", dtypes={"kids": str})
    names = train.batches(2).feature_names
    assert names == ["kids=0", "kids=1", "kids=3+", "a=b=", "a=b=<=5", "a=b=x"]
    test = load("client,a=b,kids,y\nc,<=5,1,0\nc,new,0,1\n")
    with pytest.warns(UserWarning, match="'a=b' has 'new' in 1 row"):
        batches = test.batches(2, features=names)
    assert batches.feature_names == names
    assert pairs(batches)["c"][0] == [[0, 1, 0, 0, 1, 0], [1, 0, 0, 0, 0, 0]]


def test_bytes_are_text():
    data = datasets.from_arrays({"k": [b"x", "x", b"z"], "y": [0, 0, 1]}, num_clients=1)
    assert data.batches(3).feature_names == ["k=x", "k=z"]


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ([f"p{n}" for n in range(20)], "20 different values in 20 rows"),
        ([f"p{n}" for n in range(101)] * 3, "101 different values in 303 rows"),
        ([f"2024-01-{n:02}" for n in range(1, 21)] * 5, "20 different dates"),
    ],
)
def test_text_with_very_many_values_is_refused_with_advice_that_works(read, text, fault):
    data = read(table(site="a", id=range(len(text)), who=text, sex="F", x=0.5, y=0))
    with pytest.raises(ValueError, match=f"'who' has {fault}") as caught:
        data.batches(4)
    [features] = advice(caught.value, "features")
    assert data.batches(4, features=features).feature_names == ["sex=F", "x"]
    value = re.search("such as '(.*)'", str(caught.value))[1]
    x, _ = pairs(data.batches(4, features=[value]))["a"]
    assert x == [[f"who={who}" == value] for who in text]
    assert data.batches(4, features=["x", value, f"who={text[5]}"]).sizes == {"a": len(text)}
    with pytest.warns(UserWarning, match="get 0 in every column of 'who'"):
        data.batches(4, features=[value, "who=nobody"])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ([f"{60 + n} kg" for n in range(15)], "unit .'60 kg'.*15 one-hot columns"),
        (["60kg", "61.5 kg", "70 kg", "130 lb", "unknown"], "numbers with a unit"),
        (["-1 °C", "2 °C", "3 °C"], "numbers with a unit"),
        (["21 kg/m2", "22 kg/m2", "23 kg/m2"], "numbers with a unit"),
        (["F", "f", "M", "m"], "'f' and 'F' look alike.*two categories. So do 'm' and 'M'"),
        (["non-smoker", "non smoker"], "look alike"),
        (["A", "A-", "a-"], "'a-' and 'A-' look alike"),
        (["F", "M", "?"], r"looks blank.*'\?' in 'v'"),
    ],
)
def test_text_that_makes_misleading_columns_gets_a_warning(read, text, message):
    data = read(table(site="a", v=text * 2, x=1, y=0))
    for features in (None, ["v", "x"]):
        with pytest.warns(UserWarning, match=message):
            names = data.batches(4, features=features).feature_names
    assert names == [*(f"v={value}" for value in sorted(text)), "x"]
    assert data.batches(4, features=names).feature_names == names
    assert data.batches(4, features="x").feature_names == ["x"]


def test_a_refusal_says_that_the_values_have_a_unit():
    columns = {"v": [f"${n}" for n in range(20)], "y": [0] * 20}
    with pytest.raises(ValueError, match="20 different numbers with a unit"):
        datasets.from_arrays(columns, num_clients=2).batches(4)


def test_text_that_is_declared_in_dtypes_is_taken_as_it_is(load):
    content = table(client="a", price=["$1", "$2", "$3"], region=["NA", "EU", "AS"], y=0)
    assert len(load(content, dtypes={"Price": str, "region": str}).batches(4).feature_names) == 6


def test_real_categories_get_no_warning():
    kinds = [
        "A*,A+,A,A-,AB+,AB-,AB",
        "+,-,+/-,-/+",
        "type 1,type 2,type 3",
        "<18,18-25,26-35,36-45,65+",
        "18-25 years,26-35 years,36-45 years",
        "18 to 25,26 to 35,36 to 45",
        "1st,2nd,3rd,4th,5th,6th,7th grade",
        "1A,2A,3A,1B",
        "1 low,2 medium,3 high",
        "36 months,60 months",
        "None,Mild,Severe",
        "1,2,3",
    ]
    for values in (kind.split(",") for kind in kinds):
        data = datasets.from_arrays({"v": values, "y": [0] * len(values)}, num_clients=1)
        assert len(data.batches(4).feature_names) == len(values)


@pytest.mark.usefixtures("no_reading_notices")
@pytest.mark.parametrize(
    ("missing", "found", "size"), [("drop", "'', 'NA'", 2), ("median", "'NA'", 3)]
)
def test_blank_text_that_stays_gets_a_warning_with_advice_that_works(load, missing, found, size):
    content = "client,sex,x,note,y\na,F,1,,0\na,NA,2,,1\na,,3,,0\na,M,4,ok,1\na,M,,,1\n"
    with pytest.warns(UserWarning, match=f"looks blank.*: {found} in 'sex'") as caught:
        batches = load(content, missing=missing).batches(4, features=["sex", "x"])
    assert batches.feature_names == ["sex=", "sex=F", "sex=M", "sex=NA", "x"]
    options = {o: advice(caught[-1].message, o)[0] for o in ("missing", "na_values")}
    batches = load(content, **options).batches(4, features=["sex", "x"])
    assert (batches.feature_names, batches.sizes) == (["sex=F", "sex=M", "x"], {"a": size})


def test_a_value_of_the_label_is_no_feature(load):
    with pytest.raises(ValueError, match="has the label 'y'"):
        load("client,x,y\na,1,n\n").batches(1, features=["x", "y=n"], classes=["n"])


SITES = ["a"] * 10 + ["b"] * 10
SHUFFLED = np.random.default_rng(0).permutation(20)


@pytest.mark.parametrize(
    ("name", "values", "sites"),
    [
        ("id", range(1, 21), ["a", "b"] * 10),
        ("woman", range(20), SITES),
        ("k", [*range(1, 21, 2), *range(2, 21, 2)], SITES),
        ("k", 1 + SHUFFLED, SITES),
        ("k", range(20, 0, -1), SITES),
        ("k", np.arange(20.0), SITES),
        ("k", [*range(1, 13), *range(8, 0, -1)], ["a"] * 12 + ["b"] * 8),
        ("rowid", 100 + SHUFFLED, SITES),
        ("Patient ID", 1000 + 7 * SHUFFLED, SITES),
        ("rownames", 1.0 + SHUFFLED, SITES),
        ("No", [*range(1, 11)] * 2, SITES),
        ("patientId", [*range(30)] * 2, "a"),
    ],
)
def test_a_row_number_among_the_features_gets_a_warning(read, name, values, sites):
    data = read(table(site=sites, **{name: values}, x=5, y=0))
    with pytest.warns(UserWarning, match=f"row numbers or ids: '{name}'") as caught:
        assert data.batches(4).feature_names == [name, "x"]
    assert advice(caught[0].message, "features") == [["x"]]
    assert data.batches(4, features=[name, "x"]).feature_names == [name, "x"]


def test_a_row_number_is_known_with_gaps(load):
    with pytest.warns(UserWarning, match="left out 10 of 20"):
        data = load(table(client=SITES, n=range(1, 21), x=[None, 1] * 10, y=0), missing="drop")
    with pytest.warns(UserWarning, match="row numbers or ids: 'n'"):
        data.batches(4)


def test_a_part_of_a_table_is_judged_by_the_whole(load):
    score = [*range(10)] + [1, 2] * 5
    data = load(table(client=SITES, k=[*range(10)] * 2, score=score, y=0))
    for part in (data.select("a"), *data.split_rows()):
        with pytest.warns(UserWarning, match=r"row numbers or ids: 'k'\."):
            part.batches(4)


@pytest.mark.usefixtures("no_reading_notices")
@pytest.mark.parametrize(
    "columns",
    [
        {"client": "a", "k": range(1, 10), "x": 1},
        {"client": np.repeat(range(8), 3), "k": [1, 2, 3] * 8, "x": 1},
        {"client": "a", "k": [5 + n % 40 for n in range(60)], "x": [1] * 12 + [None] * 48},
    ],
)
def test_a_few_small_numbers_are_no_row_numbers(load, columns):
    assert load(table(**columns, y=0), missing="drop").batches(4).feature_names == ["k", "x"]


def test_ordinary_features_get_no_warning(read):
    columns = {
        "year": range(2001, 2021),
        "age": range(20, 40),
        "dose": range(0, 100, 5),
        "time": np.arange(20) / 2,
        "day": [*range(1, 11)] * 2,
        "rank": 1 + SHUFFLED,
        "days_in_ward": range(1, 21),
        "stars": [1, 2, 3, 4, 5] * 4,
        "Jahr": [*range(2001, 2011)] * 2,
        "acid": 100 + SHUFFLED,
        "price index": 100 + SHUFFLED,
        "number of visits": 3 * SHUFFLED,
        "group id": [1, 2] * 10,
    }
    assert read(table(site=SITES, **columns, y=range(20))).batches(4).feature_names == [*columns]


@pytest.mark.parametrize(
    ("one", "other"),
    [("north", "north."), ("St Mary's", "St. Marys"), ("site 1", "site1"), ("Malmö", "Malmo")],
)
def test_clients_that_look_alike_get_a_warning(read, one, other):
    with pytest.warns(UserWarning, match="look alike") as caught:
        assert len(read(table(site=[one, other], x=1))) == 2
    assert repr(one) in str(caught[0].message) and repr(other) in str(caught[0].message)


def test_all_clients_that_look_alike_are_named():
    ids = ["north", "NORTH", "south", "south ", "(south)"]
    with pytest.warns(UserWarning, match="look alike") as caught:
        datasets.from_arrays({"x": range(5)}, client_ids=ids)
    assert all(repr(client) in str(caught[0].message) for client in ids)


def test_clients_that_differ_get_none(load):
    ids = ["site1", "site10", "1.5", "15", "1-5", "1", "-1", ".1", "1-11", "11-1", "10", "site1.5"]
    ids += [
        "site15",
        "A",
        "A+",
        "A-",
        "C#",
        "C",
        "?",
        "*",
        "かき",
        "がき",
        "10.0.1.11",
        "10.0.11.1",
    ]
    assert len(load(table(client=ids, x=1))) == len(ids)
    assert len(datasets.from_arrays({"x": ids}, client_ids=ids)) == len(ids)
