"""A lowered graph does what the same graph does as it was traced."""

import concurrent.futures
import contextvars
import gc
import os
import subprocess
import sys
import threading
from asyncio import CancelledError

import hypothesis
import keras
import numpy as np
import pytest
from hypothesis import strategies as st

import fedlab as fl
from fedlab.graphs import dataset_bytes, graph_defs, loader, lowering, tf, tracer
from fedlab.language import interrupts, structure
from fedlab.language.errors import ComputationError

Dataset = tf.data.Dataset
NUMBERS = fl.SequenceType(np.int64)
ZERO = np.int64(0)


def traced(function):
    def body(dataset):
        return tracer.call_with_autograph(function, [dataset], {})

    return tracer.trace(body, NUMBERS, name=function.__name__)


def graph_of(node):
    return tf.compat.v1.GraphDef.FromString(node.graph.graph_def)


def loops_left(node):
    nodes = graph_defs.all_nodes(lowering.lower(graph_of(node)))
    return sum(each.op == "ReduceDataset" for each in nodes)


def outcomes(call, node, dataset, times=2):
    """Of several calls on one dataset, which a shuffle remembers."""
    found = []
    for _ in range(times):
        try:
            found.append([leaf.numpy() for leaf in structure.flatten(call(node, dataset))])
        except ComputationError as error:
            found.append((error.reason, error.source))
    return found


def assert_same(node, make_dataset):
    expected = outcomes(loader.call_as_traced, node, make_dataset())
    found = outcomes(loader.call, node, make_dataset())
    for ours, theirs in zip(found, expected, strict=True):
        assert type(ours) is type(theirs), (ours, theirs)
        for leaf, expected_leaf in zip(ours, theirs, strict=True):
            if np.asarray(leaf).dtype.kind == "f":
                np.testing.assert_allclose(leaf, expected_leaf, rtol=1e-5, atol=1e-6)
            else:
                np.testing.assert_array_equal(leaf, expected_leaf)
    return found


def mix(total, x):
    """Depends on the order of the elements."""
    return (total * 31 + tf.reduce_sum(x)) % 1_000_003


def plain(ds):
    total = ZERO
    for x in ds:
        total = mix(total, x)
    return total


def reduces(ds):
    return ds.reduce((ZERO, 0), lambda state, x: (mix(state[0], x), state[1] + 1))


def breaks(ds):
    total = ZERO
    for x in ds:
        if x == 1:
            continue
        total = mix(total, x)
        if total > 40:
            break
    return total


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
    layers = [keras.layers.Dense(size, kernel_initializer=ones) for size in (3, 1)]
    model = keras.Sequential([keras.Input([1]), *layers])
    optimizer = keras.optimizers.Adam(0.1)
    optimizer.build(model.trainable_variables)
    for batch in ds.batch(2):
        x = tf.cast(batch[:, None], tf.float32)
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean((model(x) - x) ** 2)
        optimizer.apply(tape.gradient(loss, model.trainable_variables))
    return [tf.convert_to_tensor(weight) for weight in model.weights]


def asserts(ds):
    for x in ds:
        tf.Assert(x < 3, ["too large", x])
    return 0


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
    assert_same(node, lambda: Dataset.range(0))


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


@hypothesis.settings(max_examples=12)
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
        loader.call(traced(lambda ds: ds.reduce(ZERO, tf.add)), Dataset.range(4).batch(2))


def test_effects_keep_their_order():
    log = []

    def note(label, x):
        tf.numpy_function(lambda x: log.append((label, int(x))), [x], [])

    def generate():
        for x in range(9):
            log.append(("yield", x))
            yield x

    def noisy(ds):
        note("before", 0)
        for x in ds:
            note("first", x)
            note("second", x)
            if x == 2:
                break
        note("after", 0)
        return 0

    node, logs = traced(noisy), []
    for call in loader.call_as_traced, loader.call:
        call(node, Dataset.from_generator(generate, output_signature=tf.TensorSpec([], tf.int64)))
        logs.append(log.copy())
        log.clear()
    assert loops_left(node) == 0
    assert logs[0] == logs[1]


def test_clients_have_their_own_draws_and_variables():
    @fl.tf_computation(NUMBERS)
    def draw(ds):
        count, total = tf.Variable(0), 0.0
        for _ in ds:
            count.assign_add(1)
            total += tf.random.uniform([])
        return count.read_value(), total

    @fl.federated_computation(fl.FederatedType(NUMBERS, fl.CLIENTS))
    def everywhere(data):
        return fl.federated_map(draw, data)

    results = [each for _ in range(2) for each in everywhere([Dataset.range(3)] * 4)]
    assert [count for count, _ in results] == [3] * 8
    assert len({total for _, total in results}) == 8


def test_a_returned_dataset_can_be_serialised():
    def sums(ds):
        scaled = ds.map(lambda x: Dataset.range(x).reduce(ZERO, tf.add))
        return scaled, plain(scaled)

    dataset, _ = loader.call(traced(sums), Dataset.range(5))
    serialized = dataset_bytes.variant_to_bytes(tf.data.experimental.to_variant(dataset))
    copy = dataset_bytes.from_bytes(serialized, NUMBERS.element)
    assert list(copy.as_numpy_iterator()) == [0, 0, 1, 3, 6]


def test_lowering_is_pure_and_names_functions_by_content(plain_loop):
    graph_def = graph_of(plain_loop)
    lowered = lowering.lower(graph_def)
    assert graph_def == graph_of(plain_loop)
    assert [node.name for node in lowered.node] == [node.name for node in graph_def.node]
    renamed = lowering.lower(graph_def)
    graph_defs.name_functions_by_content(renamed)
    assert renamed == lowered


def test_an_interrupt_stops_an_endless_loop():
    interrupt, started = interrupts.Interrupt(), threading.Event()

    def endless(ds):
        for _ in ds.repeat():
            tf.numpy_function(started.set, [], [])
        return 0

    def run():
        interrupt.install()
        loader.call(traced(endless), Dataset.range(3))

    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        running = pool.submit(contextvars.Context().run, run)
        started.wait(60)
        interrupt.fire()
        assert isinstance(running.exception(60), CancelledError)


@pytest.mark.parametrize("function", [plain, breaks, asserts])
def test_the_iterator_is_freed(function):
    running = []

    def generate():
        running.append(True)
        try:
            yield from range(9)
        finally:
            running.pop()

    dataset = Dataset.from_generator(generate, output_signature=tf.TensorSpec([], tf.int64))
    outcomes(loader.call, traced(function), dataset.prefetch(1))
    gc.collect()
    assert not running


def test_a_loop_that_stops_early_does_not_hang_on_one_thread():
    environment = os.environ | {"TF_NUM_INTEROP_THREADS": "1"}
    subprocess.run([sys.executable, __file__], env=environment, timeout=200, check=True)


if __name__ == "__main__":
    slow = Dataset.range(99).map(lambda x: tf.size(tf.sort(tf.range(x + 99_999)), tf.int64), 8)
    for each in breaks, asserts:
        outcomes(loader.call, traced(each), slow, times=5)
