import keras
import numpy as np
import pytest
import tensorflow as tf

import fedlab as fl
from fedlab import learning

SGD = keras.optimizers.SGD
slices = tf.data.Dataset.from_tensor_slices


def line(inputs, **options):
    dense = keras.layers.Dense(1, use_bias=False, kernel_initializer="zeros", **options)
    return keras.Sequential([keras.Input((inputs,)), dense])


def train(*args, **options):
    return learning.train(*args, progress=False, **options)


def flat(training):
    return np.concatenate([weight.ravel() for weight in training.state.weights])


def gradient(w, x, y):
    return 2 * x.T @ (x @ w - y) / len(x)


def oracle(rows, client, server):
    w, filled = np.zeros(3), [(x, y) for x, y in rows.values() if len(x)]
    for round in (1, 2, 3):
        updates = [client(w, x, y) for x, y in filled]
        w = w + server(np.average(updates, 0, [len(x) for x, _ in filled]), round)
    return w


def test_one_weight_by_hand():
    data = {"a": slices(([[1.0]], [2.0])), "b": slices(([[1.0]], [4.0]))}
    model = line(1)
    algorithm = learning.fed_avg(model, data, loss="mse", client_optimizer=SGD(0.1))
    with fl.trace() as trace:
        training = train(algorithm, data, rounds=1)
    sent = trace.client_values("train_client", field="update[0]")
    assert {label: w.item() for label, w in sent.items()} == pytest.approx({"a": 0.4, "b": 0.8})
    assert training.history.loc[1].to_dict() == {"loss": 10, "examples": 2}
    assert trace.replay("train_client", client="b")["update"][0] == pytest.approx(0.8)
    assert model.get_weights()[0] == 0 == algorithm.initialize().weights[0]

    with fl.trace() as trace:
        train(algorithm, data | {"c": slices(([[1.0]], [90.0]))}, rounds=1)
        assert trace.outliers().index[0] == "c"
        with pytest.warns(UserWarning, match="The loss is nan in round 1"):
            train(algorithm, data | {"d": slices(([[1.0]], [np.nan]))}, rounds=1)
    found = trace.first_nonfinite()
    assert (found.client, found.step) == ("d", "train_client")
    model.set_weights(training.state.weights)
    assert model(np.ones((1, 1))).numpy() == pytest.approx(0.6)


def test_fed_prox_with_server_momentum_on_ready_batches(rows, data):
    def client(start, x, y):
        w = start
        for at in [*range(0, len(x), 4)] * 2:
            w = w - 0.1 * (gradient(w, x[at : at + 4], y[at : at + 4]) + 0.7 * (w - start))
        return w - start

    velocity = np.zeros(3)

    def server(update, round):
        velocity[:] = 0.9 * velocity + 0.5 * update
        return velocity

    batched = {label: dataset.batch(4) for label, dataset in data.items()}
    optimizers = {"client_optimizer": SGD(0.1), "server_optimizer": SGD(0.5, momentum=0.9)}
    algorithm = learning.fed_prox(line(3), batched, mu=0.7, loss="mse", epochs=2, **optimizers)
    training = train(algorithm, batched, rounds=3)
    np.testing.assert_allclose(flat(training), oracle(rows, client, server), rtol=1e-4)
    assert set(training.history.examples) == {26}


def test_fed_sgd_with_server_adam_and_a_regularizer(rows, data):
    m, v = np.zeros((2, 3))

    def server(update, round):
        m[:], v[:] = 0.9 * m + 0.1 * update, 0.999 * v + 0.001 * update**2
        return 0.1 * np.sqrt(1 - 0.999**round) / (1 - 0.9**round) * m / (np.sqrt(v) + 0.01)

    algorithm = learning.fed_sgd(
        line(3, kernel_regularizer=keras.regularizers.L2(0.3)),
        data,
        loss=keras.losses.MeanSquaredError(),
        server_optimizer=keras.optimizers.Adam(0.1, epsilon=0.01),
        batch_size=4,
    )
    expected = oracle(rows, lambda w, x, y: -gradient(w, x, y) - 0.6 * w, server)
    np.testing.assert_allclose(flat(train(algorithm, data, rounds=3)), expected, rtol=1e-4)


