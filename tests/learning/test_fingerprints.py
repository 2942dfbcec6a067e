import keras
import numpy as np
import pytest
import tensorflow as tf

from fedlab.learning import fingerprints

X = np.arange(40, dtype=np.float32)


def rows(last=39, word="b"):
    return tf.data.Dataset.from_tensor_slices({"x": np.append(X[:-1], last), "y": [word] * 40})


@pytest.mark.parametrize(
    "prepare", [lambda d: d, lambda d: d.cache().shuffle(40).batch(3).prefetch(1)]
)
def test_a_changed_example_is_noticed_and_a_shuffle_is_not(prepare):
    used = prepare(rows())
    list(used)
    assert fingerprints.of(used) == fingerprints.of(prepare(rows()))
    assert len({fingerprints.of(prepare(d)) for d in (rows(), rows(0), rows(word="c"))}) == 3


def test_a_seeded_shuffle_is_not_moved_on():
    read, unread = (tf.data.Dataset.range(40).shuffle(40, seed=1) for _ in range(2))
    assert fingerprints.of(read)
    assert list(read.as_numpy_iterator()) == list(unread.as_numpy_iterator())


def test_data_that_differs_by_itself_has_none():
    numbers, layer = tf.data.Dataset.from_tensor_slices(X), keras.layers.GaussianNoise(1.0)
    unsteady = [
        numbers.shuffle(40).cache(),
        numbers.map(lambda x: x + tf.random.normal([])),
        numbers.map(lambda y: layer(y, training=True)),
        tf.data.Dataset.from_generator(X.__iter__, output_signature=numbers.element_spec),
    ]
    assert [fingerprints.of(dataset) for dataset in unsteady] == [None] * 4
