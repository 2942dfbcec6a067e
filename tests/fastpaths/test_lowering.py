"""A lowered graph does what the same graph does as it was traced."""

import hypothesis
import keras
import numpy as np
import pytest
from hypothesis import strategies as st

from fedlab.graphs import tf
from fedlab.graphs.running import loader
from fedlab.language.errors import ComputationError
from tests.support.dataset_loops import (
    ZERO,
    Dataset,
    assert_same,
    asserts,
    breaks,
    call_lowered,
    loops_left,
    mix,
    outcomes,
    plain,
    traced,
)


def reduces(ds):
    return ds.reduce((ZERO, 0), lambda state, x: (mix(state[0], x), state[1] + 1))


def nested(ds):
    total = ZERO
    for x in ds:
        for y in ds.take(x % 3):
            total = mix(total, x * y)
    return total


def epochs(ds):
    total, shuffled = ZERO, ds.shuffle(4, seed=1)
    for _ in tf.range(2):
        for x in shuffled.batch(2):
            total = mix(total, x)
    return total


def inside_cond_and_function(ds):
    inner = tf.function(plain)
    return inner(ds) if ds.cardinality() > 2 else -inner(ds.skip(1))


def enumerates(ds):
    total = ZERO
    for index, x in enumerate(ds):
        total += index * x
    return total


def shares_a_pipeline(ds):
    @tf.function
    def both(scale):
        odd = ds.map(lambda x: x * scale).filter(lambda x: x % 2 == 1)
        return plain(odd), breaks(odd), plain(odd.batch(2))

    return both(tf.constant(3, tf.int64))


def updates_variables(ds):
    total, seen = tf.Variable(ZERO), tf.Variable(ZERO)
    total.assign(5)
    for x in ds.map(lambda x: x + seen.assign_add(1)):
        total.assign(mix(total, x))
        if total > 9000:
            break
    before = total.read_value()
    total.assign_add(1)
    return before, total.read_value(), seen.read_value()


def looks_up(ds):
    table = tf.lookup.StaticHashTable(
        tf.lookup.KeyValueTensorInitializer(np.int64([1, 2]), ["one", "two"]), "?"
    )
    text = tf.constant("")
    for x in ds:
        text += table.lookup(x)
    return text


def ragged_and_sparse(ds):
    total = ZERO
    for rows in ds.map(tf.range).ragged_batch(2):
        total = mix(total, rows.row_lengths())
    for rows in ds.map(tf.range).sparse_batch(2, [9]):
        total = mix(total, rows.values)
    return total


def windows(ds):
    total = ZERO
    for window in ds.window(2):
        total = mix(total, plain(window))
    return total


def grows(ds):
    joined = ds.reduce(tf.zeros([0], tf.int64), lambda so_far, x: tf.concat([so_far, [x]], 0))
    array = tf.TensorArray(tf.int64, 0, dynamic_size=True, element_shape=[])
    for x in ds:
        array = array.write(array.size(), x)
    return joined, array.stack()


def loops_in_a_map(ds):
    return plain(ds.map(lambda x: Dataset.range(x).reduce(ZERO, mix)).batch(2))


def trains(ds):
    ones = keras.initializers.Constant(0.1)
    model = keras.Sequential([keras.Input([1]), keras.layers.Dense(1, kernel_initializer=ones)])
    optimizer = keras.optimizers.Adam(0.1)
    optimizer.build(model.trainable_variables)
    for batch in ds.batch(2):
        x = tf.cast(batch[:, None], tf.float32)
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean((model(x) - x) ** 2)
        optimizer.apply(tape.gradient(loss, model.trainable_variables))
    return [tf.convert_to_tensor(weight) for weight in model.weights]


def fails_in_an_unused_value(ds):
    count = 0
    for _ in ds.map(lambda x: tf.gather([1, 2], x)):
        count += 1
    return count


def fails_in_the_pipeline(ds):
    return plain(ds.map(tf.range).skip(1).batch(2))


LOOPS = [
    *(plain, reduces, breaks, nested, epochs, inside_cond_and_function, enumerates),
    *(shares_a_pipeline, updates_variables, looks_up, ragged_and_sparse, windows, grows),
    *(loops_in_a_map, trains, asserts, fails_in_an_unused_value, fails_in_the_pipeline),
]