def test_evaluation_equals_that_of_the_pooled_data(rows, data):
    model = line(3, activation="sigmoid")
    model.set_weights([np.float32([[1], [2], [-1]])])
    metrics = ["accuracy", "AUC", "mae", keras.metrics.R2Score()]
    evaluate = learning.fed_eval(model, data, loss="binary_crossentropy", metrics=metrics)
    x, y = (np.concatenate(column) for column in zip(*rows.values(), strict=True))
    p = model(x).numpy()[:, 0]
    assert evaluate(model.get_weights(), data) == pytest.approx(
        {
            "loss": -np.log(np.where(y, p, 1 - p)).mean(),
            "accuracy": np.mean((p > 0.5) == y),
            "AUC": keras.metrics.AUC()(y, p).numpy(),
            "mae": np.abs(p - y).mean(),
            "r2_score": 1 - np.mean((p - y) ** 2) / y.var(),
            "examples": 26,
        },
        rel=1e-4,
    )


def test_padding_is_masked_and_metrics_keep_their_names():
    model = keras.Sequential([keras.layers.Embedding(3, 1, mask_zero=True)])
    padded = {"a": slices(([[1, 2, 0]], [[[1.0], [3.0], [99.0]]]))}
    metrics = [[keras.metrics.Recall(), keras.metrics.Recall()][1]]  # Keras numbers the second.
    evaluate = learning.fed_eval(model, padded, loss="mse", metrics=metrics)
    scores = evaluate([np.zeros((3, 1))], padded)
    assert scores == {"loss": 5, "recall": 0, "examples": 1}


def test_statistics_are_averaged_and_frozen_weights_stay(rows, data):
    frozen = keras.layers.Dense(1, use_bias=False, trainable=False)
    model = keras.Sequential([keras.layers.BatchNormalization(momentum=0.5, center=False), frozen])
    with fl.trace() as trace:
        weights = train(learning.fed_sgd(model, data, loss="mse"), data, rounds=1).state.weights
    pooled = np.concatenate([x for x, _ in rows.values()])
    np.testing.assert_allclose(weights[1], pooled.mean(0) / 2, rtol=1e-4)
    np.testing.assert_array_equal(weights[3], frozen.kernel)
    assert len(trace.client_values("train_client")["ann"]["update"]) == 3


def test_dropout_masks_differ_between_clients_and_rounds():
    twins = dict.fromkeys("ab", slices((np.ones((1, 40), np.float32), [1.0])))
    model = keras.Sequential([keras.layers.Dropout(0.5, seed=1), line(40)])
    algorithm = learning.fed_sgd(model, twins, loss="mae", server_optimizer=SGD(1e-4))

    def masks(seed):
        with fl.trace() as trace:
            train(algorithm, twins, rounds=2, seed=seed)
        sent = [trace.client_values("train_client", field="update[0]", round=n) for n in (1, 2)]
        return [(update != 0).tobytes() for round in sent for update in round.values()]

    assert len({*masks(0), *masks(1)}) == 8
    assert masks(0) == masks(0)


def test_one_seed_gives_the_same_bits_and_resumes(network, data, trained, tmp_path):
    options = {"clients_per_round": 3, "seed": 5, "checkpoint": tmp_path / "new" / "run.npz"}
    train(network, data, rounds=1, **options)
    with fl.trace() as trace:
        resumed = train(network, data, rounds=3, **options)
    assert len(trace.runs) == 2
    np.testing.assert_equal(resumed.state, trained.state)
    assert resumed.history.equals(trained.history) and resumed.cohorts == trained.cohorts
    np.testing.assert_equal(train(network, data, rounds=3, **options).state, trained.state)
    other = train(network, data, rounds=3, clients_per_round=3, seed=6)
    assert np.abs(flat(other) - flat(trained)).max() > 0.1  # It starts elsewhere, too.


@pytest.mark.parametrize("name", ["eager", "localhost"])
def test_other_contexts_agree(name, shared_contexts, network, data, trained):
    with fl.framework.get_context_stack().install(shared_contexts(name)):
        there = train(network, data, rounds=3, clients_per_round=3, seed=5)
    np.testing.assert_allclose(there.state.weights[0], trained.state.weights[0], atol=1e-5)
    np.testing.assert_allclose(there.history.loss, trained.history.loss, rtol=1e-4)


