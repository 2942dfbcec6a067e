"""The executors that add one thing to a target."""

import asyncio

import numpy as np
import pytest
import tensorflow as tf

import fedlab as fl
from fedlab import framework
from fedlab.framework import CachingExecutor, EagerTFExecutor, SequenceExecutor, TracingExecutor
from fedlab.language import ir
from tests.support.programs import FLOATS, one_round

negate = fl.tf_computation(lambda x: -x, tf.int32)


async def call(executor, function, *arguments):
    embedded = [await executor.create_value(argument) for argument in arguments]
    return await (
        await executor.create_call(await executor.create_value(function), *embedded)
    ).compute()


def ops(tracing):
    return [entry[0] for entry in tracing.trace]


def test_tracing_lists_each_operation_with_numbered_values():
    executor = TracingExecutor(EagerTFExecutor())

    async def drive():
        one, function = (
            await executor.create_value(1, tf.int32),
            await executor.create_value(negate),
        )
        pair = await executor.create_struct([one, await executor.create_call(function, one)])
        await (await executor.create_selection(pair, 1)).compute()

    asyncio.run(drive())
    assert executor.trace == [
        ("create_value", 1, tf.int32, 1),
        ("create_value", negate, 2),
        ("create_call", 2, 1, 3),
        ("create_struct", fl.structure.Struct.unnamed(1, 3), 4),
        ("create_selection", 4, 1, 5),
        ("compute", 5, -1),
    ]


def test_caching_embeds_and_calls_once():
    executor = CachingExecutor(below := TracingExecutor(EagerTFExecutor()))
    assert [asyncio.run(call(executor, negate, n)) for n in (1, 1, 2)] == [-1, -1, -2]
    assert (ops(below).count("create_value"), ops(below).count("create_call")) == (3, 2)


@pytest.mark.parametrize("wrap", [lambda f: f, lambda f: fl.federated_computation(lambda: f())])
def test_caching_never_reuses_a_random_call(wrap):
    draw = fl.tf_computation(lambda: tf.function(lambda: tf.random.uniform([], dtype=tf.float64))())
    executor = CachingExecutor(EagerTFExecutor())
    assert len({float(asyncio.run(call(executor, wrap(draw)))) for _ in range(3)}) == 3


def test_caching_tells_apart_what_only_looks_alike():
    executor, array = CachingExecutor(EagerTFExecutor()), np.zeros(64, np.int32)

    async def value_of(*args):
        return (await (await executor.create_value(*args)).compute()).numpy()

    for value in (array, array.astype(np.float32), array.reshape(8, 8), b"a", b"a\0", array):
        np.testing.assert_array_equal(asyncio.run(value_of(value)), value, strict=True)
    array[0] = 1
    assert asyncio.run(value_of(np.zeros(64, np.int32))).sum() == 0


def test_caching_is_bounded_by_entries_and_by_bytes():
    executor = CachingExecutor(below := TracingExecutor(EagerTFExecutor()), max_entries=3)
    big = [np.full(5 * 2**20, fill, np.float32) for fill in (1, 2)]
    for value in (1, 2, 3, 4, 4, 1, big[0], big[0], big[1], big[0]):
        asyncio.run(executor.create_value(value))
    assert [np.ravel(entry[1])[0] for entry in below.trace] == [1, 2, 3, 4, 1, 1, 2, 1]


def test_a_sequence_map_runs_only_when_its_elements_are_needed():
    executor = SequenceExecutor(below := TracingExecutor(EagerTFExecutor()))
    numbers = fl.SequenceType(tf.int32)
    operator = ir.Intrinsic(
        "sequence_map", fl.FunctionType([negate.type_signature, numbers], numbers)
    )

    async def mapped(elements):
        argument = await executor.create_value(
            (negate, elements), operator.type_signature.parameter
        )
        return await executor.create_call(await executor.create_value(operator), argument)

    result = asyncio.run(mapped([1, 2]))
    assert "create_call" not in ops(below)
    assert list(asyncio.run(result.compute()).as_numpy_iterator()) == [-1, -2]
    assert ops(below).count("create_call") == 2
    endless = asyncio.run(mapped(tf.data.Dataset.from_tensors(1).repeat()))
    with pytest.raises(ValueError, match="never ends"):
        asyncio.run(endless.compute())


@pytest.mark.parametrize("clients", [2, 20])
def test_sizing_counts_client_by_client_as_tff_does(clients):
    with fl.contexts.sizing() as context:
        one_round(2.0, [1.0] * clients)
    info, key = context.executor_factory.get_size_info(), (("CLIENTS", clients),)
    assert info.broadcast_history == {key: [[1, tf.float32]] * 2 * clients}
    assert info.broadcast_bits == info.aggregate_bits == [64 * clients]


def test_sizing_measures_values_and_not_their_types():
    executor = framework.SizingExecutor(EagerTFExecutor())
    declared = [(tf.int32, [None]), tf.string, tf.bool, fl.SequenceType(tf.int32)]
    value = asyncio.run(executor.create_value([[1, 2, 3], "abcd", True, [1]], declared))
    assert executor.aggregate_history == []
    asyncio.run(value.compute())
    expected = [[3, tf.int32], [4, tf.string], [1, tf.bool]]
    assert executor.broadcast_history == executor.aggregate_history == expected


def test_a_cached_value_still_has_its_dataflow_in_the_trace():
    with fl.contexts.local(caching=True), fl.trace() as trace:
        echo = fl.federated_computation(lambda v: fl.federated_sum(v), FLOATS)
        assert [echo([1.0, 2.0]), echo([1.0, 2.0])] == [3.0, 3.0]
    first, second = (run.counts.total() for run in trace.runs)
    assert second < first
    assert [step.inputs for step in trace.runs[1].steps[1:]] == [
        (s.id,) for s in trace.runs[1].steps[:-1]
    ]


def test_caching_reads_a_file_again(tmp_path):
    read, path = fl.tf_computation(lambda name: tf.io.read_file(name), tf.string), tmp_path / "file"
    with fl.contexts.local(caching=True):
        for text in (b"one", b"two"):
            path.write_bytes(text)
            assert read(str(path)) == text


def test_caching_merges_concurrent_requests_and_keeps_each_ones_container():
    below = TracingExecutor(framework.ThreadDelegatingExecutor(EagerTFExecutor()))
    executor = CachingExecutor(below)

    async def drive():
        return await asyncio.gather(*[executor.create_value(given) for given in ([1], (1,), [1])])

    assert [v.type_signature.python_container for v in asyncio.run(drive())] == [list, tuple, list]
    assert ops(below) == ["create_value"]
    executor.close()