@pytest.mark.parametrize("function", LOOPS)
def test_a_loop_is_lowered_and_does_the_same(function):
    node = traced(function)
    assert loops_left(node) == 0
    assert_same(node, lambda: Dataset.range(5))
    found, expected = (
        outcomes(call, node, Dataset.range(0), times=1) for call in (call_lowered, loader.call)
    )
    np.testing.assert_equal(found, expected)


def draws_with_a_seed(ds):
    total = 0.0
    for _ in ds:
        total += tf.random.uniform([], seed=1)
    return total


def exhausts_an_iterator(ds):
    total, others = ZERO, iter(ds.take(2))
    for _ in ds:
        total += next(others)
    return total


@pytest.mark.parametrize("function", [draws_with_a_seed, exhausts_an_iterator])
def test_a_loop_that_relies_on_tf_data_is_left_alone(function):
    node = traced(function)
    assert loops_left(node) == 1
    assert_same(node, lambda: Dataset.range(5))


def with_options(ds):
    options = tf.data.Options()
    options.experimental_optimization.shuffle_and_repeat_fusion = False
    return ds.with_options(options)


def shuffle_as_in_v1_graphs(ds):
    variant = tf.raw_ops.ShuffleDataset(
        input_dataset=tf.data.experimental.to_variant(ds),
        buffer_size=4,
        seed=1,
        seed2=2,
        output_types=[tf.int64],
        output_shapes=[[]],
    )
    return tf.data.experimental.from_variant(variant, ds.element_spec)


def total_of(batch):
    return tf.reduce_sum(batch + 1)


STEPS = {
    "shuffle": lambda ds: ds.shuffle(4, seed=1),
    "shuffle, repeat": lambda ds: ds.shuffle(4, seed=2).repeat(2),
    "old shuffle": shuffle_as_in_v1_graphs,
    "repeat, take": lambda ds: ds.repeat().take(7),
    "map": lambda ds: ds.map(lambda x: x * 3 + 1),
    "seeded map": lambda ds: ds.map(lambda x: x + tf.random.uniform([], 0, 9, tf.int64, seed=1)),
    "parallel map": lambda ds: ds.map(lambda x: x + 1, tf.data.AUTOTUNE),
    "filter": lambda ds: ds.filter(lambda x: x % 3 != 0),
    "take_while": lambda ds: ds.take_while(lambda x: x != 4),
    "scan": lambda ds: ds.scan(ZERO, lambda total, x: (total + x, total)),
    "batch": lambda ds: ds.batch(2).map(tf.reduce_max),
    "padded_batch": lambda ds: ds.map(lambda x: tf.range(x % 3)).padded_batch(2).map(total_of),
    "prefetch": lambda ds: ds.prefetch(tf.data.AUTOTUNE),
    "interleave": lambda ds: ds.interleave(lambda x: Dataset.range(x, x + 2), cycle_length=2),
    "cache": lambda ds: ds.cache(),
    "options": with_options,
}


def through(steps, ds):
    for step in steps:
        ds = STEPS[step](ds)
    return ds


@pytest.fixture(scope="module")
def plain_loop():
    return traced(plain)


@pytest.mark.parametrize("steps", [*([step] for step in STEPS), ["shuffle, repeat", "options"]])
def test_an_argument_keeps_its_order_from_call_to_call(plain_loop, steps):
    assert_same(plain_loop, lambda: through(steps, Dataset.range(6)))


@hypothesis.settings(max_examples=5)
@hypothesis.given(
    steps=st.lists(st.sampled_from(list(STEPS)), min_size=1, max_size=4),
    outside=st.integers(0, 2),
    loop=st.sampled_from([plain, reduces, breaks, enumerates]),
    size=st.integers(0, 7),
)
def test_generated_pipelines(steps, outside, loop, size):
    # How far a pipeline reads ahead of a loop that stops early, and so uses up seeds, is a race.
    reads_ahead = {"prefetch", "parallel map", "batch"} & set(steps)
    hypothesis.assume(not (reads_ahead and "shuffle" in str(steps) and "repeat" in str(steps)))

    def two_epochs(ds):
        ds = through(steps[outside:], ds)
        return loop(ds), loop(ds)

    node = traced(two_epochs)
    assert loops_left(node) == 0
    assert_same(node, lambda: through(steps[:outside], Dataset.range(size)))


def test_a_result_of_the_wrong_shape_is_still_an_error():
    with pytest.raises(ComputationError, match="shape"):
        call_lowered(traced(lambda ds: ds.reduce(ZERO, tf.add)), Dataset.range(4).batch(2))
