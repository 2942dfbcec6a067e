"""What `fit` trains gives Keras's value: `fit` on each client, then the mean by examples."""

import functools

import keras
import numpy as np
import pytest
import tensorflow as tf

import fedlab as fl
from fedlab import learning

layers, optimizers = keras.layers, keras.optimizers
slices = tf.data.Dataset.from_tensor_slices
X = np.random.default_rng(0).normal(size=(9, 4)).astype(np.float32)
Y, CLASSES, WEIGHTS = X.sum(1, keepdims=True), np.arange(9) % 3, np.arange(9, dtype=np.float32)

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def clients(*columns):
    rows = slices(columns)
    return {"ann": rows.take(3).batch(2), "bo": rows.skip(3).batch(2)}


def train(algorithm, data, **options):
    return learning.train(algorithm, data, **{"rounds": 1, "progress": False} | options)


def by_hand(model, data, optimizer, **options):
    first, fitted, logs = model.get_weights(), [], []
    for dataset in data.values():
        model.set_weights(first)
        model.compile(optimizer(), run_eagerly=True, **options)
        logs.append(model.fit(dataset, shuffle=False, verbose=0).history)
        fitted.append(model.get_weights())
    weights = [np.average(each, 0, [3, 6]) for each in zip(*fitted, strict=True)]
    assert any(np.any(was != now) for was, now in zip(first, weights, strict=True))
    return weights, {
        name: np.average([log[name][0] for log in logs], 0, [3, 6]) for name in logs[0]
    }


def assert_like_keras(model, data, optimizer=lambda: optimizers.SGD(0.05), **options):
    first = model.get_weights()
    training = train(learning.fed_avg(model, data, client_optimizer=optimizer(), **options), data)
    weights, logs = by_hand(model, data, optimizer, **options)
    for ours, theirs, start in zip(training.state.weights, weights, first, strict=True):
        moved = np.abs(theirs - start).max()
        np.testing.assert_allclose(ours, theirs, atol=1e-3 * moved + 2e-7, rtol=0)
    return training.history.loc[1].drop("examples").to_dict(), logs


def two_heads(as_dict=False):
    x = keras.Input((4,))
    hidden = layers.Dense(3, "tanh", use_bias=False, name="body")(x)
    size, kind = (
        layers.Dense(1, use_bias=False, name="size")(hidden),
        layers.Dense(3, "softmax", use_bias=False, name="kind")(hidden),
    )
    return keras.Model(x, {"size": size, "kind": kind} if as_dict else [size, kind])


def two_layers(**options):
    options["use_bias"] = False
    body, head = layers.Dense(3, name="body", **options), layers.Dense(1, name="head", **options)
    return keras.Sequential([keras.Input((4,)), body, head], name="net")


LOSSES = {"size": "mse", "kind": "sparse_categorical_crossentropy"}


def test_several_outputs():
    data = clients(X, (Y, CLASSES), (WEIGHTS, 1 + WEIGHTS % 2))
    options = {
        "loss": [*LOSSES.values()],
        "loss_weights": [0.2, 3.0],
        "metrics": [["mae"], ["acc"]],
    }
    ours, theirs = assert_like_keras(two_heads(), data, **options)
    assert ours == pytest.approx(theirs, rel=1e-4)


@pytest.mark.parametrize(
    ("as_dict", "columns", "options"),
    [
        (False, [{"kind": CLASSES, "size": Y}], {"loss_weights": {"kind": 3.0, "size": 0.2}}),
        (True, [{"size": Y, "kind": CLASSES}, WEIGHTS], {"metrics": {"kind": ["accuracy"]}}),
    ],
)
def test_several_outputs_are_matched_by_name(as_dict, columns, options):
    model, rows = two_heads(as_dict), slices((X, *columns)).batch(9)
    ours = learning.fed_eval(model, {"a": rows}, loss=LOSSES, **options)(
        model.get_weights(), [rows]
    )
    model.compile(loss=LOSSES, run_eagerly=True, **options)
    theirs = model.evaluate(rows, verbose=0, return_dict=True)
    assert ours == pytest.approx(theirs | {"examples": 9}, rel=1e-4)


def test_a_listed_weight_and_an_output_without_a_loss_are_not_decayed():
    model = two_heads()

    def sparing():
        made = optimizers.SGD(0.1, weight_decay=0.5)
        made.exclude_from_weight_decay(var_list=[model.get_layer("body").kernel])
        return made

    with pytest.warns(UserWarning, match="Gradients do not exist for .*kind/kernel"):
        assert_like_keras(model, clients(X, (Y, CLASSES)), sparing, loss=["mse", None])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"loss": ["mse"] * 3}, r"2 outputs, \['size', 'kind'\], but `loss` has 3 parts"),
        ({"loss": {"size": "mse", "kin": "mse"}}, "`loss` has the key 'kin'"),
        ({"loss_weights": {"knd": 1.0}}, "`loss_weights` has the key 'knd'"),
        ({"metrics": ["mae"]}, "`metrics` has 1 part"),
        ({"data": clients(X, {"size": Y})}, "no labels for the model's output 'kind'"),
    ],
)
def test_parts_that_do_not_match_the_outputs_are_named(options, message):
    usual = {"data": clients(X, (Y, CLASSES)), "loss": LOSSES}
    with pytest.raises(ValueError, match=message):
        learning.fed_avg(two_heads(), **usual | options)


