"""Tracing a Keras model is slow, so the tests share these."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from fedlab import learning
from tests.learning import linear


def make_network():
    return keras.Sequential(
        [
            keras.layers.Dense(8, use_bias=False),
            keras.layers.BatchNormalization(momentum=0.5),
            keras.layers.Dropout(0.5),
            keras.layers.Dense(2, activation="softmax"),
        ]
    )


@pytest.fixture(scope="session")
def rows():
    """Clients of different sizes, one of them empty."""
    generator = np.random.default_rng(0)
    sizes = {"ann": 12, "bo": 5, "cy": 0, "di": 9}
    xs = {label: generator.normal(size=(n, 3)).astype(np.float32) for label, n in sizes.items()}
    return {label: (x, (x[:, 0] > 0).astype(np.int32)) for label, x in xs.items()}


@pytest.fixture(scope="session")
def data(rows):
    slices = tf.data.Dataset.from_tensor_slices
    return {label: slices({"x": x, "y": y}) for label, (x, y) in rows.items()}


@pytest.fixture(scope="session")
def network(data):
    """With everything that has a state or a seed."""
    return learning.fed_avg(
        make_network,
        data,
        loss="sparse_categorical_crossentropy",
        metrics=["accuracy"],
        client_optimizer="adam",
        server_optimizer=keras.optimizers.SGD(1.0, momentum=0.5),
        batch_size=6,
    )


@pytest.fixture(scope="session")
def trained(network, data):
    return learning.train(network, data, rounds=3, clients_per_round=3, seed=5, progress=False)


@pytest.fixture
def fresh_network():
    model = make_network()
    model.build((None, 3))
    return model


@pytest.fixture(scope="session")
def plain():
    return linear.make()


@pytest.fixture(scope="session")
def top_k():
    return linear.make(aggregator=learning.TopK(2))