def test_test_data_is_scored_as_keras_would(network, rows, data, fresh_network):
    training = train(
        network,
        data,
        rounds=9,
        test_data={"ann": data["ann"]},
        test_every=2,
        stop_when=lambda row: row["test_accuracy"] >= 0,
    )
    fresh_network.set_weights(training.state.weights)
    x, y = rows["ann"]
    loss = -np.log(fresh_network(x).numpy()[range(12), y]).mean()
    np.testing.assert_allclose(training.history.test_loss, [np.nan, loss], rtol=1e-5)


def test_clients_that_drop_out_do_not_count(network, data):
    with fl.faults(dropout=["bo"]):
        faulty = train(network, data, cohorts=[["ann", "bo"], ["bo"]])
    np.testing.assert_equal(faulty.state, train(network, data, cohorts=[["ann"]]).state)
    np.testing.assert_equal(list(faulty.history.examples), [12, np.nan])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"data": [1]}, r"dict\(enumerate"),
        ({"data": {"a": np.ones(3)}}, "from_tensor_slices"),
        ({"data": {"a": slices({"age": [1]})}}, "keys 'x' and 'y'"),
        ({"data": {"a": slices(([[1.0] * 3], [1.0])).batch(1)}, "batch_size": 2}, "already"),
        ({"model": "dense"}, "Keras 3 model"),
        ({"metrics": "mae"}, "must be a list"),
        ({"metrics": ["mae", "mae"]}, "is taken"),
        ({"epochs": 0}, "`epochs` must be at least 1, got 0"),
        ({"client_optimizer": 0.1}, r"SGD\(0.1\)"),
        ({"aggregator": learning.Median}, r"Median\(\)"),
    ],
)
def test_mistakes_are_explained(data, change, message):
    with pytest.raises((TypeError, ValueError), match=message):
        learning.fed_avg(**{"model": line(3), "data": data, "loss": "mse"} | change)


@pytest.mark.parametrize("loss", ["bce", "binary_crossentropy", keras.losses.BinaryCrossentropy()])
def test_classes_1_and_2_are_refused_by_a_binary_loss_until_they_are_numbered(loss):
    rows = fl.datasets.from_arrays({"x": [0.5, 1.5], "y": [1, 2]}, client_ids=["a", "a"])
    model = keras.Sequential([keras.layers.Dense(1, activation="sigmoid")])
    with pytest.raises(ValueError, match=r"from 0 to 1, and the data has 2\. .*classes=\[1, 2\]"):
        learning.fed_eval(model, rows.batches(2), loss=loss)
    assert next(iter(rows.batches(2, classes=[1, 2])["a"]))[1].numpy().tolist() == [0, 1]


def test_a_stray_label_after_the_first_batch_names_its_client():
    rows = fl.datasets.from_arrays({"x": [0.5] * 4, "y": [1, 0, 1, 2]}, client_ids=list("aabb"))
    data = rows.batches(1)
    with pytest.raises(fl.ClientError, match="needs labels from 0 to 1") as caught:
        train(learning.fed_avg(line(1, activation="sigmoid"), data, loss="bce"), data, rounds=1)
    assert list(caught.value.clients) == ["b"]


def test_the_metrics_of_a_compiled_model_are_explained(data):
    model = line(3)
    model.compile(loss="mse", metrics=["mae"])
    with pytest.raises(ValueError, match="the list that you gave compile"):
        learning.fed_avg(model, data, loss=model.loss, metrics=model.metrics)
    model = line(3)
    model.compile(loss="mse")
    evaluate = learning.fed_eval(model, data, loss=model.loss, metrics=model.metrics)
    assert list(evaluate(model.get_weights(), data)) == ["loss", "examples"]


def test_a_nan_inside_keras_is_told_from_one_in_the_data():
    def clients(x):
        rows = fl.datasets.from_arrays({"x": [1.0, x], "y": [1.0, 1.0]}, client_ids=["a", "b"])
        return rows.batches(1)

    model = keras.Sequential([keras.layers.Dense(1, kernel_initializer="ones")])
    evaluate = learning.fed_eval(model, clients(1.0), loss="mse")
    with fl.trace() as trace:
        for x in (1e30, np.inf):
            evaluate(model.get_weights(), clients(x))
    overflow, in_data = (repr(trace.first_nonfinite(round=round)) for round in (1, 2))
    assert ".py of keras, line" in overflow and "grow too large" in overflow
    assert "came in with the input" in in_data and "of keras" not in in_data
