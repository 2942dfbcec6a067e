import pickle
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

import fedlab as fl
from fedlab import datasets
from fedlab.graphs import tf


@pytest.fixture
def data():
    """Client `k` has `k` rows."""
    owners = np.repeat(np.arange(1, 11), np.arange(1, 11))
    return datasets.from_arrays({"row": np.arange(55), "y": np.arange(55) % 3}, client_ids=owners)


@pytest.fixture
def patients():
    columns = {"site": list("aab"), "age": [30, 40, 50], "bp": [1.5, 2.5, 3.5], "ill": list("yny")}
    return datasets.from_dataframe(pd.DataFrame(columns), "Site")


def test_it_is_a_read_only_mapping_that_makes_each_dataset_once(data):
    assert data.client_ids == [str(number) for number in range(1, 11)]
    assert "3" in data and 3 not in data and data.get("x") is None
    assert data["3"] is data["3"] is data.sample(10)["3"]
    with pytest.raises(KeyError, match="no client 3, only clients '1'"):
        data[3]
    with pytest.raises(TypeError):
        data["3"] = None


def test_it_can_be_pickled_after_use():
    data = datasets.from_arrays({"y": [0, 1, 2]}, client_ids=["a", "b", "b"])
    data.sequence_of("a")
    copy = pickle.loads(pickle.dumps(data))
    assert [int(row["y"]) for row in copy["b"]] == [1, 2]
    assert copy.sequence_of("a").table.owner() is copy._owner


def test_the_arrays_are_copied(rows_of):
    values = np.array([1, 2])
    data = datasets.from_arrays({"v": values}, client_ids=[b"a", b"a"])
    values[:] = 0
    assert rows_of(data) == {"a": {"v": [1, 2]}}


def test_preprocessing_is_lazy_and_leaves_the_original(data):
    seen = []
    batched = data.preprocess(lambda rows: seen.append(rows) or rows.batch(4))
    assert batched.sample(3, seed=0) is not None and "3" in batched and not seen
    assert len(batched["10"]) == len(batched["10"]) == 3 and len(seen) == 1
    assert str(batched.element_type) == "<row=int64[?],y=int64[?]>"
    assert len(data["10"]) == 10
    with pytest.raises(TypeError, match="for client '1' it returned NoneType"):
        data.preprocess(lambda rows: None)["1"]


def test_a_dataset_first_used_while_tracing_outlives_the_graph(data):
    assert tf.function(lambda: data["4"].cardinality())() == len(list(data["4"])) == 4


def test_a_seed_repeats_a_sample(data):
    rounds = [data.sample(3, seed=(7, number)).client_ids for number in range(5)]
    assert rounds == [data.sample(3, seed=(7, number)).client_ids for number in range(5)]
    assert len(set(map(tuple, rounds))) > 1 and all(len(clients) == 3 for clients in rounds)


def test_clients_can_be_selected_by_label(data):
    assert data.select(["10", "2"]).sizes == {"2": 2, "10": 10}
    assert data.select("10")["10"] is data["10"]
    with pytest.raises(KeyError, match="no client '11'"):
        data.select(["1", "11"])
    with pytest.raises(TypeError, match="use select"):
        data[["1", "2"]]


def test_split_rows_parts_each_client(data, rows_of):
    train, test = map(rows_of, data.split_rows(0.2, seed=1))
    assert "1" not in test and [len(test[client]["row"]) for client in ("2", "10")] == [1, 2]
    for client, own in rows_of(data).items():
        assert sorted(train[client]["row"] + test.get(client, {"row": []})["row"]) == own["row"]
    for client, own in rows_of(data.sample(5, seed=0).split_rows(0.2, seed=1)[1]).items():
        assert own == test[client]
    assert rows_of(data.split_rows(0.2, seed=2)[1]) != test


