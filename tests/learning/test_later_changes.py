"""What changes in a model or an optimizer after the algorithm was made is reported."""

import random
import types

import keras
import numpy as np
import pytest
import tensorflow as tf

from fedlab import learning

X = np.random.default_rng(0).normal(size=(4, 2)).astype(np.float32)
DATA = {"ann": tf.data.Dataset.from_tensor_slices((X, X.sum(1))).batch(2)}
layers, optimizers = keras.layers, keras.optimizers

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def make():
    random.seed(0)  # Keras seeds its initializers from it.
    body = layers.Dense(3, "tanh", kernel_regularizer=keras.regularizers.L2(0.1), name="body")
    model = keras.Sequential(
        [keras.Input([2]), body, layers.Dropout(0.1), layers.Dense(1, use_bias=False)]
    )
    schedule = optimizers.schedules.ExponentialDecay(0.5, 10, 0.9)
    sgd, server = optimizers.SGD(0.2), optimizers.Adam(schedule)
    algorithm = learning.fed_avg(
        model, DATA, loss="mse", client_optimizer=sgd, server_optimizer=server
    )
    return types.SimpleNamespace(**locals())


def train(made):
    return learning.train(made.algorithm, DATA, rounds=1, test_data=DATA, progress=False)


@pytest.fixture(scope="module")
def made():
    return make()


@pytest.mark.parametrize(
    ("owner", "name", "value", "report"),
    [
        ("sgd", "learning_rate", 0.01, "`learning_rate` of client_optimizer from 0.2 to 0.01"),
        ("sgd", "clipnorm", 1.0, "`clipnorm` of client_optimizer from None to 1"),
        ("server", "beta_1", 0.5, "`beta_1` of server_optimizer from 0.9 to 0.5"),
        ("schedule", "decay_rate", 0.5, "`decay_rate` of the learning_rate of server_optimizer"),
        ("body", "trainable", False, "`trainable` of the layer 'body' from True to False"),
        ("body", "activation", keras.activations.relu, "`activation` of the layer 'body'"),
        ("body.kernel", "trainable", False, "`trainable` of the weight '.*body/kernel'"),
        ("body.kernel", "constraint", keras.constraints.NonNeg(), "`constraint` of the weight"),
        ("body.kernel_regularizer", "l2", 0.5, "`l2` of the kernel_regularizer of the layer"),
        ("model.layers[1]", "rate", 0.5, "`rate` of the layer 'dropout.*' from 0.1 to 0.5"),
    ],
)
def test_a_change_is_named_before_the_first_round(made, owner, name, value, report):
    part = eval(owner, vars(made))
    before = getattr(part, name)
    before = float(before.numpy()) if name == "learning_rate" else before
    setattr(part, name, value)
    try:
        for start in (train, lambda made: made.algorithm.initialize()):
            with pytest.raises(UserWarning, match=f"{report}.*call fed_avg again"):
                start(made)
    finally:
        setattr(part, name, before)
    made.algorithm.initialize()


def test_the_run_and_its_evaluation_use_the_model_as_it_was(made):
    changed = make()
    changed.body.trainable, changed.body.activation = False, keras.activations.relu
    changed.model.add(layers.Dense(1))
    with pytest.warns(UserWarning, match="`layers` of the model"):
        assert train(changed).history.equals(train(made).history)
    assert len(changed.model.layers) == 4 and not changed.body.trainable


def test_a_layer_s_dict_is_a_setting_but_what_it_sets_itself_is_not():
    class Scaling(keras.Layer):
        def __init__(self):
            super().__init__()
            self.options, self.calls = {"factor": 1.0}, 0

        def call(self, x):
            self.calls += 1
            return x * self.options["factor"]

    model = keras.Sequential([layers.Dense(1), scaling := Scaling()])
    first = types.SimpleNamespace(algorithm=learning.fed_sgd(model, DATA, loss="mse"))
    evaluate = learning.fed_eval(model, DATA, loss="mse")
    history = train(first).history
    scaling.options["factor"] = 10.0
    with pytest.warns(UserWarning, match="`options` of the layer 'scaling'"):
        assert train(first).history.equals(history)
    with pytest.warns(UserWarning, match="call fed_eval again"):
        evaluate(model.get_weights(), DATA)


def test_using_the_model_and_the_optimizer_elsewhere_is_no_change(made):
    weights = made.model.get_weights()
    made.model.compile(made.sgd, "mae", metrics=["mse"], run_eagerly=True)
    made.model.fit(DATA["ann"], verbose=0, shuffle=False)
    made.model.evaluate(DATA["ann"], verbose=0)
    made.model.predict(X, verbose=0)
    made.model.set_weights(weights)
    assert np.isfinite(train(made).history.test_loss[1])


def test_data_of_another_type_is_tried_on_the_model_only_once():
    class Counting(keras.Layer):
        calls = 0

        def call(self, x):
            Counting.calls += 1
            return x[:, 0]

    evaluate, single = learning.fed_eval(Counting(), DATA, loss="mse"), [DATA["ann"].unbatch()]
    first, calls = evaluate([], single), Counting.calls
    assert evaluate([], single) == first and Counting.calls == calls
