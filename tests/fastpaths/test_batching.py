"""Whichever way a cohort is run and folded, the bits are those of a call for each client."""

import gc
import weakref

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

import fedlab as fl
from fedlab.fastpaths.batching import elementwise
from fedlab.graphs.data import conversion
from fedlab.graphs.running import loader
from tests.support.programs import FLOATS, INTS

QUICK = {"suppress_health_check": list(HealthCheck), "phases": [Phase.generate]}
SHAPES = st.sampled_from([(), (1,), (3,), (2, 1), (2, 3)])
OPERATIONS = [
    tf.add,
    tf.subtract,
    tf.multiply,
    tf.divide,
    tf.maximum,
    lambda a, b: tf.where(a < b, -a, tf.floor(b)),
    lambda a, b: tf.cast(tf.cast(a, tf.float64) * 0.1, tf.float32) + tf.abs(b),
]


def in_both(shared_contexts, program, *arguments):
    for name in ("debug", "batched"):
        with fl.framework.get_context_stack().install(shared_contexts(name)):
            yield program(*arguments)


def numbers(seed, shape, dtype=np.float32):
    random = np.random.default_rng(seed)
    return (random.normal(size=shape) * 10.0 ** random.integers(-3, 6, shape)).astype(dtype)


@settings(max_examples=8, **QUICK)
@given(
    shapes=st.tuples(SHAPES, SHAPES, SHAPES),
    steps=st.lists(
        st.tuples(st.sampled_from(OPERATIONS), st.integers(0, 9)), min_size=1, max_size=2
    ),
    seed=st.integers(0, 99),
)
def test_elementwise_code_on_shared_and_own_values_of_any_shapes(
    shared_contexts, shapes, steps, seed
):
    @tf.autograph.experimental.do_not_convert
    def arithmetic(shared, first, second):
        made = [shared, first, second]
        for operation, other in steps:
            made.append(operation(made[-1], made[other % len(made)]))
        return made[-1], shared * 2, 7

    types = [fl.TensorType(tf.float32, shape) for shape in shapes]
    comp = fl.tf_computation(arithmetic, *types)
    is_one_operation = len(steps) == 1 and steps[0][0] in OPERATIONS[:4]
    assert (
        elementwise.suits(loader.load(comp.to_building_block().graph).function) == is_one_operation
    )
    program = fl.federated_computation(
        lambda s, a, b: fl.federated_map(comp, (fl.federated_broadcast(s), a, b)),
        fl.type_at_server(types[0]),
        *map(fl.type_at_clients, types[1:]),
    )
    arguments = numbers(seed, shapes[0]), *(numbers(seed + 1, (5, *shape)) for shape in shapes[1:])
    arguments[1].flat[0] = np.nan
    np.testing.assert_equal(*in_both(shared_contexts, program, *arguments))