def test_a_shuffle_survives_a_split_and_does_not_change_who_is_held_out():
    data = datasets.from_arrays({"x": np.arange(20), "y": [0] * 20}, client_ids=["a"] * 20)

    def order(part):
        return part["a"].get_single_element()[0].numpy().ravel().tolist()

    shuffled = data.batches(20, features="x", seed=0)
    train, test = map(order, shuffled.split_rows())
    assert train == [row for row in order(shuffled) if row not in test] != sorted(train)
    assert [sorted(train), sorted(test)] == list(
        map(order, data.batches(20, features="x").split_rows())
    )


def test_split_clients_parts_the_clients(data):
    train, test = data.split_clients(0.3)
    assert len(test) == 3 and not set(train) & set(test)
    assert train.sizes | test.sizes == data.sizes


def test_batches_are_pairs_of_features_and_label(patients):
    batches = patients.batches(2, label="ILL", features=["bp", "age"], classes=["n", "y"])
    assert str(batches.element_type) == "<float32[?,2],int32[?]>"
    [(x, y)] = batches["a"].as_numpy_iterator()
    assert x.tolist() == [[1.5, 30], [2.5, 40]] and y.tolist() == [1, 0]
    assert (patients.feature_names, batches.sample(1).feature_names) == (None, ["bp", "age"])
    regression = patients.batches(2, label="bp", features="age")
    assert str(regression.element_type) == "<float32[?,1],float32[?]>"


def test_batches_are_previewed_by_their_columns_and_classes(patients):
    batches = patients.batches(2, label="ill", classes=["n", "y"])
    assert batches.preview().text == batches.preview("ill").text == patients.preview("ill").text


def test_labels_may_be_a_matrix_of_one_column():
    labels = np.array([[0], [1], [0], [1]])
    data = datasets.from_arrays({"y": labels}, num_clients=2, partition=datasets.shards(1))
    assert sorted(data.label_counts().to_numpy().tolist()) == [[0, 2], [2, 0]]
    assert "1 ×2" in data.preview().text


def test_dirichlet_refuses_labels_that_it_cannot_skew():
    with pytest.raises(ValueError, match="50 different labels"):
        datasets.from_arrays(
            {"y": np.arange(50) / 7}, num_clients=2, partition=datasets.dirichlet(0.1)
        )


def test_the_clients_of_a_frame_may_be_its_index():
    frame = pd.DataFrame({"c": list("aba"), "v": [1, 2, 3]}).set_index("c")
    assert datasets.from_dataframe(frame, "c").sizes == {"a": 2, "b": 1}


def test_a_seed_shuffles_the_batches_and_keeps_the_pairs(data):
    [(x, y)] = data.batches(10, features="row", seed=0)["10"].as_numpy_iterator()
    assert x[:, 0].tolist() != sorted(x[:, 0]) == list(range(45, 55))
    assert (x[:, 0] % 3 == y).all()


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda d: d.batches(2), "which column is the label, as in label='ill'.*are 'age'"),
        (lambda d: d.split_rows(seed=None), "`seed` must be a whole number"),
        (lambda d: d.split_clients(seed=(0, -1)), "`seed` must be a whole number"),
        (lambda d: d.select([]), "at least one client"),
        (lambda d: d.batches(2, label="ill"), r"classes=\['n', 'y'\]"),
        (lambda d: d.batches(2, label="ill", classes=["n"]), "'y', which is not in classes"),
        (lambda d: d.preprocess(lambda rows: rows).batches(2), "before preprocess"),
        (lambda d: d.batches(2, label="age", features=["bp", "AGE"]), "has the label 'age'"),
        (lambda d: d.batches(0), "`size` must be at least 1"),
        (lambda d: d.sample(3), "Cannot sample 3 of 2 clients"),
        (lambda d: d.split_rows(20), "between 0 and 1"),
        (lambda d: d.sample(1).split_clients(), "no second client"),
    ],
)
def test_misuse(patients, misuse, message):
    with pytest.raises(ValueError, match=message):
        misuse(patients)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"c": ["a", "b"], "v": [1, None]}, "index 1 has no value in column 'v'"),
        ({"c": ["a", " "], "v": [1, 2]}, "position 1 has no client"),
        ({"c": [1, "1"], "v": [1, 2]}, "both give the label '1'"),
        ({"c": ["a", "b"], "v": [1, "x"]}, "'v' holds int and str"),
        ({"c": ["a"], "v": pd.to_datetime(["2024-01-02"])}, "'v' holds datetime64"),
        ({"c": ["a", "b"], "v": [[1], [1, 2]]}, "differ in shape"),
        ({"c": ["a"]}, "There is no data"),
    ],
)
def test_frames_that_are_refused(columns, message):
    with pytest.raises((ValueError, TypeError), match=message):
        datasets.from_dataframe(pd.DataFrame(columns), "c")


