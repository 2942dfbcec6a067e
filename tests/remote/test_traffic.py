"""What a worker has been sent once is not sent again."""

import numpy as np
import pytest
import tensorflow as tf

import fedlab as fl
from fedlab.remote import value_cache
from tests.remote.hosts import over
from tests.support.programs import FLOATS, total

NUMBERS = fl.SequenceType(tf.int64)


@fl.tf_computation(NUMBERS)
def read(data):
    return data.batch(10_000).get_single_element()


@fl.federated_computation(fl.type_at_clients(NUMBERS))
def read_all(data):
    return fl.federated_map(read, data)


def sent_for(program, *arguments):
    with fl.trace() as trace:
        program(*arguments)
    return sum(executor.bytes_sent for executor in trace.executors.values())


def heavy(size):
    add = fl.tf_computation(lambda x: tf.reduce_sum(x + np.arange(size, dtype="f")), tf.float32)
    return fl.federated_computation(lambda x: fl.federated_map(add, x), FLOATS)


def cache_of(worker):
    return worker.service._sessions.all()[0].driver.cache


def test_a_computation_and_a_dataset_cross_once_until_the_worker_loses_them(worker, mode):
    data = [tf.data.Dataset.from_tensor_slices(np.arange(5000))]
    program = heavy(10_000)
    with over(worker.stub(mode)):
        for call in [(program, [1.0]), (read_all, data)]:
            assert sent_for(*call) > 40_000
            assert sent_for(*call) < 2000
        assert sent_for(program, [1.0, 2.0]) < 2000
        cache_of(worker).forget(range(100))
        with pytest.warns(UserWarning, match="Trying the call again"):
            assert read_all(data)[0].tolist() == list(range(5000))


def test_what_a_worker_keeps_is_bounded_and_goes_with_its_dataset(worker, mode, monkeypatch):
    monkeypatch.setattr(value_cache, "MAX_CACHE_BYTES", 150_000)
    stub = worker.stub(mode)
    with over(stub):
        for count in range(1, 12):
            assert heavy(count)([0.0]) == [sum(range(count))]
            assert len(cache_of(worker)._values) < 10
        for count in range(1, 4):
            assert len(read_all([tf.data.Dataset.range(count)])[0]) == count
        stub.status()
        kept = [kind for _, kind, _ in cache_of(worker)._values.values()]
        assert kept.count(NUMBERS) <= 2


def test_a_function_that_moved_is_blamed_at_its_new_line(worker):
    def first(x): return tf.debugging.check_numerics(x, "bad")  # fmt: skip

    def second(x): return tf.debugging.check_numerics(x, "bad")  # fmt: skip

    with over(worker.stub()):
        for function in (first, second):
            function.__name__ = "check"
            check = fl.tf_computation(function, tf.float32)
            with pytest.raises(fl.ClientError) as caught:
                fl.federated_computation(lambda x: fl.federated_map(check, x), FLOATS)([np.nan])  # noqa: B023
            assert caught.value.source.line == function.__code__.co_firstlineno


def test_a_broadcast_crosses_once_and_scalars_cross_as_one_array(worker):
    model = fl.type_at_server(fl.TensorType(tf.float32, [25_000]))
    add = fl.tf_computation(lambda m, x: m[0] + x, model.member, tf.float32)
    program = fl.federated_computation(
        lambda m, x: fl.federated_map(add, (fl.federated_broadcast(m), x)), model, FLOATS
    )
    with over(worker.stub()):
        assert 100_000 < sent_for(program, np.ones(25_000, "f"), [1.0] * 8) < 120_000
        assert 40_000 < sent_for(total, list(range(10_000))) < 50_000


def config(data, rounds=3):
    return [read_all([data() if callable(data) else data])[0].tolist() for _ in range(rounds)]


def shuffled(**options):
    return tf.data.Dataset.range(20).shuffle(20, seed=3, **options)


def test_a_kept_shuffle_gives_the_orders_that_it_would_give_here(worker):
    here = shuffled()
    with over(worker.stub()):
        assert config(shuffled()) == [list(here.as_numpy_iterator()) for _ in range(3)]


def test_a_shuffle_that_is_sent_again_gives_new_orders_only_if_it_would_here(worker, monkeypatch):
    monkeypatch.setattr(value_cache, "MAX_CACHE_BYTES", 0)
    lasting = shuffled()
    with over(worker.stub()):
        assert config(shuffled()) == config(shuffled())
        for data, different in [
            (shuffled(), 3),
            (lambda: lasting.take(20), 3),
            (shuffled, 1),
            (shuffled(reshuffle_each_iteration=False), 1),
        ]:
            assert len(set(map(tuple, config(data)))) == different


def test_a_dataset_that_reads_a_table_is_read_again_each_round(worker):
    table = tf.lookup.experimental.MutableHashTable(tf.int64, tf.int64, 0)
    data = tf.data.Dataset.range(2).map(lambda key: tf.ensure_shape(table.lookup(key), []))
    with over(worker.stub()):
        assert read_all([data])[0].tolist() == [0, 0]
        table.insert(tf.constant(1, tf.int64), tf.constant(7, tf.int64))
        assert read_all([data])[0].tolist() == [0, 7]
