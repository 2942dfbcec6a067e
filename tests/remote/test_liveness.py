"""Frozen, busy and lost workers, and drivers that go away."""

import asyncio
import concurrent.futures
import contextlib
import os
import subprocess
import sys
import threading

import grpc
import psutil
import pytest

import fedlab as fl
from fedlab.framework import RemoteExecutor, RetryableError
from fedlab.kernel.interrupts import Interrupt
from fedlab.proto import executor_pb2 as pb
from fedlab.remote import sessions
from fedlab.remote.clocks import ClockOffset
from fedlab.remote.stubs import CHANNEL_OPTIONS
from fedlab.workers.connecting import AddressedStub
from fedlab.workers.process import search_path
from tests.remote.hosts import Host, assert_nested, eventually, hold_the_gil, hosted, over
from tests.support.programs import mean_root, one_round, spin, total


@pytest.fixture(scope="module")
def process(forker):
    with subprocess.Popen(
        forker.command("tests.remote.process"),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=os.environ | {"PYTHONPATH": search_path()},
    ) as started:
        try:
            started.port, pid = map(int, started.stdout.readline().split())
            started.worker = psutil.Process(pid)  # `started` may be a launcher.
            yield started
        finally:
            started.kill()


@pytest.fixture
def far(process):
    with contextlib.ExitStack() as resources:
        resources.callback(process.worker.resume)
        yield Host(process.port, resources)


def freeze(process):
    process.worker.suspend()
    eventually(lambda: process.worker.status() == psutil.STATUS_STOPPED)


def opened(stub):
    executor = RemoteExecutor(stub)
    executor.set_cardinalities({})
    return executor


async def spun(executor, number):
    operands = [await executor.create_value(value) for value in (spin, number)]
    return await (await executor.create_call(*operands)).compute()


def test_a_frozen_worker_is_named_and_is_used_again_when_it_thaws(process, far, mode):
    stub = far.stub(mode, patience=1.5)
    executor, idle = opened(stub), opened(stub)
    freeze(process)
    idle.close()
    with pytest.raises(RetryableError, match="worker 0 is frozen"):
        asyncio.run(spun(executor, 0))
    assert not stub.is_ready
    with pytest.raises(RetryableError, match="worker 0 is frozen"):
        opened(stub)
    process.worker.resume()
    eventually(lambda: stub.is_ready and stub.status().executors == 0)
    assert asyncio.run(spun(opened(stub), 0)) == 0


def test_a_worker_that_is_frozen_from_the_start(process, far):
    freeze(process)
    assert not far.stub(patience=0.2).is_ready
    with pytest.raises(RetryableError, match="worker 0 is frozen"):
        opened(far.stub(patience=0.2))
    assert far.stub().status() is None


class Passing(grpc.UnaryUnaryClientInterceptor):
    def intercept_unary_unary(self, continuation, details, request):
        return continuation(details, request)


def test_a_worker_that_holds_the_gil_is_only_busy(process, far, request):
    """Its server has gRPC's default options, and no health service."""
    stubs = [far.stub(patience=2), AddressedStub(f"127.0.0.1:{far.port}", None, patience=2)]
    request.addfinalizer(stubs[1].close)
    far.channel = grpc.intercept_channel(far.channel, Passing())
    stubs.append(far.stub(patience=2))
    executors = list(map(opened, stubs))
    process.stdin.write(b"3\n")
    process.stdin.flush()
    process.stdout.readline()
    with concurrent.futures.ThreadPoolExecutor(6) as pool:
        are_ready = pool.map(lambda stub: stub.is_ready, stubs)
        assert list(pool.map(lambda one: asyncio.run(spun(one, 0)), executors)) == [0] * 3
        assert all(are_ready)


def test_a_worker_that_freezes_while_it_holds_the_gil_is_noticed(process, far):
    before = process.worker.net_connections(), set(threading.enumerate())
    stub = far.stub(patience=1)
    executor = opened(stub)
    process.stdin.write(b"2\n")
    process.stdin.flush()
    process.stdout.readline()
    freezing = threading.Timer(0.6, process.worker.suspend)
    freezing.start()
    with pytest.raises(RetryableError, match="worker 0 is frozen"):
        asyncio.run(spun(executor, 0))
    freezing.join()
    process.worker.resume()
    eventually(lambda: stub.is_ready and stub.status())
    stub.close()
    # The heartbeat's connections are closed, and only the channel's own may be new.
    eventually(lambda: len(process.worker.net_connections()) <= len(before[0]) + 1)
    eventually(lambda: set(threading.enumerate()) <= before[1])


def test_a_driver_that_stood_still_blames_nobody(process, far):
    executor = opened(far.stub(patience=1.5))

    async def sleep_together():
        freeze(process)
        call = asyncio.create_task(spun(executor, 0))
        await asyncio.sleep(0.1)
        hold_the_gil(2)  # So none of this process's threads runs.
        await asyncio.sleep(0.1)
        process.worker.resume()
        return await call

    assert asyncio.run(sleep_together()) == 0