def test_loss_weights_of_compile_are_not_dropped_in_silence():
    model = two_heads()
    model.compile(loss=LOSSES, loss_weights={"size": 1.0, "kind": 2.0})
    with pytest.warns(UserWarning, match="Pass loss_weights={'size': 1.0, 'kind': 2.0}"):
        learning.fed_eval(model, clients(X, (Y, CLASSES)), loss=model.loss)


def test_a_loss_and_a_metric_read_the_weights_of_this_model_and_of_another():
    model, teacher = (
        keras.Sequential([keras.Input((4,)), layers.Dense(1, use_bias=False)]),
        two_layers(),
    )

    def size(y, predicted):
        return tf.reduce_sum(model.layers[0].kernel ** 2) + 0 * predicted

    @tf.function
    def loss(y, predicted):
        target = y + tf.reduce_sum(teacher.layers[1].kernel)
        return keras.losses.mean_squared_error(target, predicted) + 2.0 * size(y, predicted)[:, 0]

    ours, theirs = assert_like_keras(model, clients(X, Y), loss=loss, metrics=[size])
    assert ours["loss"] == pytest.approx(theirs["loss"], rel=1e-4)
    weights = [np.ones_like(weight) for weight in model.get_weights()]
    evaluate = learning.fed_eval(model, clients(X, Y), loss="mse", metrics=[size])
    assert evaluate(weights, clients(X, Y))["size"] == 4


def test_a_model_may_have_only_the_loss_that_it_adds():
    def model():
        hidden = layers.Dense(2, activity_regularizer="l2", kernel_initializer="ones")
        return keras.Sequential([keras.Input((4,)), hidden])

    assert_like_keras(model(), clients(X, Y), loss=None)
    with pytest.raises(TypeError, match="Only a model that calls add_loss"):
        learning.fed_avg(two_layers(kernel_regularizer="l2"), clients(X, Y), loss=None)


def test_noise_from_keras_s_global_generator_differs_between_clients():
    class Noisy(keras.Layer):
        def build(self, shape):
            self.scale = self.add_weight((), "ones")
            self.seen = keras.metrics.Mean(name="seen")

        def call(self, x):
            self.seen.update_state(x)
            return self.scale * keras.random.normal(keras.ops.shape(x))

    twins = dict.fromkeys("ab", slices((X, X)))
    with pytest.warns(UserWarning, match="changes .*seen/total.*pass it in `metrics`"):
        algorithm = learning.fed_sgd(Noisy(), twins, loss="mse")
    with fl.trace() as trace:
        train(algorithm, twins)
    assert len(set(trace.client_values("train_client", field="update[0]").values())) == 2


def tiny_loss(y, predicted):
    return 1e-9 * keras.losses.mean_squared_error(y, predicted)


def half_precision(use_bias=False):
    dense = layers.Dense(1, use_bias=use_bias, dtype="mixed_float16")
    model = keras.Sequential([keras.Input((4,)), dense])
    model.dtype_policy = "mixed_float16"
    return model


def test_the_loss_is_scaled_under_mixed_float16():
    assert_like_keras(half_precision(), clients(X, Y), lambda: optimizers.SGD(1e7), loss=tiny_loss)

    model, data = half_precision(use_bias=True), clients(X, Y)
    algorithm = learning.fed_sgd(model, data, loss=tiny_loss, server_optimizer=optimizers.SGD(1e7))
    bias = train(algorithm, data).state.weights[1]
    assert bias == pytest.approx(0.02 * np.mean(Y - model(X).numpy()), rel=0.05)


def test_steps_that_loss_scaling_skips_are_reported_and_the_advice_works():
    model, data = half_precision(), clients(X, 30 * Y)
    with pytest.warns(UserWarning, match="skipped 100% .*initial_scale=128"):
        train(learning.fed_avg(model, data, loss="mse"), data)

    def scaled():
        return optimizers.LossScaleOptimizer(optimizers.SGD(0.001), initial_scale=128.0)

    assert assert_like_keras(model, data, scaled, loss="mse")[0]["skipped_by_loss_scaling"] == 0