def test_a_division_by_zero_still_names_its_client(shared_contexts):
    share = fl.tf_computation(lambda n: 12 // n, tf.int32)
    program = fl.federated_computation(lambda n: fl.federated_map(share, n), INTS)
    with fl.framework.get_context_stack().install(shared_contexts("batched")):
        assert program([1, 5, -5]) == [12, 2, -3]
        with pytest.raises(fl.ClientError) as raised:
            program([1, 0, 3])
    assert (raised.value.clients, "12 // n" in raised.value.source.text) == ([1], True)


@pytest.mark.parametrize("shape", [(), (2, 3), (300,)], ids=str)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_sums_and_means_add_in_client_order(shared_contexts, shape, dtype):
    same = fl.tf_computation(lambda x: x, (dtype, shape))

    @fl.federated_computation(fl.type_at_clients((dtype, shape)), FLOATS, INTS)
    def program(x, weights, counts):
        stacked, one = fl.federated_map(same, x), fl.federated_value(dtype(0.1), fl.CLIENTS)
        means = [fl.federated_mean((x, stacked, one), w) for w in (None, weights, counts)]
        return means, fl.federated_sum((x, stacked, one, counts))

    counts = [2**30 + i for i in range(20)]  # Their sum wraps.
    arguments = numbers(0, (20, *shape), dtype), abs(numbers(1, 20)), counts
    np.testing.assert_equal(*in_both(shared_contexts, program, *arguments))


@pytest.mark.parametrize(
    ("function", "is_small"),
    [
        (lambda n: n + 1, True),
        (lambda n: tf.reduce_sum(tf.range(n)), False),
        (lambda n: tf.reduce_sum(tf.ones([1000, 1000], tf.int32) * n), False),
        (lambda n: tf.while_loop(lambda i: i < n, lambda i: [i + 1], [0])[0], False),
        (lambda n: tf.data.Dataset.from_tensors(n).reduce(0, tf.add), False),
    ],
)
def test_only_code_that_cannot_take_long_runs_on_the_calling_thread(function, is_small):
    comp = fl.tf_computation(tf.autograph.experimental.do_not_convert(function), tf.int32)
    with fl.contexts.local(), fl.trace() as trace:
        result = comp(3)
    assert ({event.thread for event in trace.events} == {"MainThread"}) == is_small
    assert (len(trace.executors) == 1) == is_small
    assert trace.server_value(trace.steps[0]) == result


@pytest.mark.parametrize(
    ("function", "x", "a", "b"),
    [(lambda x, a, b: x * a * b, 0, 1e20, 1e20), (lambda x, a, b: x + a + b, 1, 1e8, -1e8)],
)
def test_a_chain_of_floats_keeps_its_order(shared_contexts, function, x, a, b):
    comp = fl.tf_computation(tf.autograph.experimental.do_not_convert(function), *[tf.float32] * 3)

    @fl.federated_computation(FLOATS)
    def program(own):
        shared = (fl.federated_value(float(number), fl.CLIENTS) for number in (a, b))
        return fl.federated_map(comp, (own, *shared))

    assert list(in_both(shared_contexts, program, [x] * 3)) == [[0] * 3] * 2


@pytest.mark.parametrize("name", ["batched", "localhost"])
def test_a_failure_that_depends_on_a_shuffle_is_not_run_again(shared_contexts, name):
    @fl.tf_computation(fl.SequenceType(tf.int64))
    def first(numbers):
        number = next(iter(numbers))
        tf.debugging.assert_less(number, np.int64(8))
        return number

    def shuffled():
        return [tf.data.Dataset.range(10).shuffle(10, seed=seed) for seed in range(40)]

    placed = fl.type_at_clients(first.type_signature.parameter)
    program, blamed = fl.federated_computation(lambda d: fl.federated_map(first, d), placed), []
    for context in ("reference", name):
        with fl.framework.get_context_stack().install(shared_contexts(context)):
            with pytest.raises(fl.ClientError) as raised:
                program(shuffled())
            blamed.append(raised.value.clients)
    assert blamed[0] == blamed[1]


def test_a_brief_call_does_not_take_on_the_callers_graph_or_device():
    square = fl.tf_computation(lambda x: x * x, tf.float32)
    with fl.contexts.local():
        for scope in (tf.Graph().as_default(), tf.device("/GPU:7")):
            with scope:
                assert square(2.0) == 4


def test_a_dataset_that_was_converted_is_freed_without_the_garbage_collector():
    rows = fl.SequenceType({"x": tf.int32, "y": tf.int32})
    data = tf.data.Dataset.from_tensors((1, 2))
    converted, reference = conversion.convert(data, rows), weakref.ref(data)
    assert conversion.convert(data, rows) is converted
    gc.disable()
    try:
        del data, converted
        assert reference() is None
    finally:
        gc.enable()


@pytest.mark.parametrize(("clients", "additions"), [(5, 5), (6, 1)])
def test_the_server_adds_a_few_clients_in_turn_and_more_at_once(clients, additions):
    total = fl.federated_computation(lambda x: fl.federated_sum(x), fl.type_at_clients(tf.float32))
    numbers = np.random.default_rng(0).normal(size=clients).astype(np.float32)
    with fl.contexts.local(), fl.trace() as trace:
        assert total(list(numbers)) == np.add.accumulate(numbers)[-1]
    calls = trace.to_dataframe().query("kind == 'EagerTFExecutor' and op == 'create_call'")
    assert len(calls) == additions
