"""`metrics`, `batches`, `what_if`, `influence` and the names of layers, on real trainings."""

import contextlib

import keras
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

import fedlab as fl
from fedlab import learning
from fedlab.fastpaths.chunking import chunked_aggregation, sections
from fedlab.tracing import scopes, snapshot

slices = tf.data.Dataset.from_tensor_slices
RATE = 0.05
X = np.random.default_rng(1).normal(size=(18, 2)).astype(np.float32)
Y = X @ np.float32([2, -1])
OWNERS = np.array(["ann", "bo", "cy"] * 5 + ["bo"] * 3)


def train(process, data, **options):
    return learning.train(process, data, progress=False, **options)


def table(x=X, batch_size=2, **options):
    frame = pd.DataFrame({"site": OWNERS, "age": x[:, 0], "dose": x[:, 1], "y": Y})
    return fl.datasets.from_dataframe(frame, "site", **options).batches(batch_size)


TABLE = table()
FEW_BATCHES = table(batch_size=3)  # Too few to be compiled for.


def by_hand(weights, client):
    """A client's two epochs: its update, and each batch's size, loss and norm of the gradient."""
    x, y, w, seen = X[client == OWNERS], Y[client == OWNERS], weights.copy(), []
    for start in [*range(0, len(y), 2)] * 2:
        error = x[start : start + 2] @ w - y[start : start + 2]
        gradient = 2 * error @ x[start : start + 2] / len(error)
        seen.append((len(error), np.mean(error**2), np.linalg.norm(gradient)))
        w -= RATE * gradient
    return w - weights, np.array(seen)


def mean_update(weights, clients):
    sizes = [sum(client == OWNERS) for client in clients]
    return np.average([by_hand(weights, client)[0] for client in clients], 0, sizes)


EVERYONE = ["ann", "bo", "cy"]
AFTER_ONE = mean_update(np.zeros(2), EVERYONE)


def after_two(clients):
    return AFTER_ONE + 0.5 * AFTER_ONE + mean_update(AFTER_ONE, clients)


@pytest.fixture(scope="module")
def line():
    layer = keras.layers.Dense(1, use_bias=False, kernel_initializer="zeros", name="slope")
    return learning.fed_avg(
        keras.Sequential([layer], name="line"),
        TABLE,
        loss="mse",
        metrics=[keras.metrics.RootMeanSquaredError(name="rmse"), "mae"],
        client_optimizer=keras.optimizers.SGD(RATE),
        server_optimizer=keras.optimizers.SGD(1.0, momentum=0.5),
        epochs=2,
    )


@pytest.fixture(scope="module")
def traced(line):
    with fl.trace() as trace:
        training = train(line, TABLE, rounds=3, test_data=TABLE, test_every=2)
    return trace, training


@pytest.fixture(scope="module")
def traced_network(network, data):
    with fl.trace() as trace:
        training = train(network, data, rounds=2)
    return trace, training


def check_round_two(trace):
    rows = trace.metrics().query("round == 2").set_index("client")
    for client in EVERYONE:
        update, seen = by_hand(AFTER_ONE, client)
        loss = np.average(seen[:, 1], weights=seen[:, 0])
        found = rows.loc[client, ["examples", "loss", "rmse", "update_norm"]].tolist()
        assert found == pytest.approx(
            [sum(client == OWNERS), loss, loss**0.5, np.hypot(*update)], 1e-4
        )
    state = trace.what_if(round=2, without=["bo"])
    assert state.weights[0][:, 0] == pytest.approx(after_two(["ann", "cy"]), 1e-4)


def test_metrics_are_each_clients_own(traced):
    trace, training = traced
    check_round_two(trace)
    metrics = trace.metrics()
    assert list(metrics) == [
        *("round", "client", "examples", "loss", "rmse", "mae", "update_norm"),
        *("test_examples", "test_loss", "test_rmse", "test_mae"),
    ]
    assert len(metrics) == 9 and set(metrics.dropna()["round"]) == {2}
    errors = (X @ after_two(EVERYONE) - Y) ** 2
    expected = [errors[client == OWNERS].mean() for client in EVERYONE]
    assert metrics.test_loss.dropna().tolist() == pytest.approx(expected, 1e-3)
    pooled = training.history.loc[1, ["loss", "rmse", "mae"]].to_dict()
    assert dict(trace.runs[0].summary.pooled) == pytest.approx(pooled)