def test_an_optimizer_chooses_by_a_weight_s_path_on_clients_and_at_the_server():
    def optimizer(**options):
        muon = optimizers.Muon(0.05, exclude_layers=["head"], ns_steps=1)
        by_path = {".*first.*": optimizers.SGD(0.01, momentum=0.5)}
        return optimizers.MultiOptimizer(optimizers.OptimizerMap(muon, by_path), **options)

    names = {"first": 2, "body": 2, "head": 1}
    stack = [layers.Dense(units, use_bias=False, name=name) for name, units in names.items()]
    model, data = keras.Sequential([keras.Input((4,)), *stack]), clients(X, Y)
    on_clients = functools.partial(optimizer, loss_scale_factor=4.0)
    both = {"client_optimizer": on_clients(), "server_optimizer": optimizer()}
    training = train(learning.fed_avg(model, data, loss="mse", **both), data, rounds=2)

    server = optimizer()
    for _ in range(2):
        start = model.get_weights()
        mean, _ = by_hand(model, data, on_clients, loss="mse")
        model.set_weights(start)
        server.apply(
            [tf.constant(a - b, "float32") for a, b in zip(start, mean, strict=True)], model.weights
        )
    for ours, theirs in zip(training.state.weights, model.get_weights(), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-5)


@pytest.fixture(scope="module")
def weighted():
    model = two_layers()
    return model, learning.fed_avg(model, clients(X, Y, WEIGHTS), loss="mse")


def test_test_data_may_lack_the_sample_weights_of_training(weighted):
    _, algorithm = weighted
    training = train(algorithm, clients(X, Y, WEIGHTS), test_data=clients(X, Y))
    twin = two_layers()
    twin.set_weights(training.state.weights)
    errors = (twin(X).numpy() - Y)[:, 0] ** 2
    assert training.history.test_loss[1] == pytest.approx(errors.mean(), rel=1e-5)
    for data, loss in (
        (clients(X, Y), errors.mean()),
        (clients(X, Y, WEIGHTS), np.mean(errors * WEIGHTS)),
        ([slices({"x": X, "y": Y[:, 0].astype(np.float64)})], errors.mean()),
    ):
        assert algorithm.evaluate(training.state.weights, data)["loss"] == pytest.approx(loss, 1e-5)


def test_labels_of_a_later_client_are_checked_before_the_first_round(weighted):
    data = clients(X, Y, WEIGHTS) | {"zed": slices((X, np.ones((9, 3, 2)), WEIGHTS)).batch(2)}
    with pytest.raises(ValueError, match=r"'zed' of data has labels of shape \(None, 3, 2\)"):
        train(weighted[1], data, cohorts=[["ann"]])


def test_evaluate_says_what_does_not_fit(weighted):
    model, algorithm = weighted
    weights = model.get_weights()
    with pytest.raises(TypeError, match=r"'ann' has elements of <float32\[\?,3\].*float32\[\?,4\]"):
        algorithm.evaluate(weights, clients(X[:, :3], Y))
    with pytest.raises(ValueError, match=r"'ann' of data has labels of shape \(None, 3, 2\)"):
        algorithm.evaluate(weights, clients(X, np.ones((9, 3, 2))))
    for wrong in (model, algorithm.initialize()):
        with pytest.raises(TypeError, match=r"`weights` must be .*model\.get_weights\(\)"):
            algorithm.evaluate(wrong, clients(X, Y))
    with pytest.raises(TypeError, match="a dataset for each client"):
        algorithm.evaluate(weights, slices((X, Y)))


@pytest.mark.parametrize(
    ("units", "y", "options", "advice"),
    [
        (3, X, {"loss": "mse"}, "so that the two shapes are equal"),
        (2, Y[:, 0], {"loss": "mse"}, "so that the two shapes are equal"),
        (3, CLASSES, {"loss": "categorical_crossentropy"}, "with 'sparse' in its name"),
        (3, np.eye(3)[CLASSES], {"loss": LOSSES["kind"]}, "without 'sparse' in its name"),
        (2, CLASSES + 1, {"loss": LOSSES["kind"]}, "from 0 to 1, got 1 to 2"),
        (2, CLASSES % 2, {"loss": LOSSES["kind"], "metrics": ["mae"]}, "two shapes are equal"),
        (3, X, {"loss": lambda y, p: tf.square(y - p)}, "The error was"),
    ],
)
def test_labels_that_do_not_fit_are_named_with_both_shapes(units, y, options, advice):
    data = {"nobody": slices((X, y)).take(0), "bo": slices((X, y))}
    with pytest.raises(ValueError, match=advice) as caught:
        learning.fed_avg(keras.Sequential([layers.Dense(units, "softmax")]), data, **options)
    assert f"client 'bo' of data has labels of shape {(None, *y.shape[1:])}" in str(caught.value)
    assert f"output has shape (None, {units})" in str(caught.value)


def test_labels_that_keras_would_repeat_get_a_warning():
    with pytest.warns(UserWarning, match=r"\(None, 1\).*\(None, 3\).*repeats"):
        learning.fed_eval(keras.Sequential([layers.Dense(3)]), clients(X, Y), loss="mse")


def test_another_backend_of_keras_is_named(monkeypatch):
    monkeypatch.setattr(keras.backend, "backend", lambda: "jax")
    with pytest.raises(RuntimeError, match="the backend is 'jax'"):
        learning.fed_avg(None, {}, loss="mse")
