"""With one client, a round of FedAvg is an epoch of Keras's own `fit`."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import fedlab as fl
from fedlab import learning

layers, optimizers = keras.layers, keras.optimizers
slices = tf.data.Dataset.from_tensor_slices
X = np.random.default_rng(0).normal(size=(10, 4)).astype(np.float32)
Y, WEIGHTS = X.sum(1), np.arange(10, dtype=np.float32)


class Subclassed(keras.Model):
    def __init__(self):
        super().__init__()
        self.scale = layers.Normalization()
        self.scale.adapt(2 * X + 1)
        self.hidden = layers.Dense(3, "tanh", activity_regularizer="l1", bias_initializer="ones")
        self.norm, self.out = layers.BatchNormalization(), layers.Dense(1)

    def call(self, x, training=False):
        return self.out(self.norm(self.hidden(self.scale(x)), training=training))


class Halving(optimizers.schedules.LearningRateSchedule):
    def __call__(self, step):
        return 0.1 / 2 ** tf.cast(step, tf.float32)


def line():
    return keras.Sequential([layers.Dense(1, kernel_initializer="zeros", use_bias=False)])


def train(*args, **options):
    return learning.train(*args, progress=False, **options)


def test_a_round_is_an_epoch_of_fit():
    def optimizer():
        made = optimizers.SGD(Halving(), momentum=0.5, weight_decay=0.9, use_ema=True)
        made.exclude_from_weight_decay(var_names=["bias"])
        return made

    rows, model = slices((X, Y, WEIGHTS)), Subclassed()
    data, test = {"a": rows.batch(4, drop_remainder=True).prefetch(1)}, {"a": rows.batch(3)}
    algorithm = learning.fed_avg(
        model, data, loss="huber", metrics=[keras.losses.Huber()], client_optimizer=optimizer()
    )
    training = train(algorithm, data, rounds=1, test_data=test)

    model.compile(optimizer(), "huber", metrics=[keras.losses.Huber()], run_eagerly=True)
    fitted = model.fit(data["a"], shuffle=False, verbose=0).history
    for ours, theirs in zip(training.state.weights, model.get_weights(), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-5)
    expected = {name: values[0] for name, values in fitted.items()}
    for name, value in model.evaluate(test["a"], verbose=0, return_dict=True).items():
        expected[f"test_{name}"] = value
    expected |= {"examples": 8, "test_examples": 10}
    assert training.history.loc[1].to_dict() == pytest.approx(expected, rel=1e-4)


def test_sample_weights_by_key_and_a_schedule_at_the_server():
    rows = slices({"x": X, "y": Y, "sample_weight": WEIGHTS})
    data = {"a": rows.take(3), "b": rows.skip(3)}
    algorithm = learning.fed_sgd(line, data, loss="mse", server_optimizer=optimizers.SGD(Halving()))
    w = np.zeros(4)
    for rate in (0.1, 0.05):
        w -= rate * 2 * X.T @ (WEIGHTS * (X @ w - Y)) / len(X)
    np.testing.assert_allclose(train(algorithm, data, rounds=2).state.weights[0][:, 0], w, 1e-4)


@pytest.mark.parametrize(
    ("prepare", "size"),
    [
        (lambda rows: rows.batch(4, drop_remainder=True).cache(), None),
        (lambda rows: rows.batch(4, drop_remainder=True).unbatch(), 4),
        (lambda rows: rows.batch(4, drop_remainder=True).unbatch(), None),
    ],
)
def test_a_batch_is_told_from_an_example_of_the_same_shape(prepare, size):
    data = {"a": prepare(slices((X, X)))}
    evaluate = learning.fed_eval(
        keras.Sequential([layers.ReLU()]), data, loss="mse", batch_size=size
    )
    assert evaluate([], data)["examples"] == 8


def test_lambdas_score_a_flat_output_against_a_column_of_labels():
    data = {"a": slices((np.float32([0.9, 0.2, 0.8, 0.1]), [[1], [0], [0], [0]]))}
    evaluate = learning.fed_eval(
        layers.Identity(), data, loss=lambda y, p: abs(y - p), metrics=["accuracy", lambda y, p: p]
    )
    assert evaluate([], data) == pytest.approx(
        {"loss": 0.3, "accuracy": 0.75, "lambda": 0.5, "examples": 4}
    )


def test_a_step_of_the_models_own_is_not_passed_over_in_silence():
    class Own(keras.Sequential):
        def train_step(self, data):
            raise AssertionError

    with pytest.warns(UserWarning, match=r"Own\.train_step is not used"):
        learning.fed_eval(Own([layers.ReLU()]), {"a": slices((X, X))}, loss="mse")


def two_heads():
    x = keras.Input((4,))
    return keras.Model(x, [layers.Dense(1)(x), layers.Dense(1)(x)])


def sparing_a_variable():
    optimizer = optimizers.AdamW()
    optimizer.exclude_from_weight_decay(var_list=[keras.Variable(1.0)])
    return optimizer


@pytest.mark.parametrize(
    ("name", "make", "message"),
    [
        ("model", two_heads, "has 2 outputs.*but y has 1 part"),
        ("data", lambda: {"a": slices((X, Y)).repeat()}, "'a' never ends"),
        ("loss", lambda: keras.losses.Huber(reduction=None), "one number for a batch"),
        ("server_optimizer", lambda: optimizers.LossScaleOptimizer(optimizers.SGD()), "cannot"),
        ("client_optimizer", sparing_a_variable, "has no trainable weight of this model"),
        ("aggregator", lambda: fl.federated_mean, r"function of \(updates, examples"),
    ],
)
def test_what_would_train_wrongly_is_refused(name, make, message):
    usual = {"model": line, "data": {"a": slices((X, Y))}, "loss": "mse"}
    with pytest.raises((TypeError, ValueError), match=message):
        learning.fed_avg(**usual | {name: make()})


def test_train_refuses_what_does_not_fit_before_the_first_round(network, data):
    with fl.trace() as trace:
        with pytest.raises(TypeError, match=r"clients of fed_avg .* keep nothing"):
            train(network, data, rounds=1, client_state=0)
        with pytest.raises(TypeError, match=r"In test_data, client 'a'.*in the same way"):
            train(network, data, rounds=1, test_data={"a": slices((X, Y))})
        with pytest.raises(ValueError, match="never ends"):
            train(network, {"a": data["ann"].repeat()}, rounds=1)
    assert not trace.runs