def test_long_work_starves_no_check_and_an_interrupt_ends_it(process, far, mode):
    stub, other, worker = far.stub(mode), far.stub(), process.worker
    executor, interrupt = opened(stub), Interrupt()

    async def endless():
        interrupt.install()
        await spun(executor, 1)

    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        call = pool.submit(asyncio.run, endless())
        try:
            eventually(lambda: (s := other.status()) and s.live_values == 3)
            eventually(lambda: worker.cpu_percent(0.2) > 10)
            assert other.is_ready
            opened(other).close()
        finally:
            interrupt.fire()
        assert isinstance(call.exception(), asyncio.CancelledError)
    eventually(lambda: worker.cpu_percent(0.3) < 4)
    assert asyncio.run(spun(executor, 0)) == 0


def test_a_workers_clock_is_aligned_through_an_aggregator(far, mode):
    below = fl.framework.remote_executor_factory_from_stubs([far.stub(mode)])
    with hosted(below) as upper, over(far.stub(mode), upper.stub(mode, "up")), fl.trace() as trace:
        one_round(2.0, [1.0, 2.0, 3.0])
    assert_nested(trace)
    for name in ("worker 0", "up/worker 0"):
        # A wrong offset would leave them pressed against one end of their request.
        events = [e for e in trace.events if trace.executors[e.executor].process == name]
        assert events and all(event.duration > 0 for event in events)


def test_the_offset_comes_from_the_fastest_exchanges_and_follows_a_jump():
    clock = ClockOffset()
    clock.update(0, 105, 106, 6.1)  # Slow on the way there,
    assert clock.update(10, 110.1, 111, 15) == pytest.approx(-100, abs=0.11)  # and on the way back.
    assert clock.update(20, 123, 124, 30) == pytest.approx(-100, abs=0.11)
    assert clock.update(500, 140.1, 141, 501.1) == pytest.approx(360, abs=0.11)


def test_a_restarted_worker_is_used_at_the_next_call_without_a_warning(mode, recwarn):
    with contextlib.ExitStack() as resources:
        with hosted() as first:
            stub = Host(first.port, resources, options=CHANNEL_OPTIONS).stub(mode)
            resources.enter_context(over(stub))
            assert mean_root([4.0]) == 2.0
        assert not stub.is_ready
        with hosted(port=first.port):
            eventually(lambda: stub.is_ready)
            assert mean_root([9.0]) == 3.0
    assert not [w for w in recwarn if "worker" in str(w.message)]


DRIVER = """
import os, queue, sys, grpc
from fedlab.proto import executor_pb2 as pb, executor_pb2_grpc
channel = grpc.insecure_channel(sys.argv[1], [("grpc.enable_http_proxy", 0)])
service, frames = executor_pb2_grpc.ExecutorGroupStub(channel), queue.Queue()
hello = pb.HelloRequest(driver="me").SerializeToString()
frames.put(pb.Frame(envelope=[{"number": 1, "method": "Hello", "body": hello}]))
stream = service.Exchange(iter(frames.get, None))
next(stream)
service.GetExecutor(pb.GetExecutorRequest(), metadata=[("fedlab-request", "me/2")])
print(os.getpid(), flush=True)
input()
"""


@pytest.mark.parametrize("fate", ["kill", "suspend"])
def test_a_driver_that_vanished_is_forgotten_and_an_idle_one_is_not(worker, fate, monkeypatch):
    if fate == "suspend":
        monkeypatch.setattr(sessions, "LEASE_SECONDS", 1.5)
    stub, command = worker.stub(), [sys.executable, "-c", DRIVER, f"127.0.0.1:{worker.port}"]
    held = asyncio.run(opened(stub).create_value(7))
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as driver:
        try:
            getattr(psutil.Process(int(driver.stdout.readline())), fate)()
            eventually(lambda: len(worker.service._sessions.all()) == 1)
        finally:
            driver.kill()
    assert asyncio.run(held.compute()) == 7


def test_what_tffs_drivers_leave_behind_is_bounded(worker, monkeypatch):
    monkeypatch.setattr(sessions, "LEASE_SECONDS", 0.5)
    stub = worker.stub()
    get = worker.channel.unary_unary("/tensorflow_federated.v0.ExecutorGroup/GetExecutor")
    for _ in range(sessions.MAX_WITHOUT_STREAM + 3):
        get(pb.GetExecutorRequest().SerializeToString())
    assert stub.status().executors == sessions.MAX_WITHOUT_STREAM
    monkeypatch.setattr(sessions, "IDLE_SECONDS", 0.1)
    eventually(lambda: stub.status().executors == 0)


def test_closing_ends_the_threads_on_both_sides(mode):
    before = set(threading.enumerate())
    with hosted() as worker, over(worker.stub(mode)):
        assert total([1, 2]) == 3
    eventually(lambda: set(threading.enumerate()) <= before)


@pytest.mark.skipif(sys.platform != "linux", reason="It reads Linux's list of threads.")
@pytest.mark.filterwarnings("ignore:os.fork")
def test_grpc_starts_no_thread_in_a_child_that_is_forked_as_ray_does(worker):
    def count_threads():
        os.write(1, b"%d" % len(os.listdir("/proc/self/task")))

    assert worker.stub().status()
    assert subprocess.check_output(["true"], preexec_fn=count_threads) == b"1"