def test_batches_are_those_of_the_round(traced):
    batches = traced[0].batches(client="ann", round=2)
    found = batches[["examples", "loss", "gradient_norm"]].to_numpy()
    assert found == pytest.approx(by_hand(AFTER_ONE, "ann")[1], 1e-3)
    assert batches.epoch.tolist() == [0, 0, 0, 1, 1, 1]
    assert batches.rows.tolist() == [[0, 1], [2, 3], [4]] * 2


def test_influence_is_the_loss_with_a_client_minus_the_loss_without(line):
    def loss(clients):
        return np.mean((X @ after_two(clients) - Y) ** 2)

    with fl.trace() as trace:
        train(line, TABLE, rounds=2)
        with fl.faults(dropout=1.0):
            influence = trace.influence(round=2, test_data=TABLE)
        assert fl.last_trace().runs[0].name == "fed_avg" and len(trace.runs) == 2
    expected = {c: loss(EVERYONE) - loss([o for o in EVERYONE if o != c]) for c in EVERYONE}
    assert influence.to_dict() == pytest.approx(expected, 1e-2)
    assert influence.is_monotonic_decreasing


def test_a_network_with_statistics_dropout_and_momentum(traced_network, network, data):
    trace, training = traced_network
    everyone, others = list(data), ["ann", "cy", "di"]
    expected = train(network, data, cohorts=[everyone, others]).state
    for without, state in ((["bo"], expected), ([], training.state)):
        found = trace.what_if(round=2, without=without)
        assert type(found.weights) is list
        for mine, right in zip(tf.nest.flatten(found), tf.nest.flatten(state), strict=True):
            np.testing.assert_allclose(mine, right, atol=1e-5)
    batches = trace.batches(client="ann", round=2)
    recorded = trace.metrics().set_index(["round", "client"]).loss[2, "ann"]
    assert np.average(batches.loss, weights=batches.examples) == pytest.approx(recorded, 1e-4)
    assert batches.attrs["explanation"] == ""
    rows = batches.rows.sum()
    assert rows != sorted(rows) == list(range(12))
    assert trace.batches(client="cy").empty


def test_what_if_starts_from_the_states_of_the_clients_and_of_the_parts():
    process = learning.scaffold(
        keras.Sequential([keras.layers.Dense(1, use_bias=False)]),
        FEW_BATCHES,
        loss="mse",
        aggregator=learning.TopK(0.5),
        client_settings=lambda round: {"learning_rate": RATE / round},
    )
    with fl.trace() as trace:
        train(process, FEW_BATCHES, rounds=3)
    expected = train(process, FEW_BATCHES, cohorts=[EVERYONE, ["ann", "cy"]]).state
    found = trace.what_if(round=2, without=["bo"])
    for mine, right in zip(tf.nest.flatten(found), tf.nest.flatten(expected), strict=True):
        np.testing.assert_allclose(mine, right, atol=1e-6)
    assert trace.batches(client="bo", round=2).attrs["explanation"] == ""


def test_layers_go_by_their_paths(traced_network, tmp_path):
    live, _ = traced_network
    live.save(tmp_path / "run.fedtrace")
    names = [layer.name for layer in live.runs[0].summary.weights]
    mean, kernel = names[3], names[5]
    assert mean.endswith("/moving_mean") and kernel.endswith("/kernel")
    for trace in (live, fl.load_trace(tmp_path / "run.fedtrace")):
        sent = trace.client_values("train_client")["bo"]["update"]
        for field in (kernel, kernel.partition("/")[2], f"update.{kernel}", "update[3]"):
            assert (trace.client_values("train_client", field=field)["bo"] == sent[3]).all()
        taken = trace.client_values("train_client", inputs=True)["bo"]["weights"]
        assert (
            trace.client_values("train_client", inputs=True, field=mean)["bo"] == taken[3]
        ).all()
        assert trace.client_table("train_client", field="update[5]").attrs == {
            "field": f"update.{mean}"
        }
        pd.testing.assert_frame_equal(trace.metrics(), live.metrics())
    assert kernel in live.heatmap("train_client", field="update[3]").text
    with pytest.raises(ValueError, match="several fields 'kernel'"):
        live.client_table("train_client", field="kernel")
    with pytest.raises(ValueError, match=f"Did you mean '{kernel}'"):
        live.client_table("train_client", field=kernel + "s")


