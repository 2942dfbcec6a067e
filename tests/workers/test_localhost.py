import gc
import os
import weakref

import grpc
import numpy as np
import psutil
import pytest
import tensorflow as tf

import fedlab as fl
from fedlab.proto import executor_pb2
from tests.support.programs import INTS, total
from tests.workers.support import eventually, view


def test_workers_are_processes_that_listen_only_on_loopback(localhost):
    assert len({os.getpid(), *(worker.pid for worker in localhost.workers)}) == 3
    for worker in localhost.workers:
        sockets = psutil.Process(worker.pid).net_connections()
        (listening,) = [s.laddr.ip for s in sockets if s.status == psutil.CONN_LISTEN]
        assert listening.removeprefix("::ffff:") == "127.0.0.1"


def test_each_worker_has_its_own_token_and_keeps_it_out_of_sight(localhost):
    first, second = localhost.workers
    assert first._token not in localhost._repr_html_()
    with grpc.insecure_channel(first.address, [("grpc.enable_http_proxy", 0)]) as channel:
        for token in (None, "", second._token):
            stub = fl.framework.RemoteExecutorGrpcStub(channel, token=token)
            with pytest.raises(grpc.RpcError) as caught:
                stub.get_executor(executor_pb2.GetExecutorRequest())
            assert caught.value.code() == grpc.StatusCode.UNAUTHENTICATED
    assert total([1, 2]) == 3


@pytest.mark.parametrize(("clients", "shares"), [(5, [range(3), range(3, 5)]), (1, [range(1)])])
def test_clients_are_spread_evenly_and_an_idle_worker_is_left_out(localhost, clients, shares):
    with fl.trace() as trace:
        total([1] * clients)
    executors = trace.executors.values()
    assert [e.positions for e in executors if e.kind == "RemoteExecutor"] == shares
    pids = {e.pid for e in executors if e.process != "driver"}
    assert pids == {worker.pid for worker in localhost.workers[: len(shares)]}


def test_a_value_above_the_default_limit_of_grpc(localhost):
    size = 3_000_000
    program = fl.federated_computation(lambda v: v, fl.type_at_clients((tf.float32, [size])))
    value = np.arange(size, dtype=np.float32)
    np.testing.assert_array_equal(program([value])[0], value)


def test_python_code_is_refused_before_it_is_sent(localhost):
    generated = tf.data.Dataset.from_generator(
        lambda: [1], output_signature=tf.TensorSpec([], tf.int32)
    )
    echo = fl.federated_computation(lambda v: v, fl.type_at_clients(fl.SequenceType(tf.int32)))
    with pytest.raises(TypeError, match=r"dataset cannot leave its process.*calls Python"):
        echo([generated])

    @fl.tf_computation(tf.int32)
    def in_python(x):
        return tf.numpy_function(abs, [x], tf.int32)

    with pytest.raises(TypeError, match="in_python cannot leave its process"):
        fl.federated_computation(lambda v: fl.federated_map(in_python, v), INTS)([1])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"aggregators": 3}, "`aggregators` must be at most 2"),
        ({"rpc_mode": "POST"}, "'REQUEST_REPLY' or 'STREAMING'"),
        ({"data_backend": ["a:b"]}, "one for each of 2 workers; got 1"),
        ({"data_backend": "a.py"}, "named as module:object"),
        ({"data_backend": fl.framework.DataBackendExample({})}, "must be a name, 'module:object'"),
    ],
)
def test_bad_options_are_refused_before_anything_starts(options, message, monkeypatch):
    monkeypatch.delattr("fedlab.workers.process.Process")
    with pytest.raises((TypeError, ValueError), match=message):
        fl.contexts.localhost(**options)


@pytest.mark.parametrize(
    ("at_start", "message"),
    [
        ("import os; os.write(2, b'no disk\\n'); os._exit(3)", r"(?s)status 3.*no disk"),
        ("import os; os.kill(os.getpid(), 9)", "(ended by signal|exited with status) 9"),
        ("print('на диске нет места', flush=True); import os; os._exit(3)", "на диске нет места"),
        ("import time; time.sleep(100)", "was not ready after 2 s"),
    ],
)
def test_a_worker_that_fails_to_start(at_start, message, tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text(at_start, "utf-8")
    monkeypatch.setenv("PYTHONIOENCODING", "cp1252")  # As for a pipe on Windows.
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setattr("fedlab.workers.localhost.START_SECONDS", 2)
    children = set(psutil.Process().children())
    with pytest.raises(fl.WorkerError, match=message):
        fl.contexts.localhost(workers=2)
    assert set(psutil.Process().children()) <= children
    assert total([1, 2]) == 3


def test_a_connection_does_not_keep_the_trace_that_it_was_opened_in(localhost):
    with view(localhost.workers):
        with fl.trace() as trace:
            total([1, 2])
        log = weakref.ref(trace._log)
        del trace
        with fl.trace():
            total([3, 4])
        assert eventually(lambda: gc.collect() >= 0 and log() is None, seconds=10)
