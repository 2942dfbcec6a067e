"""Linear regression on clients that disagree, in Keras and in NumPy."""

import keras
import numpy as np
import tensorflow as tf

from fedlab import learning

FEATURES, BATCH, RATE = 11, 4, 0.05
SIZE = FEATURES + 1


def _client(generator, count):
    x = generator.normal(generator.normal(), size=(count, FEATURES)).astype(np.float32) / 2
    return x, (x @ generator.normal(1, size=FEATURES)).astype(np.float32)


_generator = np.random.default_rng(0)
ROWS = {label: _client(_generator, 8 + 4 * at) for at, label in enumerate("abcdef")}
DATA = {label: tf.data.Dataset.from_tensor_slices(own).batch(BATCH) for label, own in ROWS.items()}


def make(algorithm=learning.fed_avg, **options):
    dense = keras.layers.Dense(1, kernel_initializer="zeros", name="dense")
    model = keras.Sequential([keras.Input([FEATURES]), dense], name="line")
    options.setdefault("client_optimizer", keras.optimizers.SGD(RATE))
    return algorithm(model, DATA, loss="mse", **options)


def train(algorithm, rounds=4, clients_per_round=3, **options):
    options |= {"rounds": rounds, "clients_per_round": clients_per_round, "progress": False}
    return learning.train(algorithm, DATA, **options)


def vector(weights):
    return np.concatenate([np.ravel(part) for part in weights])


def loss(weights, x, y):
    return np.mean((x @ weights[:-1] + weights[-1] - y) ** 2)


def gradient(weights, x, y):
    error = 2 * (x @ weights[:-1] + weights[-1] - y) / len(y)
    return np.append(error @ x, error.sum())


def descend(weights, label, rate=RATE, correction=0):
    """A client's weights after one epoch of SGD."""
    x, y = ROWS[label]
    for at in range(0, len(y), BATCH):
        step = gradient(weights, x[at : at + BATCH], y[at : at + BATCH]) + correction
        weights = weights - rate * step
    return weights


def by_examples(updates):
    return np.average(list(updates.values()), 0, [len(ROWS[label][1]) for label in updates])


def assert_close(got, wanted):
    np.testing.assert_allclose(got, wanted, rtol=1e-4, atol=2e-5)