def test_the_codes_of_a_layer_go_by_its_path():
    model = keras.Sequential([keras.layers.Dense(1, name="slope")], name="line")
    quantized = fl.learning.fed_avg(
        model, FEW_BATCHES, loss="mse", aggregator=fl.learning.QuantizedMean()
    )
    with fl.trace() as trace:
        train(quantized, FEW_BATCHES, rounds=1)
    assert "update.line/slope/bias.low" in set(trace.statistics("quantize").field)
    bias = trace.client_values("train_client", field="slope/bias")["bo"]
    assert trace.client_values("quantize", field="slope/bias")["bo"]["low"] == bias
    for field in ("update.line/slope/bias.low", "slope/bias.low", "update[1].low"):
        assert trace.client_values("quantize", field=field)["bo"] == bias


def test_a_nan_is_followed_to_the_row_of_the_table(line, tmp_path):
    x = X.copy()
    x[0, 0], x[13, 1] = np.nan, np.inf
    with pytest.warns(UserWarning), fl.trace() as trace:
        train(line, table(x, missing="drop"), rounds=2)
    batches = trace.batches(client="bo", round=1)
    first = batches.loc[2, ["layer", "nonfinite_rows", "nonfinite_table_rows", "nonfinite_columns"]]
    assert first.tolist() == ["line/slope", [4], [13], ["dose"]]
    said = "row 4 of this client (row 13 of the whole table), column 'dose'"
    assert said in repr(batches) and "row 13" in batches._repr_html_()
    with pd.option_context("display.max_columns", 4):
        assert "gradient_norm" in repr(batches)
    assert "The server's model had" in repr(trace.batches(client="ann", round=2))
    trace.save(tmp_path / "run.fedtrace")
    for found in (
        trace.first_nonfinite(),
        fl.load_trace(tmp_path / "run.fedtrace").first_nonfinite(),
    ):
        assert found.field == "update.line/slope/kernel" and found.from_input
        assert said in repr(found) and "of keras" not in repr(found)
    influence = trace.influence(round=1, test_data=TABLE)
    assert (influence.index[0], influence.iloc[0]) == ("bo", np.inf)


def test_a_nan_in_an_image_that_a_relu_may_hide():
    images = np.ones((3, 4, 4, 4, 1), np.float32)
    images[1, 3, 2, 1, 0] = np.nan
    data = {client: slices((own, Y[:4])) for client, own in zip(EVERYONE, images, strict=True)}
    layers = [keras.layers.Conv2D(1, 4, activation="relu", name="conv"), keras.layers.Flatten()]
    process = learning.fed_avg(keras.Sequential(layers), data, loss="mse", batch_size=4)
    with pytest.warns(UserWarning), fl.trace() as trace:
        train(process, data, cohorts=[["ann", "bo"]])
    said = trace.batches(client="bo", round=1, computation=process).attrs["explanation"]
    assert "conv'. It came from the data: row 3 of this client, column 'x[2, 1, 0]'" in said
    assert "may have changed" not in said
    assert trace.influence(test_data={"test": data["cy"]})["bo"] == np.inf
    assert len(trace.client_table("train_client", computation=process)) == 1
    with pytest.raises(ValueError, match="'cy' took no part in round 1"):
        trace.batches(client="cy")


def test_an_overflow_names_the_largest_number(line):
    x = X.copy()
    x[6, 0] = 3e25
    with pytest.warns(UserWarning), fl.trace() as trace:
        train(line, table(x), rounds=1)
    said = trace.batches(client="ann").attrs["explanation"]
    assert "in batch 1, in the loss" in said and "that batch is finite" in said
    assert "3e+25: row 2 of this client (row 6 of the whole table), column 'age'" in said


