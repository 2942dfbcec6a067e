import os
import signal
import subprocess
import sys
import time

import grpc
import numpy as np
import psutil
import pytest
import tensorflow as tf

import fedlab as fl
from fedlab.proto import executor_pb2
from tests.support.programs import INTS, mean_root, total


def test_workers_are_processes_that_listen_only_on_loopback(localhost):
    assert len({os.getpid(), *(worker.pid for worker in localhost.workers)}) == 3
    for worker in localhost.workers:
        sockets = psutil.Process(worker.pid).net_connections()
        (listening,) = [s.laddr.ip for s in sockets if s.status == psutil.CONN_LISTEN]
        assert listening.removeprefix("::ffff:") == "127.0.0.1"


def test_each_worker_has_its_own_token_and_keeps_it_out_of_sight(localhost):
    first, second = localhost.workers
    process = psutil.Process(first.pid)
    assert first._token not in f"{process.cmdline()} {process.environ()} {localhost._repr_html_()}"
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


def test_a_value_far_above_the_default_limit_of_grpc(localhost):
    size = 13_000_000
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


def test_lost_workers_give_a_result_or_an_error():
    with fl.contexts.localhost(workers=3, timeout=1) as context:
        first, second, third = context.workers
        assert mean_root([4.0] * 3) == 2.0
        first.kill()
        with pytest.warns(UserWarning, match="Cannot reach worker 0"):
            assert mean_root([4.0] * 3) == 2.0
        second.kill()
        third.kill()
        with (
            pytest.warns(UserWarning, match="Trying the call again"),
            pytest.raises(fl.WorkerError, match="tried worker 0, worker 1, worker 2"),
        ):
            total([1])


def test_workers_end_with_their_context():
    descriptors = psutil.Process().num_fds()
    with fl.contexts.localhost(workers=1) as context:
        assert total([1, 2]) == 3
    assert not psutil.pid_exists(context.workers[0].pid)
    assert psutil.Process().num_fds() <= descriptors + 4  # gRPC's own, made at its first use.


def test_workers_end_when_their_parent_is_killed():
    code = (
        "import fedlab as fl\n"
        "context = fl.contexts.localhost(workers=1)\n"
        "print(context.workers[0].pid, flush=True)\n"
        "input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code], **pipes) as parent:
        worker = psutil.Process(int(parent.stdout.readline()))
        parent.send_signal(signal.SIGKILL)
    for _ in range(300):
        if not worker.is_running() or worker.status() == psutil.STATUS_ZOMBIE:
            return
        time.sleep(0.1)
    pytest.fail("The worker outlived its parent.")


@pytest.mark.parametrize(
    ("at_start", "message"),
    [
        ("import os; os.write(2, b'no disk\\n'); os._exit(3)", r"(?s)status 3.*no disk"),
        ("import os; os.kill(os.getpid(), 9)", "ended by signal 9"),
        ("import time; time.sleep(100)", "was not ready after 2 s"),
    ],
)
def test_a_worker_that_fails_to_start(at_start, message, tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text(at_start)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setattr("fedlab.workers.localhost.START_SECONDS", 2)
    children = set(psutil.Process().children())
    with pytest.raises(fl.WorkerError, match=message):
        fl.contexts.localhost(workers=2)
    assert set(psutil.Process().children()) <= children
    assert total([1, 2]) == 3