def test_a_frame_may_hold_nullable_categorical_and_array_columns(rows_of):
    columns = {"n": pd.array([2**62 + 1], "Int64"), "k": pd.Categorical(["x"]), "e": [np.ones(2)]}
    data = datasets.from_dataframe(pd.DataFrame({"c": [7], **columns}), "c")
    assert rows_of(data) == {"7": {"n": [2**62 + 1], "k": ["x"], "e": [[1, 1]]}}


def test_a_backend_serves_each_part_of_a_split_under_its_name(data):
    train, test = data.split_rows(0.2)
    backend = datasets.ClientDataBackend(train=train, test=test)
    rows = fl.SequenceType(data.element_type)
    count = fl.tf_computation(lambda own: own.cardinality(), rows)
    counts = fl.federated_computation(
        lambda x: fl.federated_map(count, x), fl.type_at_clients(rows)
    )
    factory = fl.framework.local_executor_factory(
        leaf_executor_fn=lambda _: fl.framework.DataExecutor(
            fl.framework.EagerTFExecutor(), backend
        )
    )
    with fl.framework.ExecutionContext(factory):
        assert len(counts(backend.descriptor("train"))) == 10
        for name, sizes in {"train": [8, 4], "test": [2, 1]}.items():
            found = counts(backend.descriptor(name, ["10", "5"]))
            assert found == dict(zip(["10", "5"], sizes, strict=True))
        paired = fl.federated_computation(
            lambda tag, x: fl.federated_zip((tag, fl.federated_map(count, x))),
            fl.type_at_clients(int),
            fl.type_at_clients(rows),
        )
        found = paired({"5": 5, "10": 10}, backend.descriptor("train", ["10", "5"]))
        assert found == {"10": (10, 8), "5": (5, 4)}
    with pytest.raises(ValueError, match="'test' has no client '1'"):
        backend.descriptor("test", ["1"])
    with pytest.raises(ValueError, match="an entry for each of 9 clients"):
        backend.descriptor("test", workers=[0])


def test_a_preview_gives_sizes_and_mix(patients):
    assert patients.label_counts("ill").to_dict("index") == {
        "a": {"n": 1, "y": 1},
        "b": {"n": 0, "y": 1},
    }
    text = patients.preview("ill").text
    assert "2 clients, 3 rows" in text and "n ×1, y ×1" in text and "1 to 2 rows" in text


def test_a_preview_is_bounded_and_keeps_text_as_text():
    markup = "<b>&\x1b"
    labels = [f"{markup}{number}" for number in range(500)]
    data = datasets.from_arrays({markup: labels}, client_ids=labels)
    picture = data.preview(markup)
    shown = "".join(ElementTree.fromstring(picture.svg).itertext())
    assert "<b>&\\x1b0" in shown and "490 other labels" in shown and len(picture.svg) < 30_000
    assert "<b>" not in data._repr_html_() and "\x1b" not in repr(data)


def test_reading_and_previewing_need_no_tensorflow():
    code = (
        "import sys; from fedlab import datasets;"
        "datasets.from_arrays({'y': [1]}, num_clients=1).preview().svg;"
        "sys.exit('tensorflow' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