def test_a_round_that_failed(network, data, rows):
    x, y = rows["di"]
    bad = data | {"di": slices({"x": x, "y": np.where(np.arange(9) == 7, 5, y).astype(np.int32)})}
    with fl.trace() as trace, pytest.raises(fl.ClientError):
        train(network, bad, rounds=1)
    assert trace.metrics().client.tolist() == ["ann", "bo", "cy"]
    batches = trace.batches(client="di")
    assert 7 in batches.rows.iloc[-1] and f"Batch {len(batches) - 1} failed" in repr(batches)
    expected = train(network, data, cohorts=[["ann", "bo", "cy"]]).state.weights
    for mine, right in zip(trace.what_if(without=["di"]).weights, expected, strict=True):
        np.testing.assert_allclose(mine, right, atol=1e-5)
    with pytest.raises(ValueError, match=r"failed on client 'di'.*without=\['di'\]"):
        trace.influence(test_data=data)


def test_drop_outs_and_a_resumed_run(line, tmp_path):
    train(line, TABLE, rounds=1, checkpoint=tmp_path / "run")
    with fl.trace() as trace, fl.faults(dropout=["ann"]):
        train(line, TABLE, rounds=2, checkpoint=tmp_path / "run", test_data=TABLE)
    metrics = trace.metrics().dropna()
    assert metrics[["round", "client"]].values.tolist() == [[2, "bo"], [2, "cy"]]
    state = trace.what_if(round=2, without="cy")
    assert state.weights[0][:, 0] == pytest.approx(after_two(["bo"]), 1e-4)
    with pytest.raises(ValueError, match="'ann' dropped out"):
        trace.batches(client="ann")
    with pytest.raises(ValueError, match="must leave at least one"):
        trace.what_if(without=["bo", "cy"])


def test_rounds_and_evaluations_by_hand(line):
    seeds = {client: [0, 0] for client in TABLE}
    with fl.trace() as trace:
        first = line.next(line.initialize(), TABLE, seeds, [0, 0])["state"]
        line.next(first, TABLE, seeds, [0, 0])
        scores = line.evaluate(first.weights, {"new": TABLE["ann"]})
    check_round_two(trace)
    tested = trace.metrics().dropna(subset="test_loss")
    assert tested[["round", "client"]].values.tolist() == [[1, "new"]]
    assert tested.test_loss.item() == pytest.approx(scores["loss"])
    assert trace.metrics(computation=line.evaluate).test_examples.tolist() == [5]


def test_a_second_training_goes_on_counting(line):
    with fl.trace() as trace:
        for _ in range(2):
            train(line, TABLE, rounds=1, test_data=TABLE)
    first, second = (rows.drop(columns="round") for _, rows in trace.metrics().groupby("round"))
    assert first.values.tolist() == second.values.tolist()


def no_room_for_updates(room, wanted=()):
    return snapshot.Quota(0 if scopes.current().step.name == "train_client" else room, wanted)


@pytest.mark.parametrize(
    ("way", "has_room"), [("flat", False), ("chunks", False), ("localhost", True)]
)
@pytest.mark.filterwarnings("ignore:.*max_bytes")
def test_every_way_gives_the_same_summary(
    way, has_room, line, traced, shared_contexts, monkeypatch
):
    if way == "chunks":
        monkeypatch.setattr(sections, "MAX_HELD_BYTES", 0)
        monkeypatch.setattr(chunked_aggregation, "CHUNK_BYTES", 1)
    if not has_room:
        monkeypatch.setattr("fedlab.tracing.training._BYTES_READ_AT_ONCE", 100)
        monkeypatch.setattr("fedlab.tracing.capture.Quota", no_room_for_updates)
    install = fl.framework.get_context_stack().install
    context = fl.contexts.local() if way == "chunks" else install(shared_contexts(way))
    with context, fl.trace() as trace:
        train(line, TABLE, rounds=2)
    check_round_two(trace)
    assert trace.runs[1].summary.sketches == pytest.approx(traced[0].runs[1].summary.sketches, 1e-4)
    with contextlib.nullcontext() if has_room else pytest.raises(fl.MissingValueError):
        trace.client_values("train_client")


