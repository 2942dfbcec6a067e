import concurrent.futures

import grpc
import numpy as np
import psutil
import pytest
import tensorflow as tf

import fedlab as fl
from fedlab.remote.stubs import CHANNEL_OPTIONS
from tests.support.programs import INTS, mean_root, total
from tests.workers.support import eventually, installed, open_files, processes, view

MODES = ["REQUEST_REPLY", "STREAMING"]
MODEL = fl.TensorType(tf.float32, [2**18])
head = fl.tf_computation(lambda model: model[0], MODEL)


@fl.federated_computation(fl.type_at_server(MODEL), INTS)
def broadcast_a_mebibyte(model, _):
    return fl.federated_sum(fl.federated_map(head, fl.federated_broadcast(model)))


def test_one_trace_spans_the_aggregators_and_their_workers(pool):
    with fl.trace() as trace:
        assert mean_root({"a": 1.0, "b": 4.0, "c": 9.0, "d": 16.0, "e": 25.0}) == 3.0
    assert {e.process: e.pid for e in trace.executors.values() if e.process != "driver"} == {
        "aggregator 0": pool.aggregators[0].pid,
        "aggregator 0/worker 0": pool.workers[0].pid,
        "aggregator 0/worker 1": pool.workers[1].pid,
        "aggregator 1": pool.aggregators[1].pid,
        "aggregator 1/worker 2": pool.workers[2].pid,
    }
    assert trace.client_values("root") == {"a": 1, "b": 2, "c": 3, "d": 4, "e": 5}
    assert "aggregator 1/worker 2" in trace.tree().text


def test_with_fewer_clients_than_workers_the_rest_are_left_out(pool):
    with fl.trace() as trace:
        assert total([7]) == 7
    assert processes(trace) == {"aggregator 0", "aggregator 0/worker 0"}


@pytest.mark.parametrize("mode", MODES)
def test_nothing_grows_when_the_client_count_keeps_changing(localhost, mode):
    watched = [psutil.Process(), *(psutil.Process(worker.pid) for worker in localhost.workers)]

    def usage():
        return np.array([(one.num_threads(), open_files(one)) for one in watched])

    with view(localhost.workers, rpc_mode=mode):
        for count in range(1, 10):  # One more than the stacks that a context keeps.
            total([1] * count)
        before = usage()
        executors = localhost.workers[0]._stub.status().executors
        for count in np.arange(14) % 9 + 1:
            assert total([1] * count) == count
        assert eventually(lambda: (usage() - before).max() <= 8, 10)
        assert eventually(lambda: localhost.workers[0]._stub.status().executors <= executors, 10)


def test_broadcasts_leave_nothing_behind(localhost):
    model, worker = np.ones(2**18, np.float32), localhost.workers[0]
    process, resident = psutil.Process(worker.pid), []
    localhost.executor_factory.clean_up_executor({})  # Whatever other tests still refer to.
    with view([worker]) as unary, view([worker], rpc_mode="STREAMING") as streaming:
        for context in [unary, streaming] * 30:
            with installed(context):
                assert broadcast_a_mebibyte(model, [0]) == 1
            assert eventually(lambda: worker.live_values == 0, 10)
            resident.append(process.memory_info().rss)
        assert process.memory_info().rss - resident[9] < 20 * 2**20  # A leak in one mode is 25.


def test_live_values_return_to_zero_below_aggregators(pool):
    assert broadcast_a_mebibyte(np.ones(2**18, np.float32), [0] * 3) == 3
    assert eventually(lambda: not any(one.live_values for one in pool.all_workers()), 10)


def test_several_drivers_share_a_worker(localhost):
    def drive(number):
        with view(localhost.workers[:1], rpc_mode=MODES[number % 2]):
            return [total([number] * count) for count in (1, 2, 3, 2)]

    with concurrent.futures.ThreadPoolExecutor(3) as threads:
        assert list(threads.map(drive, (1, 2, 3))) == [[n, 2 * n, 3 * n, 2 * n] for n in (1, 2, 3)]


def test_addresses_and_channels_mix_and_a_channel_stays_open(localhost, monkeypatch):
    first, second = localhost.workers
    with grpc.insecure_channel(second.address, CHANNEL_OPTIONS) as channel:
        tokens = [first._token, second._token]
        with fl.contexts.remote([first.address, channel], token=tokens) as context:
            assert total([1, 2, 3]) == 6
            assert [worker.pid for worker in context.workers] == [first.pid, second.pid]
        with fl.contexts.remote(channel, token=second._token):
            assert total([4]) == 4
    monkeypatch.setenv("FEDLAB_TOKEN", first._token)
    with fl.contexts.remote(first.address):
        assert total([5]) == 5


def test_a_wrong_token_is_reported_and_not_tried_again(localhost):
    with (
        fl.contexts.remote(localhost.workers[0].address, token="wrong"),
        pytest.raises(fl.WorkerError, match=r"worker 0 \(127.0.0.1:\d+\) refused the token"),
    ):
        total([1])


class FarChannel(grpc.Channel):
    """One that does not say where it leads."""

    subscribe = unsubscribe = close = __enter__ = __exit__ = None
    unary_unary = unary_stream = stream_unary = stream_stream = None


@pytest.mark.parametrize(
    ("targets", "options", "message"),
    [
        (["far.invalid:1"], {"token": "secret"}, "would travel to far.invalid:1 unencrypted"),
        (["127.0.0.1.invalid:1"], {"token": "secret"}, "unencrypted"),
        ([FarChannel()], {"token": "secret"}, "only for a loopback address"),
        (["127.0.0.1"], {}, "An address must be HOST:PORT"),
        ([], {}, "at least one worker"),
        ([8000], {}, "'HOST:PORT' or a grpc.Channel"),
        (["127.0.0.1:1"], {"token": ["a", "b"]}, "one for each of 1 workers"),
        (["127.0.0.1:1"], {"token": "two words"}, "must be one word"),
        (["127.0.0.1:1"], {"tls_roots": b"?"}, "holds no certificate"),
    ],
)
def test_refusals_come_before_any_channel(targets, options, message, monkeypatch):
    monkeypatch.delattr("grpc.insecure_channel")
    monkeypatch.delattr("grpc.secure_channel")
    with pytest.raises((TypeError, ValueError), match=message):
        fl.contexts.remote(targets, **options)
