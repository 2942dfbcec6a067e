"""Values above gRPC's default limit, through channels and servers that have that limit."""

import asyncio
import tracemalloc
import weakref

import numpy as np
import pytest
import tensorflow as tf

import fedlab as fl
from fedlab.framework import RemoteExecutor
from tests.remote.hosts import echo, eventually, hosted, over, without_collector
from tests.support.programs import FLOATS

ROWS = 1_100_000  # Of floats: more than gRPC's 4 MiB.


def test_a_tensor_goes_both_ways_with_no_copies_and_is_freed(worker, mode):
    executor = RemoteExecutor(worker.stub(mode))
    executor.set_cardinalities({})
    value = np.arange(8_000_000, dtype=np.float32)
    size = value.nbytes

    async def there_and_back(value):
        return await (await executor.create_value(value)).compute()

    with without_collector():
        tracemalloc.start()
        try:
            loop = asyncio.new_event_loop()  # `asyncio.run` would take the array's repr.
            back = loop.run_until_complete(there_and_back(value))
            loop.close()
            assert tracemalloc.get_traced_memory()[1] < 2.3 * size  # The worker's and this one.
            assert np.array_equal(back, value)
            sent = weakref.ref(value)
            del back, value
            eventually(lambda: sent() is None and tracemalloc.get_traced_memory()[0] < size / 5)
        finally:
            tracemalloc.stop()


def test_datasets_graphs_strings_and_snapshots(worker, mode):
    numbers = np.arange(ROWS, dtype=np.float32)
    data = fl.type_at_clients(fl.SequenceType(fl.TensorType(tf.float32, [ROWS])))
    shift = fl.tf_computation(lambda x: x + numbers, tf.float32)
    with over(worker.stub(mode)), fl.trace() as trace:
        (back,) = fl.federated_computation(lambda d: d, data)(
            [tf.data.Dataset.from_tensors(numbers)]
        )
        assert np.array_equal(back.get_single_element(), numbers)
        assert echo(tf.string)([b"x" * 5_000_000]) == [b"x" * 5_000_000]
        fl.federated_computation(lambda x: fl.federated_sum(fl.federated_map(shift, x)), FLOATS)(
            [1.0]
        )
    (seen,) = trace.client_values("lambda_1").values()
    assert np.array_equal(seen, numbers + 1)


def test_a_large_report(worker, mode):
    @fl.tf_computation(tf.float32)
    def shout(x):
        tf.print(tf.strings.reduce_join(tf.fill([5000], "a" * 1000)))
        return x

    with over(worker.stub(mode)), fl.trace() as trace:
        fl.federated_computation(lambda x: fl.federated_map(shout, x), FLOATS)([1.0])
    assert any(step.printed for step in trace.runs[0].steps)


@pytest.mark.parametrize("side", ["the stub for worker 0", "worker 0"])
def test_a_value_past_a_limit_is_refused_before_it_is_sent(side, mode):
    limit = {"max_value_bytes": 1000}
    with hosted(**(limit if side == "worker 0" else {})) as worker:
        stub = worker.stub(mode, **({} if side == "worker 0" else limit))
        grow = fl.tf_computation(lambda x: tf.fill([500], x), tf.float32)
        with over(stub):
            message = f"takes 1,600 bytes, and the limit is 1,000. Raise max_value_bytes of {side}"
            with fl.trace() as trace, pytest.raises(ValueError, match=message):
                echo(tf.float32, [None])([np.zeros(400, np.float32)])
            assert not any(executor.bytes_sent for executor in trace.executors.values())
            with pytest.raises(ValueError, match=r"On worker 0: .* 2,000 bytes.*max_value_bytes"):
                fl.federated_computation(lambda x: fl.federated_map(grow, x), FLOATS)([1.0])
            assert echo(tf.int32)([1]) == [1]
