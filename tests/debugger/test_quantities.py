"""No number mixes unlike fields, and the default of `outliers` is the training update."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import fedlab as fl
from tests.support.programs import FLOATS

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def sent_by(function, aggregate=lambda value: value):
    step = fl.tf_computation(function, tf.float32)
    program = fl.federated_computation(lambda x: aggregate(fl.federated_map(step, x)), FLOATS)
    with fl.trace() as trace:
        program([1.0, 2.0])
    return trace


def vector(x, *numbers):
    return x * tf.constant(numbers, tf.float32)


@pytest.mark.parametrize(
    ("function", "field"),
    [
        (lambda x: {"n": 200, "loss": x * 50, "delta": [vector(x, 3), vector(x, 4)]}, "delta"),
        (lambda x: (200, vector(x, 3, 4), x * 50), "[1]"),
        (lambda x: [x * 50, vector(x, 3, 4)], "[1]"),
        (lambda x: {"sums": vector(x, 9, 9, 9), "update": vector(x, 3, 4)}, "update"),
        (lambda x: {"counts": [7, 7, 7], "out": {"w": vector(x, 3, 4), "loss": x}}, "out.w"),
        (lambda x: [vector(x, 3), vector(x, 0, 4)], None),
        (lambda x: {"name": "ann", "w": vector(x, 3, 4)}, None),
    ],
)
def test_a_norm_is_of_the_main_field_alone(function, field):
    trace = sent_by(function)
    table = trace.client_table("lambda_1")
    assert (table.loc[1].tolist(), table.attrs["field"]) == ([5, 10], field)
    assert trace.outliers("lambda_1").norm.tolist() == [5, 10]
    if field:
        assert f"field {field} " in trace.heatmap("lambda_1").text
        assert f"field {field} " in trace.outliers("lambda_1").columns.name


def test_a_scalar_bias_is_part_of_an_update_and_is_never_left_out_in_silence():
    def work(x):
        return {"update": {"w": vector(x, 0, 3), "b": 4 * x}, "n": 50}

    trace = sent_by(work, lambda sent: fl.federated_mean(sent["update"]))
    assert trace.outliers().norm.tolist() == [5, 10]
    assert trace.client_table("work", field="update").loc[1].tolist() == [5, 10]

    trace = sent_by(lambda x: {"delta": work(x)["update"]}, fl.federated_mean)
    for ask in (trace.outliers, lambda: trace.client_table("lambda_1", field="delta")):
        with pytest.warns(UserWarning, match="choose: 'delta.w', 'delta.b'"):
            ask()


def test_named_arrays_are_one_quantity_only_if_the_program_or_the_user_treats_them_as_one():
    def layers(x):
        return {"model": {"kernel": vector(x, 0, 3), "bias": vector(x, 4)}}

    assert sent_by(layers, fl.federated_mean).client_table("layers").loc[1, 0] == 5
    assert sent_by(layers).client_table("layers", field="model").loc[1, 0] == 5
    with pytest.warns(UserWarning, match="choose: 'model.kernel', 'model.bias'"):
        assert sent_by(layers).client_table("layers").loc[1, 0] == 3


def test_a_model_with_a_lone_bias_is_one_quantity_and_its_evaluation_is_passed_over():
    model = fl.to_type({"w": (tf.float32, [1]), "b": tf.float32})

    @fl.tf_computation(model, tf.float32)
    def fit(weights, x):
        return {"w": vector(x, 3), "b": 4 * x}

    @fl.federated_computation(fl.type_at_server(model), FLOATS)
    def one_round(weights, data):
        return fl.federated_mean(fl.federated_map(fit, (fl.federated_broadcast(weights), data)))

    @fl.federated_computation(fl.type_at_server(model), FLOATS)
    def evaluate(weights, data):
        return fl.federated_sum(fl.federated_broadcast(weights).b + data)

    with fl.trace() as trace:
        evaluate(one_round({"w": [0], "b": 0}, [1.0, 2.0, 9.0]), [50.0, 1.0, 2.0])
    assert trace.outliers().norm.to_dict() == {2: 45, 0: 5, 1: 10}
    assert trace.outliers(computation="evaluate").index[0] == 0
    with fl.trace() as trace:
        one_round({"w": [0], "b": 0}, [1.0, 2.0, 9.0])
        fl.federated_computation(fl.federated_sum, FLOATS)([50.0, 1.0, 2.0])
    assert trace.outliers().index[0] == 0


def test_in_a_training_the_update_counts_and_not_the_size_of_the_client(tmp_path):
    def rows(count, y):
        return tf.data.Dataset.from_tensor_slices((tf.ones([count, 1]), tf.fill([count, 1], y)))

    data = {"big": rows(200, 1.0), "ann": rows(4, 1.1), "bo": rows(4, 0.9), "odd": rows(4, -2.0)}
    layer = keras.layers.Dense(1, use_bias=False, kernel_initializer="zeros")
    algorithm = fl.learning.fed_sgd(
        keras.Sequential([layer]),
        data,
        loss="mse",
        metrics=["mae"],
        aggregator=fl.learning.SimulatedSecureMean(),
    )
    with fl.trace() as live:
        done = fl.learning.train(algorithm, data, rounds=1, test_data=data, progress=False)
        assert live.outliers().index[0] == "odd"
        algorithm.evaluate(done.state.weights, data)
    live.save(tmp_path / "run.fedtrace")
    for trace in (live, fl.load_trace(tmp_path / "run.fedtrace")):
        np.testing.assert_allclose(trace.client_table("train_client"), [[2, 2.2, 1.8, 4]], 1e-5)
        ranked = trace.outliers()
        assert ranked.index[0] == trace.outliers(round=1).index[0] == "odd"
        assert ranked.columns.name == "field update of train_client, round 1 of fed_sgd"
    assert [run.after_round for run in live.runs] == [None, 1, None]
    records = [item for run in live.runs for item in (run, *run.steps, *run.events)]
    assert {item.source.file for item in records} == {__file__}
