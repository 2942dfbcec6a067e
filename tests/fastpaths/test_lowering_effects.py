"""What lowering keeps apart from results: effects, interrupts, resources and names."""

import concurrent.futures
import contextvars
import gc
import threading
from asyncio import CancelledError

import pytest

import fedlab as fl
from fedlab.fastpaths.loops import lowering
from fedlab.graphs import tf
from fedlab.graphs.data import dataset_bytes
from fedlab.graphs.protos import graph_defs
from fedlab.graphs.running import loader
from fedlab.kernel import interrupts
from tests.support.dataset_loops import (
    NUMBERS,
    ZERO,
    Dataset,
    asserts,
    breaks,
    call_lowered,
    graph_of,
    loops_left,
    outcomes,
    plain,
    traced,
)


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
    for call in loader.call, call_lowered:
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

    dataset, _ = call_lowered(traced(sums), Dataset.range(5))
    serialized = dataset_bytes.variant_to_bytes(tf.data.experimental.to_variant(dataset))
    copy = dataset_bytes.from_bytes(serialized, NUMBERS.element)
    assert list(copy.as_numpy_iterator()) == [0, 0, 1, 3, 6]


def test_lowering_is_pure_and_names_functions_by_content():
    plain_loop = traced(plain)
    graph_def = graph_of(plain_loop)
    lowered = lowering.lower(graph_def)
    assert graph_def == graph_of(plain_loop)
    assert [node.name for node in lowered.node] == [node.name for node in graph_def.node]
    renamed = lowering.lower(graph_def)
    graph_defs.name_functions_by_content(renamed)
    assert renamed == lowered


def test_a_nodes_functions_come_in_one_order_in_every_process():
    node = tf.compat.v1.NodeDef()
    for name in "hgfedcba":
        node.attr[name].func.name = name
    assert [each.name for each in graph_defs.function_references(node)] == list("abcdefgh")


@pytest.mark.parametrize("damage", ["cycle", "no input", "no function"])
def test_a_malformed_graph_is_left_for_tensorflow_to_refuse(damage):
    graph_def = graph_of(traced(plain))
    scan = next(node for node in graph_def.node if node.op == "ScanDataset")
    if damage == "no function":
        graph_def.ClearField("library")
    else:
        scan.input[:] = [scan.name] if damage == "cycle" else []
    assert lowering.lower(graph_def) is graph_def


def test_an_interrupt_stops_an_endless_loop():
    interrupt, started = interrupts.Interrupt(), threading.Event()

    def endless(ds):
        for _ in ds.repeat():
            tf.numpy_function(started.set, [], [])
        return 0

    def run():
        interrupt.install()
        call_lowered(traced(endless), Dataset.range(3))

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
    outcomes(call_lowered, traced(function), dataset.prefetch(1))
    gc.collect()
    assert not running