def test_asking_does_not_move_a_shuffle_on(line):
    def second_round(ask):
        pairs = slices((X, Y)).shuffle(18, seed=1).batch(2)
        data, seeds = {"ann": pairs, "bo": TABLE["bo"]}, {"ann": [0, 0], "bo": [0, 0]}
        with fl.trace() as trace:
            state = line.next(line.initialize(), data, seeds, [0, 0])["state"]
        if ask:
            batches = trace.batches(client="ann")
            assert "shuffles itself" in repr(batches) and sorted(batches.rows[:9].sum()) == [
                *range(18)
            ]
            assert trace.what_if().weights[0] == pytest.approx(state.weights[0])
            trace.influence(test_data=data)
        return line.next(state, data, seeds, [0, 0])["state"].weights[0].tolist()

    assert second_round(ask=True) == second_round(ask=False)


def test_data_that_has_changed_since_is_noticed(line):
    y = Y.copy()
    specs = tf.TensorSpec([None, 2]), tf.TensorSpec([None])
    data = {"ann": tf.data.Dataset.from_generator(lambda: [(X, y)], output_signature=specs)}
    with fl.trace() as trace:
        train(line, data, rounds=1)
    y *= 2
    assert "but the round recorded" in repr(trace.batches(client="ann"))


def test_what_if_for_a_process_of_your_own():
    @fl.federated_computation(fl.type_at_server(float), fl.type_at_clients(float))
    def add_mean(state, readings):
        return fl.federated_map(
            fl.tf_computation(lambda a, b: a + b), (state, fl.federated_mean(readings))
        )

    start = fl.federated_computation(lambda: fl.federated_value(0.0, fl.SERVER))
    with fl.trace() as trace:
        train(fl.templates.IterativeProcess(start, add_mean), {"ann": 1.0, "bo": 5.0}, rounds=2)
    assert trace.what_if(round=2, without=["bo"]) == 3 + 1
    with pytest.raises(ValueError, match="a process of your own"):
        trace.batches(client="bo")


def test_what_if_in_a_loop_of_your_own():
    @fl.federated_computation(fl.type_at_server(tf.float32), fl.type_at_clients(tf.float32))
    def add_mean(total, readings):
        mean = fl.federated_mean(readings)
        return fl.federated_map(fl.tf_computation(lambda a, b: a + b), (total, mean)), mean

    total = 0.0
    with fl.trace() as trace:
        for _ in range(3):
            total, _ = add_mean(total, {("site", 1): 1.0, ("site", 2): 5.0})
    assert trace.what_if(round=2, without=("site", 2)) == 3 + 1
    assert trace.what_if() == total == 9


QUESTIONS = {
    "batches": lambda trace: trace.batches(client="ann"),
    "what_if": lambda trace: trace.what_if(without=["ann"]),
    "influence": lambda trace: trace.influence(test_data=TABLE),
}


def test_where_there_is_no_answer(traced, tmp_path):
    traced[0].save(tmp_path / "run.fedtrace")
    with fl.trace() as plain:
        fl.federated_computation(fl.federated_sum, fl.type_at_clients(float))({"ann": 1.0})
    for name, ask in QUESTIONS.items():
        with pytest.raises(fl.MissingValueError, match=f"{name} runs a round again.*from a file"):
            ask(fl.load_trace(tmp_path / "run.fedtrace"))
        with pytest.raises(ValueError, match=f"{name} needs a round of training"):
            ask(plain)
    with pytest.raises(ValueError, match="no metrics of training"):
        plain.metrics()
    with pytest.raises(ValueError, match="no round 9: it has rounds 1 to 3"):
        traced[0].what_if(round=9)
    with pytest.raises(ValueError, match=r"no client 'bob'\. Did you mean 'bo'"):
        traced[0].what_if(without=["bob"])
